"""Recordings of fixtures/recording/syscalls.S on fixtures/recording/kernel.S, as perf makes them.

One TSC tick is one nanosecond."""

import struct
import tempfile
from functools import cache
from pathlib import Path

from recording import perfdata as perf
from support import build, run

TEXT, MODULE, GENERATED = 0xffffffff81000000, 0xffffffffc0000000, 0xffffffffc0100000
SLIDE = 0x1e00000  # by KASLR
MODULE_BYTES = 0x100
RELEASE = "6.1.0-miniature"
FLAGS = ("-nostdlib", "-static", "-no-pie", "-Wl,--build-id")


def program():
    return build("recording/syscalls.S", *FLAGS)


def vmlinux():
    return build("recording/kernel.S", *FLAGS, f"-Wl,-Ttext={TEXT:#x},-e,_text",
                 f"-Wl,--section-start=.module={MODULE:#x}",
                 f"-Wl,--section-start=.note.gnu.build-id={TEXT + 0x200000:#x}")


@cache
def symbols():
    """The type and the run-time address of each symbol."""
    found = {}
    for line in run("nm", "-n", program(), vmlinux()).stdout.splitlines():
        if len(words := line.split()) == 3 and words[2] not in ("_end", "_edata", "__bss_start"):
            address = int(words[0], 16)
            found[words[2]] = words[1], address + SLIDE * (TEXT <= address < MODULE)
    return found


def at(name):
    return symbols()[name][1] if isinstance(name, str) else name


def kallsyms():
    return "".join(f"{address:016x} T {name}" + "\t[ext4]" * (address >= MODULE) + "\n"
                   for name, (kind, address) in symbols().items()
                   if kind == "T" and address >= TEXT)


@cache
def section(name):
    with tempfile.NamedTemporaryFile() as file:
        run("objcopy", "-O", "binary", "-j", name, vmlinux(), file.name)
        return Path(file.name).read_bytes()


def kcore(pieces, page):
    """An ELF core file of (address, bytes), each of which takes one page."""
    head = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0, 64, 56,
                       len(pieces), 0, 0, 0)
    for index, (address, _) in enumerate(pieces):
        head += struct.pack("<IIQQQQQQ", 1, 7, page * (index + 1), address, 0, page, page, page)
    return b"".join(perf.padded(data, page) for data in [head, *(data for _, data in pieces)])


def copy_files(text=None, more_symbols="", more_text=(), page=4096):
    pieces = [(TEXT + SLIDE, text or section(".text")), (MODULE, section(".module")), *more_text]
    return {"kcore": kcore(pieces, page), "kallsyms": (kallsyms() + more_symbols).encode(),
            "modules": f"ext4 {MODULE_BYTES} 1 - Live {MODULE:#x}\n".encode()}


def save_copy(folder, **copy):
    """Writes the files of a kcore_dir."""
    folder.mkdir(parents=True)
    for name, content in copy_files(**copy).items():
        (folder / name).write_bytes(content)
    return folder


def ip_packet(opcode, where):
    return bytes([opcode | 3 << 5]) + (at(where) % 2**48).to_bytes(6, "little")


def tip(where):
    return ip_packet(0x0d, where)


def fup(where):
    return ip_packet(0x1d, where)


def tsc(time):
    return b"\x19" + time.to_bytes(7, "little")


def enable(time, where):
    return tsc(time) + b"\x99\x01" + ip_packet(0x11, where)


def begin(time, where="_start"):
    return perf.PSB + tsc(time) + b"\x02\x23" + enable(time, where)


def disable(where):
    return fup(where) + b"\x01"


TAKEN, NOT_TAKEN = b"\x06", b"\x04"
PIP = b"\x02\x43" + bytes(6)
ENTRY = tip("entry_SYSCALL_64") + PIP + NOT_TAKEN
# From the return of what do_syscall_64 called, back to _start.
EXIT = TAKEN + TAKEN + PIP + tip("after_syscall") + TAKEN
WRITE = ENTRY + tip("ext4_file_write_iter") + TAKEN + EXIT


def interrupt(where):
    return fup(where) + tip("asm_sysvec_apic_timer_interrupt") + TAKEN + tip(where)


def kernel_record(kind, body, time=0):
    return perf.stamped(kind, perf.padded(body), -1, -1, time, misc=1)


def kernel_mmap(name, start, size, offset=0):
    return kernel_record(1, struct.pack("<iiQQQ", -1, 0, start, size, offset) + name + b"\0")


def text_poke(time, where, old, new):
    return kernel_record(20, struct.pack("<QHH", at(where), len(old), len(new)) + old + new, time)


def ksymbol(time, address, size, name, out_of_line=False):
    return kernel_record(17, struct.pack("<QIHH", address, size, 1 + out_of_line, 0) + name + b"\0",
                         time)


def bpf_programs(address, code):
    """The feature section in which perf keeps the machine code of BPF programs."""
    info = bytearray(232)
    struct.pack_into("<IIQ", info, 16, len(code), 0, 16)  # jited_prog_len and jited_prog_insns
    struct.pack_into("<IIQQ", info, 104, 1, 1, 0, 8)  # one address, and one length
    data = perf.padded(struct.pack("<QQ", address, len(code)) + code)
    return struct.pack("<IIIQ", 1, len(info), len(data), 0b11001) + info + data


def recording(*records, pids=(100,), per_cpu=False, features=None, slide=SLIDE):
    with_kernel = bytearray(perf.EVENTS[perf.PT])
    with_kernel[40] &= ~(1 << 5)
    kernel_id = bytearray(perf.build_id_entry("[kernel.kallsyms]", perf.build_id(vmlinux())))
    kernel_id[4] = 1  # PERF_RECORD_MISC_KERNEL
    head = [perf.trace_info(per_cpu=per_cpu),
            kernel_mmap(b"[kernel.kallsyms]_text", TEXT + slide, 4096, TEXT + slide),
            kernel_mmap(f"/lib/modules/{RELEASE}/ext4.ko.xz".encode(), MODULE, MODULE_BYTES)]
    for pid in pids:
        head += [perf.comm(pid, pid, "syscalls"),
                 perf.mmap(pid, program(), identity=perf.build_id(program()))]
    return perf.as_file([*head, *records], {**perf.EVENTS, perf.PT: bytes(with_kernel)},
                        {**perf.FEATURES, 2: bytes(kernel_id), 4: perf.string(RELEASE),
                         6: perf.string("x86_64"), **(features or {})})


def thread_trace(*packets):
    return perf.auxtrace(b"".join([begin(1000), *packets, disable("_start")]), 9000, tid=100)


def save_folder(folder, content, **copy):
    """What `perf record --kcore` leaves."""
    save_copy(folder / "kcore_dir", **copy)
    (folder / "data").write_bytes(content)
    return folder
