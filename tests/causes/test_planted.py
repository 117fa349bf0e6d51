"""Causes outside the code, as an ordinary user sees them under `probe`: with no tracepoints."""

import json
import re

import pytest
from support import FIXTURES, build, require, rows, run, tickwise

PLANTED = json.loads((FIXTURES / "causes/planted.json").read_text())
PAGES, PAGE, WAIT_NS = 256, 4096, 40e6


def line_of(comment):
    lines = (FIXTURES / "causes/planted.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(comment))


def record(folder, cause, *options, source="probe", **run_options):
    program = build("causes/planted.c", "-O2", "-pthread")
    return tickwise("run", "--source", source, "--no-tracepoints", *options, "--", program, cause,
                    cwd=folder, **run_options)


@pytest.fixture(scope="module", autouse=True)
def perf_events():
    if not re.search(r"^perf events +yes", tickwise("doctor").stdout, re.M):
        pytest.skip("perf events are not allowed here")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Records a cause once, and gives the recording and what the program printed."""
    made = {}

    def get(cause):
        if cause not in made:
            folder, case = tmp_path_factory.mktemp(cause), PLANTED[cause]
            if cause == "fsync" and "tmpfs" in run("stat", "-f", "-c", "%T", folder).stdout:
                pytest.skip("fdatasync has nothing to do on tmpfs")
            done = record(folder, cause, "--trigger", "handle", "--slowest", 1, *case["options"],
                          *case.get("events", []))
            made[cause] = folder / "tickwise.data", done.stdout
        return made[cause]
    return get


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """All of a run in which `touch` faults on every page twice, and a few other calls sleep."""
    folder = tmp_path_factory.mktemp("whole")
    record(folder, "outlier", "--full")
    return folder / "tickwise.data"


def explain(recording, *options):
    return rows("explain", "handle", recording, *options)


def trigger_calls(recording):
    return rows("calls", recording, "--call", "trigger")


@pytest.mark.parametrize("cause", PLANTED)
def test_the_planted_cause_comes_first(planted, cause):
    first = explain(planted(cause)[0], *PLANTED[cause]["options"])[0]
    assert {field: first[field] for field in PLANTED[cause]["first"]} == PLANTED[cause]["first"]


@pytest.mark.parametrize("cause", ["mutex", "queue", "condvar"])
def test_an_inferred_waker_is_the_right_thread_and_says_that_it_is_inferred(planted, cause):
    recording, rival = planted(cause)
    first = explain(recording)[0]
    assert (first["waker_tid"], first["inferred"]) == (int(rival), True)
    assert re.search(rf"likely woken by .*thread {int(rival)} \(planted\)", first["text"])


def test_faults_name_their_line_and_their_memory(planted):
    text = explain(planted("faults")[0], "--on-cpu")[0]["text"]
    assert "256 page faults instead of 0" in text
    assert f"all at planted.c:{line_of('faults here')} in touch" in text
    lowest, highest = re.search(r"(0x\w+) to (0x\w+)", text).groups()
    assert int(highest, 16) - int(lowest, 16) == (PAGES - 1) * PAGE


def test_calls_count_the_faults_of_their_callees_and_report_only_their_own(planted):
    recording = planted("faults")[0]
    faults = {row["function"]: row["page_faults"] for row in trigger_calls(recording)}
    assert (faults["handle"], faults["touch"], faults["chase"]) == (PAGES, PAGES, 0)
    own = {row["function"]: row["page_faults"]
           for row in rows("report", recording, "--call", "trigger")}
    assert (own["handle"], own["touch"]) == (0, PAGES)


def test_every_fault_counts_once_and_those_of_the_probes_nowhere(whole):
    recording = whole
    own = {row["function"]: row["page_faults"] for row in rows("report", recording)}
    assert (own["touch"], own["chase"], own["pthread_mutex_unlock"]) == (2 * PAGES, 0, 0)
    [thread] = rows("report", recording, "--by", "thread")
    assert thread["page_faults"] == sum(own.values())


def test_time_off_the_cpu_is_that_of_the_spans_inside(planted):
    recording = planted("sleep")[0]
    calls = trigger_calls(recording)
    waits = [row for row in calls if row["function"] == "[off-cpu]"]
    assert calls[0]["off_cpu"] == pytest.approx(sum(row["duration"] for row in waits))
    longest = max(waits, key=lambda row: row["duration"])
    assert longest["detail"] == "blocked" and longest["duration"] > 0.9 * WAIT_NS
    for by, name in (("function", "handle"), ("thread", "planted")):
        [row] = [row for row in rows("report", recording, "--call", "trigger", "--by", by)
                 if row[by] == name]
        assert row["off_cpu"] == pytest.approx(calls[0]["off_cpu"])
    assert re.search(r"\[off-cpu\] blocked", tickwise("calls", recording).stdout)


def test_time_in_a_library_is_said_to_be_perhaps_a_system_call(planted):
    text = tickwise("explain", "handle", "--on-cpu", planted("trim")[0]).stdout
    assert "may be a system call" in text and "as root" in text


def test_an_event_is_counted_by_function_and_line_and_marked_as_sampled(planted):
    recording = planted("memory")[0]
    [chase] = [row for row in trigger_calls(recording) if row["function"] == "chase"]
    # cpu-clock counts nanoseconds on the CPU. A virtual machine may deliver fewer samples.
    assert 0.2 < chase["cpu-clock"] / (chase["duration"] - chase["off_cpu"]) < 1.2
    report = rows("report", recording, "--call", "trigger")
    assert max(report, key=lambda row: row["cpu-clock"])["cpu-clock"] == chase["cpu-clock"]
    assert list(report[0])[-4:] == ["partial", "off_cpu", "page_faults", "cpu-clock"]
    line = line_of("misses here")
    assert re.search(rf"about [\d,]+ cpu-clock \(.* at planted.c:({line}|{line - 1}) in chase",
                     explain(recording, "--on-cpu")[0]["text"])


def test_the_name_of_an_event_cannot_break_csv_or_json(planted, tmp_path):
    hostile = tmp_path / "hostile.data"
    recorded = planted("memory")[0].read_bytes()
    hostile.write_bytes(recorded.replace(b"cpu-clock\0", b'=a",\x1b\n{}b\0'))
    assert list(rows("report", hostile)[0])[-1] == "_a______b"
    name = "cpu-clock" + ":u" * 20
    record(tmp_path, "faults", "--event", name)
    assert list(rows("calls", tmp_path / "tickwise.data")[0])[-1] == name


def test_perf_reads_the_samples(whole):
    text = run(require("perf"), "script", "-f", "-i", whole, "-F", "event,ip,sym")
    assert len(re.findall(r"page-faults:u: +\w+ touch$", text.stdout, re.M)) == 2 * PAGES


def test_the_chrome_export_has_faults_and_details(planted):
    def events(cause):
        done = tickwise("export", "--to", "chrome", "-o", "-", "--call", "trigger",
                        planted(cause)[0])
        return json.loads(done.stdout)["traceEvents"]

    faults = [event for event in events("faults") if event["name"] == "page fault"]
    assert len({event["args"]["address"] for event in faults}) == len(faults) == PAGES
    assert any(event.get("cat") == "off-cpu,blocked" for event in events("sleep"))


def test_on_cpu_finds_the_outlier_among_calls_that_wait(tmp_path):
    recording = tmp_path / "tickwise.data"
    record(tmp_path, "outlier", "--trigger", "handle", "--slowest", 1)
    assert trigger_calls(recording)[0]["page_faults"] < PAGES
    record(tmp_path, "outlier", "--trigger", "handle", "--slowest", 1, "--on-cpu")
    assert trigger_calls(recording)[0]["page_faults"] == PAGES


def test_on_cpu_leaves_waits_out_when_reading(whole):
    recording = whole
    assert explain(recording)[0]["kind"] == "off-cpu"
    assert explain(recording, "--on-cpu")[0]["kind"] == "page-faults"
    calls = [row for row in rows("calls", recording) if row["function"] == "handle"]
    on_cpu = [row["duration"] - row["off_cpu"] for row in calls]
    [latency] = rows("latency", "handle", recording, "--on-cpu")
    assert (latency["calls"], latency["max"]) == (400, pytest.approx(max(on_cpu)))
    compared = rows("diff", recording, recording, "--on-cpu")
    assert "[off-cpu]" not in [row["function"] for row in compared]
    wall = rows("diff", recording, recording)[0]["new_self"]
    waited = sum(row["self"] for row in rows("report", recording)
                 if row["function"] in ("[off-cpu]", "[held by tickwise]"))
    assert compared[0]["new_self"] == pytest.approx(wall - waited)


def test_samples_count_towards_max_size_and_lost_ones_are_unknown(tmp_path):
    recording = tmp_path / "tickwise.data"
    record(tmp_path, "trim", "--max-size", "200K")
    assert recording.stat().st_size <= 200 << 10
    assert rows("info", recording)["complete"] is False
    # A small ring keeps about 2,000 samples, and growing the heap takes some 5,000 faults.
    record(tmp_path, "trim", "--buffer", "64K", "--only", "main", "--only", "handle")
    calls = rows("calls", recording)
    assert (calls[0]["function"], calls[0]["page_faults"]) == ("main", None)
    assert [row for row in calls if row["function"] == "handle"][-1]["page_faults"] == 0
    assert re.search(r"≥[\d,]+ +main", tickwise("calls", recording).stdout)


@pytest.mark.parametrize("source, options, message", [
    ("probe", ["--event", "no-such-event"], "--event no-such-event: "),
    ("probe", ["--event", "cpu-clock/0"], "the period must be"),
    ("probe", ["--event", "cpu-clock/5"], "shortest period"),
    ("probe", ["--event", "cpu-clock", "--event", "cpu-clock/50000"], "given twice"),
    ("probe", ["--on-cpu"], "--slower-than and --slowest"),
    ("step", ["--event", "cpu-clock"], "cannot honour --event"),
    ("step", ["--trigger", "handle", "--slowest", "1", "--on-cpu"], "cannot honour --on-cpu"),
])
def test_a_bad_option_is_refused_before_the_program_runs(tmp_path, source, options, message):
    done = record(tmp_path, "mutex", *options, source=source, status=2)
    assert message in done.stderr and not done.stdout
