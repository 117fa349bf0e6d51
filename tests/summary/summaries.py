"""What the tests of --summary share."""

import re
import struct
import subprocess
import zlib

from support import build, record, rows


def shop():
    return build("summary/shop.c", "-O2", "-pthread", "-Wl,-z,now")


def summarize(folder, *command, source="step", options=(), **run_options):
    return record(folder / "summary.data", *command, source=source,
                  options=["--summary", *options], **run_options)


def report(data, *options):
    return {row["function"]: row for row in rows("report", data, *options)}


def calls_in_orders(count):
    """The calls that so many of the shop's orders make, by its source."""
    return {"order": count, "price": 3 * count, "tax": count, "fib": 5 * count, "spin": count}


def calls_of(profile, names):
    return {name: profile[name]["calls"] for name in names}


def pages_in(recording):
    """Each page of a summary, by docs/format.md: its offset, generation, index and bytes."""
    for found in re.finditer(b"twis\x01\0\x06\0....\x07\0\0\0\0\0\0\0", recording, re.S):
        crc, index, generation, length = struct.unpack_from("<IIQQ", recording, found.end())
        page = recording[found.end():found.end() + 24 + 4096]
        assert crc == zlib.crc32(page[4:])
        yield found.end(), generation, index, page[24:][:length - 4096 * index]


def newest_summary(recording):
    """The summary in a recording's bytes, decompressed."""
    pages = sorted(page[1:] for page in pages_in(recording))
    packed = b"".join(content for generation, _, content in pages if generation == pages[-1][0])
    return subprocess.run(["zstd", "-dc"], input=packed, capture_output=True, check=True).stdout
