"""Joins the metrics that were taken at the same instants, in one message or in several.

Sparkplug reports by exception: a value that has not changed is left out. So a channel that lacks
a single value at some instant keeps its previous one, provided that no message has been lost.
That it lacks one is known once it has sent a later value, or after `wait` seconds.
"""

import math
import struct
from bisect import insort
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from rigwatch.core.wire.limits import MAX_FIELDS, MAX_HELD_SAMPLES

_BY_TIME = attrgetter("time")


@dataclass(slots=True)
class SparkplugMetricReading:
    """One report of one metric: a single value, or an array of them, as float64."""

    time: float  # its stamp, in seconds
    values: bytes
    is_array: bool

    @property
    def samples(self) -> int:
        return len(self.values) // 8

    @property
    def first(self) -> float:
        return float(struct.unpack_from("d", self.values)[0])


@dataclass(slots=True)
class SparkplugMetricMerger:
    """A merge by time of one stream's metrics. Keys are their names."""

    queues: dict[str, list[SparkplugMetricReading]] = field(default_factory=dict)
    latest: dict[str, float] = field(default_factory=dict)  # each channel's last single value
    newest_time: float = math.nan  # of the reading that arrived last
    needs_gap: bool = False  # before the next instant

    def add(self, name: str, reading: SparkplugMetricReading) -> None:
        insort(self.queues.setdefault(name, []), reading, key=_BY_TIME)
        self.newest_time = reading.time

    def is_ahead_of(self, time: float, wait: float) -> bool:
        """Whether a reading at `time` would show that the clock has been set back."""
        return any(queue and queue[-1].time > time + wait for queue in self.queues.values())

    def take(
        self, names: Collection[str], channels: Collection[str], rate: float, wait: float
    ) -> Iterator[dict[str, SparkplugMetricReading]]:
        """Remove the instants that are settled, and yield the readings of each, by name.

        `names` are the metrics to wait for, of which `channels` may be reported by exception.
        Readings are of one instant if their stamps differ by less than half of their length.
        """
        queues = {name: self.queues.setdefault(name, []) for name in names}
        used = dict.fromkeys(names, 0)
        is_full = any(
            len(queue) > MAX_FIELDS or len(queue) * queue[-1].samples > MAX_HELD_SAMPLES
            for queue in queues.values()
            if queue
        )
        while heads := {n: queue[used[n]] for n, queue in queues.items() if used[n] < len(queue)}:
            time = min(head.time for head in heads.values())
            is_due = is_full or not abs(self.newest_time - time) < wait
            if len(heads) < len(queues) and not is_due:
                break
            end = time + max(head.samples for head in heads.values()) / rate / 2
            instant = {name: head for name, head in heads.items() if head.time <= end}
            for name in instant:
                used[name] += 1
            yield self._with_unchanged(instant, channels, time)
        for name, queue in queues.items():
            del queue[: used[name]]

    def _with_unchanged(
        self, instant: dict[str, SparkplugMetricReading], channels: Collection[str], time: float
    ) -> dict[str, SparkplugMetricReading]:
        if any(reading.is_array for reading in instant.values()):
            return instant
        has_channel = any(name in instant for name in channels)
        for name in channels:
            if name in instant:
                self.latest[name] = instant[name].first
            elif has_channel and name in self.latest:
                instant[name] = SparkplugMetricReading(
                    time, struct.pack("d", self.latest[name]), False
                )
        return instant
