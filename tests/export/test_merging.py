"""How a page merges spans, tried with small limits and checked against `calls`."""

import functools
from collections import namedtuple

import pytest

from encoder import encode
from export import samples
from export.samples import exact_rows
from support import BUILD, build, record, run

TAIL, HAS_GAP = 1, 256
Span = namedtuple("Span", "id start end flags spans busy off_cpu")


@functools.cache
def orders():
    """Thousands of short calls, some of them tail calls, and then the trigger."""
    return record(samples.scratch("orders.data"), build("summary/shop.c", "-O2", "-pthread"),
                  "orders", 1000, options=["--trigger", "order", "--skip", "990"])


@functools.cache
def lossy():
    return encode(orders(), samples.scratch("lossy.data"), "--noretcomp", "--noise", 0.5,
                  "--overflows", 0.0002, "--off-cpu", "price,3ns")


def merged(recording, *arguments):
    lines = run(BUILD / "tests/export/merge", recording, *arguments).stdout.splitlines()
    return [Span(*map(int, line.split())) for line in lines]


def thousandths(calls):
    return sum(call["duration"] * 1000 for call in calls)


def has(call, flag):
    return flag in (call["flags"] or "")


@pytest.mark.parametrize("limit", [200, 3000])
@pytest.mark.parametrize("recording, function", [(orders, []), (lossy, []), (lossy, ["fib"])])
def test_every_call_is_in_exactly_one_span(recording, function, limit):
    calls = exact_rows("calls", recording(), *["--function"] * len(function), *function)
    spans, at = merged(recording(), limit, *function), 0
    assert limit / 20 < len(spans) <= limit < len(calls)
    for span in spans:
        inside = calls[at:at + max(span.spans, 1)]
        at += len(inside)
        assert (span.id, span.start) == (inside[0]["id"], inside[0]["start"] * 1000)
        assert span.end == max(call["end"] for call in inside) * 1000
        if not span.spans:
            continue
        outermost = inside[:1]
        for call in inside[1:]:
            if call["depth"] <= outermost[-1]["depth"] or call["end"] > outermost[-1]["end"]:
                outermost.append(call)
        assert span.busy == thousandths(outermost)
        assert span.off_cpu == thousandths(c for c in inside if c["function"] == "[off-cpu]")
        assert bool(span.flags & HAS_GAP) == any("[gap" in call["function"] for call in inside)
        assert not span.flags & TAIL or all(has(call, "tail") for call in outermost)
    assert at == len(calls)


def test_the_detail_is_around_the_trigger():
    calls, spans = exact_rows("calls", orders()), merged(orders(), 3000)
    apart = {span.id for span in spans if not span.spans}
    trigger, = [at for at, call in enumerate(calls) if has(call, "trigger")]
    assert all(call["id"] in apart for call in calls[trigger - 500:])
    assert sum(call["id"] in apart for call in calls[:len(calls) // 2]) < len(calls) / 20


def test_nothing_is_merged_within_the_limit():
    count = len(exact_rows("calls", orders()))
    assert len(merged(orders(), count)) == count > len(merged(orders(), count - 1))
