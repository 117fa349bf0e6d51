"""Call trees that are known by construction, and counts that `step` gives too."""

import shlex
from collections import Counter

import pytest
from probe.probing import calls_of, counts, fixture, flags, probe, tree
from support import SOURCE, build, record, rows, tickwise


def trick_calls(folder, trick, *options):
    recording = probe(folder, fixture("tricks.c"), trick, options=options)
    return calls_of(recording, "--function", f"use_{trick}")


def test_longjmp_unwinds_and_depth_never_grows(tmp_path):
    turn = ["  __sigsetjmp", "  middle unwound", "    thrower unwound", "      longjmp unwound",
            "  leaf"]
    # Whether longjmp's call has a probe at its return address is the compiler's doing.
    seen = [line.replace("longjmp uncertain", "longjmp unwound")
            for line in tree(trick_calls(tmp_path, "longjmp"))]
    assert seen == ["use_longjmp", *turn * 100]


def test_handler_on_a_higher_stack(tmp_path):
    calls = trick_calls(tmp_path, "altstack", "--except", "sig*", "--except", "__sig*",
                        "--except", "memset")
    handled = ["  interrupted", "    raise", "      on_user signal", "        leaf", "    leaf"]
    escaped = ["  interrupted unwound", "    raise unwound", "      on_user signal unwound",
               "        leaf", "        thrower unwound"]
    # Each turn adds 31 + 1 to the counter, and the handler jumps out once that passes 100.
    assert tree(calls) == ["use_altstack", *handled * 3, *escaped, "  leaf"]


def test_each_fiber_keeps_its_own_stack(tmp_path):
    recording = probe(tmp_path, fixture("tricks.c"), "fibers")
    callers, stack = Counter(), []
    for call in calls_of(recording):
        stack[call["depth"]:] = [call["function"]]
        if call["function"] == "leaf":
            callers[tuple(stack[-4:-1])] += 1
    # The first fiber ends the round, so the second never comes back from its last yield.
    assert callers == {("fiber", "turn", "yield"): 99,
                       ("__libc_start_main", "main", "use_fibers"): 1}
    assert counts(recording)["turn"] == 100


def test_exceptions_unwind_to_the_catcher(tmp_path):
    calls = calls_of(probe(tmp_path, fixture("throws.cpp")), "--function", "main")
    assert tree(calls)[0] == "main"
    for depth, name in enumerate(["rethrower(int)", "guarded(int)", "fail(int)"], 1):
        seen = [(call["depth"] - calls[0]["depth"], "unwound" in flags(call))
                for call in calls if call["function"] == name]
        # Only 0 and 2 are even and inside the vector.
        assert seen == [(depth, i not in (0, 2)) for i in range(20)]


def test_tail_calls_follow_their_callers(tmp_path):
    recording = probe(tmp_path, fixture("shapes.S"))
    plain, odd = ["needs_island", "  tail_calls_if_odd"], ["  loops_to_entry tail"]
    assert tree(calls_of(recording, "--function", "needs_island")) == (plain + plain + odd) * 2


def test_threads_and_processes_have_their_own_rings(tmp_path):
    def leaves_by_thread(trick):
        calls = calls_of(probe(tmp_path, fixture("tricks.c"), trick))
        return sorted(Counter(call["tid"] for call in calls if call["function"] == "leaf").values())
    assert leaves_by_thread("threads") == list(range(1, 21))
    assert leaves_by_thread("fork") == leaves_by_thread("vfork") == [30, 70]


@pytest.mark.parametrize("options", [["-O2", "-static"], ["-O0", "-static"]], ids=" ".join)
def test_counts_equal_those_of_step(tmp_path, options):
    command = [build(SOURCE / "examples/server.c", *options), "6"]
    region = ("--region", "main")
    stepped = counts(record(tmp_path / "step.data", *command, options=region))
    recording = probe(tmp_path, *command, options=region)
    skipped = {row["function"] for row in rows("probes", "--skipped", recording)}
    expected = {name: calls for name, calls in stepped.items()
                if calls and name not in skipped and name[0] != "["}
    assert len(expected) > 20
    assert {name: calls for name, calls in counts(recording).items()
            if calls and name[0] != "["} == expected


def test_library_calls_name_their_library(tmp_path):
    images = {row["function"]: row["image"]
              for row in rows("report", probe(tmp_path, fixture("tricks.c", "-O0"), "none"))}
    assert "libc.so" in images["printf"]


def test_only_and_except(tmp_path):
    def called(*options):
        recording = probe(tmp_path, fixture("tricks.c"), "threads", options=options)
        return {name: calls for name, calls in counts(recording).items() if name[0] != "["}
    assert called("--only", "lea*", "--except", "leaves") == {"leaf": 210}
    # It has probes at its calls and inside it, yet each call shows once.
    assert called("--only", "pthread_create") == {"pthread_create": 20}
    assert called("--only", "pthread_create@libc.so*", "--only", "worker@tricks") == {
        "pthread_create": 20, "worker": 20}
    done = tickwise("run", "--source", "probe", "--only", "laef", "-o", tmp_path / "none.data",
                    "--", fixture("tricks.c"), status=7)
    assert "--only laef matched no function" in done.stderr
    done = tickwise("run", "--source", "probe", "--trigger", "leaf", "--slowest", 1,
                    "--only", "leaf", "-o", tmp_path / "one.data", "--", fixture("tricks.c"),
                    "hurry", status=7)
    assert "matched no function" not in done.stderr


def test_full_waits_rather_than_lose_events(tmp_path):
    recording = probe(tmp_path, fixture("slow.c"), "30000", "0",
                      options=("--full", "--buffer", "16K"))
    assert counts(recording)["handle"] == 30000
    assert rows("info", recording)["gaps"] == 0


def test_wrapped_ring_reveals_the_callers(tmp_path):
    recording = probe(tmp_path, fixture("slow.c"), "30000", "0", options=("--buffer", "16K"))
    worker = [call for call in calls_of(recording) if call["tid"] != call["pid"]]
    assert tree(worker)[0] == "work cut-start"
    assert 400 < len(worker) <= 16384 // 32 + 2
    assert {call["depth"] for call in worker[1:]} == {1}


def test_distortion_is_noted_with_its_remedy(tmp_path):
    def notes(*options):
        path = tmp_path / "hurry.data"
        run = tickwise("run", "--source", "probe", "-o", path, *options, "--",
                       fixture("tricks.c"), "hurry", status=None)
        return run.stderr, tickwise("report", path).stderr, tickwise("probes", path).stderr

    def notes_of_distortion(*options):
        """Time that a hypervisor steals counts as the program's, and can dwarf this run."""
        return next(found for found in (notes(*options) for _ in range(5))
                    if "probes took" in found[2])

    recorded, read, listed = notes_of_distortion()
    assert recorded.count("probes took") == 1
    remedy = shlex.split(recorded.partition("record with")[2].partition("\n")[0])
    assert remedy == ["--except", "leaf"]
    assert "probes took" in read and read.count("\n") == 1 and len(read) <= 81
    assert "record with --except leaf" in listed
    assert "probes took" not in "".join(notes(*remedy))
    assert "record with --max-overhead" in recorded
    # A bound this high drops nothing, and whoever gave it needs no hint to give one.
    recorded, _, listed = notes_of_distortion("--max-overhead", "100000")
    assert "probes took" in listed and "--max-overhead" not in recorded + listed


def test_what_needs_branches_names_the_sources(tmp_path):
    recording = probe(tmp_path, fixture("shapes.S"))
    message = tickwise("branches", recording, status=1).stderr
    assert "pt" in message and "step" in message
