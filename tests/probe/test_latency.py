"""Catching the one slow call. The scheduler makes others slow too, so tests look among all."""

import pytest
from probe.probing import calls_of, fixture, flags, probe
from support import rows, tickwise

SLOW = ("--slower-than", "100us", "--max-snapshots", "1000")


def slow_snapshot(recording, call_id):
    found = [row for row in rows("snapshots", recording)
             if row["reason"] == "slow" and int(row["arg0"], 0) == call_id]
    assert len(found) == 1 and found[0]["duration"] > 190000
    return found[0]


def test_slow_call_on_a_worker_thread(tmp_path):
    recording = probe(tmp_path, fixture("slow.c"), "300000", "234567", status=0,
                      options=("--trigger", "handle", *SLOW))
    snapshot = slow_snapshot(recording, 234567)
    assert snapshot["tid"] != snapshot["pid"]
    call, cause = calls_of(recording, "--snapshot", snapshot["snapshot"], "--call", "trigger")[:2]
    assert (call["function"], flags(call)) == ("handle", {"trigger"})
    assert cause["function"] == "rare_cause" and cause["duration_max"] >= 200000 * 0.95
    latency, = rows("latency", "handle", recording)
    assert (latency["population"], latency["calls"]) == ("run", 300000)
    assert latency["p50"] < 100000 < latency["max"]
    assert rows("explain", "handle", recording)


@pytest.mark.parametrize("function, timed", [("by_tail_call", 2000), ("by_library", 2000),
                                             ("descend", 2000), ("may_escape", 1800)])
def test_outermost_calls_are_timed_to_their_real_end(tmp_path, function, timed):
    recording = probe(tmp_path, fixture("slow.c"), "2000", "1501", function, status=0,
                      options=("--trigger", function, "--only", function, *SLOW))
    slow_snapshot(recording, 1501)
    assert rows("latency", function, recording)[0]["calls"] == timed


def test_slowest_keeps_the_longest_of_the_run(tmp_path):
    recording = probe(tmp_path, fixture("slow.c"), "20000", "777", status=0,
                      options=("--trigger", "handle", "--slowest", "3"))
    kept = [row["duration"] for row in rows("snapshots", recording) if row["reason"] == "slow"]
    assert len(kept) == 3
    assert max(kept) == pytest.approx(rows("latency", "handle", recording)[0]["max"], abs=1)
    assert max(kept) > 190000


def test_sleep_is_off_cpu(tmp_path):
    recording = tmp_path / "probe.data"
    done = tickwise("run", "--source", "probe", "-o", recording, "--", fixture("slow.c"), "3", "2",
                    "by_library")
    if "withholds context switches" in done.stderr:
        pytest.skip("this kernel gives no context switches to this user")
    sleep, *inside = rows("calls", recording, "--function", "nanosleep")
    assert flags(sleep) == {"tail"} and {call["function"] for call in inside} == {"[off-cpu]"}
    assert 100000 < sum(call["duration"] for call in inside) <= sleep["duration"]


def test_other_triggers(tmp_path):
    def snapshots(*options):
        recording = probe(tmp_path, fixture("slow.c"), "20", "0", "descend", status=0,
                          options=options)
        return recording, [(row["reason"], int(row["arg0"], 0))
                           for row in rows("snapshots", recording)]
    recording, seen = snapshots("--trigger", "descend", "--skip", "4")
    assert seen == [("trigger", 5)]
    assert [call["function"] for call in calls_of(recording, "--call", "trigger")] == [
        *["descend"] * 4, "handle"]
    assert snapshots("--trigger-entry", "handle", "--skip", "2")[1] == [("entry", 3)]
    recording, seen = snapshots("--region", "handle", "--max-snapshots", "3")
    assert seen == [("region", 1), ("region", 2), ("region", 3)]
    assert [call["function"] for call in calls_of(recording)] == ["handle"] * 3


def test_trigger_that_cannot_be_patched_is_refused(tmp_path):
    done = tickwise("run", "--source", "probe", "-o", tmp_path / "probe.data",
                    "--trigger", "too_short", *SLOW, "--", fixture("shapes.S"), status=125)
    assert "cannot time the calls of too_short: no room" in done.stderr
