"""Faults while writing never damage an earlier file, or leave half a file under its final name."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from recording import perfdata as perf
from recording.helpers import saved
from support import TICKWISE, build, require, rows, run, tickwise

EARLIER = b"an earlier file"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    saved(folder, perf.loop_trace(3000, 1000), "pt.bin")
    saved(folder, perf.as_file(perf.one_thread(perf.loop_program(), 3000)))
    return folder


@pytest.fixture
def output(tmp_path):
    return saved(tmp_path, EARLIER, "out")


def is_untouched(output):
    return list(output.parent.iterdir()) == [output] and output.read_bytes() == EARLIER


def writing(command, inputs, output):
    if command == "run":
        return ["run", "--source", "step", "-o", output, "--", "true"]
    if command == "import":
        return ["import", "--raw", inputs / "pt.bin", "-o", output]
    verb = ["pack"] if command == "pack" else ["export", "--to", command]
    return [*verb, inputs / "perf.data", "-o", output]


COMMANDS = ["run", "import", "pack", "perfetto", "chrome", "pprof", "callgrind", "folded", "html"]


def room_for(size):
    """Stands in for a full disk: writes past this size fail."""
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    return limit


@pytest.mark.parametrize("command", COMMANDS)
def test_no_room(inputs, output, command):
    done = tickwise(*writing(command, inputs, output), preexec_fn=room_for(8),
                    status=125 if command == "run" else 1)
    assert "File too large" in done.stderr and is_untouched(output)


@pytest.mark.parametrize("command", COMMANDS)
def test_read_only_folder(inputs, output, command):
    as_anyone = [] if os.geteuid() else [require("setpriv"), "--bounding-set=-dac_override"]
    output.parent.chmod(0o555)
    done = run(*as_anyone, TICKWISE, *writing(command, inputs, output),
               status=125 if command == "run" else 1)
    assert "Permission denied" in done.stderr and is_untouched(output)


def wait_until(condition, process):
    deadline = time.monotonic() + 100
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.002)


def bytes_written(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split("wchar:")[1].split()[0])


def heed_interrupts():
    """A test run in the background inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda one: one.name)
def test_export_that_is_ended(tmp_path_factory, output, ending):
    info, name, mapping, _ = perf.one_thread(perf.loop_program())
    trace = perf.auxtrace(perf.loop_trace(500, 1000) * 10000, 9000, 100)
    path = saved(tmp_path_factory.mktemp("long"), perf.as_file([info, name, mapping, trace]))
    with subprocess.Popen([TICKWISE, "export", "--to", "chrome", "-o", output, path],
                          preexec_fn=heed_interrupts) as export:
        wait_until(lambda: bytes_written(export), export)
        export.send_signal(ending)
    assert export.returncode == -ending and is_untouched(output)


def recording_rounds(output):
    program = build("robust/rounds.c", "-O0")
    return [TICKWISE, "run", "--source", "step", "--region", "one_round", "-o", output, program]


def check_rounds(output, at_least):
    """Each snapshot that was ended holds its whole round, of 5 steps."""
    ended = [row["snapshot"] for row in rows("snapshots", output) if row["reason"] == "region"]
    steps = [row["snapshot"] for row in rows("calls", output) if row["function"] == "one_step"]
    assert len(ended) >= at_least and all(steps.count(snapshot) == 5 for snapshot in ended)
    assert Path(f"{output}.old").read_bytes() == EARLIER


def ended_snapshots(output):
    try:
        return output.read_bytes().count(b"twis\1\0\2\0")
    except FileNotFoundError:  # the earlier file is being renamed
        return 0


def test_recorder_that_is_killed(output):
    with subprocess.Popen(recording_rounds(output), stdout=subprocess.PIPE) as recorder:
        wait_until(lambda: ended_snapshots(output) >= 3, recorder)
        recorder.kill()
        assert recorder.stdout.read() == b"done\n"
    assert "recorder was killed" in tickwise("info", output).stderr
    check_rounds(output, 3)


def test_recorder_that_runs_out_of_room(output):
    done = run(*recording_rounds(output), preexec_fn=room_for(20000), status=125)
    assert done.stdout == "done\n" and f"cannot write {output}" in done.stderr
    check_rounds(output, 3)
