"""`pack`: a bundle gives the same answers where none of the original files are."""

import io
import os
import shutil
import stat
import tarfile

import pytest

from recording import perfdata as perf
from recording.helpers import calls_by_perf, calls_by_tickwise, images_in, read, saved
from support import build, record, require, rows, run, tickwise


@pytest.fixture
def origin(tmp_path, monkeypatch):
    """The traced machine: all its files, and its cache, are in one folder."""
    (tmp_path / "origin").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "origin"))
    return tmp_path / "origin"


def split(program):
    run("objcopy", "--only-keep-debug", program, f"{program}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}.debug", program)


def share_and_split(program):
    shutil.copy(program, f"{program}.twin")
    run(require("dwz"), "-m", f"{program}.shared", program, f"{program}.twin")
    split(program)


@pytest.mark.parametrize("flags, prepare, debug_files", [
    ([], lambda program: None, []),
    ([], split, ["debug"]),
    (["-Wl,--build-id=none"], split, ["debug"]),
    ([], share_and_split, ["debug", "debug-shared"]),
], ids=["plain", "separate debug file", "no build-id", "dwz"])
def test_bundle_stands_alone(tmp_path, origin, flags, prepare, debug_files):
    program = shutil.copy(build("recording/squares.c", "-O1", "-Wl,-z,now", *flags), origin)
    prepare(program)
    path = record(origin / "squares.data", program, options=["--region", "sum_squares"])
    before = rows("calls", path, "--inline")
    assert {"sum_squares", "add_square"} <= {row["function"] for row in before}
    bundle = tmp_path / "squares.bundle"
    tickwise("pack", path, "-o", bundle, "--strict")
    shutil.rmtree(origin)
    done = tickwise("calls", bundle, "--inline", "--strict")
    assert "squares" not in done.stderr
    assert rows("calls", bundle, "--inline") == before
    assert stat.S_IMODE(bundle.stat().st_mode) == 0o600
    listed = run("tar", "-tf", bundle)
    leaves = [os.path.basename(name) for name in listed.stdout.split()]
    assert listed.stderr == "" and leaves[0] == "perf.data"
    assert leaves.count("elf") >= 3 and {"vdso", *debug_files} <= set(leaves)


def loop_bundle(origin, known_by_id=True):
    program = saved(origin, perf.loop_program().read_bytes(), "loop")
    info, name, mapping, trace = perf.one_thread(program)
    if not known_by_id:
        mapping = perf.mmap(100, program, inode=program.stat().st_ino)
    path = saved(origin, perf.as_file([info, name, mapping, trace]))
    bundle = origin.parent / "loop.bundle"
    tickwise("pack", path, "-o", bundle)
    shutil.rmtree(origin)
    return bundle


@pytest.mark.parametrize("known_by_id", [True, False])
def test_recording_by_perf_and_packing_again(tmp_path, origin, known_by_id):
    tickwise("pack", loop_bundle(origin, known_by_id), "-o", tmp_path / "again")
    assert calls_by_tickwise(tmp_path / "again") == 120


def test_perf_reads_an_unpacked_bundle(origin):
    bundle = loop_bundle(origin)
    (origin / ".debug").mkdir(parents=True)
    run("tar", "-xf", bundle, "-C", origin / ".debug")
    assert calls_by_perf(origin / ".debug" / "perf.data") == 120


def test_missing_images_are_named(tmp_path):
    records = [perf.trace_info(), perf.mmap(100, "/gone/loop"), perf.auxtrace(b"x", 9, 100)]
    path = saved(tmp_path, perf.as_file(records))
    assert "/gone/loop" in tickwise("pack", path, "-o", tmp_path / "bundle").stderr
    tickwise("pack", path, "-o", tmp_path / "bundle", "--strict", status=3)
    tickwise("pack", path, status=2)


def test_damaged_code_is_not_decoded(tmp_path, origin):
    run(require("zstd"), "-d", loop_bundle(origin), "-o", tmp_path / "plain")
    plain = (tmp_path / "plain").read_bytes()
    assert plain.count(b"\x0f\x0b\x90\xc3") == 1
    damaged = saved(tmp_path, plain.replace(b"\x0f\x0b\x90\xc3", b"\x0f\x0b\xc3\xc3"))
    found = read(damaged)
    assert found["objects"][0]["crc"] is None and "is damaged in" in found["notes"]
    cut = read(saved(tmp_path, plain[:plain.index(b"\x7fELF") + 100]))
    assert len(cut["streams"]) == 1 and "cut off" in cut["notes"]


def test_unpacking_writes_no_file_that_has_a_name(tmp_path, monkeypatch):
    inner = tmp_path / "a" / "b"
    inner.mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(inner))
    program = perf.loop_program()
    content = perf.as_file([perf.trace_info(), perf.auxtrace(b"x", 9, 100),
                            perf.mmap(100, "/gone", identity=perf.build_id(program))])
    with tarfile.open(tmp_path / "bundle", "w:gz") as archive:
        for name, kind, data in [("link", tarfile.SYMTYPE, b""), ("hard", tarfile.LNKTYPE, b""),
                                 ("fifo", tarfile.FIFOTYPE, b""),
                                 ("link/through", tarfile.REGTYPE, b"x"),
                                 (str(tmp_path / "absolute"), tarfile.REGTYPE, content),
                                 ("../above", tarfile.REGTYPE, program.read_bytes())]:
            member = tarfile.TarInfo(name)
            member.type, member.size, member.linkname = kind, len(data), str(tmp_path)
            archive.addfile(member, io.BytesIO(data))
    assert images_in(tmp_path / "bundle", cwd=inner) != [None]
    assert set(tmp_path.rglob("*")) == {tmp_path / "a", inner, tmp_path / "bundle"}
