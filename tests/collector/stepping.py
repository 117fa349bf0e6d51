"""What the collector's tests share: fixtures to step, and perf as the oracle for their flow."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from support import TICKWISE, build, require, rows, run, tickwise

# Stepping through lazy binding only takes time.
FLAGS = ("-pthread", "-Wl,-z,now")


def fixture(name, *flags):
    return build(f"collector/{name}", *FLAGS, *flags)


def lean_environment():
    """Start-up code reads all of it, step by step."""
    kept = ("HOME", "PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS")
    return {name: os.environ[name] for name in kept if name in os.environ}


def step(path, options, *command, source="step", **run_options):
    """Records a command into `path`; the options are one string. Gives the finished process."""
    run_options.setdefault("env", lean_environment())
    return tickwise("run", "--source", source, "-o", path, *options.split(), "--", *command,
                    **run_options)


def column(field, *arguments):
    return [row[field] for row in rows(*arguments)]


def first_arguments(path):
    return [int(value, 0) for value in column("arg0", "snapshots", path)]


def call_counts(path, *options):
    return {row["function"]: row["calls"] for row in rows("report", path, *options)}


def perf_script(path, *options):
    done = run(require("perf"), "script", "-i", path, *options)
    assert "trace error" not in done.stdout + done.stderr
    return [line.split() for line in done.stdout.splitlines()]


def assert_flow_equals_perfs(path):
    """Each thread's taken branches, with entries to and exits from the kernel, are perf's."""
    theirs = {}
    for words in perf_script(path, "--itrace=be", "-F", "tid,event,ip,addr"):
        if words[1].startswith("branches"):
            theirs.setdefault(int(words[0]), []).append((int(words[2], 16), int(words[4], 16)))
    ours = {}
    for row in rows("branches", path):
        assert row["kind"] != "gap"
        if row["kind"] != "not-taken":
            pair = (int(row["from"] or "0", 16), int(row["to"] or "0", 16))
            ours.setdefault(row["tid"], []).append(pair)
    for tid, pairs in theirs.items():
        if pairs[0][0]:  # where a ring begins in user space, perf shows no start
            del ours[tid][0]
    assert ours and ours == theirs


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def status_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(name + ":"))


@contextlib.contextmanager
def started(*command, **options):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with subprocess.Popen([str(word) for word in command], text=True, bufsize=1, **pipes,
                          **options) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(server, calls, rounds):
    """Has fixtures/collector/server.c work, and gives its total."""
    print(calls, rounds, file=server.stdin)
    return int(server.stdout.readline())


@contextlib.contextmanager
def serving(*command, **options):
    """Runs the server, which must still be well at the end."""
    with started(*command, **options) as server:
        assert server.stdout.readline() == "0\n"
        yield server
        server.stdin.close()
        assert server.wait(60) == 0, server.stderr.read()


@contextlib.contextmanager
def attached(pid, path, options, under=()):
    with started(*under, TICKWISE, "attach", "--source", "step", "-o", path, *options.split(),
                 pid) as recorder:
        first = recorder.stderr.readline()
        assert "recording process" in first, first
        yield recorder
