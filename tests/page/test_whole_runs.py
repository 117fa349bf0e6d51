"""Pages of more than a timeline can hold: summaries, and millions of calls."""

from export import samples
from export.samples import exact_rows, export
from page.driver import details, number, press, status, table, texts
from page.pages import report
from support import record, tickwise


def percentiles(browser):
    return browser("evaluate", """Object.fromEntries([...document.querySelectorAll('#latency dd')]
        .map(each => [each.previousSibling.textContent, each.title]))""")


def assert_histogram_is_latency(browser, *arguments):
    latency, shown = exact_rows("latency", *arguments)[0], percentiles(browser)
    assert {name: number(value) for name, value in shown.items()} == {
        name: latency[name] for name in shown} and len(shown) >= 4
    assert number(texts(browser, ".basis")[0]) == latency["calls"]


def test_a_summary_has_a_table_histograms_and_a_flame_graph(browser, tmp_path):
    data = record(tmp_path / "sum.data", samples.shop_program(),
                  options=["--summary", "--region", "work"])
    browser.open(export(data, tmp_path / "sum.html"))
    assert texts(browser, "[role=tab]:not([hidden])") == ["Flame graph"]
    assert sorted(table(browser)) == report(data)
    browser("click", "#table td >> text='serve'")
    assert_histogram_is_latency(browser, "serve", data)
    browser("click", ".bars button")
    assert status(browser) == "The timeline holds none of the calls of that bar."

    browser("focus", "#chart")
    press(browser, "ArrowDown", "ArrowDown")
    serve, = [row for row in report(data) if row[0] == "serve"]
    shown = details(browser)
    assert (shown["function"], *(number(shown[key]) for key in ("Calls", "Self", "Total"))) == serve
    press(browser, "1", "2", "]", "t", "Enter", "j", "k")
    browser.reload()
    assert details(browser) == shown


def test_snapshots_beside_a_summary_have_their_own_sums(browser, tmp_path):
    data = record(tmp_path / "both.data", samples.shop_program(),
                  options=["--summary", "--trigger", "restock"])
    browser.open(export(data, tmp_path / "both.html"))
    assert details(browser)["function"] == "restock"
    assert sorted(table(browser)) == report(data)
    browser("selectOption", "#sums", "The snapshots")
    browser.reload()
    assert sorted(table(browser)) == report(data, "--snapshot", "1") != report(data)


def test_over_four_million_spans_are_merged_and_the_figures_stay_exact(browser, tmp_path):
    data = samples.many_calls(4_000_001)
    said = tickwise("export", "-o", tmp_path / "many.html", data).stderr
    browser.open(tmp_path / "many.html")
    notice, = texts(browser, "#notice")
    assert "the timeline merges calls shorter than" in notice and notice in said
    assert sorted(table(browser)) == report(data)

    press(browser, "ArrowDown", "ArrowDown", "ArrowRight")
    shown = details(browser)
    assert shown["function"] == f"{shown['Spans']} spans merged"
    listed = exact_rows("calls", data, *shown["To see them"].split())
    start = number(shown["From origin"])
    inside = [call["duration"] for call in listed if call["function"] == "brief"
              and start <= call["start"] < start + number(shown["Duration"])]
    assert (len(inside), sum(inside)) == (number(shown["Spans"]), number(shown["In the calls"]))
