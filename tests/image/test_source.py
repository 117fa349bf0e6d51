"""Lines and inlined copies, against llvm-symbolizer, wherever the debug info is kept."""

import os
import re
import shutil

import pytest
from image.images import (c_program, changed, disassembly, inspect, names, numbers, places,
                          rust_program, sections, symbols)
from support import FIXTURES, build, require, run


def addresses_in(program):
    return [address for address, _, text in disassembly(program, "-j", ".text")
            if "nop" not in text and "xchg" not in text and "int3" not in text]


def symbolized(program, addresses):
    """For each address, its line and then the line of each inlined call around it."""
    text = run(require("llvm-symbolizer"), "--functions=none", f"--obj={program}",
               input="".join(f"{address:#x}\n" for address in addresses)).stdout
    chains = [[line.rsplit(":", 1)[0] for line in block.splitlines()]
              for block in text.strip().split("\n\n")]
    return [[":0" if line.endswith(":0") else os.path.normpath(line) for line in chain]
            for chain in chains]


PROGRAMS = {
    "gcc": c_program,
    "gcc DWARF 4": lambda: c_program("-gdwarf-4"),
    "gcc LTO": lambda: c_program("-flto"),
    "gcc 32-bit": lambda: c_program("-m32"),
    "clang": lambda: c_program(compiler="clang"),
    "g++": lambda: build("image/shapes.cpp", "-O2"),
    "clang++": lambda: build("image/shapes.cpp", "-O2", compiler="clang++"),
    "rustc": rust_program,
}


@pytest.mark.parametrize("kind", PROGRAMS)
def test_every_instruction_has_the_lines_that_llvm_gives(kind):
    program = PROGRAMS[kind]()
    addresses = addresses_in(program)
    found = [[place.line, *place.inlined[1::2]] for place in places(addresses, program)]
    assert any(len(chain) > 2 for chain in found)
    assert found == symbolized(program, addresses)


def inlined_names(program, *where):
    return {tuple(place.inlined[::2])
            for place in places(addresses_in(program), *(where or [program]))}


def test_inlined_copies_are_named_with_their_namespaces():
    side = "geometry::Shape::side() const"
    jitter = "geometry::(anonymous namespace)::jitter"
    assert ("square", "two_squares") in inlined_names(c_program())
    assert (jitter, side) in inlined_names(PROGRAMS["g++"]())
    assert (jitter + "(int)", side) in inlined_names(PROGRAMS["clang++"]())
    assert ("<parser::Parser>::peek",) in inlined_names(rust_program("v0"))


def test_all_copies_of_a_function_and_of_a_line_are_found():
    program = c_program()
    [known] = symbols(program, match="known")
    lines = (FIXTURES / "image/names.c").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "in square" in text)
    chains = [place.inlined for place in places(numbers(program, "inlined", "square"), program)]
    assert [chain[0] for chain in chains] == ["square"] * 2 and chains[0] != chains[1]
    # Each copy calls rand() once, after it has begun.
    calls = [address for address, _, text in disassembly(program)
             if "rand" in text and 0 <= address - known.address < known.size]
    for file in ["names.c", "./image/names.c"]:
        first, second = numbers(program, "line", file, line)
        assert known.address <= first <= calls[0] < second <= calls[1]
    assert numbers(program, "line", "ames.c", line) == []
    assert numbers(program, "inlined", "known") == []
    for func in ["geometry::jitter", "geometry::Shape::side() const", "_ZNK8geometry5Shape4sideEv"]:
        assert len(numbers(PROGRAMS["g++"](), "inlined", func)) >= 4
    assert len(numbers(rust_program("v0"), "inlined", "Parser::peek")) == 1


def assert_same_answers(program, *where):
    addresses = addresses_in(program)
    assert places(addresses, *where) == places(addresses, program)
    assert names(*where) == names(program)


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


@pytest.mark.parametrize("style", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_info(style, tmp_path):
    copy = changed(c_program(), tmp_path, f"--compress-debug-sections={style}")
    assert_same_answers(c_program(), copy)


def test_split_dwarf(tmp_path):
    run("gcc", "-O2", "-g", "-gsplit-dwarf", FIXTURES / "image/names.c", FIXTURES / "image/twin.c",
        "-lm", "-o", "names", cwd=tmp_path)
    assert_same_answers(c_program(), tmp_path / "names")


@pytest.mark.parametrize("compiler, version, packer, compression", [
    ("gcc", 4, "dwp", "none"), ("clang", 4, "dwp", "zlib"), ("clang", 5, "llvm-dwp", "zstd")])
def test_a_dwarf_package(compiler, version, packer, compression, tmp_path):
    run(require(compiler), "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", FIXTURES / "image/names.c",
        FIXTURES / "image/twin.c", "-lm", "-o", "names", cwd=tmp_path)
    parts = sorted(tmp_path.glob("*.dwo"))
    run(require(packer), *parts, "-o", "names.dwp", cwd=tmp_path)
    for part in parts:
        part.unlink()
    for name in ("names", "names.dwp"):
        run("objcopy", f"--compress-debug-sections={compression}", tmp_path / name)
    whole = c_program(f"-gdwarf-{version}", compiler=compiler)
    assert_same_answers(whole, tmp_path / "names")
    (tmp_path / "names.dwp").rename(tmp_path / "moved")
    assert_same_answers(whole, "-I", tmp_path / "moved", tmp_path / "names")
    note = inspect(tmp_path / "names", "all").stderr
    assert note.count("\n") == 1 and ".dwp package, which is missing" in note and " -g" not in note


def test_mini_debug_info_adds_to_the_dynamic_symbols(tmp_path):
    program = c_program("-rdynamic")
    mini = changed(program, tmp_path / "mini", "--only-keep-debug", "--strip-symbol=main")
    run("objcopy", "--strip-debug", mini)
    run("xz", mini)
    stripped = changed(program, tmp_path, "--strip-all", f"--add-section=.gnu_debugdata={mini}.xz")
    assert names(stripped) == names(program)
    assert " -g" not in inspect(stripped, "at").stderr


@pytest.mark.parametrize("place", ["file", "folder", "gdb", "perf", "cache"])
def test_a_debug_file_is_found_by_build_id(place, tmp_path, monkeypatch):
    program = c_program()
    stripped = changed(program, tmp_path / "bin", "--strip-all")
    entry = f"root/.build-id/{build_id(program)[:2]}/{build_id(program)[2:]}"
    path = tmp_path / {"gdb": entry + ".debug", "perf": entry + "/debug",
                       "cache": entry + "/debug"}.get(place, "root/deep/down/anything")
    changed(program, path.parent, "--only-keep-debug").rename(path)
    os.mkfifo(tmp_path / "root/fifo")
    assert "known" not in names(stripped)
    if place == "cache":
        monkeypatch.setenv("PERF_BUILDID_DIR", str(tmp_path / "root"))
        assert_same_answers(program, stripped)
    else:
        assert_same_answers(program, "-I", path if place == "file" else tmp_path / "root", stripped)


def test_a_patched_copy_finds_the_debug_file_of_its_original(tmp_path):
    program = c_program()
    debug = changed(program, tmp_path / "debug", "--only-keep-debug")
    copy, original = changed(program, tmp_path, "--strip-all"), bytes.fromhex(build_id(program))
    patched = copy.read_bytes().replace(original, original[::-1])
    copy.write_bytes(patched)
    assert "known" not in names("-I", debug, copy)
    copy.write_bytes(patched + original + b"\x14tickwise copy 1\0")
    assert_same_answers(program, "-I", debug, copy)


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_debug_link_is_followed_only_to_the_right_file(flags, tmp_path):
    program = c_program(*flags)
    debug = changed(program, tmp_path / ".debug", "--only-keep-debug")
    stripped = changed(program, tmp_path, "--strip-all", f"--add-gnu-debuglink={debug}")
    assert_same_answers(program, stripped)
    changed(c_program("-gdwarf-4", *flags), debug.parent, "--only-keep-debug")
    assert "known" not in names(stripped)


def test_debug_info_that_dwz_shares(tmp_path):
    program = PROGRAMS["g++"]()
    for name in "ab":
        shutil.copy(program, tmp_path / name)
    run(require("dwz"), "-m", "shared", "a", "b", cwd=tmp_path)
    assert ".gnu_debugaltlink" in sections(tmp_path / "a")
    assert_same_answers(program, tmp_path / "a")
    (tmp_path / "shared").rename(tmp_path / "moved")
    os.mkfifo(tmp_path / "shared")
    assert_same_answers(program, "-I", tmp_path / "moved", tmp_path / "a")
    assert "in shared, which is missing" in inspect(tmp_path / "a", "at").stderr


def test_missing_debug_info_is_said_once_with_a_remedy(tmp_path):
    note = inspect(changed(c_program(), tmp_path, "--strip-debug"), "at", input="1\n2\n").stderr
    assert note.count("\n") == 1 and "has no debug info" in note and "-g" in note
    assert inspect(c_program(), "at").stderr == ""


def test_cut_off_debug_info_leaves_the_symbols_and_a_note(tmp_path):
    _, offset, size, _ = sections(c_program())[".debug_info"]
    (tmp_path / "half").write_bytes(c_program().read_bytes()[offset:offset + size // 2])
    cut = changed(c_program(), tmp_path, f"--update-section=.debug_info={tmp_path / 'half'}")
    assert "cut off" in inspect(cut, "at").stderr
    assert names(cut) == names(c_program())
