"""Perfetto's trace processor reads both timeline formats, and must find what `calls` prints."""

import json

import pytest

from export import samples
from export.samples import exact_rows, export, nearest
from support import require, rows, run

SLICES = """select tid, depth, s.name, ts, dur from slice s
            join thread_track t on s.track_id = t.id join thread using (utid) order by tid, s.id"""
ON_THREADS = "track_id in (select id from thread_track)"
MARKERS = f"select category, name, ts from slice where not {ON_THREADS} order by ts"

both_formats = pytest.mark.parametrize("name", ["out.pftrace", "out.json"])


def expected_slices(calls):
    by_thread = sorted(calls, key=lambda call: call["tid"])
    return [[call["tid"], call["depth"], call["function"], nearest(call["start"]),
             nearest(call["end"]) - nearest(call["start"])] for call in by_thread]


@both_formats
@pytest.mark.parametrize("sample", ["triggered", "timed", "probed", "scripted"])
def test_slices_are_the_calls(perfetto, tmp_path, name, sample):
    recording = getattr(samples, sample)()
    slices = perfetto(export(recording, tmp_path / name), SLICES)
    assert len(slices) > 5
    expected = expected_slices(exact_rows("calls", recording))
    if name == "out.json":
        # Calls that round to no time are instants there, and those do not nest.
        for row in slices + expected:
            row[1] = row[1] if row[4] else None
    assert slices == expected


@both_formats
def test_nanoseconds_stay_exact_after_a_year_of_uptime(perfetto, tmp_path, name):
    assert int(rows("info", samples.scripted())["time_origin"]) >= samples.YEAR - 1000
    slices = perfetto(export(samples.scripted(), tmp_path / name), SLICES)
    before, long, after = [(ts, dur) for _, depth, _, ts, dur in slices if depth == 1][:3]
    assert [before[1], long[1], after[1]] == [3, samples.SIX_SECONDS, 3]
    assert after[0] - before[0] == 3 + 10 + samples.SIX_SECONDS + 10


@both_formats
def test_filtered_calls_keep_their_nesting(perfetto, tmp_path, name):
    options = ["--function", "fib", "--max-depth", "2", "--min-duration", "20insn"]
    calls = exact_rows("calls", samples.stepped(), *options)
    for tid in {call["tid"] for call in calls}:
        own = [call for call in calls if call["tid"] == tid]
        outermost = own[0]["depth"]
        for call in own:
            call["depth"] -= outermost
    slices = perfetto(export(samples.stepped(), tmp_path / name, *options), SLICES)
    assert {depth for _, depth, *_ in slices} == {0, 1, 2}
    assert slices == expected_slices(calls)


@both_formats
def test_triggers_and_gaps_are_marked(perfetto, tmp_path, name):
    calls = rows("calls", samples.triggered())
    triggers = [["trigger", f"snapshot {call['snapshot']}: trigger", call["start"]]
                for call in calls if "trigger" in (call["flags"] or "")]
    assert len(triggers) == 4
    assert perfetto(export(samples.triggered(), tmp_path / name), MARKERS) == triggers

    gap, = [call for call in exact_rows("calls", samples.scripted()) if "gap" in call["function"]]
    markers = perfetto(export(samples.scripted(), tmp_path / name), MARKERS)
    assert markers == [["gap", "gap: overflow", nearest(gap["start"])]]


@both_formats
def test_a_crash_is_marked(perfetto, tmp_path, name):
    last = max(call["end"] for call in rows("calls", samples.crashed()))
    markers = perfetto(export(samples.crashed(), tmp_path / name), MARKERS)
    assert markers == [["trigger", "snapshot 1: crash", last]]


def test_perfetto_has_bounds_and_flags(perfetto, tmp_path):
    fields = ", ".join(f"extract_arg(arg_set_id, 'debug.{field}')"
                       for field in ("duration_min", "duration_max", "flags"))
    found = perfetto(export(samples.scripted(), tmp_path / "out.pftrace"),
                     f"select {fields} from slice where {ON_THREADS}")
    calls = rows("calls", samples.scripted())
    assert any(call["duration_max"] - call["duration_min"] > 30 for call in calls)
    assert len(found) == len(calls)
    for (low, high, flags), call in zip(found, calls):
        assert flags == (call["flags"] or None)
        if call["duration_min"] != call["duration_max"]:
            assert 0 <= call["duration_min"] - low < 1 and 0 <= high - call["duration_max"] < 1


def test_chrome_has_categories_for_what_is_not_measured_code(perfetto, tmp_path):
    found = perfetto(export(samples.scripted(), tmp_path / "out.json"),
                     f"select name, category from slice where {ON_THREADS}")
    assert [category for name, category in found if name == "brief"] == [
        "code", "code", "code,estimated", "code"]
    assert ["[kernel]", "kernel"] in found
    assert "cut-end" in found[0][1].split(",")


def test_perfetto_has_source_locations(perfetto, tmp_path):
    (file, line), = perfetto(
        export(samples.stepped(), tmp_path / "out.pftrace"),
        """select distinct extract_arg(arg_set_id, 'source.file_name'),
           extract_arg(arg_set_id, 'source.line_number') from slice where name = 'restock'""")
    with open(file) as source:
        assert "void restock(void)\n" in source.readlines()[line - 2:line]


def test_perfetto_has_instructions_per_cycle(perfetto, tmp_path):
    trace = export(samples.scripted(), tmp_path / "out.pftrace")
    at_each_middle = """select (select value from counter c where c.ts <= s.ts + s.dur / 2
                        order by c.ts desc, c.id desc limit 1)
                        from slice s where name in ('[kernel]', 'busy') order by ts"""
    values, tracks = perfetto(trace, at_each_middle,
                              "select name from process_counter_track")
    assert [value for value, in values] == pytest.approx([0, 1, 4], rel=0.05)
    assert tracks[0][0].endswith("instructions per cycle")
    assert perfetto(export(samples.stepped(), trace), "select * from counter") == []


def test_a_stack_too_deep_for_perfetto_continues_in_further_tracks(perfetto, tmp_path):
    slices = perfetto(export(samples.deep(), tmp_path / "out.pftrace"),
                      "select name, ts, dur from slice where category is null order by id")
    calls = rows("calls", samples.deep())
    assert max(call["depth"] for call in calls) >= 1199
    assert slices == [[call["function"], call["start"], call["duration"]] for call in calls]


@both_formats
def test_instruction_counts_are_not_presented_as_time(tmp_path, name):
    assert b"1 ns here is 1 instruction" in export(samples.stepped(), tmp_path / name).read_bytes()


@both_formats
def test_hostile_names_stay_text(perfetto, tmp_path, name):
    trace = export(samples.hostile(), tmp_path / name)
    functions, threads = perfetto(trace, "select name from slice", "select name from thread")
    assert {name for name, in functions} >= set(samples.HOSTILE.values())
    assert {name for name, in threads} >= samples.HOSTILE_THREADS


def test_both_are_well_formed(tmp_path):
    events = json.loads(export(samples.hostile(), tmp_path / "out.json").read_text("utf-8"))
    assert events["otherData"]["time_origin"] == rows("info", samples.hostile())["time_origin"]
    with open(export(samples.hostile(), tmp_path / "out.pftrace")) as trace:
        decoded = run(require("protoc"), "--decode_raw", stdin=trace).stdout
    assert {line for line in decoded.splitlines() if line[0] != " "} == {"1 {", "}"}
