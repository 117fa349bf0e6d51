"""Asking the reader, tickwise and perf about a recording."""

import json
import zlib

from support import BUILD, require, rows, run


def read(path, *images, **options):
    """What the reader makes of a recording, with its notes."""
    done = run(BUILD / "tests" / "recording" / "dump", path, *images, **options)
    return {**json.loads(done.stdout), "notes": done.stderr}


def saved(folder, content, name="perf.data"):
    (folder / name).write_bytes(content)
    return folder / name


def trace_of(stream):
    return b"".join(bytes.fromhex(piece) for _, piece in stream["pieces"])


def crc(path):
    return zlib.crc32(path.read_bytes())


def images_in(path, *images, **options):
    """The checksum of each image that the reader finds, or None."""
    return [one["crc"] for one in read(path, *images, **options)["objects"]]


def calls_by_perf(path):
    lines = run(require("perf"), "script", "-i", path, "--itrace=be", "-F", "event,flags,ip").stdout
    assert "error" not in lines
    return lines.count(" call ")


def calls_by_tickwise(path, *options, **run_options):
    info = rows("info", path, *options, **run_options)
    assert info["errors"] == 0
    return info["calls"]
