"""The declarations of tickwise/reader.h, and calls that turn its errors into exceptions."""

from __future__ import annotations

import ctypes
from ctypes import (POINTER, c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64,
                    c_void_p)
from pathlib import Path
from typing import Any

TIME_SCALE = 1000
UNKNOWN = -1
INVALID, NO_MEMORY, SYSTEM, BAD_INPUT, LIMIT, NOT_FOUND, UNAVAILABLE = range(1, 8)
THREADS, SNAPSHOTS, CALLS, BRANCHES, REPORT = range(5)
INTEGER, ID, ADDRESS, REGISTER, BOOLEAN, TIME, TEXT = range(7)
TRIGGER_CALLS, SLOWEST_CALL = -1, -2


class Error(Exception):
    """Any failure of the library. `cause` says what happened, and `remedy` what to do about it."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


class InvalidError(Error, ValueError):
    """An argument makes no sense, or the recording is closed."""


class NotFoundError(Error, LookupError):
    """There is no such file, function, thread, snapshot, call or field."""


class UnavailableError(Error):
    """This recording cannot give it, as one by probes cannot give branches."""


class ErrorStruct(ctypes.Structure):
    _fields_ = [("code", c_uint32), ("cause", c_char * 768), ("remedy", c_char * 768)]


class OptionsStruct(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("images", POINTER(c_char_p)), ("jobs", c_uint32),
                ("debuginfod", c_uint32)]


class InfoStruct(ctypes.Structure):
    _fields_ = [("source", c_char_p), ("unit", c_char_p), ("clock", c_char_p),
                ("command", c_char_p), ("events", POINTER(c_char_p)), ("has_branches", c_uint32),
                ("has_summary", c_uint32)]


class QueryStruct(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("snapshot", c_uint64), ("thread", c_char_p), ("from", c_int64),
                ("until", c_int64), ("function", c_char_p), ("call", c_int64),
                ("min_duration", c_int64), ("levels", c_uint64), ("limit", c_uint64),
                ("sort", c_char_p), ("by", c_char_p), ("inlined", c_uint32), ("lines", c_uint32)]


class ColumnStruct(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("type", c_uint32), ("width", c_uint32), ("rows", c_size_t),
                ("values", c_void_p), ("missing", c_void_p), ("texts", POINTER(c_char_p)),
                ("text_count", c_size_t)]


class LocationStruct(ctypes.Structure):
    _fields_ = [("image", c_char_p), ("address", c_uint64), ("function", c_char_p),
                ("offset", c_uint64), ("inlined", c_char_p), ("file", c_char_p), ("line", c_int64)]


def load() -> ctypes.CDLL:
    # The library that was installed with this package lies beside it, or a link to it does.
    beside = Path(__file__).with_name("libtickwise.so.1")
    library = ctypes.CDLL(str(beside) if beside.exists() else beside.name)
    error, location = POINTER(ErrorStruct), POINTER(LocationStruct)
    prototypes: dict[str, list[Any]] = {
        "version": [c_char_p],
        "open": [c_void_p, c_char_p, POINTER(OptionsStruct), error],
        "close": [None, c_void_p],
        "describe": [c_bool, c_void_p, POINTER(InfoStruct), c_size_t, error],
        "next_warning": [c_char_p, c_void_p],
        "parse_time": [c_bool, c_void_p, c_char_p, POINTER(c_int64), error],
        "select": [c_void_p, c_void_p, c_int, POINTER(QueryStruct), error],
        "cursor_close": [None, c_void_p],
        "is_complete": [c_bool, c_void_p],
        "read_columns": [c_void_p, c_void_p, POINTER(c_char_p), c_size_t, error],
        "column_at": [POINTER(ColumnStruct), c_void_p, c_size_t],
        "columns_free": [None, c_void_p],
        "locate": [c_bool, c_void_p, c_uint32, c_int64, c_uint64, location, c_size_t, error],
        "locate_in_image": [c_bool, c_void_p, c_char_p, c_uint64, location, c_size_t, error],
    }
    for name, (result, *arguments) in prototypes.items():
        function = getattr(library, f"tickwise_{name}")
        function.restype, function.argtypes = result, arguments
    return library


lib = load()


def checked(function: Any, *arguments: Any) -> Any:
    """Calls a function whose last parameter is an error."""
    error = ErrorStruct()
    result = function(*arguments, error)
    if result:
        return result
    if error.code == NO_MEMORY:
        raise MemoryError(decode(error.cause))
    kinds = {INVALID: InvalidError, NOT_FOUND: NotFoundError, UNAVAILABLE: UnavailableError}
    raise kinds.get(error.code, Error)(decode(error.cause), decode(error.remedy))


def decode(text: bytes) -> str:
    """As in JSON, a byte that is not UTF-8 becomes \\xNN."""
    return text.decode("utf-8", "backslashreplace")


def decode_optional(text: bytes | None) -> str | None:
    return None if text is None else decode(text)


def encode(text: str | bytes) -> bytes:
    encoded = text if isinstance(text, bytes) else text.encode("utf-8", "surrogateescape")
    if b"\0" in encoded:
        raise InvalidError(f"{text!r} holds a null character")
    return encoded


def text_array(texts: list[bytes]) -> ctypes.Array[c_char_p]:
    return (c_char_p * (len(texts) + 1))(*texts)


def in_range(name: str, value: int, least: int, bits: int = 63) -> int:
    """ctypes would let a number that does not fit wrap around."""
    if not least <= value < 1 << bits:
        raise InvalidError(f"`{name}` cannot be {value}", f"give {least} to {(1 << bits) - 1}")
    return value
