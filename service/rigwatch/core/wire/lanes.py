"""One channel's samples while they wait for the other channels."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from rigwatch.core.samples import Array
from rigwatch.core.wire.packets import MISSING, array_of, overtaking
from rigwatch.core.wire.resample import REACH, interpolate

HOLD_SECONDS = 3600.0
MAX_READINGS = 100_000
FIRST, _STOP, _TIME = attrgetter("first"), attrgetter("stop"), attrgetter("time")


@dataclass(slots=True)
class Piece:
    """Samples from index `first` up to `stop`. `time` is when the first was truly taken."""

    first: int
    stop: int
    time: float
    values: bytes
    is_far: bool = False  # it came too far ahead to have merely overtaken the others


@dataclass(slots=True)
class Lane:
    """Pieces in order, with holes between them. It always keeps at least one."""

    rate: float
    origin: float  # the time of index 0 on the lane's own grid
    latest_start: float
    latest_first: int = 0
    pieces: list[Piece] = field(default_factory=list)
    is_torn: bool = False

    @property
    def end(self) -> float:
        return self.end_of(self.pieces[-1])

    @property
    def tolerance(self) -> float:
        """In samples: what a float64 of Unix time, or a stamp in microseconds, cannot tell."""
        return min(0.05, 1.5e-6 * self.rate)

    def end_of(self, piece: Piece) -> float:
        return piece.time + (piece.stop - piece.first) / self.rate

    def _index(self, start: float) -> int:
        return self.latest_first + round((start - self.latest_start) * self.rate)

    def keeps_order(self, start: float, lag: float) -> bool:
        """Whether a block has the same place among the pieces by its index and by its true time."""
        at = bisect_right(self.pieces, self._index(start), key=FIRST)
        earliest = self.pieces[at - 1].time if at else -math.inf
        latest = self.pieces[at].time if at < len(self.pieces) else math.inf
        return earliest - 0.5 / self.rate <= start + lag <= latest + 0.5 / self.rate

    def add(self, start: float, lag: float, values: Array) -> int:
        """Keep a block, and return how many of its samples had their place taken, or in doubt."""
        first = self._index(start)
        self.latest_start, self.latest_first, stop = start, first, first + len(values)
        at = bisect_right(self.pieces, stop - 1, key=FIRST)
        taken = min(len(values), max(0, self.pieces[at - 1].stop - first)) if at else 0
        # Two accounts of the same instants: what follows may not be joined to what went before.
        self.is_torn |= taken > 0
        if taken < len(values):
            # Across a step of the lag, a channel could be read from either side of it.
            step = self.end_of(self.pieces[at - 1]) - start - lag if at else 0.0
            step = abs(step) if at and first == self.pieces[at - 1].stop else step
            if (doubtful := min(len(values), round(step * self.rate))) > taken + REACH:
                values = np.r_[np.full(doubtful, np.nan), values[doubtful:]]
            else:
                doubtful = taken
            kept = values[taken:].tobytes()
            kept, self.is_torn = MISSING + kept[8:] if self.is_torn else kept, False
            hole = first - self.pieces[at - 1].stop if at else 0
            is_far = hole / self.rate > overtaking(len(values) / self.rate)
            piece = Piece(first + taken, stop, start + lag + taken / self.rate, kept, is_far)
            self.pieces.insert(at, piece)
            taken = doubtful
            for ahead in self.pieces[at + 1 : at + 2]:
                if ahead.is_far and ahead.first == stop:
                    # The clock may have jumped there and come back, so the two are not joined.
                    ahead.values, taken = MISSING + ahead.values[8:], taken + 1
        return taken

    def _at(self, time: float) -> int:
        """The last piece that starts by `time`, or -1."""
        return bisect_right(self.pieces, time + 0.5 / self.rate, key=_TIME) - 1

    def next_data(self, time: float) -> float:
        """The first time, from `time` on, for which there is a sample."""
        at = self._at(time)
        if at >= 0 and time < self.end_of(self.pieces[at]) - 0.5 / self.rate:
            return time
        return self.pieces[at + 1].time if at + 1 < len(self.pieces) else math.inf

    def ready(self, time: float, rate: float, *, past_holes: bool) -> float:
        """How far the lane can be read at `rate`, from `time` on, without waiting."""
        at = len(self.pieces) - 1 if past_holes else self._at(time)
        if at < 0:
            return time
        is_on_grid = self._is_on_grid(self.pieces[at], time, rate)
        while at + 1 < len(self.pieces) and self.pieces[at + 1].first == self.pieces[at].stop:
            at += 1
            is_on_grid = is_on_grid and self._is_on_grid(self.pieces[at], time, rate)
        return self.end_of(self.pieces[at]) - (0 if is_on_grid else (REACH + 1) / self.rate)

    def _is_on_grid(self, piece: Piece, time: float, rate: float) -> bool:
        """Whether a read at `rate` from `time` needs no interpolation."""
        phase = math.remainder((time - piece.time) * rate, 1)
        return rate == self.rate and abs(phase) <= self.tolerance

    def read(self, time: float, count: int, rate: float) -> Array:
        """`count` values at `rate` from `time` on, with NaN where the channel has no samples."""
        piece = self.pieces[max(0, self._at(time))]
        first = round((time - piece.time) * rate)
        if self._is_on_grid(piece, time, rate) and 0 <= first <= piece.stop - piece.first - count:
            return array_of(piece.values[8 * first : 8 * (first + count)])
        return self._interpolated(time + np.arange(count) / rate)

    def _interpolated(self, times: Array) -> Array:
        near = self.pieces[max(0, self._at(times[0])) : max(0, self._at(times[-1])) + 1]
        starts = np.array([piece.time for piece in near])
        of = np.maximum(np.searchsorted(starts, times + 0.5 / self.rate, side="right") - 1, 0)
        firsts = np.array([piece.first - near[0].first for piece in near])
        positions = firsts[of] + (times - starts[of]) * self.rate
        low = math.floor(positions[0]) - REACH - 1
        # However the clock jumps, a read spans little more than a sample for each of `times`.
        values = np.full(2 * len(times) + 2 * REACH + 8, np.nan)
        positions -= low
        is_beyond = (positions < REACH) | (positions > len(values) - REACH - 3)
        low += near[0].first
        for piece in self.pieces[bisect_right(self.pieces, low, key=_STOP) :]:
            first, stop = max(piece.first, low), min(piece.stop, low + len(values))
            if first >= stop:
                break
            kept = np.frombuffer(piece.values, np.float64, stop - first, 8 * (first - piece.first))
            values[first - low : stop - low] = kept
        positions[is_beyond] = REACH
        with np.errstate(over="ignore", invalid="ignore"):
            result = interpolate(values, positions, self.tolerance)
        result[is_beyond | np.isinf(result)] = np.nan
        return result

    def forget(self, time: float) -> None:
        """Drop what no read from `time` on can need."""
        del self.pieces[: max(0, self._at(time - (REACH + 2) / self.rate))]


@dataclass(slots=True)
class Readings:
    """A slow channel, which is never interpolated: each reading holds until the next."""

    times: bytes = b""
    values: bytes = b""
    end: float = -math.inf

    def add(self, times: Array, values: Array, end: float) -> None:
        # A value that was repeated to fill its block need not be kept at every sample.
        known = np.arange(len(values)) % 256 == 0
        known[1:] |= values[1:] != values[:-1]
        known &= ~np.isnan(values)
        times = array_of(self.times, times[known].tobytes())
        order = np.argsort(times, kind="stable")[-max(MAX_READINGS, 4 * len(values)) :]
        self.values = array_of(self.values, values[known].tobytes())[order].tobytes()
        self.times, self.end = times[order].tobytes(), end

    def read(self, times: Array) -> Array:
        """The readings in force at `times`. Those that they have replaced are forgotten."""
        if not self.times:
            return np.full(len(times), np.nan)
        taken, values = np.frombuffer(self.times), np.frombuffer(self.values)
        at = np.searchsorted(taken, times + 1e-6, side="right") - 1
        is_valid = (at >= 0) & (times - taken[at] <= HOLD_SECONDS)
        used = 8 * max(0, int(at[0]))
        self.times, self.values = self.times[used:], self.values[used:]
        return np.where(is_valid, values[at], np.nan)
