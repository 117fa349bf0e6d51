"""What the flow delivers for a recording, as the `dump` program prints it."""

from collections import namedtuple

from support import BUILD, run

Branch = namedtuple("Branch", "kind source target instructions time min max flags len gap")
INDIRECT, STAMPED = 1, 2
BAD_TRACE = 6
PROGRAMS = BUILD / "tests" / "flow"


def dump(recording, engine="fast", detail="branches", jobs=1):
    """The lines, and the share of the trace that the fast engine left to libipt."""
    lines = run(PROGRAMS / "dump", recording, engine, detail, jobs).stdout.splitlines()
    shares = [[int(word) for word in line.split()[1:]]
              for line in lines if line.startswith("handed-over")]
    handed_over, total = map(sum, zip([0, 0], *shares))
    return [line for line in lines if not line.startswith("handed-over")], handed_over / total


def parse(lines):
    return [Branch(kind, *map(int, numbers))
            for kind, *numbers in map(str.split, lines) if kind != "totals"]


def agreed_branches(recording):
    """The branches, once it is shown that engines and jobs agree and libipt is hardly needed."""
    for detail in ("calls", "branches"):
        lines, handed_over = dump(recording, "fast", detail)
        assert lines == dump(recording, "libipt", detail, 2)[0]
        assert handed_over < 0.01
    return parse(lines)
