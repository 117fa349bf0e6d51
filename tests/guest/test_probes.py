"""The latency trigger under `pt`, and the probe source where perf events are refused."""

import re

import pytest

from guest.results import Recording, counts, triggers
from support import tickwise

SLOW_REQUEST, STALL_NS = 25, 600e6


def slow_call(recording):
    """The one slow request is caught, with its cause inside, and all calls were timed."""
    [snapshot] = [row for row in recording.rows("snapshots")
                  if row["arg0"] and int(row["arg0"], 0) == SLOW_REQUEST]
    assert snapshot["duration"] > STALL_NS * 0.9
    calls = recording.calls("--snapshot", snapshot["snapshot"], "--call", "trigger")
    assert triggers(calls) == calls[:1] and calls[0]["function"] == "handle"
    assert calls[0]["flags"] == "trigger" and calls[0]["duration"] > STALL_NS * 0.9
    callees = [row["function"] for row in calls
               if row["depth"] == calls[0]["depth"] + 1 and row["image"]]
    assert [name for name in callees if name != "getenv"] == ["add", "add", "add", "stall"]
    [latency] = recording.rows("latency", "handle")
    assert (latency["population"], latency["calls"]) == ("run", 40)


def check_probe_is_hidden(recording):
    for row in recording.calls():
        text = f"{row['function']} {row['image']} {row['flags']}"
        assert not re.search("stubs|unknown|signal", text)
    recording.check_against_perf()


@pytest.mark.parametrize("choice", ["--slower-than 500ms --max-snapshots 40", "--slowest 3"])
def test_pt_catches_the_slow_call_and_hides_the_probe(guest, choice):
    job = guest.run(f"STALL=1 tickwise run --source pt --trigger handle {choice} -- server 40")
    assert job.stdout == "right\n"
    recording = Recording(job)
    slow_call(recording)
    check_probe_is_hidden(recording)
    explained = tickwise("explain", "handle", recording.path, env=recording.env).stdout
    assert "stall" in "".join(explained.splitlines()[:6])


def test_pt_follows_a_call_that_the_probe_has_moved(guest):
    # The jump that is written over the start of fire covers its call of add.
    job = guest.run("touch spawn; tickwise run --trigger fire --slower-than 1ns -- server 3")
    recording = Recording(job)
    calls = [row for row in recording.calls("--call", "trigger") if row["image"]]
    assert [(row["function"], row["flags"] or "") for row in calls] == [
        ("fire", "trigger"), ("add", "")]
    assert calls[1]["depth"] == calls[0]["depth"] + 1
    check_probe_is_hidden(recording)


def test_pt_decodes_a_program_that_is_patched_at_attach(guest):
    job = guest.run("""
        server >output &
        server=$!
        await test -e ready
        tickwise attach --source pt --trigger handle --slower-than 1ns $server
        await nothing_is_traced $server
        touch stop
        wait $server
    """)
    assert job.read("output") == "right\n"
    recording = Recording(job)
    assert counts(recording.calls("--snapshot", 1, "--call", "trigger"))["add"] == 3
    check_probe_is_hidden(recording)


def test_probes_work_for_a_user_to_whom_perf_events_are_refused(guest):
    job = guest.run("""
        STALL=1 tickwise run --only handle --only add --only stall --trigger handle --slowest 3 \\
            -- server 40
        tickwise run --trigger handle --skip 1 -o auto.data -- server 3
    """, paranoid=3)
    assert job.stdout == "right\nright\n"
    assert "using --source probe, as kernel.perf_event_paranoid is 3" in job.stderr
    slow_call(Recording(job))
    recording = Recording(job, "auto.data")
    assert recording.rows("info")["source"] == "probe"
    assert [int(row["arg0"], 0) for row in recording.rows("snapshots")] == [2]
    assert counts(recording.calls("--call", "trigger"))["add"] == 3


def test_the_latency_probe_captures_values_for_a_glob(guest):
    recording = Recording(guest.run(
        "tickwise run --source pt --trigger 'requ*' --slowest 3 --capture arg0 -- phases 5"))
    assert [(row["function"], row["captured"]) for row in recording.rows("snapshots")
            if row["reason"] == "slow"] == [("request", f"arg0={calls}") for calls in (1, 5, 1)]
