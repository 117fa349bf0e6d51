"""Runs one case, and says how two results differ."""

import contextlib
import csv
import gzip
import hashlib
import io
import json
import os
import pty
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .cases import Case

TIMEOUT = 300  # seconds
WIDTH = 140  # of the excerpt from a line that differs

# Every page embeds the same viewer. It is compared only in viewer.html, so that a change in its
# source is reported once and does not hide a change in the data of the other pages.
VIEWER = re.compile(rb'\A<!doctype html>.*?<script id="data"|<script type="module">.*', re.I | re.S)

# "exit status", "stdout", "stderr", and "file NAME" for each file that the command wrote.
Result = dict[str, bytes]


def run_on_terminal(command: list[str], **options: Any) -> subprocess.CompletedProcess[bytes]:
    master, slave = pty.openpty()
    with tempfile.TemporaryFile() as stderr, open(master, "rb", buffering=0) as terminal:
        with subprocess.Popen(command, stdout=slave, stderr=stderr, **options) as process:
            os.close(slave)
            stdout = b""
            with contextlib.suppress(OSError):  # EIO, once the command has exited
                while block := terminal.read(1 << 16):
                    stdout += block
        stderr.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr.read())


def read_output(path: Path) -> bytes:
    data = path.read_bytes()
    is_page = data[:15].lower() == b"<!doctype html>"
    return VIEWER.sub(b"", data) if is_page and path.name != "viewer.html" else data


def run(binary: Path, case: Case, environment: dict[str, str]) -> Result:
    with tempfile.TemporaryDirectory(prefix="tickwise-compare-") as folder:
        command = ["tickwise", *case.arguments]
        options: dict[str, Any] = {"executable": binary, "cwd": folder, "env": environment,
                                   "stdin": subprocess.DEVNULL}
        try:
            done = (run_on_terminal(command, **options) if case.terminal else
                    subprocess.run(command, capture_output=True, timeout=TIMEOUT, **options))
        except subprocess.TimeoutExpired:
            return {"exit status": b"timed out"}
        files = {f"file {path.name}": read_output(path) for path in sorted(Path(folder).iterdir())}
    return {"exit status": b"%d" % done.returncode, "stdout": done.stdout, "stderr": done.stderr,
            **files}


def digest(result: Result) -> str:
    parts = [(name, hashlib.sha256(data).digest()) for name, data in result.items()]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def excerpt(line: bytes, column: int) -> str:
    start = max(column - WIDTH // 2, 0)
    text = line[start:start + WIDTH].decode(errors="backslashreplace")
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    return ("…" if start else "") + text + ("…" if len(line) > start + WIDTH else "")


def common_prefix(old: Any, new: Any) -> int:
    return next((at for at, (a, b) in enumerate(zip(old, new)) if a != b), min(len(old), len(new)))


def first_difference(name: str, old: bytes, new: bytes) -> str:
    if old.startswith(b"\x1f\x8b") and new.startswith(b"\x1f\x8b"):
        with contextlib.suppress(OSError, EOFError):
            if (plain := gzip.decompress(old)) != (new_plain := gzip.decompress(new)):
                name, old, new = f"{name}, decompressed", plain, new_plain
    lines = old.split(b"\n"), new.split(b"\n")
    row = common_prefix(*lines)
    before, after = (side[row] if row < len(side) else b"(ends here)" for side in lines)
    column = common_prefix(before, after)
    return (f"{name}, line {row + 1} ({len(old)} bytes, now {len(new)}):\n"
            f"  - {excerpt(before, column)}\n  + {excerpt(after, column)}")


def exact_differences(old: Result, new: Result) -> list[str]:
    found = []
    for name in {**old, **new}:
        if name not in old or name not in new:
            found.append(f"{name}: only from the {'old' if name in old else 'new'} binary")
        elif name == "exit status" and old[name] != new[name]:
            found.append(f"{name}: {old[name].decode()}, now {new[name].decode()}")
        elif old[name] != new[name]:
            found.append(first_difference(name, old[name], new[name]))
    return found


def parse_rows(form: str, data: bytes) -> list[list[Any]]:
    """Each row as a list of its fields in order. JSON numbers keep their spelling."""
    text = data.decode(errors="surrogateescape")
    if form == "csv":
        return list(csv.reader(io.StringIO(text, newline="")))
    if not text:
        return []
    parsed = json.loads(text, parse_float=lambda number: (number,))
    objects = parsed if isinstance(parsed, list) else [parsed]
    return [[type(parsed).__name__, *row.items()] for row in objects]


def field_differences(case: Case, old: Result, new: Result) -> list[str]:
    """Only what a later release must keep: the exit status, and the old fields in their order."""
    if old["exit status"] != new["exit status"]:
        return [f"exit status: {old['exit status'].decode()}, now {new['exit status'].decode()}"]
    form = dict(zip(case.arguments, case.arguments[1:])).get("--format")
    if form not in ("csv", "json"):
        return []
    try:
        old_rows, new_rows = parse_rows(form, old["stdout"]), parse_rows(form, new["stdout"])
    except (ValueError, AttributeError, csv.Error) as error:
        return [f"stdout is not a table in {form}: {error}"]
    for number, (before, after) in enumerate(zip(old_rows, new_rows), 1):
        if (at := common_prefix(before, after)) < len(before):
            return [f"row {number}: {before[at]}, now {after[at] if after[at:] else 'missing'}"]
    if len(old_rows) != len(new_rows):
        return [f"{len(old_rows)} rows, now {len(new_rows)}"]
    return []
