"""Operates the page as a user does, and reads back what a user would see."""

from decimal import Decimal

# The chart's layout, in pixels: above the first row, of each row, and between two lanes' rows.
TOP, ROW, LANE_SPACING = 44, 18, 30
RULER = 22


def number(text):
    """Reads "1,234.5 ns", or a lower bound."""
    return Decimal(text.split()[0].lstrip("≥").replace(",", ""))


def texts(browser, selector):
    return browser("evaluate", f"[...document.querySelectorAll({selector!r})]"
                               ".map(each => each.textContent)")


def details(browser):
    """The details panel by term, with its heading as "function"."""
    return browser("evaluate", """({
        function: document.querySelector('#details h2').textContent,
        ...Object.fromEntries([...document.querySelectorAll('#details [data-term]')]
            .map(each => [each.dataset.term, each.textContent]))})""")


def selected_id(browser):
    return int(details(browser)["Call"])


def status(browser):
    """The note over the chart, without its button."""
    browser.wait_for_paint()
    return "".join(texts(browser, "#status:not([hidden]) span"))


def measured(browser):
    return number(status(browser).removeprefix("Measured "))


def table(browser):
    """The name, calls, self time and total of each function that is listed."""
    cells = browser("evaluate", """[...document.querySelectorAll('#table tbody tr')].map(
        ({cells: [name, calls, self, , total]}) =>
            [name.textContent, calls.textContent, self.title, total.title])""")
    return [(name, *map(number, values)) for name, *values in cells]


def focused(browser):
    """The id of the element that has the keyboard, or else its title or its text."""
    return browser("evaluate", "(({id, title, textContent}) => id || title || textContent)"
                               "(document.activeElement)")


def in_view(browser):
    """The times at the chart's left and right edges, from the snapshot's start."""
    browser.wait_for_paint()
    view = browser("evaluate", "({...document.getElementById('range').dataset})")
    return float(view["from"]) / 1000, (float(view["from"]) + float(view["length"])) / 1000


def length_in_view(browser):
    left, right = in_view(browser)
    return right - left


def chart_box(browser):
    return browser("evaluate", "document.getElementById('chart').getBoundingClientRect().toJSON()")


def point(browser, time, depth):
    """Where in the window a time lies, in a row of the first lane."""
    (left, right), box = in_view(browser), chart_box(browser)
    assert left <= time <= right
    return (box["x"] + (float(time) - left) / (right - left) * box["width"],
            box["y"] + TOP + (depth + 0.5) * ROW)


def drag(browser, start, end):
    browser("mouse.move", *start)
    browser("mouse.down")
    browser("mouse.move", *end, {"steps": 2})
    browser("mouse.up")
    browser.wait_for_paint()


def press(browser, *keys):
    for key in keys:
        browser("keyboard.press", key)


def find(browser, text, steps=1):
    """Searches, goes to a call that was found, and clears the search."""
    browser("fill", "#search", text)
    press(browser, *["Enter"] * steps, "Escape")


def pixels(browser, x, y, count):
    """The colours of a run of the chart's pixels, from a point in the window."""
    browser.wait_for_paint()
    box = chart_box(browser)
    data = browser("evaluate", f"""[...document.getElementById('chart').getContext('2d')
        .getImageData({round(x - box['x'])}, {round(y - box['y'])}, {count}, 1).data]""")
    return [tuple(data[at:at + 3]) for at in range(0, len(data), 4)]
