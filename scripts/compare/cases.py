"""The command lines to compare."""

import shlex
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from .recordings import Recording

# These run on every recording, in every format.
BASIC = ["info", "snapshots", "calls", "report", "graph", "latency {function}",
         "explain {function}", "branches --limit 2000"]

# By default each of these runs on a sample of the recordings. So do BASIC ones on a terminal.
TABLES = """
info --engine libipt
info --jobs 3 --strict
info --thread {tid}
snapshots --sort duration --limit 1
snapshots --sort history --min-duration {short}
branches
branches --lines --inline --limit 500
branches --function {function} --call slowest
branches --call {id} --limit 500 --engine libipt
branches --from {short} --until {long} --limit 500 --jobs 3
calls --all
calls --all --no-fold --jobs 1
calls --all --inline
calls --all --engine libipt --jobs 3 --strict
calls --all --max-depth 2
calls --all --min-duration {short}
calls --all --from {short} --until {long}
calls --all --thread {tid} --limit 7
calls --snapshot 2
calls --call {id}
calls --call trigger
calls --call slowest
calls --function {function}
calls --function {function} --call slowest --inline --max-depth 1
calls --all --sort duration --limit 20
calls --all --sort self --limit 20
calls --function {function} --sort instructions
report --inline --sort calls
report --by image
report --by file --sort total
report --by thread --sort instructions
report --sort function --min-duration {short} --limit 9
report --function {function}
report --call slowest
report --call {id} --engine libipt
report --from {short} --until {long} --snapshot 1
report --thread * --jobs 3 --strict
graph --function {function} --sort calls
graph --inline --min-duration {short} --limit 10
graph --call {id}
latency {function} --inline --limit 2
latency {function} --thread {tid} --from {short}
explain {function} --inline --limit 2
explain {function} --call trigger
explain {function} --call {id}
explain {function} --snapshot 1 --engine libipt
annotate {function}
annotate {function} --all --syntax att
annotate {function} --call slowest --limit 12
checks
checks --function {function} --limit 3
probes
probes --skipped --limit 5
diff {previous}
diff {previous} --inline --limit 5
diff {previous} --metric instructions --max-regression 10
diff {previous} --function {function} --max-regression 1
diff {file} --max-regression 0
""".strip().splitlines()

EXPORTS = ["html", "perfetto", "chrome", "pprof", "callgrind", "folded"]
EXPORT_OPTIONS = ["--inline", "--call slowest", "--function {function} --jobs 3",
                  "--from {short} --until {long}", "--max-depth 2 --min-duration {short}",
                  "--thread {tid} --engine libipt --strict"]

# Commands without --format text|csv|json, and errors that depend on the recording.
OTHERS = """
graph --format dot
graph --format dot --inline --limit 10
export -o out.pftrace
export -o - --to folded
pack -o out.bundle
calls --function no_such_function
calls --function {function}x
calls --call 999999999
calls --snapshot 99
calls --from {long} --until {short}
calls --from 5ms
report --thread no_such_thread
latency no_such_function
explain no_such_function
annotate no_such_function
""".strip().splitlines()

VERBS = ("run attach doctor info snapshots branches calls report latency explain diff graph "
         "annotate checks probes export pack import").split()

# Run once. {file} is any recording.
USAGE = ["", "--help", "--version", "reprot", *(f"{verb} --help" for verb in VERBS), *"""
info
info missing.data
info /dev/null
info .
latency
diff {file}
report {file} {file}
report --no-such-option {file}
report --format xml {file}
report --sort {file}
report --limit 0 {file}
report --jobs 100000 {file}
report --images missing {file}
calls --call nonsense {file}
calls --from soon {file}
export {file}
export -o viewer.html {file}
export -o out.unknown {file}
export -o missing/out.json {file}
export -o /dev/full --to chrome {file}
import
import --raw missing -o out.data
""".strip().splitlines()]

# Benchmark traces have millions of calls, so the commands that list them all are left out.
LONG = ["info", "info --engine libipt", "report --format csv --jobs 1", "report --inline",
        "graph --format json", "calls --all --max-depth 3", "calls --all --format csv",
        "calls --all --sort self --limit 50", "calls --function {function} --call slowest",
        "branches --from {short} --limit 20000 --format csv", "latency {function}",
        "explain {function}", "annotate {function}", "checks", "diff {previous}",
        *(f"export --to {name} -o out" for name in EXPORTS)]

FORMATS = ["", " --format csv", " --format json"]
SAMPLE = 10  # one in this many


@dataclass(frozen=True)
class Case:
    arguments: tuple[str, ...]
    inputs: str = ""  # digests of the recordings that it reads
    terminal: bool = False  # stdout is a terminal

    def __str__(self) -> str:
        return shlex.join(self.arguments) + ("  # on a terminal" if self.terminal else "")


def make_case(template: str, recording: Recording, previous: Recording,
              terminal: bool = False) -> Case:
    words = (word.format(file=recording.path, previous=previous.path, **recording.values)
             for word in template.split())
    return Case(tuple(words), recording.digest + previous.digest, terminal)


def cases_for(recording: Recording, previous: Recording, every: bool) -> Iterator[Case]:
    def sampled(templates: list[str]) -> list[str]:
        return [template for template in templates
                if every or zlib.crc32(f"{template} {recording.name}".encode()) % SAMPLE == 0]

    templates = LONG if recording.long else [
        *(command + form for command in BASIC for form in FORMATS),
        *(f"export --to {name} -o out" for name in EXPORTS),
        *sampled([command + form for command in TABLES for form in FORMATS]),
        *sampled([f"export --to {name} -o out {options}"
                  for name in EXPORTS for options in EXPORT_OPTIONS]),
        *sampled(OTHERS)]
    for template in templates:
        yield make_case(template + " {file}", recording, previous)
    if not recording.long:
        for template in sampled([*BASIC, "annotate {function}", "checks", "diff {previous}"]):
            yield make_case(template + " {file}", recording, previous, terminal=True)


def all_cases(recordings: list[Recording], every: bool) -> Iterator[Case]:
    for template in USAGE:
        yield make_case(template, recordings[0], recordings[0])
    for index, recording in enumerate(recordings):
        previous = recordings[max(index - 1, 0)]
        yield from cases_for(recording, previous, every)
        if recording.name == "step-new":  # two builds of one program
            for template in TABLES:
                for form in FORMATS if template.startswith("diff") else ():
                    yield make_case(template + form + " {file}", recording, previous)
