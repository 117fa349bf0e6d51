"""Simulated PT, with cycle counts and overflows, reduced in pieces and against its whole trace."""

import pytest
from encoder import encode
from summary.summaries import report
from support import BUILD, build, record, rows, run


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    program = build("timeline/requests.c", "-O2", "-fno-optimize-sibling-calls", "-no-pie")
    return record(tmp_path_factory.mktemp("timed") / "step.data", program, 400,
                  options=["--region", "scenario"])


def play(stepped, folder, piece, *options):
    """A summary, and the trace that it was made from."""
    trace = encode(stepped, folder / "trace.data", *options)
    run(BUILD / "tests" / "summary" / "reduce", trace, folder / "summary.data", piece)
    return folder / "summary.data", trace


def figures(data):
    return {name: (row["calls"], row["instructions"], row["partial"],
                   pytest.approx(row["self"], rel=1e-3), pytest.approx(row["total"], rel=1e-3))
            for name, row in report(data).items()}


@pytest.mark.parametrize("piece, options", [(777, ["--noretcomp"]), (30000, [])])
def test_times_are_those_of_the_trace_however_it_is_cut(stepped, tmp_path, piece, options):
    summary, trace = play(stepped, tmp_path, piece, *options)
    assert figures(summary) == figures(trace)
    (reduced,), (whole,) = (rows("latency", "handle", data) for data in (summary, trace))
    assert reduced["calls"] == whole["calls"] == 400
    for field in ("min", "p50", "p99", "max", "mean"):
        assert reduced[field] == pytest.approx(whole[field], rel=0.01)


@pytest.mark.parametrize("piece", [777, 30000])
def test_calls_live_through_overflows(stepped, tmp_path, piece):
    summary, trace = play(stepped, tmp_path, piece, "--noretcomp", "--core", "e", "--seed", 1)
    assert rows("info", summary)["gaps"] == rows("info", trace)["gaps"] > 3
    reduced, whole = report(summary), report(trace)
    assert {name: row["calls"] for name, row in reduced.items()} == {
        name: row["calls"] for name, row in whole.items()}
    for name in ("scenario", "serve", "handle"):
        assert reduced[name]["total"] == pytest.approx(whole[name]["total"], rel=0.01)
        assert reduced[name]["partial"]
