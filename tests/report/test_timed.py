"""What real time adds: latency, estimates, resolution and gaps, on a simulated clock."""

import re
import shlex
import statistics

import pytest
from encoder import encode
from support import rows, tickwise


@pytest.fixture(scope="module")
def timed(tree, tmp_path_factory):
    return encode(tree, tmp_path_factory.mktemp("timed") / "a name; with spaces", "--noretcomp",
                  "--noise", "0.3", "--stall", "digit,5us,17")


def test_latency_agrees_with_the_calls(timed):
    durations = sorted(call["duration"] for call in rows("calls", timed, "--function", "digit"))
    [found] = rows("latency", "digit", timed)
    assert (found["population"], found["calls"], found["unit"]) == ("snapshots", 167, "ns")
    # The nearest ranks among 167.
    assert [found[field] for field in ("min", "p50", "p90", "p99", "max")] == \
        [durations[rank - 1] for rank in (1, 84, 151, 166, 167)]
    assert found["p99_9"] is found["p99_99"] is None
    assert found["mean"] == pytest.approx(statistics.mean(durations), abs=0.001)
    assert found["stddev"] == pytest.approx(statistics.stdev(durations), abs=0.001)
    assert found["uncertainty"] > 0


def test_latency_gives_commands_that_show_its_slowest_calls(timed):
    output = tickwise("latency", "parse", timed, "--limit", 2).stdout
    durations = sorted(call["duration"] for call in rows("calls", timed, "--function", "parse",
                                                         "--max-depth", 0))
    shown = [rows(*shlex.split(command))[0]["duration"]
             for command in re.findall(r"tickwise (calls .*)", output)]
    assert shown == [durations[-1], durations[-2]] and shown[0] > 5000
    assert sum(map(int, re.findall(r"(\d+)  [█▏▎▍▌▋▊▉]", output))) == len(durations)


def test_latency_includes_the_tail_calls_of_a_call(stepped):
    path = stepped("rehash.c", "-O2", "-pthread", "-Wl,-z,now")
    assert any("tail" in call["flags"] for call in rows("calls", path, "--function", "handle"))
    [found] = rows("latency", "handle", path)
    inside = sum(row["self"] for row in rows("report", path, "--function", "handle"))
    assert found["calls"] == 60 and found["mean"] == pytest.approx(inside / 60, abs=0.001)


def test_estimates_are_marked_and_exact_counts_are_not(timed, tree):
    assert re.search(r"~[\d.]+ ns +±[\d.]+ ns .*parse", tickwise("calls", timed).stdout)
    assert re.search(r"~[\d,]+ ns +±[\d.]+ ns +call", tickwise("branches", timed).stdout)
    for command in ("calls", "branches"):
        assert not re.search("[~±]", tickwise(command, tree).stdout)


def test_the_resolution_is_that_of_the_packets(tree, tmp_path):
    fine = rows("info", encode(tree, tmp_path / "fine", "--noretcomp", "--repeat", 20))
    coarse = rows("info", encode(tree, tmp_path / "coarse", "--no-cyc", "--repeat", 20))
    # At 3 instructions a nanosecond, there is a return every 20 or so.
    assert 1 < fine["resolution"] < 10 and coarse["resolution"] > 10 * fine["resolution"]


def test_a_gap_is_shown_and_noted_and_its_call_is_still_timed(tree, tmp_path):
    path = encode(tree, tmp_path / "gap.data", "--overflow", "digit,2,5")
    assert rows("info", path)["gaps"] == 1
    for command in ("calls", "branches", "report"):
        done = tickwise(command, path)
        assert "[gap: overflow]" in done.stdout and "1 gap (overflow)" in done.stderr
        assert tickwise(command, path, "--strict", status=3).stdout == done.stdout
        tickwise(command, path, "--strict", "--snapshot", 2)
    assert rows("latency", "parse", path)[0]["calls"] == 40


@pytest.mark.parametrize("slow", [1, 1025, 167 * 20])
def test_explain_samples_many_calls_wherever_the_slow_one_is(tree, tmp_path, slow):
    many = encode(tree, tmp_path / "many", "--repeat", 20, "--noise", "0.9",
                  "--stall", f"digit,5us,{slow}")
    others = sorted(call["duration"] for call in rows("calls", many, "--function", "digit"))[:-1]
    text = tickwise("explain", "digit", many).stdout
    typical = float(re.search(r"a typical call's ([\d.]+) ns", text)[1])
    assert others[len(others) * 4 // 10] - 0.1 <= typical <= others[len(others) * 6 // 10] + 0.1
    assert 2500 < rows("explain", "digit", many)[0]["extra"] < 5100  # the caller gets some
    # With a filter, the slow call is found by a reading of its own.
    assert tickwise("explain", "digit", many, "--thread", "*").stdout == text
