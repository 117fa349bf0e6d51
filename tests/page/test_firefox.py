"""A smoke test in Firefox. The other tests use Chromium."""

from export import samples
from page.driver import details, pixels, point, press, table, texts
from page.firefox import firefox
from page.pages import assert_shows, page, report, start_of, triggers
from support import require


def test_the_page_draws_and_answers_keys(tmp_path):
    with firefox(require("firefox-esr"), tmp_path) as browser:
        browser.open(page("triggered"))
        slow = triggers()[2]
        assert_shows(browser, slow)
        assert sorted(table(browser)) == report(samples.triggered())
        middle = slow["start"] + slow["duration"] // 2 - start_of("triggered", 3)
        (red, green, blue), = pixels(browser, *point(browser, middle, slow["depth"]), 1)
        assert max(red, green, blue) - min(red, green, blue) > 20

        press(browser, "2")
        assert "restock" in texts(browser, "#answer li")[0]
        press(browser, "3", "ArrowDown")
        assert "Total" in details(browser)
        assert texts(browser, "#notice:not([hidden])") == []
