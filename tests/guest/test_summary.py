"""--summary under `pt`. A request of `phases` calls `leaf` four times as often as it is told."""

import re

from guest.results import Recording, counts
from support import tickwise

RUN = "tickwise run --source pt --summary"


def profile(recording):
    return {row["function"]: row for row in recording.rows("report")}


def test_counts_are_exact_and_a_trigger_takes_its_snapshot(guest):
    recording = Recording(guest.run(f"{RUN} --buffer 64K --trigger request --skip 1 -- phases 500"))
    rows = profile(recording)
    assert (rows["request"]["calls"], rows["leaf"]["calls"]) == (3, 4 * 502)
    assert not rows["leaf"]["partial"] and recording.rows("info")["complete"]
    [latency] = recording.rows("latency", "reply")
    assert latency["calls"] == 3 and latency["max"] > 20e6
    assert counts(recording.calls("--call", "trigger"))["leaf"] == 4 * 500


def test_a_decoder_that_falls_behind_says_what_share_it_saw(guest):
    """The program stops tickwise while it overruns the ring."""
    job = guest.run(f"{RUN} --buffer 16K -- phases 3000 stall")
    recording = Recording(job)
    leaf = profile(recording)["leaf"]
    assert 0 < leaf["calls"] < 4 * 3002 and leaf["partial"]
    done = tickwise("report", "--strict", recording.path, env=recording.env, status=3)
    assert 0 < float(re.search(r"a summary that saw ([\d.]+)% of the time", done.stdout)[1]) < 100
