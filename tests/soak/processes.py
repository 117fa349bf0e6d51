"""The processes of a case. The soak test adopts orphans, so that it can wait for every one."""

import contextlib
import ctypes
import os
import signal
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
PATIENCE = 20  # seconds, for what should take a moment


class Failure(Exception):
    """The traced program, or tickwise, did what it must not."""


def adopt_orphans():
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def read_proc(path):
    try:
        return Path("/proc", path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def threads_of(pid):
    try:
        return [f"{pid}/task/{tid}" for tid in os.listdir(f"/proc/{pid}/task")]
    except (FileNotFoundError, ProcessLookupError):
        return []


def status_of(task):
    lines = (line.partition(":") for line in read_proc(f"{task}/status").splitlines())
    return {name: value.strip() for name, _, value in lines}


def is_traced(pid):
    return any(status_of(task).get("TracerPid", "0") != "0" for task in threads_of(pid))


def children_of(pid):
    return [int(child) for task in threads_of(pid)
            for child in read_proc(f"{task}/children").split()]


def describe_descendants(pid):
    """A line for each, with the state of its threads."""
    lines = []
    for child in children_of(pid):
        states = [f"{status_of(task).get('State', '?')[0]}:{read_proc(f'{task}/wchan')}"
                  for task in threads_of(child)]
        lines.append(f"{child} {status_of(child).get('Name')}: {' '.join(states)}")
        lines += describe_descendants(child)
    return lines


class Children:
    """Starts processes, and collects the exit status of these and of adopted ones."""

    def __init__(self):
        self.statuses = {}

    def start(self, command, environment, stdin, stdout, stderr):
        # In a session of its own, a stopped process gets no SIGHUP when its parent dies.
        return os.posix_spawn(
            command[0], [str(word) for word in command], environment, setsid=True,
            setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
            file_actions=[(os.POSIX_SPAWN_DUP2, file.fileno(), number)
                          for number, file in enumerate([stdin, stdout, stderr])])

    def reap(self):
        """Whether all have ended."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self.statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return True
        return False

    def send(self, pid, name):
        # Until it is reaped, the number cannot be another process's.
        if pid not in self.statuses:
            os.kill(pid, signal.Signals["SIG" + name])

    def wait_until(self, condition, complaint):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise Failure("\n".join([complaint, *describe_descendants(os.getpid())]))
            time.sleep(0.01)
            self.reap()

    def kill_all(self):
        while not self.reap():
            for child in children_of(os.getpid()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
            time.sleep(0.01)
