"""Compares the stacks in a timeline with those that the kernel's unwind tables gave."""

import bisect
import csv
import functools
import io
import re
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

from kernel_flow.capture import symbol_table, tour_program
from kernel_flow.recordings import FIRST_TSC, Schedule
from support import rows, run, tickwise

# In these, the user registers are on their way to or from a signal handler, or to a new program.
CHANGES_USER_STACK = "(syscall_)?exit_to_user_mode.*|restore|__x64_sys_(rt_sigreturn|execve)"


def table(*arguments):
    return list(csv.DictReader(io.StringIO(tickwise(*arguments, "--format", "csv").stdout)))


@dataclass
class Span:
    function: str
    start: float  # as a step
    end: float
    flags: str
    detail: str
    parent: "Span | None"

    def stack(self):
        return (self.parent.stack() if self.parent else []) + [self]


def first_step(recording):
    return float(Decimal(rows("info", recording)["time_origin"]) - FIRST_TSC)


def gaps(recording):
    """(tid, first step, the last at which it may have ended) of each gap."""
    origin = first_step(recording)
    listed = tickwise("branches", recording, "--format", "csv").stdout
    pattern = r"(?m)^1,(\d+),([\d.]+),.*,gap,.*\n1,\1,[\d.]+,[\d.]+,([\d.]+),"
    return [(int(tid), origin + float(start), origin + float(end))
            for tid, start, end in re.findall(pattern, listed)]


def timelines(recording):
    """The spans of each thread, in order of entry."""
    origin = first_step(recording)
    threads, stack = defaultdict(list), []
    for row in table("calls", recording):
        del stack[int(row["depth"]):]
        stack.append(Span(row["function"], origin + float(row["start"]), origin + float(row["end"]),
                          row["flags"], row["detail"], stack[-1] if stack else None))
        threads[int(row["tid"])].append(stack[-1])
    return threads


class Symbols:
    def __init__(self, capture):
        self.names = defaultdict(set)
        listing = capture.kallsyms + run("nm", tour_program()).stdout
        for address, kind, name in symbol_table(listing):
            if kind in "tTwW":
                self.names[address].add(name.removesuffix(".cold"))
        self.addresses = sorted(self.names)
        self.entry_code = [next(at for at, names in self.names.items() if name in names)
                           for name in ("__entry_text_start", "__entry_text_end")]

    def at(self, address):
        """All names of the function there."""
        names = self.names[self.addresses[bisect.bisect(self.addresses, address) - 1]]
        is_entry = self.entry_code[0] <= address < self.entry_code[1] or "ret_from_fork" in names
        return names | {"[kernel]"} if is_entry else names


@dataclass
class Sample:
    step: int
    tid: int
    frames: list  # the names of each, outermost first

    def has(self, pattern):
        return any(re.fullmatch(pattern, name) for names in self.frames for name in names)


@functools.cache
def samples(capture):
    """The kernel's stacks, as far as they show the calls that led there."""
    symbols, schedule = Symbols(capture), Schedule(capture)
    found = []
    for step, addresses in capture.stacks:
        sample = Sample(step, schedule.at(step)[1], [symbols.at(at) for at in reversed(addresses)])
        # A function that has jumped to a thunk is no longer on the stack.
        if not sample.has("__x86_.*thunk.*|.*_return_thunk|__SCT__.*"):
            found.append(sample)
    return found


def spans_at(samples, threads, tolerance=30):
    """Pairs each sample with the span of its innermost function just then, or with None."""
    spans = defaultdict(list)
    for tid, timeline in threads.items():
        for span in timeline:
            spans[tid, span.function].append(span)
    for sample in samples:
        step = sample.step
        near = [(max(span.start - step, step - span.end, 0), span)
                for name in sample.frames[-1] for span in spans[sample.tid, name]
                if span.start - tolerance <= step <= span.end + tolerance]
        yield sample, min(reversed(near), key=lambda pair: pair[0], default=(0, None))[1]


def from_kernel_entry(frames):
    return frames[next((i for i, names in enumerate(frames) if "[kernel]" in names), 0):]


def missing_callers(sample, stack):
    """The sample's frames that lie outside a stack of spans; None if the two differ otherwise."""
    ours, theirs = [{span.function} for span in stack], sample.frames
    # The tables of a new thread end in the kernel.
    if "[kernel]" in theirs[0] or sample.has(CHANGES_USER_STACK):
        ours, theirs = from_kernel_entry(ours), from_kernel_entry(theirs)
    outside = len(theirs) - len(ours)
    agree = outside >= 0 and all(mine & names for mine, names in zip(ours, theirs[outside:]))
    return theirs[:outside] if agree else None
