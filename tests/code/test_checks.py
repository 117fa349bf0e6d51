"""`checks`: each kind of check, at its line, as often as the disassembly implies."""

import re
from pathlib import Path

import pytest
from support import FIXTURES, build, record, rows, run, tickwise


def workload(folder, program, region="workload"):
    return record(folder / "checks.data", program, options=["--region", region])


def line_of(source, text):
    lines = (FIXTURES / "code" / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def summary(found):
    return {(row["kind"], Path(row["file"]).name, row["line"], row["executions"]) for row in found}


@pytest.fixture(scope="module")
def indexing(tmp_path_factory):
    program = build("code/indexing.rs", "-O", "-Coverflow-checks=on")
    return program, workload(tmp_path_factory.mktemp("indexing"), program)


def test_indexing_a_slice_checks_bounds_each_time(indexing):
    program, recording = indexing
    [found] = rows("checks", recording, "--function", "by_index")
    line = line_of("indexing.rs", "^= values")
    assert summary([found]) == {("bounds", "indexing.rs", line, 1000)}
    assert (found["function"], found["failures"]) == ("indexing::by_index", 0)

    # By objdump, the one branch that leaves the loop for a call follows a compare.
    [name] = re.findall(r"\S*by_index\S*", run("nm", program).stdout)
    code = re.findall(r"^ *(\w+):\t(\w+) *(\w*)",
                      run("objdump", f"--disassemble={name}", "--no-show-raw-insn", program).stdout,
                      re.M)
    last_return = max(int(address, 16) for address, what, _ in code if what == "ret")
    [(before, guard)] = [(before, this) for before, this in zip(code, code[1:])
                         if this[1].startswith("j") and int(this[2], 16) > last_return]
    assert (found["address"], before[1], found["instructions"]) == (f"0x{guard[0]}", "cmp", 2000)
    [total] = [row["instructions"] for row in rows("report", recording) if "by_index" in
               row["function"]]
    assert found["percent"] == pytest.approx(100 * 2000 / total, abs=0.001)


def test_the_iterator_version_has_no_checks(indexing):
    assert rows("checks", indexing[1], "--function", "by_iterator") == []
    assert "No checks ran" in tickwise("checks", indexing[1], "--function", "by_iterator").stdout


def named(kind):
    """Rust before 1.79 reports all but bounds through the one function that `panic!` uses."""
    minor = int(run("rustc", "--version").stdout.split(".")[1])
    return kind if kind == "bounds" or minor >= 79 else "panic"


def rust_kinds(*kinds):
    return {(named(kind), "indexing.rs", line_of("indexing.rs", f"// {kind}"), 7) for kind in kinds}


def test_checks_in_inlined_library_code_count_where_it_is_used(indexing):
    found = rows("checks", indexing[1], "--function", "each_kind")
    assert summary(found) == rust_kinds("bounds", "unwrap", "overflow", "division")
    assert all("index" in row["library"] for row in found if row["kind"] == "bounds")


def test_unoptimised_rust(tmp_path):
    found = rows("checks", workload(tmp_path, build("code/indexing.rs"), "each_kind"))
    assert sorted((row["kind"], row["executions"]) for row in found) == [
        (named(kind), 7) for kind in ("bounds", "division", "overflow", "unwrap")]
    assert summary(found) >= rust_kinds("overflow", "division")


@pytest.mark.parametrize("compiler, flags", [("g++", []), ("g++", ["-fno-plt"]),
                                             ("g++", ["-static"]), ("clang++", [])])
def test_assertions_and_the_stack_protector(compiler, flags, tmp_path):
    program = build("code/guards.cpp", "-O2", "-fstack-protector-strong", *flags, compiler=compiler)
    found = rows("checks", workload(tmp_path, program))
    assert {(row["kind"], row["function"].split("(")[0], row["executions"]) for row in found} == {
        ("assert", "halve", 10), ("assert", "element", 20), ("bounds", "careful", 10),
        ("stack-protector", "buffered", 10)}
    assert summary(found) > {
        (kind, "guards.cpp", line_of("guards.cpp", f"// {kind} {count}"), count)
        for kind, count in [("assert", 10), ("assert", 20), ("bounds", 10)]}


def test_a_check_that_fails_is_counted_even_without_debug_info(tmp_path):
    program = build("code/guards.cpp", "-O2", "-g0")
    tickwise("run", "--source", "step", "--region", "halve", "-o", tmp_path / "t.data", "--",
             program, "odd", status=128 + 6)
    done = tickwise("checks", tmp_path / "t.data")
    assert "failed" in done.stdout and "has no debug info" in done.stderr
    [found] = [row for row in rows("checks", tmp_path / "t.data") if row["function"] == "halve"]
    assert (found["file"], found["line"], found["executions"], found["failures"]) == (
        None, None, 1, 1)
