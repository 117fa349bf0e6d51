"""The kinds of rows. Times are in the recording's unit, and None stands for an empty CSV field."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple


class Row:
    """Its attributes are the CSV fields. `vars(row)` has them all, in order, and `row[name]` also
    gives those that are no identifiers, such as the event `cache-misses`."""

    def __init__(self, fields: Iterable[tuple[str, Any]]) -> None:
        self.__dict__ = dict(fields)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class Thread(Row):
    pid: int
    tid: int
    thread: str
    traced: bool


class Snapshot(Row):
    snapshot: int
    reason: str
    pid: int | None
    tid: int | None
    wall_time: str | None
    duration: float | None
    history: float | None
    unit: str
    arg0: int | None
    arg1: int | None
    function: str | None
    arg2: int | None
    arg3: int | None
    arg4: int | None
    arg5: int | None
    ret: int | None
    captured: str | None


class Call(Row):
    """With `cut-start` or `cut-end` among its flags, its duration is a lower bound."""

    id: int
    snapshot: int
    pid: int
    tid: int
    thread: str
    depth: int
    function: str
    image: str | None
    address: int | None
    start: float
    end: float
    duration: float
    duration_min: float
    duration_max: float
    unit: str
    instructions: int | None
    flags: str
    off_cpu: float | None
    page_faults: int | None
    detail: str | None


class Branch(Row):
    """It has files and lines only if they were asked for."""

    snapshot: int
    tid: int
    time: float
    time_min: float
    time_max: float
    unit: str
    kind: str
    to: int | None
    from_symbol: str | None
    to_symbol: str | None
    from_file: str | None
    from_line: int | None
    to_file: str | None
    to_line: int | None

    @property
    def from_(self) -> int | None:
        """The field `from`, which is a keyword."""
        address: int | None = self["from"]
        return address


class ReportRow(Row):
    """Of the fields before `calls`, it has those that identify a row of its grouping."""

    function: str
    image: str | None
    address: int | None
    file: str
    thread: str
    pid: int
    tid: int
    calls: int
    self: float
    total: float
    unit: str
    instructions: int | None
    partial: bool
    off_cpu: float | None
    page_faults: int | None


class Location(NamedTuple):
    """What is at an address. `inlined` and the line are the innermost ones."""

    image: str
    address: int
    function: str | None
    offset: int
    inlined: str | None
    file: str | None
    line: int | None
