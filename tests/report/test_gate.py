"""diff compares equal work, and a gate that cannot judge says so. Also latency --budget."""

import functools

import pytest
from encoder import encode
from support import build, record, rows, tickwise

GATE = ("--max-regression", 10)
SERVE = ("--region", "serve")
SLOWEST = ("--trigger", "handle", "--slowest", 1, "--buffer", "64K")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    @functools.cache
    def recorded(arguments, *options, source="step"):
        return record(tmp_path_factory.mktemp("gate") / "run.data",
                      build("report/rounds.c", "-O2", "-static"), *arguments.split(),
                      source=source, options=options)

    return recorded


def unjudged(*arguments):
    """The notes of a gate that passes, but not with --strict."""
    notes = tickwise("diff", *arguments, *GATE).stderr
    tickwise("diff", *arguments, *GATE, "--strict", status=3)
    assert "regression of" not in notes
    return notes


@pytest.mark.parametrize("source, buffer", [("probe", "64K"), ("step", "16K")])
def test_totals_of_wrapped_rings_get_no_verdict(run, source, buffer):
    old, new = (run(arguments, "--buffer", buffer, "--every", "1000s" if source == "probe"
                    else "1000000000insn", source=source)
                for arguments in ("1000 100", "100000 1200"))
    assert "ring buffer" in unjudged(old, new)
    found = {row["function"]: row for row in rows("diff", old, new)}
    assert (found["[total]"]["status"], found["[total]"]["change"]) == ("unsure", None)
    # It ran in both, but the new ring holds only the calls of `tidy`.
    assert found["handle"]["status"] == "unsure"
    assert tickwise("diff", old, new).stdout.startswith("Total: no verdict")
    tickwise("diff", old, new, "--function", "handle", *GATE, status=1)
    tickwise("diff", old, new, "--function", "handle", *GATE, "--strict", status=3)


@pytest.mark.parametrize("option", ["--region", "--trigger"])
def test_few_slow_calls_are_not_faster_than_many_fast_ones(run, option):
    old, new = (run(arguments, option, "handle", "--max-snapshots", 100)
                for arguments in ("20 100", "5 300"))
    total = rows("diff", old, new, *GATE, status=3)[0]
    assert (total["status"], total["old_calls"], total["new_calls"]) == ("slower", 20, 5)
    assert total["change"] == pytest.approx(200, abs=10)
    tickwise("diff", new, old, *GATE, "--strict")


def test_whole_runs_are_compared_whole(run):
    old, new = run("20 10000"), run("5 30000")
    done = tickwise("diff", old, new, *GATE, "--strict")
    assert "% faster" in done.stdout and "5 calls in place of 20" in done.stderr
    tickwise("diff", new, old, *GATE, status=3)
    assert "only regions" in unjudged(old, run("200 100", *SERVE))
    assert "selected" in unjudged(old, new, "--until", "1000insn")
    stopped = run("20 10000", "--full", "--duration", "100000insn")
    assert "cut short" in unjudged(old, stopped)


def test_removing_the_short_calls_is_not_taken_for_unequal_work(run):
    old, new = run("50 100 10000"), run("1 10000")
    done = tickwise("diff", old, new)
    assert "% faster" in done.stdout and "slower" in done.stdout and not done.stderr


def test_each_statistic_sees_its_own_part(run):
    old, new = run("200 100", *SERVE), run("200 100 1100", *SERVE)
    [fast], [slow] = (rows("latency", "handle", path) for path in (old, new))
    for stat, status in (("p50", 0), ("p90", 0), ("p99", 3), ("mean", 3)):
        total, row = rows("diff", old, new, "--function", "handle", "--stat", stat, *GATE,
                          "--strict", status=status)
        assert (total["old_per_call"], total["new_per_call"]) == (fast[stat], slow[stat])
        assert (row["stat"], row["change"]) == (stat, total["change"])
    assert rows("diff", old, new, "--function", "handle", "--stat", "p99", "--metric",
                "instructions")[0]["new_instructions"] == slow["p99"]
    assert "--function" in tickwise("diff", run("20 10000"), new, "--stat", "p50", status=2).stderr
    few = run("20 10000")
    assert "so few calls" in unjudged(few, few, "--function", "handle", "--stat", "p99")


def test_the_histogram_of_the_whole_run_is_used(run):
    old, new = (run(f"20000 {rounds}", *SLOWEST, source="probe") for rounds in (100, 1200))
    for options in ([], ["--function", "handle"], ["--stat", "p50"]):
        total = rows("diff", old, new, *options, *GATE, status=3)[0]
        assert total["population"] == "run" and total["old_calls"] == total["new_calls"] == 20000
    [latency] = rows("latency", "handle", new)
    assert total["new_per_call"] == pytest.approx(latency["p50"], rel=0.05)


def test_gaps_in_the_trace_do_not_bear_on_the_histogram(run):
    path = run("200000 1", "--trigger", "serve", "--slowest", 1, "--buffer", "16K", source="probe")
    assert "gap" in tickwise("report", path, "--strict", status=3).stderr
    tickwise("latency", "serve", path, "--budget", "max=1000s", "--strict")
    tickwise("diff", path, path, "--strict")


def test_noise_that_could_hide_a_regression_is_no_pass(run, tmp_path):
    def timed(name, arguments, *options):
        return encode(run(arguments, *SERVE), tmp_path / name, "--noretcomp", *options)

    quiet, function = timed("quiet", "200 100"), ("--function", "handle")
    tickwise("diff", quiet, quiet, *function, *GATE, "--strict")
    assert "outliers" in unjudged(quiet, timed("once", "200 100", "--stall", "handle,4ms,50"),
                                  *function)
    tickwise("diff", quiet, tmp_path / "once", *function, "--stat", "p50", *GATE, "--strict")
    uneven = timed("uneven", "200 100", *(word for n in range(1, 60, 6)
                                          for word in ("--stall", f"handle,5us,{n}")))
    assert "could hide" in unjudged(uneven, uneven, *function)
    few = timed("few", "3 100")
    assert "so few calls" in unjudged(few, few, *function)
    assert "step and pt" in unjudged(run("200 100", *SERVE), quiet, *function)


def test_budgets(run):
    path = run("200 100 1100", *SERVE)
    [figures] = rows("latency", "handle", path)

    def check(*budgets, status):
        return tickwise("latency", "handle", path, *(f"--budget={text}" for text in budgets),
                        status=status)

    for stat in ("p50", "p90", "p99", "max"):
        assert "Within budget" in check(f"{stat}={figures[stat]}insn", status=0).stdout
        assert stat in check("mean=9999insn", f"{stat}={figures[stat] - 1}insn", status=3).stderr
    for name in ("p99.9", "p99_9"):
        assert "1,000 calls" in check(f"{name}=9999insn", status=3).stderr
    for wrong in ("p99", "p9=1insn", "=1insn", "p99=", "p99=2us"):
        assert not check(wrong, status=2).stdout
    assert rows("latency", "handle", path, "--budget", "p50=1insn", status=3) == [figures]


def test_a_budget_needs_the_calls(run):
    def check(path, function, budget, status):
        return tickwise("latency", function, path, "--budget", budget, status=status).stderr

    ring = run("100000 1200", "--buffer", "64K", "--every", "1000s", source="probe")
    check(ring, "tidy", "p50=1s", 0)
    assert "cannot be judged" in check(ring, "tidy", "max=1000s", 3)
    assert "no call" in check(ring, "handle", "p50=1s", 3)
    check(run("20000 100", *SLOWEST, source="probe"), "handle", "max=1000s", 0)
    stopped = run("1000000 1", "--full", "--max-size", "1M", source="probe")
    assert "cannot be judged" in check(stopped, "handle", "p50=1s", 3)
