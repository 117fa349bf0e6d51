"""A busy program survives our coming, our going and our death."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from probe.probing import counts, fixture
from support import SANITIZED, TICKWISE, rows, run, tickwise


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def code_of(pid):
    """The bytes of the program's own executable mapping."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        if " r-xp " in line and line.endswith("/busy"):
            start, end = (int(word, 16) for word in line.split()[0].split("-"))
            with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
                return os.pread(memory.fileno(), end - start, start)
    raise AssertionError("the program is gone")


def footprint(pid):
    """Its code, its descriptors, and the mappings of the kinds that probes add."""
    areas = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    return (code_of(pid), os.listdir(f"/proc/{pid}/fd"),
            [area for area in areas if area[1] in ("r-xp", "rw-s")])


def is_traced(pid):
    return "TracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_text()


@contextlib.contextmanager
def started(*command):
    """Yields a command that runs a fixture, and at the end checks what that says."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
            assert process.communicate(timeout=60)[0] == "ok\n"
        finally:
            process.kill()


def attach(pid, recording, *options):
    return [TICKWISE, "attach", "--source", "probe", "--buffer", "64K", "-o", recording,
            *options, str(pid)]


@contextlib.contextmanager
def killed_at_last(command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
        try:
            yield recorder
        finally:
            recorder.kill()


def test_attach_and_detach_many_times(tmp_path):
    recording = tmp_path / "probe.data"
    with started("nice", "-n", "19", fixture("busy.c")) as program:
        before = footprint(program.pid)
        for turn in range(20 if SANITIZED else 200):
            options = ["--only", "sum_to", "--buffer", "1M"] if turn % 2 else []
            tickwise(*attach(program.pid, recording, "--duration", "2ms", *options)[1:])
        tickwise(*attach(program.pid, recording, "--trigger", "check", "--skip", "5")[1:])
        wait_until(lambda: not is_traced(program.pid))
        assert footprint(program.pid) == before
    assert counts(recording)["cramped"] and rows("info", recording)["gaps"] == 0


@pytest.mark.parametrize("options", [[], ["--full"], ["--trigger", "check", "--slowest", "1000"]],
                         ids=["ring", "full", "slowest"])
def test_killed_at_any_moment(tmp_path, options):
    moments = random.Random(1)
    with started("nice", "-n", "19", fixture("busy.c")) as program:
        code, before = code_of(program.pid), footprint(program.pid)
        for turn in range(8):
            command = attach(program.pid, tmp_path / "probe.data", *options)
            with killed_at_last(command) as recorder:
                # Half of the deaths come while it sets up, and half while it records.
                wait_until(lambda: recorder.poll() is not None
                           or (code_of(program.pid) != code if turn % 2
                               else is_traced(program.pid)))
                assert recorder.poll() is None, recorder.stderr.read()
                time.sleep(moments.uniform(0, 0.02))
            wait_until(lambda: not is_traced(program.pid))
            assert footprint(program.pid) == before


def test_a_thread_never_runs_while_it_holds_our_descriptor(tmp_path):
    with started(fixture("watchful.c"), "descriptors") as program:
        for _ in range(3):
            tickwise(*attach(program.pid, tmp_path / "probe.data", "--duration", "1ms")[1:])


def test_handler_that_was_running_at_the_attach_sees_its_own_address(tmp_path):
    with contextlib.ExitStack() as later, started(fixture("watchful.c"), "handler") as program:
        command = attach(program.pid, tmp_path / "probe.data", "--only", "load")
        recorder = later.enter_context(killed_at_last(command))
        assert any("recording process" in line for line in recorder.stderr)


def test_children_beyond_the_limit_on_descriptors_are_restored(tmp_path):
    done = tickwise("run", "--source", "probe", "--buffer", "64K", "--trigger-entry", "announce",
                    "-o", tmp_path / "probe.data", "--", fixture("watchful.c"), "children",
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert done.stdout == "ready\nok\n"


def detach_from(tmp_path, case):
    with started(fixture("watchful.c"), case) as program, \
            killed_at_last(attach(program.pid, tmp_path / "probe.data")) as recorder:
        assert any("recording process" in line for line in recorder.stderr)
        assert program.stdout.readline() == "ready\n"
        recorder.terminate()
        assert recorder.wait(30) == 0


def test_a_thread_with_children_is_detached_first(tmp_path):
    """Else a SIGCHLD that came during its last stop would cut another thread's call short."""
    detach_from(tmp_path, "parent")


def test_exec_by_a_detached_thread_does_not_hold_up_the_rest(tmp_path):
    for _ in range(4):
        detach_from(tmp_path, "exec")


def test_single_step_that_never_ends(tmp_path):
    command = [fixture("watchful.c"), "fault"]
    if run(*command, status=None, input="").returncode == 77:
        pytest.skip("userfaultfd is not allowed here")
    with started(*command) as program:
        tickwise("attach", "--source", "step", "--stepping", "trap", "--duration", "100ms", "-o",
                 tmp_path / "step.data", program.pid, timeout=15)


def blocked():
    """A prefix for commands, under which one of the system calls that we inject never ends."""
    prefix = [fixture("watchful.c"), "blocked"]
    if run(*prefix, "true", status=None).returncode == 77:
        pytest.skip("no seccomp listener can be had here")
    return prefix


def test_injected_call_that_never_ends(tmp_path):
    with started(*blocked(), fixture("busy.c")) as program:
        before = footprint(program.pid)
        done = run(*blocked(), *attach(program.pid, tmp_path / "probe.data"), status=125)
        assert "frozen or blocked" in done.stderr
        wait_until(lambda: not is_traced(program.pid))
        assert footprint(program.pid) == before


def test_killed_while_the_program_holds_our_descriptor(tmp_path):
    with started(*blocked(), fixture("busy.c")) as program:
        before = footprint(program.pid)
        with killed_at_last([*blocked(), *attach(program.pid, tmp_path / "probe.data")]):
            wait_until(lambda: os.listdir(f"/proc/{program.pid}/fd") != before[1])
        wait_until(lambda: not is_traced(program.pid))
        assert footprint(program.pid) == before


def test_killed_while_threads_wait_for_it(tmp_path):
    with started(TICKWISE, "run", "--source", "probe", "--full", "--buffer", "16K", "-o",
                 tmp_path / "probe.data", "--", fixture("busy.c")) as recorder:
        recorder.send_signal(signal.SIGSTOP)
        time.sleep(0.05)
        recorder.kill()


def test_program_under_its_own_seccomp_filter_is_left_alone(tmp_path):
    with started("nice", "-n", "19", fixture("busy.c"), "sandboxed") as program:
        done = tickwise(*attach(program.pid, tmp_path / "probe.data")[1:], status=125)
    assert "seccomp filter" in done.stderr


def test_handler_that_returns_to_an_island_after_the_detach(tmp_path):
    done = tickwise("run", "--source", "probe", "--trigger-entry", "let_go", "-o",
                    tmp_path / "probe.data", "--", fixture("island.c"), timeout=30)
    assert done.stdout == "42\n"
