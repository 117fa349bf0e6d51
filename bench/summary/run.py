#!/usr/bin/env python3
"""Measures --summary: what it adds to each call, and its counts, file and memory in a long run.

    bench/summary/run.py BUILD [cost|billion ...]

The targets are at most 20% more per call than with a ring, given a spare core; and for a billion
calls, exact counts, a file under 5 MB and under 100 MB of memory."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 3
CALLS = 10_000_000
BILLION = 1_000_000_000
SOURCES = {"`probe`": ["--source", "probe"],
           "`probe --timing light`": ["--source", "probe", "--timing", "light"],
           "`step`": ["--source", "step"]}


def cpu_times(tickwise: Path, options: list[str], calls: int) -> tuple[float, float]:
    """In seconds: the program's own, and that of tickwise."""
    before = os.times()
    own = float(subprocess.run([tickwise, "run", *options, "./calls", str(calls), "1"], check=True,
                               capture_output=True, text=True).stdout)
    after = os.times()
    return own, sum(after[2:4]) - sum(before[2:4]) - own


def cost(tickwise: Path) -> None:
    """With a spare core, the program waits only if tickwise needs longer for each call."""
    print("| CPU time per call | Program, ring | Program, `--summary` | tickwise, `--summary` "
          "| More, with a spare core | At most 20% |\n|---|--:|--:|--:|--:|---|")
    for name, source in SOURCES.items():
        _, startup = cpu_times(tickwise, [*source, "--summary"], 4)
        rounds = [(cpu_times(tickwise, [*source, "--buffer", "4M"], CALLS)[0],
                   *cpu_times(tickwise, [*source, "--summary"], CALLS)) for _ in range(ROUNDS)]
        ring, program, decoder = (float(statistics.median(times)) for times in zip(*rounds))
        decoder -= startup
        more = max(program, decoder) / ring - 1
        cells = " | ".join(f"{time / CALLS * 1e9:.1f} ns" for time in (ring, program, decoder))
        print(f"| {name} | {cells} | {more:+.0%} | {'yes' if more <= 0.2 else 'no'} |", flush=True)
    print()


def billion(tickwise: Path) -> None:
    """The memory is the largest resident set of tickwise or any of its children."""
    print("| A billion calls | Counts | File | Memory | Targets met |\n|---|---|--:|--:|---|")
    for name in ("`probe --timing light`", "`step`"):
        recorder = subprocess.Popen(
            [tickwise, "run", *SOURCES[name], "--summary", "./calls", str(BILLION), "1"],
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(recorder.pid, 0)
        recorder.returncode = status
        profile = json.loads(subprocess.check_output([tickwise, "report", "--format", "json"]))
        calls = {row["function"]: row["calls"] for row in profile if not row["partial"]}
        exact = not status and (calls.get("branch"), calls.get("leaf")) == (BILLION // 4,
                                                                            BILLION // 4 * 3)
        size, memory = os.path.getsize("tickwise.data"), usage.ru_maxrss * 1024
        met = exact and size < 5e6 and memory < 100e6
        print(f"| {name} | {'exact' if exact else 'wrong'} | {size / 1e3:.0f} kB "
              f"| {memory / 1e6:.0f} MB | {'yes' if met else 'no'} |", flush=True)
    print()


def main() -> None:
    tickwise = Path(sys.argv[1]).resolve() / "tickwise"
    source = Path(__file__).with_name("calls.c").resolve()
    parts = {"cost": cost, "billion": billion}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["HOME"] = folder
        subprocess.run(["gcc", "-g", "-O2", source, "-o", "calls"], check=True)
        for name in sys.argv[2:] or parts:
            parts[name](tickwise)


if __name__ == "__main__":
    main()
