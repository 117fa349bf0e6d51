"""Moving in the page: its address, its keys, and what it says when nothing is in view."""

import pytest

from export import samples
from page.driver import details, find, focused, in_view, press, selected_id, status, texts
from page.pages import assert_shows, calls, page, triggers


def place(browser):
    return (browser("inputValue", "#snapshot"), texts(browser, "[aria-selected=true]"),
            details(browser), [round(time, 1) for time in in_view(browser)])


def test_the_address_and_each_snapshot_keep_the_place(browser):
    browser.open(page("triggered"))
    press(browser, "[", "ArrowDown", "f")
    before = place(browser)
    assert before[0] == "2" and before[2]["function"] != "serve"
    # The address follows by itself, a moment later.
    browser.wait_until(f"location.hash.endsWith(',{selected_id(browser)}')")
    press(browser, "]", "[")
    assert place(browser) == before
    browser.reload()
    assert place(browser) == before
    address = browser("evaluate", "location.hash")

    for tab in "23":
        press(browser, tab, "ArrowDown", "ArrowDown", "w")
        there = place(browser)
        browser.reload()
        assert place(browser) == there

    browser("evaluate", f"location.hash = {address!r}")
    browser("waitForSelector", "#tab-timeline[aria-selected=true]")
    assert place(browser) == before
    browser("evaluate", "location.hash = 'snapshot=99&tab=flame&view=x,,&function=1e9&find=%'")
    browser("waitForSelector", "#tab-flame[aria-selected=true]")


def test_the_comparison_is_always_of_the_chosen_call(browser):
    browser.open(page("triggered"))
    browser("click", "#why")
    assert focused(browser) == "chart"
    press(browser, "[")
    assert_shows(browser, triggers()[1])
    press(browser, "1", "ArrowDown")
    chosen = details(browser)
    press(browser, "2")
    assert texts(browser, "#answer h2") == [chosen["function"]] != ["serve"]
    assert details(browser)["Call"] == chosen["Call"]

    browser.open(page("timed"))
    press(browser, "2")
    assert details(browser)["function"] in {"serve", "count_to"}
    find(browser, "[off-cpu]")
    press(browser, "2")
    assert_shows(browser, calls("timed", "restock")[0])


def test_arrow_keys_stay_in_view_and_never_zoom(browser):
    browser.open(page("stepped"))
    find(browser, "restock")
    press(browser, "f")
    view = in_view(browser)
    press(browser, "ArrowUp", "ArrowUp", "ArrowDown")
    assert_shows(browser, calls("stepped", "serve")[30])
    assert in_view(browser) == view
    press(browser, "End")
    serve = calls("stepped", "serve")[0]
    assert_shows(browser, [call for call in calls("stepped")
                           if (call["tid"], call["depth"]) == (serve["tid"], serve["depth"])][-1])
    assert in_view(browser)[1] - in_view(browser)[0] == pytest.approx(view[1] - view[0])

    browser.open(page("scripted"))
    find(browser, "sleeper")
    press(browser, "ArrowUp", "ArrowDown")
    assert_shows(browser, calls("scripted", "sleeper")[0])
    assert in_view(browser)[1] - in_view(browser)[0] > samples.SIX_SECONDS


def test_lists_and_the_search_box_take_the_usual_keys(browser):
    browser.open(page("stepped"))
    browser("fill", "#search", "serve")
    press(browser, "Enter", "3")
    assert browser("inputValue", "#search") == "serve"
    assert texts(browser, "[aria-selected=true]") == ["Flame graph"]
    press(browser, "1", "Escape")

    browser("focus", "#table tbody tr")
    press(browser, "End")
    assert focused(browser) == texts(browser, "#table tbody tr")[-1]
    press(browser, "Home", "Space")
    assert texts(browser, "#latency h2") == texts(browser, "#table td")[:1]
    browser("click", "#table td >> text='count_to'")
    browser("focus", ".bars button")
    press(browser, "End", "Space")
    slowest = max(call["duration"] for call in calls("stepped", "count_to"))
    assert details(browser)["Duration"] == f"{slowest:,} insn"
    press(browser, "p")
    assert focused(browser) == "chart"


def test_it_says_when_nothing_stands_out(browser):
    browser.open(page("triggered"))
    press(browser, "[")
    browser("click", "#table td >> text='restock'")
    assert status(browser).startswith("This snapshot has no call of restock")
    browser("click", "#status button")
    assert_shows(browser, calls("triggered", "restock")[0])
    assert (status(browser), focused(browser)) == ("", "chart")

    browser("fill", "#search", "prctl")
    assert "no call that matches “prctl”" in status(browser).lower()
    browser("fill", "#search", "nonesuch")
    assert status(browser) == "No function's name holds “nonesuch”."
    press(browser, "Enter")
    assert (texts(browser, "#found"), focused(browser)) == (["no match"], "search")


def test_a_small_window_holds_every_panel_and_tells_of_hidden_threads(browser):
    browser.open(page("stepped"), width=900, height=480)
    assert browser("evaluate", """[...document.querySelectorAll('header > *, nav > *, section')]
        .filter(each => each.getBoundingClientRect().right > 900).length""") == 0
    browser.wait_for_paint()
    assert texts(browser, "#more-below:not([hidden])") == ["1 more thread below: worker"]
    browser("click", "#more-below")
    browser.wait_for_paint()
    assert texts(browser, "#more-below:not([hidden])") == []
