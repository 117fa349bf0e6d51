"""explain, on programs with one planted cause, timed by a simulated clock."""

import re

import pytest
from encoder import encode
from support import FIXTURES, rows, tickwise

FLAGS = ("-O2", "-pthread", "-Wl,-z,now")
SLOW_REQUEST = 41  # of 60, as in requests.h
NOISE = ("--noretcomp", "--noise", "0.3", "--seed", "1")


def marked_line(source):
    lines = (FIXTURES / "report" / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if "the paths part here" in line)


def explain(path):
    """The first cause and the lines of the text, once the right call is known to be explained."""
    causes = rows("explain", "handle", path)
    handles = [call for call in rows("calls", path) if call["function"] == "handle"]
    assert causes[0]["id"] == handles[SLOW_REQUEST]["id"]
    assert causes[0]["share"] > 80
    lines = tickwise("explain", "handle", path).stdout.splitlines()
    assert "times a typical call" in lines[0] and lines[1].endswith(causes[0]["text"])
    return causes[0], lines


@pytest.fixture
def timed(stepped, tmp_path):
    return lambda source, *options: encode(stepped(source, *FLAGS), tmp_path / "timed.data",
                                           *NOISE, *options)


def test_a_rehash(timed):
    cause, lines = explain(timed("rehash.c"))
    assert (cause["kind"], cause["path"]) == ("new-callee", "handle > insert > rehash")
    assert (cause["calls"], cause["typical_calls"]) == (1, 0)
    assert cause["turn_line"] == cause["line"] - 1 == marked_line("rehash.c")
    assert f"rehash.c:{cause['turn_line']}, in insert" in lines[2]


def test_a_rare_system_call(timed):
    cause, _ = explain(timed("write.c", "--kernel", "20us"))
    assert (cause["kind"], cause["path"]) == ("kernel", "handle > flush_log > write > [kernel]")
    assert cause["extra"] == pytest.approx(20000, rel=0.35)
    assert cause["turn_line"] == marked_line("write.c")


def test_a_lock_that_another_thread_holds(timed):
    cause, _ = explain(timed("lock.c", "--off-cpu", "__lll_lock_wait,3ms"))
    assert cause["kind"] == "off-cpu" and "pthread_mutex_lock" in cause["path"]
    assert cause["extra"] == pytest.approx(3e6, rel=0.01)


def test_a_long_loop(timed):
    cause, _ = explain(timed("loop.c"))
    assert (cause["kind"], cause["function"]) == ("more-work", "scan")
    assert cause["line"] == cause["turn_line"] == marked_line("loop.c")
    # The compiler tests the first character before the loop.
    assert "went round 499 times instead of 4" in cause["text"]


def test_a_stall_on_an_unchanged_path(timed):
    cause, lines = explain(timed("stall.c", "--stall", f"look_up,2us,{SLOW_REQUEST + 1}"))
    assert (cause["kind"], cause["function"]) == ("stall", "look_up")
    assert cause["instructions"] == cause["typical_instructions"]
    # No stamp lies between the direct call and the stall, so the caller gets a part of it.
    assert 1500 < cause["extra"] < 2010 and "cannot tell apart" in cause["text"]
    assert "same path" in lines[2]


def test_more_calls_are_found_across_snapshots(tree):
    cause = rows("explain", "parse", tree)[0]
    assert (cause["kind"], cause["function"]) == ("more-calls", "digit")
    assert (cause["calls"], cause["typical_calls"]) == (50, 3)


def test_a_wait_is_not_lost_among_more_calls(tree, tmp_path):
    # The 100th call of digit is one of the 50 in the slow call.
    path = encode(tree, tmp_path / "timed.data", "--noretcomp", "--off-cpu", "digit,5us,100")
    kinds = [(cause["kind"], cause["function"]) for cause in rows("explain", "parse", path)]
    assert kinds[0] == ("off-cpu", "digit") and ("more-calls", "digit") in kinds


def test_the_causes_add_up_with_recursion_in_one_place(tree):
    causes = rows("explain", "serve", tree)
    assert sorted(cause["function"] for cause in causes) == ["digit", "fib", "parse"]
    first, second = (row["duration"] for row in rows("snapshots", tree))
    assert sum(cause["extra"] for cause in causes) == second - first


def test_a_chosen_call_that_was_not_slow(tree):
    call = rows("calls", tree, "--function", "parse")[0]["id"]
    assert rows("explain", "parse", tree, "--call", call) == []
    assert "no longer than" in tickwise("explain", "parse", tree, "--call", call).stdout


def test_a_call_with_nothing_to_compare_tells_where_its_time_went(stepped):
    path = stepped("loop.c", *FLAGS)
    cause = rows("explain", "serve", path)[0]
    busiest = rows("report", path)[0]
    assert (cause["function"], cause["time"]) == (busiest["function"], busiest["self"])
    assert cause["typical_id"] is None


@pytest.mark.parametrize("source, region, function, slowest", [
    ("sort.c", "qsort", "qsort", 1),
    ("rehash.c", "serve", "handle", SLOW_REQUEST),
])
def test_all_commands_agree_on_the_slowest_call_with_tail_calls(stepped, source, region, function,
                                                                slowest):
    path = stepped(source, *FLAGS, region=region)
    entry = [row for row in rows("calls", path, "--all") if row["function"] == function][slowest]
    for selection in [["--function", function]] + [[]] * (function == region):
        spans = rows("calls", path, *selection, "--call", "slowest", "--max-depth", 0)
        assert spans[0]["id"] == entry["id"] and "tail" in spans[-1]["flags"]
    duration = spans[-1]["end"] - spans[0]["start"]
    assert duration > 10 * entry["duration"]
    assert rows("latency", function, path)[0]["max"] == duration
    command = f"tickwise calls --call {entry['id']} "
    assert re.search(f"{duration:,} insn .*{command}",
                     tickwise("latency", function, path, "--limit", 1).stdout)
    assert re.search(f"took {duration:,} insn(?s:.*)^This call .*{command}",
                     tickwise("explain", function, path).stdout, re.M)
