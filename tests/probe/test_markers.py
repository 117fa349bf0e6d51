"""tickwise.h, and its Rust twin."""

import pytest
from probe.probing import behaviour, calls_of, counts, probe, tree
from support import FIXTURES, SOURCE, build, record, require, rows, run

EXAMPLE = SOURCE / "examples/markers.c"
BUILDS = {
    "c": lambda: build(EXAMPLE, "-O2"),
    "c++": lambda: build(EXAMPLE, "-O0", compiler="g++"),
    "clang": lambda: build(EXAMPLE, "-O2", "-fPIC", "-ffunction-sections", "-Wl,--gc-sections",
                           compiler="clang"),
    "rust": lambda: build(SOURCE / "examples/markers.rs", "-O", "-Dwarnings"),
}


@pytest.mark.parametrize("language", BUILDS)
def test_example(tmp_path, language):
    program = BUILDS[language]()
    status, printed = behaviour(program)
    assert status == 0
    recording = probe(tmp_path, program, status=0, options=("--max-snapshots", "200"))
    *slow, last = rows("snapshots", recording)
    assert (int(last["arg0"], 0), int(last["arg1"], 0)) == (100, int(printed))
    assert all(row["duration"] > 1000000 for row in slow)
    assert 42 in [int(row[field], 0) for row in slow for field in ("arg0", "arg1")]
    seen = counts(recording)
    assert seen["fill"] == seen["checksum"] == 100
    first = calls_of(recording, "--snapshot", "1", "--function", "process", "--max-depth", "1")
    assert [line for line in tree(first) if line in ("  fill", "  checksum")][:2] == [
        "  fill", "  checksum"]


def test_zone_as_the_latency_trigger(tmp_path):
    recording = probe(tmp_path, BUILDS["c"](), status=0,
                      options=("--trigger", "checksum", "--slowest", "1"))
    assert rows("latency", "checksum", recording)[0]["calls"] == 100
    assert tree(calls_of(recording, "--call", "trigger")) == ["checksum trigger"]


@pytest.mark.parametrize("source", ["probe", "step"])
def test_start_and_stop(tmp_path, source):
    recording = record(tmp_path / "regions.data", build("probe/regions.c", "-O2"), source=source)
    for number in (1, 2, 3):
        calls = calls_of(recording, "--snapshot", number, "--function", "turn")
        assert tree(calls) == ["turn", "  step"] * number
    assert counts(recording)["step"] == 6


@pytest.mark.parametrize("options", [
    ["gcc", "-std=c89"], ["gcc", "-masm=intel", "-flto"], ["clang++", "-xc++", "-std=c++17"],
    ["gcc", "-DTICKWISE_DISABLE"]], ids=" ".join)
def test_header_is_clean_in_other_dialects(tmp_path, options):
    source = tmp_path / "regions.c"
    source.write_text((FIXTURES / "probe/regions.c").read_text().partition("\n")[2])
    run(require(options[0]), *options[1:], "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion",
        "-Werror", f"-I{SOURCE / 'include'}", source, "-o", tmp_path / "regions")
    run(tmp_path / "regions")
    has_markers = b"tickwise_zone_begin_turn" in (tmp_path / "regions").read_bytes()
    assert has_markers == ("-DTICKWISE_DISABLE" not in options)


def test_untraced_program_reads_no_clock(tmp_path):
    poison = tmp_path / "poison.c"
    poison.write_text("#include <stdlib.h>\nint clock_gettime(void) { abort(); }\n")
    run(build(EXAMPLE, "-O2", str(poison)))
