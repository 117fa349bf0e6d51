"""Encodes a capture as the folder that `perf record --kcore -e intel_pt/cyc/` would have made.

Each step takes one cycle, one TSC tick and one nanosecond. There are three layouts:

    thread   --per-thread: a trace for each of the tour's threads, off while that is switched out
    cpu      perf's default: the same pieces, dealt out to the traces of two CPUs
    system   --all-cpus: one trace that runs on through every context switch"""

import bisect
import functools
import struct

from encoder import ENCODE
from kernel_flow.capture import CODE, PID, module_ranges, symbol_table, tour_program
from recording import perfdata
from support import run

FIRST_TSC = 3_000_000_000  # the encoder's
PT_CONFIG = 0x2603 | 3 << 14  # branch, tsc, mtc and cyc
NORETCOMP = 0x800
FENTRY_BYTES = 5  # the NOP at the start of each kernel function


class Schedule:
    """Which thread runs at a step, as (pid, tid)."""

    def __init__(self, capture):
        self.steps = [step for step, *_ in capture.switches]
        self.threads = [(PID, PID)] + [(pid, tid) for _, pid, tid, _ in capture.switches]

    def at(self, step):
        return self.threads[bisect.bisect(self.steps, step)]

    def cpu_at(self, step, layout):
        """The guest has one CPU, so migrations are made up."""
        return bisect.bisect(self.steps, step) // 3 % 2 if layout == "cpu" else 0


def first_after(steps, step):
    return steps[bisect.bisect(steps, step)]


@functools.cache
def traced_lines(capture, layout):
    """The lines of the encoder's listing, as (step, kind, from, to, length)."""
    address = {name: at for at, _, name in symbol_table(capture.kallsyms)}
    lines = [(0, "on", 0, address["do_syscall_64"], 0)]
    if layout == "system":
        return lines + capture.branches
    stop, start = (address[f"perf_swevent_{verb}"] + FENTRY_BYTES for verb in ("del", "add"))
    toggles = [(step + 1, "off", stop, 0, 0) for step in capture.entries["perf_swevent_del"]]
    toggles += [(step + 1, "on", 0, start, 0) for step in capture.entries["perf_swevent_add"]]
    tracing = True
    for line in sorted(toggles + capture.branches, key=lambda line: line[0]):
        if tracing or line[1] == "on":
            lines.append(line)
            tracing = line[1] != "off"
    return lines


def switch_windows(capture):
    """(old thread, new thread, step of the one's record, step of the other's). The kernel writes
    the first before it takes the old thread's events off the CPU, and the second after it has put
    the new thread's on."""
    schedule, entries = Schedule(capture), capture.entries
    for step, before, after in zip(schedule.steps, schedule.threads, schedule.threads[1:]):
        outs = entries["__perf_event_task_sched_out"]
        out = first_after(entries["perf_iterate_sb"], outs[bisect.bisect(outs, step) - 1])
        back = first_after(entries["perf_iterate_sb"],
                           first_after(entries["__perf_event_task_sched_in"], step))
        yield before, after, out, back


def is_switching(windows, step):
    index = bisect.bisect(windows, step, key=lambda window: window[2])
    return index > 0 and step <= windows[index - 1][3]


def switch_records(capture, layout):
    """None is marked as a preemption, as the capture does not tell which were."""
    schedule = Schedule(capture)
    for before, after, out, back in switch_windows(capture):
        for thread, other, at, is_out in (before, after, out, True), (after, before, back, False):
            if layout == "system":
                yield perfdata.stamped(15, struct.pack("<ii", *other), *thread, FIRST_TSC + at,
                                       misc=0x2000 * is_out)
            elif thread[0] >= PID:
                yield perfdata.switch(*thread, FIRST_TSC + at, schedule.cpu_at(at, layout), is_out)


def task_records(capture):
    program = tour_program()
    thread, child, execve = (FIRST_TSC + step for step in capture.entries["perf_event_fork"]
                             + capture.entries["perf_event_comm"])
    names = {(pid, tid): name for _, pid, tid, name in capture.switches if 0 < pid <= PID}
    records = [perfdata.comm(pid, tid, name) for (pid, tid), name in names.items() if tid <= PID]
    identity = perfdata.build_id(program)
    return records + [
        perfdata.mmap(PID, program, identity=identity, start=CODE),
        perfdata.fork(PID, PID + 1, PID, PID, thread),
        perfdata.fork(PID + 2, PID + 2, PID, PID, child),
        perfdata.comm(PID + 2, PID + 2, "tour", execve, execs=True),
        perfdata.mmap(PID + 2, program, execve + 1, identity, start=CODE)]


def kernel_records(capture):
    def mmap(name, start, size, offset):
        body = struct.pack("<iiQQQ", -1, 0, start, size, offset)
        return perfdata.stamped(1, body + perfdata.padded(name.encode() + b"\0"), 0, 0, 0, misc=1)

    start, text = capture.text[0]
    records = [mmap("[kernel.kallsyms]_text", start, len(text), start)]
    records += [mmap(f"[{name}]", at, size, 0) for name, at, size in module_ranges(capture.modules)]
    for step, address, old, new in capture.pokes:
        body = perfdata.padded(struct.pack("<QHH", address, len(old), len(new)) + old + new)
        records.append(perfdata.stamped(20, body, PID, PID, FIRST_TSC + step, misc=1))
    return records


def kcore(text):
    """An ELF core file with a segment for each range."""
    parts = [struct.pack("<4s3B9xHHIQQQI6H", b"\x7fELF", 2, 1, 1, 4, 62, 1, 0, 64, 0, 0, 64, 56,
                         len(text), 0, 0, 0)]
    offset = 4096
    for address, code in text:
        parts.append(struct.pack("<II6Q", 1, 7, offset, address, 0, len(code), len(code), 4096))
        offset += len(code)
    return b"".join([perfdata.padded(b"".join(parts), 4096), *(code for _, code in text)])


def write_kcore_dir(capture, folder):
    folder.mkdir(parents=True)
    (folder / "kcore").write_bytes(kcore(capture.text))
    (folder / "kallsyms").write_text(capture.kallsyms)
    (folder / "modules").write_text(capture.modules)
    return folder


def encode(lines, folder, options):
    (folder / "listing").write_text("".join("%d %s %x %x %d\n" % line for line in lines))
    run(ENCODE, "--listing", *options, folder / "listing", folder / "packets")
    return (folder / "packets").read_bytes()


def write_recording(capture, kcore_dir, folder, layout, options, lines):
    """`options` are the encoder's."""
    (folder / "kcore_dir").symlink_to(kcore_dir)
    schedule, streams = Schedule(capture), {}
    for line in lines:
        tid, cpu = schedule.at(line[0])[1], schedule.cpu_at(line[0], layout)
        streams.setdefault((tid, -1) if layout == "thread" else (-1, cpu), []).append(line)
    traces = [perfdata.auxtrace(encode(stream, folder, options), FIRST_TSC + stream[-1][0], *whose,
                                queue) for queue, (whose, stream) in enumerate(streams.items())]

    source = ["thread", None, "cpu", "system"].index(layout)
    info = perfdata.record(70, struct.pack("<18Q", 1, 8, 0, 1, 0, 1, 0x400, NORETCOMP, source, 0,
                                           layout != "thread", 0x200, 0x3c000, 250, 2, 2, 30, 0))
    began = perfdata.stamped(12, struct.pack("<ii", PID, PID), PID, PID, FIRST_TSC - 1)
    flags = 1 << 18 | 1 << 26 | 1 << 33  # sample_id_all, context_switch, text_poke
    config = PT_CONFIG | NORETCOMP * ("--noretcomp" in options)
    events = {perfdata.PT: perfdata.attr(8, config, flags=flags),
              perfdata.SIDEBAND: perfdata.attr(1, 9, flags=flags)}
    records = [info, *kernel_records(capture), *task_records(capture), began,
               *switch_records(capture, layout), *traces]
    (folder / "data").write_bytes(perfdata.as_file(records, events,
                                                   {**perfdata.FEATURES, 24: struct.pack("<Q", 0)}))
    return folder
