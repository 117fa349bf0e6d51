"""`./dev compare` notices each kind of difference, and --fields allows only additions."""

import importlib
import sys

import pytest
from support import FIXTURES, SOURCE, TICKWISE

sys.path.append(str(SOURCE))
builds, cases, main = (importlib.import_module(f"scripts.compare.{name}")
                       for name in ("builds", "cases", "__main__"))
BUNDLE = str(FIXTURES / "recordings" / "step-0.1.bundle")


@pytest.fixture
def compare(tmp_path, capsys):
    """Compares tickwise with a shell script around it. Returns the report of what differs."""
    def compare(command, script, fields=False, terminal=False):
        new = tmp_path / "changed"
        new.write_text(f'#!/bin/sh\nreal() {{ "{TICKWISE}" "$@"; }}\n{script}\n')
        new.chmod(0o755)
        comparison = main.Comparison(builds.Baseline(TICKWISE, tmp_path), new, fields)
        same = main.compare(comparison, [cases.Case((*command.split(), BUNDLE), "", terminal)], 1)
        report = capsys.readouterr().out
        assert report.endswith("1 same, 0 different\n" if same else "0 same, 1 different\n")
        return None if same else report
    return compare


@pytest.mark.parametrize("command, script, expected", [
    ("report", 'real "$@" | sed s/fib/fob/', "fob"),
    ("report", 'real "$@"; echo warning >&2', "stderr, line 1"),
    ("report", 'real "$@"; exit 3', "exit status: 0, now 3"),
    ("export --to folded -o out", 'real "$@"; sed -i s/leaf/loaf/ out', "loaf"),
    ("export --to folded -o out", 'real "$@"; rm out', "file out: only from the old binary"),
    ("export -o out.html", """real "$@"; sed -i 's/octet-stream">/&x/' out.html""", "out.html"),
    ("export -o viewer.html", 'real "$@"; echo >>viewer.html', "file viewer.html"),
])
def test_a_difference_is_found_after_a_run_that_filled_the_cache(compare, command, script,
                                                                 expected):
    assert compare(command, 'real "$@"') is None
    report = compare(command, script)
    assert expected in report and f"{command} {BUNDLE}" in report


def test_lost_colour_is_found_on_a_terminal(compare):
    script = 'export NO_COLOR=1; real "$@"'
    assert compare("calls", script) is None
    assert "\\x1b[" in compare("calls", script, terminal=True)


@pytest.mark.parametrize("form, edit, allowed", [
    ("text", "s/fib/fob/", True),
    ("csv", r"s/\r\?$/,new&/", True),
    ("csv", "s/^/new,/", False),
    ("csv", "s/fib/fob/", False),
    ("csv", "$d", False),
    ("json", 's/}/,"new":1}/', True),
    ("json", 's/{/{"new":1,/', False),
    ("json", 's/"calls"/"count"/', False),
    ("json", "$d", False),
])
def test_fields_may_only_be_appended(compare, form, edit, allowed):
    command, script = f"report --format {form}", f"""real "$@" | sed '{edit}'"""
    assert compare(command, script) is not None
    assert (compare(command, script, fields=True) is None) == allowed


def test_the_exit_status_may_never_change(compare):
    assert "exit status" in compare("report", 'real "$@"; exit 1', fields=True)
