"""Owns the library's recording and cursors, so that no misuse can reach freed memory."""

from __future__ import annotations

import os
import sys
import threading
import warnings
import weakref
from typing import Any

from ._library import InvalidError, checked, decode, lib


class RecordingWarning(UserWarning):
    """What the command line warns of, as that counts are lower bounds."""


def warn(text: str) -> None:
    """Attributes the warning to the nearest caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, RecordingWarning, stacklevel=level)


class Handle:
    """A pointer that is closed on request, with its parent, or when it is collected."""

    def __init__(self, pointer: int, close: Any, parent: Handle | None = None) -> None:
        self.pointer, self.parent, self.pid = pointer, parent, os.getpid()
        # ctypes lets other threads run, and a recording and its cursors serve one at a time.
        self.lock: threading.RLock = parent.lock if parent else threading.RLock()
        self.children: weakref.WeakSet[Handle] = weakref.WeakSet()
        self.finalizer = weakref.finalize(self, self.release, pointer, close, self.lock, self.pid)
        self.finalizer.atexit = False
        if parent:
            parent.children.add(self)

    @staticmethod
    def release(pointer: int, close: Any, lock: threading.RLock, pid: int) -> None:
        # A forked child lacks the decoding threads that closing would wait for.
        if pid == os.getpid():
            with lock:
                close(pointer)

    def close(self) -> None:
        if self.pid == os.getpid():
            with self.lock:
                for child in list(self.children):
                    child.close()
                self.finalizer()

    def check(self) -> None:
        if self.pid != os.getpid():
            raise InvalidError("the recording was opened by another process", "open it again")
        if not self.finalizer.alive:
            raise InvalidError("the recording is closed")

    def call(self, function: Any, *arguments: Any) -> Any:
        """Calls a function whose first parameter is this handle, and whose last is an error."""
        self.check()  # before the lock too, which a fork may have left held
        with self.lock:
            self.check()
            return checked(function, self.pointer, *arguments)

    def pass_on_warnings(self) -> None:
        """Call it on a recording once results have an owner, since a warning may be raised."""
        with self.lock:
            while self.finalizer.alive and (text := lib.tickwise_next_warning(self.pointer)):
                warn(decode(text))
