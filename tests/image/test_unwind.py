"""Instructions, frames and landing pads, against objdump, readelf and the compiler's labels."""

import re

import pytest
from image.images import c_program, disassembly, library, nm, numbers, places, sections
from support import FIXTURES, run

KINDS = [r"", r"j(?!mp)|loop", r"jmp +\w", r"call +\w", r"jmp +\*", r"call +\*", r"ret",
         r"syscall|sysenter", r"int"]


def kind_of(text):
    text = re.sub(r"^((bnd|notrack|repz|addr32|data16|rex\S*) )+", "", text)
    return max(kind for kind, pattern in enumerate(KINDS) if re.match(pattern, text))


def test_instructions_agree_with_objdump_on_glibc_s_vector_and_locking_code():
    program = c_program("-static")
    wanted = [(address, size) for address, size, name in nm(program)
              if re.search(r"str(len|cmp)_evex$|rtm$|elision|^_int_free$", name)]
    start, _, _, _ = sections(program)[".text"]
    code = [instruction for address, size in wanted[::4] + [(start, 4096)] for instruction in
            disassembly(program, f"--start-address={address}", f"--stop-address={address + size}")
            if "byte" not in instruction[2] and "(bad)" not in instruction[2]][:-1]
    assert any("xtest" in text for _, _, text in code)
    for (_, length, text), place in zip(code, places([address for address, _, _ in code], program)):
        assert (place.length, place.kind) == (length, kind_of(text)), text
        if place.kind in (1, 2, 3):
            assert f" {place.target:x} <" in text


@pytest.mark.parametrize("flags", [[], ["-O0"], ["-m32"]])
def test_frame_sizes_are_those_of_readelf(flags):
    program = c_program(*flags)
    table = run("readelf", "--debug-dump=frames-interp", program).stdout
    rows = [(int(address, 16), rule) for entry in table.split("\n\n") if " FDE " in entry
            for address, rule in re.findall(r"^(\w+) ([re]\w+\+\d+|exp) ", entry, re.M)]
    expected = [int(rule[4:]) if rule[1:3] == "sp" else -2 for _, rule in rows]
    assert len(set(expected)) > 2
    assert [place.frame for place in places([row[0] for row in rows], program)] == expected
    assert places([1], program)[0].frame == -1


@pytest.mark.parametrize("compiler, flags", [("g++", ["-O0"]), ("g++", ["-O2"]),
                                             ("g++", ["-O2", "-m32"]), ("clang++", ["-O2"])])
def test_landing_pads_are_those_in_the_compiler_s_own_tables(compiler, flags, tmp_path):
    listing, program = tmp_path / "shapes.s", tmp_path / "shapes"
    run(compiler, *flags, "-S", "-fno-integrated-as" if compiler == "clang++" else "-pipe",
        FIXTURES / "image/shapes.cpp", "-o", listing)
    run("g++", *flags, "-Wa,-L", "-Wl,--discard-none", listing, "-o", program)
    labels = {name: int(address, 16) for address, name in
              re.findall(r"^(\w+) . (\.L\w+)$", run("nm", program).stdout, re.M)}
    rows = re.findall(r"\.uleb128 (\.L\w+)-\S+.*\n\s*\.uleb128 (\.L\w+)-\1\b.*\n"
                      r"\s*(?:\.uleb128 (\.L\w+)-|\.uleb128 0|\.byte\s+0)", listing.read_text())
    sites = [(labels[end], labels.get(pad, 0)) for _, end, pad in rows]
    assert {pad != 0 for _, pad in sites} == {True, False}
    assert numbers(program, "pads") == sorted({pad for _, pad in sites if pad})
    assert [place.pad for place in places([end for end, _ in sites], program)] == [
        pad for _, pad in sites]


def test_only_the_restorer_is_a_signal_return():
    program = c_program("-static")
    start = {name: int(address, 16) for address, name in
             re.findall(r"^(\w+) . (__restore_rt|main)$", run("nm", program).stdout, re.M)}
    found = places([start["__restore_rt"], start["main"]], program)
    assert [place.signal for place in found] == [1, 0]


def test_all_landing_pads_of_libstdcxx_begin_instructions():
    pads = numbers(library("libstdc++.so.6"), "pads")
    assert len(pads) > 1000
    assert all(place.length for place in places(pads, library("libstdc++.so.6")))
