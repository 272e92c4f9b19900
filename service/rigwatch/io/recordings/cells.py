"""The text of one cell as a number, a date or a clock time."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

DAY = 86400.0
MISSING = frozenset({
    "", "-", "--", "na", "n/a", "#n/a", "#nv", "nat", "null", "none",
    # What C libraries, on Windows too, and .NET print for a value that is not finite.
    *(sign + word for sign in ("", "+", "-")
      for word in ("nan", "nan(ind)", "1.#ind", "1.#inf", "1.#qnan", "∞")),
})  # fmt: skip

_NUMBER = re.compile(r"[-+]?(?:\d[\d.,' ]*|[.,]\d+)(?:e[-+]?\d+)?|[-+]?inf(?:inity)?")
_WITH_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_TIMESTAMP = re.compile(
    r"(?:(?P<date>\S.{4,24}?)(?:T|,? +|_))?(?:(?P<hour>\d+):)?(?P<minute>\d\d?):"
    r"(?P<second>\d\d(?:[.,]\d+)?) ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")


def normalize_cell(cell: str) -> str:
    """Without padding, capitals or typographic forms of digits, spaces and signs."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    return cell.strip().lower()


def is_number(cell: str) -> bool:
    """Whether `cell` is spelt like a number, in any convention."""
    return _NUMBER.fullmatch(normalize_cell(cell)) is not None


def is_timestamp(cell: str) -> bool:
    """Whether `cell` is spelt like a clock time, with or without a date."""
    return _TIMESTAMP.fullmatch(cell.strip()) is not None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that must be decimal in `cells`. 1,234 proves nothing; 0,123 and 1,23 do."""
    marks = set()
    for cell in filter(_NUMBER.fullmatch, map(normalize_cell, cells)):
        found = re.findall(r"[.,' ]", cell)
        if len(set(found)) > 1 or (len(found) == 1 and not _WITH_THOUSANDS.fullmatch(cell)):
            marks.add(found[-1])
    return marks & {".", ","}


def parse_number(cell: str, decimal: str | None) -> float:
    """The value of `cell`, where `decimal` is its column's mark, if known. NaN if it is missing."""
    text = normalize_cell(cell)
    if text in MISSING:
        return math.nan
    if grouped := _WITH_THOUSANDS.fullmatch(text):
        mark = grouped[1]
        could_be_decimal = mark in ".," and sum(not c.isdigit() for c in text.lstrip("+-")) == 1
        if could_be_decimal and decimal is None:
            raise ValueError(
                f"could have a decimal {mark!r} or a thousands separator; "
                "save the file without thousands separators, or with more decimals"
            )
        if not could_be_decimal or mark != decimal:
            text = text.replace(mark, "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number; correct it, or leave it empty for a gap") from None


def date_order(cells: Iterable[str]) -> str | None:
    """ "dmy" or "mdy", if a date among `cells` can be read only one way."""
    for match in filter(None, (_YEAR_LAST.match(cell.strip()) for cell in cells)):
        if match[2] == "." or int(match[1]) > 12:
            return "dmy"
        if int(match[3]) > 12:
            return "mdy"
    return None


def parse_timestamp(cell: str, order: str | None) -> float:
    """Unix time, or seconds since midnight if there is no date. No zone means UTC."""
    match = _TIMESTAMP.fullmatch(cell.strip())
    if match is None:
        if normalize_cell(cell) in MISSING:
            return math.nan
        raise ValueError("is not a time such as 2026-01-05 10:00:00.250 or 10:00:00.250")
    date, hour, minute, second, half, zone = match.groups()
    if hour is None and len(second) == 2:
        if date is None:
            raise ValueError("could be hours and minutes, or minutes and seconds; write h:mm:ss")
        hour, minute, second = minute, second, "0"
    return _parse_minute(date, hour, minute, half, zone, order) + float(second.replace(",", "."))


@lru_cache(maxsize=64)
def _parse_minute(
    date: str | None,
    hour: str | None,
    minute: str,
    half: str | None,
    zone: str | None,
    order: str | None,
) -> float:
    hours = int(hour or 0)
    if half:
        hours = hours % 12 + 12 * (half.upper() == "PM")
    seconds = 3600 * hours + 60 * int(minute)
    if zone and zone[0] in "+-":
        seconds -= int(zone[0] + "1") * (3600 * int(zone[1:3]) + 60 * int(zone[3:].strip(":") or 0))
    return seconds + (_parse_date(date, order) if date else 0.0)


def _parse_date(date: str, order: str | None) -> float:
    if elapsed := re.fullmatch(r"(\d+) days?", date):  # As pandas writes a duration.
        return DAY * int(elapsed[1])
    layouts: tuple[str, ...] = _DATE_FORMATS
    if match := _YEAR_LAST.fullmatch(date):
        order = order or date_order([date])
        if order is None and int(match[1]) != int(match[3]):
            raise ValueError("could have the day or the month first; give --date-order dmy or mdy")
        year = "%Y" if len(match[4]) == 4 else "%y"
        layouts = (f"%m %d {year}" if order == "mdy" else f"%d %m {year}",)
    for layout in layouts:
        with suppress(ValueError):
            day = datetime.strptime(re.sub(r"[-/., ]+", " ", date), layout)
            return day.replace(tzinfo=UTC).timestamp()
    raise ValueError("has no valid date; write it as 2026-01-05")
