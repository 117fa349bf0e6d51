"""speedscope runs in a browser. It opens an export, and saves the profile that it parsed."""

import json
from collections import Counter

import pytest

from encoder import encode
from export import samples
from export.samples import exact_rows, export, nearest
from page.browser import NODE_MODULES
from support import rows


def self_times(saved):
    names = [frame["name"] for frame in saved["shared"]["frames"]]
    times = Counter()
    for profile in saved["profiles"]:
        scale = 1000 if profile["unit"] == "microseconds" else 1
        stack, last = [None], 0
        for event in profile["events"]:
            now = round(event["at"] * scale)
            times[stack[-1]] += now - last
            stack = [*stack, names[event["frame"]]] if event["type"] == "O" else stack[:-1]
            last = now
    del times[None]
    return +times


def speedscope(browser, exported):
    saved = exported.with_name("saved.json")
    browser.visit(NODE_MODULES / "speedscope/dist/release/index.html", width=600, height=200)
    browser("setInputFiles", "input[type=file]", str(exported))
    browser("saveDownload", "text=Export", str(saved))
    return self_times(json.loads(saved.read_text()))


@pytest.mark.parametrize("name", ["out.folded", "out.json"])
def test_speedscope_finds_the_self_times_of_the_report(chromium, tmp_path, name):
    expected = Counter()
    for row in rows("report", samples.stepped()):
        expected[row["function"]] += row["self"]
    assert speedscope(chromium, export(samples.stepped(), tmp_path / name)) == +expected


def test_calls_that_round_to_nothing_do_not_corrupt_its_stacks(chromium, tmp_path):
    recording = encode(samples.stepped(), tmp_path / "fast.data", "--cpi", "0.1", "--noretcomp")
    expected, stack, empty = Counter(), [], 0
    for call in exact_rows("calls", recording):
        length = nearest(call["end"]) - nearest(call["start"])
        stack[call["depth"]:] = [call["function"]]
        expected[call["function"]] += length
        expected.subtract(dict.fromkeys(stack[-2:-1], length))
        empty += length == 0
    assert empty > 20
    assert speedscope(chromium, export(recording, tmp_path / "out.json")) == +expected


def test_a_call_may_begin_as_one_of_the_same_name_ends(chromium, tmp_path):
    trace = samples.Trace(samples.YEAR)
    trace.branch(10, "wrapper")
    trace.branch(40, "wrapper", 6)
    # In one nanosecond `brief` returns, `wrapper` returns, and `brief` is called again.
    trace.branch(0, "_start", 2)
    trace.branch(0, "brief")
    trace.branch(7, "_start", 2)
    trace.call("busy", 100)
    times = speedscope(chromium, export(trace.save("abutting"), tmp_path / "out.json"))
    assert times["wrapper"] + times["brief"] == 47
    assert times["busy"] == 100
