"""Trigger calls that outgrow the ring, and calls that last through lost events."""

import pytest

from probe.probing import calls_of, flags, probe
from support import build, rows

PHASES = ["parse", "execute", "commit", "reply"]


@pytest.fixture(scope="module")
def phases():
    return build("guest/phases.c", "-O2")


def long_request(recording):
    """The longest request in the first snapshot, and the calls inside it."""
    calls = calls_of(recording, "--snapshot", "1")
    request = max((call for call in calls if call["function"] == "request"),
                  key=lambda call: call["duration"])
    inside = []
    for call in calls[calls.index(request) + 1:]:
        if call["depth"] <= request["depth"]:
            break
        inside.append(call)
    return request, inside


def children(request, inside):
    return [call for call in inside if call["depth"] == request["depth"] + 1]


def leaves(calls):
    return sum(call["function"] == "leaf" for call in calls)


@pytest.mark.parametrize("trigger", ["--trigger request --skip 1", "--region request --skip 1",
                                     "--trigger request --slower-than 10ms",
                                     "--trigger request --slowest 1"])
def test_a_call_of_many_rings_is_kept_whole(tmp_path, phases, trigger):
    recording = probe(tmp_path, phases, 3000, options=f"{trigger} --buffer 16K".split())
    request, inside = long_request(recording)
    assert flags(request) == {"trigger"}
    assert [call["function"] for call in children(request, inside)] == PHASES
    assert leaves(inside) == 4 * 3000


@pytest.mark.parametrize("limit", ["--buffer 64K", "--max-size 256K"])
@pytest.mark.parametrize("trigger", ["--skip 1", "--slowest 1"])
def test_a_longer_call_keeps_its_upper_levels_and_its_length(tmp_path, phases, trigger, limit):
    recording = probe(tmp_path, phases, 100000,
                      options=f"--trigger request {trigger} {limit}".split())
    request, inside = long_request(recording)
    assert flags(request) == {"trigger", "has-gap"}
    found = children(request, inside)
    assert [call["function"] for call in found] == PHASES
    assert all(flags(call) <= {"has-gap"} for call in found)
    assert 1000 < leaves(inside) < 100000
    assert found[-1]["duration"] > 20e6
    # The probes measured it on their own, so this checks the cost of the events left out.
    measured = rows("snapshots", recording)[0]["duration"]
    assert request["duration_min"] * 0.8 < measured < request["duration_max"] * 1.2


def test_a_crash_keeps_the_call_that_it_happened_in(tmp_path, phases):
    recording = probe(tmp_path, phases, 3000, "crash",
                      options="--trigger request --skip 1 --buffer 16K".split())
    request, inside = long_request(recording)
    assert flags(request) == {"cut-end"} and leaves(inside) == 4 * 3000


@pytest.mark.parametrize("options, expected", [
    ("--trigger request --slowest 1", {"trigger", "has-gap"}),
    pytest.param("--full", {"has-gap", "uncertain"}, id="could-have-been-called-again")])
def test_a_call_lasts_through_lost_events(tmp_path, phases, options, expected):
    recording = probe(tmp_path, phases, 3000, "stall", options=f"{options} --buffer 16K".split())
    request, inside = long_request(recording)
    assert flags(request) == expected
    found = [call for call in children(request, inside) if call["function"] in PHASES]
    assert [(call["function"], flags(call)) for call in found] == [
        ("parse", set()), ("execute", {"cut-end"}), ("commit", {"cut-start"}), ("reply", set())]
