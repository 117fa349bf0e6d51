#!/usr/bin/env python3
"""Uses tickwise from a script: for each trigger call, names the function that took most of it.

    tickwise run --trigger handle_request --slowest 5 -- ./server
    examples/slow_calls.py [FILE]

JSON suits small results. CSV has the same fields and can be read row by row, as here for `calls`,
which may have millions. Later releases may add fields, so pick them by name.
"""

import csv
import json
import subprocess
import sys
from collections.abc import Iterator


def trigger_calls(recording: str) -> Iterator[dict[str, str]]:
    command = ["tickwise", "calls", "--call", "trigger", "--format", "csv", "--", recording]
    with subprocess.Popen(command, stdout=subprocess.PIPE, errors="replace") as tickwise:
        assert tickwise.stdout
        for row in csv.DictReader(tickwise.stdout):
            if "trigger" in row["flags"].split("|"):
                yield row
    if tickwise.returncode:
        sys.exit(tickwise.returncode)


def main() -> None:
    recording = sys.argv[1] if len(sys.argv) > 1 else "tickwise.data"
    for call in trigger_calls(recording):
        command = ["tickwise", "report", "--call", call["id"], "--sort", "self", "--limit", "1",
                   "--format", "json", "--", recording]
        top = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)[0]
        # Names come from the traced program: repr keeps control characters off the terminal.
        print(f"call {call['id']}: {float(call['duration']):,.0f} {call['unit']}, "
              f"{top['self']:,.0f} of them in {top['function']!r}")


if __name__ == "__main__":
    main()
