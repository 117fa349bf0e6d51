#!/usr/bin/env python3
"""Times the analyses beside `report`, and text beside CSV, on the decode benchmarks' traces.

Times are CPU times with one job. The commands take turns, and the shortest times are compared."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "decode"))
from workloads import TITLES, Command, encode, long_trace, output_of  # noqa: E402

# Each row's command, its peer, and the most that their ratio should be.
ROWS = [("graph", "report", 3), ("latency of the most called", "report", 3),
        ("explain of the most called", "report", 3), ("latency of the longest", "report", 3),
        ("explain of the longest", "report", 3), ("pprof", "report", 3), ("folded", "report", 3),
        ("branches", "branches as CSV", 2), ("calls --all", "calls as CSV", 2)]


def cpu_time(command: Command) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(tickwise: Path, long: Path, short: Path, runs: int) -> dict[str, float]:
    report = json.loads(output_of([tickwise, "report", "--format", "json", long]))
    # Enough calls to have typical ones.
    repeated = [row for row in report if row["image"] and row["calls"] >= 100]
    commands: dict[str, Command] = {
        "report": ["report", long],
        "graph": ["graph", long],
        **{f"{verb} of the {which}": [verb, max(repeated, key=lambda row: row[field])["function"],
                                      long]
           for which, field in (("most called", "calls"), ("longest", "total"))
           for verb in ("latency", "explain")},
        **{kind: ["export", "--to", kind, "-o", os.devnull, long] for kind in ("pprof", "folded")},
        "branches": ["branches", short],
        "branches as CSV": ["branches", "--format", "csv", short],
        "calls --all": ["calls", "--all", long],
        "calls as CSV": ["calls", "--format", "csv", long],
    }
    rounds = [{name: cpu_time([tickwise, *command, "--jobs", "1"])
               for name, command in commands.items()} for _ in range(runs)]
    return {name: min(times[name] for times in rounds) for name in commands}


def traces(build: Path, name: str, scratch: Path) -> tuple[Path, Path]:
    cache = build / "bench" / "decode" / "workloads"
    cache.mkdir(parents=True, exist_ok=True)
    os.environ["HOME"] = str(cache)  # for the image cache
    stepped = long_trace(build / "tickwise", cache, name)
    long, short = (encode(build / "tests" / "encoder" / "encode", stepped,
                          scratch / f"{name}-{size[1]}.pt", "--noretcomp", "--core", "p", *size)
                   for size in (["--size", "32M"], ["--size", "4M", "--ring", "4M"]))
    return long, short


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=TITLES, action="append")
    parser.add_argument("--traces", type=Path, help="a folder that has NAME-32M.pt and NAME-4M.pt")
    arguments = parser.parse_args()
    build, given = arguments.build.resolve(), arguments.traces
    columns = {}
    for name in arguments.only or TITLES:
        with tempfile.TemporaryDirectory() as scratch:
            long, short = ((given / f"{name}-32M.pt", given / f"{name}-4M.pt") if given
                           else traces(build, name, Path(scratch)))
            columns[TITLES[name]] = measure(build / "tickwise", long, short, arguments.runs)
    print(f"| Command | Against | Target | {' | '.join(columns)} |")
    print("|---|---|--:|" + "--:|" * len(columns))
    for name, peer, target in ROWS:
        ratios = (took[name] / took[peer] for took in columns.values())
        cells = (f"{ratio:.1f}×{' (missed)' * (ratio > target)}" for ratio in ratios)
        print(f"| {name} | {peer} | {target}× | {' | '.join(cells)} |")
    print("| report | | |", " | ".join(f"{took['report']:.2f} s" for took in columns.values()), "|")


if __name__ == "__main__":
    main()
