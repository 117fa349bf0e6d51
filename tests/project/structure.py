"""Finds what breaks the rules on the product's structure. Each check returns a list of messages.

A module is a path without its suffix, so x.c and x.h are one module. It depends on another if it
includes it or uses a linker symbol that the other defines."""

import json
import os
import re
from collections import defaultdict, deque
from pathlib import Path

from support import run

MAY_USE = {
    "base": set(),
    "image": {"base"},
    "recording": {"base", "image"},
    "collector": {"base", "image", "recording"},
    "decoder": {"base", "image", "recording"},
    "analysis": {"base", "image", "recording", "decoder", "include"},
    "output": {"base", "image", "recording", "decoder", "analysis"},
    "library": {"base", "image", "recording", "decoder", "analysis", "output", "include"},
    "cli": {"base", "image", "recording", "collector", "decoder", "analysis", "output"},
    "include": set(),
}

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""",
                                re.S)
INCLUDE = re.compile(r'^\s*#\s*include\s*"(.*?)"', re.M)
TAG = re.compile(r"\b(?:struct|union|enum)\s+(?:__attribute__\s*\(\(.*?\)\)\s*)?(\w+)\s*\{")

PROCESS_WIDE = re.compile(r"exit|abort|stdout|stderr|(__)?v?printf(_chk)?|puts|putchar|perror"
                          r"|v?(err|warn)x?")
STREAM_OUTPUT = re.compile(r"(__)?v?[fd]printf(_chk)?|(fputs|f?putc|fwrite)(_unlocked)?|__overflow"
                           r"|tw_\w*_print\w*")


def module_of(path):
    return os.path.splitext(path)[0]


def layer_of(path):
    return path.split("/")[0]


class Product:
    def __init__(self, source, build):
        self.texts = {str(path.relative_to(source)): path.read_text() for layer in MAY_USE
                      for path in sorted((source / layer).rglob("*.[chS]"))}
        self.undefined = defaultdict(set)  # file: the symbols that it needs
        self.uses = defaultdict(set)  # (module, module): the reasons, in words
        for file, text in self.texts.items():
            for name in INCLUDE.findall(text):
                self.add_use(file, name, f"includes {name}")
        definitions = self.read_symbols(source, build)
        for file, symbols in self.undefined.items():
            for symbol in symbols & definitions.keys():
                self.add_use(file, definitions[symbol], f"uses {symbol}")

    def add_use(self, file, other, reason):
        if module_of(file) != module_of(other):
            self.uses[module_of(file), module_of(other)].add(f"{file} {reason}")

    def read_symbols(self, source, build):
        """Fills in `undefined`, and returns the file that defines each global symbol."""
        files = {}
        for entry in json.loads((build / "compile_commands.json").read_text()):
            file = os.path.relpath(Path(build, entry["file"]).resolve(), source.resolve())
            # Tests and tools compile some of the product's files again, into their own folders.
            if file in self.texts and layer_of(entry["output"]) not in ("tests", "bench"):
                files[entry["output"]] = file
        definitions = {}
        listing = run("nm", "--extern-only", "--portability", "--print-file-name", *files,
                      cwd=build).stdout
        for output, symbol, kind in re.findall(r"^(.*): (\S+) (\S)", listing, re.M):
            if kind in "Uwv":
                self.undefined[files[output]].add(symbol)
            else:
                definitions[symbol] = files[output]
        return definitions


def upward_uses(product):
    return sorted(reason for (user, used), reasons in product.uses.items() for reason in reasons
                  if layer_of(used) not in MAY_USE[layer_of(user)] | {layer_of(user)}
                  or ".." in used)


def shortest_cycle(edges):
    """A list of edges, which is empty if the graph has no cycle."""
    successors = defaultdict(list)
    for user, used in sorted(edges):
        successors[user].append(used)

    def shortest_through(start):
        queue, seen = deque([(start, [])]), set()
        while queue:
            node, path = queue.popleft()
            for successor in successors.get(node, ()):
                if successor == start:
                    return [*path, (node, start)]
                if successor not in seen:
                    seen.add(successor)
                    queue.append((successor, [*path, (node, successor)]))
        return None
    return min(filter(None, map(shortest_through, successors)), key=len, default=[])


def cycles(uses):
    """Cycles that between them cover every one: breaking each at its first edge leaves none.

    The first edge is the one with the fewest reasons, which is usually the easiest to remove."""
    remaining, found = set(uses), []
    while cycle := shortest_cycle(remaining):
        weakest = cycle.index(min(cycle, key=lambda edge: len(uses[edge])))
        found.append(cycle[weakest:] + cycle[:weakest])
        remaining.remove(cycle[weakest])
    return sorted(found)


def describe(cycle, uses):
    lines = [" -> ".join([*(user for user, _ in cycle), cycle[0][0]])]
    for edge in cycle:
        reasons = sorted(uses[edge])
        more = f"; and {len(reasons) - 3} more" if len(reasons) > 3 else ""
        lines.append(f"    {'; '.join(reasons[:3])}{more}")
    return "\n".join(lines)


def module_cycles(product):
    return [describe(cycle, product.uses) for cycle in cycles(product.uses)]


def folder_cycles(product):
    """Cycles among the entries of any one folder, where a whole subfolder is one entry."""
    def entry(parts, depth):
        return "/".join(parts[:depth + 1]) + ("/" if depth + 1 < len(parts) else "")

    uses = defaultdict(set)
    for edge, reasons in product.uses.items():
        user, used = (module.split("/") for module in edge)
        depth = len(os.path.commonprefix([user[:-1], used[:-1]]))
        uses[entry(user, depth), entry(used, depth)] |= reasons
    return [describe(cycle, uses) for cycle in cycles(uses)
            if any(user.endswith("/") for user, _ in cycle)]


def duplicate_tags(product):
    places = defaultdict(list)
    for file, text in product.texts.items():
        code = COMMENT_OR_LITERAL.sub(lambda match: " " + "\n" * match[0].count("\n"), text)
        for match in TAG.finditer(code):
            line = code.count("\n", 0, match.start()) + 1
            places[match[1]].append(f"{file}:{line}")
    return [f"{tag}: {', '.join(found)}" for tag, found in sorted(places.items()) if len(found) > 1]


def process_wide_calls(product):
    return sorted(f"{file} uses {symbol}" for file, symbols in product.undefined.items()
                  for symbol in symbols
                  if layer_of(file) != "cli" and PROCESS_WIDE.fullmatch(symbol))


def printing_below_output(product):
    """Warnings and progress are allowed: base/ writes them to a stream that the caller chose."""
    def allowed(file, symbol):
        return (layer_of(file) in ("base", "output", "cli")
                or "open_memstream" in product.undefined[file]  # it builds a string
                or (layer_of(file) == "recording" and symbol == "fwrite"))  # it writes files
    return sorted(f"{file} uses {symbol}" for file, symbols in product.undefined.items()
                  for symbol in symbols
                  if STREAM_OUTPUT.fullmatch(symbol) and not allowed(file, symbol))
