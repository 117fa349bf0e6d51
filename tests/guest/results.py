"""Reads, on the host, the recordings that a job in the guest left."""

import os
from collections import Counter

from support import rows, run

NOT_IN_THE_PROGRAM = ("interrupt", "resume")


class Recording:
    def __init__(self, job, name="tickwise.data"):
        self.path = job.folder / name
        self.env = {**os.environ, "HOME": str(job.folder)}

    def rows(self, *arguments):
        return rows(*arguments, self.path, env=self.env)

    def perf(self, *arguments):
        return run("perf", *arguments, "-f", "-i", self.path, env=self.env).stdout

    def perf_branches(self):
        """Taken branches between two user addresses, as (tid, from, to). Errors fail the test."""
        text = self.perf("script", "--itrace=be", "-F", "tid,event,ip,addr")
        assert "error" not in text
        lines = [line.split() for line in text.splitlines() if "branches" in line]
        taken = [(int(line[0]), int(line[-3], 16), int(line[-1], 16)) for line in lines]
        return [branch for branch in taken if all(branch)]

    def taken_branches(self):
        return [(row["tid"], int(row["from"], 16), int(row["to"], 16))
                for row in self.rows("branches")
                if row["kind"] in ("call", "return", "jump", "taken")]

    def check_against_perf(self):
        """Each thread's branches are the same for both decoders, and nothing is missing."""
        info = self.rows("info")
        assert (info["errors"], info["gaps"], info["missing_images"]) == (0, 0, 0)
        ours, theirs = (sorted(branches, key=lambda branch: branch[0])
                        for branches in (self.taken_branches(), self.perf_branches()))
        assert ours and ours == theirs

    def calls(self, *options):
        return self.rows("calls", *options)


def flow(branches):
    return [(row["kind"], row["from"], row["to"]) for row in branches
            if row["kind"] not in NOT_IN_THE_PROGRAM]


def counts(calls):
    """How often each function was entered."""
    return Counter(row["function"] for row in calls if "cut-start" not in (row["flags"] or ""))


def triggers(calls):
    return [row for row in calls if "trigger" in (row["flags"] or "")]
