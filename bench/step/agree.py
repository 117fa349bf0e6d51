#!/usr/bin/env python3
"""Runs real programs whole under both engines of `step`, and compares every branch.

Single-stepping 50 million instructions takes half an hour, so this is no part of the tests."""

import argparse
import hashlib
import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from programs import HERE, Command, compiled, compiler, numbered_lines, sqlite

ROOT = HERE.parents[1]
LONGEST_FIXTURE = 500_000  # instructions


def commands(scratch: Path) -> Iterator[Command]:
    """Programs whose flow depends on no clock and no random number."""
    text = numbered_lines(scratch / "text", 600)
    yield sqlite(100)
    yield [compiled(scratch, "deflate", "-lz"), "16"]
    yield ["xz", "-1", "-c", text]
    yield ["zstd", "--single-thread", "--no-asyncio", "--no-progress", "-q", "-9", "-c", text]
    yield ["bzip2", "-c", text]
    yield ["sort", "--parallel=1", "--buffer-size=1M", "-n", text]
    yield sqlite(500)
    yield sqlite(1000)
    yield ["gzip", "-9", "-c", text]
    yield ["sed", "s/l/L/g", text]
    (scratch / "square.cpp").write_text("int square(int n) { return n * n; }\n")
    yield compiler(scratch / "square.cpp")


def fixtures(scratch: Path) -> Iterator[Command]:
    """The programs of the tests that read recordings. Libraries and the like are left out."""
    compilers: dict[str, Command] = {
        ".c": ["gcc", "-O2", "-static", "-pthread", "-w", f"-I{ROOT / 'include'}"],
        ".cpp": ["g++", "-O2", "-static", "-pthread", "-w"],
        ".rs": ["rustc", "-O", "--edition=2021", "-Ctarget-feature=+crt-static"],
    }
    for area in "timeline", "report", "code", "export", "recording":
        for source in sorted((ROOT / "fixtures" / area).iterdir()):
            program = scratch / f"{area}-{source.name}"
            if source.suffix in compilers and not subprocess.run(
                    [*compilers[source.suffix], source, "-o", program],
                    capture_output=True).returncode:
                yield [program]


def flow_of(tickwise: Path, engine: str, command: Command, scratch: Path,
            limit: list[str]) -> tuple[int, str]:
    """The number of instructions, and a digest of the output and of each branch with its time.

    The branches are also left in a file that is named after the engine."""
    recording = scratch / "recording"
    env = {"HOME": str(scratch), "PATH": "/usr/bin:/bin"}
    record: Command = [tickwise, "run", "--source", "step", "--stepping", engine, "--full"]
    # Before its own main, a Rust program reads /proc/self/maps, which lists the code cache.
    if rust := re.fullmatch(r"\w+-(\w+)\.rs", Path(command[0]).name):
        record += ["--region", f"{rust[1]}::main"]
    done = subprocess.run(["setarch", "-R", *record, *limit, "-o", recording, "--", *command],
                          env=env, stdin=subprocess.DEVNULL, capture_output=True)
    digest = hashlib.sha256(b"%d %s" % (done.returncode, done.stdout))
    with subprocess.Popen([tickwise, "branches", recording, "--format", "csv"], env=env,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as branches, \
            open(scratch / engine, "wb") as kept:
        previous: dict[bytes, int] = {}  # when a thread starts depends on the scheduler
        for line in itertools.islice(branches.stdout or [], 1, None):
            _, tid, time, _, _, rest = line.split(b",", 5)
            branch = b"%d %s" % (int(time) - previous.get(tid, int(time)), rest)
            previous[tid] = int(time)
            # The vDSO reads the clock again if a tick falls inside, as is likely when stepped.
            if not rest.rstrip().endswith(b",clock_gettime,clock_gettime"):
                digest.update(branch)
                kept.write(branch)
    info = subprocess.check_output([tickwise, "info", recording, "--format", "json"], env=env,
                                   stderr=subprocess.DEVNULL)
    recording.unlink()
    return json.loads(info)["instructions"], digest.hexdigest()


def show_first_difference(scratch: Path) -> None:
    with open(scratch / "translate") as translated, open(scratch / "trap") as trapped:
        for ours, theirs in itertools.zip_longest(translated, trapped):
            if ours != theirs:
                print(f"translate: {ours}trap: {theirs}", end="", file=sys.stderr)
                return


def compare(tickwise: Path, command: Command, scratch: Path, longest: int) -> tuple[int, str]:
    """The number of instructions, and the verdict."""
    limit = ["--duration", f"{2 * longest}insn"] if longest else []
    translated = flow_of(tickwise, "translate", command, scratch, limit)
    if longest and translated[0] > longest:
        return translated[0], "too long"
    if translated[1] == flow_of(tickwise, "trap", command, scratch, [])[1]:
        return translated[0], "identical"
    show_first_difference(scratch)
    varies = any(translated != flow_of(tickwise, "translate", command, scratch, limit)
                 for _ in range(5))
    return translated[0], "varies from run to run" if varies else "DIFFERENT"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--instructions", type=int, default=50_000_000, help="stop after so many")
    parser.add_argument("--fixtures", action="store_true", help="run the tests' programs instead")
    arguments = parser.parse_args()
    tickwise, total, differences = (arguments.build / "tickwise").resolve(), 0, 0
    print("| Program | Instructions | Branches | Identical so far |\n|---|--:|---|--:|")
    with tempfile.TemporaryDirectory() as name:
        for command in (fixtures if arguments.fixtures else commands)(Path(name)):
            count, verdict = compare(tickwise, command, Path(name),
                                     LONGEST_FIXTURE if arguments.fixtures else 0)
            total += count * (verdict == "identical")
            differences += verdict == "DIFFERENT"
            print(f"| {Path(command[0]).name} | {count:,} | {verdict} | {total:,} |", flush=True)
            if total >= arguments.instructions:
                break
    sys.exit(differences > 0)


if __name__ == "__main__":
    main()
