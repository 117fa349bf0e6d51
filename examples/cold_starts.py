#!/usr/bin/env python3
"""What is worth warming up? Lists the functions whose first call took longest beyond their median.

    tickwise run --full -- ./server
    examples/cold_starts.py [FILE]
"""

import statistics
import sys
from collections import defaultdict

import tickwise

SHOWN = 10


def main() -> None:
    calls: dict[tuple[str, str], list[tuple[float, float | None]]] = defaultdict(list)
    with tickwise.open(*sys.argv[1:2]) as recording:
        for call in recording.calls():
            whole = not {"cut-start", "cut-end", "uncertain"} & set(call.flags.split("|"))
            if call.image:
                calls[call.function, call.image].append(
                    (call.start, call.duration if whole else None))

    found = []
    for (function, _), seen in calls.items():
        first, *later = (duration for _, duration in sorted(seen, key=lambda call: call[0]))
        timed = [duration for duration in later if duration is not None]
        if first is not None and timed and first > (median := statistics.median(timed)):
            found.append((first - median, first, median, function))
    for _, first, median, function in sorted(found, reverse=True)[:SHOWN]:
        # Names come from the traced program: repr keeps control characters off the terminal.
        print(f"{function!r}: first {first:,.0f} {recording.unit}, then {median:,.0f}")


if __name__ == "__main__":
    main()
