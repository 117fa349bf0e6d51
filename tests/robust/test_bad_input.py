"""Damaged recordings, and paths in them that lead to things that are no images."""

import os

import pytest

from fuzz.seeds import write_seeds
from recording import perfdata as perf
from recording.helpers import saved
from support import BUILD, rows, run, tickwise


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    return folder, {**os.environ, **write_seeds(folder)}


@pytest.mark.parametrize("target, count", [("perf_data", 2000), ("bundles", 300), ("packets", 500),
                                           ("probe_events", 500), ("units", 500),
                                           ("debug_files", 500), ("summary", 500),
                                           ("jit_logs", 400), ("go_tables", 500),
                                           ("capture_expressions", 300), ("kcore", 1000)])
def test_corruptions_give_a_result_or_a_clear_error(tmp_path, seeds, target, count):
    """The harness runs the reading commands, and checks their errors and that spans nest."""
    folder, environment = seeds
    inputs = sorted((folder / target).iterdir())
    done = run(BUILD / "tests" / "fuzz" / target, "--corrupt", count, *inputs, cwd=tmp_path,
               env=environment, timeout=600)
    assert inputs and int(done.stdout) == len(inputs) + count


def test_a_summary_with_a_bucket_past_the_last(tmp_path, seeds):
    buckets = (64 - 6) << 6
    histogram = bytes([0, 1, *[0] * 8, buckets & 0x7f | 0x80, buckets >> 7, 1])
    function = b"f\0" + bytes(10) + histogram
    damaged = saved(tmp_path, bytes([0, 1, 1, 3, len(function)]) + function, "input")
    done = run(BUILD / "tests/fuzz/summary", "--corrupt", 0, damaged, cwd=tmp_path, env=seeds[1])
    assert int(done.stdout) == 1


def huge(path):
    path.write_bytes(b"\x7fELF\x02\x01\x01")
    os.truncate(path, 15 << 30)


ODD_FILES = {"fifo": os.mkfifo, "device": lambda path: path.symlink_to("/dev/null"),
             "folder": os.mkdir, "loop": lambda path: path.symlink_to(path), "huge": huge}


@pytest.mark.parametrize("kind", ODD_FILES)
def test_a_path_that_leads_to_no_image(tmp_path, kind):
    odd = tmp_path / kind
    ODD_FILES[kind](odd)
    path = saved(tmp_path, perf.as_file([
        perf.trace_info(), perf.mmap(100, odd, identity=b"an id"),
        perf.mmap(101, odd, inode=odd.lstat().st_ino),
        perf.auxtrace(perf.loop_trace(3, 1000), 9000, 100),
        perf.auxtrace(perf.loop_trace(3, 1000), 9000, 101, queue=1)]))
    info = rows("info", path, "--images", tmp_path, timeout=30)
    assert info["missing_images"] >= 1 and info["instructions"] == 0
    tickwise("report", path, status=1, timeout=30)
    tickwise("pack", path, "-o", tmp_path / "bundle", timeout=30)


@pytest.mark.parametrize("kind", ODD_FILES)
def test_a_recording_that_is_no_file(tmp_path, kind):
    ODD_FILES[kind](tmp_path / kind)
    assert kind in tickwise("info", tmp_path / kind, status=1, timeout=30).stderr


def test_a_later_format_is_refused_by_name(tmp_path):
    trace = saved(tmp_path, perf.loop_trace(3, 1000), "pt.bin")
    tickwise("import", "--raw", trace, "-o", tmp_path / "now")
    later = saved(tmp_path, (tmp_path / "now").read_bytes().replace(b"twis\1\0", b"twis\2\0"))
    message = tickwise("info", later, status=1).stderr
    assert "format version 2" in message and "upgrade" in message
