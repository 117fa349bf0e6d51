"""An open recording, and the queries that it answers."""

from __future__ import annotations

import ctypes
import itertools
import math
import os
from typing import Any, Iterable, Literal, Union

from . import _library as c
from ._cursor import Rows, RowT
from ._handle import Handle
from ._library import InvalidError, decode, decode_optional, encode, in_range, lib
from ._rows import Branch, Call, Location, ReportRow, Snapshot, Thread

Path = Union[str, bytes, "os.PathLike[str]"]
Time = Union[float, str]  # a number of the recording's unit, or text such as "50us" or "500insn"
CallChoice = Union[int, Literal["trigger", "slowest"]]


class Recording:
    """A recording or a bundle. Close it, or use it in a `with` statement.

    The keywords of its tables are the options of the commands with the same names. Threads may
    share it, and then take turns."""

    source: str
    """One of "pt", "probe" and "step"."""
    unit: str
    """Of all times: "ns", or "instructions" where there is no real clock."""
    clock: str
    command: str | None
    events: list[str]
    """The sampled perf events, each of which is a field of calls and of the report."""
    has_branches: bool
    has_summary: bool

    def __init__(self, path: Path = "tickwise.data", *, images: Path | Iterable[Path] = (),
                 jobs: int | None = None, debuginfod: bool = False) -> None:
        paths = [images] if isinstance(images, (str, bytes, os.PathLike)) else images
        options = c.OptionsStruct(ctypes.sizeof(c.OptionsStruct),
                                  c.text_array([encode(os.fsencode(each)) for each in paths]),
                                  0 if jobs is None else in_range("jobs", jobs, 1, 32), debuginfod)
        self._handle = Handle(c.checked(lib.tickwise_open, encode(os.fsencode(path)), options),
                              lib.tickwise_close)
        info = c.InfoStruct()
        self._handle.call(lib.tickwise_describe, info, ctypes.sizeof(info))
        self.source, self.unit, self.clock = map(decode, (info.source, info.unit, info.clock))
        self.command = decode_optional(info.command)
        self.events = [decode(name) for name in itertools.takewhile(bool, info.events)]
        self.has_branches, self.has_summary = bool(info.has_branches), bool(info.has_summary)
        self._handle.pass_on_warnings()

    def close(self) -> None:
        """Ends its iterators too. Rows and columns that were read stay valid."""
        self._handle.close()

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def threads(self, *, thread: int | str | None = None) -> Rows[Thread]:
        return self._select(c.THREADS, Thread, locals())

    def snapshots(self, *, snapshot: int | None = None, thread: int | str | None = None,
                  min_duration: Time | None = None,
                  sort: Literal["snapshot", "duration", "history"] = "snapshot",
                  limit: int | None = None) -> Rows[Snapshot]:
        return self._select(c.SNAPSHOTS, Snapshot, locals())

    def calls(self, *, snapshot: int | None = None, thread: int | str | None = None,
              from_: Time | None = None, until: Time | None = None, function: str | None = None,
              call: CallChoice | None = None, inline: bool = False, max_depth: int | None = None,
              min_duration: Time | None = None,
              sort: Literal["start", "duration", "self", "instructions"] = "start",
              limit: int | None = None) -> Rows[Call]:
        """`function` and `call` select those calls with their callees, unless `max_depth` is 0."""
        return self._select(c.CALLS, Call, locals())

    def branches(self, *, snapshot: int | None = None, thread: int | str | None = None,
                 from_: Time | None = None, until: Time | None = None, function: str | None = None,
                 call: CallChoice | None = None, inline: bool = False, lines: bool = False,
                 limit: int | None = None) -> Rows[Branch]:
        return self._select(c.BRANCHES, Branch, locals())

    def report(self, *, snapshot: int | None = None, thread: int | str | None = None,
               from_: Time | None = None, until: Time | None = None, function: str | None = None,
               call: CallChoice | None = None, inline: bool = False,
               by: Literal["function", "image", "file", "thread"] = "function",
               min_duration: Time | None = None,
               sort: Literal["self", "total", "calls", "instructions", "function"] = "self",
               limit: int | None = None) -> Rows[ReportRow]:
        return self._select(c.REPORT, ReportRow, locals())

    def locate(self, address: int, *, tid: int, time: Time) -> Location:
        """Looks up a run-time address, such as a branch's, in a thread's code at a time."""
        return self._locate(lib.tickwise_locate, in_range("tid", tid, 0, 32),
                            self._time("time", time), in_range("address", address, 0, 64))

    def locate_in_image(self, image: str, address: int) -> Location:
        """Looks up an address in an image, such as a call's."""
        return self._locate(lib.tickwise_locate_in_image, encode(image),
                            in_range("address", address, 0, 64))

    def _locate(self, function: Any, *arguments: Any) -> Location:
        found = c.LocationStruct()
        self._handle.check()
        with self._handle.lock:  # its texts last only while the recording is open
            self._handle.call(function, *arguments, found, ctypes.sizeof(found))
            self._handle.pass_on_warnings()
            self._handle.check()
            return Location(decode(found.image), found.address, decode_optional(found.function),
                            found.offset, decode_optional(found.inlined),
                            decode_optional(found.file),
                            None if found.line == c.UNKNOWN else found.line)

    def _time(self, name: str, time: Time) -> int:
        if isinstance(time, str):
            parsed = ctypes.c_int64()
            self._handle.call(lib.tickwise_parse_time, encode(time), parsed)
            return parsed.value
        if not math.isfinite(time):
            raise InvalidError(f"`{name}` cannot be {time}")
        return in_range(name, round(time * c.TIME_SCALE), 0)

    def _query_field(self, name: str, value: Any) -> tuple[str, int | bytes]:
        if name in ("from_", "until", "min_duration"):
            time = self._time(name, value)
            if name == "until" and not time:
                raise InvalidError("`until` must be later than the start of the snapshot")
            return name.rstrip("_"), time
        if name in ("thread", "function", "sort", "by"):
            return name, encode(str(value))
        if name in ("inline", "lines"):
            return {"inline": "inlined"}.get(name, name), bool(value)
        if name == "max_depth":
            return "levels", in_range(name, value, 0) + 1
        if name == "call" and isinstance(value, str):
            if value not in ("trigger", "slowest"):
                raise InvalidError(f"{value!r} names no call", "give an id, 'trigger' or 'slowest'")
            return name, c.TRIGGER_CALLS if value == "trigger" else c.SLOWEST_CALL
        return name, in_range(name, value, 1)

    def _select(self, table: int, row: type[RowT], keywords: dict[str, Any]) -> Rows[RowT]:
        query = c.QueryStruct(ctypes.sizeof(c.QueryStruct))
        for name, value in keywords.items():
            if name != "self" and value is not None:
                setattr(query, *self._query_field(name, value))
        return Rows(self._handle, table, query, row)


def open(path: Path = "tickwise.data", *, images: Path | Iterable[Path] = (),
         jobs: int | None = None, debuginfod: bool = False) -> Recording:
    """Opens a recording made by tickwise or by perf, or a bundle.

    `images` are more ELF files, folders or perf archives in which to seek images. `jobs` is the
    number of decoding threads, by default one per CPU. `debuginfod` fetches what is missing from
    the servers in DEBUGINFOD_URLS."""
    return Recording(path, images=images, jobs=jobs, debuginfod=debuginfod)
