#!/usr/bin/env python3
"""Measures the probes beside uftrace: their overhead, their accuracy, and catching one slow call.

Usage: run.py BUILD [cost|accuracy|catch ...]"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Union

SOURCE = Path(__file__).resolve().parents[2]
ROUNDS = 15
Word = Union[str, int, Path]


class Bench:
    def __init__(self, build: Path, folder: Path) -> None:
        self.tickwise = build.resolve() / "tickwise"
        self.folder = folder

    def run(self, *command: Word) -> str:
        return subprocess.run([str(word) for word in command], cwd=self.folder, check=True,
                              capture_output=True, text=True, timeout=600,
                              env={**os.environ, "HOME": str(self.folder)}).stdout

    def compile(self, name: str) -> Path:
        self.run("gcc", "-O2", "-pthread", SOURCE / f"fixtures/probe/{name}.c", "-o", name)
        return self.folder / name

    def probe(self, *options: Word) -> list[Word]:
        return [self.tickwise, "run", "--source", "probe", *options, "--"]

    def rows(self, *arguments: Word) -> Any:
        return json.loads(self.run(self.tickwise, *arguments, "--format", "json"))

    def per_call(self, *command: Word) -> float:
        return statistics.median(map(float, self.run(*command).split()))


def uftrace(*functions: str) -> list[Word]:
    return ["uftrace", "record", "--no-libcall", "--no-event",
            *(word for name in functions for word in ("-P", f"^{name}$"))]


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    for row in [headings, ["---"] * len(headings), *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def cost(bench: Bench) -> None:
    """The tracers run interleaved, so that changes in the machine's speed affect all equally."""
    program = bench.compile("chains")
    only = ("--only", "chain_1")
    tracers: dict[str, list[Word]] = {
        "none": [],
        "`uftrace record -P`": uftrace("chain_1"),
        "tickwise": bench.probe(*only),
        "tickwise `--timing light`": bench.probe(*only, "--timing", "light"),
        "tickwise `--slower-than 1s`": bench.probe(*only, "--trigger", "chain_1",
                                                   "--slower-than", "1s"),
    }
    seen: dict[tuple[str, int], list[float]] = {}
    for _ in range(ROUNDS):
        for name, tracer in tracers.items():
            for threads in (1, 2):
                seen.setdefault((name, threads), []).append(
                    bench.per_call(*tracer, program, "chain_1", 50000, 20, threads))
    added = {key: statistics.median(times) - statistics.median(seen["none", key[1]])
             for key, times in seen.items()}
    peer = added["`uftrace record -P`", 1]
    print_table(["Overhead per call", "One thread", "Of uftrace's", "Two busy threads"],
                [[name, f"{added[name, 1]:.1f} ns", f"{added[name, 1] / peer:.2f}",
                  f"{added[name, 2]:.1f} ns"] for name in list(tracers)[1:]])


def tickwise_mean(bench: Bench, function: str, command: list[Word], *options: Word) -> float:
    """The ground truth is CPU time, so off-CPU time is subtracted here too."""
    bench.run(*bench.probe("--only", "chain_*", "--only", "nest", *options), *command)
    report = {row["function"]: row for row in bench.rows("report", "--function", function)}
    off_cpu = report.get("[off-cpu]", {}).get("total", 0)
    return float((report[function]["total"] - off_cpu) / report[function]["calls"])


def uftrace_mean(bench: Bench, function: str, command: list[Word]) -> float:
    bench.run(*uftrace("chain_.*", "nest"), *command)
    found = re.search(rf"([\d.]+) (\w+)\s+{function}$",
                      bench.run("uftrace", "report", "-f", "total-avg"), re.MULTILINE)
    assert found, f"uftrace did not see {function}"
    return float(found[1]) * {"us": 1e3, "ms": 1e6}[found[2]]


def accuracy(bench: Bench) -> None:
    program = bench.compile("chains")
    rows = []
    for function in ("chain_10", "chain_50", "chain_200", "chain_1000", "nest"):
        command: list[Word] = [program, function, 100000, 1, 1]
        rounds = [(bench.per_call(program, function, 1000000, 1, 1),
                   tickwise_mean(bench, function, command),
                   tickwise_mean(bench, function, command, "--timing", "light"),
                   uftrace_mean(bench, function, command)) for _ in range(ROUNDS)]
        truth, *means = (statistics.median(column) for column in zip(*rounds))
        within = abs(means[0] - truth) <= max(5, truth * 0.05)
        rows.append([function, *(f"{ns:.1f} ns" for ns in (truth, *means)),
                     "yes" if within else "no"])
    print_table(["Mean duration of", "Ground truth", "tickwise", "`--timing light`", "uftrace",
                 "tickwise within 5 ns or 5%"], rows)
    print(f"`nest` calls `chain_50` four times. A single call's resolution is "
          f"{bench.rows('info')['resolution']} ns.\n")


def catch(bench: Bench) -> None:
    program = bench.compile("slow")
    runs, calls, caught, snapshots = 20, 5000000, 0, []
    for turn in range(runs):
        slow_id = (turn * 2 + 1) * calls // (runs * 2)
        bench.run(*bench.probe("--trigger", "handle", "--slower-than", "100us",
                               "--max-snapshots", 1000), program, calls, slow_id)
        slow = [row for row in bench.rows("snapshots") if row["reason"] == "slow"]
        snapshots.append(len(slow))
        caught += any(call["function"] == "rare_cause"
                      for row in slow if int(row["arg0"], 0) == slow_id
                      for call in bench.rows("calls", "--snapshot", row["snapshot"],
                                             "--call", "trigger"))
    print_table(["One 200 µs call in five million", "Slow snapshots in a run"],
                [[f"caught with its cause in {caught} runs of {runs}",
                  f"{min(snapshots)} to {max(snapshots)}"]])


def main() -> None:
    parts = {part.__name__: part for part in (cost, accuracy, catch)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:] or parts:
            parts[name](Bench(Path(sys.argv[1]), Path(folder)))


if __name__ == "__main__":
    main()
