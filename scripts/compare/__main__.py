"""Runs the reading commands with the work tree's binary and an older one, and compares their
stdout, stderr, exit status and output files byte for byte. Exits with 1 if any differ.

The old binary, its recordings and digests of its results are cached in ~/.cache/tickwise/compare.
"""

import argparse
import json
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import builds, results
from .cases import Case, all_cases
from .recordings import Recordings
from .timing import print_times


class Comparison:
    """Only digests of the old results are cached. The old binary runs again to show a diff."""

    def __init__(self, old: builds.Baseline, new: Path, fields_only: bool) -> None:
        self.old, self.new, self.fields_only = old, new, fields_only
        self.path = old.folder / "digests.json"
        with builds.locked(self.path):
            self.digests = self.load()

    def load(self) -> dict[str, str]:
        return json.loads(self.path.read_text()) if self.path.exists() else {}

    def save(self) -> None:
        with builds.locked(self.path):
            partial = self.path.with_suffix(".partial")
            partial.write_text(json.dumps(self.load() | self.digests))
            partial.replace(self.path)

    def differences(self, case: Case) -> list[str]:
        key = f"{case} {case.inputs}"
        new = results.run(self.new, case, self.old.environment())
        if self.digests.get(key) == results.digest(new):
            return []
        old = results.run(self.old.tickwise, case, self.old.environment())
        self.digests[key] = results.digest(old)
        if self.fields_only:
            return results.field_differences(case, old, new)
        return results.exact_differences(old, new)


def compare(comparison: Comparison, cases: list[Case], show: int) -> bool:
    """Prints the first `show` differences of each verb, and returns whether there were none."""
    differing: Counter[str] = Counter()
    prefix = f"HOME={comparison.old.environment()['HOME']} {os.path.relpath(comparison.new)}"
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        for case, found in zip(cases, pool.map(comparison.differences, cases)):
            if found:
                verb = case.arguments[0] if case.arguments else "--help"
                differing[verb] += 1
                if differing[verb] <= show:
                    print(f"$ {prefix} {case}", *found, "", sep="\n", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
        comparison.save()
    if differing:
        print(f"The old binary is {comparison.old.tickwise}\nDifferences by command:",
              ", ".join(f"{verb} {count}" for verb, count in differing.items()))
    print(f"{len(cases) - differing.total()} same, {differing.total()} different")
    return not differing


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev compare", description=__doc__)
    add = parser.add_argument
    add("old", metavar="COMMIT", help="a commit, or the path of a tickwise binary")
    add("--new", type=Path, metavar="PATH", help="use this binary instead of building one")
    add("--only", action="append", default=[], metavar="TEXT",
        help="only command lines that contain TEXT, such as 'export' or 'probe-'; "
             "if repeated, all of them")
    add("--every", action="store_true",
        help="try every option on every recording, instead of a fixed sample")
    add("--long", action="store_true", help="also read the decode benchmarks' traces")
    add("--fields", action="store_true",
        help="allow additions: compare only exit statuses and the old CSV and JSON fields")
    add("--show", type=int, default=2, metavar="N", help="diffs to show for each command (2)")
    add("--time", action="store_true", help="compare CPU time on the decode benchmarks instead")
    add("--runs", type=int, default=7, metavar="N", help="of each binary, with --time (7)")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    old = builds.baseline(arguments.old)
    # Timing needs the default compiler options, which build/ may have been configured without.
    folder = builds.ROOT / ("build-timing" if arguments.time else "build")
    new = (arguments.new or builds.build(builds.ROOT, folder, "tickwise")).resolve()
    recordings = Recordings(old)
    if arguments.time:
        print_times(recordings, new, arguments.runs, arguments.only)
        return 0
    cases = [case for case in dict.fromkeys(all_cases(list(recordings.all(arguments.long)),
                                                      arguments.every))
             if all(text in str(case).replace(str(recordings.folder), "")
                    for text in arguments.only)]
    if not cases:
        sys.exit("--only matches no command line")
    return 0 if compare(Comparison(old, new, arguments.fields), cases, arguments.show) else 1


if __name__ == "__main__":
    sys.exit(main())
