#!/usr/bin/env python3
"""Times tickwise beside libipt's block decoder and `perf script`, on the same files in one run.

The traces have the settings that `pt` records with, and overflow as often as a P-core does. Times
are wall-clock times of whole processes. A shared machine's speed varies from second to second, so
the programs run interleaved for several rounds, and the medians are compared."""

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
from typing import Any

from workloads import AS_RECORDED, LONG_TRACE, TITLES, Command, encode, long_trace, output_of

MIB = 1 << 20
THREADS = 8
PERF_EVERY = 5  # perf reads the long trace only in every fifth round, since that is so slow
MMAP = re.compile(r"PERF_RECORD_MMAP2 .*\[(0x\w+)\((0x\w+)\) @ (\w+) .*\]: r-xp (/.*|\[vdso])")

Timer = Callable[[], float]
Rows = dict[str, str]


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


def at_least(ratio: float, target: float) -> str:
    return f"{ratio:.2f}×" + ("" if ratio >= target else " (missed)")


def at_most(ratio: float, target: float) -> str:
    return f"{ratio:.2f}×" + ("" if ratio <= target else " (missed)")


class Bench:
    def __init__(self, build: Path, scratch: Path, runs: int, settings: list[str]) -> None:
        self.build, self.scratch, self.runs, self.settings = build, scratch, runs, settings
        self.cache = build / "bench" / "decode" / "workloads"
        self.cache.mkdir(parents=True, exist_ok=True)
        self.tickwise = build / "tickwise"
        os.environ["HOME"] = str(self.cache)  # for the image cache

    def encoded(self, name: str, size: int, *options: str, instructions: int = LONG_TRACE) -> Path:
        path = self.scratch / f"{name}-{size}{''.join(options)}.data"
        if path.exists():
            return path
        return encode(self.build / "tests" / "encoder" / "encode",
                      long_trace(self.tickwise, self.cache, name, instructions), path,
                      "--size", str(size), *self.settings, *options)

    def long(self, name: str) -> Path:
        return self.encoded(name, 32 * MIB)

    def snapshot(self, name: str, threads: int = 1) -> Path:
        return self.encoded(name, 4 * MIB, "--ring", "4M", "--copies", str(threads),
                            instructions=LONG_TRACE // threads)

    def query(self, *arguments: str | Path) -> Any:
        return json.loads(cost_of([self.tickwise, *arguments, "--format", "json"],
                                  keep_output=True).output)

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

    def medians(self, timers: dict[str, Timer]) -> dict[str, float]:
        times: dict[str, list[float]] = {name: [] for name in timers}
        for turn in range(self.runs):
            for name, timer in timers.items():
                if name != "perf" or turn % PERF_EVERY == min(self.runs, PERF_EVERY) // 2:
                    times[name].append(timer())
        return {name: statistics.median(times[name]) for name in timers}

    def against_peers(self, name: str) -> Rows:
        path, snapshot = self.long(name), self.snapshot(name)
        info = self.query("info", path)
        took = self.medians({
            "libipt": self.libipt(path, info["instructions"]),
            "info": self.ours("info", "--jobs", "1", path),
            "report": self.ours("report", "--jobs", "1", path),
            "small": self.ours("report", snapshot),
            "small perf": self.perf(snapshot),
            "export": self.ours("export", "--to", "perfetto", "-o", os.devnull, path),
            "perf": self.perf(path)})
        return {
            "Trace": f"{info['trace_bytes'] / MIB:.0f} MiB",
            "Instructions": f"{info['instructions'] / 1e6:.0f} M",
            "Calls and returns": f"{(info['calls'] + info['returns']) / 1e6:.2f} M",
            "Overflows": f"{info['gaps']:,}",
            "libipt's block decoder": f"{took['libipt']:.2f} s",
            "`perf script --itrace=cr --ns`": f"{took['perf']:.1f} s",
            "The same, of 4 MiB": f"{took['small perf']:.2f} s",
            "`info --jobs 1`": f"{took['info']:.3f} s",
            "`report --jobs 1`": f"{took['report']:.3f} s",
            "`report` of 4 MiB": f"{took['small']:.3f} s",
            "`export --to perfetto`": f"{took['export']:.3f} s",
            "`info` against libipt (at least 15×)": at_least(took["libipt"] / took["info"], 15),
            "`report` against libipt (10×)": at_least(took["libipt"] / took["report"], 10),
            "`report` of 4 MiB against perf (40×)":
                at_least(took["small perf"] / took["small"], 40),
            "`export` against perf (30×)": at_least(took["perf"] / took["export"], 30),
        }

    def gain_from_jobs(self, verb: str, path: Path) -> str:
        """What a second job gains, and what the machine gains by running the command twice."""
        took = self.medians({"one": self.ours(verb, "--jobs", "1", path),
                             "two": self.ours(verb, "--jobs", "2", path),
                             "twice": self.ours(verb, "--jobs", "1", path, copies=2)})
        gain, possible = took["one"] / took["two"], 2 * took["one"] / took["twice"]
        return (f"{gain:.2f}× of {possible:.2f}× = {gain / possible:.0%}"
                + ("" if gain >= 0.9 * possible else " (missed)"))

    def two_jobs(self, name: str) -> Rows:
        traces = {"one thread": self.long(name),
                  f"{THREADS} threads": self.snapshot(name, THREADS)}
        return {f"`{verb}` of {traced}: two jobs, of two processes' gain (90%)":
                self.gain_from_jobs(verb, path)
                for traced, path in traces.items() for verb in ("info", "report")}

    def against_report(self, name: str) -> Rows:
        path = self.long(name)
        # `latency` and `explain` ask about the costliest function that is called again and again.
        function = next(row["function"] for row in self.query("report", "--sort", "total", path)
                        if (row["calls"] or 0) >= 1000 and not row["function"].startswith("["))
        commands = {"report": ["report"], "graph": ["graph"], "latency": ["latency", function],
                    "explain": ["explain", function],
                    **{f"export --to {kind}": ["export", "--to", kind, "-o", os.devnull]
                       for kind in ("pprof", "folded")}}
        took = self.medians({title: self.ours(*command, "--jobs", "1", path)
                             for title, command in commands.items()})
        report = took.pop("report")
        return {f"`{title}` against `report` (at most 3×)": at_most(seconds / report, 3)
                for title, seconds in took.items()}

    def against_data(self, name: str) -> Rows:
        path, rows = self.snapshot(name), {}
        for command, data in (("branches", "csv"), ("calls --all", "json")):
            took = self.medians({form: self.ours(*command.split(), "--format", form, path)
                                 for form in ("text", data)})
            rows[f"Text `{command}` against {data.upper()} (at most 2×)"] = at_most(
                took["text"] / took[data], 2)
        return rows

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
            start = time.perf_counter()
            memory = self.peak_memory("report", path) / MIB
            seconds, mibs = time.perf_counter() - start, path.stat().st_size / MIB
            print(f"| {mibs:.0f} MiB | {seconds:.2f} s | {1000 * seconds / mibs:.1f} ms | "
                  f"{memory:.0f} MiB |", flush=True)


PARTS = {"peers": Bench.against_peers, "jobs": Bench.two_jobs, "verbs": Bench.against_report,
         "text": Bench.against_data}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=TITLES, action="append", help="of the workloads")
    parser.add_argument("--part", choices=[*PARTS, "growth"], action="append",
                        help="by default all but growth, which encodes a GiB of trace")
    parser.add_argument("--retcomp", action="store_true",
                        help="compress returns and lose nothing, as an ideal CPU would")
    arguments = parser.parse_args()
    names, parts = arguments.only or [*TITLES], arguments.part or [*PARTS]
    with tempfile.TemporaryDirectory(dir=arguments.build) as scratch:
        bench = Bench(arguments.build.resolve(), Path(scratch), arguments.runs,
                      [] if arguments.retcomp else AS_RECORDED)
        if parts != ["growth"]:
            print("| | " + " | ".join(TITLES[name] for name in names) + " |\n|---|"
                  + "--:|" * len(names))
        for measure in (PARTS[part] for part in parts if part in PARTS):
            columns = [measure(bench, name) for name in names]
            for row in columns[0]:
                print(f"| {row} | " + " | ".join(cells[row] for cells in columns) + " |",
                      flush=True)
        if "growth" in parts:
            bench.print_growth("library")


if __name__ == "__main__":
    main()
