"""A program that was built against a release keeps working."""

import re

import pytest
from library import abi
from support import SOURCE, plain_only, require, run

pytestmark = plain_only


@pytest.fixture(scope="module")
def current():
    return abi.of_library() + abi.of_header()


def test_nothing_that_was_released_has_changed(current):
    assert [line for line in abi.released() if line not in current] == []


def test_every_addition_is_recorded(current):
    assert set(current) - set(abi.released()) == set()


def test_the_header_declares_exactly_what_is_exported_with_a_version(current):
    text = "\n".join(current)
    assert (sorted(re.findall(r"^function (\w+)", text, re.M))
            == sorted(re.findall(r"^symbol (\w+)@@TICKWISE_[\d.]+$", text, re.M))
            == sorted(re.findall(r"^symbol (\w+)", text, re.M)))
    assert set(re.findall(r"(\d+) bytes of padding", text)) == {"0"}


@pytest.mark.parametrize("old, new, broken", [
    ("int64_t start, end,", "int64_t end, start,", "field tickwise_call_row.start:"),
    ("int64_t id;", "uint64_t id;", "field tickwise_call_row.id:"),
    ("\tTICKWISE_CALLS, ", "\tTICKWISE_MORE, TICKWISE_CALLS, ", "constant TICKWISE_CALLS:"),
    ("char remedy[768];", "char remedy[768]; int more;", "struct tickwise_error:"),
    ("size_t index);", "int index);", "function tickwise_column_at:"),
    ("to_line;", "to_line; int32_t more;", "struct tickwise_branch_row:"),
    ("to_line;", "to_line, more;", None),
])
def test_the_description_notices_a_break(tmp_path, old, new, broken):
    header = tmp_path / "reader.h"
    header.write_text(abi.HEADER.read_text().replace(old, new))
    assert header.read_text() != abi.HEADER.read_text()
    lost = sorted(set(abi.released()) - set(abi.of_library() + abi.of_header(header)))
    assert any(line.startswith(broken) for line in lost) if broken else lost == []


@pytest.mark.parametrize("compiler, standard", [("gcc", "c99"), ("g++", "c++11")])
def test_the_header_is_standard_and_goes_with_the_markers(compiler, standard):
    run(require(compiler), f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Wshadow",
        "-Werror", "-fsyntax-only", f"-I{SOURCE / 'include'}", "-x", standard[:-2], "-",
        input="#include <tickwise.h>\n#include <tickwise/reader.h>\n")


def test_the_library_cannot_exit_print_or_take_signals():
    needed = set(re.findall(r" U (\w+)", run("nm", "--dynamic", abi.LIBRARY).stdout))
    assert "calloc" in needed
    assert not needed & {"exit", "_exit", "abort", "__assert_fail", "stdout", "stderr", "printf",
                         "puts", "perror", "signal", "sigaction", "setlocale", "fork"}


def test_the_library_holds_flags_and_commands_only_as_wording_for_the_command_line(tmp_path):
    literal = r'"((?:[^"\\]|\\.)*)"'
    first_argument = rf'TW_CLI_OR_LIBRARY\(((?:{literal}|[^",])*),'
    for_cli = ["record with --max-overhead 10", " --except "]  # in advice that only `cli/` asks for
    for layer in ("base", "image", "recording", "decoder", "analysis", "output"):
        for path in (SOURCE / layer).rglob("*.[ch]"):
            for first in re.findall(first_argument, path.read_text()):
                for_cli += ["".join(re.findall(literal, arm))
                            for arm in re.split(r'(?<=")\s+:\s', first[0])]
    run("objcopy", "-O", "binary", "-j", ".rodata", abi.LIBRARY, tmp_path / "strings")
    of_other_tools = "kcore|buildid-all|per-thread|switch-events|perf-prof"
    named = re.findall(rf"(?:--(?!{of_other_tools})[a-z]{{3}}| -o\b|['`]tickwise [a-z])[^\0]*",
                       (tmp_path / "strings").read_text("latin-1"))
    assert len(named) > 20
    assert [text for text in named if not any(each.endswith(text) for each in for_cli)] == []
