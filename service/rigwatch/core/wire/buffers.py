"""One channel's samples, buffered until the other channels have the same instants."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from rigwatch.core.samples import Array
from rigwatch.core.wire.packets import NAN_BYTES, array_of, max_reordering_seconds
from rigwatch.core.wire.resample import HALF_WIDTH, interpolate

MAX_HOLD_SECONDS = 3600.0
MAX_HELD_READINGS = 100_000
BY_FIRST, _BY_STOP, _BY_TIME = attrgetter("first"), attrgetter("stop"), attrgetter("time")


@dataclass(slots=True)
class BufferedSegment:
    """Consecutive samples, from index `first` up to `stop`. `time` is the first's device time."""

    first: int
    stop: int
    time: float
    values: bytes
    follows_jump: bool = False  # it arrived further ahead than reordering explains


@dataclass(slots=True)
class ChannelBuffer:
    """One channel's segments in order, with gaps between them. It always keeps at least one.

    Sample i has the nominal time `origin` + i / `rate`. Its device time is that plus the clock
    offset that came with its segment. Segments are joined by index, and read by device time.
    """

    rate: float
    origin: float
    latest_start: float  # the nominal time of the latest block to arrive
    latest_first: int = 0  # and its first index
    segments: list[BufferedSegment] = field(default_factory=list)
    needs_gap: bool = False  # the next new sample is to be replaced by NaN

    @property
    def end(self) -> float:
        return self._end_of(self.segments[-1])

    @property
    def _tolerance(self) -> float:
        """The rounding error, in samples, of a float64 Unix time or a stamp in microseconds."""
        return min(0.05, 1.5e-6 * self.rate)

    def _end_of(self, segment: BufferedSegment) -> float:
        return segment.time + (segment.stop - segment.first) / self.rate

    def _index(self, start: float) -> int:
        return self.latest_first + round((start - self.latest_start) * self.rate)

    def keeps_order(self, start: float, clock_offset: float) -> bool:
        """Whether a block has the same place among the segments by index and by device time."""
        at = bisect_right(self.segments, self._index(start), key=BY_FIRST)
        earliest = self.segments[at - 1].time if at else -math.inf
        latest = self.segments[at].time if at < len(self.segments) else math.inf
        return earliest - 0.5 / self.rate <= start + clock_offset <= latest + 0.5 / self.rate

    def add(self, start: float, clock_offset: float, values: Array) -> int:
        """Keep a block, and return how many of its samples conflict with others and are lost."""
        first = self._index(start)
        self.latest_start, self.latest_first, stop = start, first, first + len(values)
        at = bisect_right(self.segments, stop - 1, key=BY_FIRST)
        previous = self.segments[at - 1] if at else None
        overlap = min(len(values), max(0, previous.stop - first)) if previous else 0
        # Two blocks claim the same instants, so later samples may not continue the earlier ones.
        self.needs_gap |= overlap > 0
        if overlap == len(values):
            return overlap
        # Where the clock offset steps, a read could take its samples from either side of the step.
        step = self._end_of(previous) - start - clock_offset if previous else 0.0
        step = abs(step) if previous and first == previous.stop else step
        lost = min(len(values), round(step * self.rate))
        if lost > overlap + HALF_WIDTH:
            values = np.r_[np.full(lost, np.nan), values[lost:]]
        else:
            lost = overlap
        kept = values[overlap:].tobytes()
        kept, self.needs_gap = NAN_BYTES + kept[8:] if self.needs_gap else kept, False
        gap = first - previous.stop if previous else 0
        follows_jump = gap / self.rate > max_reordering_seconds(len(values) / self.rate)
        time = start + clock_offset + overlap / self.rate
        self.segments.insert(at, BufferedSegment(first + overlap, stop, time, kept, follows_jump))
        for following in self.segments[at + 1 : at + 2]:
            if following.follows_jump and following.first == stop:
                # The clock may have jumped there and come back, so the two are not joined.
                following.values, lost = NAN_BYTES + following.values[8:], lost + 1
        return lost

    def _segment_at(self, time: float) -> int:
        """The position of the last segment that starts by `time`, or -1."""
        return bisect_right(self.segments, time + 0.5 / self.rate, key=_BY_TIME) - 1

    def next_sample_time(self, time: float) -> float:
        """The first time, from `time` on, for which there is a sample."""
        at = self._segment_at(time)
        if at >= 0 and time < self._end_of(self.segments[at]) - 0.5 / self.rate:
            return time
        return self.segments[at + 1].time if at + 1 < len(self.segments) else math.inf

    def readable_until(self, time: float, rate: float, *, past_gaps: bool) -> float:
        """How far the buffer can be read at `rate`, from `time` on, without more samples."""
        segments = self.segments
        at = len(segments) - 1 if past_gaps else self._segment_at(time)
        if at < 0:
            return time
        is_on_grid = self._is_on_grid(segments[at], time, rate)
        while at + 1 < len(segments) and segments[at + 1].first == segments[at].stop:
            at += 1
            is_on_grid = is_on_grid and self._is_on_grid(segments[at], time, rate)
        return self._end_of(segments[at]) - (0 if is_on_grid else (HALF_WIDTH + 1) / self.rate)

    def _is_on_grid(self, segment: BufferedSegment, time: float, rate: float) -> bool:
        """Whether a read at `rate` from `time` needs no interpolation."""
        phase = math.remainder((time - segment.time) * rate, 1)
        return rate == self.rate and abs(phase) <= self._tolerance

    def read(self, time: float, count: int, rate: float) -> Array:
        """`count` values at `rate` from `time` on, with NaN where the channel has no samples."""
        segment = self.segments[max(0, self._segment_at(time))]
        first, length = round((time - segment.time) * rate), segment.stop - segment.first
        if self._is_on_grid(segment, time, rate) and 0 <= first <= length - count:
            return array_of(segment.values[8 * first : 8 * (first + count)])
        return self._interpolate(time + np.arange(count) / rate)

    def _interpolate(self, times: Array) -> Array:
        earliest, latest = (max(0, self._segment_at(time)) for time in (times[0], times[-1]))
        near = self.segments[earliest : latest + 1]
        starts = np.array([segment.time for segment in near])
        owner = np.maximum(np.searchsorted(starts, times + 0.5 / self.rate, side="right") - 1, 0)
        firsts = np.array([segment.first - near[0].first for segment in near])
        positions = firsts[owner] + (times - starts[owner]) * self.rate
        low = math.floor(positions[0]) - HALF_WIDTH - 1
        # Memory is bounded by the length of the read, however far the clock has jumped within it.
        values = np.full(2 * len(times) + 2 * HALF_WIDTH + 8, np.nan)
        positions -= low
        is_outside = (positions < HALF_WIDTH) | (positions > len(values) - HALF_WIDTH - 3)
        low += near[0].first
        for segment in self.segments[bisect_right(self.segments, low, key=_BY_STOP) :]:
            first, stop = max(segment.first, low), min(segment.stop, low + len(values))
            if first >= stop:
                break
            skipped = 8 * (first - segment.first)
            kept = np.frombuffer(segment.values, np.float64, stop - first, skipped)
            values[first - low : stop - low] = kept
        positions[is_outside] = HALF_WIDTH
        with np.errstate(over="ignore", invalid="ignore"):
            result = interpolate(values, positions, self._tolerance)
        result[is_outside | np.isinf(result)] = np.nan
        return result

    def discard_before(self, time: float) -> None:
        """Drop the segments that no read from `time` on can need."""
        del self.segments[: max(0, self._segment_at(time - (HALF_WIDTH + 2) / self.rate))]


@dataclass(slots=True)
class ZeroOrderHold:
    """A slow channel. Each reading holds until the next, for `MAX_HOLD_SECONDS` at most."""

    times: bytes = b""
    values: bytes = b""
    end: float = -math.inf  # of the latest block

    def add(self, times: Array, values: Array, end: float) -> None:
        # A value that was repeated to fill its block need not be kept at every sample.
        is_kept = np.arange(len(values)) % 256 == 0
        is_kept[1:] |= values[1:] != values[:-1]
        is_kept &= ~np.isnan(values)
        times = array_of(self.times, times[is_kept].tobytes())
        order = np.argsort(times, kind="stable")[-max(MAX_HELD_READINGS, 4 * len(values)) :]
        self.values = array_of(self.values, values[is_kept].tobytes())[order].tobytes()
        self.times, self.end = times[order].tobytes(), end

    def read(self, times: Array) -> Array:
        """The reading that holds at each of `times`. Readings from before those are discarded."""
        if not self.times:
            return np.full(len(times), np.nan)
        taken_at, values = np.frombuffer(self.times), np.frombuffer(self.values)
        at = np.searchsorted(taken_at, times + 1e-6, side="right") - 1
        is_valid = (at >= 0) & (times - taken_at[at] <= MAX_HOLD_SECONDS)
        obsolete = 8 * max(0, int(at[0]))
        self.times, self.values = self.times[obsolete:], self.values[obsolete:]
        return np.where(is_valid, values[at], np.nan)
