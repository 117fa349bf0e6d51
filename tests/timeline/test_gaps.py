"""Calls across overflows, against the same run played without any loss."""

import csv
from bisect import bisect_left
from collections import Counter

import pytest
from encoder import encode
from support import build, record, rows

GHZ = 3  # the encoder's default


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    program = build("timeline/requests.c", "-O2", "-fno-optimize-sibling-calls", "-no-pie")
    return record(tmp_path_factory.mktemp("gaps") / "step.data", program, 96,
                  options=["--region", "scenario"])


def play(stepped, folder, *options):
    """A simulated trace, and the branches that it holds, each named by its true time.

    That is counted in cycles from the first, which no seed and no loss can change."""
    encode(stepped, folder / "pt.data", "--noretcomp", "--truth", folder / "truth.csv", *options)
    with open(folder / "truth.csv", newline="") as file:
        traced = list(csv.DictReader(file))
    first = float(traced[0]["time"])
    return folder / "pt.data", [{**branch, "time": round((float(branch["time"]) - first) * GHZ)}
                                for branch in traced]


@pytest.fixture(scope="module")
def true_returns(stepped, tmp_path_factory):
    """The time of each call's return, by the time of the call."""
    returns, stack = {}, []
    for branch in play(stepped, tmp_path_factory.mktemp("whole"))[1]:
        if branch["kind"] == "call":
            stack.append(branch["time"])
        elif branch["kind"] == "return" and stack:
            returns[stack.pop()] = branch["time"]
    return returns


def decoded_calls(data, traced):
    """Each span, with the true times of the traced call and return that it begins and ends at."""
    spans = [row for row in rows("calls", data, "--all") if not row["function"].startswith("[")]
    entries = {span["address"] for span in spans}
    starts = [b["time"] if b["kind"] == "call" else None for b in traced
              if b["kind"] in ("call", "resume") and b["to"] in entries]
    ends = [b["time"] for b in traced if b["kind"] == "return"]
    by_end, stack = [], []
    for span in spans:
        span["flags"] = set((span["flags"] or "").split("|"))
        while stack and stack[-1]["depth"] >= span["depth"]:
            by_end.append(stack.pop())
        stack.append(span)
    by_end += reversed(stack)
    entered = [span for span in spans if "cut-start" not in span["flags"]]
    returned = [span for span in by_end if "cut-end" not in span["flags"]]
    for span, time in zip(entered, starts, strict=True):
        span["called"] = time
    for span, time in zip(returned, ends, strict=True):
        span["returned"] = time
    return spans


def judge(stepped, true_returns, folder, *options):
    data, traced = play(stepped, folder, *options)
    times = {branch["time"] for branch in traced if branch["kind"] in ("call", "return")}
    assert times <= {*true_returns, *true_returns.values(), traced[-1]["time"], traced[-2]["time"]}
    gaps = [branch["time"] for branch in traced if branch["kind"] == "gap"]
    whole = [(call, end) for call, end in true_returns.items() if {call, end} <= times]
    # Only recursion makes a frame ambiguous, and `serve`, the first call, has none.
    served = true_returns[min(true_returns)]
    counts = Counter(traced=len(whole),
                     over_gaps=sum(bisect_left(gaps, call) < bisect_left(gaps, end)
                                   for call, end in whole if end <= served))
    for span in decoded_calls(data, traced):
        if not span.get("called") or not span.get("returned"):
            continue
        if true_returns[span["called"]] != span["returned"]:
            assert {"has-gap", "uncertain"} <= span["flags"], (options, span)
            counts["wrong"] += 1
            continue
        duration = (span["returned"] - span["called"]) / GHZ
        counts["timed"] += span["duration_min"] <= duration <= span["duration_max"]
        counts["spanning"] += "has-gap" in span["flags"] and span["returned"] <= served
    return counts


@pytest.mark.parametrize("core, share, seeds", [("p", 0.99, 12), ("e", 0.95, 4)])
def test_calls_are_timed_across_overflows(stepped, true_returns, tmp_path, core, share, seeds):
    counts = sum((judge(stepped, true_returns, tmp_path, "--core", core, "--seed", seed)
                  for seed in range(seeds)), Counter())
    assert counts["spanning"] == counts["over_gaps"] > 0
    assert counts["timed"] >= share * counts["traced"]


def spanning(stepped, folder, where):
    """The calls that hold the one gap of a trace, outermost first, with their flags."""
    data, _ = play(stepped, folder, "--overflow", where)
    return [(row["function"], row["flags"].replace("trigger|", ""))
            for row in rows("calls", data, "--all") if "has-gap" in (row["flags"] or "")]


def test_only_calls_that_could_have_been_made_again_are_uncertain(stepped, tmp_path):
    # Request 0 calls `store` 20 times, so its tenth call and the few branches after lie inside.
    assert spanning(stepped, tmp_path, "before:store,12,10")[:3] == [
        ("scenario", "has-gap"), ("serve", "has-gap"), ("handle", "uncertain|has-gap")]


def test_recursive_calls_across_a_gap_are_uncertain(stepped, tmp_path):
    calls = spanning(stepped, tmp_path, "before:descend,3,6")
    assert calls[:2] == [("scenario", "has-gap"), ("recurse", "has-gap")]
    assert len(calls) >= 6 and set(calls[2:]) == {("descend", "uncertain|has-gap")}


def test_two_short_calls_that_an_overflow_joins_are_not_the_slowest(stepped, tmp_path):
    # No call of `handle` has 1,500 branches, so one that spans the loss of more is two calls.
    data, _ = play(stepped, tmp_path, "--overflow", "before:mix,2000,200")
    calls = [row for row in rows("calls", data, "--all", "--function", "handle")
             if row["function"] == "handle"]
    (joined,) = [row for row in calls if row["flags"] == "uncertain|has-gap"]
    longest_whole = max(row["duration"] for row in calls if not row["flags"])
    slowest = rows("calls", data, "--function", "handle", "--call", "slowest")[0]
    assert joined["duration"] > slowest["duration"] == longest_whole


def flags_across_gaps(data, function):
    calls = rows("calls", data, "--all", "--function", function, "--max-depth", "0")
    return [row["flags"] for row in calls if "has-gap" in (row["flags"] or "")]


def test_a_gap_is_judged_by_what_follows_it_much_later(stepped, tmp_path):
    # Too much trace lies between the two gaps to wait in memory for the first one's verdict.
    # Each of the 400 rounds calls `descend` 72 times.
    data = encode(stepped, tmp_path / "pt.data", "--noretcomp", "--repeat", "400",
                  "--overflow", "before:store,12,10",
                  "--overflow", f"before:descend,3,{72 * 390 + 6}")
    info = rows("info", data)
    assert info["gaps"] == 2 and info["calls"] + info["returns"] > 1_000_000
    assert flags_across_gaps(data, "serve") == ["has-gap"]
    # Only the first round is the region's own call, and so known to be made once.
    assert flags_across_gaps(data, "recurse") == ["uncertain|has-gap"]
    calls = {row["function"]: row["calls"] for row in rows("report", data)}
    assert calls["serve"] == calls["recurse"] == 400


@pytest.mark.parametrize("lost, flags", [(3, "has-gap"), (2000, "cut-end|uncertain|has-gap")])
def test_a_call_is_uncertain_if_a_much_later_gap_hides_its_return(tmp_path, lost, flags):
    program = build("timeline/requests.c", "-O2", "-fno-optimize-sibling-calls", "-no-pie")
    long = record(tmp_path / "step.data", program, 2000, options=["--region", "scenario"])
    # The second gap settles the first, long before the last request is seen.
    data = encode(long, tmp_path / "pt.data", "--noretcomp", "--overflow", "before:store,12,10",
                  "--overflow", "handle,3,50", "--overflow", f"handle,{lost},2000")
    assert rows("info", data)["trace_bytes"] > 128 << 10  # so it is read in two passes
    assert flags_across_gaps(data, "serve") == [flags]
