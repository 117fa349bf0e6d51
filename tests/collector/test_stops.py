"""A stop shortens no system call and wakes no bystander, and no thread waits long for tickwise."""

import contextlib
import errno
import os
import re
import resource
import select
import signal
import time
from pathlib import Path

import pytest

from collector.stepping import first_arguments, fixture, started, status_field, wait_until
from support import TICKWISE, rows, run

WAIT_MS = 1500
MIB = 1 << 20
TIMEOUTS = {"read-timeout": -errno.EAGAIN, "recv-timeout": 1000, "accept-timeout": -errno.EAGAIN,
            "epoll_wait": 0, "epoll_wait-libc": 0, "poll": 0, "sigtimedwait": -errno.EAGAIN,
            "semtimedop": -errno.EAGAIN, "io_getevents": 0}
TRANSFERS = {"recvmmsg": 2, **dict.fromkeys(["write", "write-terminal", "writev", "send", "sendmsg",
                                             "sendfile", "splice", "recv", "recvmsg"], MIB)}
PARTIAL = ["write-closed", "write-signalled", "write-timeout"]


@pytest.fixture(scope="module")
def blocking():
    return fixture("blocking.c", "-O2")


@pytest.fixture(scope="module")
def errands():
    return fixture("errands.c", "-O2")


def assert_undisturbed(output):
    """The first stop comes after half of the wait, so a timeout that starts afresh is that late."""
    calls = {words[0]: words[1:] for words in map(str.split, output.splitlines()) if words[1:]}
    assert set(calls) == {*TIMEOUTS, *TRANSFERS, *PARTIAL}
    for name, (result, verdict, ms) in calls.items():
        assert verdict == "right" and int(ms) > WAIT_MS * 0.6, (name, result, ms)
        if name in PARTIAL:
            assert 0 < int(result) < MIB, name
        else:
            assert int(result) == {**TIMEOUTS, **TRANSFERS}[name], name
        if name in TIMEOUTS:
            assert WAIT_MS - 10 <= int(ms) < WAIT_MS * 1.45, name


@contextlib.contextmanager
def attach(pid, data, source, *options):
    with started(TICKWISE, "attach", "--source", source, "-o", data, *options, pid) as recorder:
        notes = []
        while "recording process" not in "".join(notes):
            notes.append(recorder.stderr.readline())
            assert notes[-1], notes
        yield recorder


def tell(program, verb, number=0):
    print(verb, number, file=program.stdin)
    return answer(program)


def answer(program):
    """Reads bytewise, so that select() sees all that is unread."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([program.stdout], [], [], 20)[0], "the program is frozen"
        line += os.read(program.stdout.fileno(), 1) or pytest.fail("the program has ended")
    return int(line)


def take_debug_registers(program):
    if tell(program, "watch") != 4:
        pytest.skip("perf_event_open gives no hardware breakpoints here")


def tracers(pid):
    return {int(status_field(tid.name, "TracerPid")) for tid in Path(f"/proc/{pid}/task").iterdir()}


@pytest.mark.parametrize("options", ["probe", "step --region getuid"])
def test_ignored_signals_cut_no_call_short(data, blocking, options):
    assert_undisturbed(run(TICKWISE, "run", "-o", data, "--source", *options.split(), "--",
                           blocking, WAIT_MS, "signals").stdout)


@pytest.mark.parametrize("source", ["probe", "step"])
def test_attaching_and_detaching_cut_no_call_short(data, blocking, source):
    """The second attach finds the first one's guardian, which lingers for the calls."""
    with started(blocking, WAIT_MS) as program:
        assert program.stdout.readline() == "ready\n"
        time.sleep(WAIT_MS / 2000)
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with started(TICKWISE, "attach", "--source", source, "-o", data, "--trigger", "getuid",
                         program.pid) as recorder:
                note = recorder.stderr.readline()
                # On a busy machine the program can end first.
                assert re.search("recording process|ended while|there is no process",
                                 note), note
                recorder.send_signal(ending)
                recorder.wait(60)
        assert_undisturbed(program.stdout.read())
        assert program.wait(60) == 0


def test_a_server_that_waits_in_epoll_is_left_at_once(data):
    script = "import select; print(1, flush=True); select.epoll().poll(1000)"
    with started("python3", "-c", script) as program:
        answer(program)
        with attach(program.pid, data, "step", "--trigger-entry", "getuid") as recorder:
            recorder.terminate()
            recorder.wait(60)
        wait_until(lambda: tracers(program.pid) == {0})
        assert program.poll() is None


def test_a_sleeping_thread_is_not_woken_for_the_work_of_others(data, errands):
    with started(errands) as program:
        sleeper = answer(program)
        with attach(program.pid, data, "probe", "--only", "work", "--only", "cos*"):
            wait_until(lambda: status_field(sleeper, "State") == "S")
            time.sleep(0.1)
            before = status_field(sleeper, "voluntary_ctxt_switches")
            assert [tell(program, verb) for verb in ("spawn", "thread", "dlopen")] == [1, 1, 1]
            assert status_field(sleeper, "voluntary_ctxt_switches") == before


def test_a_sleeping_thread_is_not_held_by_a_pause(data, errands):
    """With no debug register left, the skipped hit pauses the process."""
    with started(errands) as program:
        answer(program)
        take_debug_registers(program)
        with attach(program.pid, data, "probe", "--trigger-entry", "work", "--skip", 1) as recorder:
            assert (tell(program, "doze"), tell(program, "work", 1)) == (1, 2)
            assert recorder.wait(60) == 0
    calls = rows("calls", data, "--function", "doze")
    held = sum(call["duration"] for call in calls if call["function"] == "[held by tickwise]")
    assert held < calls[0]["duration"] / 2


def test_an_ignored_sigchld_that_another_thread_takes_cuts_no_call_short(data, errands):
    with started(errands) as program:
        answer(program)
        with attach(program.pid, data, "probe", "--only", "work"):
            assert tell(program, "children", 50) == 0


def test_a_limit_holds_that_is_set_while_tickwise_is_stopped(data, errands):
    with started(errands) as program:
        answer(program)
        with attach(program.pid, data, "step", "--buffer", "4M") as recorder:
            assert tell(program, "work", 1) == 2
            assert int(status_field(program.pid, "VmSize")) * 1024 > 48 * MIB
            recorder.send_signal(signal.SIGSTOP)
            assert tell(program, "limit", 96 * MIB) == 1


def test_a_limit_that_another_process_sets_is_noticed(data, errands):
    with started(errands) as program:
        answer(program)
        with attach(program.pid, data, "step", "--buffer", "4M"):
            assert tell(program, "work", 1) == 2
            assert int(status_field(program.pid, "VmSize")) * 1024 > 48 * MIB
            resource.prlimit(program.pid, resource.RLIMIT_AS, (96 * MIB, 96 * MIB))
            wait_until(lambda: int(status_field(program.pid, "VmSize")) * 1024 < 48 * MIB)
            assert tell(program, "work", 2) == 3


@pytest.mark.parametrize("source", ["probe", "step"])
@pytest.mark.parametrize("first", ["thread", "exec", "work"])
def test_the_program_runs_on_while_tickwise_is_stopped(data, errands, source, first):
    with started(errands) as program:
        answer(program)
        option = "--trigger" if source == "probe" else "--region"
        with attach(program.pid, data, source, option, "work", "--max-snapshots", 2) as recorder:
            assert tell(program, "work", 1) == 2
            recorder.send_signal(signal.SIGSTOP)
            wait_until(lambda: status_field(recorder.pid, "State") == "T")
            for verb in (first, "thread", "spawn", "dlopen", "exec", "work"):
                assert tell(program, verb, 5)
            assert (tell(program, "fork", 6), answer(program)) == (7, 0)
            recorder.send_signal(signal.SIGCONT)
            assert any("did not wait" in note for note in recorder.stderr)
            wait_until(lambda: tell(program, "work", 9) and recorder.poll() is not None)
            assert recorder.returncode == 0, recorder.stderr.read()
        assert first_arguments(data) == [1, 9]
        assert tell(program, "work", 2) == 3 and tracers(program.pid) == {0}


def test_a_missed_hit_is_noted_though_the_program_has_ended(data, errands):
    with started(errands) as program:
        answer(program)
        with attach(program.pid, data, "probe", "--trigger", "work") as recorder:
            recorder.send_signal(signal.SIGSTOP)
            wait_until(lambda: status_field(recorder.pid, "State") == "T")
            assert tell(program, "work", 1) == 2
            program.stdin.close()
            assert program.wait(60) == 0
            recorder.send_signal(signal.SIGCONT)
            assert "1 breakpoint hit was missed" in recorder.stderr.read()
            assert recorder.wait(60) == 4


def test_a_slow_call_does_not_wait_for_a_stopped_tickwise(data, errands):
    """It would wait 5 seconds for one that is only slow."""
    with started(errands) as program:
        answer(program)
        with attach(program.pid, data, "probe", "--trigger", "obey", "--slower-than",
                    "1us") as recorder:
            recorder.send_signal(signal.SIGSTOP)
            began = time.monotonic()
            assert tell(program, "dlopen") == 1
            assert time.monotonic() - began < 4


def test_a_thread_that_cannot_be_stopped_yet_gets_its_ring_when_it_wakes(data, errands):
    with started(errands) as program:
        answer(program)
        assert tell(program, "vfork", 900) == 1
        with attach(program.pid, data, "probe") as recorder:
            assert answer(program) == 8
            assert tell(program, "work", 1) == 2
            recorder.terminate()
            assert "gets no probes" not in recorder.stderr.read() and recorder.wait(60) == 0


def test_memory_that_one_attach_could_not_give_back_goes_with_the_next(data, errands):
    with started(errands) as program:
        answer(program)
        with attach(program.pid, data, "probe") as recorder:
            print("vfork-untraced 1500", file=program.stdin)
            wait_until(lambda: status_field(program.pid, "State") == "D")
            recorder.terminate()
            recorder.wait(60)
        run(TICKWISE, "attach", "--source", "step", "--duration", "1ms", "-o", data, program.pid)
        wait_until(lambda: status_field(program.pid, "TracerPid") == "0")
        assert "memfd:tickwise" not in Path(f"/proc/{program.pid}/maps").read_text()


def test_a_child_runs_though_its_parent_dies_before_the_fork_is_reported(data, errands):
    with started(TICKWISE, "run", "--source", "probe", "-o", data, "--",
                 "sh", "-c", '"$0"; exec sleep 60', errands) as recorder:
        answer(recorder)
        parent = tell(recorder, "pid")
        shell, guardian = (int(status_field(parent, name)) for name in ("PPid", "TracerPid"))
        os.kill(guardian, signal.SIGSTOP)
        try:
            wait_until(lambda: status_field(guardian, "State") == "T")
            print("fork 41", file=recorder.stdin)
            wait_until(lambda: status_field(parent, "State") == "t")
            os.kill(parent, signal.SIGKILL)
            time.sleep(0.1)
            os.kill(guardian, signal.SIGCONT)
            assert answer(recorder) == 42
        finally:
            os.kill(guardian, signal.SIGCONT)
            os.kill(shell, signal.SIGKILL)


def test_debug_registers_that_are_in_use_lose_no_trigger(data, errands):
    with started(errands) as program:
        answer(program)
        take_debug_registers(program)
        with attach(program.pid, data, "probe", "--trigger-entry", "work") as recorder:
            assert tell(program, "work", 3) == 4
            assert recorder.wait(60) == 0
        assert first_arguments(data) == [3]
        with attach(program.pid, data, "probe", "--trigger", "work") as recorder:
            assert tell(program, "work", 4) == 5
            assert recorder.wait(60) == 125 and "they are in use" in recorder.stderr.read()
