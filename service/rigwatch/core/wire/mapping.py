"""Records to packets, by the paths in a rig's settings."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median_high
from typing import Any

from rigwatch.core.wire.formats import FORMATS
from rigwatch.core.wire.history import TICKS_IN_A_SECOND
from rigwatch.core.wire.limits import Rejected, checked_rate, checked_time, missing
from rigwatch.core.wire.packets import Packet
from rigwatch.core.wire.settings import RIG, PayloadSettings, SourceSettings
from rigwatch.core.wire.values import count_of, exact_number, packet_of, reading

_ABSENT: Any = object()


@dataclass(frozen=True, slots=True)
class Stream:
    """The channels that arrive in the same messages."""

    topic: str
    where: dict[str, str]
    fields: dict[str, str]
    rate: float | None
    layout: PayloadSettings

    @property
    def is_slow(self) -> bool:
        """Whether this is a thermometer alone, whose messages need neither rate nor time."""
        return len(self.fields) == 1 and "temperature" in self.fields

    def takes(self, record: Any) -> bool:
        for path, wanted in self.where.items():
            found = _find(record, path)
            if not isinstance(found, str | int) or str(found) != wanted:
                return False
        return True

    def read(self, record: Any) -> Packet:
        """The packet in `record`. Raises `Rejected`."""
        layout = self.layout
        channels = {name: _find(record, path) for name, path in self.fields.items()}
        absent = [name for name, value in channels.items() if value is _ABSENT]
        if len(absent) == len(channels):
            raise missing(" or ".join(self.fields.values()), record)
        packet = packet_of(channels | dict.fromkeys(absent), self._rate(record))
        stamp = layout.time_path
        if stamp and not (self.is_slow and _find(record, stamp) is _ABSENT):
            before = (packet.samples - 1) / packet.rate if layout.stamp == "last" else 0
            packet.stamp = self._seconds(record, stamp)
            packet.time = checked_time(packet.stamp - before)
        if layout.counter and not self.is_slow:
            packet.count = count_of(layout.counter, _need(record, layout.counter))
        return packet

    def _rate(self, record: Any) -> float:
        layout = self.layout
        path = layout.rate or layout.interval
        if path is None or (_find(record, path) is _ABSENT and (self.rate or self.is_slow)):
            return checked_rate(self.rate or 1.0)
        value = reading(path, _need(record, path), "bad_rate")
        if layout.interval:
            value = float(f"{1 / value:.12g}") if value else math.inf
        return checked_rate(value)

    def _seconds(self, record: Any, path: str) -> float:
        layout, stamp = self.layout, _need(record, path)
        if isinstance(stamp, str) and ":" in stamp:
            try:
                moment = datetime.fromisoformat(stamp)
            except ValueError:
                raise Rejected("bad_time", f"{path} is {stamp[:40]!r}, not ISO 8601") from None
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        unit = layout.time_unit or FORMATS[layout.format].time_unit
        # Whole numbers stay whole until this one, correctly rounded, division.
        seconds = exact_number(path, stamp) / TICKS_IN_A_SECOND[unit]
        if layout.nanoseconds:
            seconds += exact_number(layout.nanoseconds, _need(record, layout.nanoseconds)) / 1e9
        return seconds


def streams_of(rig: str, source: SourceSettings) -> list[Stream]:
    """The rig's channels, grouped by the messages that carry them."""
    layout, streams = source.payload, list[Stream]()
    for name, channel in source.channels.items():
        topic = (channel.topic or layout.topic).replace(RIG, rig)
        where = {k: str(v).replace(RIG, rig) for k, v in (layout.where | channel.where).items()}
        rate = channel.rate or source.rate
        key = (topic, where, rate)
        stream = next((s for s in streams if (s.topic, s.where, s.rate) == key), None)
        if stream is None:
            streams.append(stream := Stream(topic, where, {}, rate, layout))
        stream.fields[name] = source.field_of(name)
    return streams


def _find(record: Any, path: str) -> Any:
    """The value at `path`, or `_ABSENT`. A key may itself hold dots."""
    if isinstance(record, dict) and path in record:
        return record[path]
    key, dot, rest = path.partition(".")
    if isinstance(record, dict) and key in record:
        return _find(record[key], rest)
    if isinstance(record, list) and key.isdecimal() and int(key) < len(record):
        return _find(record[int(key)], rest) if dot else record[int(key)]
    if isinstance(record, list) and key == "*":
        return _column(record, rest) if dot else record
    return _ABSENT


def _column(rows: list[Any], path: str) -> Any:
    """The value at `path` in each row, with None where a row has none. `_ABSENT` if all lack it."""
    # An array that is shorter than most does not say which of its values was left out.
    width = median_high([len(row) for row in rows if isinstance(row, list)] or [0])
    if path.isdecimal() and (at := int(path)) < width:
        return [row[at] if isinstance(row, list) and len(row) >= width else None for row in rows]
    found = [_find(row, path) for row in rows]
    if found and all(value is _ABSENT for value in found):
        return _ABSENT
    return [None if value is _ABSENT else value for value in found]


def _need(record: Any, path: str) -> Any:
    if (value := _find(record, path)) is _ABSENT:
        raise missing(path, record)
    return value
