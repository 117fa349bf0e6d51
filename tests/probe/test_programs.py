"""With probes in every function, programs do what they do without."""

import re
import resource
import signal
from collections import Counter

import pytest
from probe.probing import EVERYWHERE, behaviour, calls_of, counts, fixture, probe
from support import TICKWISE, build, plain_only, require, rows, run, tickwise

TRICKS = ["longjmp", "signals", "altstack", "fibers", "fork", "vfork", "threads", "backtrace",
          "floats", "gs"]


def check_unchanged(folder, *command, options=EVERYWHERE, status=0):
    recording = folder / "probe.data"
    expected = behaviour(*command)
    assert expected[0] == status and expected[1]
    assert behaviour(TICKWISE, "run", "--source", "probe", "-o", recording, *options, "--",
                     *command) == expected
    return recording


def share_probed(recording, image):
    functions = [row for row in rows("probes", recording)
                 if image in row["image"] and row["address"]]
    assert all(bool(row["reason"]) == (row["probes"] == "none") for row in functions)
    assert len(functions) > 300
    return sum(row["probes"] == "inside" for row in functions) / len(functions)


def calls_in(recording, image):
    return sum(row["calls"] for row in rows("report", recording) if image in (row["image"] or ""))


@pytest.mark.parametrize("trick", TRICKS)
def test_tricks_with_the_c_library_probed(tmp_path, trick):
    recording = check_unchanged(tmp_path, fixture("tricks.c"), trick, status=7)
    assert calls_in(recording, "libc.so") or trick == "gs"


@pytest.mark.parametrize("compiler, options", [("gcc", ["-static", "-Os"]), ("gcc", ["-O0"]),
                                               ("clang", ["-fno-plt", "-fcf-protection"])],
                         ids=["static", "unoptimised", "clang"])
def test_tricks_in_other_builds(tmp_path, compiler, options):
    program = fixture("tricks.c", *options, compiler=compiler)
    for trick in ["altstack", "fibers", "vfork", "backtrace"]:
        check_unchanged(tmp_path, program, trick, options=(), status=7)


def test_signals_inside_probes(tmp_path):
    recording = tmp_path / "probe.data"
    done = run(TICKWISE, "run", "--source", "probe", "--buffer", "1M", "-o", recording, "--",
               fixture("tricks.c"), "signals", status=7)
    assert done.stdout == "0\n"
    assert int(re.search(r"strays=(\d+)", done.stderr)[1]) == 0
    calls = rows("calls", recording, "--function", "on_alarm", "--max-depth", "0")
    assert calls and all(call["flags"] in ("signal", "cut-start") for call in calls)
    assert rows("info", recording)["gaps"] == 0


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_exceptions(tmp_path, compiler):
    program = fixture("throws.cpp", compiler=compiler)
    recording = check_unchanged(tmp_path, program, status=3,
                                options=() if compiler == "clang++" else EVERYWHERE)
    assert counts(recording, "--function", "fail") and calls_in(recording, "throws")


def test_rust_panics(tmp_path, monkeypatch):
    monkeypatch.setenv("RUST_BACKTRACE", "0")
    recording = check_unchanged(tmp_path, build("probe/panics.rs", "-O"), status=101)
    assert counts(recording)["panics::pick"] == 8


def test_sqlite(tmp_path):
    query = """create table t(a, b);
        with recursive c(x) as (select 1 union all select x + 1 from c where x < 2000)
        insert into t select x, printf('%.3f', x * 1.5) from c;
        create index i on t(b);
        select count(*), sum(a), max(b), json_group_array(a % 7) from t where b like '1%';"""
    recording = check_unchanged(tmp_path, require("sqlite3"), ":memory:", query)
    assert share_probed(recording, "libsqlite3") >= 0.85
    assert calls_in(recording, "libsqlite3") > 10000


def test_xz_with_threads(tmp_path):
    text = tmp_path / "numbers"
    text.write_text("".join(f"{n * n}\n" for n in range(20000)))
    recording = check_unchanged(tmp_path, require("xz"), "-1", "-T2", "--block-size=50k",
                                "-c", text)
    assert share_probed(recording, "liblzma") >= 0.85
    assert rows("info", recording)["threads"] >= 2


@plain_only
def test_python(tmp_path):
    script = """import json, re, threading
def deep(n):
    return 1 // n + deep(n - 1)
def work():
    try:
        deep(50)
    except ZeroDivisionError as error:
        print(error, re.findall(r"\\d\\d", json.dumps({n: 2.5 ** n for n in range(20)})))
thread = threading.Thread(target=work)
thread.start()
thread.join()
raise SystemExit(5)"""
    recording = check_unchanged(tmp_path, require("/usr/bin/python3"), "-I", "-c", script, status=5)
    assert share_probed(recording, "bin/python3") >= 0.75


def test_awkward_shapes(tmp_path):
    recording = check_unchanged(tmp_path, fixture("shapes.S"), options=())
    skipped = {row["function"]: row["reason"] for row in rows("probes", "--skipped", recording)
               if "bounds" not in row["reason"]}
    assert skipped == {
        "holds_data": "code reads its bytes, or computes addresses in it",
        "too_short": "no room for a jump at its entry or at an exit",
        "runs_on_framed": "it runs on into the next function",
        "calls_inside": "it calls into its own middle",
    }
    # main calls each four times. Two more call others, and odd arguments go on by a jump.
    seen = counts(recording)
    expected = dict.fromkeys(["keeps_registers", "reads_red_zone", "fills_red_zone",
                              "calls_at_once", "needs_island", "shares_a_return", "switches",
                              "skips_a_prefix", "reads_by_rip", "calls_then_ends", "runs_on",
                              "has_zero_fill"], 4)
    expected.update(tail_calls_if_odd=4 + 4, loops_to_entry=4 + 4 + 2 + 2, is_run_into=4 + 4,
                    compares=4 + 4)
    assert {name: seen[name] for name in expected} == expected
    assert Counter(call["flags"] or "" for call in calls_of(recording)
                   if call["function"] in ("runs_on", "is_run_into")) == {"": 8, "tail": 4}


@pytest.mark.parametrize("flags", [(), ("-DBY_GOT",)], ids=["plt", "got"])
def test_library_calls_from_skipped_functions(tmp_path, flags):
    recording = check_unchanged(tmp_path, fixture("skipped.S", *flags), options=())
    assert {row["function"] for row in rows("probes", "--skipped", recording)} >= {
        "has_no_cfi", "has_no_bounds", "holds_data", "computes_jump", "hides_call"}
    report = {row["function"]: (row["calls"], row["partial"]) for row in rows("report", recording)}
    assert [report[name] for name in ("getppid", "getuid", "getgid", "geteuid", "getegid")] == [
        (2, False), (2, False), (1, False), (3, False), (1, True)]
    # Where the caller is understood, the return has a probe too.
    assert {(call["function"], call["flags"] or "") for call in calls_of(recording)
            if call["function"] in ("getppid", "getgid")} == {("getppid", ""),
                                                              ("getgid", "uncertain")}


@pytest.mark.parametrize("flags", [("-fPIE", "-pie"), ("-fno-PIE", "-no-pie"), ("-fno-plt",)])
def test_a_library_function_whose_address_is_taken_has_a_lower_bound(tmp_path, flags):
    recording = check_unchanged(tmp_path, fixture("pointers.c", "-O2", *flags), options=())
    report = {row["function"]: (row["calls"], row["partial"]) for row in rows("report", recording)}
    assert [report[name] for name in ("getppid", "getuid", "getgid", "geteuid")] == [
        (1, False), (1, True), (1, True), (1, True)]
    assert rows("info", recording, "--strict")["complete"]
    assert "through a pointer" in tickwise("latency", "getuid", recording, "--strict",
                                           status=3).stderr


def test_snapshot_ends_at_a_crash(tmp_path):
    recording = probe(tmp_path, fixture("tricks.c"), "crash", status=128 + signal.SIGSEGV)
    assert [row["reason"] for row in rows("snapshots", recording)] == ["crash"]
    calls = [call for call in rows("calls", recording) if call["function"][0] != "["]
    assert [(call["function"], call["flags"] or "") for call in calls[-2:]] == [
        ("read_from", "cut-end"), ("leaf", "")]


@plain_only
def test_program_with_little_address_space(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    recording = probe(tmp_path, fixture("tricks.c"), "threads", status=7, preexec_fn=limit)
    assert counts(recording)["worker"] == 20
