"""No command passes a part off as the whole, whatever a recording lacks."""

import re
import subprocess

import pytest
from encoder import encode
from support import TICKWISE, build, record, rows, tickwise

FLAGS = ("-O2", "-Wl,-z,now")


def probe(path, mode, *options):
    return record(path, build("report/partial.c", *FLAGS), mode, source="probe", options=options)


def assert_partial(path, reason):
    assert rows("info", path)["complete"] is False
    assert all(row["partial"] for row in rows("report", path) + rows("graph", path))
    done = tickwise("report", path, "--strict", status=3)
    assert "lower bounds" in done.stderr and reason in done.stderr
    assert re.search(r"≥[\d,]+ .* leaf", done.stdout)


def test_a_whole_recording_is_not_marked(tmp_path):
    path = probe(tmp_path / "whole.data", "", "--full")
    assert rows("info", path)["complete"] is True
    assert not any(row["partial"] for row in rows("report", path) + rows("latency", "handle", path))
    done = tickwise("report", path, "--strict")
    assert "≥" not in done.stdout and "lower bounds" not in done.stderr


@pytest.mark.parametrize("mode", ["long", "tail"])
def test_a_call_longer_than_the_ring_keeps_its_length(tmp_path, mode):
    steps = record(tmp_path / "steps.data", build("report/partial.c", *FLAGS, "-DMANY=20000"), mode,
                   options=("--region", "handle"))
    path = encode(steps, tmp_path / "long.data", "--noretcomp", "--time-regions", "--ring", "8K",
                  "--psb", 512)
    slowest = rows("snapshots", path, "--sort", "duration")[0]
    call = rows("calls", path, "--call", "slowest")[0]
    assert call["snapshot"] == slowest["snapshot"] and "cut-start" in call["flags"]
    assert call["duration"] < slowest["duration"]
    assert rows("calls", path, "--function", "handle", "--call", "slowest")[0] == call
    assert f"--call {call['id']} " in tickwise("latency", "handle", path, "--limit", 1).stdout
    only = ("--snapshot", slowest["snapshot"])
    assert rows("latency", "handle", path, *only)[0]["max"] == slowest["duration"]

    causes = rows("explain", "handle", path)
    assert causes[0]["id"] == call["id"] and causes[0]["path"].startswith("handle > many_leaves")
    assert sum(cause["extra"] for cause in causes) <= call["duration"]
    assert causes[0]["share"] == pytest.approx(100 * causes[0]["extra"] / slowest["duration"],
                                               abs=0.1)
    text = tickwise("explain", "handle", path, "--strict", status=3).stdout
    assert "of handle took at least" not in text and "booked to no cause; a larger --buffer" in text
    assert_partial(path, "longer than the ring buffer")


@pytest.mark.parametrize("mode", ["long", "tail"])
def test_gaps_make_no_call_longer_than_the_trigger_timed_it(tmp_path, mode):
    """What --max-size cuts out also held the probes' cost, and the waits for tickwise."""
    path = record(tmp_path / "cut.data", build("report/partial.c", *FLAGS, "-DMANY=400000"), mode,
                  source="probe", options=("--trigger", "handle", "--slowest", 1,
                                           "--buffer", "64K", "--max-size", "200K"))
    [slow] = [row for row in rows("snapshots", path) if row["reason"] == "slow"]
    only = ("--snapshot", slow["snapshot"])
    # It sleeps for 200 ms. The probes cost some 20 ms, which both sides estimate.
    for longest in (rows("latency", "handle", path, *only)[0]["max"],
                    rows("latency", "many_leaves", path, *only)[0]["max"],
                    max(call["duration"] for call in rows("calls", path, *only))):
        assert 150e6 <= longest <= 1.06 * slow["duration"]


def test_a_tail_call_from_before_the_trace_is_no_new_callee(tmp_path):
    path = probe(tmp_path / "forward.data", "forward", "--trigger", "handle", "--slowest", 1,
                 "--buffer", "64K")
    causes = rows("explain", "handle", path)
    assert causes[0]["path"].startswith("handle > forward > many_leaves > usleep")
    assert not any("handle called" in cause["text"] for cause in causes)
    # The trigger has timed every call, so these figures lack nothing.
    assert not rows("latency", "handle", path, "--strict")[0]["partial"]


def test_a_wait_and_the_work_after_it_are_two_causes(tmp_path):
    path = probe(tmp_path / "wait.data", "wait", "--trigger", "handle", "--slowest", 1)
    if not any(row["function"] == "[off-cpu]" for row in rows("report", path)):
        pytest.skip("this kernel hides context switches")
    causes = rows("explain", "handle", path)
    [sleep] = [cause for cause in causes if cause["function"] == "usleep"]
    [work] = [cause for cause in causes if cause["kind"] == "new-callee"]
    assert sleep["kind"] == "off-cpu" and sleep["extra"] > 59e6
    assert work["function"] == "sleep_then_spin" and work["extra"] > 20e6
    assert sum(cause["share"] for cause in causes) <= 100.01


def test_a_run_that_was_stopped_early(tmp_path):
    path = probe(tmp_path / "stopped.data", "long", "--full", "--max-size", "2M")
    assert_partial(path, "--max-size")
    whole = probe(tmp_path / "whole.data", "", "--full")
    # The part lacks the sleep of a later request, but it is not known to be faster.
    done = tickwise("diff", whole, path, "--max-regression", 10 ** 6, "--strict", status=3)
    assert "cannot be judged" in done.stderr
    status = {row["function"]: row["status"] for row in rows("diff", whole, path)}
    assert status["[total]"] == status["usleep"] == "unsure" and status["leaf"] == "appeared"
    for name in ("callgrind", "chrome"):
        exported = tickwise("export", "--to", name, "-o", "-", path).stdout
        assert "lower bounds: recording stopped early" in exported


@pytest.mark.parametrize("options", [(), ("--only", "get*id")])
def test_library_calls_from_code_without_probes(tmp_path, options):
    path = record(tmp_path / "calls.data", build("report/unprobed.c", *FLAGS), source="probe",
                  options=("--full", *options))
    assert {row["function"].lstrip("_") for row in rows("report", path) if row["partial"]} == \
        {"getppid", "getuid"}
    assert "getppid" in tickwise("report", path, "--strict", status=3).stderr
    assert rows("latency", "getppid", path, "--strict", status=3)[0]["partial"]
    assert not rows("latency", "getpid", path, "--strict")[0]["partial"]


def test_a_recording_in_progress(tmp_path):
    path = tmp_path / "growing.data"
    command = [TICKWISE, "run", "--source", "probe", "-o", path, "--trigger", "handle",
               "--slowest", "1", "--", build("report/partial.c", *FLAGS), "input"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline() == b"waiting\n"
        for command in ("latency", "explain"):
            notes = tickwise(command, "handle", path, status=1).stderr
            assert "holds no call of handle yet" in notes and "no function" not in notes
        assert rows("info", path)["complete"] is False
        recorder.communicate(b"\n")
    assert rows("info", path)["complete"] is True
