#!/usr/bin/env python3
"""Times programs under `step` beside their native runs and callgrind's, and checks their output.

A CPU time is that of all processes: the program, tickwise and the guardian."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from programs import HERE, Command, compiled, compiler, sqlite

CLOCKS = {"wall": "Wall clock", "cpu": "CPU time"}
# Each row's numerator, its denominator, and the target for their geometric mean.
RATIOS = {
    "Into a ring, against native (at most 4×)": ("ring", "native", 4),
    "callgrind, against a ring (at least 10×)": ("callgrind", "ring", -10),
    "callgrind, against `--full` (at least 5×)": ("callgrind", "full", -5),
    "`--full`, against native": ("full", "native", 0),
}


@dataclass
class Cost:
    wall: float
    cpu: float
    output: bytes


def cost_of(command: Command) -> Cost:
    def cpu_time() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall, cpu = time.perf_counter(), cpu_time()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode or b"--max-size" in done.stderr:
        sys.exit(f"{command} failed or was cut short: {done.stderr.decode()}")
    return Cost(time.perf_counter() - wall, cpu_time() - cpu, done.stdout)


def measure(tools: dict[str, Command], command: Command, recording: Path,
            runs: int) -> dict[str, Cost]:
    """Gives medians. callgrind runs once, as it takes a minute."""
    costs: dict[str, list[Cost]] = {name: [] for name in tools}
    for turn in range(runs):
        for name, prefix in tools.items():
            if name != "callgrind" or turn == runs // 2:
                costs[name].append(cost_of([*prefix, *command]))
                recording.unlink(missing_ok=True)
                print(f"{Path(command[0]).name}, {name}: {costs[name][-1].wall:.2f} s, "
                      f"{costs[name][-1].cpu:.2f} s of CPU time", file=sys.stderr)
    if len({cost.output for each in costs.values() for cost in each}) != 1:
        sys.exit(f"the output of {command} differs between tools")
    return {name: Cost(statistics.median(cost.wall for cost in each),
                       statistics.median(cost.cpu for cost in each), b"")
            for name, each in costs.items()}


def print_table(clock: str, columns: dict[str, dict[str, Cost]]) -> None:
    print(f"\n| {CLOCKS[clock]} | {' | '.join(columns)} | Geometric mean |")
    print("|---|" + "--:|" * (len(columns) + 1))
    natives = [f"{getattr(costs['native'], clock):.2f} s" for costs in columns.values()]
    print(f"| Native | {' | '.join(natives)} | |")
    for title, (above, below, target) in RATIOS.items():
        ratios = [getattr(costs[above], clock) / getattr(costs[below], clock)
                  for costs in columns.values() if above in costs]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            missed = mean > target if target > 0 else mean < -target
            print(f"| {title} | {' | '.join(f'{ratio:.1f}×' for ratio in ratios)} | "
                  f"{mean:.1f}×{' (missed)' if missed else ''} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-callgrind", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.build) as name:
        scratch = Path(name).resolve()
        os.environ["HOME"] = str(scratch)  # for the image cache
        recording = scratch / "recording"
        step: Command = [arguments.build / "tickwise", "run", "--source", "step", "-o", recording]
        tools: dict[str, Command] = {
            "native": [],
            "ring": [*step, "--buffer", "4M", "--"],
            "full": [*step, "--full", "--max-size", "64G", "--"],
        }
        if not arguments.no_callgrind:
            tools["callgrind"] = ["valgrind", "--tool=callgrind",
                                  f"--callgrind-out-file={recording}"]
        commands: dict[str, Command] = {
            "SQLite": sqlite(300_000),
            "zlib": [compiled(scratch, "deflate", "-lz"), "40960"],
            "C++ compile": compiler(HERE / "compiled.cpp"),
            "Calls": [compiled(scratch, "calls"), "42"],
        }
        columns = {title: measure(tools, command, recording, arguments.runs)
                   for title, command in commands.items()}
        for clock in CLOCKS:
            print_table(clock, columns)
        startup = statistics.median(cost_of([*step, "/bin/true"]).wall for _ in range(9))
        print(f"\n`/bin/true` takes {startup:.3f} s (target 0.5 s).")


if __name__ == "__main__":
    main()
