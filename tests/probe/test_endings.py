"""What a recording says when a program exits unnoticed, or loses its probes."""

import os
import select
import signal
import subprocess
import time
from contextlib import contextmanager
from itertools import takewhile

import pytest

from probe.probing import counts, fixture
from support import TICKWISE, rows, tickwise

LOST = "1 process lost probes, as code was read from its file again"


@contextmanager
def waiting(data, how, *options):
    """Gives tickwise's process and the program's id, once the program waits for its input."""
    # With no probes in `main`, the program is never in a stub while its code is replaced.
    command = [TICKWISE, "run", "--source", "probe", "-o", data, "--only", "work", "--only",
               "__libc_start_main", *options, "--", fixture("leaves.c"), how]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as recorder:
        try:
            yield recorder, int(recorder.stdout.readline())
        finally:
            recorder.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("mode", ["--summary", "--full"])
def test_a_thread_ends_when_it_exits_and_not_when_that_is_noticed(tmp_path, mode):
    began = time.monotonic()
    with waiting(tmp_path / "t.data", "wait", mode) as (recorder, pid):
        program = os.pidfd_open(pid)
        recorder.send_signal(signal.SIGSTOP)
        recorder.stdin.close()
        assert select.select([program], [], [], 60)[0]
        lifetime = time.monotonic() - began
        os.close(program)
        time.sleep(min(lifetime, 0.5))
    totals = {row["function"]: row["total"] for row in rows("report", tmp_path / "t.data")}
    assert 0 < totals["__libc_start_main"] < lifetime * 1e9


@pytest.mark.parametrize("how, interrupted", [("drop", False), ("remap", False), ("drop", True),
                                              ("wait", False), ("wait", True)])
def test_code_that_is_read_again_is_known_to_have_lost_its_probes(tmp_path, how, interrupted):
    data, loses = tmp_path / "t.data", how != "wait"
    with waiting(data, how) as (recorder, _):
        if interrupted:
            recorder.terminate()
        else:
            recorder.stdin.close()
        notes = "".join(takewhile(lambda line: "wrote" not in line, recorder.stderr))
    assert counts(data)["work"] == (1 if loses else 2)
    assert ("has lost probes" in notes) == loses
    assert rows("info", data)["complete"] != loses
    assert (LOST in " ".join(tickwise("report", data).stderr.split())) == loses
