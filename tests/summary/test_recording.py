"""Recording with --summary: counts that follow from the program's source, and triggers."""

import signal

import pytest
from summary.summaries import calls_in_orders, calls_of, report, shop, summarize
from support import record, rows, tickwise

both_sources = pytest.mark.parametrize("source", ["probe", "step"])


@both_sources
@pytest.mark.parametrize("scene", ["threads", "forks"])
def test_counts_are_exact_although_each_ring_wraps(tmp_path, source, scene):
    data = summarize(tmp_path, shop(), scene, 5000, 3, source=source, options=["--buffer", "64K"])
    expected = calls_in_orders(15000)
    assert calls_of(report(data, "--strict"), expected) == expected
    edges = {(row["caller"], row["callee"]): row["calls"] for row in rows("graph", data)}
    assert (edges["order", "price"], edges["order", "fib"], edges["fib", "fib"]) == (
        45000, 15000, 60000)
    assert [row["calls"] for row in rows("latency", "tax", data)] == [15000]
    info = rows("info", data)
    assert (info["snapshots"], info["threads"], info["complete"]) == (0, 4, True)
    assert data.stat().st_size < 200_000


@both_sources
def test_a_trigger_takes_its_snapshot_and_the_summary_goes_on(tmp_path, source):
    data = summarize(tmp_path, shop(), "once", 20000, source=source,
                     options=["--trigger", "order", "--skip", "5"])
    expected = calls_in_orders(20000)
    assert calls_of(report(data, "--strict"), expected) == expected
    assert [(row["reason"], row["arg0"]) for row in rows("snapshots", data)] == [("trigger", "0x5")]
    assert report(data, "--snapshot", "1")["order"]["calls"] == 6
    assert report(data, "--call", "trigger")["price"]["calls"] == 3


@pytest.mark.parametrize("command, need", [
    ("calls", "'tickwise calls'"), ("explain order", "'tickwise explain'"),
    ("branches", "'tickwise branches'"), ("report --thread 1", "--thread"),
    ("report --by thread", "--by thread"), ("latency order --from 1insn", "--from"),
    ("export --to chrome -o -", "a timeline"),
])
def test_what_needs_trace_says_so(one_order, command, need):
    done = tickwise(*command.split(), one_order, status=1)
    assert f"{need} needs trace" in done.stderr and "--trigger FUNC" in done.stderr


@pytest.fixture(scope="module")
def one_order(tmp_path_factory):
    return summarize(tmp_path_factory.mktemp("one"), shop())


def test_a_slow_call_is_kept_and_explained_beside_the_summary(tmp_path):
    data = summarize(tmp_path, shop(), "naps", 20000, 300_000, source="probe",
                     options=["--trigger", "nap", "--slowest", "1"])
    assert [row["reason"] for row in rows("snapshots", data)] == ["slow", "typical"]
    profile = report(data)
    assert (profile["nap"]["calls"], profile["order"]["calls"]) == (10, 20000)
    [latency] = rows("latency", "nap", data)
    assert latency["calls"] == 10 and latency["max"] >= 299e6
    assert profile["nap"]["total"] >= latency["max"]
    assert "usleep" in tickwise("explain", "nap", data).stdout


@both_sources
def test_a_trigger_call_of_many_rings_is_kept_whole(tmp_path, source):
    data = summarize(tmp_path, shop(), "once", 3000, source=source,
                     options=["--trigger", "serve", "--buffer", "16K"])
    assert report(data, "--call", "trigger", "--strict")["order"]["calls"] == 3000


def test_a_crash_leaves_a_snapshot_too(tmp_path):
    data = summarize(tmp_path, shop(), "crash", 10, source="probe", status=128 + signal.SIGABRT)
    assert [row["reason"] for row in rows("snapshots", data)] == ["crash"]
    assert report(data)["order"]["calls"] == report(data, "--snapshot", "1")["order"]["calls"] == 10


def test_past_the_limit_on_stacks_functions_and_edges_stay_exact(tmp_path):
    """The tree has 2^18 - 1 calls, each with a stack of its own."""
    data = summarize(tmp_path, shop(), "tree", 17, source="probe")
    assert calls_of(report(data, "--strict"), ["left", "right"]) == {
        "left": 1 << 17, "right": (1 << 17) - 1}
    assert sum(row["calls"] for row in rows("graph", data)
               if {row["caller"], row["callee"]} <= {"left", "right"}) == (1 << 18) - 2
    assert "\n[other stacks];left " in "\n" + tickwise("export", "--to", "folded", "-o", "-",
                                                       data).stdout
    done = tickwise("report", "--function", "left", "--strict", data, status=3)
    assert "tells only 100,000 call stacks apart" in done.stderr


def test_a_gate_on_summaries_fails_for_more_work_per_call(tmp_path):
    """`spin` takes id % 100 steps, so the first 10 orders are short."""
    old, new = (record(tmp_path / f"{count}.data", shop(), "once", count, options=["--summary"])
                for count in (10, 200))
    gate = ["--function", "spin", "--stat", "p50", "--max-regression", "5", "--strict"]
    tickwise("diff", old, new, *gate, status=3)
    tickwise("diff", new, old, *gate)
    tickwise("latency", "spin", old, "--budget", "max=100insn")
    tickwise("latency", "spin", new, "--budget", "max=100insn", status=3)
