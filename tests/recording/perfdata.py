"""Writes perf.data as perf does, and shares no code with tickwise's own writer.

The traces are of fixtures/recording/loop.S. One TSC tick is one nanosecond."""

import re
import struct
import subprocess

from support import build, require, run

IP, TID, TIME, CALLCHAIN, CPU, PERIOD = 1, 2, 4, 1 << 5, 1 << 7, 1 << 8
REGS_USER, IDENTIFIER, AUX = 1 << 12, 1 << 16, 1 << 20
USUAL = IP | TID | TIME | CPU | IDENTIFIER
PT, SIDEBAND, CYCLES = 11, 12, 13  # the ids of the events
CODE = 0x401000
PSB = b"\x02\x82" * 8


def loop_program(*flags):
    return build("recording/loop.S", "-nostdlib", "-static", "-no-pie", "-Wl,--build-id", *flags)


def build_id(path):
    return bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1])


def loop_trace(calls, tsc, psb_every=50, apart=10):
    """The loop is entered at `tsc`, makes its calls that many ns apart, and is interrupted."""
    def stamp(time):
        return b"\x19" + time.to_bytes(7, "little")

    def at(opcode, address):
        return bytes([opcode | 3 << 5]) + address.to_bytes(6, "little")

    mode, psbend, taken, pgd = b"\x99\x01", b"\x02\x23", b"\x06", b"\x01"
    parts = [PSB, stamp(tsc), psbend, mode, at(0x11, CODE)]
    for call in range(calls):
        if call and call % psb_every == 0:
            parts += [PSB, stamp(tsc + apart * call), mode, at(0x1d, CODE), psbend]
        parts += [at(0x0d, CODE + 5), taken]
    return b"".join([*parts, at(0x1d, CODE), pgd])


def padded(data, alignment=8):
    return data + bytes(-len(data) % alignment)


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def stamped(kind, body, pid, tid, time, cpu=0, misc=0, event=SIDEBAND):
    return record(kind, body + struct.pack("<iiQiIQ", pid, tid, time, cpu, 0, event), misc)


def comm(pid, tid, name, time=0, execs=False):
    body = struct.pack("<ii", pid, tid) + padded(name.encode() + b"\0")
    return stamped(3, body, pid, tid, time, misc=0x2000 * execs)


def fork(pid, tid, ppid, ptid, time):
    return stamped(7, struct.pack("<iiiiQ", pid, ppid, tid, ptid, time), ppid, ptid, time)


def mmap(pid, name, time=0, identity=b"", inode=0, generation=0, start=CODE):
    known_by = (struct.pack("<I20s", len(identity), identity) if identity
                else struct.pack("<IIQQ", 8, 1, inode, generation))
    body = (struct.pack("<iiQQQ", pid, pid, start, 0x1000, 0x1000) + known_by
            + struct.pack("<II", 5, 2) + padded(bytes(str(name), "utf-8") + b"\0"))
    return stamped(10, body, pid, pid, time, misc=2 | 0x4000 * bool(identity))


def switch(pid, tid, time, cpu, out):
    return stamped(14, b"", pid, tid, time, cpu, misc=0x2000 * out)


def truncated(tid, offset, time):
    return stamped(11, struct.pack("<QQQ", offset - 1, 1, 1), tid, tid, time, event=PT)


def auxtrace(trace, tsc, tid=-1, cpu=-1, queue=0, offset=0):
    trace = padded(trace)
    return record(71, struct.pack("<QQQIiiI", len(trace), offset, tsc, queue, tid, cpu, 0)) + trace


def aux_sample(tid, time, trace):
    """A sample with a period, a call chain and two registers ahead of its trace."""
    trace = bytes(-len(trace) % 8) + trace
    return record(9, struct.pack("<QQiiQQQ", CYCLES, CODE, tid, tid, time, 0, 1)
                  + struct.pack("<3Q", 2, CODE, CODE) + struct.pack("<3Q", 2, 7, 7)
                  + struct.pack("<Q", len(trace)) + trace, misc=2)


def trace_info(snapshots=False, per_cpu=False, switches=True):
    switch_source = 2 * (per_cpu and switches)
    return record(70, struct.pack("<18Q", 1, 8, 0, 1, 0, 1, 0x400, 0x800, switch_source,
                                  snapshots, per_cpu, 0x200, 0x3c000, 0, 0, 2, 0, 0))


ROUND = record(68, b"")


def zstd(data):
    return subprocess.run([require("zstd"), "-c"], input=data, stdout=subprocess.PIPE,
                          check=True).stdout


def compressed(stream, kind=81, piece=40):
    """Cuts a zstd stream into records, with no regard for the records inside it."""
    pieces = [stream[at:at + piece] for at in range(0, len(stream), piece)]
    if kind == 83:
        pieces = [struct.pack("<Q", len(piece)) + padded(piece) for piece in pieces]
    return b"".join(record(kind, piece) for piece in pieces)


def attr(kind, config, sample_type=USUAL, registers=0, flags=1 << 5 | 1 << 18 | 1 << 26):
    """The usual flags are exclude_kernel, sample_id_all and context_switch."""
    head = struct.pack("<IIQQQQQ", kind, 128, config, 1, sample_type, 0, flags)
    return padded(padded(head, 80) + struct.pack("<Q", registers), 128)


EVENTS = {PT: attr(8, 0x2401), SIDEBAND: attr(1, 9)}
SAMPLING = {**EVENTS, CYCLES: attr(0, 0, USUAL | PERIOD | CALLCHAIN | REGS_USER | AUX, 0b11)}


def string(text):
    text = padded(text.encode() + b"\0", 64)
    return struct.pack("<I", len(text)) + text


def build_id_entry(name, identity, kind=0, sized=True):
    body = (struct.pack("<i20sI", -1, identity, len(identity) * sized)
            + padded(bytes(str(name), "utf-8") + b"\0", 64))
    return record(kind, body, misc=2 | 0x8000 * sized)


FEATURES = {9: string("GenuineIntel,6,85,4"), 18: bytes(8)}


def as_file(records, events=EVENTS, features=FEATURES, finished=True):
    data = b"".join(records)
    attrs_at = 104 + 8 * len(events)
    data_at = attrs_at + 144 * len(events)
    parts = [struct.pack("<8s8Q", b"PERFILE2", 104, 144, attrs_at, 144 * len(events), data_at,
                         len(data) * finished, 0, 0),
             sum(1 << bit for bit in features).to_bytes(32, "little"),
             *(struct.pack("<Q", event) for event in events),
             *(one + struct.pack("<QQ", 104 + 8 * index, 8)
               for index, one in enumerate(events.values())),
             data]
    if finished:
        tables = [features[bit] for bit in sorted(features)]
        at = data_at + len(data) + 16 * len(tables)
        for table in tables:
            parts.append(struct.pack("<QQ", at, len(table)))
            at += len(table)
        parts += tables
    return b"".join(parts)


def as_pipe(records):
    return b"".join([struct.pack("<8sQ", b"PERFILE2", 16),
                     *(record(64, one + struct.pack("<Q", event)) for event, one in EVENTS.items()),
                     record(80, struct.pack("<Q", 9) + FEATURES[9]),
                     *records])


def without_build_ids(content):
    """A finished file, with neither a build-id nor an inode in any MMAP2 record."""
    content = bytearray(content)
    at, size = struct.unpack_from("<QQ", content, 40)
    end = at + size
    while at < end:
        kind, misc, size = struct.unpack_from("<IHH", content, at)
        if kind == 10:
            struct.pack_into("<H", content, at + 4, misc & ~0x4000)
            content[at + 40:at + 64] = bytes(24)
        at += size + (struct.unpack_from("<Q", content, at + 8)[0] if kind == 71 else 0)
    return bytes(content)


def one_thread(program, calls=120):
    """The records of a whole run of the loop on thread 100."""
    return [trace_info(), comm(100, 100, "loop"), mmap(100, program, identity=build_id(program)),
            auxtrace(loop_trace(calls, 1000), 9000, tid=100)]


def jitdump(*records, flags=1):
    return struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 100, 0, flags) + b"".join(records)


def jit_load(time, address, name, code, before=b"", after=b""):
    body = (struct.pack("<2I4Q", 100, 100, address, address, len(code), 0) + name + b"\0"
            + before + code + after)
    return struct.pack("<IIQ", 0, 16 + len(body), time) + body


def jit_move(time, old, new, size):
    return struct.pack("<IIQ2I5Q", 1, 64, time, 100, 100, new, old, new, size, 0)
