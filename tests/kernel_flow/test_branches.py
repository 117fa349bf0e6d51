"""The branches of true kernel flow, against perf's and against QEMU's log."""

import itertools
import re

import pytest

from kernel_flow.recordings import Schedule, is_switching, switch_windows, traced_lines
from kernel_flow.stacks import samples, table
from support import plain_only, require, run, tickwise

NMI, PAGE_FAULT, TIMER = 2, 14, 236


def our_edges(recording):
    """(time, tid, kind, from, to) in order of time. A resume gives a far transfer its target."""
    edges = []
    for row in table("branches", recording):
        source, target = (int(row[end] or "0", 16) for end in ("from", "to"))
        if row["kind"] != "resume":
            edges.append([float(row["time"]), int(row["tid"]), row["kind"], source, target])
        elif edges and edges[-1][1] == int(row["tid"]) and not edges[-1][4]:
            edges[-1][4] = target
    whole = [edge for edge in edges if edge[2] != "trace-off" and edge[4]]
    return sorted(whole, key=lambda edge: edge[0])


def perf_edges(recording):
    script = run(require("perf"), "script", "-i", recording, "--itrace=be", "-F", "ip,addr")
    assert "trace error" not in script.stdout + script.stderr
    pairs = ([int(end, 16) for end in line.split("=>")] for line in script.stdout.splitlines())
    return [(source, target) for source, target in pairs if source and target]


def first_difference(ours, theirs):
    """Short enough for pytest to show."""
    pairs = enumerate(itertools.zip_longest(ours, theirs))
    return next(((index, *pair) for index, pair in pairs if pair[0] != pair[1]), None)


def test_the_tour_takes_every_path_that_it_is_meant_to(capture):
    assert {NMI, PAGE_FAULT, TIMER} <= {vector for _, vector in capture.vectors}
    assert capture.pokes
    stacks = samples(capture)
    for functions in (["ext4_file_write_iter"], ["fixup_exception"], ["get_signal"], ["on_signal"],
                      ["restore_altstack"], ["schedule_tail"], ["__x64_sys_execve"],
                      ["ext4_buffered_write_iter", "exc_page_fault"],
                      ["run_timer_softirq", "asm_sysvec_reschedule_ipi", "exc_nmi"]):
        assert any(all(map(sample.has, functions)) for sample in stacks), functions


@plain_only
@pytest.mark.parametrize("layout", ["thread", "system"])
def test_branches_are_those_of_perf_and_of_qemu(capture, recording, layout):
    schedule = Schedule(capture)
    true = [line for line in traced_lines(capture, layout) if line[1] not in ("on", "off")]
    taken = [(source, target) for _, kind, source, target, _ in true if kind != "not-taken"]
    assert first_difference(perf_edges(recording(layout)), taken) is None

    # The idle task has no timeline, and the code of a context switch may count as either thread's.
    edges, windows = iter(our_edges(recording(layout))), list(switch_windows(capture))
    time, tid, _, *edge = next(edges)
    for step, _, source, target, _ in true:
        thread = schedule.at(step)[1]
        unclear = layout == "system" and is_switching(windows, step)
        if edge == [source, target] and abs(time - step) < 100:
            assert tid == thread or unclear, step
            time, tid, _, *edge = next(edges, (0, 0, None))
        else:
            assert unclear or not thread, (step, time, edge)
    assert not edge


def test_a_cpus_trace_is_cut_where_the_stacks_are_switched(recording):
    listed = tickwise("branches", recording("system"), "--format", "csv").stdout
    resumed = re.findall(r",trace-off,.*\n.*,resume,.*,(.*)", listed)
    exact = sum(symbol in ("__schedule", "ret_from_fork") for symbol in resumed)
    # A PSB may come between the switch and the next place at which the trace can be cut.
    assert exact >= 0.8 * len(resumed) > 5


@pytest.mark.parametrize("layout, options", [
    ("system", ()),
    pytest.param("cpu", ("--noretcomp", "--defer-tips", "--psb", "2K"), marks=plain_only),
    pytest.param("thread", ("--overflows", "0.0005"), marks=plain_only)])
def test_both_engines_agree(recording, layout, options):
    path = recording(layout, *options)
    fast, libipt = (tickwise("branches", path, "--format", "csv", "--engine", engine).stdout
                    for engine in ("fast", "libipt"))
    assert first_difference(fast.splitlines(), libipt.splitlines()) is None
    assert ",gap," not in fast or "--overflows" in options
