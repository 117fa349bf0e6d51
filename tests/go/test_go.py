"""Go programs: names, lines and inlining from their own tables, stacks, triggers and checks.

TICKWISE_GO names another `go` than the one on the PATH."""

import hashlib
import os
import re
from collections import Counter

import pytest

from support import CACHE, FIXTURES, PROGRAMS, record, require, rows, run, tickwise

STRIPPED = "-ldflags=-s -w"
ONE_THREAD = {"GOMAXPROCS": "1"}


def go(*arguments, **options):
    return run(require(os.environ.get("TICKWISE_GO", "go")), *arguments, timeout=600, **options,
               env={**os.environ, "GOCACHE": str(CACHE / "go"), "CC": "gcc", "CGO_ENABLED": "1"})


def build(name, *flags):
    source = FIXTURES / "go" / f"{name}.go"
    digest = hashlib.sha256(repr((go("version").stdout, flags, source.read_text())).encode())
    program = PROGRAMS / digest.hexdigest()[:16] / name
    if not program.exists():
        go("build", "-o", program, *flags, source)
    return program


def scene(folder, *names, options=(), environment=(), flags=(STRIPPED,)):
    return record(folder / "t.data", build("scenes", *flags), *names, options=options,
                  env={**os.environ, **dict(environment)})


def counts(data, *options):
    return {row["function"]: row["calls"] for row in rows("report", data, *options)}


def stacks(data):
    """Each stack that ran, as the program's own functions."""
    lines = tickwise("export", data, "--to", "folded", "-o", "-").stdout.splitlines()
    return {" ".join(re.findall(r"(?:^|;)main\.([\w(*).]+)", line)) for line in lines}


def line_of(text):
    lines = (FIXTURES / "go" / "scenes.go").read_text().splitlines()
    return 1 + next(index for index, line in enumerate(lines) if text in line)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """With no signals, so that little but the scenes switches goroutines."""
    return scene(tmp_path_factory.mktemp("go"), "grow", "switch", "panic",
                 environment={**ONE_THREAD, "GODEBUG": "asyncpreemptoff=1"})


def test_a_call_counts_once_and_stays_whole_when_its_stack_grows(calm):
    found = counts(calm)
    assert found["runtime.copystack"] >= 5 * 2
    assert (found["main.handle"], found["main.descend"]) == (5, 5 * 101)
    assert found["main.leaf"] == 5 + 20 * 3 + 3
    calls = [row for row in rows("calls", calm, "--function", "handle")
             if row["function"] == "main.handle"]
    assert any(not row["flags"] for row in calls)


def test_each_goroutine_keeps_its_own_stack(calm):
    own = {re.sub(r"scene\.\w+ ", "", stack) for stack in stacks(calm)
           if "red" in stack or "blue" in stack}
    paths = ["red redWork redStep receive", "red redWork redStep leaf",
             "blue blueStep receive", "blue blueStep leaf"]
    assert own >= set(paths)
    assert all(any(path.startswith(stack) for path in paths) for stack in own), own
    found = counts(calm)
    assert found["main.receive"] in range(2 * 20, 2 * 21 + 1) and found["main.red"] == 1


def test_a_panic_unwinds_to_the_function_that_recovers(calm):
    found = counts(calm)
    assert (found["main.survive"], found["runtime.recovery"]) == (5 * 3, 5 * 2)
    # A switch of goroutines may cut a few of them first.
    assert sum(row["function"] == "main.(*table).sum" and "unwound" in row["flags"]
               for row in rows("calls", calm, "--function", "survive")) in range(5, 5 * 2 + 1)
    assert not [stack for stack in stacks(calm) if re.search(r"sum .*(sum|leaf|survive )", stack)]


def test_inlined_calls_and_bounds_checks_of_a_stripped_program(calm):
    found = counts(calm, "--inline", "--function", "table.sum")
    # With a nil table, the first instruction of these may be the one that faults.
    assert {found["main.twice"], found["main.(*table).at"]} <= {5 * 21, 5 * 22}
    check, = [row for row in rows("checks", calm, "--function", "(*table).sum")
              if row["function"].startswith("main.(*table)")]
    assert (check["kind"], check["line"], check["executions"], check["failures"]) == (
        "bounds", line_of("the bounds check"), 5 * (10 + 11), 5)


def test_lines_agree_with_go_tool_addr2line(calm):
    listed = [row for function in ("main.scene", "main.(*table).sum", "runtime.copystack")
              for row in rows("annotate", function, calm) if row["line"]]
    answer = go("tool", "addr2line", build("scenes", STRIPPED),
                input="".join(f"{row['address']}\n" for row in listed)).stdout.splitlines()
    assert len(listed) > 100
    assert [f"{row['file']}:{row['line']}" for row in listed] == answer[1::2]


def test_a_preemption_signal_is_a_call_from_the_loop(tmp_path):
    data = scene(tmp_path, "preempt", environment=ONE_THREAD)
    found = counts(data)
    assert (found["main.spin"], found["main.release"], found["main.leaf"]) == (1, 1, 2)
    assert counts(data, "--function", "spin")["runtime.asyncPreempt"] >= 1
    assert {stack for stack in stacks(data) if "leaf" in stack} == {
        "main scene leaf", "main scene spin leaf"}


def test_c_calls_back_into_go(tmp_path):
    data = record(tmp_path / "t.data", build("callback", "-ldflags=-w"))
    found = counts(data)
    assert (found["in_c"], found["main.inGo"], found["main.descend"]) == (2, 7, 7 * 40)
    assert counts(data, "--function", "in_c")["main.descend"] == 7 * 40


@pytest.mark.parametrize("option", ["--trigger", "--region", "--trigger-entry"])
def test_each_call_fires_once_although_its_stack_moves(tmp_path, option):
    data = scene(tmp_path, "grow", options=[option, "handle", "--max-snapshots", "20"])
    fired = [row for row in rows("snapshots", data) if row["function"]]
    assert [(int(str(row["arg0"]), 0), int(str(row["arg1"]), 0)) for row in fired] == [
        (index, 100) for index in range(5)]
    if option == "--region":
        assert counts(data)["main.descend"] == 5 * 101


def test_a_trigger_that_blocks_fires_for_its_own_goroutine(tmp_path):
    data = scene(tmp_path, "switch", options=["--trigger", "receive", "--max-snapshots", "100"])
    returned = [int(str(row["ret"]), 0) for row in rows("snapshots", data) if row["function"]]
    assert Counter(returned) == Counter([*range(20), *range(1, 21)])


def test_a_line_is_a_trigger(tmp_path):
    line = f"scenes.go:{line_of('go release()')}"
    data = scene(tmp_path, "preempt", options=["--trigger-entry", line])
    assert [row["reason"] for row in rows("snapshots", data)] == ["entry"]


def test_probes_refuse_at_once_and_name_step(tmp_path):
    done = tickwise("run", "--source", "probe", "-o", tmp_path / "t.data", "--",
                    build("scenes", STRIPPED), status=125)
    assert "--source step" in done.stderr and not list(tmp_path.iterdir())
