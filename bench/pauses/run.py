#!/usr/bin/env python3
"""Measures how long attaching and detaching pause a running thread, beside 0.1.0.

Usage: run.py BUILD [TICKWISE-0.1.0 [ROUNDS]]
Without a second argument, 0.1.0 is built from the repository's history."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "scripts"))

from compare.builds import baseline  # noqa: E402

RELEASE = "9e92e6a"
# Functions, sleeping threads, and the target in milliseconds; without one, a tenth of 0.1.0's.
CASES = [(10000, 0, 20), (100000, 0, None), (100, 1000, None)]
FUNCTION = """
.globl f{0}
.type f{0}, @function
.p2align 4
f{0}:
push %rbx
mov %rdi, %rbx
call getpid@PLT
lea {0}(%rax,%rbx), %rax
pop %rbx
ret
.size f{0}, . - f{0}
"""


def build_program(folder: Path, functions: int) -> Path:
    program, source = folder / f"spinner{functions}", folder / "functions.s"
    source.write_text("".join(map(FUNCTION.format, range(functions)))
                      + '.section .note.GNU-stack, "", @progbits\n')
    subprocess.run(["gcc", "-O2", "-pthread", HERE / "spinner.c", source, "-o", program],
                   check=True)
    return program


def measure(tickwise: Path, program: Path, threads: int) -> tuple[float, float]:
    """The longest pauses of one attach and of its detach, in a fresh process."""
    with subprocess.Popen([program, str(threads)], stdout=subprocess.PIPE, text=True) as spinner:
        def longest_pause() -> float:
            assert spinner.stdout
            time.sleep(0.1)
            spinner.send_signal(signal.SIGUSR1)
            return float(spinner.stdout.readline())

        try:
            assert spinner.stdout and spinner.stdout.readline()
            with subprocess.Popen([tickwise, "attach", "--source", "probe", str(spinner.pid)],
                                  cwd=program.parent, stderr=subprocess.PIPE, text=True,
                                  env={**os.environ, "HOME": str(program.parent)}) as tracer:
                assert tracer.stderr and any("recording process" in line for line in tracer.stderr)
                attach = longest_pause()
                tracer.terminate()
                notes = tracer.stderr.read()
                assert tracer.wait() == 0, notes
            return attach, longest_pause()
        finally:
            spinner.kill()


def main() -> None:
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    rounds = int(sys.argv[3]) if len(sys.argv) > 3 else 9
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tracers = [Path(sys.argv[1]).resolve() / "tickwise",
                   baseline(sys.argv[2] if len(sys.argv) > 2 else RELEASE).tickwise]
        print("| Longest pause | tickwise | 0.1.0 | Ratio | Target | Met |\n" + "| --- " * 6 + "|")
        for functions, threads, target in CASES:
            program = build_program(folder, functions)
            runs = [[measure(tracer, program, threads) for tracer in tracers]
                    for _ in range(rounds)]
            case = f"{threads:,} threads" if threads else f"{functions:,} functions"
            for phase, verb in enumerate(("Attach", "Detach")):
                ours, theirs = (statistics.median(run[tracer][phase] for run in runs)
                                for tracer in range(2))
                print(f"| {verb}, {case} | {ours:.1f} ms | {theirs:.1f} ms | {ours / theirs:.3f} | "
                      f"{f'{target} ms' if target else '0.1'} | "
                      f"{'yes' if ours < (target or theirs / 10) else 'no'} |", flush=True)


if __name__ == "__main__":
    main()
