"""What the tests of --summary share."""

from support import build, record, rows


def shop():
    return build("summary/shop.c", "-O2", "-pthread", "-Wl,-z,now")


def summarize(folder, *command, source="step", options=(), **run_options):
    return record(folder / "summary.data", *command, source=source,
                  options=["--summary", *options], **run_options)


def report(data, *options):
    return {row["function"]: row for row in rows("report", data, *options)}


def calls_in_orders(count):
    """The calls that so many of the shop's orders make, by its source."""
    return {"order": count, "price": 3 * count, "tax": count, "fib": 5 * count, "spin": count}


def calls_of(profile, names):
    return {name: profile[name]["calls"] for name in names}
