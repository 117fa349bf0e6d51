#!/usr/bin/env python3
"""Counts how often a 5% gate on the median fails a function of 200 ns, changed and unchanged.

    bench/gate/run.py BUILD [RUNS]

The targets are at least 19 of 20 runs (RUNS) for a regression of 15%, and at most 1 of 20 for no
change. Each run makes both of its recordings anew."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

CALL_NS = 200
CALLS = 2_000_000
GATE = ["--function", "work", "--stat", "p50", "--max-regression", "5"]


def untraced_ns(folder: str, rounds: int) -> float:
    return statistics.median(
        float(subprocess.check_output(["./chain", str(rounds), str(CALLS // 4)], cwd=folder))
        for _ in range(5))


def compare(tickwise: Path, folder: str, old: int, new: int) -> tuple[bool, bool, float]:
    """Whether the gate fails, whether it does with --strict, and the change in percent."""
    for rounds in (old, new):
        subprocess.run([tickwise, "run", "--source", "probe", "--trigger", "work", "--slowest", "1",
                        "./chain", str(rounds), str(CALLS)],
                       cwd=folder, check=True, capture_output=True)
    command = [str(tickwise), "diff", *GATE, "--format", "json"]
    plain, strict = (subprocess.run(words, cwd=folder, capture_output=True, text=True)
                     for words in (command, [*command, "--strict"]))
    if not {plain.returncode, strict.returncode} <= {0, 3}:
        sys.exit(plain.stderr)
    return plain.returncode == 3, strict.returncode == 3, json.loads(plain.stdout)[0]["change"]


def main() -> None:
    tickwise = Path(sys.argv[1]).resolve() / "tickwise"
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 20
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["gcc", "-g", "-O2", Path(__file__).with_name("chain.c").resolve(), "-o",
                        "chain"], cwd=folder, check=True)
        rounds = round(200 * CALL_NS / untraced_ns(folder, 200))
        cases = {"15% more work": round(rounds * 1.15), "Unchanged": rounds}
        print(f"Untraced, a call takes {untraced_ns(folder, rounds):.0f} ns.\n")
        results = [[compare(tickwise, folder, rounds, new) for new in cases.values()]
                   for _ in range(runs)]
    print("| Program | Fails in | With `--strict` | Measured change |\n|---|--:|--:|---|")
    failures = []
    for name, outcomes in zip(cases, zip(*results)):
        plain, strict, changes = zip(*outcomes)
        failures.append(sum(plain))
        print(f"| {name} | {sum(plain)} of {runs} | {sum(strict)} of {runs} "
              f"| {min(changes):+.1f}% to {max(changes):+.1f}% |")
    met = 20 * failures[0] >= 19 * runs and 20 * failures[1] <= runs
    print(f"\nThe targets are {'met' if met else 'missed'}.")


if __name__ == "__main__":
    main()
