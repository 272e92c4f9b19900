"""Detection of channels that were read less often than the file's rows were written.

Between two readings, a logger leaves the cells blank, repeats the last reading, or draws a
straight line. Each leaves a mark on the rows that hold a reading: a value, a change of value, or
a change of slope. The marks of a slow channel come at even intervals.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rigwatch.core.samples import Array, Block, Flags

Filling = Literal["blank", "repeated", "interpolated"]

MAX_ROWS_PER_READING = 64
_FEWEST_READINGS = 40
_MOST_READINGS_PER_ROW = 0.8


@dataclass(frozen=True)
class UpsampledChannel:
    """How the rows between readings were filled, and the mean number of rows to a reading."""

    filling: Filling
    rows_per_reading: float

    @property
    def is_regular(self) -> bool:
        """Whether the readings fall on every n-th row, so that their times are known."""
        return self.rows_per_reading.is_integer()

    def readings(self, block: Block, name: str, previous: Block | None) -> Block:
        """The readings of a regular channel in `block`, at their own rate.

        Where the channel is at rest and leaves no marks, they go on from the `previous` ones.
        """
        step, values = int(self.rows_per_reading), block.channels[name]
        marked = np.flatnonzero(_marks(values, self.filling))
        if previous and len(marked) < 3:
            first = round((previous.end - block.start) * block.rate) % step
        else:
            first = int(np.bincount(marked % step, minlength=1).argmax())
        start = block.start + first / block.rate
        return Block(start, block.rate / step, {name: values[first::step]})


def find_slow_channel(values: Array, is_force: bool) -> UpsampledChannel | None:
    """How `values` were filled in between readings, or None if each is a reading of its own."""
    filling: Filling
    for filling in ("blank", "repeated", "interpolated"):
        marks = _marks(values, filling)
        if marks.mean() > _MOST_READINGS_PER_ROW or marks.sum() < _FEWEST_READINGS:
            continue
        rows = np.flatnonzero(marks)
        if filling == "interpolated":
            # A corner that falls between two rows marks them both.
            rows = rows[np.diff(rows, prepend=-2) > 1]
        apart = np.diff(rows)
        if len(apart) < _FEWEST_READINGS or (usual := int(np.median(apart))) > MAX_ROWS_PER_READING:
            continue
        # A reading that equals the last, or is lost, leaves a multiple of the interval.
        if usual > 1 and np.mean(apart % usual == 0) > 0.995 and np.mean(apart == usual) > 0.75:
            is_whole = filling != "interpolated" or len(rows) > 0.99 * marks.sum()
            if is_whole:
                return UpsampledChannel(filling, float(usual))
        near = apart[np.abs(apart - usual) <= 1]
        if len(near) > _MOST_READINGS_PER_ROW * near.sum():
            continue  # Every row is a reading, but for pauses.
        pair = max(np.mean((apart == n) | (apart == n + 1)) for n in (usual - 1, usual))
        # Values that are lost at random leave long intervals and short ones in any order.
        is_even = pair > 0.9 and np.ptp(np.convolve(near, np.ones(20), "valid")) <= 3
        # A sensor may be polled at uneven times. Only a force can truly move in such steps.
        if is_even or (filling == "repeated" and usual > 1 and not is_force):
            mean = float((near if is_even else apart).mean())
            return UpsampledChannel(filling, mean + 1e-9 * mean.is_integer())
    return None


def _marks(values: Array, filling: Filling) -> Flags:
    """The rows that would hold a reading, if the others were filled in this way."""
    if filling == "blank":
        return np.isfinite(values)
    marks = np.zeros(len(values), bool)
    change = np.abs(np.nan_to_num(np.diff(values, 1 if filling == "repeated" else 2)))
    if not change.any():
        return marks
    if filling == "repeated":
        # A coarse sensor on a slow ramp repeats itself too, but moves by one count at a time.
        sizes = change[change > 0]
        marks[1:] = (change > 0) & (np.median(sizes) > 2.5 * sizes.min())
    else:
        # What is left on a straight line is the rounding of its values.
        corners = change > 0.01 * np.quantile(change, 0.99)
        sizes = change[corners]
        marks[1:-1] = corners & (np.quantile(sizes, 0.75) > 2.5 * np.quantile(sizes, 0.1))
    return marks
