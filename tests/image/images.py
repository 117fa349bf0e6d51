"""Runs the inspect program, and the binutils that its answers are compared with."""

import re
from collections import namedtuple
from pathlib import Path

from support import BUILD, FIXTURES, build, run

Symbol = namedtuple("Symbol", "address size padding owner kind name")
Place = namedtuple("Place", "length kind target frame pad signal line inlined")


def inspect(*arguments, **options):
    return run(BUILD / "tests/image/inspect", *arguments, **options)


def fields(*arguments, **options):
    return [line.split("\t") for line in inspect(*arguments, **options).stdout.splitlines()]


def symbols(*program, match=None):
    rows = fields(*program, *(["match", match] if match else ["symbols"]))
    return [Symbol(*map(int, row[:4]), *row[4:]) for row in rows]


def names(*program, match=None):
    return sorted(symbol.name for symbol in symbols(*program, match=match))


def places(addresses, *program):
    rows = fields(*program, "at", input="".join(f"{address}\n" for address in addresses))
    return [Place(*map(int, row[:6]), row[6], row[7:]) for row in rows]


def numbers(*arguments):
    return [int(row[0]) for row in fields(*arguments)]


def c_program(*flags, compiler=None):
    return build("image/names.c", "-O2", FIXTURES / "image/twin.c", *flags, "-lm",
                 compiler=compiler)


def rust_program(mangling=None):
    flags = [f"-Csymbol-mangling-version={mangling}"] if mangling else []
    return build("image/parser.rs", "-O", "-Cprefer-dynamic", *flags)


def library(name):
    return Path(run("gcc", f"-print-file-name={name}").stdout.strip()).resolve()


def nm(program, *flags):
    """(address, size, name) of each function whose size is known."""
    found = re.findall(r"^(\w+) (\w+) [tTwW] (.*)$", run("nm", "-S", *flags, program).stdout, re.M)
    return [(int(address, 16), int(size, 16), name) for address, size, name in found]


def disassembly(program, *flags):
    """(address, length, text) of each instruction."""
    text = run("objdump", "-d", "--insn-width=16", *flags, program).stdout
    found = re.findall(r"^ *(\w+):\t([0-9a-f ]+)\t(.*)$", text, re.M)
    return [(int(address, 16), len(code.split()), what) for address, code, what in found]


def changed(program, folder, *objcopy_flags):
    """A copy that objcopy has worked on, under the same name."""
    folder.mkdir(parents=True, exist_ok=True)
    run("objcopy", *objcopy_flags, program, folder / program.name)
    return folder / program.name


def sections(program):
    """(address, offset, size, flags) by name."""
    found = re.findall(r"\] (\S+) +\w+ +(\w+) (\w+) (\w+) \w+ +([A-Z]*) ",
                       run("readelf", "-SW", program).stdout)
    return {name: (int(address, 16), int(offset, 16), int(size, 16), flags)
            for name, address, offset, size, flags in found if name != "Name"}
