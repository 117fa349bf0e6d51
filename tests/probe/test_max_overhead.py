"""--max-overhead: which functions lose their probes, and what the recording then says of them."""

import re

import pytest

from probe.probing import behaviour, calls_of, counts, fixture, flags, probe
from support import SOURCE, TICKWISE, require, rows, run, tickwise

BOUND = ["--max-overhead", "10"]
ROUNDS, TURNS = 400, 2000


@pytest.fixture(scope="module")
def hot():
    return fixture("hot.c", f"-I{SOURCE}/include")


@pytest.fixture(scope="module")
def changing(hot, tmp_path_factory):
    # A small ring makes the program wait for tickwise, however busy the machine is.
    return probe(tmp_path_factory.mktemp("changing"), hot, "changes",
                 options=[*BOUND, "--full", "--buffer", "256K"])


def dropped(recording):
    return {row["function"] for row in rows("probes", recording, "--skipped")
            if row["probes"] == "dropped"}


def test_the_hot_short_functions_of_each_load_are_dropped(changing):
    assert dropped(changing) == {"first_leaf", "mostly_short", "mostly_awake",
                                 "second_leaf", "strlen", "turn"}


def test_only_their_counts_are_partial(changing):
    report = {row["function"]: row for row in rows("report", changing)}
    for function in dropped(changing):
        assert report[function]["partial"]
        assert 0 < report[function]["calls"] < ROUNDS * TURNS
    for function, calls in [("first_round", ROUNDS), ("second_round", ROUNDS),
                            ("ends_in_leaf", ROUNDS), ("seldom", 2 * ROUNDS)]:
        assert (report[function]["calls"], report[function]["partial"]) == (calls, False)
    assert "--max-overhead" in tickwise("report", changing, "--strict", status=3).stderr
    tickwise("latency", "second_leaf", changing, "--strict", status=3)
    tickwise("latency", "seldom", changing, "--strict")
    assert not rows("info", changing)["complete"]


def test_open_calls_are_cut_where_they_were_last_seen(changing):
    def inside(function):
        return {call["function"]: call for call in calls_of(changing, "--function", function)}

    calls = inside("wait_in_callee")
    assert flags(calls["mostly_short"]) == {"cut-end"}
    assert not flags(calls["wait_for_main"]) and not flags(calls["wait_in_callee"])
    assert calls["mostly_short"]["end"] == calls["wait_for_main"]["end"]
    assert calls["think"]["depth"] == calls["mostly_short"]["depth"]
    calls = inside("wait_in_itself")
    assert flags(calls["mostly_awake"]) == {"cut-end"}
    assert calls["mostly_awake"]["duration"] == 0


def test_a_sleeping_thread_is_not_held_by_a_drop(changing):
    calls = rows("calls", changing, "--function", "wait_for_main")
    held = sum(call["duration"] for call in calls if call["function"] == "[held by tickwise]")
    assert held < calls[0]["duration"] / 2


def test_a_tail_call_of_a_dropped_function_ends_its_caller(changing):
    assert not any(flags(call) for call in calls_of(changing, "--function", "seldom"))


def test_the_code_is_restored_in_later_processes_too(hot, tmp_path):
    untraced = behaviour(hot, "respawns")
    record = [TICKWISE, "run", "-o", tmp_path / "x.data", "--full", "--buffer", "256K"]
    assert behaviour(*record, *BOUND, "--", hot, "respawns") == untraced
    assert run(*record, "--source", "probe", "--", hot, "once").stdout not in untraced[1]


@pytest.mark.parametrize("trigger", ["--trigger ends_in_leaf --slower-than 10s",
                                     "--trigger first_leaf --slower-than 10s",
                                     "--trigger ends_in_leaf --max-snapshots 1000"])
def test_a_trigger_and_its_tail_calls_keep_their_probes(hot, tmp_path, trigger):
    recording = probe(tmp_path, hot, "changes",
                      options=[*BOUND, "--full", "--buffer", "256K", "--max-size", "16M",
                               *trigger.split()])
    assert "mostly_short" in dropped(recording) and "first_leaf" not in dropped(recording)


def test_a_slow_call_is_still_explained(hot, tmp_path):
    recording = probe(tmp_path, hot, "requests",
                      options=[*BOUND, "--trigger", "request", "--slowest", "1"])
    assert "first_leaf" in dropped(recording) and "request" not in dropped(recording)
    assert "rare_cause" in str(rows("explain", "request", recording)[0])


def test_a_dropped_function_is_no_difference_between_calls(changing):
    """The first rounds are the only ones in which the short functions show."""
    first = calls_of(changing, "--function", "first_round", "--limit", "1")[0]
    causes = rows("explain", "first_round", changing, "--call", first["id"])
    assert not dropped(changing) & set(re.findall(r"\w+", str(causes)))


def test_probes_outside_a_region_count_too(hot, tmp_path):
    recording = probe(tmp_path, hot, "regions", options=[*BOUND, "--region", "think"])
    assert {"first_leaf", "mostly_short"} <= dropped(recording)
    assert [call["function"] for call in calls_of(recording)] == ["think"] * 3
    assert "--max-overhead" in tickwise("latency", "first_leaf", recording, status=None).stderr


def test_a_real_program_loses_no_other_call(tmp_path):
    query = "select max(printf('%d', value)) from generate_series(1, 10000) group by value % 3"
    command = [require("sqlite3"), ":memory:", query]
    options = ["--only", "libsqlite3.so*", "--full", "--buffer", "256K"]
    whole = counts(probe(tmp_path, *command, options=options))
    record = [TICKWISE, "run", "-o", tmp_path / "x.data", *options, "--max-overhead", "1", "--"]
    assert behaviour(*record, *command) == behaviour(*command)
    report = [row for row in rows("report", tmp_path / "x.data") if row["image"]]
    assert sum(row["partial"] for row in report) > 10
    assert all(row["partial"] or row["calls"] == whole[row["function"]] for row in report)


def test_nothing_is_dropped_within_the_bound(hot, tmp_path):
    recording = probe(tmp_path, hot, "calm", options=[*BOUND, "--full"])
    assert not dropped(recording) and counts(recording)["think"] == ROUNDS
    tickwise("report", recording, "--strict")


def test_the_warning_of_cost_offers_it(hot, tmp_path):
    assert "--max-overhead" in tickwise("report", probe(tmp_path, hot, "regions")).stderr


@pytest.mark.parametrize("options, cause", [
    ("--max-overhead 0", "too small"), ("--max-overhead -5", "not a percentage"),
    ("--max-overhead nan", "not a percentage"),
    ("--max-overhead 10% --source step", "cannot honour --max-overhead")])
def test_misuse_is_refused(tmp_path, options, cause):
    done = tickwise("run", "-o", tmp_path / "x.data", *options.split(), "--", "true", status=2)
    assert cause in done.stderr
