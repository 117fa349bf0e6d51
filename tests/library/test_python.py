"""The Python module gives what the command line does, and survives misuse."""

import csv
import ctypes
import gc
import importlib
import io
import os
import re
import sys
import tracemalloc
import typing
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from encoder import encode
from library import abi
from support import BUILD, FIXTURES, SANITIZED, build, record, rows, run
from support import tickwise as command

pytestmark = [
    pytest.mark.skipif(SANITIZED and "libasan" not in os.environ.get("LD_PRELOAD", ""),
                       reason="Python can load a sanitized library only with libasan preloaded"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

STORED = {name: FIXTURES / f"recordings/{file}.bundle" for name, file in
          {"probe": "probe-0.1", "timed": "pt-timed-0.1", "summary": "step-summary-0.2"}.items()}
HEXADECIMAL = re.compile(r"address|from|to|arg\d|ret")


@pytest.fixture(scope="module")
def tickwise():
    sys.path.insert(0, str(BUILD / "python"))
    yield importlib.import_module("tickwise")
    sys.path.pop(0)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """`threads` has hostile names and hundreds of functions, and `lossy` also gaps and waits."""
    folder = tmp_path_factory.mktemp("library")
    threads = record(folder / "threads", build("report/threads.c", "-O0", "-pthread"),
                     options=["--full"])
    lossy = encode(threads, folder / "lossy", "--overflows", 0.002, "--noise", 0.5,
                   "--off-cpu", "work,5us", "--fault", "step,2us,2")
    captured = record(folder / "captured", build("capture/requests.c", "-O2"), source="probe",
                      options=["--trigger", "handle", "--slowest", 3, "--capture", "req->id"])
    sums = record(folder / "sums", build("recordings/sample.c", "-nostdlib", "-static"),
                  options=["--summary"])
    return {**STORED, "threads": threads, "lossy": lossy, "captured": captured, "sums": sums}


def options_for(keywords):
    return [word for name, value in keywords.items()
            for word in ("--" + name.rstrip("_").replace("_", "-"), value) if word is not True]


def expected_rows(table, keywords, path):
    """JSON has CSV's fields with their types, and without its escapes."""
    return [{name: int(value, 16) if value and HEXADECIMAL.fullmatch(name) else value
             for name, value in row.items()} for row in rows(table, *options_for(keywords), path)]


@pytest.mark.parametrize("name, table, keywords", [
    *((name, table, {}) for name in ("probe", "threads", "lossy", "captured")
      for table in ("calls", "report", "snapshots")),
    ("lossy", "branches", {}),
    ("lossy", "branches", {"function": "work", "lines": True, "limit": 30}),
    ("lossy", "calls", {"from_": "2us", "until": "9us", "max_depth": 3}),
    ("lossy", "calls", {"sort": "self", "limit": 200}),
    ("lossy", "calls", {"min_duration": "1us"}),
    ("lossy", "report", {"by": "thread"}),
    ("lossy", "report", {"by": "image", "sort": "total"}),
    ("threads", "calls", {"thread": "=*", "function": "work", "max_depth": 0}),
    ("threads", "report", {"function": "work", "call": "slowest", "by": "file"}),
    ("timed", "branches", {"inline": True, "lines": True}),
    ("timed", "calls", {"function": "add"}),
    ("timed", "calls", {"call": 3, "inline": True}),
    ("captured", "calls", {"call": "trigger", "snapshot": 2}),
    ("captured", "snapshots", {"sort": "duration", "limit": 3}),
    ("summary", "report", {"sort": "function"}),
    ("summary", "report", {"function": "fib"}),
], ids=str)
def test_rows_and_columns_are_those_of_the_command_line(tickwise, files, name, table, keywords):
    expected = expected_rows(table, keywords, files[name])
    assert expected
    with tickwise.open(files[name]) as recording:
        selected = getattr(recording, table)(**keywords)
        found, columns = [vars(row) for row in selected], selected.columns()
    assert found == expected
    assert list(columns) == list(found[0]) == list(expected[0])
    for field, column in columns.items():
        assert list(column) == [row[field] for row in expected]


def test_the_lossy_recording_has_the_marks_that_are_compared(tickwise, files):
    with tickwise.open(files["lossy"]) as recording:
        calls = recording.calls().columns()
        assert {"cut-start", "cut-end", "has-gap"} <= set("|".join(calls["flags"].texts).split("|"))
        assert any(calls["off_cpu"]) and any(calls["page_faults"]) and calls["detail"].texts
        assert any(row.partial for row in recording.report())
        assert recording.branches().columns()["to_symbol"].values.itemsize == 2


def test_events_are_fields_even_if_named_like_one(tickwise, tmp_path):
    path = tmp_path / "events"
    done = command("run", "--source", "probe", "--event", "minor-faults/1", "-o", path, "--",
                   build("causes/planted.c", "-O2", "-pthread"), "faults", status=None)
    if done.returncode:
        pytest.skip(f"perf events are not allowed here: {done.stderr}")
    with tickwise.open(path) as recording:
        assert recording.events == ["minor-faults"]
        assert [vars(row) for row in recording.calls()] == expected_rows("calls", {}, path)
        counts = [row["minor-faults"] for row in recording.report()]
    assert counts == [row["minor-faults"] for row in rows("report", path)] and any(counts)
    path.write_bytes(path.read_bytes().replace(b"minor-faults\0", b"instructions\0"))
    with tickwise.open(path) as recording:
        assert list(recording.report().columns()["instructions.1"]) == counts


def test_threads_and_the_description(tickwise, files):
    with tickwise.open(files["threads"]) as recording:
        assert (recording.source, recording.unit) == ("step", "instructions")
        assert recording.has_branches and recording.command.endswith("threads")
        threads = list(recording.threads())
    assert {row.thread for row in threads} == {"threads", "=1+1", "w\033[2J\n\\xff"}
    assert all(row.traced and row.pid == threads[0].pid for row in threads)


def test_addresses_are_located_as_addr2line_does(tickwise, files):
    with tickwise.open(files["threads"]) as recording:
        branch = next(row for row in recording.branches(function="work") if row.kind == "call")
        call = next(recording.calls(function="step"))
        site = recording.locate(branch.from_, tid=branch.tid, time=branch.time)
        entry = recording.locate_in_image(call.image, call.address)
        assert recording.locate(branch.to, tid=branch.tid, time=branch.time) == entry
        with pytest.raises(tickwise.NotFoundError, match="no code at 0x10"):
            recording.locate(16, tid=branch.tid, time=0)
    assert (site.function, entry.function, entry.offset) == ("work", "step", 0)
    for found in (site, entry):
        line = run("addr2line", "-e", found.image, hex(found.address)).stdout.split()[0]
        assert f"{found.file}:{found.line}" == line


def test_a_part_is_not_passed_off_as_the_whole(tickwise, files):
    with tickwise.open(files["lossy"]) as recording:
        calls = recording.calls()
        assert calls.complete is None
        with pytest.warns(tickwise.RecordingWarning, match=r"\d+ gaps \(overflow\)") as caught:
            calls.columns("id")
        assert calls.complete is False and caught[0].filename == __file__
        assert not re.search(r"--[a-z]|'tickwise", str(caught[0].message))
    with tickwise.open(files["timed"]) as recording, warnings.catch_warnings():
        warnings.simplefilter("error")
        whole, some = recording.calls(), recording.calls(limit=2)
        assert len(list(whole)) > len(list(some)) == 2
        assert (whole.complete, some.complete) == (True, False)


@pytest.mark.parametrize("name, table, keywords, kind, words", [
    ("probe", "branches", {}, "Unavailable", "source pt or step"),
    ("sums", "calls", {}, "Unavailable", "only a summary"),
    ("sums", "report", {"by": "thread"}, "Unavailable", "only a summary"),
    ("summary", "report", {"function": "add"}, "Unavailable", "`inlined`"),
    ("timed", "calls", {"function": "zzzzzz"}, "NotFound", "the report lists"),
    ("timed", "calls", {"thread": "zzzzzz"}, "NotFound", "table of threads"),
    ("timed", "calls", {"snapshot": 9}, "NotFound", "no snapshot 9"),
    ("threads", "calls", {"call": "trigger"}, "NotFound", "no trigger call"),
    ("timed", "calls", {"call": 1 << 40}, "NotFound", "no call has the id"),
    ("timed", "calls", {"call": "first"}, "Invalid", "names no call"),
    ("timed", "calls", {"from_": 2, "until": 1}, "Invalid", "later than"),
    ("timed", "calls", {"until": "5insn"}, "Invalid", "counts nanoseconds"),
    ("timed", "calls", {"until": float("inf")}, "Invalid", "cannot be inf"),
    ("timed", "calls", {"limit": -1}, "Invalid", "cannot be -1"),
    ("timed", "calls", {"sort": "size"}, "Invalid", "start, duration"),
    ("timed", "calls", {"function": "a\0b"}, "Invalid", "null character"),
], ids=str)
def test_errors_name_no_flag_or_command(tickwise, files, name, table, keywords, kind, words, capfd):
    with tickwise.open(files[name]) as recording:
        with pytest.raises(getattr(tickwise, kind + "Error"), match=words) as caught:
            list(getattr(recording, table)(**keywords))
    assert not re.search(r" --?[a-z]|tickwise [a-z]", str(caught.value))
    assert capfd.readouterr() == ("", "")


def test_files_that_cannot_be_read(tickwise, tmp_path):
    (tmp_path / "empty").touch()
    run("tar", "czf", tmp_path / "archive", "-C", FIXTURES / "recordings", "sample.c")
    for path, options, words in [("none", {}, "No such file"), ("empty", {}, "is empty"),
                                 ("archive", {}, "`images`"),
                                 (STORED["timed"], {"images": "/none"}, "`images`"),
                                 (STORED["timed"], {"debuginfod": True}, "DEBUGINFOD_URLS")]:
        with pytest.raises(tickwise.Error, match=words) as caught:
            tickwise.open(tmp_path / path, **options)
        assert not re.search(r"(^| )--?[a-z]|`tickwise", str(caught.value))


def test_a_missing_image_is_an_error_until_it_is_given(tickwise, tmp_path, monkeypatch):
    program = tmp_path / "sample"
    program.write_bytes(build("recordings/sample.c", "-nostdlib", "-static").read_bytes())
    program.chmod(0o755)
    path = record(tmp_path / "data", program, options=["--full"])
    moved = program.rename(tmp_path / "moved")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(tickwise.Error, match="none of the trace .* in `images`"):
        tickwise.open(path).report().columns()
    assert next(tickwise.open(path, images=[moved]).report(sort="calls")).calls == 15


def test_nothing_reaches_freed_memory(tickwise, files):
    with tickwise.open(files["lossy"]) as recording:
        begun, unread = recording.branches(), recording.calls()
        first = next(begun)
        times = begun.columns("time")["time"].values
    for use in (lambda: next(begun), lambda: next(unread), unread.columns, recording.report,
                lambda: recording.locate_in_image("", 0)):
        with pytest.raises(ValueError, match="closed"):
            use()
    recording.close()
    orphan = tickwise.open(files["timed"]).calls(function="leaf")
    gc.collect()
    assert times[0] == first.time and len(list(orphan)) == 6


def test_a_forked_child_is_refused_and_does_not_hang(tickwise, files):
    with tickwise.open(files["lossy"], jobs=3) as recording:
        branches = recording.branches()
        next(branches)
        if not (child := os.fork()):
            try:
                next(branches)
            except tickwise.InvalidError:
                recording.close()
                del branches
                os._exit(7)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_threads_share_a_recording(tickwise, files):
    with tickwise.open(files["lossy"]) as recording, ThreadPoolExecutor(4) as pool:
        shared = recording.calls()
        parts = pool.map(lambda _: ([row.id for row in shared], list(recording.report())), range(4))
        ids, reports = zip(*parts)
        assert sorted(sum(ids, [])) == sorted(shared.columns("id")["id"])
        assert all(report == reports[0] for report in reports)


@pytest.mark.parametrize("name, table", [("lossy", "calls"), ("probe", "report")])
def test_pandas_has_what_it_reads_from_the_csv(tickwise, files, name, table):
    pandas = pytest.importorskip("pandas")
    text = command(table, "--format", "csv", files[name]).stdout
    expected = pandas.read_csv(io.StringIO(text), float_precision="round_trip")
    columns = getattr(tickwise.open(files[name]), table)().columns()
    for frame in (pandas.DataFrame(columns), columns.to_pandas()):
        assert list(frame) == next(csv.reader(io.StringIO(text)))
        for field in set(frame) - {"thread", "address", "flags"}:
            assert list(frame[field].isna()) == list(expected[field].isna())
            assert list(frame[field].dropna()) == list(expected[field].dropna())
        assert [hex(address) for address in frame["address"].fillna(0) if address] == list(
            expected["address"].dropna())
    assert frame["function"].dtype == "category"


def test_large_columns_are_whole_and_make_no_object_per_row(tickwise, files, tmp_path):
    pandas = pytest.importorskip("pandas")
    path = encode(files["threads"], tmp_path / "long", "--repeat", 25)
    with tickwise.open(path) as recording:
        tracemalloc.start()
        frame = recording.branches().columns().to_pandas()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        calls = pandas.DataFrame(recording.calls().columns())
    info = rows("info", path)
    assert len(frame) > 500000 and peak < 4 * len(frame)
    assert (frame["kind"] == "call").sum() == info["calls"]
    assert frame.groupby("tid")["time"].is_monotonic_increasing.all()
    assert (calls["function"] == "step").sum() == 25 * (3 + 5)


def test_an_empty_table_has_its_columns(tickwise):
    columns = tickwise.open(STORED["timed"]).calls(min_duration="1h").columns()
    assert len(columns) == 20 and not any(columns.values())
    assert pytest.importorskip("pandas").DataFrame(columns).shape == columns.to_pandas().shape


def test_the_hints_are_the_fields_and_their_types(tickwise, files):
    with tickwise.open(files["lossy"]) as lossy, tickwise.open(files["captured"]) as captured:
        for selected in (lossy.calls(), lossy.branches(lines=True, limit=99), lossy.report(),
                         lossy.report(by="thread"), lossy.threads(), captured.snapshots()):
            found = list(selected)
            hints = {"from": typing.Optional[int], **typing.get_type_hints(type(found[0]))}
            assert all(isinstance(value, hints[name]) for row in found
                       for name, value in vars(row).items())


def test_ctypes_has_the_released_layouts(tickwise):
    facts = "\n".join(abi.released())
    declared = vars(tickwise._library)
    structs = {name: kind for name, kind in declared.items() if name.endswith("Struct")}
    assert len(structs) == 6
    for name, struct in structs.items():
        pattern = rf"field tickwise_{name[:-6].lower()}\.(\w+): at (\d+), (\d+) bytes"
        assert re.findall(pattern, facts) == [
            (field, str(getattr(struct, field).offset), str(ctypes.sizeof(kind)))
            for field, kind in struct._fields_]
    for name in filter(re.compile("[A-Z_]+").fullmatch, declared):
        assert name == "POINTER" or f"constant TICKWISE_{name}: {declared[name]}\n" in facts
