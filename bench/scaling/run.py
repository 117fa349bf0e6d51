#!/usr/bin/env python3
"""Times each reading command on one recording and on one ten times as large.

    bench/scaling/run.py BUILD [RUNS]

The target is that no command takes more than twelve times as long. Times are CPU seconds with
--jobs 1, and means of RUNS rounds (default 3). A round has ten small runs around one large one, so
that both see the same changes in the machine's speed."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
TARGET = 12
FILE = "FILE"

COMMANDS = [
    ["info"], ["snapshots"], ["branches"], ["branches", "--format", "csv"], ["calls", "--all"],
    ["calls", "--format", "json"], ["report"], ["report", "--inline"], ["graph"],
    ["latency", "round_of"], ["explain", "round_of"], ["annotate", "fib"], ["checks"],
    ["diff", FILE],
    *(["export", "--to", kind, "-o", os.devnull]
      for kind in ["perfetto", "chrome", "pprof", "callgrind", "folded", "html"]),
]

# The test encoder's options for each small recording, and for the large one.
CASES = {
    "4 MiB / 40 MiB": (["--size", "4M"], ["--size", "40M"]),
    "100 / 1,000 threads": (["--size", "2K", "--copies", "100"],
                            ["--size", "2K", "--copies", "1000"]),
}


def cpu_seconds(command: list[str]) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return used() - before


def cell(tickwise: str, words: list[str], pair: list[str], runs: int) -> str:
    times: dict[str, list[float]] = {name: [] for name in pair}
    for name in (5 * pair[:1] + pair[1:] + 5 * pair[:1]) * runs:
        seconds = cpu_seconds([tickwise, *(name if word == FILE else word for word in words), name,
                               "--jobs", "1"])
        times[name].append(seconds)
    small, large = (statistics.mean(times[name]) for name in pair)
    ratio = large / small
    return f"{small:.3f} s / {large:.3f} s = {ratio:.1f}×{'' if ratio <= TARGET else ' (missed)'}"


def make_recordings(build: Path) -> list[list[str]]:
    """Gives the small and the large recording of each case, in the current folder."""
    subprocess.run(["cc", "-O0", "-g", "-static", "-nostdlib", "-fno-stack-protector", "-o",
                    "sample", SOURCE / "fixtures/recordings/sample.c"], check=True)
    subprocess.run([build / "tickwise", "run", "--source", "step", "-o", "step", "--", "./sample"],
                   check=True, stderr=subprocess.DEVNULL)
    pairs = [[f"{index}-small", f"{index}-large"] for index in range(len(CASES))]
    for pair, sizes in zip(pairs, CASES.values()):
        for name, options in zip(pair, sizes):
            subprocess.run([build / "tests/encoder/encode", "--noretcomp", "--noise", "0.2",
                            *options, "step", name], check=True)
    return pairs


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 3
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["HOME"] = folder
        pairs = make_recordings(build)
        print(f"| Command | {' | '.join(CASES)} |\n|---|{'---|' * len(CASES)}")
        for words in COMMANDS:
            cells = [cell(str(build / "tickwise"), words, pair, runs) for pair in pairs]
            shown = " ".join(word for word in words if word not in (FILE, "-o", os.devnull))
            print(f"| `{shown}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
