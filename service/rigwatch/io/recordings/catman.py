"""Reading of HBM catman's binary recordings.

The one library for them, APReader, needs OpenCV and asks questions at the terminal. The layout
here is the one that it reads: a header, a header for each channel, then each channel's values.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array
from rigwatch.io.recordings.headings import TIME_UNITS, normalize
from rigwatch.io.recordings.stated_timing import rate_from_period
from rigwatch.io.recordings.table import (
    CHUNK_ROWS,
    ArrayBackedColumn,
    ColumnHeading,
    RecordingTable,
    table_from_columns,
)

_FILE_IDS = range(5010, 5100)
_EXTENDED_HEADER_SIZE, _STORAGE_AT = 148, 140
_STORAGE = {0: "<f8", 1: "<f4", 2: "<u2"}
_OVERFLOW = -1e6


class _CatmanChannel(NamedTuple):
    column: ColumnHeading
    length: int
    period_ms: float
    dtype: np.dtype[Any]


def is_catman(path: Path) -> bool:
    """Whether the file begins as catman's do. Their extension, .bin, says nothing."""
    with path.open("rb") as file:
        return int.from_bytes(file.read(2), "little") in _FILE_IDS


def read_catman(path: Path, stack: ExitStack) -> list[RecordingTable]:
    """A table for each set of channels with the same length and sample rate."""
    with path.open("rb") as file:
        _, position = _unpack(file, "hi")
        for _ in range(33):  # A comment, and reserved texts.
            _text(file)
        count, _ = _unpack(file, "Hi")
        _unpack(file, f"{count + 1}i")
        channels = [_channel_header(file) for _ in range(count)]

    groups: dict[tuple[int, float | None], list[ArrayBackedColumn]] = defaultdict(list)
    for each in filter(lambda channel: channel.length > 0, channels):
        # The step may have been through single precision.
        period = each.period_ms / 1e3
        rate = rate_from_period(period, 1e-7 * period) if period > 0 else None
        chunks = partial(_chunks, path, position, each)
        groups[each.length, rate].append(ArrayBackedColumn(each.column, each.length, chunks))
        position += each.length * each.dtype.itemsize + 16 * (each.dtype.kind == "u")
    if position > path.stat().st_size:
        raise InputError(f"it is cut short: {path.stat().st_size} of {position} bytes")

    tables = []
    for (_, rate), columns in groups.items():
        times = (at for at, c in enumerate(columns) if normalize(c.column.unit) in TIME_UNITS)
        tables.append(table_from_columns(columns, rate, 0.0, next(times, None)))
    return tables


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def _text(file: BinaryIO) -> str:
    """Text that follows its length."""
    return file.read(*_unpack(file, "H")).decode("cp1252", "replace").strip()


def _channel_header(file: BinaryIO) -> _CatmanChannel:
    _, length = _unpack(file, "hi")
    name, unit, _comment = _text(file), _text(file), _text(file)
    _format, _width, _date, size = _unpack(file, "hhdI")
    extended = file.read(min(size, 2**16))
    _start, period_ms = struct.unpack_from("<dd", extended)
    storage = extended[_STORAGE_AT] if size == _EXTENDED_HEADER_SIZE else 0
    if storage not in _STORAGE:
        raise InputError(f"channel {name} is stored in an unknown way; export it as ASCII")
    _mode, _scale, points = _unpack(file, "BBB")
    _unpack(file, f"{points}dh")  # The linearization, which the values have been through.
    _text(file)  # A formula.
    file.seek(_unpack(file, "I")[0], 1)  # The sensor's description.
    return _CatmanChannel(ColumnHeading(name, unit), length, period_ms, np.dtype(_STORAGE[storage]))


def _chunks(path: Path, position: int, channel: _CatmanChannel) -> Iterator[Array]:
    """A channel's values. Two-byte values count from 0 to 32767 between two stated limits."""
    with path.open("rb") as file:
        file.seek(position)
        limits = _unpack(file, "dd") if channel.dtype.kind == "u" else None
        for first in range(0, channel.length, CHUNK_ROWS):
            values = np.fromfile(file, channel.dtype, min(CHUNK_ROWS, channel.length - first))
            # A sensor out of range is a gap. One that always is stays, to be named as stuck.
            if not limits and np.any(values != _OVERFLOW):
                values[values == _OVERFLOW] = np.nan
            yield limits[0] + values * ((limits[1] - limits[0]) / 32767) if limits else values
