"""Runs a program under callgrind, and reads what it counted, by image and address."""

import os
from collections import Counter
from dataclasses import dataclass, field

from support import require, run


@dataclass
class Counts:
    executions: Counter = field(default_factory=Counter)  # by (image, address)
    taken: Counter = field(default_factory=Counter)  # by (image, address) of a conditional
    # Calls and taken jumps, by (image, address) of the branch and then of its target.
    calls: Counter = field(default_factory=Counter)
    jumps: Counter = field(default_factory=Counter)


def parse(lines):
    counts = Counts()
    image = callee_image = None
    for line in lines:
        key, _, value = line.partition("=")
        if key == "ob":
            image = os.path.realpath(value.strip()) if value[0] == "/" else None
        elif key == "cob":
            callee_image = (os.path.realpath(value.strip()) if value[0] == "/" else None,)
        elif key in ("calls", "jump", "jcnd"):
            count, target = value.split()[:2]
            count = int(count.split("/")[0])
            source = image, int(next(lines).split()[0], 16)
            if key == "calls":
                counts.calls[source, (*(callee_image or [image]), int(target, 16))] += count
                callee_image = None
            else:
                counts.jumps[source, (image, int(target, 16))] += count
            if key == "jcnd":
                counts.taken[source] += count
        elif line.startswith("0x"):
            address, count = line.split()
            counts.executions[image, int(address, 16)] += int(count)
    return counts


def callgrind(output, *command, options=(), part=None, **run_options):
    run(require("valgrind"), "--tool=callgrind", "--dump-instr=yes", "--dump-line=no",
        "--collect-jumps=yes", "--compress-pos=no", "--compress-strings=no", "--skip-plt=no",
        f"--callgrind-out-file={output}", *options, *command, **run_options)
    with open(f"{output}.{part}" if part else output, errors="replace") as lines:
        return parse(lines)
