"""Carries out a plan, and compares what the program says with what it says untraced."""

import contextlib
import os
import re
import signal
import time

from soak.processes import Children, Failure, is_traced, status_of

PAUSE = 0.1
# A wait may outlast a plain sleep by this long, besides the time for which tickwise is stopped.
LATENESS = 0.3
EXIT_NEVER_HIT = 4


class Performance:
    """One run of the program, which lasts until `finish`."""

    def __init__(self, command, folder, stack):
        self.command = command
        self.folder = folder
        self.children = Children()
        self.environment = {name: os.environ[name] for name in os.environ if "SAN_OPTIONS" in name}
        self.environment["HOME"] = str(folder)
        self.stdout = stack.enter_context(open(folder / "stdout", "a"))
        self.stdout.truncate(0)
        self.stdin, self.input = map(stack.enter_context, map(open, os.pipe(), "rw"))
        stack.callback(self.children.kill_all)
        self.pid = self.parent = None

    def lines(self):
        return (self.folder / "stdout").read_text(errors="replace").splitlines()

    def start(self, prefix=(), stderr=None):
        """Returns the first process, which is the program's parent if there is a prefix."""
        self.parent = self.children.start([*prefix, *self.command], self.environment, self.stdin,
                                          self.stdout, stderr or self.stdout)
        self.children.wait_until(lambda: self.lines() or self.parent in self.children.statuses,
                                 "the program does not start")
        if not self.lines():
            raise Failure(f"no program; status {self.children.statuses[self.parent]}")
        self.pid = int(self.lines()[0].removeprefix("pid "))
        return self.parent

    def has_ended(self):
        return status_of(self.pid).get("State", "Z")[0] == "Z"

    def await_progress(self, complaint):
        def rounds():
            return sum(line.startswith("threads:") for line in self.lines())

        goal = rounds() + 2  # the first may have been nearly over
        self.children.wait_until(lambda: rounds() >= goal or self.has_ended(), complaint)

    def finish(self):
        """The exit status."""
        self.input.close()
        self.children.wait_until(self.has_ended, "the program does not end")
        self.children.wait_until(self.children.reap, "a process is left behind")
        return self.children.statuses.get(self.pid, self.children.statuses[self.parent])


class Tracer:
    """Plays the sessions of a plan against a performance."""

    def __init__(self, tickwise, performance):
        self.tickwise = tickwise
        self.performance = performance
        self.children = performance.children
        self.stopped_for = 0.0
        self.pid = None

    def start(self, session, log):
        program = self.performance
        command = [self.tickwise, session.verb, *session.options, "-o", program.folder / "data"]
        with open(log, "w") as notes, open(os.devnull) as nothing:
            if session.verb == "run":
                self.pid = program.start([*command, "--"], notes)
                return
            if not program.pid:
                program.start()
            time.sleep(session.start_delay)
            self.pid = self.children.start([*command, program.pid], program.environment, nothing,
                                           notes, notes)
        if session.settles:
            self.children.wait_until(
                lambda: "recording process" in log.read_text() or self.has_ended(),
                "attach does not start to record")

    def has_ended(self):
        return self.pid in self.children.statuses

    def act(self, action):
        if action == "snapshot":
            self.children.send(self.pid, "USR2")
            return
        began = time.monotonic()
        self.children.send(self.pid, "STOP")
        if action == "pause":
            time.sleep(PAUSE)
        else:
            self.performance.await_progress("the program is frozen while tickwise is stopped")
        self.children.send(self.pid, "CONT")
        self.stopped_for += time.monotonic() - began

    def end(self, session):
        for name in session.ending.split():
            self.children.send(self.pid, name)
            if name == "STOP":
                time.sleep(PAUSE)
                self.stopped_for += PAUSE
        if session.verb == "attach":
            self.children.wait_until(self.has_ended, "tickwise does not end")
        self.children.wait_until(lambda: not is_traced(self.performance.pid),
                                 "the program stays traced")

    def check_status(self, session, log):
        # Early in its start-up, any of our signals ends it.
        sent = ["KILL"] if session.settles else ["KILL", "INT", "TERM", "USR2"]
        fine = [None, 0, EXIT_NEVER_HIT, *(-signal.Signals["SIG" + name] for name in sent)]
        status = self.children.statuses.get(self.pid)
        if status not in fine and not self.performance.has_ended():
            raise Failure(f"tickwise {session.verb} ends with {status}\n{log.read_text().strip()}")

    def play(self, session, log):
        self.start(session, log)
        for delay, action in session.actions:
            time.sleep(delay)
            self.act(action)
        time.sleep(session.end_delay)
        self.end(session)
        self.check_status(session, log)


def sayings(performance):
    """Every round says the same, so order and repetition do not matter."""
    return {line for line in performance.lines() if not line.startswith(("pid ", "late "))}


def overdue(performance, allowed):
    late = (re.fullmatch(r"late (\d+) (\w+)", line) for line in performance.lines())
    return [f"{match[2]} outlasts its timeout by {match[1]} ms"
            for match in late if match and int(match[1]) > allowed * 1000]


def run_case(plan, program, tickwise, folder):
    """Returns what went wrong, as lines. `folder` is for scratch files."""
    command = [program, plan.seed % 2 ** 32, *plan.scenes]
    with contextlib.ExitStack() as stack:
        untraced = Performance(command, folder, stack)
        untraced.start()
        status, expected = untraced.finish(), sayings(untraced)
        if status:
            return [f"the test is at fault: untraced, the program ends with {status}", *expected]

    with contextlib.ExitStack() as stack:
        traced = Performance(command, folder, stack)
        tracer = Tracer(tickwise, traced)
        try:
            for number, session in enumerate(plan.sessions, 1):
                if not (traced.pid and traced.has_ended()):
                    tracer.play(session, folder / f"notes{number}")
            status = traced.finish()
            faults = [f"the program ends with {status}"] if status else [
                f"never says: {line}" for line in sorted(expected - sayings(traced))]
        except Failure as failure:
            faults = str(failure).splitlines()
        return [*(f"says: {line}" for line in sorted(sayings(traced) - expected)), *faults,
                *overdue(traced, LATENESS + tracer.stopped_for)]
