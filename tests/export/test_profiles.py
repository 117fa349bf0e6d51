"""Each profile format's own reader must arrive at the totals of `report`."""

import re
from collections import Counter

import pytest

from export import samples
from export.samples import exact_rows, export
from support import FIXTURES, require, run

every_sample = pytest.mark.parametrize(
    "sample", ["triggered", "timed", "probed", "scripted", "deep"])


def reported(recording, field):
    sums = Counter()
    for row in exact_rows("report", recording):
        sums[row["function"]] += row[field]
    return +sums


def assert_same(found, recording, field, tolerance=0.5):
    """Counts of instructions are exact; times are rounded to whole nanoseconds."""
    expected = reported(recording, field)
    assert len(expected) > 2
    if all(value == int(value) for value in reported(recording, "self").values()):
        tolerance = 0
    wrong = {name: (found[name], expected[name]) for name in {*found, *expected}
             if abs(found[name] - expected[name]) > tolerance}
    assert not wrong


def pprof_top(pprof, *arguments):
    """The flat and the cumulative values, by function."""
    text = run(pprof, "-top", "-nodefraction=0", "-unit=ns", *arguments).stdout
    flat, cumulative = Counter(), Counter()
    row = r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*)"
    for own, total, name in re.findall(row, text, re.M):
        flat[name], cumulative[name] = int(own), int(total)
    return flat, cumulative


@every_sample
def test_pprof(pprof, tmp_path, sample):
    recording = getattr(samples, sample)()
    profile = export(recording, tmp_path / "out.pprof")
    flat, cumulative = pprof_top(pprof, profile)
    assert_same(flat, recording, "self")
    assert_same(cumulative, recording, "total", tolerance=len(flat))
    assert_same(pprof_top(pprof, "-sample_index=calls", profile)[0], recording, "calls")


def test_pprof_merges_profiles_and_has_instructions(pprof, tmp_path):
    profile = export(samples.scripted(), tmp_path / "out.pprof")
    flat, _ = pprof_top(pprof, "-sample_index=instructions", profile, profile)
    assert flat["busy"] == 4000


def annotated(profile, *options):
    """callgrind_annotate's first event, by function."""
    done = run(require("callgrind_annotate"), "--threshold=100", "--show-percs=no", "--auto=no",
               *options, profile, cwd=profile.parent)
    assert done.stderr == ""
    costs = Counter()
    table = done.stdout.split("file:function")[1]
    for cost, name in re.findall(r"^ *([\d,]+) [ \d,.]* [^:]*:(.*?)(?: \[[^\]]*\])?$", table, re.M):
        costs[name] += int(cost.replace(",", ""))
    return costs


@every_sample
def test_callgrind(tmp_path, sample):
    recording = getattr(samples, sample)()
    profile = export(recording, tmp_path / "callgrind.out.1")
    assert_same(annotated(profile), recording, "self")
    inclusive = annotated(profile, "--inclusive=yes")
    # The call to each outermost function is rounded by itself.
    roots = {call["function"] for call in exact_rows("calls", recording) if call["depth"] == 0}
    assert abs(inclusive.pop("[all]") - sum(reported(recording, "self").values())) <= len(roots) / 2
    assert_same(inclusive, recording, "total")


def test_callgrind_puts_calls_on_their_lines(tmp_path):
    profile = export(samples.stepped(), tmp_path / "out.callgrind")
    text = run(require("callgrind_annotate"), "--auto=no", profile, FIXTURES / "export/shop.c",
               cwd=tmp_path).stdout
    assert re.search(r"count_to\(100\);\n.*=> .*:count_to \(8x\)", text)
    assert re.search(r"count_to\(5 \+ request % 7\);\n.*=> .*:count_to \(40x\)", text)


def test_callgrind_has_valgrinds_counts_for_each_line(tmp_path):
    def by_line(profile):
        text = run(require("callgrind_annotate"), "--auto=no", "--show-percs=no", "--context=99",
                   profile, FIXTURES / "export/shop.c", cwd=tmp_path).stdout
        source = text[text.index("void count_to("):text.index("void *work(")]
        return [line.split() for line in source.splitlines() if "=>" not in line]

    theirs = tmp_path / "valgrind.callgrind"
    run(require("valgrind"), "--tool=callgrind", f"--callgrind-out-file={theirs}",
        samples.shop_program())
    ours = by_line(export(samples.stepped(), tmp_path / "out.callgrind"))
    assert ["16", "count_to(100);"] in ours
    assert ours == by_line(theirs)


def folded(path):
    lines = [line.rsplit(" ", 1) for line in path.read_text("utf-8").split("\n")[:-1]]
    return [(stack.split(";"), int(cost)) for stack, cost in lines]


@every_sample
def test_folded(tmp_path, sample):
    recording = getattr(samples, sample)()
    own, total = Counter(), Counter()
    for frames, cost in folded(export(recording, tmp_path / "out.folded")):
        own[frames[-1]] += cost
        total.update(dict.fromkeys(frames, cost))
    assert_same(own, recording, "self")
    assert_same(total, recording, "total", tolerance=len(own))


def test_a_deep_recursion_is_collapsed(tmp_path):
    stacks = folded(export(samples.deep(), tmp_path / "out.folded"))
    assert max(len(frames) for frames, _ in stacks) == 513


def test_hostile_names_stay_text(pprof, tmp_path):
    names = set(samples.HOSTILE.values())
    assert set(pprof_top(pprof, export(samples.hostile(), tmp_path / "a.pprof"))[0]) >= names
    assert set(annotated(export(samples.hostile(), tmp_path / "a.callgrind"))) >= names
    stacks = folded(export(samples.hostile(), tmp_path / "a.folded"))
    assert {frames[-1] for frames, _ in stacks} >= {name.replace(";", ":") for name in names}
    for path in ("a.callgrind", "a.folded"):
        assert (tmp_path / path).read_text("utf-8").replace("\n", "").isprintable()
