"""The stacks of true kernel flow, against those from the kernel's own unwind tables."""

import bisect
import dataclasses
import re

import pytest

from kernel_flow.capture import PID
from kernel_flow.recordings import is_switching, switch_windows, traced_lines
from kernel_flow.stacks import (from_kernel_entry, gaps, missing_callers, samples, spans_at,
                                timelines)
from kernel_flow.unwinder import is_kernel
from support import plain_only

# These never return while they are traced, so no trace can show them.
ROOTS = {"_start", "start", "tour", "[kernel]", "kthread"}


def traced_samples(capture, layout, start=0):
    toggles = [line[:2] for line in traced_lines(capture, layout) if line[1] in ("on", "off")]
    windows = list(switch_windows(capture)) if layout == "system" else []
    for sample in samples(capture):
        # The driver's function is sampled at its entry, one step before it turns tracing on.
        state = toggles[bisect.bisect(toggles, (sample.step + 1, "p")) - 1][1]
        if state == "on" and sample.tid and sample.step > start and \
                not is_switching(windows, sample.step):
            yield sample


def check_stacks(pairs):
    assert len(pairs) > 100
    for sample, span in pairs:
        assert span, sample
        stack = span.stack()
        outside = missing_callers(sample, stack)
        assert outside is not None, (sample, [span.function for span in stack])
        # A thread of the kernel's loops in its outer functions, and a new one starts with its
        # parent's frame pointer.
        is_new = sample.tid == PID + 1 and stack[0].function == "start_thread"
        assert sample.tid < PID or is_new or all(names & ROOTS for names in outside), sample


@pytest.mark.parametrize("layout", ["thread", pytest.param("cpu", marks=plain_only), "system"])
def test_stacks_are_the_kernels_own(capture, recording, layout):
    threads = timelines(recording(layout))
    check_stacks(list(spans_at(traced_samples(capture, layout), threads)))
    for span in (span for timeline in threads.values() for span in timeline):
        # A trace may end, or be deep in an interrupt, before it has come back to __schedule().
        assert not re.search("unwound|^(?!cut-start).*uncertain", span.flags), span.function
        assert "cut" in span.flags or not re.search("__x86_|return_thunk|__SCT__", span.function)


@plain_only
@pytest.mark.parametrize("function", ["exc_nmi", "fixup_exception"])
def test_a_trace_may_start_deep_in_the_kernel(capture, recording, function):
    start = next(sample.step for sample in traced_samples(capture, "thread")
                 if function in sample.frames[-1])
    first, *rest = (line for line in traced_lines(capture, "thread") if line[0] >= start)
    threads = timelines(recording("thread", lines=((first[0], "on", 0, first[3], 0), *rest)))
    check_stacks(list(spans_at(traced_samples(capture, "thread", start + 100), threads)))


@plain_only
def test_the_kernel_may_be_traced_alone(capture, recording):
    lines = []
    for step, kind, source, target, length in traced_lines(capture, "thread"):
        if is_kernel(source) or kind == "on":
            lines.append((step, kind, source, target if is_kernel(target) else 0, length))
        elif is_kernel(target):
            lines.append((step, "on", 0, target, 0))
    threads = timelines(recording("thread", lines=tuple(lines)))
    for sample, span in spans_at(traced_samples(capture, "thread"), threads):
        assert span, sample
        sample = dataclasses.replace(sample, frames=from_kernel_entry(sample.frames))
        assert missing_callers(sample, span.stack()) == [], sample


def check_stacks_across_gaps(capture, layout, path):
    """Gives the share of the stacks that reach down to the thread's first function."""
    threads, lost = timelines(path), gaps(path)
    assert len(lost) > 30
    decoded = [sample for sample in traced_samples(capture, layout)
               if not any(tid == sample.tid and start - 100 < sample.step < end + 100
                          for tid, start, end in lost)]
    pairs = [pair for pair in spans_at(decoded, threads) if pair[1]]
    assert len(pairs) > 0.95 * len(decoded)
    whole = 0
    for sample, span in pairs:
        stack = span.stack()
        outside = missing_callers(sample, stack)
        # What is not marked must be right: each frame whose call was seen, and its caller.
        seen = next((i for i, span in reversed(list(enumerate(stack)))
                     if re.search("cut-start|uncertain", span.flags)), 0)
        assert outside is not None or missing_callers(sample, stack[seen + 1:]) is not None, sample
        whole += outside is not None and all(names & ROOTS for names in outside)
    assert len(pairs) > 80
    return whole / len(pairs)


@pytest.mark.parametrize("layout", ["thread", pytest.param("system", marks=plain_only)])
def test_stacks_outlast_overflows(capture, recording, layout):
    # The outer frames never return, so one gap that is not spanned loses them for good. That
    # happens early in about one trace of ten, and the capture differs between machines.
    paths = (recording(layout, "--overflows", "0.0005", "--seed", seed) for seed in "1234")
    assert any(check_stacks_across_gaps(capture, layout, path) > 0.6 for path in paths)
