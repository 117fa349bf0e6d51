"""Without build-ids, this machine's code is used if, and only if, the trace fits it."""

import os
import shutil

import pytest

from recording import perfdata as perf
from recording.helpers import saved
from support import build, record, rows, tickwise


@pytest.fixture
def recorded(tmp_path):
    """A program that reads the clock, its recording, and that recording without ids."""
    program = shutil.copy(build("recording/clock.c", "-O1", "-Wl,-z,now"), tmp_path)
    path = record(tmp_path / "ids.data", program, options=["--region", "read_clock"])
    return program, path, saved(tmp_path, perf.without_build_ids(path.read_bytes()))


def test_the_code_that_ran_is_used_with_one_warning(recorded):
    program, with_ids, without = recorded
    assert rows("branches", without) == rows("branches", with_ids)
    done = tickwise("report", "--strict", without)
    [warning] = done.stderr.splitlines()
    assert "no build-id" in warning and "[vdso]" in warning and program in warning
    assert rows("info", without)["missing_images"] == 0


def test_a_bundle_keeps_the_code_that_fits(recorded, tmp_path):
    program, with_ids, without = recorded
    tickwise("pack", "--strict", "-o", tmp_path / "bundle", without)
    os.remove(program)
    assert rows("branches", tmp_path / "bundle") == rows("branches", with_ids)


def test_a_file_that_was_rebuilt_is_not_used(recorded):
    program, _, without = recorded
    shutil.copy(build("recording/clock.c", "-O0", "-Wl,-z,now"), program)
    assert f"does not fit this machine's {program}," in tickwise("info", without).stderr
    info = rows("info", without)
    assert (info["errors"], info["missing_images"]) == (0, 1)


def test_another_vdso_is_not_used(recorded):
    _, _, without = recorded
    # To the trace, code that is mapped elsewhere is other code.
    content = bytearray(without.read_bytes())
    content[content.index(b"[vdso]\0") - 56] = 0x40  # the low byte of the mapping's start
    without.write_bytes(content)
    assert "does not fit this machine's [vdso]," in tickwise("info", without).stderr
    info = rows("info", without)
    assert (info["errors"], info["missing_images"]) == (0, 1)
