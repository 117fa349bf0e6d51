#!/usr/bin/env python3
"""Runs real programs whole under `step`. Their output must be a native run's, and the calls of each
function callgrind's. It needs tests/ in PYTHONPATH, and the build in TICKWISE_BUILD.

Valgrind lays memory out otherwise and runs one thread at a time, which changes the flow of some
programs. So a function is set aside if its count also varies among runs of either tool, and a
hardware breakpoint in a native run settles what is left."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from programs import Command, compiler, numbered_lines, sqlite
from support import TICKWISE, rows
from support.callgrind import (Counts, callgrind, chosen_by_cpu, function_at, is_comparable,
                               is_direct_jump)

STEP_RUNS = 4
# Where valgrind puts the program's mappings.
CALLGRIND_LAYOUTS = "0x4000000", "0x7351000"
# Valgrind adds these and PWD to the environment, which programs read. So every run has them.
VALGRIND_VARIABLES = {"LD_PRELOAD": "", "LD_LIBRARY_PATH": "/usr/lib/debug",
                      "GLIBCPP_FORCE_NEW": "1", "GLIBCXX_FORCE_NEW": "1"}

Function = tuple[str, int]  # an image, and an address in it


def commands(scratch: Path) -> dict[str, Command]:
    text = numbered_lines(scratch / "text", 40000)
    source = scratch / "sum.cpp"
    source.write_text("template <class T> int sum(T &a) { int s = 0; for (int n : a) s += n; "
                      "return s; }\nint total(int (&a)[99]) { return sum(a); }\n")
    return {
        "sqlite3": sqlite(10000),
        "xz": ["xz", "-1", "-T2", "--block-size=64K", "-c", text],
        "python3": ["python3", "-c", "import json, re; "
                    "print(len(re.findall('1+', json.dumps([n * n for n in range(10000)]))))"],
        "cc1plus": compiler(source),
        "ripgrep": ["rg", "-j1", "--no-mmap", "-n", r"\d7 l\w+ \d*3$", text],
    }


def stepped_calls(recording: Path, names: dict[Function, str]) -> Counter[Function]:
    calls: Counter[Function] = Counter()
    for row in rows("report", recording):
        if (row["image"] or "").startswith("/") and row["address"]:
            function = function_at(os.path.realpath(row["image"]), int(row["address"], 16))
            calls[function] += row["calls"]
            names[function] = row["function"]
    return calls


def callgrind_calls(counts: Counts, ours: Counter[Function]) -> Counter[Function]:
    """Transfers to the start of a function, less loops and jumps to cold parts.

    A stripped program does not name its cold parts. They are taken to be the code that we count no
    call of, and that only one other function reaches, by direct jumps."""
    calls: Counter[Function] = Counter()
    jumpers: dict[Function, set[Function | None]] = defaultdict(set)
    for (source, target), count in (counts.calls + counts.jumps).items():
        jumps = (source, target) in counts.jumps or is_direct_jump(*source)
        if function_at(*target) == target and not (jumps and function_at(*source) == target):
            calls[target] += count
            jumpers[target].add(function_at(*source) if jumps else None)
    for function, sources in jumpers.items():
        if not ours[function] and len(sources) == 1 and None not in sources:
            del calls[function]
    return calls


def native_calls(function: Function, command: Command, where: dict[str, Any]) -> int:
    """By a hardware breakpoint, which finds the function only if its image has a fixed address."""
    variables = [f"{name}={value}" for name, value in where["env"].items()]  # perf adds its own
    done = subprocess.run(["perf", "stat", "-x,", "-e", f"mem:{function[1]:#x}:xu", "--",
                           "env", "-i", *variables, *command],
                          stdin=subprocess.DEVNULL, capture_output=True, check=True, **where)
    return int(done.stderr.splitlines()[-1].split(b",")[0])


def compare(title: str, command: Command, scratch: Path) -> bool:
    where: dict[str, Any] = {"cwd": scratch, "env": {
        "HOME": str(scratch), "PATH": "/usr/bin:/bin", "LC_ALL": "C", "PYTHONHASHSEED": "0",
        "PWD": str(scratch), **VALGRIND_VARIABLES}}

    def output_of(words: Command) -> bytes:
        return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=True,
                              **where).stdout

    usual, recording = output_of(command), scratch / "recording"
    step: Command = [TICKWISE, "run", "--source", "step", "-o", recording, "--"]
    names: dict[Function, str] = {}
    ours = []
    for _ in range(STEP_RUNS):
        if output_of([*step, *command]) != usual:
            sys.exit(f"{title} printed something else under step")
        ours.append(stepped_calls(recording, names))
    info = rows("info", recording, "--strict")
    theirs = []
    for address in CALLGRIND_LAYOUTS:
        counts = callgrind(scratch / "out", *command, timeout=1800, **where,
                           options=[f"--aspace-minaddr={address}", "--show-below-main=yes"])
        theirs.append(callgrind_calls(counts, ours[0]))
    functions = {function for function in ours[0] | theirs[0]
                 if is_comparable(function) and function[1] not in chosen_by_cpu(function[0])}
    unequal = {function for function in functions if ours[0][function] != theirs[0][function]}
    varying = {function for function in unequal
               if any(len({run[function] for run in runs}) > 1 for runs in (ours, theirs))}
    # Valgrind hides the vDSO, lengthens /proc/self/maps and shows another CPU, for which glibc
    # may choose other string functions.
    in_libc = {function for function in unequal - varying
               if Path(function[0]).name in ("libc.so.6", "libgcc_s.so.1")}
    as_native = {function for function in unequal - varying - in_libc
                 if 0 < ours[0][function] == native_calls(function, command, where)}
    for function in sorted(unequal - varying - as_native):
        print(f"{title}: {names.get(function)} at {function[1]:#x} in {Path(function[0]).name}: "
              f"{ours[0][function]} calls, and {theirs[0][function]} by callgrind", file=sys.stderr)
    different = unequal - varying - in_libc - as_native
    print(f"| {title} | {info['instructions'] / 1e6:.0f} M | {len(functions):,} | "
          f"{len(functions - unequal):,} | {len(varying)} | {len(in_libc)} | {len(as_native)} | "
          f"{len(different)} |", flush=True)
    return not different


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help="all of them by default")
    chosen = parser.parse_args().programs
    print("| Program | Instructions | Functions | Equal | Vary by run | Differ in libc or "
          "libgcc | Equal to a native run | Differ elsewhere |\n|---|" + "--:|" * 7)
    with tempfile.TemporaryDirectory() as name:
        os.environ["HOME"] = name  # for the image cache
        agreed = [compare(title, command, Path(name))
                  for title, command in commands(Path(name)).items()
                  if title in chosen or not chosen]
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
