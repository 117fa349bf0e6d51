"""Call counts of unmodified programs in C, C++ and Rust, against callgrind's.

Both tools count from __libc_start_main up to exit. Stepping the three takes about a minute."""

import bisect
import os
import re
import struct
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from support.callgrind import callgrind
from support import plain_only, record, require, rows, run

NUMBERS = "".join(f"{n * 7919 % 1000} line {n}\n" for n in range(540))
RULES = "rule cc\n  command = cc $in -o $out\n" + "".join(
    f"build o{n}: cc {' '.join(f'o{m}' for m in range(max(0, n - 2), n))}\n" for n in range(67))

# Each command, its input, and the depth at which it calls exit: ninja does so from a function that
# main calls, and the others return from main, which is at depth 2.
PROGRAMS = {
    "C": (["sort", "--parallel=1", "-n", "input"], NUMBERS, 2),
    "C++": (["ninja", "-f", "input", "-t", "commands"], RULES, 4),
    "Rust": (["hexyl", "--color=always", "input"], NUMBERS[:200], 2),
}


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


def entries(counts):
    """How often callgrind saw each function entered: by a call, or by a jump from another."""
    found = Counter()
    for (_, target), count in counts.calls.items():
        found[function_at(*target)] += count
    for (source, target), count in counts.jumps.items():
        if function_at(*source) != function_at(*target):
            found[function_at(*target)] += count
    return +found


@cache
def chosen_by_cpu(image):
    """The addresses that the image's ifunc resolvers load with LEA."""
    data, found = Path(image).read_bytes(), set()
    for start, size in re.findall(r": (\w+) +(\d+) IFUNC", run("readelf", "-sW", image).stdout):
        start = int(start, 16)
        for lea in re.finditer(rb"\x8d[\x05\x0d\x15\x35\x3d](....)", data[start:start + int(size)],
                               re.S):
            found.add(start + lea.end() + struct.unpack("<i", lea[1])[0])
    return found


def is_comparable(function):
    """Valgrind adds a library for the dynamic loader to search, and takes the vDSO away."""
    return function and "/ld-linux" not in function[0] and "valgrind" not in function[0]


@plain_only
@pytest.mark.parametrize("language", PROGRAMS)
def test_calls_are_callgrind_s_and_the_stack_comes_back(language, tmp_path):
    (name, *arguments), text, exit_depth = PROGRAMS[language]
    (tmp_path / "input").write_text(text)
    command = [require(name), *arguments]
    where = {"cwd": tmp_path, "env": {"HOME": os.environ["HOME"], "LC_ALL": "C"}}
    recording = record(tmp_path / "step.data", *command, options=["--region", "__libc_start_main"],
                       timeout=600, **where)
    info, calls = rows("info", recording), rows("calls", recording)
    assert info["instructions"] > 1_000_000 and info["gaps"] == 0

    [leaving] = [call for call in calls if call["function"] == "exit"]
    flags = Counter(flag for call in calls for flag in (call["flags"] or "").split("|"))
    assert leaving["depth"] == exit_depth
    assert set(flags) <= {"", "tail", "cut-end", "trigger"}
    assert flags["cut-end"] == 1 + info["calls"] - info["returns"] == 1 + calls[-1]["depth"]

    # Rust's start-up finds its stack in /proc/self/maps, which is longer under valgrind.
    skipped = [call["end"] for call in calls if call["function"] == "pthread_getattr_np"]
    ours = Counter()
    for call in calls[1:calls.index(leaving)]:
        if call["start"] >= max(skipped, default=0) and (call["image"] or "").startswith("/"):
            ours[function_at(os.path.realpath(call["image"]), int(call["address"], 16))] += 1
    theirs = entries(callgrind(tmp_path / "out", *command, part=1 + len(skipped), **where, options=[
        "--show-below-main=yes", "--zero-before=__libc_start_main*",
        "--dump-after=pthread_getattr_np*", "--dump-before=exit"]))
    compared = set(filter(is_comparable, ours | theirs))
    # Valgrind shows the program another CPU, for which glibc may choose other string functions,
    # and system calls in place of the vDSO.
    chosen = {function for function in compared if function[1] in chosen_by_cpu(function[0])}
    same_choices = all(theirs[function] for function in chosen)
    compared -= {function for function in chosen if not same_choices or not ours[function]}
    assert len(compared) > 50 and sum(ours[function] for function in compared) > 5000
    assert {(function[0], hex(function[1])): (ours[function], theirs[function])
            for function in compared if ours[function] != theirs[function]} == {}
