"""Call counts of unmodified programs in C, C++ and Rust, against callgrind's.

Both tools count from __libc_start_main up to exit. Stepping the three takes about a minute."""

import os
from collections import Counter

import pytest
from support.callgrind import callgrind, chosen_by_cpu, entries, function_at, is_comparable
from support import plain_only, record, require, rows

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
