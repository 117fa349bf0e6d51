"""Decoding with several threads gives the same result as with one.

These are the tests that also run under ThreadSanitizer, where a data race is exit status 99."""

import pytest
from encoder import encode
from support import build, record, rows, tickwise

CHUNK = 16 << 10  # the bytes of trace that a thread decodes at a time
ENGINES = ["fast", "libipt"]


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    # It is dynamically linked, so the threads also share the first use of several images.
    stepped = record(folder / "step.data", build("report/tree.c", "-O0"),
                     options=["--region", "serve", "--max-snapshots", "1"])
    options = {
        "long": ["--size", "320K"],
        "lossy": ["--size", "64K", "--ring", "48K", "--copies", "4", "--overflows", "0.001",
                  "--interrupts", "0.001"],
    }
    return {name: encode(stepped, folder / name, "--noise", "0.5", "--psb", "4K", *options[name])
            for name in options}


def assert_same_with_any_jobs(*command, status=0):
    one, several = (tickwise(*command, "--jobs", jobs, status=status) for jobs in (1, 4))
    assert one.stdout
    assert (several.stdout, several.stderr) == (one.stdout, one.stderr)


def test_the_traces_have_more_chunks_than_threads(traces):
    assert rows("info", traces["long"])["trace_bytes"] >= 20 * CHUNK
    lossy = rows("info", traces["lossy"])
    assert lossy["trace_bytes"] >= 10 * CHUNK and lossy["threads"] == 4 and lossy["gaps"] > 0


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("trace", ["long", "lossy"])
@pytest.mark.parametrize("command", ["info", "report --format csv"])
def test_a_whole_trace(traces, command, trace, engine):
    assert_same_with_any_jobs(*command.split(), "--engine", engine, traces[trace])


@pytest.mark.parametrize("command", [
    "report --inline", "calls --all --max-depth 1", "explain parse", "annotate parse",
    "export --to callgrind -o -", "export --to chrome --min-duration 200ns -o -",
])
def test_each_consumer_of_the_decoder(traces, command):
    assert_same_with_any_jobs(*command.split(), traces["lossy"])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("command", [
    "branches --limit 10", "calls --all --format csv --limit 10", "report --from 1ms --until 1.3ms",
])
def test_stopping_while_threads_decode_ahead(traces, command, engine):
    assert_same_with_any_jobs(*command.split(), "--engine", engine, traces["long"])


def test_stopping_at_a_write_error(traces):
    with open("/dev/full", "w") as full:
        done = tickwise("branches", "--format", "csv", "--jobs", 4, traces["long"], stdout=full,
                        status=1)
    assert "No space left" in done.stderr


@pytest.mark.parametrize("engine", ENGINES)
def test_damaged_trace(traces, tmp_path, engine):
    data = bytearray(traces["long"].read_bytes())
    for at in range(len(data) // 4, len(data) * 3 // 4, 2 * CHUNK):
        data[at:at + 64] = range(64)
    (tmp_path / "damaged").write_bytes(data)
    assert_same_with_any_jobs("report", "--strict", "--engine", engine, tmp_path / "damaged",
                              status=3)
