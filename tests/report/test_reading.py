"""info, snapshots, branches, calls and report, on programs whose calls are known."""

import csv
import io
import os
import pty
import re
import signal
import subprocess
from collections import Counter
from datetime import datetime, timezone

import pytest
from support import FIXTURES, TICKWISE, build, outside, rows, tickwise

FIELDS = {
    "info": "source,unit,time_origin,resolution,snapshots,threads,trace_bytes,instructions,"
            "branches,calls,returns,gaps,errors,missing_images,covered,elapsed,complete",
    "snapshots": "snapshot,reason,pid,tid,wall_time,duration,history,unit,arg0,arg1,"
                 "function,arg2,arg3,arg4,arg5,ret,captured",
    "branches": "snapshot,tid,time,time_min,time_max,unit,kind,from,to,from_symbol,to_symbol",
    "calls": "id,snapshot,pid,tid,thread,depth,function,image,address,start,end,duration,"
             "duration_min,duration_max,unit,instructions,flags,off_cpu,page_faults,detail",
    "report": "function,image,address,calls,self,total,unit,instructions,partial,off_cpu,"
              "page_faults",
    "graph": "caller,callee,calls,total,unit,partial",
    "latency parse": "function,population,calls,min,p50,p90,p99,p99_9,p99_99,max,mean,stddev,"
                     "uncertainty,unit,partial",
    "explain parse": "rank,kind,function,extra,share,time,typical_time,unit,calls,typical_calls,"
                     "instructions,typical_instructions,path,file,line,turn_file,turn_line,"
                     "parting_file,parting_line,id,typical_id,text,detail,waker_tid,"
                     "waker_function,preempter_tid,inferred,system_call,page_faults,memory",
}

# tree.c: 2 x 20 requests of 3 digits, but for one of 50; fib(5) makes 15 calls and fib(6) 25.
CALLS = {"parse": 40, "reply": 40, "digit": 39 * 3 + 50, "fib": 15 + 25}


def text(*arguments, **options):
    return tickwise(*arguments, **options).stdout


def labels(output):
    """The tree of `calls` as text, without its numbers."""
    lines = output.splitlines()
    start = next(line for line in lines if line.endswith("  call")).rindex("call")
    return [re.sub(r"  [\d.,]+ insn each.*| \[.*", "", line[start:])
            for line in lines if re.match(r" *\d", line)]


@pytest.fixture(scope="module")
def calls(tree):
    return rows("calls", tree)


@pytest.fixture(scope="module")
def threads(stepped):
    return stepped("threads.c", "-O0", "-pthread", region="work")


@pytest.mark.parametrize("command", FIELDS)
def test_csv_and_json_hold_the_same_fields(tree, command):
    found = rows(*command.split(), tree)
    found = [found] if command == "info" else found
    table = list(csv.DictReader(io.StringIO(text(*command.split(), tree, "--format", "csv"))))
    assert len(table) == len(found) > 0
    for from_csv, from_json in zip(table, found):
        assert ",".join(from_csv) == ",".join(from_json) == FIELDS[command]
        for field, value in from_json.items():
            if isinstance(value, bool):
                assert from_csv[field] == str(value).lower()
            elif isinstance(value, (int, float)):
                assert float(from_csv[field]) == value
            else:
                assert from_csv[field] == (value or "")


@pytest.mark.parametrize("command", FIELDS)
def test_text_names_its_source_and_never_invents_real_time(tree, command):
    output = text(*command.split(), tree)
    assert re.search(r"Source:? +step", output) and "instructions, not real time" in output
    assert not re.search(r"\b(ns|µs|ms)\b|\x1b| $", output, re.M)


def test_info_counts_what_branches_lists(tree):
    info = rows("info", tree)
    kinds = Counter(row["kind"] for row in rows("branches", tree))
    assert info["calls"] == kinds["call"] == sum(CALLS.values())
    assert info["returns"] == kinds["return"] == info["calls"] + 2
    assert info["branches"] == sum(kinds.values()) - kinds["resume"] - kinds["interrupt"]
    assert info["covered"] == info["instructions"]
    assert (info["snapshots"], info["threads"], info["gaps"], info["resolution"]) == (2, 1, 0, 1)
    halves = [rows("info", tree, "--snapshot", number) for number in (1, 2)]
    for field in ("instructions", "trace_bytes", "snapshots"):
        assert sum(half[field] for half in halves) == info[field]


def test_snapshots_give_reason_time_and_arguments(tree, calls):
    found = rows("snapshots", tree)
    assert [(row["reason"], int(row["arg0"], 16), int(row["arg1"], 16)) for row in found] == \
        [("region", 3, 5), ("region", 50, 6)]
    durations = [call["duration"] for call in calls if call["function"] == "serve"]
    assert [row["history"] for row in found] == [row["duration"] for row in found] == durations
    when = datetime.fromisoformat(found[0]["wall_time"][:26]).replace(tzinfo=timezone.utc)
    assert abs(when.timestamp() - tree.stat().st_mtime) < 120
    slow = rows("snapshots", tree, "--min-duration", f"{durations[0] + 1}insn")
    assert [row["snapshot"] for row in slow] == [2]
    assert rows("snapshots", tree, "--sort", "duration") == found[::-1]


def test_report_counts_calls_and_recursive_time_once(tree, calls):
    report = {row["function"]: row for row in rows("report", tree)}
    assert {name: report[name]["calls"] for name in CALLS} == CALLS
    assert sum(row["self"] for row in report.values()) == report["serve"]["total"]
    top = min(call["depth"] for call in calls if call["function"] == "fib")
    assert report["fib"]["total"] == sum(
        call["duration"] for call in calls if (call["function"], call["depth"]) == ("fib", top))
    assert report["parse"]["total"] == report["parse"]["self"] + report["digit"]["total"]


@pytest.mark.parametrize("field", ["self", "total", "calls", "instructions", "function"])
def test_report_sorts_and_limits(tree, field):
    values = sorted((row[field] for row in rows("report", tree)), reverse=field != "function")
    assert [row[field] for row in rows("report", tree, "--sort", field, "--limit", 3)] == values[:3]


@pytest.mark.parametrize("group", ["image", "file"])
def test_a_group_of_functions_counts_its_time_once(tree, group):
    [row] = [row for row in rows("report", tree, "--by", group) if row["self"]]
    assert os.path.basename(row[group]) in ("tree", "tree.c")
    assert row["self"] == row["total"] == rows("info", tree)["instructions"]


def test_threads_are_filtered_and_summed(threads):
    by_thread = rows("report", threads, "--by", "thread", "--function", "step")
    assert [row["calls"] for row in by_thread] == [5, 3]
    for wanted in ("=*", by_thread[1]["tid"]):
        assert len(rows("calls", threads, "--thread", wanted, "--function", "step")) == 3


@pytest.mark.parametrize("command", ["info", "snapshots", "calls", "branches",
                                     "report --by thread"])
def test_thread_names_are_escaped_in_text(threads, command):
    output = text(*command.split(), threads)
    assert r"w\x1b[2J\x0a\xff" in output and "\x1b" not in output


def test_thread_names_are_escaped_in_csv_and_exact_in_json(threads):
    table = csv.DictReader(io.StringIO(text("calls", threads, "--format", "csv")))
    assert {row["thread"] for row in table} == {"'=1+1", r"w\x1b[2J\x0a\xff"}
    assert {row["thread"] for row in rows("calls", threads)} == {"=1+1", "w\x1b[2J\n\\xff"}


def test_text_folds_loops_and_points_at_the_outlier(tree, calls):
    output = text("calls", tree, "--snapshot", 2, "--function", "serve")
    assert labels(output)[:6] == ["serve", "  ↻ parse ×20", f"    digit ×{19 * 3 + 50}",
                                  "  ↻ reply ×20", "  fib", "    fib ×2"]
    slowest = max((call for call in calls if call["function"] == "parse"),
                  key=lambda call: call["duration"])
    assert f"in call {slowest['id']}" in output


def test_text_without_folding_is_the_whole_tree(tree, calls):
    assert labels(text("calls", tree, "--all", "--no-fold")) == \
        ["  " * call["depth"] + call["function"] for call in calls]


def test_text_shows_only_trigger_calls_by_default(tmp_path):
    path = tmp_path / "trigger.data"
    tickwise("run", "--source", "step", "--trigger", "parse", "--skip", 2, "-o", path, "--",
             build("report/tree.c", "-O0"))
    assert labels(text("calls", path)) == ["parse", "  digit ×3"]
    assert any("reply" in label for label in labels(text("calls", path, "--all")))


def test_calls_are_filtered_by_depth_and_duration(tree, calls):
    assert rows("calls", tree, "--max-depth", 1) == [call for call in calls if call["depth"] <= 1]
    assert rows("calls", tree, "--min-duration", "100insn") == \
        [call for call in calls if call["duration"] >= 100]
    assert [call["function"] for call in rows("calls", tree, "--function", "parse",
                                              "--max-depth", 0)] == ["parse"] * 40


@pytest.mark.parametrize("limit", [1, 7, 1000])
def test_calls_sorted_by_duration(tree, calls, limit):
    assert rows("calls", tree, "--sort", "duration", "--limit", limit) == \
        sorted(calls, key=lambda call: -call["duration"])[:limit]


def test_the_branches_of_a_call_end_with_its_return(tree):
    found = rows("branches", tree, "--function", "parse", "--call", "slowest", "--lines")
    assert Counter(row["kind"] for row in found) == \
        {"jump": 1, "taken": 50, "not-taken": 1, "call": 50, "return": 51}
    assert (found[-1]["from_symbol"], found[-1]["to_symbol"]) == ("parse", "serve")
    source = (FIXTURES / "report/tree.c").read_text().splitlines()
    assert {source[row["from_line"] - 1].split("// ")[-1]
            for row in found if row["kind"] == "taken"} == {"the loop of parse"}
    assert len(rows("branches", tree, "--function", "digit")) == CALLS["digit"]


def test_branches_in_a_range_of_time(tree):
    everything = rows("branches", tree, "--snapshot", 2)
    start = everything[0]["time"]
    assert rows("branches", tree, "--snapshot", 2, "--from", "100insn", "--until", "300insn") == \
        [row for row in everything if 100 <= row["time"] - start <= 300]
    digits = rows("branches", tree, "--snapshot", 2, "--function", "digit")
    assert rows("branches", tree, "--snapshot", 2, "--function", "digit", "--from", "500insn") == \
        [row for row in digits if row["time"] - start > 500]


def test_inlined_functions_are_counted_on_request(tree):
    assert "count" not in [row["function"] for row in rows("report", tree)]
    inlined = {row["function"]: row["calls"] for row in rows("report", tree, "--inline")}
    assert inlined["count"] == CALLS["digit"]


@pytest.mark.parametrize("arguments, status, message", [
    ("info --limit 1", 2, "--limit"),
    ("calls --call last", 2, "names no call"),
    ("calls --from 5insn --until 5insn", 2, "later than"),
    ("calls --min-duration 5ns", 2, "counts instructions"),
    ("calls --jobs 100000", 2, "at most"),
    ("report --snapshot 3", 1, "no snapshot 3"),
    ("report --function prase", 1, "parse"),
    ("calls --call 99999999", 1, "99999999"),
    ("latency _init", 1, "no call of _init"),
])
def test_a_wrong_request_says_why(tree, arguments, status, message):
    done = tickwise(*arguments.split(), tree, status=status)
    assert message in done.stderr and not done.stdout


@pytest.mark.parametrize("sigpipe", [signal.SIG_DFL, signal.SIG_IGN])
@pytest.mark.parametrize("form", ["text", "json"])
def test_a_closed_pipe_is_quiet(tree, sigpipe, form):
    reader, writer = os.pipe()
    os.close(reader)
    done = tickwise("branches", tree, "--format", form, stdout=writer, status=None,
                    preexec_fn=lambda: signal.signal(signal.SIGPIPE, sigpipe))
    os.close(writer)
    assert done.returncode in (0, -signal.SIGPIPE) and not done.stderr


@pytest.mark.parametrize("command", ["info", "branches", "graph --format dot"])
def test_a_full_disk_is_an_error(tree, command):
    with open("/dev/full", "w") as full:
        assert "No space" in tickwise(*command.split(), tree, stdout=full, status=1).stderr


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_on_a_terminal(tree, no_color):
    ours, theirs = pty.openpty()
    subprocess.run([TICKWISE, "report", tree], stdout=theirs, check=True, timeout=60,
                   env={**os.environ, "TERM": "xterm", "NO_COLOR": no_color})
    assert (b"\x1b[1m" in os.read(ours, 4096)) == (not no_color)
    os.close(ours)
    os.close(theirs)


def test_without_images_info_succeeds_and_other_commands_fail():
    path = outside("quipper/perf.data.intel_pt-4.14")
    assert rows("info", path)["trace_bytes"] == 12240 + 137728
    assert re.search(r"3174 .* echo\n(.|\n)*/lib64/libc-2.23.so", text("info", path))
    tickwise("snapshots", path)
    tickwise("info", path, "--strict", status=3)
    for command in ("branches", "calls", "report", "graph"):
        assert "--images" in tickwise(command, path, status=1).stderr


@pytest.mark.parametrize("verb, options, answer", [
    ("report", ("--from", "1000000000insn"), "No calls."),
    ("graph", ("--from", "1000000000insn"), "No calls."),
    ("branches", ("--from", "1000000000insn"), "No branches."),
    ("snapshots", ("--min-duration", "1000000000insn"), "No snapshots."),
])
def test_an_empty_answer_says_so(tree, verb, options, answer):
    assert text(verb, tree, *options).splitlines()[0] == answer


def test_a_function_and_a_file_that_are_mixed_up(tree, tmp_path):
    assert "taken for the function" in tickwise("explain", tree, status=1, cwd=tmp_path).stderr
    assert "--function" in tickwise("calls", "parse", status=1, cwd=tmp_path).stderr
