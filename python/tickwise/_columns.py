"""Columns: the library's arrays, lent to Python, numpy and pandas without an object per row."""

from __future__ import annotations

import ctypes
import importlib
import itertools
import weakref
from typing import Any, Dict, Iterator, Sequence

from ._library import BOOLEAN, INTEGER, REGISTER, TEXT, TIME, ColumnStruct, decode, lib

SLICE = 4096  # values that iterating turns into objects at a time


class Storage:
    """Frees the library's columns once no buffer refers to them."""

    def __init__(self, pointer: int) -> None:
        self.pointer = pointer
        weakref.finalize(self, lib.tickwise_columns_free, pointer).atexit = False

    def lend(self, address: int, size: int, code: str) -> memoryview:
        # ctypes keeps each array type for a long time, so sizes are rounded up to a few.
        array: Any = (ctypes.c_char * (1 << size.bit_length())).from_address(address)
        array.storage = self
        return memoryview(array).cast("B")[:size].cast(code)


class Column(Sequence[Any]):
    """One field of many rows. Its items are the rows' attributes, None where they are unknown.

    It stays valid after the recording is closed."""

    values: memoryview
    """The numbers, with 0 or NaN for the unknown. For text, indexes into `texts`, or -1."""
    missing: memoryview | None
    """For integers, True where a value is unknown. None if all are known."""
    texts: list[str] | None
    """The distinct values of a text."""

    def __init__(self, storage: Storage, column: ColumnStruct) -> None:
        self._type = column.type
        code = {1: "b", 2: "h", 4: "i", 8: "q"}[column.width]
        code = {INTEGER: code, TEXT: code, TIME: "d", BOOLEAN: "?"}.get(column.type, code.upper())
        self.values = storage.lend(column.values, column.rows * column.width, code)
        self.missing = storage.lend(column.missing, column.rows, "?") if column.missing else None
        self.texts = None
        if column.type == TEXT:
            self.texts = [decode(text) for text in column.texts[:column.text_count]]
        self._by_index = [*(self.texts or ()), None]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            position = range(len(self))[index]
            return self[position:position + 1][0]
        values = self.values[index].tolist()
        if self._type == TEXT:
            return [self._by_index[value] for value in values]
        if self._type == TIME:
            return [value if value == value else None for value in values]
        if self.missing is None:
            return values
        return [None if missing else value for value, missing in zip(values, self.missing[index])]

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self[at:at + SLICE]
                                             for at in range(0, len(self), SLICE))

    def __repr__(self) -> str:
        return f"<Column of {len(self):,}: {repr(self[:5])[1:-1]}{', ...' * (len(self) > 5)}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """numpy has no missing integer. So counts with some become floats with NaN, as in
        `pandas.read_csv`, and an unknown address is 0. Texts are shared objects."""
        numpy = importlib.import_module("numpy")
        array = shared = numpy.asarray(self.values)
        if self._type == TEXT:
            array = numpy.array(self._by_index, dtype=object).take(array)
        elif self.missing is not None and self._type == INTEGER:
            array = numpy.where(numpy.asarray(self.missing), numpy.nan, array)
        elif self.missing is not None and self._type == REGISTER:
            array = numpy.array(self[:], dtype=object)
        if copy is False and array is not shared:
            raise ValueError("this column cannot become an array without a copy")
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def to_pandas(self) -> Any:
        """An array that shares this memory: categorical for text, and nullable where need be."""
        numpy, pandas = importlib.import_module("numpy"), importlib.import_module("pandas")
        array = numpy.asarray(self.values)
        if self.texts is None:
            return array if self.missing is None else pandas.arrays.IntegerArray(
                array, numpy.asarray(self.missing))
        if len(set(self.texts)) < len(self.texts):  # a byte that is not UTF-8, and its escape
            return pandas.Categorical(self.__array__())
        return pandas.Categorical.from_codes(array, self.texts)


class Columns(Dict[str, Column]):
    """A column for each field, by name. `pandas.DataFrame(columns)` takes it as it is."""

    def to_pandas(self) -> Any:
        """A DataFrame that shares this memory, so it is quicker to make and far smaller."""
        arrays = {name: column.to_pandas() for name, column in self.items()}
        return importlib.import_module("pandas").DataFrame(arrays, copy=False)


def take_columns(pointer: int) -> Columns:
    storage, columns = Storage(pointer), Columns()
    for index in itertools.count():
        if not (column := lib.tickwise_column_at(pointer, index)):
            break
        columns[decode(column.contents.name)] = Column(storage, column.contents)
    return columns
