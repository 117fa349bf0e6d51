"""The recordings of earlier releases still open, and say the same.

Each is of fixtures/recordings/sample.c, whose calls are in expected-calls.txt."""

import pytest

from support import FIXTURES, rows, tickwise

STORE = FIXTURES / "recordings"
RELEASES = ["0.1", "0.2"]
BUNDLES = sorted(STORE.glob("*.bundle"))
EXPECTED = [line for line in (STORE / "expected-calls.txt").read_text().splitlines()
            if not line.startswith("#")]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def rounds(bundle):
    return rows("calls", bundle, "--function", "round_of", "--strict")


@pytest.mark.parametrize("release", RELEASES)
def test_each_source_is_stored(release):
    assert {rows("info", bundle)["source"] for bundle in STORE.glob(f"*-{release}.bundle")} == {
        "pt", "step", "probe"}


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda bundle: bundle.stem)
def test_calls_and_triggers(bundle):
    calls = [row for row in rounds(bundle) if not row["function"].startswith("[")]
    assert [f"{row['snapshot']} {'  ' * (row['depth'] - calls[0]['depth'])}{row['function']}"
            for row in calls] == EXPECTED
    assert [row["snapshot"] for row in calls if "trigger" in (row["flags"] or "")] == [1, 2, 3]
    assert [int(row["arg0"], 0) for row in rows("snapshots", bundle)] == [1, 2, 3]
    assert "add" in tickwise("report", bundle, "--inline").stdout or "probe" in bundle.stem


@pytest.mark.parametrize("release", RELEASES)
def test_instruction_counts(release):
    """As objdump lists the stored program, leaf has 14 instructions. fib runs 11 for n < 2, and
    otherwise 21 of its own; fib(3) is two of the long kind and three of the short."""
    calls = rounds(STORE / f"step-{release}.bundle")
    assert {row["duration"] for row in calls if row["function"] == "leaf"} == {14}
    assert max(row["duration"] for row in calls if row["function"] == "fib") == 2 * 21 + 3 * 11


def test_captured_values():
    snapshots = rows("snapshots", STORE / "probe-0.2.bundle")
    assert [int(row["captured"].removeprefix("arg0="), 0) for row in snapshots] == [1, 2, 3]


@pytest.mark.parametrize("source", ["step", "probe"])
def test_the_counts_of_a_summary(source):
    bundle = STORE / f"{source}-summary-0.2.bundle"
    calls = {row["function"]: row["calls"] for row in rows("report", bundle, "--strict")}
    for function in ("round_of", "leaf", "fib"):
        assert calls[function] == sum(line.split()[1] == function for line in EXPECTED)


def test_the_lengths_in_a_summary():
    """They are those of test_instruction_counts."""
    bundle = STORE / "step-summary-0.2.bundle"
    [leaf], [fib] = rows("latency", "leaf", bundle), rows("latency", "fib", bundle)
    assert (leaf["p50"], fib["min"], fib["max"]) == (14, 11, 2 * 21 + 3 * 11)
    assert {row["executions"] for row in rows("annotate", "leaf", bundle)} == {leaf["calls"]}


@pytest.mark.parametrize("release", RELEASES)
def test_times(release):
    """The simulated core runs three instructions a nanosecond, and the last leaf stalls 5 µs."""
    calls = rounds(STORE / f"pt-timed-{release}.bundle")
    leaves = [row for row in calls if row["function"] == "leaf"]
    for row, true in zip(leaves, [14 / 3] * 5 + [5000 + 14 / 3], strict=True):
        assert true - 2 < row["duration_min"] <= true <= row["duration_max"] < true + 2
