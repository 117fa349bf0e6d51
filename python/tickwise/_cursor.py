"""Reads the rows that a query selects, one by one or as columns."""

from __future__ import annotations

from typing import Iterator, TypeVar

from ._columns import Columns, take_columns
from ._handle import Handle
from ._library import QueryStruct, encode, lib, text_array
from ._rows import Row

RowT = TypeVar("RowT", bound=Row)
BATCH = 4096


class Rows(Iterator[RowT]):
    """An iterator over a table's rows, which are decoded as they are needed."""

    complete: bool | None
    """Whether the trace holds all that was selected; None until the last row has been read. If it
    does not, counts and sums over the rows are lower bounds, and a warning says why."""

    def __init__(self, recording: Handle, table: int, query: QueryStruct, row: type[RowT]) -> None:
        self._recording, self._table, self._query, self._row = recording, table, query, row
        self._batch: Iterator[tuple[object, ...]] = iter(())
        self._names: list[str] = []
        self._cursor: Handle | None = None  # that iterating reads
        self._ended = False
        self.complete = None
        # Opening one now reports a bad query where it was made.
        self._unread: Handle | None = self._open()

    def _open(self) -> Handle:
        try:
            pointer = self._recording.call(lib.tickwise_select, self._table, self._query)
            return Handle(pointer, lib.tickwise_cursor_close, self._recording)
        finally:
            self._recording.pass_on_warnings()

    def _fresh_cursor(self) -> Handle:
        cursor, self._unread = self._unread, None
        return cursor or self._open()

    def _read(self, cursor: Handle, fields: tuple[str, ...], count: int) -> Columns:
        names = text_array([encode(name) for name in fields]) if fields else None
        try:
            columns = take_columns(cursor.call(lib.tickwise_read_columns, names, count))
            if not count or len(next(iter(columns.values()))) < count:
                self.complete = lib.tickwise_is_complete(cursor.pointer)
                self._ended |= cursor is self._cursor
                cursor.close()
            return columns
        finally:
            self._recording.pass_on_warnings()

    def __next__(self) -> RowT:
        self._recording.check()
        with self._recording.lock:
            while (values := next(self._batch, None)) is None:
                if self._ended:
                    raise StopIteration
                self._cursor = self._cursor or self._fresh_cursor()
                columns = self._read(self._cursor, (), BATCH)
                self._names = list(columns)
                self._batch = zip(*(column[:] for column in columns.values()))
            return self._row(zip(self._names, values))

    def columns(self, *fields: str) -> Columns:
        """All the rows, however many were iterated over, as a column for each field.

        Naming only the fields that are needed saves time and memory."""
        self._recording.check()
        with self._recording.lock:
            return self._read(self._fresh_cursor(), fields, 0)
