"""The pages that the tests share, and what the command line says of their recordings."""

import functools

from export import samples
from export.samples import exact_rows, export
from page.driver import details, number


@functools.cache
def page(sample, *options):
    name = "".join([sample, *options])
    return export(getattr(samples, sample)(), samples.scratch(f"{name}.html"), *options)


@functools.cache
def calls(sample, function=None):
    return [call for call in exact_rows("calls", getattr(samples, sample)())
            if function in (None, call["function"])]


def assert_shows(browser, call):
    shown = details(browser)
    assert (shown["function"], int(shown["Call"])) == (call["function"], call["id"])
    assert number(shown["From origin"]) == call["start"]
    assert number(shown["Duration"]) == call["duration"]
    if "cut" in (call["flags"] or ""):
        assert shown["Bounds"].startswith("at least")
    elif call["duration_min"] != call["duration_max"]:
        bounds = [number(text) for text in shown["Bounds"].split(" to ")]
        assert bounds == [call["duration_min"], call["duration_max"]]


def triggers():
    return [call for call in calls("triggered") if "trigger" in (call["flags"] or "")]


def start_of(sample, snapshot):
    """Where the ruler of a snapshot has its zero."""
    return min(call["start"] for call in calls(sample) if call["snapshot"] == snapshot)


def report(*arguments):
    """In the form of the page's table, sorted."""
    return sorted((row["function"], row["calls"], row["self"], row["total"])
                  for row in exact_rows("report", *arguments))
