"""Triggers, under the step source. The guest's tests run them again under PT."""

import re

import pytest

from collector.stepping import (assert_flow_equals_perfs, call_counts, column, first_arguments,
                                fixture, step)
from support import FIXTURES, build, rows, tickwise

ALL = "--max-snapshots 100"


def test_a_trigger_keeps_the_whole_call_and_what_led_to_it(data, calls):
    done = step(data, "--trigger work --skip 1", calls, "rounds", 5, 7, 9)
    snapshot, = rows("snapshots", data)
    assert (snapshot["reason"], int(snapshot["arg0"], 0), int(snapshot["arg1"], 0)) == (
        "trigger", 2, 7)
    spans = rows("calls", data, "--function", "work")
    assert [span["flags"] for span in spans] == ["", "trigger"]
    assert spans[1]["duration"] == snapshot["duration"]
    assert call_counts(data)["before"] == 1
    entry = [row["to"] for row in rows("branches", data) if row["kind"] == "call"][-1]
    assert entry == done.stdout.strip()


def test_an_entry_trigger_ends_at_the_entry(data, calls):
    done = step(data, "--trigger-entry work", calls, "rounds", 5, 7)
    assert column("reason", "snapshots", data) == ["entry"]
    last = rows("branches", data)[-2]
    assert (last["kind"], last["to"]) == ("call", done.stdout.strip())


def test_a_line_is_a_trigger(data, calls):
    lines = (FIXTURES / "collector/calls.c").read_text().splitlines()
    number = next(i for i, line in enumerate(lines, 1) if "the end of work" in line)
    step(data, f"--trigger-entry calls.c:{number} {ALL}", calls, "rounds", 5, 7)
    assert column("reason", "snapshots", data) == ["entry"] * 2


def test_an_address_names_a_function(data, calls):
    step(data, "--region work", calls, "rounds", 1)
    address, = column("address", "calls", data)
    step(data, f"--region {address}", calls, "rounds", 1, 1)
    assert first_arguments(data) == [1, 2]


@pytest.mark.parametrize("option", ["--trigger", "--region"])
def test_only_the_outermost_of_recursive_calls_counts(data, calls, option):
    step(data, f"{option} fib {ALL}", calls, "recursion")
    assert first_arguments(data)[:2] == [6, 4]
    assert column("snapshot", "calls", data, "--function", "fib") == [1] * 25 + [2] * 9


def test_a_skipped_region_is_skipped_whole(data, calls):
    step(data, "--region fib --skip 1", calls, "recursion")
    assert first_arguments(data) == [4]


def test_a_call_that_longjmp_leaves_does_not_trigger(data, calls):
    step(data, f"--trigger risky {ALL}", calls, "jumps")
    assert first_arguments(data) == [2, 4]


def test_a_region_ends_where_longjmp_leaves_it(data, calls):
    step(data, "--region risky", calls, "jumps")
    assert first_arguments(data) == [1, 2, 3, 4]
    assert "deeper" not in call_counts(data)


@pytest.mark.parametrize("skip", [1, 2, 3])
def test_calls_that_longjmp_leaves_are_told_apart_at_full_speed(data, calls, skip):
    step(data, f"--region risky --skip {skip}", calls, "jumps")
    assert first_arguments(data) == [1, 2, 3, 4][skip:]


@pytest.mark.parametrize("option", ["--region", "--trigger", "--trigger-entry"])
def test_more_overloads_than_debug_registers(data, option):
    program = fixture("overloads.cpp", "-static")
    assert step(data, f"{option} handle {ALL}", program).stdout == "182\n"
    assert sorted(first_arguments(data)) == [*range(2, 13, 2), *range(102, 113, 2)]
    assert_flow_equals_perfs(data)


def test_a_call_that_an_exception_leaves_is_not_mistaken_for_the_next(data):
    program = fixture("overloads.cpp", "-static")
    step(data, "--region handle --skip 13 --max-snapshots 1", program, "throwing")
    assert first_arguments(data) == [202]


@pytest.mark.parametrize("option", ["--region", "--trigger"])
def test_each_thread_has_its_whole_call(data, calls, option):
    step(data, f"{option} work {ALL}", calls, "threads")
    snapshots = rows("snapshots", data)
    assert sorted(first_arguments(data)) == [1, 2, 3, 4]
    # A thread that waits at the entry has an empty start of its call in another's snapshot.
    spans = [span for span in rows("calls", data, "--function", "work") if span["duration"]]
    assert [(span["tid"], span["thread"], span["flags"], span["duration"]) for span in spans] == [
        (row["tid"], "worker", "trigger", snapshots[0]["duration"]) for row in snapshots]


def test_children_and_new_programs_have_the_trigger(data, calls):
    step(data, "--region work", calls, "children")
    assert [int(value, 0) for value in column("arg1", "snapshots", data)] == [5, 6, 7]


def test_a_trigger_in_a_library_that_is_loaded_later(data, calls):
    plugin = build("collector/plugin.c", "-shared", "-fPIC", "-nostdlib", "-DINNER=first")
    done = step(data, "--region first", calls, "plugins", plugin, plugin)
    assert "waiting for it" in done.stderr
    assert first_arguments(data) == [0, 1, 0, 2]  # the constructor's calls too


def test_a_trigger_in_a_program_that_a_wrapper_starts(data, calls):
    step(data, "--region work", "sh", "-c", f"{calls} rounds 1 1; true")
    assert first_arguments(data) == [1, 2]


def test_an_unknown_name_is_refused_before_the_program_runs(data, server):
    data.write_text("earlier")
    done = step(data, "--trigger wrok", server, status=125)
    assert "did you mean work" in done.stderr
    assert (done.stdout, data.read_text()) == ("", "earlier")


def test_a_name_that_is_never_loaded_is_a_failure(data, calls):
    done = step(data, "--region wrok", calls, "rounds", status=125)
    assert "did you mean work" in done.stderr and "no code that was loaded has wrok" in done.stderr


def test_inlined_copies_are_named(data, calls):
    done = step(data, "--region sometimes_inlined", calls, "inlining")
    assert "also inlined into inlining" in done.stderr
    assert len(rows("snapshots", data)) == 1
    done = step(data, "--region always_inlined", calls, "inlining", status=125)
    assert "is inlined into inlining" in done.stderr


def test_the_note_on_a_cut_call_gives_a_buffer_that_holds_it(data, calls):
    region = "--region fib --max-snapshots 1"
    done = step(data, f"{region} --buffer 1K", calls, "recursion", 11)
    assert "cut-start" in rows("calls", data, "--call", "trigger")[0]["flags"]
    assert rows("info", data)["trace_bytes"] <= 1024 + 64
    assert_flow_equals_perfs(data)
    size = re.search(r"--buffer (\S+) should", done.stderr)[1]
    done = step(data, f"{region} --buffer {size}", calls, "recursion", 11)
    assert "--buffer" not in done.stderr
    assert rows("calls", data, "--call", "trigger")[0]["flags"] == "trigger"


@pytest.mark.parametrize("options, n, fib_of_next", [("--stepping trap", 11, 144),
                                                     ("", 29, 832040), ("--slowest 1", 29, 832040)])
def test_a_call_that_outgrows_the_ring_is_kept_whole(data, calls, options, n, fib_of_next):
    done = step(data, f"--trigger fib --buffer 1K {options}", calls, "recursion", n)
    assert "--buffer" not in done.stderr
    counts = call_counts(data, "--snapshot", 1, "--call", "trigger", "--strict")
    assert counts == {"fib": 2 * fib_of_next - 1}


def test_a_call_that_outgrows_the_file_keeps_its_start_and_its_end(data, calls):
    step(data, "--trigger work --buffer 16K --max-size 1M", calls, "rounds", 30_000_000)
    assert data.stat().st_size <= 1 << 20 and rows("info", data)["gaps"] == 1
    assert "cut" not in rows("calls", data, "--call", "trigger")[0]["flags"]
    assert re.search(r"≥[\d,]+ insn +work", tickwise("calls", data).stdout)


def test_a_long_call_that_is_not_wanted_leaves_only_the_ring(data, calls):
    step(data, "--trigger work --skip 1 --buffer 4K", calls, "rounds", 3000000, 5)
    assert first_arguments(data) == [2] and rows("info", data)["trace_bytes"] <= 5 << 10
    assert_flow_equals_perfs(data)


def test_slower_than_keeps_slow_calls_and_a_typical_stretch(data, calls):
    step(data, "--trigger work --slower-than 400insn", calls, "rounds", 1, 90, 1, 1, 95)
    assert column("reason", "snapshots", data) == ["slow", "typical"]
    assert int(rows("snapshots", data)[0]["arg0"], 0) == 2


def test_slowest_keeps_the_slowest_in_order_of_time(data, calls):
    step(data, "--trigger work --slowest 3", calls, "rounds", 9, 30, 2, 10, 50, 1, 20, 11)
    slow = [row for row in rows("snapshots", data) if row["reason"] == "slow"]
    assert [int(row["arg1"], 0) for row in slow] == [30, 50, 20]
    assert_flow_equals_perfs(data)


def test_every_covers_a_run_without_overlap(data, calls):
    step(data, "--every 1000insn --trigger-entry printf --max-snapshots 3", calls, "rounds", 900)
    assert column("reason", "snapshots", data) == ["interval"] * 3
    assert_flow_equals_perfs(data)


def test_a_hundred_snapshots_in_a_row(data, calls):
    step(data, "--region work --max-snapshots 100", calls, "rounds", *[1] * 120)
    assert first_arguments(data) == list(range(1, 101))


def test_a_crash_takes_a_snapshot_that_ends_at_the_fault(data, calls):
    step(data, "--trigger work", calls, "crash", status=128 + 11)
    snapshot, = rows("snapshots", data)
    assert snapshot["reason"] == "crash" and snapshot["tid"] != snapshot["pid"]
    assert column("function", "calls", data, "--thread", snapshot["tid"])[-1] == "fall"


def test_with_no_hit_the_snapshot_is_at_exit(data, calls):
    done = step(data, "--trigger work", calls, "jumps")
    assert "work was never hit" in done.stderr
    assert column("reason", "snapshots", data) == ["exit"]
