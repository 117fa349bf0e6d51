"""Generated code is followed and named, from a jitdump file or a perf map."""

import os
import re
import struct
from collections import Counter

import pytest

from recording import perfdata as perf
from recording.helpers import saved
from support import FIXTURES, build, require, rows, tickwise

UNNAMED = "[unnamed JIT code]"


def record_compiler(folder, mode, *options):
    """Records the fixture and removes its log. Gives the recording, and its native calls."""
    data = folder / "t.data"
    done = tickwise("run", "--source", "step", "-o", data, *options, "--",
                    build("jit/compiler.c", "-O1", "-static"), mode, cwd=folder)
    log, counts = done.stdout.splitlines()
    if mode != "none":
        os.remove(folder / log)
    return data, dict(zip(["left", "right"], map(int, counts.split())))


def edges(data, *options):
    """How often each function called each other one."""
    stack, found = {}, Counter()
    for call in rows("calls", data, *options):
        stack[call["depth"]] = call["function"]
        found[stack.get(call["depth"] - 1), call["function"]] += 1
    return found


def jit_edges(data):
    return {edge: count for edge, count in edges(data, "--function", "call").items() if edge[0]}


def expected_edges(renames):
    """From the fixture's scenario() and patch()."""
    last = "gamma" if renames else "beta <int>"
    return dict(sum(map(Counter, [
        {("call", "alpha"): 3 + 4, ("alpha", "left"): 3 + 4},
        {("call", "beta <int>"): 5, ("beta <int>", "right"): 2 * 5},
        {("call", "gamma"): 6, ("gamma", "right"): 2 * 6} if renames else {},
        {("call", "patched"): 1 + 2 + 4, ("patched", last): 1 + 4, (last, "right"): 2 * (1 + 4)},
        {("patched", "alpha"): 2, ("alpha", "left"): 2},
        {("call", UNNAMED): 2, (UNNAMED, "right"): 2}]), Counter()))


@pytest.mark.parametrize("mode, options", [
    ("dump", []), ("dump-tsc", []), ("dump-buffered", []), ("dump-tsc-buffered", []), ("map", []),
    ("map", ["--region", "scenario"]), ("dump", ["--trigger", "scenario"]),
    ("map", ["--stepping", "trap", "--region", "scenario"]),
    ("dump-buffered", ["--stepping", "trap", "--region", "scenario"])])
def test_code_that_is_moved_replaced_and_patched(tmp_path, mode, options):
    data, native = record_compiler(tmp_path, mode, *options)
    assert jit_edges(data) == expected_edges(renames="buffered" not in mode)
    report = {row["function"]: row for row in rows("report", data, "--strict")}
    assert {name: report[name]["calls"] for name in native} == native
    # push, movabs, call, pop and ret, at either address.
    assert report["alpha"]["self"] == 5 * report["alpha"]["calls"]
    assert report["alpha"]["image"] == "[jit]"


def test_a_map_that_comes_last_gives_the_last_names_and_the_exact_flow(tmp_path):
    data, native = record_compiler(tmp_path, "map-at-exit")
    calls = {row["function"]: row["calls"] for row in rows("report", data, "--strict")}
    assert {name: calls[name] for name in native} == native and calls["patched"] == 7


def test_a_map_that_is_written_anew_is_read_from_its_start(tmp_path):
    done = tickwise("run", "--source", "step", "-o", tmp_path / "t.data", "--",
                    build("jit/rewriter.c", "-O1", "-static"))
    os.remove(done.stdout.strip())
    calls = edges(tmp_path / "t.data", "--function", "main")
    assert calls["main", "function_0"] == calls["main", "function_1"] == 1


def test_the_code_is_in_a_bundle_and_both_engines_follow_it(tmp_path):
    data, _ = record_compiler(tmp_path, "dump", "--region", "scenario")
    assert not tickwise("pack", data, "-o", tmp_path / "bundle").stderr.count("missing")
    assert jit_edges(tmp_path / "bundle") == expected_edges(renames=True)
    assert rows("branches", data, "--engine", "libipt") == rows("branches", data)
    assert rows("info", data)["missing_images"] == 0
    assert "movabs" in tickwise("annotate", "alpha", data).stdout


def test_a_summary_counts_it_too(tmp_path):
    data, native = record_compiler(tmp_path, "map", "--summary")
    calls = calls_by_name(data)
    assert calls.items() >= {**native, "alpha": 9, "beta <int>": 5, "patched": 7}.items()


def test_a_gap_names_the_flags_that_close_it(tmp_path):
    data, _ = record_compiler(tmp_path, "none", "--region", "scenario")
    done = tickwise("report", data)
    assert "[gap: JIT code]" in done.stdout and "node --perf-prof" in done.stderr


# As fixtures/recording/loop.S: a call of the function at 9, and a conditional branch back.
LOOP, RETURN = b"\xe8\x04\0\0\0\x75\xf9\x90\x90", b"\xc3"
DUMP = [perf.jit_load(500, perf.CODE, b"loop", LOOP, after=bytes(3)),
        perf.jit_load(600, 0x900000, b"first", RETURN, before=bytes(5)),
        perf.jit_move(700, 0x900000, perf.CODE + 9, 1),
        perf.jit_load(5000, perf.CODE + 9, b"second", RETURN)]


def by_perf(folder, dump):
    """The loop makes 3 calls before the function is replaced, and 4 afterwards."""
    path = saved(folder, dump, "jit-100.dump")
    return path, saved(folder, perf.as_file([
        perf.trace_info(), perf.comm(100, 100, "loop"), perf.mmap(100, "//anon"),
        perf.mmap(100, path, 400, inode=path.stat().st_ino, start=0x700000),
        perf.mmap(100, "//anon", 5500),  # as after mprotect
        perf.auxtrace(perf.loop_trace(3, 1000) + perf.loop_trace(4, 6000), 9000, tid=100)]))


def calls_by_name(*arguments):
    return {row["function"]: row["calls"] for row in rows("report", *arguments)}


@pytest.mark.parametrize("flags", [1, 0])
def test_a_recording_by_perf_uses_the_jitdump_that_it_names(tmp_path, flags):
    _, data = by_perf(tmp_path, perf.jitdump(*DUMP, flags=flags))
    assert calls_by_name(data).items() >= {"first": 3, "second": 4}.items()
    assert ("not the TSC's" in tickwise("report", data).stderr) == (not flags)


def test_its_jitdump_is_packed_or_given_with_images(tmp_path):
    dump, data = by_perf(tmp_path, perf.jitdump(*DUMP))
    tickwise("pack", data, "-o", tmp_path / "bundle")
    (tmp_path / "kept").mkdir()
    dump.rename(tmp_path / "kept" / dump.name)
    assert "jit-100.dump is missing" in tickwise("report", data, status=1).stderr
    for arguments in [tmp_path / "bundle"], [data, "--images", tmp_path / "kept"]:
        assert calls_by_name(*arguments)["second"] == 4


@pytest.mark.parametrize("tail, message", [
    (DUMP[3][:-1], None), (bytes(64), None), (struct.pack("<IIQ", 0, 8, 0), "is damaged"),
    (struct.pack("<IIQ", 0, 65 << 20, 0), "limit of 64 MiB")])
def test_a_jitdump_is_read_up_to_its_damage(tmp_path, tail, message):
    _, data = by_perf(tmp_path, perf.jitdump(*DUMP[:3], tail))
    assert calls_by_name(data)["first"] == 7
    warnings = tickwise("report", data).stderr
    assert message in warnings if message else "jit-100" not in warnings


def test_node_gives_the_exact_count_between_native_frames(tmp_path):
    data = tmp_path / "t.data"
    done = tickwise("run", "--source", "step", "--region", "node::Environment::CheckImmediate",
                    "-o", data, "--", require("node"), "--perf-prof", "--no-turbo-inlining",
                    "--interpreted-frames-native-stack", "--no-concurrent-recompilation",
                    FIXTURES / "jit" / "count.cjs", cwd=tmp_path)
    report = rows("report", data, "--strict")
    calls = {row["function"].split()[0]: row["calls"] for row in report
             if "count.cjs:" in row["function"]}
    assert calls == {"JS:main": 1, "JS:work": 100, "JS:leaf": int(done.stdout)}
    stacks = tickwise("export", data, "--to", "folded", "-o", "-").stdout.splitlines()
    deopt = [stack for stack in stacks if "Deoptimizer::New" in stack and "JS:leaf" in stack]
    expected = r".*CheckImmediate.*Execution::Call.*;JS:main [^;]*;JS:leaf "
    assert deopt and all(re.match(expected, stack) for stack in deopt)
