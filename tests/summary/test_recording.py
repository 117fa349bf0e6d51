"""Recording with --summary: counts that follow from the program's source, and triggers."""

import pytest
from summary.summaries import calls_in_orders, calls_of, report, shop, summarize
from support import rows, tickwise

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
    ("export --to html -o -", "a timeline"),
])
def test_what_needs_trace_says_so(one_order, command, need):
    done = tickwise(*command.split(), one_order, status=1)
    assert f"{need} needs trace" in done.stderr and "--trigger FUNC" in done.stderr


@pytest.fixture(scope="module")
def one_order(tmp_path_factory):
    return summarize(tmp_path_factory.mktemp("one"), shop())
