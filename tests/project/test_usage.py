"""The command line itself: help, mistakes and suggestions."""

import re

import pytest
from support import tickwise

VERBS = ["run", "attach", "top", "doctor", "import", "pack", "cache", "info", "snapshots",
         "branches", "calls", "report", "graph", "latency", "explain", "annotate", "checks",
         "diff", "export", "probes"]


def test_help_lists_every_verb():
    listed = re.findall(r"^  (\w+)  +\S", tickwise("--help").stdout, re.M)
    assert sorted(listed) == sorted(VERBS)


@pytest.mark.parametrize("verb", VERBS)
def test_each_verb_shows_an_example_that_uses_its_own_options(verb):
    text = tickwise(verb, "--help").stdout
    options, example = text.split("\nExample:\n")
    lines = [line.split(" -- ")[0] for line in example.splitlines() if f"tickwise {verb}" in line]
    assert lines
    for line in lines:
        for option in re.findall(r" (--[a-z-]+)", line.split(f"tickwise {verb}")[1].split("|")[0]):
            assert re.search(rf"{option}\b", options)


@pytest.mark.parametrize("arguments, message", [
    (["repotr"], "did you mean report?"),
    (["calls", "--max-dpeth", "3"], "did you mean --max-depth?"),
    (["calls", "--max-d", "3"], "has no option --max-d"),
    (["calls", "--form=csv"], "has no option --form"),
    (["calls", "-x"], "has no option -x"),
    (["calls", "--format"], "--format needs a value"),
    (["calls", "--format", "xml"], "text|csv|json"),
    (["calls", "--inline=yes"], "--inline takes no value"),
    (["calls", "--from", "50"], "'50' has no unit"),
    (["calls", "--snapshot", "0"], "give 1 or more"),
    (["calls", "one", "two"], "does not expect 'two'"),
    (["latency"], "needs FUNC"),
    (["\033[2J"], r"\x1b[2J"),
])
def test_wrong_usage_says_what_is_wrong(arguments, message):
    done = tickwise(*arguments, status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_a_full_disk_under_the_output_is_a_failure():
    with open("/dev/full", "w") as full:
        assert "No space left" in tickwise("--help", stdout=full, status=1).stderr
