"""top without a terminal, on a service whose calls are known by construction."""

import collections
import json
import subprocess

import pytest
from support import TICKWISE, build, rows, tickwise

ALL_PROBES = ("--source", "probe", "--max-overhead", 10 ** 6)


def intervals(*arguments, **options):
    output = tickwise("top", "--format", "json", "--limit", 9999, *arguments, **options).stdout
    return json.loads(output)


@pytest.mark.parametrize("source", [ALL_PROBES, ("--source", "step")], ids=["probe", "step"])
def test_the_intervals_add_up_to_the_run(service, source, tmp_path):
    found = intervals(*source, "--interval", "50ms", "--", service, 200, status=7, cwd=tmp_path)
    calls = collections.Counter()
    for row in found:
        calls[row["function"]] += row["calls"]
    assert (calls["parse"], calls["store"], calls["checksum"]) == (200, 200, 800)
    parses = [row for row in found if row["function"] == "parse" and row["p50"]]
    assert len(parses) > 1 and not list(tmp_path.iterdir())
    for row in parses[:-1]:
        assert row["calls_per_second"] == pytest.approx(row["calls"] / row["interval"], rel=0.1)
        assert row["p50"] <= row["max"] and not row["partial"]


def test_sorting_filtering_and_keeping_the_summary(service, tmp_path):
    path = tmp_path / "kept.data"
    found = intervals("--source", "step", "--interval", "1000s", "--sort", "calls", "--filter",
                      "[cp][ha][er]?[ke]", "-o", path, service, 150, status=7)
    assert (found[0]["function"], found[0]["calls"]) == ("checksum", 600)
    assert "store" not in [row["function"] for row in found]
    [parse] = [row for row in found if row["function"] == "parse"]
    [kept] = [row for row in rows("report", path) if row["function"] == "parse"]
    assert (parse["calls"], parse["self"]) == (kept["calls"], kept["self"])
    # Each call runs the same instructions.
    assert parse["p50"] == parse["p99"] == parse["max"] == parse["self"] / 150 + 3 * found[0]["max"]


def test_a_pipe_gets_plain_tables(running):
    done = tickwise("top", "--source", "probe", "--interval", "100ms", "--count", 3, running.pid)
    assert done.stdout.count("Source: probe. Clock: TSC") == 3 and "calls/s" in done.stdout
    assert "\x1b" not in done.stdout and "zap\\x1b[2J" in done.stdout
    assert running.poll() is None


def test_it_ends_when_its_reader_does(running):
    top = subprocess.Popen([TICKWISE, "top", "--source", "probe", "--interval", "50ms",
                            str(running.pid)], stdout=subprocess.PIPE)
    assert b"calls a second" in top.stdout.readline()
    top.stdout.close()
    assert top.wait(60) == 0 and running.poll() is None


def test_hot_functions_are_dropped_unless_told_otherwise():
    program = build("report/rounds.c", "-O2")

    def handle(*options):
        found = intervals("--source", "probe", *options, program, 500_000, 1)
        return [row for row in found if row["function"] == "handle"]

    last = handle()[-1]
    assert last["dropped"] and last["partial"]
    assert sum(row["calls"] for row in handle(*ALL_PROBES[2:])) == 500_000


def test_a_running_program_is_patched_only_when_asked(running):
    done = tickwise("top", "--count", 1, "--interval", "10ms", running.pid, status=None)
    if done.returncode:
        assert done.returncode == 125 and "--source probe" in done.stderr
    else:
        assert "Source: pt" in done.stdout


@pytest.mark.parametrize("arguments, status, message", [
    (["--interval", "1ms", "true"], 2, "at least 10ms"),
    (["--interval", "5insn", "true"], 2, "at least 10ms"),
    (["--source", "step", "--max-overhead", 5, "true"], 2, "cannot honour"),
    (["0"], 2, "not a pid"),
    (["4242", "--count", 1], 2, "before the pid"),
    (["--", "4242"], 127, "cannot run 4242"),
])
def test_mistakes_are_named(arguments, status, message):
    assert message in tickwise("top", *arguments, status=status).stderr
