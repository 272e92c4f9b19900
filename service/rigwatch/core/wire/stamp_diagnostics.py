"""Finds from a stream's stamps their resolution, a wrong unit, or a clock that has stopped."""

import math
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from statistics import median

import numpy as np

from rigwatch.core.samples import Array
from rigwatch.core.wire.packets import Packet

UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
STAMPS_REMEMBERED = 4
INTERVALS_REMEMBERED, INTERVALS_NEEDED = 9, 3
# Short messages are measured together, so that the rounding of their stamps averages out.
INTERVAL_SAMPLES = 32


@dataclass(slots=True)
class StampDiagnostics:
    """For one stream. An *interval* is some consecutive messages that start at a new stamp."""

    stamps: list[float] = field(default_factory=list)  # the last few that differ
    repeats: int = 0  # messages that had the latest stamp, after its first
    repeated_seconds: float = 0.0  # of samples in those messages
    resolution: float = 0.0  # of the stamps in seconds, if that is longer than a message; else 0
    first_readings: bytes = b""  # of the latest message, to recognise a duplicate
    # At the start of each interval: the stamp, the seconds of samples in the interval before,
    # and the time of arrival.
    intervals: list[tuple[float, float, float]] = field(default_factory=list)
    interval_seconds: float = 0.0  # of samples in the present interval

    def update(self, packet: Packet, received: float, *, may_be_duplicate: bool) -> None:
        """Take the stream's next message."""
        stamps, seconds = self.stamps, packet.samples / packet.rate
        is_new = not stamps or packet.stamp != stamps[-1]
        if may_be_duplicate:
            previous = self.first_readings
            self.first_readings = b"".join([column[:64] for column in packet.columns.values()])
            if not is_new and previous == self.first_readings:
                return
        if is_new:
            stamps.append(packet.stamp)
            del stamps[:-STAMPS_REMEMBERED]
            self.repeats, self.repeated_seconds = 0, 0.0
            if self.resolution:
                self._find_resolution(packet)
            if not self.intervals or self.interval_seconds >= INTERVAL_SAMPLES / packet.rate:
                self._start_interval(packet.stamp, received)
        elif not packet.maybe_duplicate:
            self.repeats += 1
            self.repeated_seconds += seconds
            # A few single samples with one stamp are ordinary, and count as noisy stamps.
            needed = 1 if packet.samples > 1 else INTERVAL_SAMPLES
            if not self.resolution and self.repeats == needed:
                self._find_resolution(packet)
        self.interval_seconds += seconds

    def count_ordinary(self, stamps: Array, rate: float) -> int:
        """How many of these single samples are surely from neither a coarse nor a stopped clock."""
        half = min(INTERVAL_SAMPLES // 2, max(2, int(rate)))
        if self.resolution or self.repeats + 1 >= half:
            return 0
        repeated = np.flatnonzero(stamps[half - 1 :] == stamps[: max(0, len(stamps) - half + 1)])
        return int(repeated[0]) if len(repeated) else len(stamps)

    def update_batch(self, stamps: Array, rate: float, received: float) -> None:
        """Take single samples whose stamps are ordinary and never fall, as one interval."""
        if self.interval_seconds >= INTERVAL_SAMPLES / rate:
            self._start_interval(float(stamps[0]), received)
        self.interval_seconds += len(stamps) / rate
        recent = stamps[-STAMPS_REMEMBERED * INTERVAL_SAMPLES // 2 :].tolist()
        equal = recent.count(recent[-1])
        self.repeats = self.repeats + equal if recent[-1] == self.stamps[-1] else equal - 1
        self.repeated_seconds = self.repeats / rate
        self.stamps = [stamp for stamp, _ in groupby(self.stamps + recent)][-STAMPS_REMEMBERED:]

    def _start_interval(self, stamp: float, received: float) -> None:
        self.intervals.append((stamp, self.interval_seconds, float(received)))
        del self.intervals[: -INTERVALS_REMEMBERED - 1]
        self.interval_seconds = 0.0

    @property
    def has_stopped(self) -> bool:
        """Whether new samples have kept one stamp for twice its resolution, and for 2 s."""
        return self.repeated_seconds >= 2 * max(1.0, self.resolution)

    def unit_fault(self, unit: str, advice: str) -> str | None:
        """A sentence, if stamps that are read in `unit` do not advance as fast as the samples.

        The ratio of the two is the median, over the intervals, of Δstamp / (samples / rate).
        `advice` has `{}` for the unit that would make it 1.
        """
        pairs = list(pairwise(self.intervals))
        if len(pairs) < INTERVALS_NEEDED:
            return None
        ratios = [abs(later[0] - earlier[0]) / later[1] for earlier, later in pairs]
        ratio = median(ratios)
        if not ratio or 0.1 < ratio < 10:
            return None
        # If a logger sleeps between its messages, its stamps advance as the times of arrival do.
        if ratio > 1 and median((b[2] - a[2]) / b[1] for a, b in pairs) > ratio / 2:
            return None
        found = f"The stamps advance {ratio:.4g} s for each second of samples: is the unit right?"
        tolerance = 0.05 + 3 * median(abs(each / ratio - 1) for each in ratios)
        for other, per_second in UNITS_PER_SECOND.items():
            if abs(ratio * UNITS_PER_SECOND[unit] / per_second - 1) <= tolerance:
                return f"{found} {advice.format(other)}"
        return f"{found} If it is, check the rate" if ratio < 1 else None

    def _find_resolution(self, packet: Packet) -> None:
        resolution = _resolution_of(self.stamps)
        self.resolution = resolution if resolution > packet.seconds else 0.0


def _resolution_of(stamps: list[float]) -> float:
    """The coarsest step that the stamps' digits allow: a float32's, or 1, 0.1 or 0.01 s. Else 0."""
    steps = (
        step
        for step in (1.0, 0.1, 0.01)
        if all(abs(math.remainder(stamp, step)) < 1e-6 for stamp in stamps)
    )
    decimal, binary = next(steps, 0.0), float(np.spacing(np.float32(abs(stamps[-1]))))
    # As text, a float32 may have only the digits that tell it from its neighbours. Many round
    # numbers have that form too, so a single such stamp is taken for a clock that has stopped.
    is_float32 = all(
        abs(float(np.float32(stamp)) - stamp) < min(0.006, binary / 16)
        or (float(str(np.float32(stamp))) == stamp and (len(stamps) > 1 or binary <= 1))
        for stamp in stamps
    )
    return max(decimal, binary) if is_float32 else decimal
