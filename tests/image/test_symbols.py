"""Functions, their bounds and their names, against nm and objdump."""

import re

import pytest
from image.images import (c_program, changed, disassembly, inspect, library, names, nm, numbers,
                          rust_program, sections, symbols)
from support import build, run

LAYOUTS = {
    "lazy": [],
    "now": ["-Wl,-z,now"],
    "ibt": ["-fcf-protection", "-Wl,-z,ibtplt"],
    "no-pie": ["-no-pie", "-fno-pie"],
    "lld": ["-fuse-ld=lld"],
    "gold": ["-fuse-ld=gold"],
    "32-bit": ["-m32"],
    "32-bit no-pie": ["-m32", "-no-pie", "-fno-pie"],
    "static": ["-static"],
}
DYNAMIC = [name for name in LAYOUTS if name != "static"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_symbols_cover_the_code_with_the_bounds_that_nm_gives(layout):
    program = c_program(*LAYOUTS[layout])
    found = symbols(program)
    code = [(start, size) for start, _, size, flags in sections(program).values() if "X" in flags]
    assert sum(symbol.size for symbol in found) == sum(size for _, size in code)
    assert all(a.address + a.size <= b.address for a, b in zip(found, found[1:]))
    sizes = {symbol.address: symbol.size - symbol.padding for symbol in found}
    ours = {"main", "twin", "twin.cold", "known", "frameless", "complain"}
    expected = [(address, size) for address, size, name in nm(program) if name in ours]
    assert len(expected) == 8
    assert [(address, sizes[address]) for address, _ in expected] == expected


@pytest.mark.parametrize("layout", DYNAMIC)
def test_plt_entries_are_named_as_objdump_names_them(layout):
    program = c_program(*LAYOUTS[layout])
    expected = re.findall(r"^(\w+) <(\w+@plt)>:", run("objdump", "-d", program).stdout, re.M)
    found = {symbol.name: symbol.address for symbol in symbols(program) if symbol.kind == "plt"}
    assert {"tan@plt", "strlen@plt", "pick@plt"} <= set(found)
    assert expected and all(found[name] == int(address, 16) for address, name in expected)


def test_a_static_program_calls_its_ifuncs_through_named_entries():
    program = c_program("-static")
    entries = {symbol.address: symbol.name for symbol in symbols(program) if symbol.kind == "plt"}
    calls = [re.match(r"call +(\w+)", text) for _, _, text in
             disassembly(program, "--disassemble=main")]
    called = {entries.get(int(call[1], 16)) for call in calls if call}
    assert {"tan@plt", "strlen@plt", "pick@plt"} <= called


@pytest.mark.parametrize("layout", ["lazy", "lld", "gold", "no-pie", "32-bit"])
def test_bias_turns_the_program_s_own_pointer_into_its_symbol(layout):
    program = c_program(*LAYOUTS[layout])
    pointer, *maps = run(program, status=None).stdout.splitlines()
    start, offset = next(found.groups() for line in maps if
                         (found := re.match(rf"(\w+)-\w+ r-xp (\w+) .*{program.name}$", line)))
    [bias] = numbers(program, "bias", f"0x{start}", f"0x{offset}")
    [known] = symbols(program, match="known")
    assert int(pointer.split()[0], 16) - bias == known.address


@pytest.mark.parametrize("flags", [[], ["-fuse-ld=lld"], ["-fno-asynchronous-unwind-tables"]])
def test_each_cold_part_belongs_to_the_twin_that_jumps_to_it(flags):
    program = c_program(*flags)
    found = symbols(program)
    parts = [symbol for symbol in found if symbol.name == "twin.cold"]
    assert [part.kind for part in parts] == ["cold", "cold"]
    for twin in (symbol for symbol in found if symbol.name == "twin"):
        code = disassembly(program, f"--start-address={twin.address}",
                           f"--stop-address={twin.address + twin.size}")
        [part] = [part for part in parts if part.owner == twin.address]
        assert any(f" {part.address:x} <twin.cold>" in text for _, _, text in code)


@pytest.mark.parametrize("layout", ["lazy", "lld", "32-bit"])
def test_a_stripped_program_keeps_its_functions_and_cold_parts(layout, tmp_path):
    program = c_program(*LAYOUTS[layout])
    stripped = changed(program, tmp_path, "--strip-all")
    found = {symbol.address: symbol for symbol in symbols(stripped)}
    ours = [symbol for symbol in symbols(program)
            if symbol.name.split(".")[0] in ("main", "twin", "known", "frameless", "complain")]
    assert sum(symbol.kind == "cold" for symbol in ours) == 3
    for symbol in ours:
        assert found[symbol.address] == symbol._replace(kind=symbol.kind + " unnamed",
                                                        name=f"names+{symbol.address:#x}")
    assert "is stripped" in inspect(stripped, "symbols").stderr
    assert inspect(program, "symbols").stderr == ""


def test_without_symbols_or_unwind_tables_calls_still_mark_functions(tmp_path):
    program = c_program("-fno-asynchronous-unwind-tables")
    found = {symbol.address: symbol.kind
             for symbol in symbols(changed(program, tmp_path, "--strip-all"))}
    called = [address for address, _, name in nm(program) if name in ("twin", "known", "frameless")]
    assert [found[address] for address in called] == ["function unnamed guessed"] * 4


def test_without_section_headers_functions_come_from_the_unwind_index(tmp_path):
    program = c_program()
    data = bytearray(program.read_bytes())
    data[0x28:0x30], data[0x3c:0x40] = bytes(8), bytes(4)
    (tmp_path / "bare").write_bytes(data)
    found = {(symbol.address, symbol.size - symbol.padding)
             for symbol in symbols(tmp_path / "bare")}
    assert {(address, size) for address, size, _ in nm(program)} <= found


def test_any_alias_finds_a_function_and_the_public_one_is_shown():
    assert names(c_program(), match="__known_inside") == ["known"]
    for name in ["malloc", "free", "write", "qsort", "_exit", "lseek"]:
        assert name in names(library("libc.so.6"), match=name)


def test_our_own_stubs_need_no_names_and_get_no_note(tmp_path):
    stubs = changed(c_program(), tmp_path, "--strip-all", "--only-section=.text",
                    "--rename-section=.text=.tickwise.stubs")
    assert set(names(stubs)) == {"[tickwise stub]"}
    assert inspect(stubs, "symbols").stderr == inspect(stubs, "at").stderr == ""


def test_an_ifunc_stands_for_what_its_resolver_may_choose(tmp_path):
    assert names(c_program(), match="pick") == ["pick@plt", "pick_narrow", "pick_wide"]
    [resolver] = symbols(c_program(), match="pick@resolver")
    assert resolver.kind == "function resolver"
    stripped = changed(c_program("-shared", "-fPIC"), tmp_path, "--strip-all")
    assert names(stripped, match="pick") == ["pick", "pick", "pick@plt"]


def test_an_address_or_a_made_up_name_finds_its_function(tmp_path):
    [known] = symbols(c_program(), match="known")
    assert names(c_program(), match=hex(known.address + 3)) == ["known"]
    shared = c_program("-shared", "-fPIC")
    [inside] = [symbol.address for symbol in symbols(shared) if symbol.name == "known"]
    assert [names(shared, match=hex(inside + offset)) for offset in (0, 3)] == [["known"], []]
    stripped = changed(c_program(), tmp_path, "--strip-all")
    assert names(stripped, match=f"names+{known.address:#x}") == [f"names+{known.address:#x}"]
    assert names(stripped, match="names") == []


def test_cpp_names_are_those_of_nm():
    program = build("image/shapes.cpp", "-O2")
    found = {symbol.address: symbol.name for symbol in symbols(program)}
    expected = [(address, name) for address, _, name in nm(program, "-C")]
    assert any(name == "double geometry::area<double>(double)" for _, name in expected)
    assert [(address, found[address]) for address, _ in expected] == expected
    assert {symbol.kind for symbol in symbols(program, match="main")} == {"function", "cold"}


@pytest.mark.parametrize("mangling", [None, "v0"])
def test_rust_names_have_no_hash(mangling):
    program = rust_program(mangling)
    assert names(program, match="Parser::advance") in (["parser::Parser::advance"],
                                                       ["<parser::Parser>::advance"])
    for typed in ["reset", "Parser::reset", "Reset::reset"]:
        assert names(program, match=typed) == ["<parser::Parser as parser::Reset>::reset"]
    assert names(program, match="parser::twice") in (
        ["parser::twice"] * 2, ["parser::twice::<f64>", "parser::twice::<u32>"])
