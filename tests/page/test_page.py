"""Drives the page in a real browser, and compares what it shows with the reading commands."""

import re

import pytest

from encoder import encode
from export import samples
from export.samples import export
from page.driver import (LANE_SPACING, ROW, RULER, details, drag, find, in_view, length_in_view,
                         measured, number, pixels, point, press, selected_id, status, table, texts)
from page.pages import assert_shows, calls, page, report, triggers
from support import FIXTURES, build, record, rows, tickwise


def test_it_opens_on_the_slowest_trigger_call_with_the_answer(browser):
    browser.open(page("triggered"))
    slow = triggers()[2]
    assert_shows(browser, slow)
    assert browser("inputValue", "#snapshot") == "3"
    assert slow["duration"] < length_in_view(browser) < 1.2 * float(slow["duration"])
    file, line = details(browser)["Called from"].split(":")
    assert "serve(request);" in (FIXTURES / "export" / file).read_text().split("\n")[int(line) - 1]
    assert details(browser)["Source"].startswith("shop.c:")
    assert details(browser)["Arguments"].startswith("30, ")

    explained = " ".join(tickwise("explain", "serve", samples.triggered()).stdout.split())
    verdict, = texts(browser, "#verdict-text")
    assert "restock" in verdict and verdict in explained

    browser("selectOption", "#snapshot", "1")
    assert_shows(browser, triggers()[0])
    browser("focus", "#chart")
    press(browser, "]")
    assert_shows(browser, triggers()[1])


def test_the_slow_call_is_drawn_above_a_typical_one_outside_the_filter(browser):
    browser.open(page("triggered", "--call", "slowest"))
    browser("click", "#why")
    assert "restock" in texts(browser, "#answer li")[0]
    assert_shows(browser, triggers()[2])
    press(browser, "j")
    others = [call for call in calls("triggered", "serve") if call != triggers()[2]]
    typical, = [call for call in others if call["id"] == selected_id(browser)]
    assert_shows(browser, typical)
    durations = sorted(call["duration"] for call in others)
    assert typical["duration"] in durations[(len(others) - 1) // 2:len(others) // 2 + 1]
    assert texts(browser, "#functions tr[aria-current] td")[:2] == ["serve", "1"]
    note, = texts(browser, "#median-note")
    assert f"the median of {len(others)} other calls" in note and "of all 1 call " in note

    # The typical call is magnified twenty times, which a measurement of it must allow for.
    for factor in (20, 1):
        lower = 3 + (LANE_SPACING + RULER * (factor > 1)) / ROW
        browser("click", "#go-all")
        drag(browser, point(browser, 0, lower), point(browser, typical["duration"] * factor, lower))
        assert measured(browser) == typical["duration"]
        # The empty space below a lane keeps that lane's scale.
        drag(browser, *(point(browser, time * factor, lower + 8) for time in (10, 200)))
        assert measured(browser) == pytest.approx(190, abs=10)
        browser("click", "#answer button")


def test_clicking_selects_and_dragging_measures(browser):
    browser.open(page("triggered"))
    slow = triggers()[2]
    restock, = [call for call in calls("triggered", "restock") if call["snapshot"] == 3]
    inner = [call for call in calls("triggered", "count_to") if call["start"] > restock["start"]]
    left = in_view(browser)[0]
    zero = min(call["start"] for call in calls("triggered") if call["snapshot"] == 3)
    assert left < slow["start"] - zero

    def at(time):
        return point(browser, time - zero, inner[0]["depth"])

    browser("mouse.click", *at(inner[3]["start"] + inner[3]["duration"] // 2))
    assert_shows(browser, inner[3])
    assert number(details(browser)["Start"]) == inner[3]["start"] - zero
    assert "count_to" in texts(browser, "#tooltip")[0]

    # A few instructions inside the edges is near enough to snap to them.
    drag(browser, at(inner[1]["start"] + 9), at(inner[5]["end"] - 9))
    length = inner[5]["end"] - inner[1]["start"]
    assert measured(browser) == length
    assert status(browser).endswith("from the start of count_to to the end of count_to")
    press(browser, "f")
    assert length < length_in_view(browser) < 1.2 * length


def test_zoom_and_pan_by_keys_and_mouse_down_to_one_nanosecond(browser):
    browser.open(page("scripted"))
    assert length_in_view(browser) > samples.SIX_SECONDS
    browser("mouse.move", *point(browser, 10**9, 5))
    for key, moves in (("w", (1, -1)), ("d", (1, 1)), ("a", (-1, -1)), ("s", (-1, 1))):
        before = in_view(browser)
        press(browser, key)
        after = in_view(browser)
        assert all((new - old) * sign > 0 for old, new, sign in zip(before, after, moves))

    press(browser, "0")
    x, y = point(browser, 10**9, 5)
    browser("mouse.move", x, y)
    browser("mouse.wheel", 0, -500)
    assert length_in_view(browser) < samples.SIX_SECONDS / 2
    assert point(browser, 10**9, 5)[0] == pytest.approx(x, abs=5)
    browser("keyboard.down", "Shift")
    x = point(browser, 10**9, 5)[0]
    drag(browser, (x, y), (x + 100, y))
    browser("keyboard.up", "Shift")
    assert point(browser, 10**9, 5)[0] == pytest.approx(x + 100, abs=1)
    browser("mouse.wheel", 0, -20000)
    assert length_in_view(browser) == pytest.approx(1)


def test_every_call_is_exact_after_a_year_of_uptime(browser):
    browser.open(page("scripted"))
    durations = []
    for function in ("brief", "sleeper", "[kernel]", "[gap: overflow]"):
        press(browser, "Escape")
        for call in calls("scripted", function):
            find(browser, function)
            assert_shows(browser, call)
            durations.append(number(details(browser)["Duration"]))
    assert durations[:2] == [3, 3] and samples.SIX_SECONDS in durations


def test_only_measured_code_is_drawn_plain(browser):
    browser.open(page("scripted"))
    zero = calls("scripted")[0]["start"]

    def colours(function, steps, share):
        """Below the label, at a share of the way through a call."""
        press(browser, "Escape")
        find(browser, function, steps)
        press(browser, "f", "Escape")
        call = calls("scripted", function)[steps - 1]
        x, y = point(browser, float(call["start"] - zero) + share * float(call["duration"]),
                     call["depth"])
        return pixels(browser, x, y + 5, 60)

    assert len(set(colours("busy", 1, 0.5))) == 1
    kernel, gap = colours("[kernel]", 1, 0.5), colours("[gap: overflow]", 1, 0.5)
    assert len(set(kernel)) > 1 and all(max(pixel) - min(pixel) < 32 for pixel in kernel)
    assert any(red > green + 60 for red, green, _ in gap)
    # The third is the direct call, whose start fades in from the white behind it.
    early, late = colours("brief", 3, 0.05)[0], colours("brief", 3, 0.9)
    assert len(set(late)) == 1 and sum(early) > sum(late[0]) + 30


def test_search_steps_through_calls_and_arrows_through_the_tree(browser):
    browser.open(page("stepped"))
    browser("fill", "#search", "SERVE")
    served = calls("stepped", "serve")
    assert texts(browser, "#found") == ["40 found"]
    assert texts(browser, "#functions td:first-child") == ["serve"]
    for key, index in (("Enter", 0), ("Enter", 1), ("Shift+Enter", 0), ("Shift+Enter", 39)):
        press(browser, key)
        assert_shows(browser, served[index])
    assert texts(browser, "#found") == ["40 of 40"]

    press(browser, "Escape", "ArrowLeft")
    assert_shows(browser, served[38])
    for key, function in (("ArrowDown", "fib"), ("ArrowLeft", "count_to"), ("ArrowUp", "serve"),
                          ("ArrowUp", "work")):
        press(browser, key)
        assert details(browser)["function"] == function


@pytest.mark.parametrize("sample", ["timed", "probed"])
def test_the_table_is_the_report_and_sorts(browser, sample):
    browser.open(page(sample))
    assert sorted(table(browser)) == report(getattr(samples, sample)())
    for column, descending in (("Self", None), ("Calls", True), ("Calls", False), ("Total", True)):
        if descending is not None:
            browser("click", f"#functions th >> text='{column}'")
        values = [row[["Calls", "Self", "Total"].index(column) + 1] for row in table(browser)]
        assert values == sorted(values, reverse=descending is not False)


def test_a_function_leads_to_its_histogram_and_a_bar_to_a_call(browser):
    browser.open(page("stepped"))
    browser("click", "#functions td >> text='serve'")
    latency, = rows("latency", "serve", samples.stepped())
    shown = dict(zip(texts(browser, "#latency dt"), map(number, texts(browser, "#latency dd"))))
    assert shown == {key: latency[key] for key in ("min", "p50", "p90", "max")}
    assert texts(browser, "#latency .basis") == ["40 whole calls in the snapshots"]
    bars = browser("evaluate", "[...document.querySelectorAll('.bars button')].map(b => b.title)")
    assert sum(map(number, bars)) == 40

    served = sorted(calls("stepped", "serve"), key=lambda call: call["duration"])
    browser("click", ".bars button >> nth=-1")
    assert_shows(browser, served[-1])
    assert length_in_view(browser) < 1.2 * served[-1]["duration"]
    seen = set()
    browser("focus", ".bars button >> nth=0")
    for _ in range(int(number(bars[0]))):
        press(browser, "Enter")
        seen.add(selected_id(browser))
    assert seen == {call["id"] for call in served[:int(number(bars[0]))]}


def test_it_opens_on_what_led_to_an_entry_and_times_a_call_with_its_tail_calls(browser):
    browser.open(page("optimised"))
    entered, = calls("optimised", "exit")
    assert_shows(browser, entered)
    first = calls("optimised", "descend")[0]
    assert length_in_view(browser) > entered["start"] - first["start"]

    find(browser, "descend")
    assert_shows(browser, first)
    latency, = rows("latency", "descend", samples.optimised())
    assert number(details(browser)["With tail calls"]) == latency["max"] > first["duration"]
    assert number(texts(browser, "#latency dd")[-1]) == latency["max"]


def test_the_flame_graph_merges_calls_by_path(browser):
    browser.open(page("stepped", "--function", "serve"))
    press(browser, "3", "ArrowDown")
    total = sum(call["duration"] for call in calls("stepped", "serve"))
    assert texts(browser, "#table th")[2::2] == ["Self insn", "Total insn"]
    shown = details(browser)
    assert (shown["function"], shown["Calls"], number(shown["Total"])) == ("serve", "40", total)
    browser("mouse.click", *point(browser, total / 100, 1))
    shown, (restock,) = details(browser), calls("stepped", "restock")
    assert (shown["function"], number(shown["Total"])) == ("restock", restock["duration"])


def test_both_themes_fit_a_small_laptop_and_the_choice_lasts(browser):
    def brightness():
        return sum(pixels(browser, *point(browser, 10**9, 8), 1)[0])

    browser.open(page("scripted"), width=1024, height=600, theme="dark")
    assert brightness() < 150
    browser("click", "#theme")
    assert brightness() > 650
    browser.reload()
    assert brightness() > 650
    assert browser("evaluate", "(({scrollWidth, scrollHeight}) => [scrollWidth, scrollHeight])"
                               "(document.documentElement)") == [1024, 600]


def test_hostile_names_stay_text(browser):
    text = page("hostile").read_text("utf-8")
    assert "onerror" not in text and len(re.findall("</script", text)) == 2
    browser.open(page("hostile"))
    assert set(texts(browser, "#functions td:first-child")) >= set(samples.HOSTILE.values())
    for name in samples.HOSTILE.values():
        find(browser, name)
        assert details(browser)["function"] == name == texts(browser, "#latency h2")[0]
    assert details(browser)["Source"].startswith("script>\\x0a\\x1b\\xff:")
    press(browser, "2", "3")
    browser.wait_for_paint()
    assert texts(browser, "img") == []


def test_names_are_short_and_the_full_one_is_found_and_shown(browser, tmp_path):
    data = record(tmp_path / "shop.data", build("image/containers.cpp", "-Wl,-z,now"),
                  options=("--region", "work"))
    browser.open(export(data, tmp_path / "shop.html"))
    find(browser, "int shop::weigh<double>(")
    shown = details(browser)
    assert shown["function"] == "shop::weigh<double>"
    assert shown["Full name"].startswith("int shop::weigh<double>(std::vector<double, ")


def test_a_page_says_what_was_left_out(browser):
    browser.open(page("stepped", "--min-duration", "100insn"))
    assert "shorter than 100 insn are left out" in texts(browser, "#notice")[0]
    assert sorted(table(browser)) == report(samples.stepped())
    browser.visit(page("stepped", "--min-duration", "1000000000insn"))
    browser("waitForSelector", "text=nothing to show")


def test_a_call_that_the_trace_holds_in_part_keeps_its_length(browser, tmp_path):
    steps = record(tmp_path / "steps.data", build("report/story.c", "-O1", "-Wl,-z,now"),
                   options=("--region", "handle"))
    path = encode(steps, tmp_path / "ring.data", "--noretcomp", "--time-regions", "--ring", "2K",
                  "--psb", 512, "--overflow", "move_entry,4,1450")
    slow = rows("snapshots", path, "--sort", "duration")[0]
    browser.open(export(path, tmp_path / "ring.html"))
    assert browser("inputValue", "#snapshot") == str(slow["snapshot"])
    shown = details(browser)
    assert number(shown["Duration"]) < number(shown["Whole call"]) == slow["duration"]
    assert "spans a gap" in shown["Notes"] and shown["Instructions"].startswith("≥")
    assert "booked to no cause" in texts(browser, "#verdict-text")[0]
    assert "lower bounds" in texts(browser, "#notice")[0]
    assert any(row.startswith("move_entry≥") for row in texts(browser, "#functions tbody tr"))

    find(browser, "rebuild")
    press(browser, "2")
    assert "This call took at least " in texts(browser, "#answer p")[0]
