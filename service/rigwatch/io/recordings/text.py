"""CSV and its relatives, read about a megabyte at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from io import TextIOWrapper
from itertools import islice
from pathlib import Path

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array
from rigwatch.io.recordings import cells
from rigwatch.io.recordings.headings import normalize
from rigwatch.io.recordings.layout import MAX_ROW_LINES, Layout, find_layout, split_rows
from rigwatch.io.recordings.table import MAX_VALUES_IN_MEMORY, Chunk, Table, as_floats
from rigwatch.io.recordings.timebase import simplest_rate

_CHUNK_CHARACTERS = 2**20


def read_text(path: Path, date_order: str | None) -> list[Table]:
    """The one table of a delimited text file."""
    layout = find_layout(path)
    layout = replace(layout, date_order=date_order or layout.date_order)
    table = Table(
        layout.columns, partial(_read, path, layout), path.stat().st_size > 8 * MAX_VALUES_IN_MEMORY
    )
    # Oscilloscopes number their samples, and give the timing under two headings of its own.
    stated = {normalize(each.name): each.unit for each in layout.columns}
    if cells.is_number(stated.get("start", "")) and cells.is_number(stated.get("increment", "")):
        start, period = (float(stated[key].replace(",", ".")) for key in ("start", "increment"))
        columns = [
            replace(c, kind="other") if cells.is_number(c.unit) else c for c in table.columns
        ]
        table = replace(
            table, columns=columns, rate=simplest_rate(period, 5e-7 * period), start=start
        )
    return [table]


def _read(path: Path, layout: Layout, time: int | None, others: Sequence[int]) -> Iterator[Chunk]:
    parser = _Parser.of(layout, time, others)
    size, line, previous = path.stat().st_size, layout.first_line + 1, np.nan
    with path.open("rb") as raw, TextIOWrapper(raw, layout.encoding, "replace") as file:
        list(islice(iter(file.readline, ""), layout.first_line))
        text = _whole_rows(file)
        while text:
            following = _whole_rows(file)
            rows = parser.parse(text if following else parser.trim_end(text), line)
            columns = [as_floats(np.ascontiguousarray(column)) for column in rows.T]
            if time is not None and layout.columns[time].kind == "dates":
                previous = _pass_midnight(columns[0], previous)
            yield columns, min(raw.tell() / size, 1.0)
            line += text.count("\n")
            text = following


def _whole_rows(file: TextIOWrapper) -> str:
    """The next piece of the file, which ends neither within a line nor within quotes."""
    text = file.read(_CHUNK_CHARACTERS)
    for _ in range(MAX_ROW_LINES):
        text += file.readline(_CHUNK_CHARACTERS)
        if '"' not in text or text.count('"') % 2 == 0:
            break
    return text


def _pass_midnight(times: Array, previous: float) -> float:
    """Add a day, in place, where a clock with no date starts again. Returns the last time."""
    known = np.flatnonzero(np.isfinite(times))
    if not len(known) or times[known[0]] >= cells.DAY:
        return previous
    days, clock = divmod(previous, cells.DAY) if previous >= 0 else (0.0, 0.0)
    restarts = np.diff(times[known], prepend=clock) < -cells.DAY / 2
    times[known] += cells.DAY * (days + np.cumsum(restarts))
    return float(times[known[-1]])


@dataclass(frozen=True)
class _Parser:
    """Lines to the values of some columns: in C where they are regular, else cell by cell."""

    layout: Layout
    wanted: list[int]
    readers: list[Callable[[str], float]]
    timed: bool
    date: int | None
    """The column with the date, where the time's own has only the clock."""

    @classmethod
    def of(cls, layout: Layout, time: int | None, others: Sequence[int]) -> "_Parser":
        wanted = list(others) if time is None else [time, *others]
        readers: list[Callable[[str], float]] = [
            partial(cells.parse_timestamp, order=layout.date_order)
            if layout.columns[at].kind == "dates"
            else partial(cells.parse_number, decimal=layout.decimal_marks[at])
            for at in wanted
        ]
        date = None
        if time is not None and layout.columns[time].kind == "dates":
            dates = (at for at, c in enumerate(layout.columns) if normalize(c.name) == "date")
            date = next((at for at in dates if layout.columns[at].kind != "dates"), None)
        return cls(layout, wanted, readers, time is not None, date)

    def trim_end(self, text: str) -> str:
        """Without the empty rows that spreadsheets leave, or a logger's unfinished row."""
        filled = len(text.rstrip(self.layout.separator + '\n "\x1a'))
        if (end := text.find("\n", filled)) >= 0:
            return text[: end + 1]
        body, _, last = text.rpartition("\n")
        widths = map(len, split_rows([body.rpartition("\n")[2], last], self.layout.separator))
        return body if min(next(widths), len(self.layout.columns)) > next(widths) else text

    def parse(self, text: str, line: int) -> Array:
        """One row for each sample in `text`, which begins at `line` of the file."""
        with suppress(ValueError):
            return self._regular(text)
        rows = []
        lines = text.split("\n")
        for number, row in enumerate(split_rows(lines, self.layout.separator)):
            if not self._is_aside(row, lines[number]):
                rows.append(self._row(row, line + number))
        return np.array(rows, dtype=np.float64).reshape(-1, len(self.wanted))

    def _regular(self, text: str) -> Array:
        """Raises ValueError at anything that needs a closer look."""
        separator, columns = self.layout.separator, self.layout.columns
        dated: dict[int | str, Callable[[str], float]] = {
            at: read
            for at, read in zip(self.wanted, self.readers, strict=True)
            if columns[at].kind == "dates"
        }
        marks = {self.layout.decimal_marks[at] for at in self.wanted if at not in dated}
        if marks == {","} and separator != "," and "." not in text:
            text = text.replace(",", ".")
        elif marks - {"."}:
            raise ValueError
        if self.date is not None or not text.strip():
            raise ValueError
        if separator != " " and (2 * separator in text or separator + "\n" in text):
            for _ in range(2):
                text = text.replace(2 * separator, f"{separator}nan{separator}")
            text = text.replace(separator + "\n", separator + "nan\n")
        lines = text.split("\n")
        rows = np.loadtxt(
            lines,
            delimiter=None if separator == " " else separator,
            comments=None,
            quotechar='"',
            usecols=self.wanted,
            converters=dated or None,
            ndmin=2,
        )
        # loadtxt does not mind rows of another length, nor a quote that swallows lines.
        first = next(split_rows([next(filter(None, lines))], separator))
        count = len(text.split()) if separator == " " else text.count(separator) + len(rows)
        extra = any(cell != "nan" for cell in first[len(columns) :] if cell)
        if extra or count != len(rows) * len(first) or len(rows) != len(lines) - lines.count(""):
            raise ValueError
        return rows

    def _is_aside(self, row: list[str], line: str) -> bool:
        """Whether the row is blank, a note, or a heading repeated."""
        filled = [cell for cell in row if cell]
        if not filled:
            # Without a time, only its place says that a row of empty cells is a missing sample.
            return self.timed or len(row) < 2
        if re.match(r"[#%]+(?: |$)", line) or row in self.layout.headings:
            return True
        is_note = len(filled) == 1 < len(self.layout.columns) and row[0] and self.timed
        return bool(is_note) and not row[0].lstrip("+-.")[:1].isdigit()

    def _row(self, row: list[str], line: int) -> list[float]:
        columns = self.layout.columns
        if not any(row):
            return [np.nan] * len(self.wanted)
        if any(row[len(columns) :]) or len(row) <= max(self.wanted):
            hint = "; decimal commas need another separator" if len(row) > len(columns) else ""
            raise InputError(
                f"line {line} has {len(row)} cells, but there are {len(columns)} columns"
                + (hint if self.layout.separator == "," else "")
            )
        if self.date is not None and row[self.wanted[0]]:
            row[self.wanted[0]] = f"{row[self.date]} {row[self.wanted[0]]}"
        values = []
        for at, read in zip(self.wanted, self.readers, strict=True):
            try:
                values.append(read(row[at]))
            except ValueError as error:
                name = columns[at].name or f"#{at + 1}"
                raise InputError(f"line {line}, column {name}: {row[at][:60]!r} {error}") from None
        return values
