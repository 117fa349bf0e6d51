#!/usr/bin/env python3
"""Sums the logs of `meson test` in the given build folders, and names what did not pass."""

import json
import sys
from collections import Counter
from pathlib import Path


def outcomes(log: Path) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    for entry in map(json.loads, log.read_text().splitlines()):
        cases = []
        for line in entry["stdout"].splitlines():
            if line.startswith("not ok "):
                cases.append(("failed", line))
            elif line.startswith("ok "):
                cases.append(("skipped" if " # SKIP" in line else "passed", line))
        # A program that crashed or leaked may have reported no failure of its own.
        if entry["result"] not in ("OK", "SKIP") and all(kind != "failed" for kind, _ in cases):
            cases.append(("failed", entry["result"]))
        elif not cases:
            cases.append(("passed" if entry["result"] == "OK" else "skipped", entry["result"]))
        found += [(kind, f"{entry['name']}: {text.split(' - ', 1)[-1]}") for kind, text in cases]
    return found


def main() -> int:
    counts: Counter[str] = Counter()
    for folder in sys.argv[1:]:
        log = Path(folder) / "meson-logs" / "testlog.json"
        for kind, name in outcomes(log) if log.exists() else [("failed", "no test ran")]:
            counts[kind] += 1
            if kind != "passed":
                print(f"{kind}: {folder}: {name}")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
