"""Signals, threads, forks and INT3s all at once."""

import random
import signal
import time

import pytest

from collector.stepping import (assert_flow_equals_perfs, attached, call_counts, fixture, serving,
                                status_field, step, wait_until)
from support import rows

ROUNDS = 4
CALLS = ROUNDS * 10 * 6  # `compute` runs three times on each of three threads, and in a child


@pytest.fixture(scope="module")
def storm():
    return fixture("storm.c", "-static")


def has_ended(pid):
    try:
        return status_field(pid, "State") == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_the_flow_is_exact(data, storm):
    step(data, "", storm, ROUNDS)
    assert_flow_equals_perfs(data)
    counts = call_counts(data)
    assert sum(counts[name] for name in counts if name.startswith("hot")) == CALLS
    assert counts["on_signal"] == ROUNDS * 6


@pytest.mark.parametrize("options", ["--region hot", "--trigger hot", "--trigger-entry hot",
                                     "--trigger-entry hot --source probe"])
def test_each_hit_counts_once(data, storm, options):
    step(data, f"{options} --skip {CALLS - 2} --max-snapshots 9", storm, ROUNDS)
    assert len(rows("snapshots", data)) == 2


def test_a_signal_just_after_a_hit_does_not_repeat_it(data, storm):
    """The thread is then in the probe's stub, where the breakpoint's jump has led."""
    step(data, f"--trigger-entry hot --source probe --skip {5 * CALLS - 2} --max-snapshots 9",
         storm, 5 * ROUNDS, 500)
    assert len(rows("snapshots", data)) == 2


def test_the_program_survives_our_end_at_any_moment(data, storm):
    chance = random.Random(1)
    with serving(storm) as process:
        for turn in range(20):
            options = chance.choice(["", "--region hot", "--trigger hot --skip 999999",
                                     "--region compute", "--every 5ms --buffer 4K"])
            with attached(process.pid, data, options) as recorder:
                guardian = status_field(process.pid, "TracerPid")
                time.sleep(chance.random() / 20)
                recorder.send_signal(signal.SIGKILL if turn % 2 else signal.SIGINT)
                assert recorder.wait(60) in (0, 4, -signal.SIGKILL), recorder.stderr.read()
            wait_until(lambda: has_ended(guardian))
