"""One stream's metric readings to packets."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigwatch.core.samples import Tally, tally
from rigwatch.core.wire.limits import Rejected
from rigwatch.core.wire.mapping import PayloadFieldMapping
from rigwatch.core.wire.packets import NAN_BYTES, Packet
from rigwatch.core.wire.sparkplug.extraction import NamedSparkplugReading
from rigwatch.core.wire.sparkplug.merging import SparkplugMetricMerger, SparkplugMetricReading
from rigwatch.core.wire.sparkplug.topics import data_topic

OWN_STAMP = "timestamp"  # as a path, the stamp that every metric has


@dataclass(slots=True)
class SparkplugAssemblerState:
    live: SparkplugMetricMerger = field(default_factory=SparkplugMetricMerger)
    historical: SparkplugMetricMerger = field(default_factory=SparkplugMetricMerger)
    rate_value: float | None = None  # the latest of the metric that gives the rate or interval


class SparkplugPacketAssembler:
    """Merges the metrics of each instant into a record, which the stream's mapping then reads."""

    def __init__(self, mapping: PayloadFieldMapping) -> None:
        self._mapping, layout = mapping, mapping.layout
        self.topic = data_topic(mapping.topic)
        self.channels = tuple(mapping.fields.values())
        # The metrics that say when the channels' samples were taken.
        timing = (layout.time, layout.nanoseconds, layout.counter)
        self._timing = tuple(path for path in timing if path and path != OWN_STAMP)
        self._rate_path = layout.rate or layout.interval
        self.required = (*self.channels, *self._timing)
        self.wanted = {*self.required, *filter(None, [self._rate_path])}
        self.state = SparkplugAssemblerState()

    @property
    def has_had_samples(self) -> bool:
        return not all(math.isnan(x.newest_time) for x in (self.state.live, self.state.historical))

    def check(self, readings: list[NamedSparkplugReading]) -> None:
        """Raise `Rejected` if the first instant of a message could not be read."""
        firsts = {name: reading for name, reading, _ in reversed(readings) if name in self.wanted}
        record = self._record(firsts) if firsts else {}
        if all(path in firsts for path in self._timing) and firsts.keys() & self.channels:
            self._mapping.read(record)
        elif firsts.keys() & {*self.channels, self._rate_path}:
            self._mapping.rate_of(record)

    def start(self, values: dict[str, float]) -> None:
        """Take the single values of a birth. They are the present state, and are not samples."""
        self.state.live.latest = {name: values[name] for name in self.channels if name in values}
        self.state.rate_value = values.get(self._rate_path or "")

    def add(
        self, readings: list[NamedSparkplugReading], dropped: Tally
    ) -> list[tuple[Packet, bool]]:
        """Take a message's readings. Returns the finished packets, and which are historical."""
        state, wait = self.state, self._mapping.layout.wait
        packets = []
        for name, reading, _ in readings:
            if name == self._rate_path and reading.first != state.rate_value:
                packets += self.flush(dropped)
                state.rate_value = reading.first
        for merger, is_historical in ((state.historical, True), (state.live, False)):
            own = [x for x in readings if x.is_historical == is_historical]
            if own := [x for x in own if x.name in self.required]:
                if merger.is_ahead_of(min(x.reading.time for x in own), wait):
                    packets += [(x, is_historical) for x in self._take(merger, 0, dropped)]
                for name, reading, _ in own:
                    merger.add(name, reading)
                packets += [(x, is_historical) for x in self._take(merger, wait, dropped)]
        return packets

    def add_late(
        self, readings: list[NamedSparkplugReading], dropped: Tally
    ) -> list[tuple[Packet, bool]]:
        """A message that came out of order neither uses nor changes the latest values."""
        state = self.state
        self.state = SparkplugAssemblerState(rate_value=state.rate_value)
        packets = self.add(readings, dropped) + self.interrupt(dropped)
        self.state = state
        return packets

    def flush(self, dropped: Tally, *, live: bool = True) -> list[tuple[Packet, bool]]:
        """Stop waiting for the metrics that an instant lacks."""
        packets = [(x, True) for x in self._take(self.state.historical, 0, dropped)]
        if live:
            packets += [(x, False) for x in self._take(self.state.live, 0, dropped)]
        return packets

    def interrupt(self, dropped: Tally) -> list[tuple[Packet, bool]]:
        """Messages may have been lost, so no value is known to be unchanged."""
        state = self.state
        state.live.latest, state.historical.latest = {}, {}
        packets = self.flush(dropped)
        for merger in (state.live, state.historical):
            merger.latest, merger.needs_gap = {}, self.has_had_samples
        return packets

    def _take(self, merger: SparkplugMetricMerger, wait: float, dropped: Tally) -> list[Packet]:
        if not any(merger.queues.values()):
            return []
        try:
            rate = self._mapping.rate_of(self._rate_record())
        except Rejected:  # Only timing metrics are waiting, as `check` has let no channel in.
            merger.queues = {}
            return []
        instants = merger.take(self.required, self.channels, rate, wait)
        packets = list(self._read(instants, dropped))
        if packets and merger.needs_gap:
            # The stamps may be too noisy to show a loss, so one missing sample parts the two sides.
            first, merger.needs_gap = packets[0], False
            first.columns = {name: NAN_BYTES + x[8:] for name, x in first.columns.items()}
        return packets

    def _read(
        self, instants: Iterable[dict[str, SparkplugMetricReading]], dropped: Tally
    ) -> Iterator[Packet]:
        for instant in instants:
            if lengths := [instant[name].samples for name in self.channels if name in instant]:
                try:
                    yield self._mapping.read(self._record(instant))
                except Rejected:  # Its counter or time is missing, or its channels do not match.
                    tally(dropped, "unplaced", max(lengths))

    def _rate_record(self) -> dict[str, Any]:
        value = self.state.rate_value
        return {} if value is None or self._rate_path is None else {self._rate_path: value}

    def _record(self, instant: dict[str, SparkplugMetricReading]) -> dict[str, Any]:
        record = self._rate_record()
        for name, reading in instant.items():
            if not reading.is_array:
                record[name] = reading.first
            elif name in self.channels:
                record[name] = np.frombuffer(reading.values)
            else:  # such as a DataSet's column of times
                at = -1 if self._mapping.layout.stamp == "last" else 0
                record[name] = float(np.frombuffer(reading.values)[at])
        # The earliest stamp has the least latency.
        seconds = min(reading.time for reading in instant.values())
        record[OWN_STAMP] = round(seconds * 1000)
        return record
