"""Reading a recording: open it, map its columns, fit the timebase, and split it at the gaps."""

import heapq
import math
import stat
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rigwatch.core.errors import InputError, RigwatchError
from rigwatch.core.samples import Array, Block
from rigwatch.core.wire import Aligner, SourceSettings
from rigwatch.io.recordings import arrays, instruments
from rigwatch.io.recordings.mapping import ColumnMapper, FileColumn
from rigwatch.io.recordings.table import Chunk, Table
from rigwatch.io.recordings.text import read_text
from rigwatch.io.recordings.time_column import TimeConverter
from rigwatch.io.recordings.timebase import Timebase, find_timebase

_READERS = {
    ".npz": arrays.read_npz,
    ".mat": arrays.read_mat,
    ".parquet": arrays.read_parquet,
    ".pq": arrays.read_parquet,
    ".lvm": instruments.read_lvm,
    ".tdms": instruments.read_tdms,
    ".uff": instruments.read_uff,
    ".uff58": instruments.read_uff,
    ".unv": instruments.read_uff,
}
_UNSUPPORTED_SUFFIXES = (
    ".xls",
    ".xlsx",
    ".ods",
    ".npy",
    ".h5",
    ".hdf5",
    ".wav",
    ".zip",
    ".gz",
    ".json",
)
_RATE_TOLERANCE = 0.01

Progress = Callable[[float], None]


def read_blocks(
    path: str | Path, source: SourceSettings | None = None, on_progress: Progress | None = None
) -> Iterator[Block]:
    """The file's samples in time order, at one rate, with every channel in every block.

    `on_progress` is called with the share done, from 0 to 1. Raises InputError, naming the file.
    """
    source = source or SourceSettings()
    with _open_tables(Path(path), source) as tables:
        yield from _tables_to_blocks(tables, source, on_progress or _ignore_progress)


def read_recording(path: str | Path, source: SourceSettings | None = None) -> list[Block]:
    """The whole file, as one block for each unbroken run."""
    return _join_contiguous(read_blocks(path, source))


def blocks_from_arrays(columns: Mapping[str, ArrayLike], source: SourceSettings) -> list[Block]:
    """One block for each unbroken run of `columns`, which hold `time` unless there is a rate."""
    tables = arrays.tables_from_arrays(columns)
    if not tables:
        raise InputError("there are no arrays of two samples or more")
    return _join_contiguous(_tables_to_blocks(tables, source, _ignore_progress))


def _ignore_progress(share: float) -> None:
    pass


@contextmanager
def _open_tables(path: Path, source: SourceSettings) -> Iterator[list[Table]]:
    """Open the file's tables. Errors raised inside the context get the file's name."""
    suffix = path.suffix.lower()
    try:
        with ExitStack() as stack:
            with _as_input_error(suffix):
                status = path.stat()
                if not stat.S_ISREG(status.st_mode):
                    raise InputError(
                        "it is a folder" if path.is_dir() else "it is not a plain file"
                    )
                if not status.st_size:
                    raise InputError("it is empty")
                if suffix in _UNSUPPORTED_SUFFIXES:
                    raise InputError(f"{suffix} files are not read; save it as CSV or .npz")
                reader = _READERS.get(suffix)
                tables = reader(path, stack) if reader else read_text(path, source.date_order)
            if not any(table.columns for table in tables):
                raise InputError("there are no signals of two samples or more")
            yield [_with_input_errors(table, suffix) for table in tables]
    except RigwatchError as error:
        kind = InputError if isinstance(error, InputError) else RigwatchError
        raise kind(f"{path}: {error}") from None


@contextmanager
def _as_input_error(suffix: str) -> Iterator[None]:
    """Convert to InputError whatever a format's library raises at a damaged file."""
    try:
        yield
    except RigwatchError:
        raise
    except MemoryError:
        raise InputError(
            "it does not fit in memory; CSV, .npz, Parquet and TDMS are read in pieces"
        ) from None
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"it cannot be read: {error.strerror}") from None
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"it is damaged, or is no {suffix or 'text'} file ({cause})") from None


def _with_input_errors(table: Table, suffix: str) -> Table:
    """`table`, with the exceptions of its `read` converted to InputError."""

    def read(time: int | None, others: Sequence[int]) -> Iterator[Chunk]:
        with _as_input_error(suffix):
            yield from table.read(time, others)

    return replace(table, read=read)


def _tables_to_blocks(
    tables: list[Table], source: SourceSettings, progress: Progress
) -> Iterator[Block]:
    """The mapped channels of all tables, merged in time order."""
    mapper = ColumnMapper(tables, source)
    channels = mapper.channels()
    used = dict.fromkeys(column.table for column in channels.values())
    readers = [
        _TableReader(
            tables[n], n, mapper, source, {c: p for c, p in channels.items() if p.table == n}
        )
        for n in used
    ]
    if len(readers) > 1 and not all(r.time or tables[r.number].start is not None for r in readers):
        sizes = ", ".join(f"{p.label} has {tables[p.table].length}" for p in channels.values())
        raise InputError(f"its channels share no time ({sizes} samples)")
    streams = [each.blocks(_ignore_progress if at else progress) for at, each in enumerate(readers)]
    blocks = heapq.merge(*streams, key=lambda block: block.start)
    aligned = _align(blocks, source, list(channels) if len(streams) > 1 else [])
    if (first := next(aligned, None)) is None:
        raise InputError("its channels do not overlap in time")
    yield first
    yield from aligned


def _align(
    blocks: Iterable[Block], source: SourceSettings, separate_channels: list[str]
) -> Iterator[Block]:
    """Apply scales, offsets and delays, and merge the channels that come from separate tables."""
    aligner, previous = Aligner(source, separate_channels, wait=math.inf), None
    for block in blocks:
        if previous and not separate_channels and not _is_contiguous(block, previous):
            # An aligner keeps to one grid, which the next run need not be on.
            yield from aligner.flush()
            aligner = Aligner(source, wait=math.inf)
        yield from aligner.feed(block)
        previous = block
    yield from aligner.flush()


def _is_contiguous(block: Block, previous: Block) -> bool:
    """Whether `block` starts where `previous` ends, within 1% of a sample."""
    return abs(block.start - previous.end) <= 0.01 / block.rate + 2 * math.ulp(block.start)


class _TableReader:
    """Reads channels of one table as blocks. A large table takes two passes, the first for time."""

    def __init__(
        self,
        table: Table,
        number: int,
        mapper: ColumnMapper,
        source: SourceSettings,
        channels: Mapping[str, FileColumn],
    ) -> None:
        self._table, self._mapper, self._channels = table, mapper, channels
        self._rate = source.rate
        self.number, self.time = number, mapper.time_column(number)
        self._cached = None if table.large else list(self._chunks(channels))

    def _chunks(self, channels: Mapping[str, FileColumn]) -> Iterator[Chunk]:
        """The time, in seconds, and `channels`. A row with no time is left out, as a gap."""
        time = self.time
        converter = TimeConverter(time.label, self._mapper.time_unit(time)) if time else None
        empty = {name: column for name, column in channels.items() if name != "temperature"}
        rows = without_time = 0
        positions = [column.position for column in channels.values()]
        for parts, share in self._table.read(time.position if time else None, positions):
            rows += len(parts[0])
            if converter:
                if np.isnan(parts[0]).any():
                    known = ~np.isnan(parts[0])
                    without_time += int(np.sum(~known[: len(known) - np.argmax(known[::-1])]))
                    parts = [part[known] for part in parts]
                parts[0] = converter.to_seconds(parts[0])
            for name, values in zip(channels, parts[bool(time) :], strict=True):
                if name in empty and not np.isnan(values).all():
                    del empty[name]
            yield parts, share
        if not rows:
            raise InputError("there are no samples")
        if time and without_time > max(1, rows / 4):
            raise InputError(
                f"column {time.label} is empty in {without_time} of {rows} rows. "
                "If the samples are evenly spaced, give --time-column none and --rate"
            )
        if empty:
            raise InputError(f"column {next(iter(empty.values())).label} has no values")

    def _timebase(self, progress: Progress) -> Timebase:
        """The timebase from the time column, or else from the file's or the user's rate."""

        def stamps() -> Iterator[Array]:
            for parts, share in self._cached or self._chunks({}):
                progress(share)
                yield parts[0]

        given, table = self._rate, self._table
        if self.time:
            found = find_timebase(stamps(), given)
        elif rate := (table.rate if not self._mapper.ignores_time else None) or given:
            found = Timebase(rate, [0], [table.start or 0.0])
        else:
            raise self._mapper.error_listing_columns(self._no_time_message())
        slow = list(self._channels) == ["temperature"]
        if given and abs(found.rate / given - 1) > _RATE_TOLERANCE and not slow:
            raise InputError(
                f"it is sampled at {found.rate:.9g} Hz by its own times, but the rate is set to "
                f"{given:.9g} Hz. Leave the rate out, give --time-unit if the time is not in "
                "seconds, or give --time-column none to ignore the file's times"
            )
        return found

    def _no_time_message(self) -> str:
        if self._mapper.ignores_time:
            return "--time-column none needs --rate"
        length = self._table.length
        several = any(column.table != self.number for column in self._mapper.columns)
        which = f" of {length} samples, as long as the channels" if several else ""
        return f"there is no time column{which}; name it with --time-column, or give --rate"

    def blocks(self, progress: Progress) -> Iterator[Block]:
        """The channels' unscaled samples, split at every gap in time."""
        first_pass_share = 0.2 if self.time and self._cached is None else 0.0
        base = self._timebase(lambda share: progress(first_pass_share * share))
        row = 0
        for parts, share in self._cached or self._chunks(self._channels):
            values = dict(zip(self._channels, parts[bool(self.time) :], strict=True))
            first, end = row, row + len(parts[0])
            while row < end:
                run = bisect_right(base.rows, row) - 1
                stop = min([end, *base.rows[run + 1 : run + 2]])
                cut = {name: each[row - first : stop - first] for name, each in values.items()}
                yield Block(base.starts[run] + (row - base.rows[run]) / base.rate, base.rate, cut)
                row = stop
            progress(first_pass_share + (1 - first_pass_share) * share)


def _join_contiguous(blocks: Iterable[Block]) -> list[Block]:
    """Join the blocks that follow each other with no gap."""
    runs: list[list[Block]] = []
    for block in blocks:
        if not runs or not _is_contiguous(block, runs[-1][-1]):
            runs.append([])
        runs[-1].append(block)
    return [
        replace(
            run[0],
            channels={n: np.concatenate([b.channels[n] for b in run]) for n in run[0].channels},
        )
        for run in runs
    ]
