"""Short names: they stay distinct, select their functions, and fit the terminal."""

import fcntl
import os
import pty
import struct
import termios

import pytest
from image.images import fields, library, rust_program
from support import build, record, rows, tickwise


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("names") / "shop.data",
                  build("image/containers.cpp", "-Wl,-z,now"), options=("--region", "work"))


def text(*arguments, columns=None):
    env = {**os.environ, "COLUMNS": str(columns)} if columns else None
    return tickwise(*arguments, env=env).stdout


def report_names(*arguments, **options):
    """The last column of the report, in the order of its rows."""
    titles, *lines = text("report", *arguments, **options).partition("\n\n")[0].splitlines()
    return [line[titles.index("function"):] for line in lines]


@pytest.mark.parametrize("width", [100, 24])
@pytest.mark.parametrize("program", ["libstdc++", "rust", "rust v0"])
def test_every_symbol_of_a_real_library_stays_distinct_and_selectable(program, width):
    path = (library("libstdc++.so.6") if program == "libstdc++"
            else rust_program("v0" if "v0" in program else None))
    found = fields(path, "short", width)
    assert len({short for _, short, _ in found}) == len({full for full, _, _ in found}) > 10
    assert [short for _, short, selects in found if selects != "1" or len(short) > width] == []


def test_text_keeps_only_what_tells_functions_apart(recording):
    names = report_names(recording)
    assert {"std::unordered_map::operator[]", "shop::price(int)", "shop::weigh<int>",
            "shop::price(basic_string<…> const&, int)", "shop::weigh<double>"} <= set(names)
    assert max(map(len, names)) <= 100


def test_full_names_are_in_json_and_on_request(recording):
    full = [row["function"] for row in rows("report", recording)]
    assert max(map(len, full)) > 400
    assert report_names(recording, "--full-names", columns=80) == full
    assert set(full) >= {row["callee"] for row in rows("graph", recording)}
    assert rows("explain", "work", recording)[0]["path"].startswith("work() > ")


@pytest.mark.parametrize("columns", [None, 60])
def test_a_shown_name_selects_its_function_alone(recording, columns):
    full = [row["function"] for row in rows("report", recording)]
    shown = dict(zip(full, report_names(recording, columns=columns)))
    assert len(set(shown.values())) == len(shown)
    for name in shown:
        if "shop::" in name or "unordered_map<" in name and "operator[]" in name:
            assert rows("latency", shown[name], recording)[0]["function"] == name


@pytest.mark.parametrize("command", ["report", "calls", "graph", "branches", "diff"])
def test_rows_fit_the_terminal(recording, command, tmp_path):
    arguments = [recording]
    if command == "diff":
        arguments.insert(0, record(tmp_path / "old.data", build("image/containers.cpp"),
                                   options=("--region", "shop::price(int)")))
    lines = [line for line in text(command, *arguments, columns=80).splitlines()
             if "Source: " not in line]
    assert len(lines) > 10 and max(map(len, lines)) <= 80


def test_the_width_is_that_of_the_terminal(recording):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 72, 0, 0))
    tickwise("report", recording, "--limit", "9", stdout=theirs,
             env={**os.environ, "NO_COLOR": "1"})
    os.close(theirs)
    with open(ours, encoding="utf-8") as terminal:
        lines = [terminal.readline() for _ in range(10)]
    assert lines == text("report", recording, "--limit", "9", columns=72).splitlines(True)[:10]
    assert lines != text("report", recording, "--limit", "9").splitlines(True)[:10]


def test_a_short_name_serves_as_a_trigger(tmp_path):
    path = record(tmp_path / "one.data", build("image/containers.cpp"),
                  options=("--region", "price(basic_string<…> const&, …)"))
    assert [row["function"][:16] for row in rows("snapshots", path)] == ["shop::price(std:"]
