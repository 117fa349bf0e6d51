"""What a snapshot holds, checked against single-stepping, perf and the programs' known calls."""

import re

import pytest

from guest.results import Recording, counts, flow, triggers
from support import record, rows, run, tickwise

RUN = "tickwise run --source pt"


@pytest.fixture(scope="module")
def stepped(guest, tmp_path_factory):
    """Every branch of the freestanding program, by single-stepping on the host."""
    path = tmp_path_factory.mktemp("stepped") / "step.data"
    record(path, guest.bin / "freestanding", options=["--full"])
    return rows("branches", path)


def through_target(branches):
    """The branches up to the return from target."""
    returns = [index for index, row in enumerate(branches)
               if row["kind"] == "return" and re.match(r"target\b", row["from_symbol"])]
    assert len(returns) == 1
    return branches[:returns[0] + 1]


def check_tail(recording, stepped):
    branches = recording.rows("branches")
    ours, truth = flow(branches), flow(through_target(stepped))
    assert flow(through_target(branches)) == ours
    assert 1000 < len(ours) < len(truth) / 4
    assert ours == truth[-len(ours):]
    [trigger] = triggers(recording.calls())
    assert (trigger["function"], trigger["flags"]) == ("target", "trigger")
    [snapshot] = recording.rows("snapshots")
    assert [int(snapshot[name], 0) for name in ("arg0", "arg1")] == [0x1234, 42]
    recording.check_against_perf()


def test_a_wrapped_ring_ends_with_the_trigger_call(guest, stepped):
    job = guest.run(f"{RUN} --buffer 16K --trigger target -- freestanding")
    check_tail(Recording(job), stepped)


def test_the_program_does_not_wait_at_a_hit_while_tickwise_is_stopped(guest):
    job = guest.run(f"""
        {RUN} --buffer 16K --trigger target -- freestanding stop &
        await grep -q '^State:.T' /proc/$!/status
        await grep -q '^State:.Z' /proc/$(pidof freestanding)/status
        kill -CONT $!
        wait $!
    """)
    assert "1 breakpoint hit was missed" in job.stderr
    assert [row["reason"] for row in Recording(job).rows("snapshots")] == ["exit"]


def test_full_has_every_branch_from_start_to_exit(guest, stepped):
    recording = Recording(guest.run(f"{RUN} --full --buffer 64K -- freestanding"))
    assert recording.rows("info")["trace_bytes"] > 64 << 10
    assert flow(recording.rows("branches")) == flow(stepped)
    recording.check_against_perf()


def test_full_shows_lost_trace_as_a_gap_and_goes_on(guest, stepped):
    job = guest.run(f"""
        {RUN} --full --buffer 16K -- freestanding stop &
        await grep -q '^State:.T' /proc/$!/status
        await grep -q '^State:.[tZ]' /proc/$(pidof freestanding)/status
        kill -CONT $!
        wait $!
    """)
    assert "faster than it could be written" in job.stderr
    recording = Recording(job)
    assert recording.rows("info")["errors"] == 0
    ours, truth = flow(recording.rows("branches")), flow(stepped)
    kinds = [kind for kind, _, _ in ours]
    before = kinds.index("gap")
    assert before > 100 and ours[:before] == truth[:before]
    assert len(ours) < len(truth)


def test_each_region_is_a_snapshot_that_decodes_on_its_own(guest):
    recording = Recording(guest.run(f"{RUN} --region handle --skip 2 -- server 6"))
    assert [int(row["arg0"], 0) for row in recording.rows("snapshots")] == [3, 4, 5, 6]
    calls = recording.calls()
    for snapshot in range(1, 5):
        assert sum(row["function"] == "add" and row["snapshot"] == snapshot for row in calls) == 3
    assert "usleep" not in {row["function"] for row in calls}
    recording.check_against_perf()


def test_a_trigger_fires_in_a_library_that_a_child_loads(guest):
    job = guest.run(f"""
        export LD_LIBRARY_PATH={guest.bin}
        {RUN} --trigger plugin_twice -- family plugin
    """)
    assert job.stdout == "42\n"
    recording = Recording(job)
    calls = recording.calls()
    [trigger] = triggers(calls)
    [handler] = [row for row in calls if row["function"] == "on_signal"]
    assert trigger["function"] == "plugin_twice" and trigger["pid"] != handler["pid"]
    assert handler["flags"] == "signal"
    recording.check_against_perf()


def test_code_that_is_mapped_briefly_at_one_address(guest):
    """The loader is not involved, and all is gone by the snapshot: only MMAP2 records show it."""
    job = guest.run(f"{RUN} -- overlays {guest.bin}/plugin {guest.bin}/thrice "
                    f"{offset_of(guest.bin / 'plugin', 'plugin_twice')} "
                    f"{offset_of(guest.bin / 'thrice', 'plugin_thrice')}")
    assert job.stdout == "42 63 42\n"
    recording = Recording(job)
    assert [row["function"] for row in recording.calls() if "plugin_" in row["function"]] == [
        "plugin_twice", "plugin_thrice", "plugin_twice"]
    recording.check_against_perf()


def offset_of(library, function):
    """GNU ld puts a library's code at file offsets that equal its addresses."""
    return int(re.search(rf"(\w+) T {function}", run("nm", library).stdout)[1], 16)


def test_a_crash_ends_the_snapshot(guest):
    recording = Recording(guest.run(f"touch crash; {RUN} -- server", status=128 + 4))
    assert [row["reason"] for row in recording.rows("snapshots")] == ["crash"]
    assert [row["function"] for row in recording.calls() if row["image"]][-1] == "crash"


def test_sleep_shows_as_off_cpu_with_its_real_length(guest):
    recording = Recording(guest.run(f"STALL=1 {RUN} --trigger stall -- server 26"))
    calls = recording.calls("--call", "trigger")
    asleep = sum(row["duration"] for row in calls if row["function"] == "[off-cpu]")
    assert calls[0]["function"] == "stall" and calls[0]["unit"] == "ns"
    assert 0.55e9 < asleep < calls[0]["duration"] < 5e9


def test_a_long_system_call_fills_the_ring_and_shows_as_kernel_time(guest):
    # With `handle` as the trigger, the ring would be copied out while it runs.
    recording = Recording(guest.run(
        f"{RUN} --buffer 64K --trigger-entry afterwards -- syscall",
        as_root="echo Y >/sys/module/intel_pt_standin/parameters/kernel_mtcs"))
    [first, *_] = [row for row in recording.calls() if row["function"] == "[kernel]"]
    # The stand-in writes five bytes every 1.6 µs, so the ring holds 21 ms, less up to a PSB period.
    assert "cut-start" in first["flags"]
    outside = sum(row["self"] for row in recording.rows("report") if not row["image"])
    assert 10e6 < outside < recording.rows("info")["covered"]
    assert "stayed in the kernel" in tickwise("report", recording.path, env=recording.env).stderr
    recording.check_against_perf()


def test_old_context_switches_are_dropped_with_the_old_trace(guest):
    job = guest.run(f"""
        {RUN} --buffer 16K -o short.data -- server 200
        {RUN} --buffer 16K -o long.data -- server 1200
    """)
    short, long = (Recording(job, name).path.stat().st_size for name in ("short.data", "long.data"))
    assert long < 1.5 * short


def test_intervals_and_signals_take_snapshots_of_a_running_program(guest):
    recording = Recording(guest.run(f"""
        {RUN} --every 200ms --max-snapshots 3 -- server &
        await snapshots_reach 3
        touch stop
        wait $!
        mv tickwise.data every.data
        rm ready stop
        {RUN} -- server &
        await test -e ready
        kill -USR2 $!
        await snapshots_reach 1
        touch stop
        wait $!
    """))
    assert recording.rows("snapshots")[0]["reason"] == "signal"
    recording.path = recording.path.with_name("every.data")
    assert [row["reason"] for row in recording.rows("snapshots")] == ["interval"] * 3
    recording.check_against_perf()


@pytest.mark.parametrize("options, broadwell, config", [
    ("", False, "pt,cyc,mtc,tsc,noretcomp,branch,mtc_period=3,psb_period=3"),
    ("--timing balanced", False, "pt,cyc,mtc,tsc,branch,mtc_period=3,psb_period=3"),
    ("--timing light", False, "pt,mtc,tsc,branch,mtc_period=3,psb_period=3"),
    ("", True, "pt,tsc,branch"),
])
def test_the_config_is_the_best_that_the_cpu_has(guest, options, broadwell, config):
    job = guest.run(f"{RUN} {options} -- server 3", broadwell=broadwell)
    assert ("no cycle counts" in job.stderr) == broadwell
    recording = Recording(job)
    packets = set(re.findall(r"\b(CYC|MTC) 0x", recording.perf("script", "-D")))
    assert packets == {name.upper() for name in ("cyc", "mtc") if name in config.split(",")}
    shifts = {"pt": 0, "cyc": 1, "mtc": 9, "tsc": 10, "noretcomp": 11, "branch": 13,
              "mtc_period": 14, "psb_period": 24}
    terms = [(term + "=1").split("=") for term in config.split(",")]
    bits = sum(int(term[1]) << shifts[term[0]] for term in terms)
    assert f"config: {bits:#x}," in recording.perf("evlist", "-v")
    assert counts(recording.calls())["add"] == 9
    recording.check_against_perf()
