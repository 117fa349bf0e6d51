//! The same sum twice: by index, which checks bounds, and with an iterator, which need not.
//!
//!     rustc -O -g bounds.rs
//!     tickwise run --source step --region 'by_*' -- ./bounds
//!     tickwise checks

#[inline(never)]
fn by_index(values: &[u64], order: &[usize]) -> u64 {
    let mut sum = 0;
    for &at in order {
        sum += values[at];
    }
    sum
}

#[inline(never)]
fn by_iterator(values: &[u64]) -> u64 {
    values.iter().sum()
}

fn main() {
    let count = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(1000);
    let values: Vec<u64> = (0..count as u64).collect();
    let order: Vec<usize> = (0..count).rev().collect();
    println!("{} {}", by_index(&values, &order), by_iterator(&values));
}
