"""Causes outside the code in a PT trace, on a simulated clock."""

import pytest
from encoder import encode
from support import build, record, rows

FAULT_NS, SLEEP_NS = 30_000, 500_000


@pytest.fixture(scope="module", params=[[], ["--no-cyc"]], ids=["precise", "light"])
def trace(request, tmp_path_factory):
    """One call of `parse` takes a page fault in `digit`, and an earlier one sleeps there."""
    folder = tmp_path_factory.mktemp("simulated")
    stepped = record(folder / "stepped", build("report/tree.c"), options=["--region", "serve"])
    return encode(stepped, folder / "timed", *request.param, "--fault", f"digit,{FAULT_NS}ns,17",
                  "--off-cpu", f"digit,{SLEEP_NS}ns,5")


def test_a_fault_is_a_kernel_span_and_counts_for_its_function(trace):
    faulting = [row for row in rows("calls", trace) if row["page_faults"]]
    assert [(row["function"], row["detail"]) for row in faulting] == [
        ("serve", None), ("parse", None), ("digit", None), ("[kernel]", "page-fault")]
    assert {row["function"]: row["page_faults"] for row in rows("report", trace)
            if row["page_faults"]} == {"digit": 1}


def test_on_cpu_passes_over_the_call_that_slept(trace):
    slept = rows("explain", "parse", trace)[0]
    assert (slept["kind"], slept["detail"]) == ("off-cpu", "blocked")
    assert slept["time"] == pytest.approx(SLEEP_NS, abs=2)
    faulted = rows("explain", "parse", trace, "--on-cpu")[0]
    assert (faulted["kind"], faulted["function"], faulted["page_faults"]) == (
        "page-faults", "digit", 1)
    assert faulted["time"] == pytest.approx(FAULT_NS, rel=0.15)
    [latency] = rows("latency", "parse", trace, "--on-cpu")
    assert latency["max"] == pytest.approx(FAULT_NS, rel=0.15)


def test_each_group_counts_time_off_the_cpu_once(trace):
    for by in ("function", "image", "thread"):
        waited = [row["off_cpu"] for row in rows("report", trace, "--by", by) if row["off_cpu"]]
        assert waited and waited == pytest.approx([SLEEP_NS] * len(waited), abs=2)
