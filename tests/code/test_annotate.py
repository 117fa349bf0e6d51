"""`annotate`: counts against callgrind, and times against a simulated clock."""

import os
import re
import shutil
from collections import Counter

import pytest
from support.callgrind import callgrind
from encoder import encode
from support import FIXTURES, build, record, rows, run, tickwise


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    program = build("code/machine.c", "-O2")
    folder = tmp_path_factory.mktemp("machine")
    return program, record(folder / "step.data", program, options=["--region", "interpret"])


def address(row):
    return int(row["address"], 16)


def test_counts_are_callgrind_s(machine, tmp_path):
    program, recording = machine
    counts = callgrind(tmp_path / "out", program)
    listed = rows("annotate", "interpret", recording)
    assert {row["executions"] for row in listed} >= {0, 2, 4, 150, 900}
    assert [row["executions"] for row in listed] == [
        counts.executions[str(program), address(row)] for row in listed]
    assert sum(row["executions"] for row in listed) == next(
        row["instructions"] for row in rows("report", recording) if row["function"] == "interpret")
    # callgrind takes a jump to the cold part for a call.
    taken = counts.taken + Counter(
        {source: count for (source, _), count in counts.calls.items()})
    conditionals = [row for row in listed if row["taken"] is not None]
    assert len(conditionals) > 3
    assert [row["taken"] for row in conditionals] == [
        taken[str(program), address(row)] for row in conditionals]


def test_indirect_branches_list_their_targets(machine):
    jump, call = (row["targets"] for row in rows("annotate", "interpret", machine[1])
                  if row["targets"])
    assert [target.split("=")[1] for target in jump.split("|")] == ["150"] * 5
    assert call == "twice=100|halve=50"


def test_text_interleaves_source_and_folds_what_did_not_run(machine):
    text = tickwise("annotate", "interpret", machine[1]).stdout
    assert "value += 17;" in text and "→ twice ×100" in text and "<recover>" in text
    assert "did not run" in text and "fprintf" not in text and " ns" not in text
    text = tickwise("annotate", "interpret", machine[1], "--all", "--syntax", "intel").stdout
    assert "did not run" not in text and "<fprintf@plt>" in text and "qword ptr" in text


def test_an_inlined_function_is_listed_inside_its_caller(machine):
    listed = rows("annotate", "scramble", machine[1])
    assert {(row["function"], row["inlined"], row["executions"]) for row in listed} == {
        ("interpret", "scramble", 150)}


def test_choices_narrow_the_counts(machine):
    def loop_count(*options):
        return max(row["executions"] for row in rows("annotate", "interpret", machine[1], *options))

    assert (loop_count("--snapshot", 2), loop_count("--call", "slowest")) == (360, 540)
    first = rows("annotate", "twice", machine[1], "--call", "slowest")
    assert {row["executions"] for row in first} == {1}
    assert "no instruction of main ran" in tickwise("annotate", "main", machine[1], status=1).stderr


def test_cycles_and_bounds_follow_the_simulated_clock(machine, tmp_path):
    timed = encode(machine[1], tmp_path / "timed.data", "--noretcomp", "--cpi", 2)
    listed = rows("annotate", "interpret", timed)
    for first in (row for row in listed if row["address"] == row["block"]):
        instructions = sum(row["executions"] for row in listed if row["block"] == first["block"])
        assert first["time_min"] <= instructions * 2 / 3 <= first["time_max"]
        assert first["stalls"] == 0
        if instructions > 100:
            assert first["cycles"] == pytest.approx(2 * instructions, rel=0.05)
            assert first["ipc"] == pytest.approx(0.5, rel=0.05)


def test_a_stall_is_marked_with_the_loads_in_it(machine, tmp_path):
    listed = rows("annotate", "interpret", machine[1])
    [call] = [row for row in listed if (row["targets"] or "").startswith("twice")]
    assert call["loads"] == 1
    timed = encode(machine[1], tmp_path / "timed.data", "--noretcomp", "--stall",
                   f"{call['address']},100ns")
    blocks = [row for row in rows("annotate", "interpret", timed) if row["stalls"]]
    assert [(row["block"], row["stalls"]) for row in blocks] == [(call["block"], 150)]
    assert blocks[0]["stall_time"] == pytest.approx(150 * 100, rel=0.1)
    text = tickwise("annotate", "interpret", timed).stdout
    [marked] = [line for line in text.splitlines() if " load  " in line]
    assert call["address"] in marked and "stall ×150" in text and "cache" not in text


def test_odd_code_is_still_listed(tmp_path):
    recording = record(tmp_path / "odd.data", build("code/odd.S", "-static", "-nostdlib"))
    listed = [(row["executions"], row["instruction"]) for row in
              rows("annotate", "_start", recording)]
    assert [count for count, text in listed if "incl" in text] == [0, 1]
    assert any(text.startswith("vpcmpub") or text.startswith("vpcmpequb") for _, text in listed)
    assert sum(count for count, _ in listed) == rows("info", recording)["instructions"]


def test_source_files_may_have_moved_or_changed(tmp_path):
    source = tmp_path / "old" / "=machine.c"
    source.parent.mkdir()
    source.write_bytes((FIXTURES / "code/machine.c").read_bytes()
                       .replace(b"value * 2;", b"value * 2; // \x1b[2J").replace(b"\n", b"\r\n"))
    run("gcc", "-g", "-O2", source, "-o", tmp_path / "machine")
    recording = record(tmp_path / "t.data", tmp_path / "machine",
                       options=["--region", "twice", "--max-snapshots", 1])
    done = tickwise("annotate", "twice", recording)
    assert "return value * 2; // \\x1b[2J\n" in done.stdout and done.stderr == ""
    shutil.move(source.parent, tmp_path / "new")
    assert "value * 2" not in tickwise("annotate", "twice", recording).stdout
    os.utime(tmp_path / "new" / source.name, (0, 2 ** 33))
    done = tickwise("annotate", "twice", recording, "--sources", tmp_path / "new")
    assert "value * 2" in done.stdout and "changed after the recording" in done.stderr


def test_32_bit_code(tmp_path):
    program = build("code/machine.c", "-O2", "-m32", "-static")
    [start] = re.findall(r"^(\w+) t twice$", run("nm", program).stdout, re.M)
    # A PSB, MODE.Exec for 32 bits, a FUP at the function, PSBEND, and TIP.PGD at its return.
    (tmp_path / "pt.bin").write_bytes(b"\x02\x82" * 8 + b"\x99\x02\x5d" +
                                      int(start, 16).to_bytes(4, "little") + b"\x02\x23\x21\0\0")
    tickwise("import", "--raw", tmp_path / "pt.bin", "--image", program, "-o", tmp_path / "t.data")
    listed = rows("annotate", "twice", tmp_path / "t.data")
    assert "4(%esp)" in listed[0]["instruction"] and {row["executions"] for row in listed} == {1}


def test_probes_have_no_branches_and_say_what_does(machine, tmp_path):
    recording = record(tmp_path / "t.data", machine[0], source="probe")
    for command in (["annotate", "interpret"], ["checks"]):
        assert "step" in tickwise(*command, recording, status=1).stderr
