"""Traces from real hardware, and from real programs."""

import statistics
from collections import Counter
from fractions import Fraction

import pytest
from encoder import encode, true_branches
from support import outside, record, rows, run, tickwise

from .walks import INDIRECT, PROGRAMS, STAMPED, agreed_branches

TSC_HZ = 3_696_000_000
CLOCK = ["--cpu", "6/85/4", "--mtc-period", 3, "--tsc-ratio", "308/2", "--nonturbo-ratio", 37,
         "--tsc-hz", TSC_HZ]
FIRST = "841a2b040095"
# Instructions, calls, returns and conditionals, as counted with libipt and with perf.
COUNTS = {FIRST: (59234, 232, 228, 15375), "f80d7df00b08": (59225, 232, 228, 15372),
          "05e316505beb": (8, 0, 0, 0), "409c4739d9d1": (6, 0, 0, 0)}


def imported(commit, folder):
    source, output = outside(f"dynamorio/{commit}"), folder / "real.data"
    clock = [] if commit == "f80d7df00b08" else CLOCK  # its settings were not published
    tickwise("import", "--raw", source / "pt.bin", "--image", source / "hello", *clock,
             "-o", output)
    return output


@pytest.mark.parametrize("commit", COUNTS)
def test_dynamorio_counts_are_exact(commit, tmp_path):
    recording = imported(commit, tmp_path)
    kinds = Counter(branch.kind for branch in agreed_branches(recording))
    info = rows("info", recording, "--strict")
    assert (info["instructions"], info["calls"], info["returns"],
            kinds["taken"] + kinds["not-taken"]) == COUNTS[commit]
    assert (kinds["call"], kinds["return"], kinds["gap"]) == (*COUNTS[commit][1:3], 0)


def test_dynamorio_timeline_reaches_main(tmp_path):
    spans = rows("calls", imported(FIRST, tmp_path))
    depths = {span["function"]: span["depth"] for span in spans}
    assert [depths[name] for name in ("_start", "__libc_start_main", "main")] == [0, 1, 2]
    assert all(span["unit"] == "ns" and 0 <= span["duration_min"] <= span["duration"]
               <= span["duration_max"] for span in spans)


def test_stamped_times_are_close_to_libipts(tmp_path):
    recording = imported(FIRST, tmp_path)
    ticks = run(PROGRAMS / "ticks", outside(f"dynamorio/{FIRST}/pt.bin")).stdout.split()
    ours = [branch for branch in agreed_branches(recording)
            if branch.kind in ("taken", "not-taken", "return") or branch.flags & INDIRECT]
    assert len(ours) == len(ticks)
    # Both count from the first stamp here, since a rounded TSC rate shifts all of ours alike.
    differences = [abs(float(Fraction((int(tsc) - int(ticks[0])) * 10**9, TSC_HZ))
                       - (branch.time - ours[0].time) / 1000)
                   for branch, tsc in zip(ours, ticks) if branch.flags & STAMPED]
    assert len(differences) > 3000
    assert statistics.median(differences) < 2 and max(differences) < 10


@pytest.mark.parametrize("name", ["perf.data.intel_pt-4.14", "perf.data.piped.intel_pt-4.14"])
def test_quipper_files_have_only_missing_images_to_report(name):
    recording = outside(f"quipper/{name}")
    # The first instruction faults before it runs, which takes no image to see.
    kinds = [branch.kind for branch in agreed_branches(recording)]
    assert kinds == ["resume", "interrupt", "resume", "gap"]
    info = rows("info", recording)
    assert (info["threads"], info["gaps"], info["errors"]) == (1, 1, 0)
    assert 500_000 < info["covered"] < info["elapsed"]


@pytest.mark.parametrize("name", ["ls", "ping", "sleep"])
def test_simple_pt_traces_hold_no_packet_that_we_refuse(name, tmp_path):
    (tmp_path / "code").write_bytes(b"\x90")
    tickwise("import", "--raw", outside(f"simple-pt/{name}/ptout.3"), "--cpu", "6/94/3",
             "--image", f"{tmp_path / 'code'}:0:1:0x1000", "--mtc-period", 3,
             "--tsc-ratio", "292/2", "--nonturbo-ratio", 35, "--tsc-hz", 3_504_000_000,
             "-o", tmp_path / "real.data")
    assert agreed_branches(tmp_path / "real.data")
    assert rows("info", tmp_path / "real.data")["errors"] == 0


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    """The dynamic linker and the C library, from start to exit."""
    return record(tmp_path_factory.mktemp("step") / "step.data", "/bin/true", options=["--full"])


def test_engines_agree_on_a_stepped_program(stepped):
    assert sum(branch.instructions for branch in agreed_branches(stepped)) > 50_000


def test_true_times_of_a_real_program_lie_within_bounds(stepped, tmp_path):
    timed = encode(stepped, tmp_path / "timed.data", "--noise", 0.8, "--psb", "1K",
                   "--frequency-changes", 0.001, "--truth", tmp_path / "truth.csv")
    agreed_branches(timed)
    ours, truth = rows("branches", timed), true_branches(tmp_path / "truth.csv", timed)
    assert [row["kind"] for row in ours] == [row["kind"] for row in truth]
    assert all(row["time_min"] <= true["time"] <= row["time_max"]
               for row, true in zip(ours, truth))
    errors = run("perf", "script", "-i", timed, "--itrace=e", "-F", "event").stdout
    assert "error" not in errors
