"""Reads the recordings of tickwise.

    with tickwise.open("tickwise.data") as recording:
        for call in recording.calls(function="parse"):
            print(call.function, call.duration)
        frame = pandas.DataFrame(recording.calls().columns())

Rows have the fields and the values of the command line's CSV. Neither numpy nor pandas is needed.
"""

from ._columns import Column, Columns
from ._cursor import Rows
from ._handle import RecordingWarning
from ._library import Error, InvalidError, NotFoundError, UnavailableError
from ._library import lib as _lib
from ._recording import Recording, open
from ._rows import Branch, Call, Location, ReportRow, Row, Snapshot, Thread

__version__: str = _lib.tickwise_version().decode()
__all__ = ["Branch", "Call", "Column", "Columns", "Error", "InvalidError", "Location",
           "NotFoundError", "Recording", "RecordingWarning", "ReportRow", "Row", "Rows", "Snapshot",
           "Thread", "UnavailableError", "open"]
