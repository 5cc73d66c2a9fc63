"""The profile of `accelerate`, which lists the large calls to NumPy, and says what became of them."""

import dataclasses
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from stridekit._accelerate.offers import Tally

_NUMPY_FOLDER = os.path.dirname(np.__file__) + os.sep
_MOST_PRINTED_ROWS = 20
# The first argument of these calls is an array of which they may touch only a small part.
_PICKING_CALLS = frozenset({"x[key]", "x[key] = value", "x.take", "x.compress", "take_along_axis", "put_along_axis"})


@dataclasses.dataclass(frozen=True)
class ProfileRow:
    """The large calls of one function from one line of the program that have had the same outcome."""

    file: str
    line: int
    call: str
    count: int
    bytes: int  # Each call counts with its largest argument or its result.
    seconds: float
    taken: bool
    reason: str | None  # This says why the calls were left to NumPy. It is None if they were taken.


class Profile:
    """What ``with accelerate(profile=True)`` gives. Iterate over it for its rows, or print it for a table."""

    def __init__(self) -> None:
        self.tallies: dict[tuple[str, int, str, str | None], Tally] = {}

    @property
    def rows(self) -> list[ProfileRow]:
        """The rows so far, with the longest time first."""
        rows = [
            ProfileRow(file, line, call, tally.count, tally.bytes, tally.seconds, reason is None, reason)
            for (file, line, call, reason), tally in self.tallies.copy().items()
        ]
        return sorted(rows, key=lambda row: row.seconds, reverse=True)

    def __iter__(self) -> Iterator[ProfileRow]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.tallies)

    def __repr__(self) -> str:
        rows = self.rows
        if not rows:
            return "stridekit: there were no large calls to NumPy"
        table = [("line", "call", "count", "bytes", "seconds", "taken")]
        table += [_cells(row) for row in rows[:_MOST_PRINTED_ROWS]]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([f"{cell:{side}{width}}" for cell, side, width in zip(cells, "<<>>><", widths, strict=True)])
            for cells in table
        ]
        if rest := rows[_MOST_PRINTED_ROWS:]:
            lines.append(f"and {len(rest)} more rows, of {sum(row.seconds for row in rest):.4f} seconds in all")
        taken = sum(row.count for row in rows if row.taken)
        heading = f"stridekit took {taken} of {sum(row.count for row in rows)} large calls to NumPy"
        return "\n".join([heading, *map(str.rstrip, lines)])


def _cells(row: ProfileRow) -> tuple[str, str, str, str, str, str]:
    place = f"{os.path.basename(row.file)}:{row.line}"
    outcome = "yes" if row.taken else f"no: {row.reason}"
    return place, row.call, str(row.count), f"{row.bytes / 1e6:.1f} MB", f"{row.seconds:.4f}", outcome


def calling_line() -> tuple[str, int]:
    """Return the file and the line of the innermost Python code, outside NumPy, that has led to the present call."""
    frame: FrameType | None = sys._getframe().f_back
    while frame is not None and frame.f_code.co_filename.startswith(_NUMPY_FOLDER):
        frame = frame.f_back
    return ("<no Python code>", 0) if frame is None else (frame.f_code.co_filename, frame.f_lineno)


def bytes_in(call: str, arguments: list[Any]) -> int:
    """Return the bytes of the largest argument that a call works on. A list or a tuple counts with all its arrays."""
    counted = arguments[1:] if call in _PICKING_CALLS else arguments
    return max([sum([array.nbytes for array in _arrays_in(argument)]) for argument in counted], default=0)


def reason_for(arguments: list[Any]) -> str:
    """Say why an attempt has declined a call, if it has given no reason itself."""
    for array in [array for argument in arguments for array in _arrays_in(argument)]:
        if type(array) is not np.ndarray:
            return f"an array is a {type(array).__name__}"
        if array.dtype.kind not in "biufc":
            return f"an array has dtype {array.dtype.name}"
    return "these arguments are not covered"


def _arrays_in(argument: Any) -> list[np.ndarray]:
    items = argument if type(argument) in (list, tuple) else [argument]
    return [item for item in items if issubclass(type(item), np.ndarray)]
