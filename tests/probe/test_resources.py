"""Probes take little from a program, and stay within the limits that it sets itself."""

import pytest
from probe.probing import counts, fixture
from support import TICKWISE, run


def frugal(folder, case, *options):
    recording = folder / "probe.data"
    return recording, run(TICKWISE, "run", "--source", "probe", "-o", recording, *options, "--",
                          fixture("frugal.c"), case)


# Rings of 4 MiB for all 25 threads would leave less than the 90 MiB that it asks for.
@pytest.mark.parametrize("case", ["limit-first", "limit-last", "limit-raw"])
def test_address_space_limit(tmp_path, case):
    recording, done = frugal(tmp_path, case)
    assert done.stdout == "allocated 1\n" and "RLIMIT_AS" in done.stderr
    assert counts(recording)["before"] == 1


def test_small_rings_all_fit_under_the_limit(tmp_path):
    recording, done = frugal(tmp_path, "limit-last", "--buffer", "64K")
    assert done.stdout == "allocated 1\n" and counts(recording)["after"] == 24


def test_forked_child_has_only_its_own_ring(tmp_path):
    recording, done = frugal(tmp_path, "forks")
    assert done.stdout == "0\n" * 8 and counts(recording)["after"] == 8


def test_unloaded_library_leaves_no_stubs(tmp_path):
    _, done = frugal(tmp_path, "reloads", "--only", "libm.so*")
    assert done.stdout == "0 pages more\n" and "matched no function" not in done.stderr


def test_threads_started_in_a_sandbox_are_recorded(tmp_path):
    recording, done = frugal(tmp_path, "sandbox", "--buffer", "1M")
    assert done.stdout == "ok\n" and counts(recording)["after"] == 24


@pytest.mark.parametrize("options", [[], ["--full"]], ids=["ring", "full"])
@pytest.mark.parametrize("case, expected", [("strict", "ok\n"),
                                            ("no-tsc", "blocked 1, handled 1\n")])
def test_program_that_disables_rdtsc(tmp_path, case, expected, options):
    recording, done = frugal(tmp_path, case, *options)
    assert done.stdout == expected and "RDTSC" in done.stderr
    seen = counts(recording)
    assert (seen["before"], seen["after"]) == (1, 0)
