"""From the trigger to the export, on traces that overflow as those of real cores do."""

import json
import re
from collections import Counter

import pytest
from encoder import encode
from support import FIXTURES, build, record, rows, tickwise

REQUESTS, SLOW_REQUEST, FIELDS, ENTRIES = 60, 41, 20, 1500  # as in story.c
FLAGS = ("-O1", "-Wl,-z,now")
SETTINGS = ("--noretcomp", "--time-regions")
# A P-core overflows too seldom for so short a trace to be sure of one.
IN_SLOW_CALL = ("--overflow", "move_entry,4,700")


def flags(call):
    return set((call["flags"] or "").split("|"))


@pytest.fixture(scope="module")
def requests(stepped):
    """A snapshot for each request."""
    return stepped("story.c", *FLAGS, region="handle")


@pytest.fixture(scope="module", params=["p", "e"])
def core(request):
    return request.param


@pytest.fixture(scope="module")
def lossy(requests, core, tmp_path_factory):
    return encode(requests, tmp_path_factory.mktemp("story") / "lossy.data", *SETTINGS,
                  "--core", core, *IN_SLOW_CALL)


def slow_call(path):
    return rows("calls", path, "--call", "trigger", "--snapshot", SLOW_REQUEST + 1)[0]


def test_the_slow_call_is_timed_across_its_gaps(lossy):
    call = slow_call(lossy)
    assert flags(call) >= {"trigger", "has-gap"} and not flags(call) & {"cut-start", "cut-end"}
    truth = rows("snapshots", lossy)[SLOW_REQUEST]["duration"]
    assert call["duration"] == pytest.approx(truth, rel=0.01)
    assert rows("calls", lossy, "--call", "slowest")[0] == call
    text = tickwise("calls", lossy, "--call", "slowest").stdout
    assert re.search(r"≥[\d,]+ +handle \[trigger\] \[has-gap\]\n", text)
    # The loop stays one row, however many gaps lie in it.
    [count] = re.findall(r"  move_entry ×≥(\d+)", text)
    assert ENTRIES / 2 < int(count) < ENTRIES and "↻" not in text


def test_latency_and_explain_name_that_call(lossy):
    call = slow_call(lossy)
    [latency] = rows("latency", "handle", lossy)
    assert latency["max"] == call["duration"] and latency["partial"]
    assert 0.95 * REQUESTS <= latency["calls"] <= REQUESTS
    assert f"--call {call['id']} " in tickwise("latency", "handle", lossy, "--limit", 1).stdout

    cause = rows("explain", "handle", lossy)[0]
    assert (cause["id"], cause["kind"], cause["path"]) == \
        (call["id"], "new-callee", "handle > rebuild")
    assert cause["share"] > 95
    source = (FIXTURES / "report" / "story.c").read_text().splitlines()
    assert "the paths part here" in source[cause["turn_line"] - 1]
    text = tickwise("explain", "handle", lossy, "--strict", status=3).stdout
    assert "lower bounds" in text and "--buffer" not in text and "uncertain" not in text


def test_counts_are_lower_bounds_and_times_add_up(lossy):
    report = {row["function"]: row for row in rows("report", lossy, "--call", "slowest")}
    assert report["move_entry"]["partial"] and report["move_entry"]["calls"] < ENTRIES
    assert sum(row["self"] for row in report.values()) == pytest.approx(report["handle"]["total"])
    assert report["[gap: overflow]"]["self"] > 0 and not report["[gap: overflow]"]["partial"]
    assert any(edge["callee"] == "[gap: overflow]" for edge in rows("graph", lossy))
    assert "Counts are lower bounds" in tickwise("annotate", "move_entry", lossy).stdout
    assert "No checks ran in ≥" in tickwise("checks", lossy).stdout
    whole = next(call for call in rows("calls", lossy, "--function", "handle", "--max-depth", 0)
                 if flags(call) == {"trigger"})
    assert not any(row["partial"] for row in rows("report", lossy, "--call", whole["id"]))


def test_diff_finds_a_change_and_invents_none(lossy, requests, stepped, core, tmp_path):
    clean = encode(requests, tmp_path / "clean.data", *SETTINGS)
    for metric in ("time", "instructions"):
        changes = rows("diff", clean, lossy, "--metric", metric)
        assert {row["status"] for row in changes} <= {"same", "noise", "unsure"}
    longer = encode(stepped("story.c", *FLAGS, f"-DFIELDS={2 * FIELDS}", region="handle"),
                    tmp_path / "longer.data", *SETTINGS, "--core", core)
    total = rows("diff", lossy, longer, "--function", "parse", "--max-regression", 50, status=3)[0]
    assert total["change"] == pytest.approx(100, abs=10)


def test_exports_keep_the_call_whole_and_say_what_is_missing(lossy):
    def export(name):
        return tickwise("export", "--to", name, "-o", "-", "--call", "slowest", lossy).stdout

    duration = slow_call(lossy)["duration"]
    trace = json.loads(export("chrome"))
    begin, end = [event for event in trace["traceEvents"] if event["name"] == "handle"]
    assert "has-gap" in begin["cat"] and "gaps" in trace["otherData"]["partial"]
    assert 1000 * (end["ts"] - begin["ts"]) == pytest.approx(duration, abs=1)
    stacks = Counter({stack: int(time) for stack, time in
                      (line.rsplit(" ", 1) for line in export("folded").splitlines())})
    assert all(stack.startswith("handle") for stack in stacks)
    assert sum(stacks.values()) == pytest.approx(duration, abs=len(stacks))
    profile = export("callgrind")
    assert "desc: Partial:" in profile
    assert int(re.search(r"^summary: (\d+)", profile, re.M)[1]) == pytest.approx(duration, abs=10)


def test_a_tiny_overflow_in_a_long_stall(stepped, tmp_path):
    path = encode(stepped("story.c", *FLAGS), tmp_path / "stall.data", "--noretcomp",
                  "--stall", f"checksum,500us,{SLOW_REQUEST + 3}",
                  "--overflow", f"field,4,{FIELDS * (SLOW_REQUEST + 2) + 5}")
    causes = rows("explain", "handle", path)
    assert {cause["kind"] for cause in causes} == {"stall"}
    assert sum(cause["extra"] for cause in causes) == pytest.approx(500e3, rel=0.01)
    done = tickwise("explain", "handle", path)
    assert re.match(r"This call of handle took 500 µs, [\d,]+ times", done.stdout)
    assert "--buffer" not in done.stdout + done.stderr and "paths first part" not in done.stdout
    assert "may have returned in a gap" in done.stdout


def test_work_that_a_gap_hides_is_no_cause(stepped, tmp_path):
    first_field = FIELDS * (SLOW_REQUEST + 2) + 2
    path = encode(stepped("story.c", *FLAGS), tmp_path / "hidden.data", "--noretcomp",
                  "--overflow", f"field,45,{first_field}",
                  "--stall", f"checksum,20ns,{SLOW_REQUEST + 3}")
    [call] = [call for call in rows("calls", path, "--function", "handle", "--max-depth", 0)
              if "has-gap" in flags(call)]
    causes = rows("explain", "handle", path, "--call", call["id"])
    assert causes[0]["kind"] == "stall"
    assert sum(cause["extra"] for cause in causes) == pytest.approx(20, abs=5)


def test_a_wrapped_ring_under_pt(requests, tmp_path):
    path = encode(requests, tmp_path / "ring.data", *SETTINGS, "--ring", "2K", "--psb", 512)
    truth = rows("snapshots", path)[SLOW_REQUEST]["duration"]
    assert slow_call(path)["duration"] < truth / 2
    assert rows("latency", "handle", path)[0]["max"] == truth
    assert rows("explain", "handle", path)[0]["share"] < 50
    assert rows("diff", path, path, "--function", "handle")[0]["new_calls"] == REQUESTS
    assert "the trigger timed the whole call" in tickwise("calls", path).stdout
    assert rows("info", path)["complete"] is False
    assert "only parts" in tickwise("latency", "handle", path, "--from", "500ns", "--snapshot",
                                    SLOW_REQUEST + 1, status=1).stderr


def test_the_trigger_is_not_an_earlier_call_when_its_return_is_lost(tmp_path):
    steps = record(tmp_path / "steps.data", build("report/story.c", *FLAGS, "-static"),
                   options=("--trigger", "handle", "--skip", 2))
    path = encode(steps, tmp_path / "lost.data", "--overflow", "checksum,1000,3")
    calls = rows("calls", path, "--function", "handle", "--max-depth", 0)
    assert ["trigger" in flags(call) for call in calls] == [False, False, True]


@pytest.mark.parametrize("options, advice", [
    (("--core", "p", "--noretcomp", "--size", "400K"), "--timing balanced"),
    (("--core", "e"), "P-cores"),
])
def test_frequent_overflows_get_advice_that_fits(stepped, tmp_path, options, advice):
    path = encode(stepped("story.c", *FLAGS), tmp_path / "often.data", "--repeat", 4, *options)
    notes = tickwise("report", path).stderr
    assert advice in notes and ("balanced" in notes) == ("--noretcomp" in options)
