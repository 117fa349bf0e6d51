"""Signal handlers, unwinders and the kernel see the program's own addresses, never a stub's."""

import os
import resource

import pytest
from probe.probing import counts, fixture, probe
from support import TICKWISE, rows, run


def output(folder, *command, options=(), **run_options):
    return run(TICKWISE, "run", "--source", "probe", "-o", folder / "probe.data", *options, "--",
               *command, **run_options).stdout


# The offsets are those of the faulting instructions in the fixture's assembly.
@pytest.mark.parametrize("case, result, signals, calls", [
    ("retry", "at 2, sum 2100\n", 50, {"load": 50}),
    ("skip", "at 2, sum 50\n", 50, {"load": 50}),
    ("fiber", "at 2, sum 2100\n", 50, {"load": 50}),
    ("call", "at 1, result 1007\n", 1, {"call_through": 1, "seven": 1}),
    ("divide", "at 2 and 2\n", 50, {"divide": 50}),
    ("fork", "parent 1, child 11\n", 1, {"unprotect": 2}),
    ("spin", "", 50, {"inspect": 50}),
])
def test_signal_at_a_moved_instruction(tmp_path, case, result, signals, calls):
    assert output(tmp_path, fixture("contexts.c"), case) == f"{result}{signals} signals, 0 strays\n"
    seen = counts(tmp_path / "probe.data")
    assert {name: seen[name] for name in calls} == calls


@pytest.mark.parametrize("options", [[], ["--trigger", "descend", "--slowest", "1"]],
                         ids=["plain", "timed"])
def test_stack_overflow_is_the_programs_own(tmp_path, options):
    def small_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
    assert output(tmp_path, fixture("contexts.c"), "overflow", options=options, status=None,
                  preexec_fn=small_stack) == "1 signals, 0 strays\n"


def test_cancelled_threads_run_their_destructors(tmp_path):
    assert output(tmp_path, fixture("cancels.cpp", "-static")) == "100 of 100\n"


@pytest.mark.parametrize("flags", [["-pie"], ["-no-pie"], ["-pie", "-Wl,-z,pack-relative-relocs"]],
                         ids=["pie", "fixed", "relr"])
def test_restartable_sequence_is_restarted(tmp_path, flags):
    program = fixture("restartable.c", *flags)
    if run(program, status=None).returncode == 77:
        pytest.skip("the kernel has no rseq")
    assert output(tmp_path, program) == "101\n"
    reasons = {row["function"]: row["reason"] for row in rows("probes", tmp_path / "probe.data")}
    assert "restartable" in reasons["increment"] and not reasons["on_fault"]


def test_shadow_stack_is_judged_by_the_programs_environment(tmp_path):
    def has_probes(*command, **options):
        recording = probe(tmp_path, *command, fixture("shapes.S"), **options)
        return counts(recording)["calls_at_once"] > 0

    # That function's first instruction is a call, which a shadow stack forbids moving.
    tunable = "glibc.cpu.hwcaps=SHSTK"
    assert not has_probes("env", f"GLIBC_TUNABLES={tunable}")
    assert has_probes("env", "-u", "GLIBC_TUNABLES", env={**os.environ, "GLIBC_TUNABLES": tunable})
