"""Times the decode benchmarks with both binaries, interleaved."""

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from bench.decode import workloads

from .recordings import Recordings

COMMANDS = ["info --jobs 1", "report --jobs 1", "report --jobs 2",
            "calls --all --max-depth 2 --jobs 1", "export --to perfetto -o /dev/null --jobs 1"]

Command = list[str | Path]


def cpu_seconds(command: Command, environment: dict[str, str]) -> float:
    """User and system time, which other load on the machine disturbs less than wall time."""
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return usage.ru_utime + usage.ru_stime


def instructions(command: Command, environment: dict[str, str]) -> int | None:
    """None where perf cannot count them, as in most virtual machines."""
    if not (perf := shutil.which("perf")):
        return None
    done = subprocess.run([perf, "stat", "-x,", "-e", "instructions:u", "--", *command],
                          env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          errors="replace")
    counts = [line.split(",")[0] for line in done.stderr.splitlines() if "instructions" in line]
    return sum(int(count) for count in counts if count.isdigit()) or None


def print_times(recordings: Recordings, new: Path, runs: int, patterns: list[str]) -> None:
    environment = recordings.old.environment()
    counting = instructions(["true"], environment) is not None
    print(f"CPU time: the median of {runs} runs, and the median and range of their ratios.\n\n"
          "| Trace | Command | Old | New | New/old | Range | Instructions, new/old |\n"
          "|---|---|--:|--:|--:|--:|--:|", flush=True)
    for workload in workloads.TITLES:
        for words in COMMANDS:
            if not all(pattern in f"{words} {workload}" for pattern in patterns):
                continue
            trace = recordings.benchmark(workload, "32M")
            commands: list[Command] = [[binary, *words.split(), trace]
                                       for binary in (recordings.old.tickwise, new)]
            times: list[list[float]] = [[], []]
            for turn in range(runs):
                for side in (turn % 2, 1 - turn % 2):  # neither always runs first
                    times[side].append(cpu_seconds(commands[side], environment))
            ratios = [after / before for before, after in zip(*times)]
            old, now = (counting and instructions(command, environment) for command in commands)
            print(f"| {workload} | `{words}` | {statistics.median(times[0]):.3f} s | "
                  f"{statistics.median(times[1]):.3f} s | {statistics.median(ratios):.2f} | "
                  f"{min(ratios):.2f}–{max(ratios):.2f} | "
                  f"{f'{now / old:.3f}' if old and now else 'no counter'} |", flush=True)
