"""perf.data in each of the forms that perf writes."""

import struct

import pytest

from recording import perfdata as perf
from recording.helpers import calls_by_perf, calls_by_tickwise, read, saved, trace_of
from support import outside, require, rows, run, tickwise


@pytest.fixture(scope="module")
def program():
    return perf.loop_program()


def sideband(program):
    return perf.one_thread(program)[1:3]


def in_each_form(program):
    info, *kernel_records, trace = records = perf.one_thread(program)
    stream = perf.zstd(b"".join(kernel_records))
    zstd = {**perf.FEATURES, 27: struct.pack("<5I", 0, 1, 1, 1, 1 << 20)}
    tracing_data = perf.record(66, struct.pack("<II", 16, 0)) + bytes(16)
    return {
        "file": perf.as_file(records),
        "pipe": perf.as_pipe([info, tracing_data, trace, *kernel_records]),
        "zstd": perf.as_file([info, perf.compressed(stream), trace], features=zstd),
        "newer zstd": perf.as_file([info, perf.compressed(stream, 83, 37), trace], features=zstd),
        "unknown records": perf.as_file([perf.record(200, bytes(24)), *records,
                                         perf.stamped(50, b"", 1, 1, 1)]),
    }


@pytest.mark.parametrize("form", ["file", "pipe", "zstd", "newer zstd", "unknown records"])
def test_every_form_gives_the_same(program, tmp_path, form):
    path = saved(tmp_path, in_each_form(program)[form])
    found = read(path)
    assert (found["notes"], found["cpu"]) == ("", [6, 85, 4])
    assert [(one["tid"], one["name"]) for one in found["threads"]] == [(100, "loop")]
    assert trace_of(*found["streams"]) == perf.padded(perf.loop_trace(120, 1000))
    assert calls_by_tickwise(path) == 120


def test_perf_reads_these_files_too(program, tmp_path):
    assert calls_by_perf(saved(tmp_path, in_each_form(program)["file"])) == 120


def test_folder_of_kcore(program, tmp_path):
    (tmp_path / "kcore_dir").mkdir()
    saved(tmp_path, in_each_form(program)["file"], "data")
    assert calls_by_tickwise(tmp_path) == 120


@pytest.mark.parametrize("compressor", ["gzip", "zstd"])
def test_compressed_by_its_user(program, tmp_path, compressor):
    run(require(compressor), "-q", saved(tmp_path, in_each_form(program)["file"]))
    assert calls_by_tickwise(*tmp_path.glob("perf.data.*")) == 120


def test_killed_recorder(program, tmp_path):
    path = saved(tmp_path, perf.as_file(perf.one_thread(program), finished=False))
    assert "recorder was killed" in read(path)["notes"]
    assert calls_by_tickwise(path) == 120


@pytest.mark.parametrize("form", ["file", "pipe"])
def test_cut_off_inside_the_trace(program, tmp_path, form):
    whole = (perf.as_file if form == "file" else perf.as_pipe)(perf.one_thread(program))
    trace = perf.loop_trace(120, 1000)
    kept = trace.rindex(perf.PSB)  # after 100 calls
    path = saved(tmp_path, whole[:whole.index(trace) + kept])
    assert trace_of(*read(path)["streams"]) == trace[:kept]
    done = tickwise("report", path)
    assert "cut off" in done.stderr and "tick" in done.stdout


def test_damage_ends_the_reading_there(program, tmp_path):
    records = perf.one_thread(program)
    path = saved(tmp_path, perf.as_file([*records, bytes(8), perf.comm(100, 100, "later")]))
    found = read(path)
    assert f"damaged at byte {104 + 2 * 152 + sum(map(len, records))}" in found["notes"]
    assert found["threads"][0]["name"] == "loop"


@pytest.mark.parametrize("content, cause", [
    (b"", "is empty"),
    (b"#!/bin/sh\n" * 30, "not a perf.data file"),
    (bytes(4096), "not a perf.data file"),
    (b"2ELIFREP" + bytes(200), "big-endian"),
    (perf.loop_trace(3, 1), "tickwise import"),
    (perf.as_file([])[:60], "ends before its first record"),
    (perf.as_file([perf.comm(1, 1, "a")]), "without Intel PT"),
    (perf.as_file([perf.record(70, struct.pack("<Q", 3)), perf.auxtrace(b"x", 1, cpu=0)]),
     "without Intel PT"),
    (perf.as_file([perf.trace_info(snapshots=True)]), "holds no trace"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_refusals(tmp_path, content, cause):
    done = tickwise("report", saved(tmp_path, content), status=1)
    assert cause in done.stderr and done.stdout == ""
    assert done.stderr.count("tickwise:") == 1


@pytest.mark.parametrize("options", [[], ["-z"], ["-o", "-"], ["-z", "-o", "-"]], ids=" ".join)
def test_real_perf_without_pt_is_read_to_its_end(tmp_path, options):
    with open(tmp_path / "piped", "wb") as piped:
        done = run(require("perf"), "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", *options,
                   "--", "true", cwd=tmp_path, stdout=piped, status=None)
    if done.returncode:
        pytest.skip("perf may not record here")
    path = tmp_path / ("piped" if "-" in options else "perf.data")
    assert "is a perf.data file without Intel PT" in tickwise("info", path, status=1).stderr


def test_streamed_records_join_without_their_padding(program, tmp_path):
    trace = perf.loop_trace(120, 1000)
    cuts = [0, 101, 102, 555, len(trace)]  # in mid-packet
    records = [perf.auxtrace(trace[start:end], 9000, tid=100, offset=start)
               for start, end in zip(cuts, cuts[1:])]
    path = saved(tmp_path, perf.as_file([perf.trace_info(), *sideband(program), *records]))
    stream, = read(path)["streams"]
    assert trace_of(stream).rstrip(b"\0") == trace and stream["bytes"] == len(trace_of(stream))
    assert calls_by_tickwise(path) == 120


@pytest.mark.parametrize("lost_at, second_offset, expected", [
    (64, 64, [(0, 64), (1, 64)]),
    (61, 61, [(0, 61), (1, 64)]),
    (24, 64, [(0, 24), (1, 40), (0, 64)]),
    (None, 4096, [(0, 64), (1, 64)]),
], ids=["between records", "at padding", "inside a record", "offsets jump"])
def test_loss_in_a_stream(tmp_path, lost_at, second_offset, expected):
    records = [perf.trace_info(), perf.auxtrace(b"a" * min(second_offset, 64), 9, tid=7),
               perf.auxtrace(b"b" * 64, 9, tid=7, offset=second_offset),
               perf.truncated(8, 32, 5), perf.truncated(7, lost_at, 5) if lost_at else b""]
    stream, = read(saved(tmp_path, perf.as_file(records)))["streams"]
    assert [(lost, len(piece) // 2) for lost, piece in stream["pieces"]] == expected


def with_snapshots(folder, program, copies):
    records = [perf.auxtrace(copy, 9000 + index, tid=100) + perf.ROUND
               for index, copy in enumerate(copies)]
    return saved(folder, perf.as_file([perf.trace_info(True), *sideband(program), *records]))


def test_overlapping_snapshots_count_once(program, tmp_path):
    first, second = perf.loop_trace(120, 1000), perf.loop_trace(70, 5000)
    path = with_snapshots(tmp_path, program, [bytes(500) + first, (first + second)[203:]])
    later = read(path)["streams"][1]
    repeated = first[first.rindex(perf.PSB):]
    assert (later["snapshot"], later["repeated"]) == (1, len(repeated))
    assert trace_of(later).rstrip(b"\0") == repeated + second
    assert calls_by_tickwise(path) == calls_by_perf(path) == 190


def test_a_thread_that_did_not_run_adds_nothing(program, tmp_path):
    first, second = perf.loop_trace(120, 1000), perf.loop_trace(70, 5000)
    path = with_snapshots(tmp_path, program, [first, first, first + second])
    found = read(path)
    assert found["snapshots"] == [9000, 9001, 9002]
    assert [stream["snapshot"] for stream in found["streams"]] == [0, 2]
    assert calls_by_tickwise(path) == 190


@pytest.mark.parametrize("start", [0, (1 << 17) - 1100], ids=["first turn", "across its end"])
def test_snapshots_that_hold_only_what_is_new(program, tmp_path, start):
    """Only the first has a PSB."""
    copies = [perf.loop_trace(120, 1000), *(perf.loop_trace(7, time)[16:].replace(b"\x02\x23", b"")
                                            for time in (5000, 7000))]
    records = [perf.auxtrace(copy, 9000, tid=100,
                             offset=(start + sum(map(len, copies[:index]))) % (1 << 17))
               for index, copy in enumerate(copies)]
    path = saved(tmp_path, perf.as_file([perf.trace_info(True), *sideband(program), *records]))
    assert [calls_by_tickwise(path, "--snapshot", number) for number in (1, 2, 3)] == [120, 7, 7]


def test_snapshots_apart_are_kept_whole(program, tmp_path):
    copies = [perf.loop_trace(120, 1000), perf.loop_trace(120, 5000)]
    path = with_snapshots(tmp_path, program, copies)
    assert [stream["repeated"] for stream in read(path)["streams"]] == [0, 0]
    assert calls_by_tickwise(path) == 240


def test_per_cpu_with_switches(program, tmp_path):
    def turn(tid, time, cpu):
        return b"".join(perf.switch(100, tid, time + 900 * out, cpu, out) for out in (0, 1))

    records = [perf.trace_info(True, per_cpu=True), *sideband(program),
               perf.fork(100, 101, 100, 100, 500), turn(100, 3000, 1), turn(101, 2000, 0),
               turn(100, 1000, 0),
               perf.auxtrace(perf.loop_trace(10, 1100) + perf.loop_trace(20, 2100), 9000, 100, 0),
               perf.auxtrace(perf.loop_trace(40, 3100), 9000, 100, cpu=1, queue=1)]
    path = saved(tmp_path, perf.as_file(records))
    found = read(path)
    assert [(one["snapshot"], one["tid"], one["cpu"]) for one in found["streams"]] == [
        (0, -1, 0), (0, -1, 1)]
    assert found["cpus"][0] == [[1000, 100, "in"], [1900, 100, "out"],
                                [2000, 101, "in"], [2900, 101, "out"]]
    assert [time for time, _, _ in found["threads"][0]["switches"]] == [1000, 1900, 3000, 3900]
    assert [calls_by_tickwise(path, "--thread", tid) for tid in (100, 101)] == [50, 20]
    assert calls_by_perf(path) == 70


def test_per_cpu_without_switches_says_so(tmp_path):
    records = [perf.trace_info(per_cpu=True, switches=False), perf.fork(100, 101, 100, 100, 5),
               perf.comm(100, 100, "main"), perf.auxtrace(b"x", 9, cpu=0)]
    assert "cannot be told apart" in read(saved(tmp_path, perf.as_file(records)))["notes"]


def test_sideband_is_replayed_by_time(tmp_path):
    records = [perf.mmap(300, "/second", 50), perf.comm(300, 300, "second", 40, execs=True),
               perf.comm(400, 400, "bare", 60, execs=True), perf.fork(400, 400, 100, 100, 30),
               perf.fork(300, 300, 100, 100, 30), perf.fork(200, 200, 100, 100, 20),
               perf.fork(100, 101, 100, 100, 20), perf.mmap(100, "/first", 10),
               perf.comm(100, 100, "first", 5), perf.trace_info(), perf.auxtrace(b"x", 9, tid=100)]
    threads = read(saved(tmp_path, perf.as_file(records)))["threads"]
    assert [(one["pid"], one["tid"], one["name"], one["program"]) for one in threads] == [
        (100, 100, "first", "/first"), (100, 101, "first", "/first"), (200, 200, "first", "/first"),
        (300, 300, "second", "/second"), (400, 400, "bare", "")]


def test_trace_inside_samples(program, tmp_path):
    first, second = perf.loop_trace(60, 1000), perf.loop_trace(30, 5000)
    records = [perf.trace_info(), *sideband(program), perf.aux_sample(100, 2000, first),
               perf.aux_sample(100, 6000, first[99:] + second)]
    path = saved(tmp_path, perf.as_file(records, perf.SAMPLING))
    assert read(path)["snapshots"] == [2000, 6000]
    assert calls_by_tickwise(path) == 90


def test_lost_sideband_is_said(program, tmp_path):
    lost = perf.stamped(2, struct.pack("<QQ", perf.PT, 1234), 100, 100, 7)
    path = saved(tmp_path, perf.as_file([*perf.one_thread(program), lost]))
    assert "lost 1,234 records" in read(path)["notes"]


@pytest.mark.parametrize("name, sizes, switches", [
    ("perf.data.intel_pt-4.14", [12240, 137728], 152),
    ("perf.data.piped.intel_pt-4.14", [76400, 68192], 552),
])
def test_real_files_per_cpu(name, sizes, switches):
    path = outside(f"quipper/{name}")
    found = read(path)
    assert [stream["bytes"] for stream in found["streams"]] == sizes
    assert sum(len(thread["switches"]) for thread in found["threads"]) == switches
    assert (found["mtc_period"], found["kernel"], found["cut_off"]) == (3, 1, 0)
    assert "echo" in [thread["name"] for thread in found["threads"]]
    assert rows("info", path)["trace_bytes"] == sum(sizes)
    shown = tickwise("info", path).stdout
    assert "echo" in shown and "/lib64/ld-2.23.so" in shown and "/usr/bin/coreutils" in shown


def test_real_trace_inside_samples():
    path = outside("memgaze/ubench-500k_O3.data")
    dumped = run(require("perf"), "report", "--stats", "-i", path)
    samples = int(dumped.stdout.split("SAMPLE events:")[1].split()[0])
    assert len(read(path)["snapshots"]) == samples


@pytest.mark.parametrize("config, reason", [(0x401, "branch=0"), (0x2401 | 1 << 55, "notnt")])
def test_settings_that_trace_no_flow_are_refused(tmp_path, config, reason):
    events = {**perf.EVENTS, perf.PT: perf.attr(8, config)}
    path = saved(tmp_path, perf.as_file(perf.one_thread(perf.loop_program()), events))
    assert f"recorded with {reason}," in tickwise("report", path, status=1).stderr


def test_without_the_pt_bit_branches_are_traced_anyway(tmp_path):
    events = {**perf.EVENTS, perf.PT: perf.attr(8, 0x400)}
    path = saved(tmp_path, perf.as_file(perf.one_thread(perf.loop_program()), events))
    assert calls_by_tickwise(path) == 120


def bytes_by_thread(path):
    table = tickwise("info", path).stdout.split("trace bytes")[1].split("\n\n")[0]
    return [int(line.split()[2].replace(",", "")) for line in table.splitlines()[1:] if line]


@pytest.mark.parametrize("name", ["perf.data.intel_pt-4.14", "perf.data.piped.intel_pt-4.14"])
def test_the_threads_of_a_real_recording_have_all_its_bytes(name):
    path = outside(f"quipper/{name}")
    assert sum(bytes_by_thread(path)) == rows("info", path)["trace_bytes"]


def test_bytes_that_snapshots_share_count_once_for_their_thread(tmp_path):
    program, trace = perf.loop_program(), perf.padded(perf.loop_trace(400, 1000))
    path = saved(tmp_path, perf.as_file([
        perf.trace_info(snapshots=True), perf.mmap(100, program, identity=perf.build_id(program)),
        perf.auxtrace(trace[:2048], 9000, 100), perf.ROUND,
        perf.auxtrace(trace[1024:], 9500, 100, offset=1024)]))
    assert bytes_by_thread(path) == [len(trace)] == [rows("info", path)["trace_bytes"]]
