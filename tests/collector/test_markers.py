"""The markers of tickwise.h, and triggers on threads that run at full speed."""

import pytest

from collector.stepping import call_counts, column, first_arguments, fixture, step
from support import rows

SOURCES = pytest.mark.parametrize("source", ["step", "probe"])


def record(data, source, options, *command):
    step(data, options, *command, source=source)


@SOURCES
def test_markers_take_snapshots(data, source):
    program = fixture("marked.c", "-static")
    record(data, source, "--skip 1", program)
    assert first_arguments(data) == [2]
    record(data, source, "--max-snapshots 9", program)
    assert first_arguments(data) == [1, 2, 3, 11]
    assert set(column("reason", "snapshots", data)) == {"marker"}


@SOURCES
def test_start_and_stop_bound_what_is_recorded(data, source):
    record(data, source, "", fixture("marked.c", "-DREGIONS"))
    assert column("reason", "snapshots", data) == ["region"] * 3
    counts = call_counts(data)
    assert counts["inside"] == 3 and "outside" not in counts


@SOURCES
@pytest.mark.parametrize("option", ["--region", "--trigger"])
def test_the_outermost_zone_is_a_trigger(data, source, option):
    record(data, source, f"{option} parse --max-snapshots 9", fixture("marked.c"))
    assert column("snapshot", "calls", data, "--function", "inside") == [1, 1, 1, 2]


def test_recursion_runs_without_a_stop_at_each_call(data, calls):
    # With one, these 7 million calls would take many minutes.
    record(data, "probe", "--trigger fib --only work --max-snapshots 9", calls, "recursion", 32)
    assert first_arguments(data) == [32, 4]


def test_a_trigger_outlives_a_recursion_that_longjmp_leaves(data, calls):
    record(data, "probe", "--trigger descend", calls, "deep_jump")
    assert first_arguments(data) == [0]


def test_a_full_speed_trigger_is_flagged_and_not_charged_for_its_holds(data, calls):
    record(data, "probe", "--trigger work --max-snapshots 20", calls, "rounds", *[1] * 20)
    spans = rows("calls", data, "--function", "work")
    assert [span["flags"] for span in spans] == ["trigger"] * 20
    assert min(span["duration"] for span in spans) < 2000  # a stop takes more


def test_slow_calls_of_several_threads_are_each_whole(data, calls):
    record(data, "probe", "--trigger nap --slower-than 1ms --max-snapshots 9", calls, "naps")
    spans = rows("calls", data, "--function", "nap")
    assert [span["flags"] for span in spans if span["depth"] == 0] == ["trigger"] * 4


def test_full_keeps_whole_regions(data, calls):
    record(data, "probe", "--region fib --full --buffer 16K --only fib", calls, "recursion", 20)
    assert call_counts(data, "--strict")["fib"] == 21891 + 9
