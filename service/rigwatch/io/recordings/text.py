"""Reading of CSV and other delimited text, in chunks of rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import TextIOWrapper
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array
from rigwatch.io.recordings import cells
from rigwatch.io.recordings.headings import normalize
from rigwatch.io.recordings.layout import SplitRow, TextFileLayout, find_layout, split_rows
from rigwatch.io.recordings.table import MAX_VALUES_IN_MEMORY, Chunk, RecordingTable, as_floats
from rigwatch.io.recordings.timebase import simplest_rate

_CHUNK_ROWS = 2**14
_MAX_TITLE_ROWS = 50
_NOT_PLAIN = re.compile(r"\n(?![ +.-]*\d|\Z)")  # A line that begins with no number.
_COMMENT = re.compile(r"[#%]+(?: |$)")

Row = list[Any]


def read_text(path: Path, date_order: str | None) -> list[RecordingTable]:
    """The one table of a delimited text file."""
    layout = find_layout(path)
    layout = replace(layout, date_order=date_order or layout.date_order)
    large = path.stat().st_size > 8 * MAX_VALUES_IN_MEMORY
    read, locate = partial(_read_chunks, path, layout), partial(_locate, path, layout)
    table = RecordingTable(layout.columns, read, large, locate=locate)
    # Oscilloscopes number their samples, and give the timing under two headings of its own.
    stated = {normalize(each.name): each.unit for each in layout.columns}
    if cells.is_number(stated.get("start", "")) and cells.is_number(stated.get("increment", "")):
        start, period = (float(stated[key].replace(",", ".")) for key in ("start", "increment"))
        columns = [
            replace(c, kind="other") if cells.is_number(c.unit) else c for c in table.columns
        ]
        rate = simplest_rate(period, 5e-7 * period)
        table = replace(table, columns=columns, rate=rate, start=start)
    return [table]


def _read_chunks(
    path: Path, layout: TextFileLayout, time: int | None, others: Sequence[int]
) -> Iterator[Chunk]:
    """`RecordingTable.read` for a text file."""
    wanted = list(others) if time is None else [time, *others]
    is_dated = time is not None and layout.columns[time].kind == "dates"
    date, previous = layout.date_column if is_dated else None, np.nan
    with path.open("rb") as raw, TextIOWrapper(raw, layout.encoding, "replace") as file:
        needed = 1 + max(*wanted, date or 0)
        for texts, lines in _batches(file, layout, needed, time is not None):
            if date is not None:
                pairs = zip(texts[date], texts[wanted[0]], strict=True)
                texts[wanted[0]] = [clock.strip() and f"{day} {clock}" for day, clock in pairs]
            columns = [_parse_column(texts[at], lines, at, layout) for at in wanted]
            if is_dated:
                previous = _unwrap_midnight(columns[0], previous)
            yield columns, min(raw.tell() / path.stat().st_size, 1.0)


def _batches(
    file: TextIOWrapper, layout: TextFileLayout, needed: int, has_time: bool
) -> Iterator[tuple[list[list[str]], Sequence[int]]]:
    """For each batch of samples, the cells of its first `needed` columns, and its line numbers."""
    separator, length, done = layout.separator, layout.row_length, layout.first_line
    list(islice(file, done))
    can_split = separator != " " and length >= needed
    can_split &= all(_NOT_PLAIN.search(f"\n{row[0]}\n") for row in layout.heading_rows)
    # Until a line needs a closer look, whole batches are split at once, which is much quicker.
    while (lines := list(islice(file, _CHUNK_ROWS))) and can_split:
        text, counts = "".join(lines), set(map(str.count, lines, repeat(separator)))
        if counts != {length - 1} or '"' in text or _NOT_PLAIN.search(f"\n{text}"):
            break
        flat = text.removesuffix("\n").replace("\n", separator).split(separator)
        yield [flat[at::length] for at in range(needed)], range(done + 1, done + 1 + len(lines))
        done += len(lines)
    rows = _sample_rows(chain(lines, file), done, layout, needed, has_time)
    # One flat list, since a list of rows keeps the garbage collector busy.
    while mixed := list(chain.from_iterable(islice(rows, _CHUNK_ROWS))):
        *texts, numbers = (mixed[at :: needed + 1] for at in range(needed + 1))
        yield texts, numbers


def _locate(path: Path, layout: TextFileLayout, row: int) -> str:
    """The line of a sample, which is counted from 0, in a file with a time column."""
    with path.open(encoding=layout.encoding, errors="replace") as file:
        lines = chain.from_iterable(numbers for _, numbers in _batches(file, layout, 1, True))
        return f"line {next(islice(lines, row, None))}"


def _sample_rows(
    lines: Iterable[str], above: int, layout: TextFileLayout, needed: int, has_time: bool
) -> Iterator[Row]:
    """For each row that is a sample, its first `needed` cells and then its line number.

    The file has `above` lines before these.
    """
    length, width = max(layout.row_length, needed), len(layout.columns)
    headings, empty, usual = {row[0] for row in layout.heading_rows}, list[Row](), length
    rows = split_rows(lines, layout.separator, above + 1)
    for number, line, row in _without_block_titles(rows, layout):
        if len(row) != length or not row[0].lstrip(" +-.")[:1].isdigit() or row[0] in headings:
            row = cells.strip_row(row)
            if not any(row):
                # With no time column, dropping a row of empty cells would shift later samples.
                empty += [[*[""] * needed, number]] * (not has_time and len(row) > 1)
                continue
            is_note = has_time and not any(row[1:]) and not row[0].lstrip("+-.")[:1].isdigit()
            is_unfinished = not line.endswith("\n") and len(row) < min(usual, width)
            if is_note or is_unfinished or _COMMENT.match(line) or row in layout.heading_rows:
                continue
            if len(row) < needed or (len(row) != length and any(row[width:])):
                fix = "correct the row, or delete it"
                if len(row) > width and layout.separator == ",":
                    fix = "decimal commas need another separator"
                raise InputError(
                    f"line {number} has {len(row)} cells, but there are {width} columns; {fix}"
                )
        if empty:
            yield from empty
            empty = []
        usual = len(row)
        row[needed:] = [number]
        yield row


def _without_block_titles(rows: Iterator[SplitRow], layout: TextFileLayout) -> Iterator[SplitRow]:
    """`rows`, less those that begin with a word and lead up to a repeat of the header.

    A test machine writes such a title above each block of samples.
    """
    names = [column.name for column in layout.columns]
    is_titled = layout.columns[0].kind != "other" and len(layout.heading_rows) > 0
    held: list[SplitRow] = []
    for each in rows:
        if is_titled and (held or each[1][:1].isalpha()):
            row = cells.strip_row(each[2]) or [""]
            if row[: len(names)] == names:
                held = []
                continue
            is_sample = any(row) and (cells.is_missing(row[0]) or cells.is_value(row[0]))
            if not is_sample and len(held) < _MAX_TITLE_ROWS:
                held.append(each)
                continue
            yield from held
            held = []
        yield each
    yield from held


def _parse_column(texts: list[str], lines: Sequence[int], at: int, layout: TextFileLayout) -> Array:
    """The values of `texts`, which are the cells of column `at` on `lines` of the file."""
    column, mark = layout.columns[at], layout.decimal_marks[at]
    if column.kind != "dates" and mark and (mark == "." or "." not in "".join(texts)):
        with suppress(ValueError):  # Only thousands separators, words and errors need a loop.
            plain = texts if mark == "." else [text.replace(",", ".") for text in texts]
            if "" in plain or "\n" in plain:
                plain = [text.strip() or "nan" for text in plain]
            return as_floats(np.array(plain, float))
    values = []
    for line, text in zip(lines, texts, strict=True):
        try:
            if column.kind == "dates":
                values.append(cells.parse_timestamp(text, layout.date_order))
            else:
                values.append(cells.parse_number(text, mark))
        except ValueError as error:
            name = column.name or f"#{at + 1}"
            raise InputError(f"line {line}, column {name}: {text.strip()[:60]!r} {error}") from None
    return as_floats(np.array(values))


def _unwrap_midnight(times: Array, previous: float) -> float:
    """Add a day, in place, where a clock with no date starts again. Returns the last time."""
    known = np.flatnonzero(np.isfinite(times))
    if not len(known) or times[known[0]] >= cells.DAY:
        return previous
    days, clock = divmod(previous, cells.DAY) if previous >= 0 else (0.0, 0.0)
    restarts = np.diff(times[known], prepend=clock) < -cells.DAY / 2
    times[known] += cells.DAY * (days + np.cumsum(restarts))
    return float(times[known[-1]])
