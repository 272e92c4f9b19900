"""What every format's reader hands over: columns that share one clock, read piece by piece."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rigwatch.core.errors import InputError, RigwatchError
from rigwatch.core.samples import Array

ROWS = 2**16
"""Samples in each piece of a column."""
LARGE = 2**22
"""A table with more values than this is not held in memory."""

Piece = tuple[list[Array], float]
"""Equally long parts of some columns, and the share of the table read so far."""


@dataclass(frozen=True)
class Column:
    """`holds` is "dates" where the reader turns dates or clock times into seconds."""

    name: str
    unit: str = ""
    holds: Literal["numbers", "dates", "other"] = "numbers"
    example: str = ""


@dataclass(frozen=True)
class Table:
    """`read(time, others)` takes column positions, and gives the time first unless it is None.

    A format that knows its own timing gives `rate` and `start`, or the position `time`.
    """

    columns: Sequence[Column]
    read: Callable[[int | None, Sequence[int]], Iterator[Piece]]
    large: bool = False
    length: int | None = None
    rate: float | None = None
    start: float | None = None
    time: int | None = None


@dataclass(frozen=True)
class Vector:
    """A column that is stored by itself. `pieces()` gives it `ROWS` values at a time."""

    column: Column
    length: int
    pieces: Callable[[], Iterator[NDArray[Any]]]


def vector(name: str, values: Any, unit: str = "") -> Vector:
    """A vector of anything with a length, a dtype and slices."""

    def pieces() -> Iterator[NDArray[Any]]:
        # Few slices, because each slice of a TDMS channel reads the whole chunk that it lies in.
        for first in range(0, len(values), 16 * ROWS):
            part = values[first : first + 16 * ROWS]
            yield from (part[at : at + ROWS] for at in range(0, len(part), ROWS))

    return Vector(Column(name, unit, holds(values.dtype)), len(values), pieces)


def holds(dtype: np.dtype[Any]) -> Literal["numbers", "dates", "other"]:
    """What an array of `dtype` holds."""
    return "numbers" if dtype.kind in "biuf" else "dates" if dtype.kind in "Mm" else "other"


def as_floats(values: NDArray[Any]) -> Array:
    """Numbers as they are, dates and durations in seconds, and NaN for whatever is not finite."""
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    if values.dtype.kind == "m":
        whole = values.astype("m8[s]")
        values = whole / np.timedelta64(1, "s") + (values - whole) / np.timedelta64(1, "s")
    floats = np.asarray(values, dtype=np.float64)
    return floats if np.isfinite(floats).all() else np.where(np.isinf(floats), np.nan, floats)


def table_of(
    vectors: Sequence[Vector],
    rate: float | None = None,
    start: float | None = None,
    time: int | None = None,
) -> Table:
    """Equally long vectors, side by side."""
    length = vectors[0].length

    def read(time: int | None, others: Sequence[int]) -> Iterator[Piece]:
        wanted = others if time is None else [time, *others]
        done = 0
        for parts in zip(*(vectors[at].pieces() for at in wanted), strict=True):
            done += len(parts[0])
            yield [as_floats(part) for part in parts], done / length

    columns = [each.column for each in vectors]
    return Table(columns, read, length * len(vectors) > LARGE, length, rate, start, time)


def library(module: str, package: str) -> ModuleType:
    """Import a reader of the `formats` extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise RigwatchError(
            f"reading this format needs {package}. Install it with `pip install {package}`, "
            'or every reader with `pip install ".[formats]"` in your clone of rigwatch'
        ) from None


def spectrum(evidence: str) -> InputError:
    """The refusal of a file whose axis is frequency."""
    return InputError(f"this is a spectrum ({evidence}), not a time history")
