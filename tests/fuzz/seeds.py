"""Makes the fuzz targets' seeds, from the stored recordings and from files as perf writes them.

As a program, it writes them into the folder that it is given."""

import gzip
import io
import re
import struct
import sys
import tarfile
from pathlib import Path

from recording import kernel, perfdata as perf
from recording.helpers import read, saved, trace_of
from summary.summaries import newest_summary
from support import FIXTURES, build, run

TYPED = ["50us", "50µs", "1.5 ms", "500insn", "4M", "4MiB", "4mb", "1,000", "0x10", "2 min"]
EXPRESSIONS = ["arg0", "ret", "req->owner->name:str", "*req.words:str", "req->grid[1][2]",
               "req->delta", "req->load", "req->user.initials:str", "pair.extra", "large.items[3]"]
# The first bytes of an input of packets.c, for each way to record.
PACKET_SETUPS = {"step": [b"\x01\x00\x00"],
                 "pt": [b"\x00\x55\x03", b"\x02\x4e\x03", b"\x14\x5c\x00"]}
# A run's time grows with its input, and libFuzzer makes inputs as long as the longest seed.
MAX_RECORDING_BYTES, MAX_TRACE_BYTES = 12 << 10, 2 << 10
# These bundles are also given as plain tar, in which the program's ELF and DWARF can be mutated.
UNCOMPRESSED = ["probe-0.2", "step-0.2"]
# The commands in harness.c that read a summary.
SUMMARY_COMMANDS = [0, 10, 12, 13, 15, 16, 17, 20, 21, 22, 25, 26]


def by_perf():
    program = perf.loop_program()
    info, *sideband, trace = records = perf.one_thread(program, calls=12)
    first, second = perf.loop_trace(9, 1100, psb_every=4), perf.loop_trace(5, 2100)
    switches = [perf.switch(100, tid, time + 900 * out, 0, out)
                for tid, time in [(100, 1000), (101, 2000)] for out in (False, True)]
    table = {**perf.FEATURES, 2: perf.build_id_entry(program, perf.build_id(program)),
             11: struct.pack("<I", 1) + perf.string("perf")}
    return {
        "plain": perf.as_file(records),
        "killed": perf.as_file(records, finished=False),
        "pipe": perf.as_pipe([*records, perf.build_id_entry(program, b"id", kind=67)]),
        "zstd": perf.as_file([info, perf.compressed(perf.zstd(b"".join(sideband))), trace]),
        "zstd-83": perf.as_file([info, perf.compressed(perf.zstd(b"".join(sideband)), 83), trace]),
        "per-cpu": perf.as_file([perf.trace_info(True, True), perf.mmap(100, program), *switches,
                                 perf.fork(100, 101, 100, 100, 5), perf.fork(7, 7, 100, 100, 6),
                                 perf.auxtrace(first, 9000, cpu=0), perf.ROUND,
                                 perf.auxtrace(first + second, 9000, cpu=0)], features=table),
        "lossy": perf.as_file([info, *sideband, perf.auxtrace(first, 9000, 100),
                               perf.truncated(100, len(first), 1500),
                               perf.auxtrace(second, 9000, 100, offset=len(first))]),
        "sampled": perf.as_file([info, *sideband, perf.aux_sample(100, 2000, first),
                                 perf.aux_sample(100, 3000, first + second)], perf.SAMPLING),
    }


def jit_logs():
    """Each format of jit_logs.c, with code that is replaced, moved and patched."""
    def record(event, time, address, name, code):
        return struct.pack("<IIQQ", event, len(code), time, address) + name + b"\0" + code

    at, code = 0x900000, b"\x90\x74\x00\xc3"
    return {
        "jitdump": b"\0\0" + perf.jitdump(
            perf.jit_load(1, at, b"JS:*f a.js:1:1", b"\xc3"), perf.jit_load(2, at + 16, b"g", code),
            perf.jit_move(150, at + 16, at, 4), perf.jit_load(160, at + 2, b"py::h:a.py", code)),
        "map": b"\1\0" + b"900000 10 one name\n0x900010 0x8 JS:~two\r\n\n900004 20 three\n",
        "blob": b"\2\0" + b"".join([
            record(1, 1, at, b"f", b"\xc3" * 8), record(3, 2, at + 16, b"", code),
            record(3, 3, at + 18, b"", code), record(3, 150, at + 4, b"", code * 4),
            record(2, 160, at + 32, b"", struct.pack("<Q", at))])}


def probe_blobs(recording):
    """A recording's blobs and ends of snapshots, as probe_events.c takes them."""
    parts = [b"\0"]
    for found in re.finditer(b"twis\x01\0([\x02\x06])\0", recording):
        tid, = struct.unpack_from("<i", recording, found.start() - 24)
        size, kind = struct.unpack_from("<II", recording, found.end())
        blob = recording[found.end() + 12:found.end() + 4 + size]
        parts.append(struct.pack("<BBH", kind, tid != 0, len(blob)) + blob
                     if found[1] == b"\x06" else bytes(4))
    return b"".join(parts)


def as_tar(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue().rstrip(b"\0") + bytes(512)


def kernel_files():
    """A copy of the miniature kernel, and a recording in which its code changes."""
    files = kernel.copy_files(more_symbols=f"{kernel.MODULE + 64:x} t f.cold\t[bpf]\n", page=256)
    code = kernel.GENERATED
    data = kernel.recording(
        kernel.text_poke(1500, "patch_site", b"\x0f", b"\xcc"),
        kernel.ksymbol(100, code, 2, b"bpf_prog"),
        kernel.ksymbol(200, code + 8, 8, b"ftrace", True),
        kernel.text_poke(300, code + 8, b"", b"\xc3"),
        kernel.thread_trace(kernel.WRITE, kernel.interrupt("enter"), kernel.ENTRY, kernel.tsc(9000),
                            kernel.tip(code), kernel.EXIT),
        features={25: kernel.bpf_programs(code, b"\x90\xc3")})
    return files, data


def debug_files(folder):
    """A DWARF package of each version, one compressed with zstd, and MiniDebugInfo."""
    folder.mkdir(exist_ok=True)
    for version in "45":
        run("clang", "-c", f"-gdwarf-{version}", "-gsplit-dwarf", FIXTURES / "image/twin.c",
            cwd=folder)
        run("llvm-dwp", "twin.dwo", "-o", f"dwp-{version}", cwd=folder)
    run("objcopy", "--compress-debug-sections=zstd", "dwp-5", "zstd", cwd=folder)
    run("xz", "-f", "twin.o", cwd=folder)
    run("objcopy", "--add-section=.gnu_debugdata=twin.o.xz", "dwp-4", "mini", cwd=folder)
    return {name: (folder / name).read_bytes() for name in ("dwp-4", "dwp-5", "zstd", "mini")}


def write_seeds(folder):
    """Gives each target a folder of seeds. Returns the environment in which the targets run."""
    home = folder / "home"
    (home / ".debug").mkdir(parents=True, exist_ok=True)
    seeds = {"perf_data": by_perf(), "packets": {}, "probe_events": {}, "summary": {},
             "debug_files": debug_files(folder / "objects"), "jit_logs": jit_logs(),
             "units": {str(index): text.encode() for index, text in enumerate(TYPED)}}
    seeds["capture_expressions"] = {str(index): text.encode()
                                    for index, text in enumerate(EXPRESSIONS)}
    tables = build("go/tables.S", "-nostdlib", "-static", "-s", "-Wl,-z,max-page-size=16")
    seeds["go_tables"] = {"one-function": tables.read_bytes()}
    plain = seeds["perf_data"]["plain"]
    seeds["bundles"] = {"gzip": gzip.compress(plain, mtime=0), "tar": as_tar({"perf.data": plain})}
    files, data = kernel_files()
    seeds["kcore"] = {"miniature": b"".join(struct.pack("<H", len(content)) + content
                                            for content in files.values())}
    seeds["bundles"]["kernel"] = as_tar(
        {"perf.data": data, **{f"kcore_dir/{name}": content for name, content in files.items()}})
    for bundle in sorted((FIXTURES / "recordings").glob("*.bundle")):
        source = bundle.stem.split("-")[0]
        run("tar", "-xf", bundle, "-C", home / ".debug")
        recording = home / ".debug" / "perf.data"
        if recording.stat().st_size <= MAX_RECORDING_BYTES:
            seeds["perf_data"][bundle.stem] = recording.read_bytes()
            seeds["bundles"][bundle.stem] = bundle.read_bytes()
        if bundle.stem in UNCOMPRESSED:
            run("zstd", "-dqf", bundle, "-o", home / "plain")
            seeds["bundles"][f"{bundle.stem}-plain"] = (home / "plain").read_bytes()
        if "summary" in bundle.stem:
            plain_summary = newest_summary(recording.read_bytes())
            for pick in SUMMARY_COMMANDS:
                seeds["summary"][f"{bundle.stem}-{pick}"] = bytes([pick, 1]) + plain_summary
        if source == "probe":
            seeds["probe_events"][bundle.stem] = probe_blobs(recording.read_bytes())
        for setup in PACKET_SETUPS.get(source, []):
            trace = b"".join(map(trace_of, read(recording)["streams"]))[:MAX_TRACE_BYTES]
            seeds["packets"][f"{bundle.stem}-{setup.hex()}"] = setup + b"\0" + trace
    for target, inputs in seeds.items():
        (folder / target).mkdir(exist_ok=True)
        for name, content in inputs.items():
            saved(folder / target, content, name)
    program = next(home.glob(".debug/.build-id/*/*/elf"), "")
    return {"HOME": str(home), "TICKWISE_FUZZ_PROGRAM": str(program),
            "TICKWISE_FUZZ_REQUESTS": str(build("capture/requests.c", "-O2"))}


if __name__ == "__main__":
    for setting in write_seeds(Path(sys.argv[1]).resolve()).items():
        print("=".join(setting))
