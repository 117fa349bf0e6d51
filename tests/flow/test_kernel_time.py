"""A long stay in the kernel, whose timing packets overwrite the ring buffer."""

import pytest
from encoder import encode
from support import build, record, rows, tickwise

NOTE = "stayed in the kernel"


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    return record(tmp_path_factory.mktemp("kernel") / "step.data", build("flow/dispatch.c", "-O1"),
                  options=["--region", "serve"])


# An MTC comes every 333 ns and takes 2 bytes, and its CYC 2 more. Up to a PSB period of the ring
# comes before its first PSB.
@pytest.mark.parametrize("options, ns_per_byte", [([], 333 / 4), (["--no-cyc"], 333 / 2)])
@pytest.mark.parametrize("ring", [8 << 10, 128 << 10])
def test_what_is_left_of_the_stay_is_kernel_time(stepped, tmp_path, options, ns_per_byte, ring):
    path = encode(stepped, tmp_path / "ring.data", "--in-kernel", "before:handle,40ms,40",
                  "--ring", ring, "--psb", "4K", *options)
    calls = rows("calls", path)
    [kernel] = [row for row in calls if row["function"] == "[kernel]"]
    assert "cut-start" in kernel["flags"]
    assert 0.95 * (ring - 4096) < kernel["duration"] / ns_per_byte < 1.01 * ring
    assert kernel["duration"] < rows("info", path)["covered"] < kernel["duration"] + 1000
    assert sum(row["self"] for row in rows("report", path) if row["function"] != "[kernel]") < 1000
    assert calls[calls.index(kernel) - 1]["function"] == "serve"
    notes = tickwise("calls", path).stderr
    assert notes.count(NOTE) == 1 and "--buffer" in notes


def test_a_stay_that_the_ring_holds_is_whole(stepped, tmp_path):
    path = encode(stepped, tmp_path / "ring.data", "--in-kernel", "handle,5ms,40", "--ring", "1M")
    [kernel] = [row for row in rows("calls", path) if row["function"] == "[kernel]"]
    assert not kernel["flags"] and kernel["duration"] == pytest.approx(5e6, abs=2000)
    assert NOTE not in tickwise("calls", path).stderr
