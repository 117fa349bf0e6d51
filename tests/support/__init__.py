"""What the script tests share: running tickwise, building fixtures, finding real recordings."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TICKWISE_BUILD", SOURCE / "build")).resolve()
# Compiled fixtures, which several builds can share.
PROGRAMS = Path(os.environ.get("TICKWISE_PROGRAMS", BUILD / "fixtures"))
TICKWISE = BUILD / "tickwise"
FIXTURES = SOURCE / "fixtures"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tickwise"
SANITIZED = TICKWISE.exists() and bool(re.search(rb"__[at]san_init", TICKWISE.read_bytes()))

plain_only = pytest.mark.skipif(SANITIZED, reason="runs in the build without sanitizers")


def run(*command, status=0, timeout=120, **options):
    """Runs a command and checks its exit status, unless `status` is None."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    done = subprocess.run([str(word) for word in command], timeout=timeout, encoding="utf-8",
                          errors="surrogateescape", **options)
    assert status in (None, done.returncode), f"{done.args}: {done.returncode}\n{done.stderr}"
    return done


def tickwise(*arguments, **options):
    return run(TICKWISE, *arguments, **options)


def rows(*arguments, **options):
    """A reading command's JSON: a list of rows, or one for `info`."""
    return json.loads(tickwise(*arguments, "--format", "json", **options).stdout)


def record(output, *command, source="step", options=(), **run_options):
    """Records a command into `output`, which it returns."""
    tickwise("run", "--source", source, "-o", output, *options, "--", *command, **run_options)
    return output


def require(program):
    """The path of a program, or a skip that names it."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def build(source, *flags, compiler=None):
    """Compiles a C, C++, assembly or Rust file, named from fixtures/, with debug info.

    The result is kept in PROGRAMS, and is named like the source."""
    source = FIXTURES / source
    compiler = compiler or {".cpp": "g++", ".rs": "rustc"}.get(source.suffix, "gcc")
    if source.suffix == ".rs":
        command = [require(compiler), "--edition=2021", "-g", source, *flags]
    else:
        command = [require(compiler), "-g", "-Wall", "-Wextra", "-Werror",
                   f"-I{SOURCE / 'include'}", source, *flags]
    digest = hashlib.sha256(repr(command).encode())
    headers = [FIXTURES / "black_box.rs", *source.parent.glob("*.h"),
               *(SOURCE / "include").glob("*.h")]
    for path in [source, *sorted(headers)]:
        digest.update(path.read_bytes())
    program = PROGRAMS / digest.hexdigest()[:16] / source.stem
    if not program.exists():
        scratch = program.parent / str(os.getpid())
        scratch.mkdir(parents=True, exist_ok=True)
        run(*command, "-o", scratch / program.name)
        os.replace(scratch / program.name, program)
        shutil.rmtree(scratch)
    return program


def outside(name):
    """A real recording, or a file that came with one; the test is skipped if it is absent."""
    folders = [SOURCE.parent / "shared" / "recordings", os.environ.get("TICKWISE_RECORDINGS")]
    for folder in filter(None, folders):
        if (Path(folder) / name).exists():
            return Path(folder) / name
    pytest.skip(f"{name} is not in TICKWISE_RECORDINGS")
