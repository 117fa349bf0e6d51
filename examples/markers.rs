//! What markers.c does, from Rust. There is nothing to link: tickwise finds markers by their names.
//!
//!     rustc -O -g markers.rs
//!     tickwise run --max-snapshots 10 -- ./markers
//!     tickwise snapshots

/// Copy this module into your program. Keep only the markers that you use: a program that has
/// `tickwise_start` is recorded only from there to `tickwise_stop`.
mod tickwise {
    use std::time::{Duration, Instant};

    /// Calls the marker of that name, and defines it if it is new: five bytes, then a return.
    macro_rules! mark {
        ($name:expr, $bytes:expr, $a:expr, $b:expr) => {{
            let result: u32;
            #[allow(named_asm_labels)]
            unsafe {
                std::arch::asm!(
                    concat!(".ifndef ", $name),
                    concat!(".pushsection .text.", $name, ",\"axG\",@progbits,", $name, ",comdat"),
                    concat!(".weak ", $name, "\n.hidden ", $name, "\n.type ", $name, ",@function"),
                    concat!($name, ": .byte ", $bytes, ", 0xc3\n.size ", $name, ", 6"),
                    ".popsection\n.endif",
                    concat!("call ", $name),
                    in("rdi") $a as u64, in("rsi") $b as u64, lateout("eax") result,
                );
            }
            result
        }};
        ($name:expr, $a:expr, $b:expr) => {
            $crate::tickwise::mark!($name, "0x0f, 0x1f, 0x44, 0, 0", $a, $b)
        };
    }

    /// Shows an expression as a call of `name`.
    macro_rules! zone {
        ($name:ident, $body:expr) => {{
            $crate::tickwise::mark!(concat!("tickwise_zone_begin_", stringify!($name)), 0, 0);
            let value = $body;
            $crate::tickwise::mark!(concat!("tickwise_zone_end_", stringify!($name)), 0, 0);
            value
        }};
    }

    /// Records this thread only while the expression runs.
    #[allow(unused_macros)]
    macro_rules! region {
        ($body:expr) => {{
            $crate::tickwise::mark!("tickwise_start", 0, 0);
            let value = $body;
            $crate::tickwise::mark!("tickwise_stop", 0, 0);
            value
        }};
    }

    #[allow(unused_imports)]
    pub(crate) use {mark, region, zone};

    pub fn snapshot(a: u64, b: u64) {
        mark!("tickwise_snapshot", a, b);
    }

    /// Reads the clock only if the program is traced.
    pub fn begin() -> Option<Instant> {
        (mark!("tickwise_traced", "0xb8, 0, 0, 0, 0", 0, 0) != 0).then(Instant::now)
    }

    pub fn end(began: Option<Instant>, threshold: Duration, a: u64) {
        if let Some(took) = began.map(|began| began.elapsed()).filter(|took| *took > threshold) {
            mark!("tickwise_slow", took.as_nanos(), a);
        }
    }
}

#[inline(never)]
fn process(len: usize) -> u32 {
    let block: Vec<u8> = tickwise::zone!(fill, (0..len).map(|i| (i * len) as u8).collect());
    tickwise::zone!(
        checksum,
        block.iter().fold(0u32, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
    )
}

fn main() {
    let mut sum = 0u32;
    for job in 1..=100 {
        let began = tickwise::begin();
        sum = sum.wrapping_add(process(if job == 42 { 1 << 22 } else { 100 }));
        tickwise::end(began, std::time::Duration::from_millis(1), job);
    }
    tickwise::snapshot(100, sum.into());
    println!("{sum}");
}
