"""Timed PT recordings for tests: `build/tests/encoder/encode --help` lists the options."""

import csv
from decimal import Decimal

from support import BUILD, rows, run

ENCODE = BUILD / "tests" / "encoder" / "encode"


def encode(recording, output, *options):
    """Plays a `step` recording again against a simulated clock, into `output`, and returns that."""
    run(ENCODE, *options, recording, output)
    return output


def true_branches(truth, output):
    """The rows that `--truth` wrote, with `time` counted as `tickwise branches` counts it."""
    origin = Decimal(rows("info", output)["time_origin"])
    with open(truth, newline="") as file:
        return [{**row, "time": float(Decimal(row["time"]) - origin)}
                for row in csv.DictReader(file)]
