"""perf's own recordings, which check the stand-in as much as our reader."""

import pytest

from guest.results import Recording, counts


@pytest.mark.parametrize("options", [
    "-e intel_pt//u -Se -m,16",
    "-e intel_pt/cyc,noretcomp/u --per-thread",
])
def test_we_decode_what_perf_records_as_perf_does(guest, options):
    job = guest.run(f"perf record --no-bpf-event {options} -o perf.data freestanding")
    recording = Recording(job, "perf.data")
    recording.check_against_perf()
    assert counts(recording.calls())["target"] == 1


@pytest.mark.parametrize("terms, broadwell", [("mtc_period=1", False), ("cyc", True)])
def test_the_stand_in_refuses_what_the_cpu_lacks(guest, terms, broadwell):
    # perf itself refuses terms that sysfs does not list, so these go as raw bits.
    bits = {"mtc_period=1": 0x2601 | 1 << 14, "cyc": 0x2403}[terms]
    job = guest.run(f"perf stat -e intel_pt/config={bits:#x}/u true 2>&1", broadwell=broadwell)
    assert "<not supported>" in job.stdout
