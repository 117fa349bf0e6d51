"""Keeping images, and finding them again. Other bytes are never used in an image's place."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from recording import perfdata as perf
from recording.helpers import calls_by_perf, calls_by_tickwise, crc, images_in, read, saved
from support import build, record, require, rows, run, tickwise

OTHER_BUILD = ["-DTICK=tock", "-DNOPS=3"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)
    return tmp_path / "home" / ".debug"


def installed(folder, *flags, name="loop"):
    """Writes a build of the loop over whatever is there, in place."""
    folder.mkdir(exist_ok=True, parents=True)
    return saved(folder, perf.loop_program(*flags).read_bytes(), name)


def imported(program, name="loop.data", **options):
    trace = saved(program.parent, perf.loop_trace(20, 1000), "pt.bin")
    done = tickwise("import", "--raw", trace, "--image", program, "--tsc-hz", 10 ** 9,
                    "-o", program.parent / name, **options)
    return program.parent / name, done.stderr


def by_perf(folder, *mappings, build_ids=b""):
    records = [perf.trace_info(), *mappings, perf.auxtrace(perf.loop_trace(20, 1000), 9000, 100)]
    return saved(folder, perf.as_file(records, features={**perf.FEATURES, 2: build_ids}))


def entry(cache, program):
    text = perf.build_id(program).hex()
    return cache / ".build-id" / text[:2] / text[2:]


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"], ["-Wl,--build-id=0x12345678"]],
                         ids=["build-id", "no build-id", "one build-id for all builds"])
def test_each_recording_keeps_its_own_build(tmp_path, flags):
    program = installed(tmp_path, *flags)
    first, first_crc = imported(program, "first.data")[0], crc(program)
    installed(tmp_path, *flags, *OTHER_BUILD)
    second, second_crc = imported(program, "second.data")[0], crc(program)
    assert images_in(first) == [first_crc]
    program.unlink()
    assert images_in(first) + images_in(second) == [first_crc, second_crc]
    assert calls_by_perf(first) == calls_by_perf(second) == 20


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build-id", "no build-id"])
def test_without_the_cache(tmp_path, cache, flags):
    program = installed(tmp_path, *flags)
    path, right = imported(program)[0], crc(program)
    shutil.rmtree(cache)
    assert images_in(path) == [right]
    installed(tmp_path, *flags, *OTHER_BUILD)
    found = read(path, program)
    assert found["objects"][0]["crc"] is None and "is not the file that ran" in found["notes"]
    assert str(program) in tickwise("info", path).stdout
    tickwise("report", path, status=1)
    copy = installed(tmp_path / "elsewhere", *flags)
    assert images_in(path, copy) == images_in(path, copy.parent) == [right]


def test_images_under_any_name_in_a_folder(tmp_path):
    program = installed(tmp_path / "a" / "b", name="renamed")
    run("objcopy", "--only-keep-debug", program, tmp_path / "a" / "loop")
    saved(tmp_path / "a", program.read_bytes()[:0x1004], "cut")
    path = by_perf(tmp_path, perf.mmap(100, "/gone/loop", identity=perf.build_id(program)))
    assert images_in(path, tmp_path / "a") == [crc(program)]
    assert images_in(path, tmp_path / "a" / "loop", tmp_path / "a" / "cut") == [None]


def test_a_mistyped_images_path_is_refused(tmp_path):
    path, _ = imported(installed(tmp_path))
    assert "nowhere" in tickwise("info", path, "--images", "nowhere", status=1).stderr


def test_perf_keeps_a_hard_link_which_we_replace(tmp_path):
    program = installed(tmp_path)
    run(require("perf"), "buildid-cache", "--add", program)
    assert program.stat().st_nlink == 2
    path, right = imported(program)[0], crc(program)
    installed(tmp_path, *OTHER_BUILD)
    assert images_in(path) == [right]


def test_a_hard_link_that_was_rewritten_is_not_used(tmp_path):
    program = installed(tmp_path)
    run(require("perf"), "buildid-cache", "--add", program)
    path = by_perf(tmp_path, perf.mmap(100, program, identity=perf.build_id(program)))
    installed(tmp_path, *OTHER_BUILD)
    assert images_in(path) == [None]


def test_perf_gets_on_with_our_entries(tmp_path):
    program = installed(tmp_path)
    imported(program)
    assert run(require("perf"), "buildid-cache", "--update", program).stderr == ""


def test_the_copy_with_symbols_is_kept(tmp_path, cache):
    program = installed(tmp_path)
    run("strip", program, "-o", tmp_path / "stripped")
    for one in (tmp_path / "stripped", program, tmp_path / "stripped"):
        imported(one)
    assert crc(entry(cache, program) / "elf") == crc(program)
    assert stat.S_IMODE((entry(cache, program) / "elf").stat().st_mode) == 0o600


def test_a_cache_that_cannot_be_written_is_a_note(tmp_path, cache):
    cache.write_text("a file is in the way")
    program = installed(tmp_path)
    path, notes = imported(program)
    assert "images are not kept" in notes and images_in(path) == [crc(program)]


@pytest.mark.parametrize("style, sized", [("sha1", True), ("md5", True), ("md5", False)])
def test_build_ids_from_the_table_and_the_old_cache(tmp_path, cache, style, sized):
    program = perf.loop_program(f"-Wl,--build-id={style}")
    path = by_perf(tmp_path, perf.mmap(100, "/gone/loop"),
                   build_ids=perf.build_id_entry("/gone/loop", perf.build_id(program), sized=sized))
    assert images_in(path) == [None]
    entry(cache, program).parent.mkdir(parents=True)
    shutil.copy(program, entry(cache, program))
    assert images_in(path) == [crc(program)]


def test_build_ids_in_a_pipe(tmp_path):
    program = perf.loop_program()
    records = [perf.trace_info(), perf.mmap(100, "/gone/loop"), perf.auxtrace(b"x", 9, 100),
               perf.build_id_entry("/gone/loop", perf.build_id(program), kind=67)]
    found = read(saved(tmp_path, perf.as_pipe(records)), program)
    assert found["objects"][0]["crc"] == crc(program) and found["notes"] == ""


def test_without_an_id_only_an_unchanged_or_a_named_file_is_used(tmp_path):
    program = installed(tmp_path)
    inode = program.stat().st_ino
    assert images_in(by_perf(tmp_path, perf.mmap(100, program, inode=inode + 1))) == [None]
    path = by_perf(tmp_path, perf.mmap(100, program, inode=inode))
    assert images_in(path) == [crc(program)]
    os.utime(path, (1, 1))  # the program has been written since
    assert images_in(path) == [None]
    found = read(path, program)
    assert found["objects"][0]["crc"] == crc(program) and "unchecked" in found["notes"]


def test_an_inode_of_another_generation_is_another_file(tmp_path):
    program = installed(tmp_path)
    listed = run(require("lsattr"), "-v", program, status=None)
    generation = int(listed.stdout.split()[0]) if listed.returncode == 0 else 0
    if not generation:
        pytest.skip("this file system has no generations")
    mappings = [perf.mmap(100 + step, program, inode=program.stat().st_ino,
                          generation=generation + step) for step in (0, 1)]
    assert images_in(by_perf(tmp_path, *mappings)) == [crc(program), None]


def test_memory_without_a_file_is_not_missing(tmp_path):
    names = ["//anon", "[heap]", "/memfd:jit (deleted)", "[vdso]"]
    path = by_perf(tmp_path, *(perf.mmap(100, name, start=index + 1 << 20)
                               for index, name in enumerate(names)))
    assert [(one["anonymous"], one["crc"]) for one in read(path)["objects"]] == [
        (1, None), (1, None), (1, None), (0, None)]


def test_a_perf_archive(tmp_path, cache):
    program = installed(tmp_path)
    path, right = imported(program)[0], crc(program)
    script = "/usr/lib/perf-core/perf-archive"
    if not os.path.exists(script) or not shutil.which("bzip2"):
        pytest.skip("perf archive or bzip2 is not installed")
    run(require("perf"), "archive", path.name, cwd=tmp_path)
    shutil.rmtree(cache)
    program.unlink()
    assert images_in(path, tmp_path / "loop.data.tar.bz2") == [right]
    assert "--images" in tickwise("info", tmp_path / "loop.data.tar.bz2", status=1).stderr


def test_the_vdso_is_kept(tmp_path, cache):
    path = record(tmp_path / "clock.data", build("recording/clock.c", "-O1", "-Wl,-z,now"),
                  options=["--region", "read_clock"])
    kept, = cache.glob(".build-id/*/*/vdso")
    # Another kernel's vDSO has another build-id; here, the recording and the kept copy get one.
    ours = perf.build_id(kept)
    other = ours[::-1]
    path.write_bytes(path.read_bytes().replace(ours, other))
    assert rows("info", path)["gaps"] > 0
    moved = cache / ".build-id" / other.hex()[:2] / other.hex()[2:]
    moved.mkdir(parents=True)
    saved(moved, kept.read_bytes().replace(ours, other), "vdso")
    assert rows("info", path)["gaps"] == 0
    assert any("vdso" in row["image"] for row in rows("report", path))


def test_a_mapping_that_replaces_another(tmp_path):
    first, second = perf.loop_program(), perf.loop_program(*OTHER_BUILD)
    records = [perf.trace_info(), perf.mmap(100, second, 4000, perf.build_id(second)),
               perf.mmap(100, first, 0, perf.build_id(first)),
               perf.auxtrace(perf.loop_trace(20, 1000) + perf.loop_trace(30, 5000), 9000, 100)]
    path = saved(tmp_path, perf.as_file(records))
    calls = {row["function"]: row["calls"] for row in rows("report", path)}
    assert (calls["tick"], calls["tock"], calls_by_tickwise(path)) == (20, 30, 50)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act for another user")
def test_under_sudo_all_belongs_to_the_caller(tmp_path):
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        os.chown(home, 4321, 4322)
        environment = {**os.environ, "HOME": name, "SUDO_UID": "4321", "SUDO_GID": "4322"}
        path, notes = imported(installed(tmp_path), env=environment)
        made = [path, *home.rglob("*")]
        assert notes == "" and any(one.name == "elf" for one in made)
        assert {(one.lstat().st_uid, one.lstat().st_gid) for one in made} == {(4321, 4322)}
