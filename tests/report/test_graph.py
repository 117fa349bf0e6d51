"""graph, on a recursive Rust program."""

import json

import pytest
from support import require, rows, run, tickwise

# fib(12) makes 2 * F(13) - 1 calls; is_even(100) passes back and forth 100 times.
EDGES = {("work", "fib"): 1, ("fib", "fib"): 2 * 233 - 2, ("work", "is_even"): 1,
         ("is_even", "is_odd"): 50, ("is_odd", "is_even"): 50}


@pytest.fixture(scope="module")
def recursion(stepped):
    return stepped("recursion.rs", "-O", region="work")


def short(name):
    return name.removeprefix("recursion::")


def edges(*arguments):
    return {(short(row["caller"]), short(row["callee"])): row for row in rows("graph", *arguments)}


def test_counts_are_exact_and_no_total_exceeds_the_run(recursion):
    graph = edges(recursion)
    report = {short(row["function"]): row for row in rows("report", recursion)}
    assert {edge: row["calls"] for edge, row in graph.items()} == EDGES
    assert [report[name]["calls"] for name in ("fib", "is_even", "is_odd")] == [465, 51, 50]
    assert max(row["total"] for row in report.values()) == rows("info", recursion)["instructions"]
    for (caller, callee), row in graph.items():
        assert 0 < row["total"] <= min(report[caller]["total"], report[callee]["total"])
    assert graph["work", "fib"]["total"] == report["fib"]["total"] == report["fib"]["self"]


def test_a_function_keeps_its_callers_and_callees(recursion):
    assert set(edges(recursion, "--function", "is_even")) == \
        {edge for edge in EDGES if "is_even" in edge}
    lines = tickwise("graph", recursion, "--function", "is_odd").stdout.splitlines()
    assert [line.split("50  ")[-1] for line in lines[1:4]] == \
        ["recursion::is_odd", "  from  recursion::is_even", "  calls recursion::is_even"]


def test_the_limit_keeps_the_largest_edges(recursion):
    assert list(edges(recursion, "--sort", "calls", "--limit", 1)) == [("fib", "fib")]


def test_graphviz_reads_the_same_edges(recursion):
    dot = tickwise("graph", recursion, "--format", "dot").stdout
    picture = json.loads(run(require("dot"), "-Tdot_json", input=dot).stdout)
    names = [short(node["label"].split("\\n")[0]) for node in picture["objects"]]
    assert {(names[edge["tail"]], names[edge["head"]]): int(edge["label"].split("×")[0])
            for edge in picture["edges"]} == EDGES
