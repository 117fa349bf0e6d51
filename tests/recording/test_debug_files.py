"""Debug files are kept with a recording, fetched only on request, and trimmed by `cache`."""

import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest
from support import FIXTURES, build, record, require, rows, run, tickwise

SOURCE = FIXTURES / "timeline/inlined.c"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "fetched"))
    return tmp_path / "home"


def trace(program, output):
    return record(output, program, options=("--region", "scenario"))


def inlined_calls(*arguments):
    """The source calls `inner` four times, and it is always inlined."""
    return sum(row["calls"] for row in rows("report", "--inline", *arguments)
               if row["function"] == "inner")


def split_off(folder, *flags):
    """A program without DWARF, and beside it the debug file that it links to."""
    folder.mkdir()
    whole = build(SOURCE, "-O2", *flags)
    run("objcopy", "--only-keep-debug", whole, "app.debug", cwd=folder)
    run("objcopy", "-g", "--add-gnu-debuglink=app.debug", whole, "app", cwd=folder)
    return folder / "app"


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


@pytest.mark.parametrize("kind", ["debuglink", "no build-id", "dwz", "dwo", "dwp"])
def test_debug_files_outlive_the_build_folder_and_travel_in_a_bundle(kind, tmp_path, home):
    folder = tmp_path / "build"
    if kind in ("dwo", "dwp"):
        folder.mkdir()
        run("gcc", "-O2", "-gdwarf-4", "-gsplit-dwarf", SOURCE, "-o", "app", cwd=folder)
    elif kind == "dwz":
        folder.mkdir()
        for name in ("app", "twin"):
            shutil.copy(build(SOURCE, "-O2"), folder / name)
        run(require("dwz"), "-m", "shared", "app", "twin", cwd=folder)
    else:
        split_off(folder, *["-Wl,--build-id=none"] * (kind == "no build-id"))
    if kind == "dwp":
        run(require("llvm-dwp"), "-e", "app", "-o", "app.dwp", cwd=folder)
        next(folder.glob("*.dwo")).unlink()
    data = trace(folder / "app", tmp_path / "t.data")
    shutil.rmtree(folder)
    assert inlined_calls(data) == 4
    tickwise("pack", "-o", tmp_path / "t.bundle", data)
    shutil.rmtree(home / ".debug")
    assert inlined_calls(tmp_path / "t.bundle") == 4


def test_a_debug_package_is_found_inside_a_container(tmp_path):
    if run("unshare", "-m", "true", status=None).returncode or not os.path.isdir("/usr/lib/debug"):
        pytest.skip("needs a mount namespace, and /usr/lib/debug to mount on")
    program = split_off(tmp_path / "build")
    run("objcopy", "-S", program)
    debug, ident = (tmp_path / "build/app.debug").rename(tmp_path / "hidden"), build_id(program)
    entry = f"/usr/lib/debug/.build-id/{ident[:2]}"
    script = (f"mount -t tmpfs none /usr/lib/debug && mkdir -p {entry} && "
              f"mv {debug} {entry}/{ident[2:]}.debug && exec {program}")
    data = record(tmp_path / "t.data", "unshare", "-m", "sh", "-c", script,
                  options=("--region", "scenario"))
    assert inlined_calls(data) == 4


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A recording whose program only a debuginfod has, and a function that counts requests."""
    program = split_off(tmp_path / "served")
    (tmp_path / "run").mkdir()
    data = trace(shutil.copy(program, tmp_path / "run"), tmp_path / "t.data")
    shutil.rmtree(tmp_path / "run")
    url = f"http://127.0.0.1:{free_port()}"
    shim = str(build("recording/loopback.c", "-shared", "-fPIC"))
    with open(tmp_path / "log", "w") as log:
        server = subprocess.Popen([require("debuginfod"), "-v", "-p", url.rpartition(":")[2],
                                   "-d", ":memory:", "-F", program.parent],
                                  stdout=log, stderr=log, env={**os.environ, "LD_PRELOAD": shim})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def has(what):
        try:
            return bool(direct.open(f"{url}/buildid/{build_id(program)}/{what}").read())
        except OSError:
            return False
    try:
        deadline = time.monotonic() + 60
        while not (has("debuginfo") and has("executable")):
            assert time.monotonic() < deadline, (tmp_path / "log").read_text()
            time.sleep(0.05)
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield data, lambda: (tmp_path / "log").read_text().count("UA:elfutils")
    finally:
        server.kill()
        server.wait()


def test_debuginfod_is_asked_only_with_the_flag(served, tmp_path):
    data, requests = served
    note = tickwise("report", "--inline", data).stderr
    assert "app.debug is missing" in note and "-g " not in note
    tickwise("annotate", "scenario", data)
    tickwise("pack", "-o", tmp_path / "t.bundle", data)
    assert requests() == 0
    assert inlined_calls(data, "--debuginfod") == 4
    tickwise("cache", "--clear")
    tickwise("report", data, status=1)
    tickwise("pack", "--debuginfod", "-o", tmp_path / "t.bundle", data)
    assert inlined_calls(tmp_path / "t.bundle") == 4
    assert requests() >= 2


def test_a_server_that_cannot_be_reached_is_named_once(tmp_path, monkeypatch):
    data = trace(build(SOURCE, "-O2", "-g0"), tmp_path / "t.data")
    assert "DEBUGINFOD_URLS" in tickwise("report", "--debuginfod", data, status=2).stderr
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        done = tickwise("pack", "--debuginfod", "-o", tmp_path / "t.bundle", data)
    assert done.stderr.count("debuginfod failed") == 1


def test_the_cache_is_listed_and_trimmed(tmp_path, home):
    def cached(*options):
        return {row["image"]: row for row in rows("cache", *options)}
    assert cached() == {}
    old, new = split_off(tmp_path / "old"), split_off(tmp_path / "new", "-O3", "-fno-ident")
    old_data, new_data = trace(old, tmp_path / "old.data"), trace(new, tmp_path / "new.data")
    entry = home / ".debug/tickwise" / build_id(old)
    listed = cached()[str(old)]
    assert listed["id"] == build_id(old) and listed["debug_files"]
    assert listed["bytes"] == sum(file.stat().st_size for file in entry.iterdir())

    os.utime(entry, (0, time.time() - 200 * 86400))
    assert cached("--older-than", "201d") == {}
    assert set(cached("--older-than", "199d", "--dry-run")) == {str(old)}
    total = sum(row["bytes"] for row in cached().values())
    assert set(cached("--max-size", total - 1, "--dry-run")) == {str(old)}
    tickwise("report", old_data)
    assert cached("--older-than", "1h") == {}

    foreign = home / ".debug/usr/bin/by-perf"
    foreign.mkdir(parents=True)
    (foreign / "elf").touch()
    (home / ".debug/tickwise/abcd").symlink_to(foreign)
    assert set(cached("--clear", "--keep", new_data)) == {str(old)}
    assert not entry.exists() and (foreign / "elf").exists()
    assert all(link.exists() for link in home.glob(".debug/.build-id/*/*"))
    shutil.rmtree(new.parent)
    assert inlined_calls(new_data) == 4
    assert "not an age" in tickwise("cache", "--older-than", "soon", status=2).stderr
