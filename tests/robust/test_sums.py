"""Times that add up to more than a sum can hold give a warning, and never wrap around."""

import pytest

from recording import perfdata as perf
from recording.helpers import saved
from support import rows, tickwise

DAY = 86400 * 10 ** 9
WARNING = "add up to over 100 days"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Twelve threads that each run the loop for 90 days, so each function has well over 100."""
    program = perf.loop_program()
    trace = perf.loop_trace(31, 1000, psb_every=1, apart=3 * DAY)
    records = [perf.trace_info(), perf.mmap(100, program, identity=perf.build_id(program))]
    for queue in range(12):
        records += [perf.comm(100, 100 + queue, "loop"),
                    perf.auxtrace(trace, 91 * DAY, 100 + queue, queue=queue)]
    return saved(tmp_path_factory.mktemp("sums"), perf.as_file(records))


@pytest.mark.parametrize("by", ["function", "file"])
def test_a_sum_stops_at_the_largest_time(recording, by):
    largest = (2 ** 63 - 1) / 1000
    for row in rows("report", recording, "--by", by):
        assert row["self"] == pytest.approx(largest) == row["total"]


@pytest.mark.parametrize("command", ["report", "calls", "graph", "latency tick", "explain tick",
                                     "annotate tick"])
def test_each_reading_warns(recording, command):
    assert WARNING in tickwise(*command.split(), recording).stderr


def test_diff_warns(recording):
    assert WARNING in tickwise("diff", recording, recording).stderr


@pytest.mark.parametrize("to", ["perfetto", "chrome", "pprof", "callgrind", "folded", "html"])
def test_each_export_warns(tmp_path, recording, to):
    assert WARNING in tickwise("export", recording, "--to", to, "-o", tmp_path / "out").stderr
