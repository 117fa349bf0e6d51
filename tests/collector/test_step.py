"""The step source records the exact flow, and the program cannot tell."""

import pytest

from collector.stepping import (assert_flow_equals_perfs, call_counts, column, fixture,
                                lean_environment, perf_script, step)
from support import build, plain_only, require, rows, run


def test_instructions_are_counted_as_in_the_source(data):
    step(data, "", build("collector/counted.S", "-nostdlib", "-static"))
    info = rows("info", data)
    assert (info["instructions"], info["calls"], info["returns"]) == (414, 100, 100)
    assert column("reason", "snapshots", data) == ["exit"]
    assert_flow_equals_perfs(data)


# Only one is stepped whole: the dynamic loader alone takes seconds.
@plain_only
@pytest.mark.parametrize("name, options", [("sort", ""), ("ls", "--region __libc_start_main"),
                                           ("rust", "--region words::main")])
def test_real_programs_decode_as_in_perf(data, tmp_path, name, options):
    (tmp_path / "words").write_text("pear\napple\nfig\n")
    if name == "rust":
        command = [build("collector/words.rs")]
    else:
        command = [require(name), *(["-l"] if name == "ls" else []), tmp_path / "words"]
    done = step(data, options, *command)
    assert done.stdout == run(*command, env=lean_environment()).stdout
    assert_flow_equals_perfs(data)
    counted = perf_script(data, "--itrace=i1i", "-F", "event")
    assert rows("info", data)["instructions"] == counted.count(["instructions:u:"]) > 2000


def test_a_threaded_cpp_program_decodes_as_in_perf(data):
    step(data, "--trigger-entry _exit", fixture("overloads.cpp", "-static"))
    assert rows("info", data)["threads"] == 2
    assert_flow_equals_perfs(data)


def test_fork_vfork_and_exec_from_a_thread_are_followed(data):
    step(data, "--full", fixture("calls.c", "-static", "-w"), "children")
    assert_flow_equals_perfs(data)
    callers = column("pid", "calls", data, "--function", "work")
    assert len(callers) == len(set(callers)) == 3
    assert column("reason", "snapshots", data) == ["full"]


def test_libraries_that_take_each_others_place_are_told_apart(data, calls):
    plugins = [build("collector/plugin.c", "-shared", "-fPIC", "-nostdlib", f"-DINNER={name}")
               for name in ("first", "second")]
    step(data, "--region plugin_run", calls, "plugins", *plugins)
    assert column("function", "calls", data) == ["plugin_run", "first", "plugin_run", "second"]
    assert_flow_equals_perfs(data)


def test_generated_code_is_a_gap(data, calls):
    step(data, "--region jit", calls, "jit")
    assert rows("info", data)["gaps"] == 1
    assert call_counts(data)["work"] == 1


@pytest.mark.parametrize("scene", ["flags", "masks", "traps", "restarts",
                                   "affinity", "job_control"])
def test_the_program_cannot_tell(data, scene):
    program = fixture("unaware.c")
    run(program, scene)
    step(data, "--trigger play", program, scene)
    assert_flow_equals_perfs(data)


def test_a_breakpoint_leaves_blocked_signals_blocked(data):
    step(data, "--region while_blocked", fixture("unaware.c"), "masks")
    assert column("reason", "snapshots", data) == ["region"]


def test_a_handler_is_a_signal_frame(data):
    step(data, "--region traps", fixture("unaware.c"), "traps")
    assert column("flags", "calls", data, "--function", "on_signal") == ["signal"] * 3


def test_a_regions_duration_is_what_was_stepped(data, calls):
    step(data, "--region work", calls, "rounds", 10, 20, 30)
    stepped = column("duration", "snapshots", data)
    assert stepped == column("instructions", "calls", data)
    assert stepped[2] - stepped[1] == stepped[1] - stepped[0] > 0


def fib_depths(n, depth=0):
    inner = [] if n < 2 else fib_depths(n - 1, depth + 1) + fib_depths(n - 2, depth + 1)
    return [depth] + inner


@plain_only
def test_fib_20_has_every_call_at_its_depth(data, calls):
    step(data, "--region fib --max-snapshots 1", calls, "recursion", 20, timeout=600)
    depths = column("depth", "calls", data)
    assert len(depths) == 21891 and depths == fib_depths(20)
