"""Runs a program under callgrind, and reads what it counted, by image and address."""

import bisect
import os
import re
import struct
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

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


@cache
def bounds_of(image):
    """The sorted (start, end) of each function, by readelf."""
    found = re.findall(r" pc=(\w+)\.\.(\w+)", run("readelf", "--debug-dump=frames,no-follow-links",
                                                  image).stdout)
    return sorted((int(start, 16), int(end, 16)) for start, end in found)


def function_at(image, address):
    """(image, start), or None outside the .text that has unwind entries."""
    bounds = bounds_of(image) if image else []
    at = bisect.bisect(bounds, (address, 2 ** 64)) - 1
    return (image, bounds[at][0]) if at >= 0 and address < bounds[at][1] else None


@cache
def contents(image):
    """The image's bytes, and the address of the first."""
    base = re.search(r"LOAD +\w+ (\w+)", run("readelf", "-lW", image).stdout)[1]
    return Path(image).read_bytes(), int(base, 16)


def is_direct_jump(image, address):
    """callgrind counts one to the start of a function as a call, even within that function."""
    if not image:
        return False
    data, base = contents(image)
    at = address - base
    return bool(re.match(rb"[\x70-\x7f\xe9\xeb]|\x0f[\x80-\x8f]", data[at:at + 2]))


def entries(counts):
    """How often callgrind saw each function entered: by a call, or by a jump from another."""
    found = Counter()
    for (source, target), count in counts.calls.items():
        if function_at(*source) != target or not is_direct_jump(*source):
            found[function_at(*target)] += count
    for (source, target), count in counts.jumps.items():
        if function_at(*source) != function_at(*target):
            found[function_at(*target)] += count
    return +found


@cache
def chosen_by_cpu(image):
    """The addresses that the image's ifunc resolvers load with LEA."""
    (data, _), found = contents(image), set()
    for start, size in re.findall(r": (\w+) +(\d+) IFUNC", run("readelf", "-sW", image).stdout):
        start = int(start, 16)
        for lea in re.finditer(rb"\x8d[\x05\x0d\x15\x35\x3d](....)", data[start:start + int(size)],
                               re.S):
            found.add(start + lea.end() + struct.unpack("<i", lea[1])[0])
    return found


def is_comparable(function):
    """Valgrind adds a library for the dynamic loader to search, and takes the vDSO away."""
    return function and "/ld-linux" not in function[0] and "valgrind" not in function[0]
