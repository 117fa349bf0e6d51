#!/usr/bin/env python3
"""Runs real programs whole under both engines of `step`, and compares every branch.

Single-stepping 50 million instructions takes half an hour, so this is no part of the tests."""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from programs import Command, compiled, compiler, sqlite


def commands(scratch: Path) -> Iterator[Command]:
    """Programs whose flow depends on no clock and no random number."""
    text = scratch / "text"
    text.write_text("".join(f"{n * 7919 % 1000} line {n}\n" for n in range(600)))
    yield sqlite(100)
    yield [compiled(scratch, "deflate", "-lz"), "16"]
    yield ["xz", "-1", "-c", text]
    yield ["zstd", "--single-thread", "--no-asyncio", "--no-progress", "-q", "-9", "-c", text]
    yield ["bzip2", "-c", text]
    yield ["sort", "--parallel=1", "--buffer-size=1M", "-n", text]
    yield sqlite(500)
    (scratch / "square.cpp").write_text("int square(int n) { return n * n; }\n")
    yield compiler(scratch / "square.cpp")
    yield sqlite(1000)


def flow_of(tickwise: Path, engine: str, command: Command, scratch: Path) -> tuple[int, str]:
    """The number of instructions, and a digest of the output and of each branch with its time."""
    recording = scratch / "recording"
    env = {"HOME": str(scratch), "PATH": "/usr/bin:/bin"}
    digest = hashlib.sha256(subprocess.check_output(
        ["setarch", "-R", tickwise, "run", "--source", "step", "--stepping", engine, "--full", "-o",
         recording, "--", *command], env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    with subprocess.Popen([tickwise, "branches", recording, "--strict", "--format", "csv"], env=env,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as branches:
        for line in branches.stdout or []:
            digest.update(line.split(b",", 2)[2])  # after the snapshot and the thread id
    if branches.returncode:
        sys.exit(f"the recording of {command[0]} by {engine} is not whole")
    info = subprocess.check_output([tickwise, "info", recording, "--format", "json"], env=env)
    return json.loads(info)["instructions"], digest.hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--instructions", type=int, default=50_000_000, help="stop after so many")
    arguments = parser.parse_args()
    tickwise, total, differences = (arguments.build / "tickwise").resolve(), 0, 0
    print("| Program | Instructions | Branches | Identical so far |\n|---|--:|---|--:|")
    with tempfile.TemporaryDirectory() as name:
        for command in commands(Path(name)):
            translated = flow_of(tickwise, "translate", command, Path(name))
            same = translated == flow_of(tickwise, "trap", command, Path(name))
            total += translated[0] * same
            differences += not same
            print(f"| {Path(command[0]).name} | {translated[0]:,} | "
                  f"{'identical' if same else 'DIFFERENT'} | {total:,} |", flush=True)
            if total >= arguments.instructions:
                break
    sys.exit(differences > 0)


if __name__ == "__main__":
    main()
