#!/usr/bin/env python3
"""Times tickwise beside libipt's block decoder and `perf script`, on the same files in one run.

Times are wall-clock times of whole processes. A shared machine's speed varies from second to
second, so the programs run interleaved for many rounds, and the means are compared."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from workloads import TITLES, Command, encode, long_trace, output_of

MIB = 1 << 20
PERF_EVERY = 5  # perf runs only in every fifth round: it is slower than all the rest together
MMAP = re.compile(r"PERF_RECORD_MMAP2 .*\[(0x\w+)\((0x\w+)\) @ (\w+) .*\]: r-xp (/.*|\[vdso])")

Timer = Callable[[], float]


@dataclass
class Cost:
    seconds: float
    output: str


def cost_of(command: Command, copies: int = 1, keep_output: bool = False) -> Cost:
    start = time.perf_counter()
    running = [subprocess.Popen(command, text=True, stderr=subprocess.DEVNULL,
                                stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL)
               for _ in range(copies)]
    outputs = [process.communicate()[0] for process in running]
    if any(process.returncode for process in running):
        sys.exit(f"{command} failed")
    return Cost(time.perf_counter() - start, outputs[0])


class Bench:
    def __init__(self, build: Path, scratch: Path, runs: int) -> None:
        self.build, self.scratch, self.runs = build, scratch, runs
        self.cache = build / "bench" / "decode" / "workloads"
        self.cache.mkdir(parents=True, exist_ok=True)
        self.tickwise = build / "tickwise"
        os.environ["HOME"] = str(self.cache)  # for the image cache

    def encoded(self, name: str, size: int, *options: str) -> Path:
        return encode(self.build / "tests" / "encoder" / "encode",
                      long_trace(self.tickwise, self.cache, name),
                      self.scratch / f"{name}-{size}.data", "--size", str(size), *options)

    def ours(self, *arguments: str | Path, copies: int = 1) -> Timer:
        return lambda: cost_of([self.tickwise, *arguments], copies).seconds

    def libipt(self, path: Path, instructions: int) -> Timer:
        sideband = output_of(["perf", "script", "-i", path, "--no-itrace", "--show-mmap-events"])
        cached = {"[vdso]": file for file in self.cache.glob(".debug/tickwise/*/vdso")}
        sections = [word for start, size, offset, file in MMAP.findall(sideband)
                    for word in (cached.get(file, file), offset, size, start)]

        def timer() -> float:
            cost = cost_of([self.build / "bench" / "decode" / "block_decoder", path, *sections],
                           keep_output=True)
            counted, errors, _ = map(int, cost.output.split())
            if errors or abs(counted - instructions) > instructions / 10000:
                sys.exit(f"libipt found {counted} instructions and {errors} errors in {path}, "
                         f"and tickwise {instructions}")
            return cost.seconds
        return timer

    def perf(self, path: Path) -> Timer:
        return lambda: cost_of(["perf", "script", "-i", path, "--itrace=cr", "--ns"]).seconds

    def means(self, **timers: Timer) -> dict[str, float]:
        times: dict[str, list[float]] = {name: [] for name in timers}
        for turn in range(self.runs):
            for name, timer in timers.items():
                if name != "perf" or turn % PERF_EVERY == min(self.runs, PERF_EVERY) // 2:
                    times[name].append(timer())
        return {name: statistics.mean(times[name]) for name in timers}

    def column(self, name: str, *options: str) -> dict[str, str]:
        path = self.encoded(name, 32 * MIB, *options)
        snapshot = self.encoded(name, 4 * MIB, "--ring", "4M", *options)
        info = json.loads(output_of([self.tickwise, "info", "--format", "json", path]))
        took = self.means(
            libipt=self.libipt(path, info["instructions"]),
            info=self.ours("info", "--jobs", "1", path),
            info_2=self.ours("info", "--jobs", "2", path),
            info_twice=self.ours("info", "--jobs", "1", path, copies=2),
            report=self.ours("report", "--jobs", "1", path),
            report_2=self.ours("report", "--jobs", "2", path),
            small=self.ours("report", snapshot),
            small_perf=self.perf(snapshot),
            export=self.ours("export", "--to", "perfetto", "-o", os.devnull, path),
            perf=self.perf(path))

        def against(peer: str, ours: str, target: float) -> str:
            value = took[peer] / took[ours]
            return f"{value:.2f}×" + ("" if value >= target else " (missed)")

        return {
            "Trace": f"{info['trace_bytes'] / MIB:.0f} MiB",
            "Instructions": f"{info['instructions'] / 1e6:.0f} M",
            "Calls and returns": f"{(info['calls'] + info['returns']) / 1e6:.2f} M",
            "libipt's block decoder": f"{took['libipt']:.2f} s",
            "`perf script --itrace=cr --ns`": f"{took['perf']:.1f} s",
            "`info --jobs 1`": f"{took['info']:.3f} s",
            "`report --jobs 1`": f"{took['report']:.3f} s",
            "`export --to perfetto`": f"{took['export']:.3f} s",
            "`report` of 4 MiB": f"{took['small']:.3f} s",
            "`info` against libipt (target 10×)": against("libipt", "info", 10),
            "`report` against libipt (6×)": against("libipt", "report", 6),
            "`export` against perf (20×)": against("perf", "export", 20),
            "`report` of 4 MiB against perf (40×)": against("small_perf", "small", 40),
            "`info`, two jobs against one (1.7×)": against("info", "info_2", 1.7),
            "`report`, two jobs against one (1.7×)": against("report", "report_2", 1.7),
            "Speedup of two independent processes":
                f"{2 * took['info'] / took['info_twice']:.2f}×",
        }

    def peak_memory(self, *arguments: str | Path) -> int:
        """Peak anonymous RSS in bytes, sampled every 10 ms."""
        peak = 0
        with subprocess.Popen([self.tickwise, *arguments], stdout=subprocess.DEVNULL,
                              stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+) kB", status))])
                time.sleep(0.01)
        if process.returncode:
            sys.exit(f"tickwise failed with status {process.returncode}")
        return peak << 10

    def print_growth(self, name: str) -> None:
        print(f"\n| `report` of {TITLES[name]} | Time | Per MiB | "
              "Anonymous memory (target 256 MiB) |\n|---|--:|--:|--:|")
        for size in (32, 1024):
            path = self.encoded(name, size * MIB)
            seconds = statistics.mean(self.ours("report", path)() for _ in range(3))
            memory = self.peak_memory("report", path) / MIB
            print(f"| {size} MiB | {seconds:.2f} s | {1000 * seconds / size:.1f} ms | "
                  f"{memory:.0f} MiB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--only", choices=[*TITLES, "growth"], action="append")
    parser.add_argument("--noretcomp", action="store_true", help="give every return a TIP")
    arguments = parser.parse_args()
    chosen = arguments.only or [*TITLES, "growth"]
    options = ["--noretcomp"] if arguments.noretcomp else []
    with tempfile.TemporaryDirectory(dir=arguments.build) as scratch:
        bench = Bench(arguments.build.resolve(), Path(scratch), arguments.runs)
        columns = {title: bench.column(name, *options)
                   for name, title in TITLES.items() if name in chosen}
        if columns:
            print("| | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))
            for row in next(iter(columns.values())):
                print(f"| {row} | " + " | ".join(cells[row] for cells in columns.values()) + " |")
        if "growth" in chosen:
            bench.print_growth("library")


if __name__ == "__main__":
    main()
