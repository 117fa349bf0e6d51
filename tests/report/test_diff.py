"""diff, on builds of one program whose `parse` takes 20 or 24 rounds."""

import shutil

import pytest
from encoder import encode
from support import record, rows, run, tickwise

GATE = ("--function", "parse", "--max-regression")


@pytest.fixture(scope="module")
def old(stepped):
    return stepped("change.c", "-O2")


@pytest.fixture(scope="module")
def new(stepped):
    return stepped("change.c", "-O2", "-DROUNDS=24", "-DINLINE_TRIM")


def noisy(recording, output, seed):
    return encode(recording, output, "--noretcomp", "--noise", "0.5", "--seed", seed)


def by_function(*arguments, **options):
    return {row["function"]: row for row in rows("diff", *arguments, **options)}


def test_stepped_builds_are_compared_exactly(old, new):
    found = by_function(old, new)
    assert {name: row["status"] for name, row in found.items()} == {
        "[total]": "slower", "parse": "slower", "trim": "vanished", "reply": "same",
        "serve": "slower"}
    parse = found["parse"]
    assert parse["change_min"] == parse["change"] == parse["change_max"]
    assert 18 < parse["change"] <= 20 and parse["old_calls"] == parse["new_calls"] == 100
    assert found["[total]"]["new_per_call"] == rows("info", new)["instructions"]
    assert by_function(new, old)["trim"]["status"] == "appeared"
    assert "vanished (inlined)" in tickwise("diff", old, new).stdout
    assert "appeared (was inlined)" in tickwise("diff", new, old).stdout


def test_a_function_that_one_build_no_longer_calls_was_not_inlined(tmp_path):
    (tmp_path / "both.c").write_text("""
        static volatile int sink;
        static inline __attribute__((always_inline)) void trim(void) { sink /= 2; }
        void (*volatile pointer)(void) = trim;
        int main(int argc, char **argv) { trim(); if (argc > 1) pointer(); }""")
    run("gcc", "-O2", "-g", "both.c", "-o", "both", cwd=tmp_path)
    runs = [record(tmp_path / f"{len(words)}.data", tmp_path / "both", *words,
                   options=["--region", "main"]) for words in (["call"], [])]
    line, = (line for line in tickwise("diff", *runs).stdout.splitlines() if line.endswith("trim"))
    assert "vanished" in line and "inlined" not in line


def test_the_gate(old, new):
    assert "parse" in tickwise("diff", old, new, *GATE, 10, status=3).stderr
    tickwise("diff", old, new, *GATE, 10, "--limit", 1, status=3)
    tickwise("diff", old, new, *GATE, "20%")
    tickwise("diff", new, old, *GATE, 0)
    tickwise("diff", old, new, "--function", "reply", "--max-regression", 0)
    tickwise("diff", old, new, "--max-regression", 2.5, status=3)
    tickwise("diff", old, old, "--max-regression", 0)


def test_the_last_two_runs_are_the_default(old, new, tmp_path):
    shutil.copy(old, tmp_path / "tickwise.data.old")
    shutil.copy(new, tmp_path / "tickwise.data")
    assert rows("diff", cwd=tmp_path) == rows("diff", old, new)
    tickwise("diff", old, status=2)


@pytest.mark.parametrize("percent", ["ten", "-1", "1,5", "nan", "1e3"])
def test_a_wrong_percentage_is_refused(old, percent):
    assert "percentage" in tickwise("diff", old, old, *GATE, percent, status=2).stderr


def test_a_fifth_slower_is_found_through_noise(old, new, tmp_path):
    truth = by_function(old, new)["parse"]["change"]
    pair = noisy(old, tmp_path / "old.data", 1), noisy(new, tmp_path / "new.data", 2)
    parse = by_function(*pair, *GATE, 10, status=3)["parse"]
    assert 0 < parse["change_min"] < truth < parse["change_max"]
    assert by_function(*pair, "--metric", "instructions")["parse"]["change_min"] == truth


def test_a_preemption_neither_hides_nor_fakes_a_change(old, new, tmp_path):
    quiet = noisy(old, tmp_path / "quiet.data", 1)
    disturbed = [encode(build, tmp_path / f"{i}.data", "--noretcomp", "--noise", "0.5",
                        "--off-cpu", "parse,4ms,50") for i, build in enumerate((old, new))]
    tickwise("diff", quiet, disturbed[1], *GATE, 10, status=3)
    tickwise("diff", quiet, disturbed[0], *GATE, 10)
    assert "may be noise" in tickwise("diff", quiet, disturbed[0], "--max-regression", 10).stderr


def test_a_build_is_no_regression_from_itself(old, tmp_path):
    alarms = 0
    for seed in range(20):
        pair = [noisy(old, tmp_path / f"{run}.data", 2 * seed + run) for run in (0, 1)]
        total = rows("diff", *pair)[0]
        assert total["change"] != 0 and total["change_min"] is not None
        alarms += any(tickwise("diff", *pair, *gate, 0, status=None).returncode
                      for gate in (GATE, GATE[-1:]))
    assert alarms <= 1


def test_different_sources_get_a_warning_and_no_gate(old, new, tmp_path):
    timed = noisy(new, tmp_path / "new.data", 1)
    for metric in ("time", "instructions"):
        assert "step and pt" in tickwise("diff", old, timed, *GATE, 1, "--metric", metric).stderr
    assert by_function(old, timed)["parse"]["change"] is None
