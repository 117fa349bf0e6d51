#!/usr/bin/env python3
"""Joins the page's sources into one document, and writes that as C strings.

usage: embed.py OUT.c page.html page.css MODULE.js...

The modules become one script in the order given, without their imports and exports. So they may
import only from each other, by plain name, and no two may declare the same name at the top.
"""

import base64
import hashlib
import re
import sys
from pathlib import Path


def read(path: str) -> str:
    return Path(path).read_text(encoding="utf-8")


def strip_module_syntax(source: str) -> str:
    source = re.sub(r"^import \{[^}]*\} from '\./[\w-]+\.js';\n", "", source, flags=re.M)
    return re.sub(r"^export ", "", source, flags=re.M)


def allowed_by_hash(text: str) -> str:
    """The hash source that lets a content security policy allow exactly this script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def c_string(name: str, text: str) -> str:
    def quoted(line: bytes) -> str:
        plain = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in line)
        return f'\t"{"".join(plain)}"'

    lines = "\n".join(map(quoted, text.encode().splitlines(keepends=True)))
    return f"const char {name}[] =\n{lines};\n"


def main(out: str, template: str, stylesheet: str, *modules: str) -> None:
    style = read(stylesheet)
    script = "\n".join(strip_module_syntax(read(module)) for module in modules)
    policy = (f"default-src 'none'; img-src data:; style-src {allowed_by_hash(style)}; "
              f"script-src {allowed_by_hash(script)}")
    head, tail = read(template).split("@DATA@")
    head = head.replace("@POLICY@", policy).replace("@STYLE@", style)
    tail = tail.replace("@SCRIPT@", script)
    Path(out).write_text(c_string("tw_page_head", head) + c_string("tw_page_tail", tail))


if __name__ == "__main__":
    main(*sys.argv[1:])
