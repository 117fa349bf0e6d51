#!/usr/bin/env python3
"""Measures the timeline page with a million spans, in headless Chromium with no GPU.

usage: run.py BUILD_FOLDER
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))
from page.browser import Browser, missing_dependency  # noqa: E402

SPANS = 1_000_000
THREADS = 2
STEPPED_ROUNDS = 4
LOADS = 3


class Bench:
    def __init__(self, build: Path, folder: Path) -> None:
        self.tickwise = build / "tickwise"
        self.encode = build / "tests" / "encoder" / "encode"
        self.folder = folder
        self.run("cc", "-O1", "-g", HERE / "work.c", "-o", "work")

    def run(self, *command: object) -> str:
        """Sets HOME, so that the user's own image cache stays untouched."""
        done = subprocess.run([str(word) for word in command], cwd=self.folder, text=True,
                              capture_output=True, env={**os.environ, "HOME": str(self.folder)})
        if done.returncode:
            sys.exit(f"{done.args} failed:\n{done.stderr}")
        return done.stdout

    def calls(self, recording: str) -> int:
        report = json.loads(self.run(self.tickwise, "report", "--format", "json", recording))
        return sum(row["calls"] for row in report)

    def record_probes(self, rounds: int) -> str:
        self.run(self.tickwise, "run", "--source", "probe", "--full", "-o", "probe.data", "--",
                 "./work", rounds)
        return "probe.data"

    def probed(self) -> str:
        return self.record_probes(1010 * SPANS // self.calls(self.record_probes(1000)))

    def simulated(self) -> str:
        self.run(self.tickwise, "run", "--source", "step", "--region", "work", "-o", "step.data",
                 "--", "./work", STEPPED_ROUNDS)
        repeats = SPANS // THREADS // self.calls("step.data") + 1
        self.run(self.encode, "--repeat", repeats, "--copies", THREADS, "--noretcomp", "--noise",
                 0.5, "--interrupts", 0.0001, "step.data", "pt.data")
        return "pt.data"

    def page(self, recording: str) -> Path:
        self.run(self.tickwise, "export", "-o", "page.html", recording)
        return self.folder / "page.html"


def measure(browser: Browser, page: Path) -> list[str]:
    loads = []
    for _ in range(LOADS):
        browser.open(page, width=1440, height=900)
        loads.append(browser("evaluate", "performance.getEntriesByName('drawn')[0].startTime"))
    levels = browser("evaluate", (HERE / "frames.js").read_text())
    return [f"{page.stat().st_size / 1e6:.1f} MB",
            f"{statistics.median(loads) / 1000:.2f} s",
            f"{max(map(statistics.median, levels)):.1f} ms",
            f"{max(map(max, levels)):.1f} ms"]


def main(build: str) -> None:
    if missing_dependency():
        sys.exit(missing_dependency())
    print("| Recording | Spans | Page | Drawn in | Redraw, slowest zoom | Slowest frame |")
    print("|---|--:|--:|--:|--:|--:|")
    print(f"| target | {SPANS:,} | 15 MB | 2 s | 33 ms | |")
    with tempfile.TemporaryDirectory() as folder, Browser() as browser:
        bench = Bench(Path(build).resolve(), Path(folder))
        for title, record in (("pt, simulated clock", bench.simulated), ("probe", bench.probed)):
            recording = record()
            cells = [title, f"{bench.calls(recording):,}", *measure(browser, bench.page(recording))]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
