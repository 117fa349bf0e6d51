#!/usr/bin/env python3
"""Counts the calls that are paired with the right return, in simulated traces with overflows.

The test encoder plays a real program's run once without loss, which gives each call's true return,
and then with the overflows of each kind of core. Its clock has no noise here, so a branch is known
in every playing by its true time."""

import argparse
import csv
import io
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "decode"))
from workloads import TITLES, output_of, stepped  # noqa: E402

SEEDS = 5
GHZ = 3


class Branch(NamedTuple):
    kind: str  # "call", "return" or "gap"
    cycle: int  # its true time, from the first branch of the run


def play(build: Path, recording: Path, output: Path, *options: str) -> list[Branch]:
    """Writes a simulated trace, and gives the calls, returns and gaps that it holds."""
    truth = output.with_suffix(".csv")
    output_of([build / "tests" / "encoder" / "encode", "--noretcomp", "--ghz", str(GHZ),
               "--truth", truth, *options, recording, output])
    with truth.open() as file:
        rows = csv.reader(file)
        kind, time = map(next(rows).index, ("kind", "time"))
        first = float(next(rows)[time])
        return [Branch(row[kind], round((float(row[time]) - first) * GHZ))
                for row in rows if row[kind] in ("call", "return", "gap")]


def true_calls(whole: list[Branch]) -> list[tuple[int, int]]:
    """The cycle of each call and of its return. The workloads have no longjmp and no exception."""
    calls, stack = [], []
    for kind, cycle in whole:
        if kind == "call":
            stack.append(cycle)
        elif kind == "return" and stack:
            calls.append((stack.pop(), cycle))
    return calls


def table(build: Path, trace: Path, *command: str) -> csv.DictReader:
    done = subprocess.run([build / "tickwise", *command, "--format", "csv", trace], check=True,
                          capture_output=True, text=True)  # stderr only warns of the gaps
    return csv.DictReader(io.StringIO(done.stdout))


def decoded_calls(build: Path, trace: Path) -> set[tuple[str, str]]:
    """When each whole call starts and ends, with its tail calls, as `calls` prints those times."""
    calls = set()
    starts: dict[str, str | None] = {}  # by depth
    for span in table(build, trace, "calls", "--all"):
        if span["function"].startswith("["):
            continue
        if "tail" not in span["flags"]:
            starts[span["depth"]] = None if "cut-start" in span["flags"] else span["start"]
        start = starts.get(span["depth"])
        if start and "cut-end" not in span["flags"]:
            calls.add((start, span["end"]))
    return calls


def judge(build: Path, trace: Path, traced: list[Branch],
          truth: list[tuple[int, int]]) -> Counter[tuple[bool, bool]]:
    """Counts the calls that were traced at both ends: by whether they hold a gap, and are right."""
    times = (row["time"] for row in table(build, trace, "branches")
             if row["kind"] in ("call", "return"))
    seen, gaps = {}, 0  # by cycle: a branch's decoded time, and the number of gaps before it
    for kind, cycle in traced:
        if kind == "gap":
            gaps += 1
        else:
            seen[cycle] = next(times), gaps
    if next(times, None):
        sys.exit("more calls and returns were decoded than were traced")
    decoded = decoded_calls(build, trace)
    ends = ((seen[call], seen[end]) for call, end in truth if call in seen and end in seen)
    return Counter((gaps_before != gaps_after, (start, end) in decoded)
                   for (start, gaps_before), (end, gaps_after) in ends)


def share(right: int, wrong: int) -> str:
    return f"{right / (right + wrong):.3%} of {right + wrong:,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    print("| Workload | Overflows as on a | All such calls | Those that hold a gap |")
    print("|---|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = folder  # for the image cache
        os.environ["LD_BIND_NOW"] = "1"  # a lazily bound call is two rows: resolver and function
        trace = Path(folder) / "pt.data"
        for name in ("library", "compiler"):
            recording = stepped(build / "tickwise", Path(folder), name)
            truth = true_calls(play(build, recording, trace))
            for core in "pe":
                counts: Counter[tuple[bool, bool]] = Counter()
                for seed in range(SEEDS):
                    traced = play(build, recording, trace, "--core", core, "--seed", str(seed))
                    counts += judge(build, trace, traced, truth)
                right, wrong = (counts[False, ok] + counts[True, ok] for ok in (True, False))
                print(f"| {TITLES[name]} | {core.upper()}-core | {share(right, wrong)} "
                      f"| {share(counts[True, True], counts[True, False])} |", flush=True)


if __name__ == "__main__":
    main()
