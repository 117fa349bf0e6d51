"""The answers under the probe source, in real time. Nothing here depends on a quiet machine."""

import pytest
from support import build, record, rows, tickwise

FLAGS = ("-O2", "-pthread", "-Wl,-z,now")


def probe(output, program, *options):
    return record(output, program, source="probe", options=options)


@pytest.fixture(scope="module")
def lock(tmp_path_factory):
    return probe(tmp_path_factory.mktemp("probe") / "lock.data", build("report/lock.c", *FLAGS),
                 "--trigger", "handle", "--slowest", 1)


def test_explain_finds_a_real_wait_for_a_lock(lock):
    cause = rows("explain", "handle", lock)[0]
    assert cause["function"] == "pthread_mutex_lock" and cause["extra"] > 150e6
    # Where the kernel hides its switches, the wait is the library call's own time.
    assert cause["kind"] in ("off-cpu", "own-time") and cause["instructions"] is None


def test_latency_of_the_whole_run(lock):
    [run] = rows("latency", "handle", lock)
    assert (run["population"], run["calls"], run["p99"]) == ("run", 60, None)
    assert run["min"] <= run["p50"] <= run["p90"] < run["max"]
    assert run["max"] == pytest.approx(rows("calls", lock, "--call", "slowest")[0]["duration"],
                                       rel=0.2)
    for narrowed in (["handle", "--snapshot", 1], ["checksum"]):
        assert rows("latency", *narrowed, lock)[0]["population"] == "snapshots"


def test_what_needs_branches_names_the_sources_that_have_them(lock):
    for arguments in (["branches"], ["diff", "--metric", "instructions", lock]):
        done = tickwise(*arguments, lock, "--format", "csv", status=1)
        assert "--source step" in done.stderr and "--source pt" in done.stderr and not done.stdout
    info = rows("info", lock)
    assert info["instructions"] is info["branches"] is None and info["resolution"] > 0


@pytest.mark.parametrize("options, warning", [
    ((), None),
    (("--except", "reply"), "only one has a probe on reply"),
    (("--timing", "light"), "--timing light"),
])
def test_only_like_probes_are_gated(tmp_path, options, warning):
    old = probe(tmp_path / "old.data", build("report/change.c", "-O2"))
    new = probe(tmp_path / "new.data", build("report/change.c", "-O2", "-DINLINE_TRIM"), *options)
    limit = 0 if warning else 10 ** 9
    notes = tickwise("diff", old, new, "--max-regression", limit).stderr
    assert (warning in notes and "not applied" in notes) if warning else "fairly" not in notes


def test_snapshots_give_the_duration_of_a_short_trigger_call(tmp_path):
    path = probe(tmp_path / "short.data", build("report/change.c", "-O2"), "--region", "serve")
    [call] = rows("calls", path, "--call", "trigger", "--max-depth", 0)
    # Only a call that lasts long, as after a preemption, is timed by the collector itself.
    assert rows("snapshots", path)[0]["duration"] == call["duration"] or call["duration"] > 1e6


@pytest.mark.parametrize("option", ["--trigger", "--region"])
def test_the_stop_for_a_snapshot_is_not_shown_as_the_program_s_wait(tmp_path, option):
    data = probe(tmp_path / "stop.data", build("report/tree.c", "-O0"), option, "serve")
    assert [call for call in rows("calls", data, "--all")
            if call["detail"] == "blocked" and "cut-end" in (call["flags"] or "")] == []


def test_a_hold_in_a_call_is_not_passed_off_as_the_program_s_time(tmp_path):
    data = probe(tmp_path / "loads.data", build("report/loads.c", *FLAGS), "--full")
    load, *inside = rows("calls", data, "--function", "dlopen")
    held = sum(call["duration"] for call in inside if call["function"] == "[held by tickwise]")
    assert held > 0
    # A preemption may dwarf the hold, which is then not worth a word.
    notable = held > load["duration"] / 100
    for verb in ("latency", "explain"):
        assert ("tickwise held the thread" in tickwise(verb, "dlopen", data).stdout) == notable
    causes = [cause for cause in rows("explain", "dlopen", data) if "[held" in cause["path"]]
    assert all(cause["detail"] == "held" and "held by tickwise" in cause["text"]
               for cause in causes)


def test_a_hold_does_not_make_a_call_slow(tmp_path):
    data = probe(tmp_path / "loads.data", build("report/loads.c", *FLAGS),
                 "--trigger", "main", "--slowest", 1)
    [snapshot] = rows("snapshots", data)
    main, *inside = rows("calls", data, "--call", "trigger")
    assert "[held by tickwise]" in [call["function"] for call in inside]
    # The hold takes messages between three processes, and a reading of the program's mappings.
    assert 0 < snapshot["duration"] < main["duration"] - 20_000
