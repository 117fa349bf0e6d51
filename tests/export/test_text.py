"""Hostile names, from a real program, in what the reading commands print."""

import csv
import io

import pytest

from export import samples
from support import tickwise

COMMANDS = [["info"], ["snapshots"], ["branches"], ["calls"], ["report"], ["graph"],
            ["report", "--by", "thread"], ["report", "--by", "file"], ["report", "--by", "image"],
            ["latency", "=1+1"], ["explain", "call_all"], ["annotate", "call_all"]]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_no_terminal_escape_or_spreadsheet_formula_gets_through(command):
    text = tickwise(*command, samples.hostile())
    table = tickwise(*command, "--format", "csv", samples.hostile()).stdout
    assert (text.stdout + text.stderr + table).replace("\n", "").isprintable()
    header, *records = csv.reader(io.StringIO(table))
    assert all(len(record) == len(header) for record in records)
    assert not [cell for record in records for cell in record if cell.startswith(("=", "+", "@"))]
    if command == ["calls"]:
        names = {record[header.index("function")].removeprefix("'") for record in records}
        assert names >= set(samples.HOSTILE.values())
