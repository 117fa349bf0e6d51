"""What the page shows besides calls: waits, faults, wakers, values, and trace that is missing."""

import re

import pytest

from encoder import encode
from export import samples
from export.samples import exact_rows, export
from page.driver import details, find, number, pixels, point, press, table, texts
from page.pages import assert_shows, report
from recording import kernel
from support import build, record, rows, tickwise


def test_waits_and_faults_are_those_of_calls(browser, tmp_path):
    data = encode(samples.stepped(), tmp_path / "waits.data", "--fault", "restock,30us",
                  "--off-cpu", "count_to,20us,33")
    calls = exact_rows("calls", data)
    browser.open(export(data, tmp_path / "waits.html"))
    find(browser, "restock")
    restock, = [call for call in calls if call["function"] == "restock"]
    shown = details(browser)
    assert number(shown["Page faults"]) == restock["page_faults"] == 1
    assert number(shown["Off CPU"]) == restock["off_cpu"] > 0
    assert "page fault" in texts(browser, "#legend li")
    assert texts(browser, "#table tr[aria-current] td")[-1] == "1"

    seen, wakers = set(), set()
    for function in ("[off-cpu]", "[kernel]"):
        press(browser, "Escape")
        browser("fill", "#search", function)
        for call in [call for call in calls if call["function"] == function][-8:][::-1]:
            press(browser, "Shift+Enter")
            shown = details(browser)
            assert int(shown["Call"]) == call["id"]
            assert shown["function"].split()[1:2] == [call["detail"]] * bool(call["detail"])
            seen.add(call["detail"])
            wakers.add(shown.get("Woken by"))
        press(browser, "Escape")
    assert seen >= {"blocked", "page-fault", "prctl"}
    assert {"not found", "not looked for"} & wakers


def test_a_wait_leads_to_its_waker_and_the_trigger_has_its_values(browser, tmp_path):
    if not re.search(r"^perf events +yes", tickwise("doctor").stdout, re.M):
        pytest.skip("perf events are not allowed here")
    options = "--no-tracepoints --trigger handle --slowest 1 --capture arg0 --capture arg1".split()
    data = record(tmp_path / "mutex.data", build("causes/planted.c", "-O2", "-pthread"), "mutex",
                  source="probe", options=options)
    browser.open(export(data, tmp_path / "mutex.html"))
    slow = rows("snapshots", data, "--sort", "duration")[0]
    assert details(browser)["Captured"] == slow["captured"].replace("|", ", ")
    latency = exact_rows("latency", "handle", data)[0]
    assert f"{latency['calls']} whole calls in the whole run" in texts(browser, ".basis")[0]
    assert number(browser("getAttribute", "#latency dd >> nth=1", "title")) == latency["p50"]

    press(browser, "ArrowDown", "ArrowDown")
    waker = rows("explain", "handle", data)[0]["waker_tid"]
    assert details(browser)["Woken by"] == f"likely thread {waker} (planted)"
    assert "likely woke" in texts(browser, "#legend li")
    browser("click", "text=Go to that thread")
    assert str(waker) in texts(browser, "#details dd")[-1]
    assert details(browser)["function"] in {"pthread_mutex_unlock", "[off-cpu] preempted"}


def test_a_ring_that_does_not_reach_back_is_not_taken_for_idle_time(browser, tmp_path):
    data = encode(samples.stepped(), tmp_path / "ring.data", "--noretcomp", "--ring", "1K", "--psb",
                  256, "--off-cpu", "serve,1us,40")
    browser.open(export(data, tmp_path / "ring.html"))
    assert re.match(r"These sums understate busy threads: \S+ \d+ is traced for only",
                    texts(browser, "#uneven")[0])
    assert sorted(table(browser)) == report(data)
    assert texts(browser, "#table th")[3] == "% CPU"
    name, _, _, share, _ = texts(browser, "#table tbody tr:last-child td")
    assert (name, share) == ("[off-cpu]", "–")

    calls = exact_rows("calls", data)
    first = [call for call in calls if call["tid"] == calls[0]["tid"]]
    zero, end = min(call["start"] for call in calls), max(call["end"] for call in calls)
    before, after = first[0]["start"] - zero, max(call["end"] for call in first) - zero
    missing = before / 2 if before else (after + end - zero) / 2
    assert len(set(pixels(browser, *point(browser, missing, 1), 12))) > 1


def test_an_inlined_call_has_a_mark_of_its_own(browser, tmp_path):
    data = record(tmp_path / "shop.data", build("export/shop.c", "-O3", "-pthread"),
                  options=["--region", "work"])
    browser.open(export(data, tmp_path / "shop.html", "--inline"))
    assert {"inlined", "trigger call"} <= set(texts(browser, "#legend li"))
    assert sorted(table(browser)) == report(data, "--inline")
    find(browser, "restock")
    assert details(browser)["Notes"] == "inlined"
    middle = number(details(browser)["Start"]) + number(details(browser)["Duration"]) / 2
    press(browser, "Escape")
    x, y = point(browser, middle, 2)
    (bar,), (body,) = pixels(browser, x, y - 8, 1), pixels(browser, x, y + 6, 1)
    assert sum(bar) < sum(body) - 150


def test_kernel_frames_are_told_from_the_programs(browser, tmp_path):
    trace = kernel.thread_trace(kernel.tsc(2000), kernel.ENTRY, kernel.tsc(3000),
                                kernel.tip("ext4_file_write_iter"), kernel.tsc(5000), kernel.TAKEN,
                                kernel.tsc(6000), kernel.EXIT, kernel.tsc(7000))
    data = kernel.save_folder(tmp_path / "perf.data", kernel.recording(trace))
    browser.open(export(data, tmp_path / "kernel.html"))
    assert sorted(table(browser)) == report(data)
    assert "kernel code" in texts(browser, "#legend li")
    calls = {call["function"]: call for call in exact_rows("calls", data)}
    find(browser, "ext4_file_write_iter")
    assert_shows(browser, calls["ext4_file_write_iter"])
    assert texts(browser, "#details p") == ["A function of the kernel, in [ext4]."]

    def chroma(call):
        middle = call["start"] + call["duration"] / 2 - calls["_start"]["start"]
        x, y = point(browser, middle, call["depth"])
        pixel, = pixels(browser, x, y + 6, 1)
        return max(pixel) - min(pixel)

    press(browser, "Escape", "0")
    assert 0 < chroma(calls["ext4_file_write_iter"]) < 25 < chroma(calls["_start"])
