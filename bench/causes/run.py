#!/usr/bin/env python3
"""Counts how often `explain` puts a planted cause first, while other work keeps every CPU busy.

    bench/causes/run.py BUILD [RUNS]

The target is 19 of 20 runs (RUNS) for each cause of fixtures/causes/planted.json. Each run keeps
only the slowest call, so it also fails if the wrong call is caught. It also measures what
recording adds to a page fault."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures/causes"
TARGET = 0.95


def first_cause(tickwise: Path, folder: str, cause: str, case: dict[str, Any]) -> dict[str, Any]:
    def run(*words: str) -> str:
        return subprocess.run([tickwise, *words], cwd=folder, check=True, capture_output=True,
                              text=True).stdout

    run("run", "--source", "probe", "--trigger", "handle", "--slowest", "1", *case["options"],
        *case.get("events", []), "--", "./planted", cause)
    causes = json.loads(run("explain", "handle", "--format", "json", *case["options"]))
    return causes[0] if causes else {}


def measure(tickwise: Path, folder: str, runs: int) -> bool:
    met = True
    print("| Cause | Options | First in |\n|---|---|--:|")
    for cause, case in json.loads((FIXTURES / "planted.json").read_text()).items():
        right = 0
        for _ in range(runs):
            first = first_cause(tickwise, folder, cause, case)
            if all(first.get(field) == value for field, value in case["first"].items()):
                right += 1
            else:
                print(f"{cause}: {first.get('text')}", file=sys.stderr)
        met &= right >= TARGET * runs
        options = " ".join(case["options"] + case.get("events", []))
        print(f"| {cause} | {f'`{options}`' if options else ''} | {right} of {runs}"
              f"{'' if right >= TARGET * runs else ' (missed)'} |", flush=True)
    return met


def measure_cost(tickwise: Path, folder: str) -> None:
    subprocess.run(["gcc", "-O2", Path(__file__).with_name("faults.c").resolve(), "-o", "faults"],
                   cwd=folder, check=True)
    commands: list[list[Any]] = [["./faults"], [tickwise, "run", "--source", "probe", "./faults"]]
    rounds = [[float(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)
               for command in commands] for _ in range(7)]
    plain, traced = (statistics.median(times) for times in zip(*rounds))
    print(f"A page fault takes {plain:.0f} ns of CPU time, and {traced:.0f} ns while it is "
          f"recorded ({traced / plain:.2f}×).\n")


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 20
    # Not in /tmp, which may be a tmpfs, where fdatasync has nothing to do.
    with tempfile.TemporaryDirectory(dir=build) as folder:
        subprocess.run(["gcc", "-g", "-O2", "-pthread", FIXTURES / "planted.c", "-o", "planted"],
                       cwd=folder, check=True)
        measure_cost(build / "tickwise", folder)
        others = [subprocess.Popen(["sh", "-c", "while :; do :; done"])
                  for _ in os.sched_getaffinity(0)]
        try:
            met = measure(build / "tickwise", folder, runs)
        finally:
            for other in others:
                other.kill()
                other.wait()
    print(f"\nThe target is {'met' if met else 'missed'}.")


if __name__ == "__main__":
    main()
