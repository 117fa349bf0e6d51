"""Checks that programs behave as they do untraced while tickwise attaches, takes snapshots, is
stopped and is killed at random moments.

A seed fixes the program, the options and the delays. The scheduler still has its say, so a replay
may need --repeat. The exit status is 1 if any case failed."""

import argparse
import itertools
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from soak.case import run_case
from soak.plan import SCENES, SOURCES, make_plan
from soak.processes import adopt_orphans

SOURCE = Path(__file__).resolve().parents[2]
TICKWISE = SOURCE / "build" / "tickwise"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    add = parser.add_argument
    add("seconds", nargs="?", type=float, default=60, help="how long to go on (60)")
    add("--seed", type=int, nargs="+", help="play only these seeds")
    add("--repeat", type=int, default=1, metavar="N", help="play each seed N times")
    add("--scenes", nargs="+", choices=SCENES, default=SCENES, help="choose among these")
    add("--sources", nargs="+", choices=SOURCES, default=SOURCES, help="choose among these")
    add("--cpu", type=float, default=20, metavar="PCT",
        help="rest between cases, to use this much of one core on average (20)")
    add("--tickwise", type=Path, default=TICKWISE, metavar="PATH", help="the binary to test")
    return parser.parse_args()


def build_programs(folder):
    """The program, by whether it is linked statically."""
    def gcc(*words):
        subprocess.run(["gcc", "-pthread", *words], cwd=folder, check=True)

    sources = SOURCE.glob("fixtures/soak/*.c")
    gcc("-c", "-O2", "-fexceptions", "-Wall", "-Wextra", "-Werror", *sources)
    programs = {False: folder / "dynamic", True: folder / "static"}
    for static, program in programs.items():
        gcc("-static" if static else "-Wl,-z,now", *sorted(folder.glob("*.o")), "-o", program)
    return programs


def replay_command(arguments, seed):
    words = ["./dev", "soak", "--seed", seed]
    for name, default in [("scenes", SCENES), ("sources", SOURCES)]:
        if getattr(arguments, name) != default:
            words += [f"--{name}", *getattr(arguments, name)]
    if arguments.tickwise != TICKWISE:
        words += ["--tickwise", arguments.tickwise]
    return shlex.join(map(str, words))


def cpu_seconds():
    return sum(os.times()[:4])


def soak(arguments, folder):
    programs = build_programs(folder)
    tickwise = shutil.copy(arguments.tickwise, folder / "tickwise")  # a rebuild must not change it
    began, cpu_before = time.monotonic(), cpu_seconds()
    deadline = float("inf") if arguments.seed else began + arguments.seconds
    seeds = arguments.seed or itertools.count(random.randrange(10 ** 9))
    cases, failed = 0, []
    try:
        for seed in (seed for seed in seeds for _ in range(arguments.repeat)):
            rested = began + (cpu_seconds() - cpu_before) * 100 / arguments.cpu
            if max(rested, time.monotonic()) > deadline:
                break
            time.sleep(0 if arguments.seed else max(0, rested - time.monotonic()))
            plan = make_plan(seed, arguments.scenes, arguments.sources)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                faults = run_case(plan, programs[plan.static], tickwise, Path(scratch))
            cases += 1
            if faults:
                failed.append(seed)
                print(f"FAILED: {replay_command(arguments, seed)}", plan,
                      *(f"  ! {fault}" for fault in faults), sep="\n", flush=True)
    except KeyboardInterrupt:
        print("interrupted")
    print(f"{cases} cases in {time.monotonic() - began:.0f} s, with "
          f"{cpu_seconds() - cpu_before:.0f} s of CPU time; {len(failed)} failed", *failed)
    return bool(failed)


def main():
    arguments = parse_arguments()
    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="tickwise-soak-") as folder:
        return soak(arguments, Path(folder))


sys.exit(main())
