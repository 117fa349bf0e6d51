"""Translated code runs as the original does, and single-stepping is the oracle for its flow."""

import resource
import signal
import struct

import pytest

from collector.random_programs import SIGNAL_INSTRUCTIONS, random_program
from collector.stepping import (ask, assert_flow_equals_perfs, attached, call_counts, column,
                                fixture, lean_environment, serving, status_field, step, wait_until)
from support import TICKWISE, build, plain_only, require, rows, run, tickwise


def without_aslr(*command, **options):
    return run(require("setarch"), "-R", *command, env=lean_environment(), **options)


def flows(path):
    """Of each thread, in order of birth: every branch, and the instructions that came before it."""
    threads = {}
    for line in tickwise("branches", path, "--format", "csv").stdout.splitlines()[1:]:
        snapshot, tid, *rest = line.split(",")
        threads.setdefault(tid, []).append((snapshot, *rest))
    return [threads[tid] for tid in sorted(threads, key=int)]


def assert_engines_agree(data, options, *command, status=0):
    """Returns what the command printed."""
    seen = []
    for engine in "translate", "trap":
        done = without_aslr(TICKWISE, "run", "--source", "step", "--stepping", engine, "-o", data,
                            *options.split(), "--", *command, status=status)
        seen.append((flows(data), column("duration", "snapshots", data), done.stdout))
    assert seen[0][0] and seen[0] == seen[1]
    return seen[0][2]


def assemble(folder, seed, rounds, **options):
    """Odd seeds are linked high, where an address needs all 64 bits."""
    (folder / "random.s").write_text(random_program(seed, **options))
    address = 0x555500000000 if seed % 2 else 0x400000
    run("gcc", "-nostdlib", "-static", f"-Wa,--defsym,ROUNDS={rounds}", folder / "random.s",
        f"-Wl,-Ttext-segment={address:#x}", "-o", folder / "random")
    return folder / "random"


@pytest.mark.parametrize("seed", range(4))
def test_the_engines_agree_on_random_programs(data, tmp_path, seed):
    program = assemble(tmp_path, seed, rounds=1)
    assert assert_engines_agree(data, "", program) == run(program).stdout


@pytest.mark.parametrize("seed", [4, 5])
def test_a_signal_at_any_instruction_changes_nothing(data, tmp_path, seed):
    program = assemble(tmp_path, seed, rounds=3000, with_slow_forms=False)

    def play(*arguments):
        with open(tmp_path / "state", "w+b") as output:
            step(data, "--region work --buffer 16K", program, *arguments, stdout=output)
        state = (tmp_path / "state").read_bytes()
        signals, = struct.unpack("Q", state[-8:])
        duration, = column("duration", "snapshots", data)
        assert_flow_equals_perfs(data)
        return signals, (state[:-8], duration - signals * SIGNAL_INSTRUCTIONS)

    (none, calm), (signals, stormy) = play(), play("storm")
    assert none == 0 and signals > 0 and stormy == calm


@plain_only
@pytest.mark.parametrize("source, options", [
    ("timeline/longjmp.c", "--region scenario"),
    ("timeline/fibers.c", "--region scenario"),
    ("timeline/signals.c", "--region scenario"),
    ("timeline/exceptions.cpp", "--region thrower --max-snapshots 2 --skip 1"),
])
def test_the_engines_agree_where_the_stack_is_cut(data, source, options):
    assert_engines_agree(data, options, build(source, "-O2", "-static"))


@pytest.mark.parametrize("scene", ["faults", "changes", "modifies_itself", "own_gs",
                                   "checks_alignment"])
def test_the_engines_agree_on_what_is_rare(data, scene):
    assert_engines_agree(data, "--region play", fixture("translated.c"), scene)


@pytest.mark.parametrize("scene, options", [
    ("changes", "--region call_code"),
    ("changes_under_a_thread", "--trigger play"),
    ("generates_a_long_loop", "--trigger play --buffer 64K"),
    ("vdso", ""),
    ("restartable", "--trigger play --buffer 64K"),
    ("sandbox", "--trigger play"),
    ("lowers_its_limit", "--trigger play"),
])
def test_the_program_cannot_tell(data, scene, options):
    step(data, options, fixture("translated.c"), scene)
    assert rows("info", data)["instructions"] > 0


def test_without_memory_for_a_cache_the_program_is_single_stepped(data, calls):
    step(data, "--region work", calls, "rounds", 10, 20,
         preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19)))
    assert call_counts(data, "--strict")["work"] == 2


def test_a_ring_holds_the_end_of_what_was_counted_whole(data, calls):
    seen = []
    for option in "--full", "--buffer 8K":
        without_aslr(TICKWISE, "run", "--source", "step", "-o", data, *option.split(), "--region",
                     "fib", "--max-snapshots", 1, calls, "recursion", 29)
        seen.append((column("duration", "snapshots", data), rows("info", data)))
    (whole_duration, whole), (duration, ring) = seen
    assert whole["calls"] == 2 * 832040 - 2  # fib(n) makes 2 * fib(n + 1) - 2 calls
    assert duration == whole_duration == [whole["instructions"]]
    assert 6 << 10 < ring["trace_bytes"] <= 9 << 10
    assert_flow_equals_perfs(data)


def test_a_timer_in_instructions_keeps_its_period(data, calls):
    step(data, "--every 1000000insn --max-snapshots 4", calls, "recursion", 32)
    counts = [rows("info", data, "--snapshot", i + 1)["instructions"] for i in range(4)]
    assert counts == pytest.approx([1000000] * 4, rel=0.1)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_all_memory_is_given_back(data, server, ending):
    def has_cache():
        return "tickwise" in open(f"/proc/{process.pid}/maps").read()

    with serving(server, "busy") as process:
        with attached(process.pid, data, "--buffer 64K") as recorder:
            wait_until(has_cache)
            assert ask(process, 1, 1000000) == 1000000
            recorder.send_signal(ending)
            recorder.wait(60)
        wait_until(lambda: status_field(process.pid, "TracerPid") == "0")
        assert not has_cache()


@plain_only
def test_threads_of_a_real_program_run_whole(data, tmp_path):
    (tmp_path / "text").write_text("".join(f"{i * i}\n" for i in range(20000)))
    command = [require("xz"), "-1", "-T2", "--block-size=64K", "-c", tmp_path / "text"]
    assert step(data, "--full", *command).stdout == run(*command).stdout
    info = rows("info", data, "--strict")
    assert info["threads"] == 3 and info["instructions"] > 10_000_000


@plain_only
def test_a_long_run_does_not_wait_in_memory(data, calls):
    done = step(data, "", "sh", "-c", f"{calls} recursion 34; grep VmHWM /proc/$PPID/status")
    assert int(done.stdout.split()[-2]) << 10 < data.stat().st_size
    assert rows("info", data, "--strict")["calls"] == pytest.approx(2 * 9227465, abs=20000)
