"""What the tests of the probe source share."""

from collections import Counter

from support import build, record, rows, run

EVERYWHERE = ("--only", "*")


def probe(folder, *command, options=(), **run_options):
    run_options.setdefault("status", None)
    return record(folder / "probe.data", *command, source="probe", options=options, **run_options)


def fixture(name, *flags, **options):
    return build(f"probe/{name}", "-O2", "-pthread", *flags, **options)


def flags(call):
    return set(filter(None, (call["flags"] or "").split("|")))


def calls_of(recording, *options):
    """Without the time outside user code, which depends on the machine's load and privileges."""
    return [call for call in rows("calls", recording, *options)
            if call["function"] not in ("[kernel]", "[off-cpu]", "[held by tickwise]")]


def tree(calls):
    """Each call as "name flag ...", indented by its depth below the first."""
    return ["  " * (call["depth"] - calls[0]["depth"])
            + " ".join([call["function"], *sorted(flags(call))]) for call in calls]


def counts(recording, *options):
    total = Counter()
    for row in rows("report", recording, *options):
        total[row["function"]] += row["calls"]
    return total


def behaviour(*command, **options):
    done = run(*command, status=None, **options)
    return done.returncode, done.stdout
