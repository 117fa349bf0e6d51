"""Describes the library's ABI, one fact to a line, from its header and its symbols.

`PYTHONPATH=tests python3 -m library.abi` prints the lines that library/abi.txt lacks."""

import json
import re
import tempfile
from pathlib import Path

from support import BUILD, SOURCE, require, run

HEADER = SOURCE / "include/tickwise/reader.h"
LIBRARY = BUILD / "library/libtickwise.so"
RELEASED = SOURCE / "library/abi.txt"
FIXED = {"tickwise_error"}  # the structs that are passed without a size


def released():
    return [line for line in RELEASED.read_text().splitlines() if not line.startswith("#")]


def questions(header):
    """Yields a printf format for each fact, and the C expressions that fill it in."""
    tree = json.loads(run(require("clang"), "-fsyntax-only", "-Xclang", "-ast-dump=json", "-xc",
                          header).stdout)
    for node in tree["inner"]:
        name, members = node.get("name", ""), node.get("inner", [])
        if node["kind"] == "FunctionDecl" and name.startswith("tickwise_"):
            yield f"function {name}: {node['type']['qualType']}", []
        if name in FIXED:
            yield f"struct {name}: %zu bytes", [f"sizeof(struct {name})"]
        for member in members:
            inner = member.get("name", "")
            if member["kind"] == "FieldDecl" and name.startswith("tickwise_"):
                yield (f"field {name}.{inner}: at %zu, %zu bytes, {member['type']['qualType']}",
                       [f"offsetof(struct {name}, {inner})",
                        f"sizeof((struct {name} *)0)->{inner}"])
            elif member["kind"] == "EnumConstantDecl" and inner.startswith("TICKWISE_"):
                yield f"constant {inner}: %d", [inner]
        if members and node["kind"] == "RecordDecl" and name.startswith("tickwise_"):
            # A later field would lie in padding, which an older caller does not zero.
            sizes = [f"sizeof((struct {name} *)0)->{member['name']}" for member in members
                     if member["kind"] == "FieldDecl"]
            yield f"struct {name}: %zu bytes of padding", [" - ".join([f"sizeof(struct {name})",
                                                                       *sizes])]
    for macro in re.findall(r"^#define (\w+) \S", header.read_text(), re.M):
        yield f"constant {macro}: %#llx", [f"(unsigned long long){macro}"]


def of_header(header=HEADER):
    calls = "".join("printf({});".format(", ".join([json.dumps(text + "\n"), *values]))
                    for text, values in questions(header))
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "describe"
        run("gcc", "-include", header, "-xc", "-", "-o", program,
            input=f"#include <stdio.h>\nint main(void) {{ {calls} }}")
        return run(program).stdout.splitlines()


def of_library():
    symbols = run("nm", "--dynamic", "--defined-only", "--with-symbol-versions", LIBRARY).stdout
    soname = re.search(r"SONAME +(\S+)", run("objdump", "-p", LIBRARY).stdout)[1]
    return [f"soname {soname}", *(f"symbol {name}" for kind, name
                                  in re.findall(r"(\w) (\S+)$", symbols, re.M) if kind != "A")]


if __name__ == "__main__":
    known = released()
    print(*(line for line in of_library() + of_header() if line not in known), sep="\n")
