"""Reads a message of many single samples by columns, with no object for each sample.

This is only a faster way to the packets that `mapping` gives. Whatever is out of the ordinary,
including every fault, is left to that.
"""

import re
import struct
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from rigwatch.core.wire.formats import FORMATS, check_lines
from rigwatch.core.wire.limits import MAX_RECORDS, MAX_TIME, MAX_VALUES, Rejected
from rigwatch.core.wire.mapping import PayloadFieldMapping
from rigwatch.core.wire.packets import SampleBatch
from rigwatch.core.wire.stamp_diagnostics import UNITS_PER_SECOND
from rigwatch.core.wire.values import column_bytes

MIN_BATCH = 8  # samples; fewer are read as fast one by one
MAX_LINE = 1000  # bytes; it bounds the cost of compiling a pattern

# A line with no escapes, text or booleans: its series, its fields and its stamp.
_PLAIN_LINE = re.compile(
    rb"([\w.-]++(?:,[\w.-]++=[\w.:/-]++)*+) ((?:[\w.-]++=[-+.0-9eE]++[iu]?[, ])++)(?<= )[0-9]++\n"
)
_FIELD = re.compile(rb"([\w.-]++)=[-+.0-9eE]++([iu]?)")

Columns = dict[str, list[Any]]


def can_batch(stream: PayloadFieldMapping) -> bool:
    """Whether each record needs only its stamp and its readings."""
    layout = stream.layout
    has_more = layout.counter or layout.rate or layout.interval or layout.nanoseconds
    is_text = layout.format in ("json", "line") and not stream.takes_rows
    return is_text and not has_more and layout.time_path not in stream.fields.values()


def batch_of_lines(stream: PayloadFieldMapping, payload: bytes) -> SampleBatch | None:
    """Line protocol whose lines all have the same series and the same numeric fields in order."""
    text = payload if payload.endswith(b"\n") else payload + b"\n"
    first = _PLAIN_LINE.match(text, 0, MAX_LINE)
    if not first or len(text) < MIN_BATCH * first.end():
        return None
    if len(payload) > MAX_RECORDS:  # or it cannot be past a limit
        check_lines(payload)
    series, fields = first[1], tuple(_FIELD.findall(first[2]))
    measurement, *tags = series.decode().split(",")
    labels = dict(tag.split("=") for tag in tags) | {"measurement": measurement}
    names = [name.decode() for name, _ in fields] + ["time"]
    if len({*names, *labels}) < len(names) + len(labels):
        return None
    if not (stream.accepts(labels) and _lines_like(series, fields).fullmatch(text)):
        return None
    # Without the names, the lines are a JSON array of numbers.
    text = text[len(series) + len(fields[0][0]) + 2 : -1]
    text = text.replace(b"\n%s %s=" % (series, fields[0][0]), b",")
    for (_, suffix), (name, _) in pairwise(fields):
        text = text.replace(b"%s,%s=" % (suffix, name), b",")
    try:
        numbers = msgspec.json.decode(b"[%s]" % text.replace(fields[-1][1] + b" ", b","))
    except msgspec.DecodeError:  # such as .5 or 1e999, which JSON lacks
        return None
    columns = {name: numbers[k :: len(names)] for k, name in enumerate(names)}
    return _batch(stream, columns) if len(columns["time"]) >= MIN_BATCH else None


@lru_cache(maxsize=2048)
def _lines_like(series: bytes, fields: tuple[tuple[bytes, bytes], ...]) -> re.Pattern[bytes]:
    # JSON would read -0 as the integer 0.
    values = (rb"%s=(?!-0[iu, ])[-+.0-9eE]++%s" % (re.escape(name), x) for name, x in fields)
    return re.compile(rb"(?:%s %s [0-9]{1,19}+\n)++" % (re.escape(series), b",".join(values)))


def batch_of_records(stream: PayloadFieldMapping, records: list[Any]) -> SampleBatch | None:
    """Records that each have the stamp and a reading of every channel, under plain keys."""
    if len(records) >= MIN_BATCH and stream.where:
        records = list(filter(stream.accepts, records))
    if len(records) < MIN_BATCH:
        return None
    try:
        paths = (*stream.fields.values(), str(stream.layout.time_path))
        columns = {path: list(map(itemgetter(path), records)) for path in paths}
    except (KeyError, TypeError):
        return None
    return None if bool in map(type, columns[paths[-1]]) else _batch(stream, columns)


def _batch(stream: PayloadFieldMapping, columns: Columns) -> SampleBatch | None:
    layout = stream.layout
    stamps = columns.get(str(layout.time_path), [])
    if not 0 < len(stamps) * len(stream.fields) <= MAX_VALUES:
        return None
    per_second = UNITS_PER_SECOND[layout.time_unit or FORMATS[layout.format].time_unit]
    try:
        rate = stream.rate_of({})
        times = np.frombuffer(struct.pack(f"{len(stamps)}d", *[x / per_second for x in stamps]))
        channels = {name: column_bytes(name, columns[path]) for name, path in stream.fields.items()}
    except (KeyError, OverflowError, TypeError, Rejected):
        return None
    return SampleBatch(channels, times, rate) if np.abs(times).max() <= MAX_TIME else None
