"""perf reads each kind of record that tickwise writes."""

import pytest

from encoder import encode
from recording.helpers import calls_by_perf, calls_by_tickwise, read
from support import FIXTURES, require, run

STORE = FIXTURES / "recordings"
CALLS = 6 + 3 * 5  # inside the three rounds of sample.c


@pytest.mark.parametrize("options", [[], ["--ring", "4K"], ["--off-cpu", "leaf,1ms"],
                                     ["--off-cpu", "leaf,1ms", "--ring", "4K"]], ids=" ".join)
def test_snapshots_and_switches(tmp_path, monkeypatch, options):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".debug").mkdir()
    run("tar", "-xf", STORE / "step-0.1.bundle", "-C", tmp_path / ".debug")
    path = encode(tmp_path / ".debug" / "perf.data", tmp_path / "timed.data", "--no-mtc", *options)
    found = read(path)
    assert bool(found["threads"][0]["switches"]) == ("--off-cpu" in options) and not found["cpus"]
    assert calls_by_perf(path) == calls_by_tickwise(path) == CALLS


def test_a_recording_without_trace(tmp_path):
    run("tar", "-xf", STORE / "probe-0.1.bundle", "-C", tmp_path)
    done = run(require("perf"), "script", "-i", tmp_path / "perf.data", "-F", "event")
    assert set(done.stdout.split()) == {"tickwise:"}
