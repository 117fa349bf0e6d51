#!/usr/bin/env python3
"""Times ten million calls on their way into pandas, beside `report` of the same file.

Each is the CPU time, with one job, from opening the file to having the table. Python and pandas are
already loaded. The ways take turns, and the medians are compared."""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "decode"))
from workloads import encode, long_trace, output_of  # noqa: E402

CALLS = 10_000_000
TARGET = 3
FEW = ("function", "start", "duration", "flags")


def make_trace(build: Path, output: Path) -> Path:
    """SQLite as `pt` records it, repeated until it has enough calls."""
    cache = build / "bench" / "decode" / "workloads"
    cache.mkdir(parents=True, exist_ok=True)
    os.environ["HOME"] = str(cache)  # for the image cache
    stepped = long_trace(build / "tickwise", cache, "library")
    info = json.loads(output_of([build / "tickwise", "info", "--format", "json", stepped]))
    return encode(build / "tests" / "encoder" / "encode", stepped, output, "--noretcomp",
                  "--core", "p", "--repeat", str(-(-CALLS // info["calls"])))


def measure(build: Path, path: Path, runs: int) -> None:
    sys.path.insert(0, str(build / "python"))
    tickwise, pandas = map(importlib.import_module, ("tickwise", "pandas"))
    warnings.simplefilter("ignore", tickwise.RecordingWarning)

    def columns(*fields: str) -> Any:
        with tickwise.open(path, jobs=1) as recording:
            return recording.calls().columns(*fields)

    ways: dict[str, Callable[[], Any]] = {
        "`tickwise report`": lambda: subprocess.run(
            [build / "tickwise", "report", "--jobs", "1", path], check=True, capture_output=True),
        "`columns().to_pandas()`": lambda: columns().to_pandas(),
        f"The same, of {len(FEW)} fields": lambda: columns(*FEW).to_pandas(),
        "`pandas.DataFrame(columns())`, which copies": lambda: pandas.DataFrame(columns()),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(runs):
        for name, way in ways.items():
            start = sum(os.times()[:4])
            table = way()
            times[name].append(sum(os.times()[:4]) - start)
            rows = len(table) if isinstance(table, pandas.DataFrame) else 0
            del table
    print(f"| {rows:,} calls | CPU time | Against `report` (target {TARGET}×) |")
    print("|---|--:|--:|")
    report = statistics.median(times["`tickwise report`"])
    for name, taken in times.items():
        ratio = statistics.median(taken) / report
        print(f"| {name} | {ratio * report:.2f} s | {ratio:.1f}×{' (missed)' * (ratio > TARGET)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--trace", type=Path, help="read this recording instead")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        measure(build, arguments.trace or make_trace(build, Path(scratch) / "calls.data"),
                arguments.runs)


if __name__ == "__main__":
    main()
