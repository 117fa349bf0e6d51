#!/usr/bin/env python3
"""Times tickwise beside libipt's block decoder and `perf script`, on the same files in one run.

Each workload is single-stepped once (kept in the build folder), and then played again by the test
encoder with CYC timing until its trace is large enough. Times are of whole processes, by the wall
clock. A shared machine changes its speed from second to second, which a long run averages and a
short one does not. So ours and the peers take turns for many rounds, and their means count."""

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

HERE = Path(__file__).resolve().parent
WORKLOADS = {"library": "SQLite", "compiler": "GCC's C++ parser", "loops": "Tight loops"}
CLOCK = ["--cpi", "0.5", "--noise", "0.5"]
MIB = 1 << 20
PERF_EVERY = 5  # rounds, as it takes longer than all the others together
MMAP = re.compile(r"PERF_RECORD_MMAP2 .*\[(0x\w+)\((0x\w+)\) @ (\w+) .*\]: r-xp (/.*)")

Command = list[str | Path]
Timer = Callable[[], float]


@dataclass
class Cost:
    seconds: float
    output: str


def output_of(command: Command) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, errors="replace").stdout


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
        self.kept = build / "bench" / "decode" / "workloads"
        self.kept.mkdir(parents=True, exist_ok=True)
        self.tickwise = build / "tickwise"
        os.environ["HOME"] = str(self.kept)  # for the images that recordings keep

    def stepped(self, name: str) -> Path:
        recording = self.kept / f"{name}.step"
        if recording.exists():
            return recording
        print(f"single-stepping {name}, once", file=sys.stderr)
        command: Command = [self.kept / name]
        if name == "compiler":
            command = [output_of(["g++", "-print-prog-name=cc1plus"]).strip(), "-quiet",
                       "-nostdinc", HERE / "compiled.cpp", "-o", os.devnull]
        else:
            output_of(["gcc", "-O2", "-g", HERE / f"{name}.c", "-lsqlite3", "-o", *command])
        region = "c_parse_file" if name == "compiler" else "work"
        partial = self.kept / "partial"
        output_of([self.tickwise, "run", "--source", "step", "--full", "--region", region,
                   "-o", partial, "--", *command])
        return partial.rename(recording)

    def encoded(self, name: str, size: int, *options: str) -> Path:
        path = self.scratch / f"{name}-{size}.data"
        output_of([self.build / "tests" / "encoder" / "encode", *CLOCK, "--size", str(size),
                   *options, self.stepped(name), path])
        return path

    def ours(self, *arguments: str | Path, copies: int = 1) -> Timer:
        return lambda: cost_of([self.tickwise, *arguments], copies).seconds

    def libipt(self, path: Path, instructions: int) -> Timer:
        sideband = output_of(["perf", "script", "-i", path, "--no-itrace", "--show-mmap-events"])
        sections = [word for start, size, offset, file in MMAP.findall(sideband)
                    for word in (file, offset, size, start)]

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
            "What the machine gains from two processes at once":
                f"{2 * took['info'] / took['info_twice']:.2f}×",
        }

    def peak_memory(self, *arguments: str | Path) -> int:
        """The most that it holds besides mapped files, sampled every 10 ms."""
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
        print(f"\n| `report` of {WORKLOADS[name]} | Time | For each MiB | "
              "Memory besides the file (target 256 MiB) |\n|---|--:|--:|--:|")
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
    parser.add_argument("--only", choices=[*WORKLOADS, "growth"], action="append")
    parser.add_argument("--noretcomp", action="store_true", help="give every return a TIP")
    arguments = parser.parse_args()
    chosen = arguments.only or [*WORKLOADS, "growth"]
    options = ["--noretcomp"] if arguments.noretcomp else []
    with tempfile.TemporaryDirectory(dir=arguments.build) as scratch:
        bench = Bench(arguments.build.resolve(), Path(scratch), arguments.runs)
        columns = {title: bench.column(name, *options)
                   for name, title in WORKLOADS.items() if name in chosen}
        if columns:
            print("| | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))
            for row in next(iter(columns.values())):
                print(f"| {row} | " + " | ".join(cells[row] for cells in columns.values()) + " |")
        if "growth" in chosen:
            bench.print_growth("library")


if __name__ == "__main__":
    main()
