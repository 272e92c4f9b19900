"""How a text file is laid out, judged from its beginning: separator, headings and first row."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rigwatch.core.errors import InputError
from rigwatch.io.recordings import cells
from rigwatch.io.recordings.headings import column_role, is_unit, normalize
from rigwatch.io.recordings.table import Column

HEAD_SIZE = 2**16
MAX_ROW_LINES = 10
"""The most lines that a row may take, through line breaks in quoted cells."""
_DIGIT = re.compile(r"(?<![^\W_])\d")  # Not that of a name, such as CH1.
# Left to choose among all code pages, the library takes a lone µ for Thai.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# In order of preference, since commas and spaces also occur inside cells.
_SEPARATORS = "\t;|, "


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    first_line: int
    """Lines above the first row of samples."""
    headings: list[list[str]]
    columns: list[Column]
    decimal_marks: list[str | None]
    date_order: str | None


def detect_encoding(path: Path) -> str:
    """The encoding of a text file."""
    import chardet

    with path.open("rb") as file:
        encoding = chardet.detect(file.read(HEAD_SIZE), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8 CSV")
    return encoding


def split_rows(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    """The cells of each line, without padding. A row of several lines stands at its last."""
    if separator == " ":
        lines = [line.strip() for line in lines]
    read = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    at = 0
    while at < len(lines):
        near = lines[at : at + MAX_ROW_LINES]
        reader = read(f"{line}\n" for line in (*near, ""))
        row, spanned = next(reader), reader.line_num
        if spanned > len(near):  # A quote that is never closed must not swallow samples.
            row, spanned = next(read(near[:1])), 1
        yield from ([] for _ in range(spanned - 1))
        yield [cell.replace("\n", " ").strip() for cell in row]
        at += spanned


def find_layout(path: Path) -> Layout:
    """The layout of the file, whose first samples must be within `HEAD_SIZE` characters."""
    encoding = detect_encoding(path)
    with path.open(encoding=encoding, errors="replace") as file:
        text = file.read(HEAD_SIZE)
    lines = text.split("\n")[: -1 if len(text) == HEAD_SIZE else None]
    last = [line for line in lines if _DIGIT.search(line)][-40:]
    if not last:
        raise InputError("there are no samples, only a header" if text.strip() else "it is empty")
    separator = _detect_separator(last)
    rows = list(split_rows([re.sub(r"^[#%]+ +", "", line) for line in lines], separator))

    sample = [row for row in rows if any(map(_DIGIT.search, row))][-40:]
    width = max(map(len, sample), default=0)
    value_columns = [
        at for at in range(width) if 2 * sum(_is_value(r, at) for r in sample) > len(sample)
    ]
    if not value_columns:
        raise InputError(f"no rows of numbers were found in its first {len(lines)} lines")
    first_line, above = _find_first_sample(rows, value_columns)
    names, units = _find_names_and_units(above, value_columns, separator)
    data = [row for row in rows[first_line:] if any(row)]
    width = len(names) or width
    by_column = [[row[at] for row in data if at < len(row) and row[at]] for at in range(width)]

    columns = []
    for at, found in enumerate(by_column):
        name = names[at] if names else ""
        unit = units[at].strip("()[]") if at < len(units) else ""
        some = [cell for cell in found[:50] if cells.normalize_cell(cell) not in cells.MISSING]
        if some and 2 * sum(map(cells.is_timestamp, some)) > len(some):
            columns.append(Column(name, unit, "dates"))
        elif (name and not some) or any(map(cells.is_number, some)):
            columns.append(Column(name, unit))
        else:
            columns.append(Column(name, unit, "other", some[0][:60] if some else ""))
    order = cells.date_order(
        cell
        for column, found in zip(columns, by_column, strict=True)
        if column.kind == "dates" or normalize(column.name) == "date"
        for cell in found
    )
    return Layout(
        encoding, separator, first_line, above, columns, _find_decimal_marks(by_column), order
    )


def _detect_separator(lines: list[str]) -> str:
    # Neither padding nor an apostrophe means anything in these files.
    sample = "\n".join(re.sub(" +", " ", line).strip(" ") for line in lines).replace("'", "")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(sample, _SEPARATORS).delimiter
    except csv.Error:
        raise InputError(
            "its columns are unclear: every row needs the same number of cells, two or more, "
            f"between commas, semicolons, tabs, bars or spaces. One row is {lines[-1][:80]!r}"
        ) from None


def _is_value(row: list[str], at: int) -> bool:
    return at < len(row) and (cells.is_number(row[at]) or cells.is_timestamp(row[at]))


def _find_first_sample(
    rows: list[list[str]], value_columns: list[int]
) -> tuple[int, list[list[str]]]:
    """The line at which samples begin, and the rows of words above it."""
    counts = []
    for line, row in enumerate(rows):
        values = sum(_is_value(row, at) for at in value_columns)
        filled = sum(
            at < len(row) and cells.normalize_cell(row[at]) not in cells.MISSING
            for at in value_columns
        )
        if filled:
            counts.append((line, values, filled - values))
        if len(counts) > 4 and all(v and not words for _, v, words in counts[-5:]):
            break
    # A row with both numbers and words is a faulty sample, to be reported, unless it is on top.
    while counts and not counts[-1][1]:
        counts.pop()
    text_lines = [line for line, values, _ in counts if not values]
    if not text_lines and counts[0][2]:
        text_lines = [counts[0][0]]
    return (text_lines[-1] + 1 if text_lines else 0), [rows[line] for line in text_lines]


def _find_names_and_units(
    above: list[list[str]], value_columns: list[int], separator: str
) -> tuple[list[str], list[str]]:
    """The row of names, and the row of units below it if there is one."""
    if separator == " ":
        above = [re.findall(r"\S+(?: [(\[][^)\]]*[)\]])?", " ".join(r)) if not is_unit(r[0]) else r
                 for r in above]  # fmt: skip
    full = [
        row
        for row in above
        if 2 * sum(at < len(row) and row[at] != "" for at in value_columns) > len(value_columns)
        or sum(column_role(cell) is not None for cell in row) > 1
    ]
    if not full:
        return [], []

    def score(at: int) -> tuple[int, bool, int]:
        named = [cell for cell in full[at] if cell and not cells.is_number(cell)]
        known = sum(column_role(cell) is not None for cell in named if not is_unit(cell))
        return known, 2 * sum(map(is_unit, named)) < len(named), at

    best = max(range(len(full))[-4:], key=score)
    below = full[best + 1 :]
    return full[best], max(below, key=lambda row: sum(map(is_unit, row)), default=[])


def _find_decimal_marks(by_column: list[list[str]]) -> list[str | None]:
    """Each column's decimal mark: that which it shows, or else that which the file shows."""
    shown = [cells.decimal_marks(found[:100] + found[-100:]) for found in by_column]
    anywhere = set().union(*shown)
    decimal_marks: list[str | None] = []
    for marks, found in zip(shown, by_column, strict=True):
        marks = marks or anywhere or (set() if "," in "".join(found) else {"."})
        decimal_marks.append(next(iter(marks)) if len(marks) == 1 else None)
    return decimal_marks
