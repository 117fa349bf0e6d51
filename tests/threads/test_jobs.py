"""Decoding with several threads gives the same result as with one.

These are the tests that also run under ThreadSanitizer, where a data race is exit status 99."""

import pytest
from encoder import encode
from support import build, record, rows, tickwise

CHUNK = 16 << 10  # the bytes of trace that a thread decodes at a time


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    # It is dynamically linked, so the threads also share the first use of several images.
    stepped = record(folder / "step.data", build("report/tree.c", "-O0"),
                     options=["--region", "serve", "--max-snapshots", "1"])
    options = {
        "long": ["--size", "256K"],
        "lossy": ["--size", "40K", "--ring", "32K", "--copies", "3", "--overflows", "0.001",
                  "--interrupts", "0.001"],
        "precise": ["--size", "192K", "--noretcomp", "--core", "p"],
    }
    return {name: encode(stepped, folder / name, "--noise", "0.5", "--psb", "4K", *options[name])
            for name in options}


def assert_same_as_one_job(*command, engine="fast", status=0):
    one = tickwise(*command, "--jobs", 1, status=status)
    several = tickwise(*command, "--jobs", 3, "--engine", engine, status=status)
    assert one.stdout
    assert (several.stdout, several.stderr) == (one.stdout, one.stderr)


def test_the_traces_have_many_chunks(traces):
    assert rows("info", traces["long"])["trace_bytes"] >= 16 * CHUNK
    lossy = rows("info", traces["lossy"])
    assert lossy["trace_bytes"] >= 5 * CHUNK and lossy["threads"] == 3 and lossy["gaps"] > 0


# libipt is slow under ThreadSanitizer, so it reads the long trace only once.
@pytest.mark.parametrize("command, trace, engine", [
    ("info", "long", "fast"),
    ("report --format csv", "long", "fast"),
    ("report --format csv", "long", "libipt"),
    ("info", "lossy", "libipt"),
    ("report --format csv", "precise", "fast"),
    ("calls --all --max-depth 1", "precise", "fast"),
    ("report --inline", "lossy", "fast"),
    ("calls --all --max-depth 1", "lossy", "fast"),
    ("explain parse", "lossy", "fast"),
    ("annotate parse", "lossy", "fast"),
    ("export --to callgrind -o -", "lossy", "fast"),
    ("export --to chrome --min-duration 200ns -o -", "lossy", "fast"),
])
def test_a_whole_trace(traces, command, trace, engine):
    assert_same_as_one_job(*command.split(), traces[trace], engine=engine)


@pytest.mark.parametrize("command, trace, engine", [
    ("branches --limit 10", "long", "fast"),
    ("branches --limit 10", "lossy", "libipt"),
    ("calls --all --format csv --limit 10", "long", "fast"),
    ("report --from 100us --until 400us", "long", "fast"),
])
def test_stopping_while_threads_decode_ahead(traces, command, trace, engine):
    assert_same_as_one_job(*command.split(), traces[trace], engine=engine)


def test_stopping_at_a_write_error(traces):
    with open("/dev/full", "w") as full:
        done = tickwise("branches", "--format", "csv", "--jobs", 3, traces["long"], stdout=full,
                        status=1)
    assert "No space left" in done.stderr


def test_damaged_trace(traces, tmp_path):
    data = bytearray(traces["long"].read_bytes())
    for at in range(len(data) // 4, len(data) * 3 // 4, 2 * CHUNK):
        data[at:at + 64] = range(64)
    (tmp_path / "damaged").write_bytes(data)
    assert_same_as_one_job("report", "--strict", tmp_path / "damaged", status=3)
