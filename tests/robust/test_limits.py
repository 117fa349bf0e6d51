"""Input past a stated limit is refused quickly, and in little memory."""

import os
import struct
import tarfile

import pytest

from recording import perfdata as perf
from recording.helpers import saved
from support import TICKWISE, plain_only, run, tickwise

# The sanitizers reserve more address space than any such limit allows.
pytestmark = plain_only


def confined(*arguments, status=1):
    return run("sh", "-c", 'ulimit -v 1048576 && exec timeout 60 "$@"', "sh", TICKWISE, *arguments,
               status=status)


def refusal(*arguments):
    done = confined(*arguments)
    assert "hint:" in done.stderr
    return done.stderr


def repeated(folder, records, times):
    """A small file in which the records come that many times."""
    stream = perf.compressed(perf.zstd(records) * times, piece=60000)
    return saved(folder, perf.as_file([perf.trace_info(), perf.auxtrace(b"x", 9, 100), stream]))


def test_file_size(tmp_path):
    path = saved(tmp_path, perf.as_file([]))
    os.truncate(path, (64 << 30) + 1)
    assert "limit of 64 GiB" in refusal("info", path)


def test_what_perf_compressed(tmp_path):
    unknown = perf.record(60, bytes((32 << 10) - 8))
    assert "limit of 4 GiB" in refusal("info", repeated(tmp_path, unknown * 512, 257))


def test_what_a_bundle_holds(tmp_path):
    member = tarfile.TarInfo("perf.data")
    member.size = (4 << 30) + 1
    path = saved(tmp_path, perf.zstd(member.tobuf() + bytes(1 << 20)))
    assert "limit of 4 GiB" in refusal("info", path)


def test_files_in_a_bundle(tmp_path):
    path = saved(tmp_path, perf.zstd(tarfile.TarInfo("empty").tobuf() * 20001))
    assert "limit of 20,000 files" in refusal("info", path)


def test_threads(tmp_path):
    names = b"".join(perf.comm(100, tid, "worker") for tid in range(100, 100100))
    confined("info", repeated(tmp_path, names, 1), status=0)
    path = repeated(tmp_path, names + perf.comm(100, 99, "worker"), 1)
    assert "limit of 100,000 threads" in refusal("info", path)


def test_mappings(tmp_path):
    path = repeated(tmp_path, perf.mmap(100, "/a") * 1000, 1001)
    assert "limit of 1,000,000 mappings" in refusal("info", path)


def test_snapshots(tmp_path):
    records = [perf.trace_info(snapshots=True), perf.auxtrace(b"x", 9, 100) * 1000001]
    assert "limit of 1,000,000 snapshots" in refusal("info", saved(tmp_path, perf.as_file(records)))


def test_days(tmp_path):
    day = 86400 * 10 ** 9
    records = [perf.trace_info(), perf.auxtrace(b"x", 9, 100),
               perf.switch(100, 100, day, 0, False), perf.switch(100, 100, 102 * day, 0, True)]
    assert "limit of 100 days" in refusal("info", saved(tmp_path, perf.as_file(records)))


@pytest.mark.parametrize("command", ["calls", "report"])
def test_call_depth(tmp_path, command):
    # 1: jz 2f; call 1b; 2: ret
    code = saved(tmp_path, b"\x74\x05\xe8\xf9\xff\xff\xff\xc3", "code")
    start = perf.PSB + b"\x02\x23\x99\x01\x71" + struct.pack("<IH", perf.CODE, 0)
    six_not_taken = b"\x80"
    trace = saved(tmp_path, start + six_not_taken * 170000, "pt.bin")
    tickwise("import", "--raw", trace, "--image", f"{code}:0:8:{perf.CODE}", cwd=tmp_path)
    assert "1,000,000" in refusal(command, tmp_path / "tickwise.data")
