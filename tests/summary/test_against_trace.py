"""A summary gives the figures that the whole trace gives. Under `step` two runs are the same."""

import pytest
from summary.summaries import shop, summarize
from support import FIXTURES, build, record, rows, tickwise

# Each has a way of leaving or entering functions that a stack must follow.
PROGRAMS = {
    "longjmp": lambda: build("timeline/longjmp.c", "-O2"),
    "exceptions": lambda: build("timeline/exceptions.cpp", "-O2", "-static"),
    "signals": lambda: build("timeline/signals.c", "-O2"),
    "fibers": lambda: build("timeline/fibers.c", "-O2", "-Wl,-z,now"),
    "assembly": lambda: build("timeline/assembly.c", "-O2"),
    "recursion": lambda: build("timeline/recursion.c", FIXTURES / "timeline/twin.c", "-O2",
                               compiler="gcc"),
}


def unordered(found):
    return sorted(found, key=str)


def exported(data, to, *options):
    return sorted(tickwise("export", "--to", to, "-o", "-", data, *options).stdout.splitlines())


def assert_same(pair, *command):
    summary, trace = (rows(*command, data) for data in pair)
    assert trace and unordered(summary) == unordered(trace)


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_kind_of_stack_gives_the_same_profile(name, tmp_path):
    program, region = PROGRAMS[name](), ["--region", "scenario"]
    pair = (summarize(tmp_path, program, options=region),
            record(tmp_path / "trace.data", program, options=region))
    assert_same(pair, "report")
    assert_same(pair, "graph")
    assert exported(pair[0], "folded") == exported(pair[1], "folded")


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    folder, region = tmp_path_factory.mktemp("orders"), ["--region", "serve"]
    return (summarize(folder, shop(), "once", 3000, options=region),
            record(folder / "trace.data", shop(), "once", 3000, options=region))


@pytest.mark.parametrize("command", [
    "report --by image", "report --by file", "report --function order", "report --function tax",
    "report --function fib", "graph --function price",
])
def test_a_part_of_the_profile_is_the_same(orders, command):
    assert_same(orders, *command.split())


def test_the_stacks_of_one_function_are_the_same(orders):
    summary, trace = (exported(data, "folded", "--function", "order") for data in orders)
    assert summary == trace and any(line.startswith("order;fib;fib ") for line in trace)


@pytest.mark.parametrize("function", ["order", "spin", "tax", "fib"])
def test_percentiles_are_within_one_percent_and_the_rest_is_exact(orders, function):
    (summary,), (trace,) = (rows("latency", function, data) for data in orders)
    assert summary["population"] == "run" and not summary["partial"]
    for field in ("calls", "min", "max", "mean", "stddev"):
        assert summary[field] == trace[field]
    for field in ("p50", "p90", "p99", "p99_9"):
        assert summary[field] == pytest.approx(trace[field], rel=0.01)


@pytest.mark.parametrize("function", ["order", "spin"])
def test_instructions_are_annotated_alike(orders, function):
    summary, trace = (rows("annotate", function, data) for data in orders)
    assert trace and summary == trace


def test_callgrind_gets_the_same_lines_and_calls(orders):
    summary, trace = (exported(data, "callgrind") for data in orders)
    # Names are given once, wherever they first come, so only the numbers can be compared.
    assert [line for line in summary if line[:1].isdigit()] == [
        line for line in trace if line[:1].isdigit()]


def test_checks_are_counted_alike(tmp_path):
    program = build("summary/shop.c", "-O2", "-pthread", "-fstack-protector-all", "-static")
    command, region = (program, "once", 100), ["--region", "serve"]
    pair = (summarize(tmp_path, *command, options=region),
            record(tmp_path / "trace.data", *command, options=region))
    assert_same(pair, "checks")
    assert sum(row["executions"] for row in rows("checks", pair[0])) >= 1100


@pytest.mark.parametrize("options", [[], ["--function", "order"], ["--function", "fib"],
                                     ["--function", "order", "--metric", "instructions"]])
def test_diff_gives_what_it_gives_for_traces(orders, tmp_path, options):
    command, region = (shop(), "once", 150), ["--region", "serve"]
    fewer = (summarize(tmp_path, *command, options=region),
             record(tmp_path / "trace.data", *command, options=region))
    summaries, traces, mixed = (
        sorted((row["function"], row["status"], row["change"], row["old_calls"], row["new_self"])
               for row in rows("diff", old, new, *options))
        for old, new in [(fewer[0], orders[0]), (fewer[1], orders[1]), (fewer[1], orders[0])])
    assert len(traces) > 1 and summaries == traces == mixed
