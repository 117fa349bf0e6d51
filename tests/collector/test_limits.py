"""What the collector keeps and drops under its limits, and whether the recording says so."""

import json
import resource
from collections import Counter

import pytest

from support import BUILD, build, plain_only, require, rows, run, tickwise


@pytest.fixture(scope="module")
def bulk():
    return build("collector/bulk.c", "-O2", "-pthread")


def probe(data, options, *command, **run_options):
    return tickwise("run", "--source", "probe", "-o", data, *options.split(), "--", *command,
                    **run_options)


def omissions(data):
    return json.loads(run(BUILD / "tests/recording/dump", data).stdout)["omissions"]


def ticks(data):
    return sum(row["calls"] for row in rows("report", data) if row["function"] == "tick")


def limited(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def test_ended_threads_keep_their_history(data, bulk):
    probe(data, "", bulk, "in-turn", 1100, 120, 0)
    assert ticks(data) == 1100 * 120
    assert omissions(data) == []


@pytest.mark.parametrize("options, cause", [("--max-size 200K", "--max-size"),
                                            ("--trigger nap --buffer 16K", "ended long before")])
def test_ended_threads_that_are_dropped_are_counted(data, bulk, options, cause):
    done = probe(data, options, bulk, "in-turn", 200, 50, 0)
    kept = Counter(call["tid"] for call in rows("calls", data) if call["function"] == "tick")
    whole = sum(count == 50 for count in kept.values())
    [omission] = omissions(data)
    assert omission.startswith(f"{200 - whole} threads lost history") and cause in omission
    assert omission in done.stderr and whole > 10


def test_max_size_bounds_the_first_snapshot_and_keeps_the_firing_thread_whole(data, bulk):
    probe(data, "--trigger nap --max-size 1M", bulk, "together", 6, 20000, 1)
    assert 0.8 * 2**20 < data.stat().st_size <= 2**20
    [snapshot] = rows("snapshots", data)
    kept = Counter(call["tid"] for call in rows("calls", data) if call["function"] == "tick")
    assert kept.pop(snapshot["tid"]) == 20000
    assert len(kept) == 5 and max(kept.values()) < 1.1 * min(kept.values())
    assert omissions(data) == ["5 threads lost history, as --max-size was reached"]


@pytest.mark.parametrize("options", ["--full", "--region nap", "--region ticks", "--every 1ms",
                                     "--trigger nap --max-snapshots 500"])
def test_max_size_stops_every_kind_of_recording(data, bulk, options):
    probe(data, f"{options} --max-size 32K", bulk, "together", 2, 300, 100)
    assert 20 << 10 < data.stat().st_size <= 32 << 10
    assert "recording stopped early, as --max-size was reached" in omissions(data)
    assert rows("info", data)["gaps"] == 0


def test_slow_calls_get_the_room_before_their_surroundings(data, bulk):
    probe(data, "--trigger nap --slowest 3 --max-size 1M", bulk, "together", 2, 150000, 4)
    assert data.stat().st_size <= 2**20
    naps = [call for call in rows("calls", data) if "trigger" in (call["flags"] or "")]
    assert [call["flags"] for call in naps] == ["trigger"] * 3
    assert max(call["duration"] for call in naps) > 150e6


def test_the_slowest_call_is_the_last_to_go(data, bulk):
    probe(data, "--trigger nap --slowest 3 --max-size 10K", bulk, "together", 1, 2000, 4)
    assert data.stat().st_size <= 10 << 10
    assert [int(row["arg0"], 0) for row in rows("snapshots", data)] == [1]
    assert "3 snapshots were dropped, as --max-size was reached" in omissions(data)


@plain_only
def test_memory_does_not_grow_with_the_number_of_slowest(data, bulk):
    def peak(count):
        script = f"{bulk} together 1 60000 20; grep VmHWM /proc/$PPID/status"
        done = probe(data, f"--trigger nap --slowest {count}", "sh", "-c", script)
        return int(done.stdout.split()[1]) << 10

    few, many = peak(2), peak(20)
    assert ticks(data) == 20 * 60000
    assert many - few < data.stat().st_size / 4


def test_threads_cost_no_descriptors(data, bulk):
    probe(data, "", bulk, "together", 100, 10, 1, preexec_fn=limited(resource.RLIMIT_NOFILE, 64))
    assert ticks(data) == 1000 and omissions(data) == []


def test_children_that_get_no_descriptor_are_counted(data, bulk):
    done = probe(data, "", bulk, "children", 50, 10, 0,
                 preexec_fn=limited(resource.RLIMIT_NOFILE, 64))
    traced = {call["pid"] for call in rows("calls", data) if call["function"] == "tick"}
    assert rows("snapshots", data)[0]["pid"] not in traced and ticks(data) == 10 * len(traced)
    cause = "as tickwise ran out of file descriptors (ulimit -Hn)"
    assert f"{50 - len(traced)} threads were not traced, {cause}" in omissions(data)
    assert f"is not recorded, {cause}" in done.stderr and "only root" not in done.stderr


def test_a_failed_write_leaves_its_cause_in_the_file(data, bulk):
    probe(data, "--full --buffer 16K", bulk, "together", 1, 4000000, 1, status=125,
          preexec_fn=limited(resource.RLIMIT_FSIZE, 1 << 20))
    assert omissions(data) == [
        "recording stopped early, as the limit on file size was reached (ulimit -f)"]


def test_every_snapshot_sees_the_mappings_however_many_there_are(data, bulk):
    probe(data, "--trigger nap --max-snapshots 5", bulk, "remap", 2000, 0, 5)
    events = run(require("perf"), "script", "-f", "--show-mmap-events", "-i", data).stdout
    assert all(f"[{0x200000000000 + (round << 20):#x}(" in events for round in range(5))
