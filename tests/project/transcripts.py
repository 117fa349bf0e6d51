"""Runs the console blocks of a page of the manual, and compares what they print with what it shows.

Times, addresses and ids differ from run to run, so lines are compared by their words."""

import contextlib
import os
import re
import signal
import subprocess
from dataclasses import dataclass

BLOCK = re.compile(r"^(?:<!-- exact: ([^\n]*) -->\n)?```console\n(.*?)^```", re.M | re.S)
FIGURE = re.compile(r"(?<![\w.])[~≥±+×-]*(0x[0-9a-f]+|\d(?:[\d,.]*\d)?"
                    r"(?:%| (?:[nµm]?s|insn|(?:[KMG]i)?B)\b)?)")
# What is printed or not according to the machine's load and to what the kernel lets us see.
INCIDENTAL = re.compile(r"""
      (?<=\ \ )(off\ CPU|faults|detail|p99\.9+|-)(?=\ \ |$)  # columns, and cells with no figure
    | ↻ | ,\ but\ .*\ in\ call\ \d+                          # of repeated calls
    | (?<=typical\ calls\ do\ not)[.;](?!\ It).*             # the details of a new callee
    | likely""", re.X)


@dataclass
class Example:
    command: str
    status: int
    shown: list[str]
    exact: set[str]  # the figures that must be as shown


def examples(page):
    found = []
    for exact, block in BLOCK.findall(page.read_text()):
        for part in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.M)[1:]:
            command, *lines = part.splitlines()
            status = re.search(r"# exits (\d+)$", command)
            found.append(Example(command, int(status[1]) if status else 0,
                                 [line for line in lines if line.strip() not in ("", "...")],
                                 set(exact.split())))
    return found


def play(page_examples, folder, environment):
    """Types the commands into one shell, checks their statuses, and returns what each printed."""
    script = "set -o pipefail\n" + "".join(
        f"{{ {example.command}\n}} >.output{i} 2>&1; status=$?; echo $status >.status{i}\n"
        f"((status == {example.status})) || exit\n" for i, example in enumerate(page_examples))
    with subprocess.Popen(["bash", "-c", script], cwd=folder, env=environment,
                          stdin=subprocess.DEVNULL, process_group=0) as shell:
        try:
            shell.wait(300)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # with any server that it left running
    outputs = []
    for i, example in enumerate(page_examples):
        outputs.append((folder / f".output{i}").read_text())
        status = int((folder / f".status{i}").read_text())
        assert status == example.status, f"$ {example.command}\n{outputs[-1]}"
    return outputs


def words(line):
    """Each run of figures becomes one #, since a table's cell may be empty in one run only."""
    masked = FIGURE.sub(" # ", INCIDENTAL.sub("", line))
    return re.sub(r"(# )+", "# ", " ".join(masked.split()) + " ")


def missing_lines(example, output):
    """The lines that the page shows and the command did not print. Rows may come in any order."""
    printed, missing = output.splitlines(), []
    for line in example.shown:
        exact = example.exact & set(FIGURE.findall(line))
        same = [other for other in printed
                if words(other) == words(line) and exact <= set(FIGURE.findall(other))]
        if same:
            printed.remove(same[0])
        else:
            missing.append(line)
    return missing
