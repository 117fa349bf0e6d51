"""`import --raw`."""

import stat

import pytest

from recording import perfdata as perf
from recording.helpers import calls_by_perf, calls_by_tickwise, read, saved, trace_of
from support import outside, require, rows, run, tickwise

TRACE = perf.loop_trace(20, 1000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, TRACE, "pt.bin")
    program = saved(tmp_path, perf.loop_program().read_bytes(), "loop")
    saved(tmp_path, program.read_bytes(), "odd@1:2:3")
    saved(tmp_path, b"padding" + program.read_bytes()[0x1000:0x1010], "bare")
    saved(tmp_path, perf.loop_program("-Wl,-Ttext=0x301000").read_bytes(), "lower")


@pytest.mark.parametrize("image", ["loop", "odd@1:2:3", "odd@1:2:3@0", "lower@0x100000",
                                   "lower@1048576", "loop:0x1000:0x100:0x401000",
                                   "bare:7:16:0x401000"])
def test_ways_to_place_code(image):
    tickwise("import", "--raw", "pt.bin", "--image", image, "--tsc-hz", "1000000000")
    assert calls_by_tickwise("tickwise.data") == calls_by_perf("tickwise.data") == 20


def test_perf_decodes_a_trace_that_takes_several_records(tmp_path):
    saved(tmp_path, perf.loop_trace(4001, 1000), "pt.bin")
    tickwise("import", "--raw", "pt.bin", "--image", "loop", "--tsc-hz", "1000000000")
    assert len(read("tickwise.data")["streams"][0]["pieces"]) > 1
    assert calls_by_perf("tickwise.data") == 4001


def test_the_file_is_private_exact_and_spares_the_last(tmp_path):
    saved(tmp_path, b"earlier", "out")
    done = tickwise("import", "--raw", "pt.bin", "--image", "loop", "--cpu", "6/0x55/4", "-oout")
    assert "--tsc-hz" in done.stderr and rows("info", "out")["unit"] == "instructions"
    found = read("out")
    assert trace_of(*found["streams"]) == TRACE and found["cpu"] == [6, 85, 4]
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o600
    assert (tmp_path / "out.old").read_bytes() == b"earlier"


@pytest.mark.parametrize("options, status, cause", [
    (["--image", "loop"], 2, "--raw"),
    (["--raw", "loop"], 1, "no PSB"),
    (["--raw", "pt.bin", "--image", "gone"], 1, "gone"),
    (["--raw", "pt.bin", "--image", "bare"], 1, "FILE:OFFSET:SIZE:ADDRESS"),
    (["--raw", "pt.bin", "--image", "bare:99:1:0"], 1, "past the end"),
    (["--raw", "pt.bin", "--image", "loop@7f00"], 2, "0x"),
    (["--raw", "pt.bin", "--cpu", "skylake"], 2, "6/85/4"),
    (["--raw", "pt.bin", "--tsc-ratio", "308/0"], 2, "308/2"),
    (["--raw", "pt.bin", "--mtc-period", "16"], 2, "0 to 15"),
    (["--raw", "pt.bin", "--tsc-hz", "3696"], 2, "hertz"),
])
def test_a_refusal_leaves_the_last_file_alone(tmp_path, options, status, cause):
    earlier = saved(tmp_path, b"earlier", "tickwise.data")
    assert cause in tickwise("import", *options, status=status).stderr
    assert list(tmp_path.glob("*tickwise*")) == [earlier] and earlier.read_bytes() == b"earlier"


def test_perf_decodes_a_real_trace():
    folder = outside("dynamorio/841a2b040095")
    tickwise("import", "--raw", folder / "pt.bin", "--image", folder / "hello", "--cpu", "6/85/4",
             "--mtc-period", 3, "--tsc-ratio", "308/2", "--nonturbo-ratio", 37,
             "--tsc-hz", 3696000000)
    lines = run(require("perf"), "script", "-i", "tickwise.data", "--itrace=i1ie",
                "-F", "event").stdout
    assert lines.count("instructions") == 59234 and "error" not in lines
