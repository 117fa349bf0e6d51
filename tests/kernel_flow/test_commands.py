"""The commands and the exports on true kernel flow. Each step of it takes a nanosecond."""

import base64
import bisect
import dataclasses
import gzip
import json
import re
import shutil
from collections import Counter

import pytest

from kernel_flow.capture import PID, module_ranges
from kernel_flow.recordings import traced_lines, write_recording
from kernel_flow.stacks import Symbols, timelines
from support import rows, tickwise


@pytest.fixture(scope="module")
def tour(recording):
    return recording("thread")


@pytest.fixture(scope="module")
def spans(tour):
    return timelines(tour)[PID]


def entries_from(spans, function):
    """The details of the [kernel] spans that a user function has as children."""
    return [span.detail for span in spans if span.function == "[kernel]" and span.detail
            and span.parent.function == function]


def test_entries_of_the_kernel_are_named(spans):
    assert entries_from(spans, "save") == ["write"] * 8
    assert entries_from(spans, "touch_page") == ["page-fault"]
    assert entries_from(spans, "signal_self") == ["getpid", "kill", "rt_sigreturn"]
    assert entries_from(spans, "pass_bad_pointer") == ["uname"]


def test_signal_handlers_lie_in_the_functions_that_they_interrupt(spans):
    handlers = [span for span in spans if span.function == "on_signal"]
    assert [span.flags for span in handlers] == ["signal"] * 3
    assert [span.stack()[1].function for span in handlers] == [
        "signal_self", "spin_until_signal", "sleep_until_signal"]


def test_the_time_off_the_cpu_lies_in_the_scheduler(capture, tour):
    off = [span for timeline in timelines(tour).values() for span in timeline
           if span.function == "[off-cpu]"]
    toggles = {kind: [step for step, each, *_ in traced_lines(capture, "thread") if each == kind]
               for kind in ("off", "on")}
    # Each of the three threads begins with an "on".
    assert len(off) == len(toggles["on"]) - 3
    for span in off:
        assert (span.parent.function, span.detail) == ("__schedule", "blocked")
        for edge, steps in (span.start, toggles["off"]), (span.end, toggles["on"]):
            assert abs(steps[bisect.bisect(steps, edge - 3)] - edge) < 3


def test_report_by_image_splits_user_from_kernel_time(capture, tour):
    _, start, size = next(each for each in module_ranges(capture.modules) if each[0] == "ext4")
    true = Counter()
    lines = traced_lines(capture, "thread")
    for (before, *_), (step, kind, source, _, _) in zip(lines, lines[1:]):
        if kind != "on":
            ring = "kernel" if source >> 63 else "user"
            place = "ext4" if source - start in range(size) else ring
            true[place] += step - before
    own = {row["image"].rpartition("/")[2]: row["self"]
           for row in rows("report", tour, "--by", "image")}
    assert own.keys() == {"tour", "[ext4]", "[kernel.kallsyms]", "[kernel]", "[off-cpu]"}
    assert own["tour"] == pytest.approx(true["user"], rel=0.01)
    # A return thunk of the kernel's counts as part of the module's function that jumps to it.
    assert own["[ext4]"] == pytest.approx(true["ext4"], rel=0.05)
    assert own["[kernel.kallsyms]"] + own["[kernel]"] == pytest.approx(true["kernel"], rel=0.01)


def test_explain_finds_a_stall_in_a_module(capture, tour, spans, tmp_path):
    call = [span for span in spans if span.function == "ext4_da_write_begin"][3]
    end = next(span.start for span in spans if span.function == "pass_bad_pointer")
    lines = [line for line in traced_lines(capture, "thread") if line[0] <= end]
    # Between two conditionals, as packets tell in which function that is.
    symbols = Symbols(capture)
    stalled = next(line[0] for before, line in zip(lines, lines[1:])
                   if line[0] > call.start and "taken" in before[1] and "taken" in line[1]
                   and call.function in symbols.at(before[2]) & symbols.at(line[2]))
    later = [(step + 10_000_000 * (step >= stalled), *rest) for step, *rest in lines]
    unpatched = dataclasses.replace(capture, pokes=[])
    write_recording(unpatched, tour / "kcore_dir", tmp_path, "thread", (), later)
    cause = rows("explain", "save", tmp_path)[0]
    assert (cause["kind"], cause["function"], cause["system_call"]) == ("kernel", "save", "write")
    assert cause["extra"] == pytest.approx(10_000_000, rel=0.05)
    assert re.fullmatch(r"save > \[kernel\] > .*vfs_write > ext4_file_write_iter > .*"
                        "generic_perform_write > ext4_da_write_begin", cause["path"])


def test_explain_names_where_a_thread_slept_and_what_faulted(tour):
    slept = next(cause for cause in rows("explain", "run_child", tour, "--thread", PID)
                 if cause["kind"] == "off-cpu" and cause["path"].endswith("do_wait"))
    assert re.fullmatch(r"run_child > \[kernel\] > __x64_sys_wait4 > .*kernel_wait4 > do_wait",
                        slept["path"])
    assert (slept["function"], slept["system_call"]) == ("run_child", "wait4")
    fault = next(cause for cause in rows("explain", "touch_page", tour)
                 if cause["kind"] == "page-faults")
    assert fault["path"].startswith("touch_page > [kernel]")
    assert "with 1 page fault." in fault["text"]


@pytest.mark.parametrize("command, expected", [
    ("info", r"Gaps +none"),
    ("snapshots", r"\n +1 "),
    ("graph --function ext4_da_write_begin", r" 8 +from +generic_perform_write"),
    ("latency ext4_file_write_iter", r"stddev\n +8 "),
    ("annotate ext4_da_write_begin", r" 8 +0xffffffff\w+ +push"),
    ("checks", r"stack-protector +\[kernel.kallsyms\]"),
    ("calls --inline --function touch_page", r"\[kernel\] page-fault\n(.*\n)+.* exc_page_fault"),
])
def test_each_command_reads_it(tour, command, expected):
    assert re.search(expected, tickwise(*command.split(), tour).stdout)


def test_the_layout_and_the_number_of_jobs_change_no_count(recording, tour):
    def counts(path, jobs):
        return sorted((row["function"], row["calls"], row["instructions"])
                      for row in rows("report", path, "--jobs", jobs))

    assert counts(tour, 1) == counts(recording("cpu"), 3)
    assert "which is noise" in tickwise("diff", tour, recording("cpu")).stdout


@pytest.mark.parametrize("to", ["perfetto", "chrome", "pprof", "callgrind", "folded", "html"])
def test_each_export_has_the_kernels_functions(tour, tmp_path, to):
    tickwise("export", tour, "--to", to, "-o", tmp_path / "out")
    content = (tmp_path / "out").read_bytes()
    if to == "folded":
        assert re.search(rb"\ntour;save;\[kernel\];do_syscall_64;.*;ext4_da_write_begin ", content)
    elif to == "chrome":
        names = Counter(event["name"] for event in json.loads(content)["traceEvents"]
                        if event["ph"] != "E")
        assert names["ext4_da_write_begin"] == 8
    elif to == "html":
        data = gzip.decompress(base64.b64decode(re.search(rb"H4sI[\w+/=]{1000,}", content)[0]))
        marks = {each["name"]: each["kernel"]
                 for each in json.loads(data.partition(b"\0")[0])["functions"]}
        assert marks["ext4_da_write_begin"] and marks["vfs_write"] and not marks["save"]
    else:
        assert b"ext4_da_write_begin" in (gzip.decompress(content) if to == "pprof" else content)


def test_without_the_kernels_code_the_user_calls_are_the_same(tour, tmp_path):
    def user_calls(path):
        return {row["function"]: (row["calls"], row["instructions"])
                for row in rows("report", path) if (row["image"] or "").endswith("/tour")}

    bare = shutil.copy(tour / "data", tmp_path / "perf.data")
    assert user_calls(bare) == user_calls(tour) != {}
