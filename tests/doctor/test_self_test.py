"""The self-test's verdict on simulated CPUs, healthy and broken."""

import csv
import re

import pytest

from encoder import encode
from support import BUILD, run

RIG = BUILD / "tests" / "doctor" / "rig"
SETTINGS = {"precise": ["--noretcomp"], "balanced": [], "light": ["--no-cyc"]}
MOST_RECORDINGS = 32
UNDECIDED = 3
CLOCK_READING_NS = 20
# A stepped spin ends after one turn. On this slow core, that takes microseconds.
SLOW_CORE = ["--cpi", "30"]
SLEEP = ["--off-cpu", "select,55us", "--off-cpu", "nanosleep,100ms"]


def true_durations(truth, functions):
    """Of each function's last call, by the simulated clock."""
    stack, durations = [], {}
    with open(truth, newline="") as file:
        for branch in csv.DictReader(file):
            if branch["kind"] == "call":
                stack.append(branch)
            elif branch["kind"] == "return" and stack:
                call = stack.pop()
                durations[call["to"]] = float(branch["time"]) - float(call["time"])
    return [durations[function] for function in functions]


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.steps = folder / "steps"
        self.functions = run(RIG, "record", self.steps).stdout.split()

    def judge(self, *options, sleeps=SLEEP, tries=MOST_RECORDINGS, clock_rate=1.0, damage=None):
        """Gives the self-test recordings until it has decided; the workload's clock may be off."""
        truth = self.folder / "truth"
        encode(self.steps, self.folder / "ideal", *SLOW_CORE, *sleeps, "--truth", truth)
        bounds = [round(duration * clock_rate) + margin
                  for duration in true_durations(truth, self.functions)
                  for margin in (-CLOCK_READING_NS, CLOCK_READING_NS)]
        rounds = []
        for seed in range(tries):
            path = encode(self.steps, self.folder / str(seed), *SLOW_CORE, *sleeps, *options,
                          "--seed", seed)
            if damage:
                path.write_bytes(damage(path.read_bytes()))
            rounds += [path, *bounds]
            done = run(RIG, "judge", *rounds, status=None)
            if done.returncode != UNDECIDED:
                break
        assert bool(done.returncode) == ("FAIL" in done.stdout), done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("self-test"))


def failures(report):
    return re.findall(r"FAIL +(.*)", report)


@pytest.mark.parametrize("timing", SETTINGS)
def test_an_ideal_cpu_shows_every_call(rig, timing):
    report = rig.judge(*SETTINGS[timing])
    assert report.count("  ok  ") == 8, report
    assert "127 of 127" in report and "\n0 overflows" in report


@pytest.mark.parametrize("timing", SETTINGS)
@pytest.mark.parametrize("core", ["p", "e"])
def test_a_healthy_cpu_passes_although_it_overflows(rig, core, timing):
    # A round is too short for a P-core to overflow by chance.
    report = rig.judge("--core", core, *SETTINGS[timing], "--overflow", "tree,5,200")
    assert report.count("  ok  ") == 8, report
    assert "\n0 overflows" not in report


@pytest.mark.parametrize("core", ["p", "e"])
def test_a_clock_that_is_one_percent_off_fails(rig, core):
    report = rig.judge("--core", core, "--noretcomp", clock_rate=1.01)
    assert re.search(r"FAIL +a call of .* reads as .*\)$", report, re.M), report


def test_a_cpu_that_loses_nearly_everything_fails(rig):
    report = rig.judge("--noretcomp", "--overflows", "0.9", tries=3)
    assert "lost too much" in report


def test_a_sleep_with_no_context_switch_fails(rig):
    [failure] = failures(rig.judge("--noretcomp", sleeps=[]))
    assert "[off-cpu]" in failure


def test_corrupt_trace_fails(rig):
    def damage(data):
        at = data.index(b"\x02\x82" * 8) + 400
        return data[:at] + b"\x02" * 64 + data[at + 64:]  # no packet, wherever one would begin

    assert any("gaps: " in line for line in failures(rig.judge("--noretcomp", damage=damage)))
