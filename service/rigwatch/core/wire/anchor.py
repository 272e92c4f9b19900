"""Keeps evenly spaced samples near the device's clock, by rare steps that each leave a gap."""

import math
from dataclasses import dataclass

from rigwatch.core.samples import Block, Tally, tally

# The drift that is borne is the longer of these: a gap costs the same samples at any rate.
TOLERANCE_SECONDS, TOLERANCE_SAMPLES = 1.0, 500


@dataclass(slots=True)
class Anchor:
    """A constant shift of sample time, a whole number of samples."""

    shift: float = 0.0
    end: float = -math.inf
    resume: float | None = None  # after a step back, nothing is passed on until this time

    def apply(self, block: Block, lag: float, dropped: Tally) -> list[Block]:
        """`block` in the device's time, which is `lag` seconds ahead of the block's."""
        tolerance = max(TOLERANCE_SECONDS, TOLERANCE_SAMPLES / block.rate)
        if abs(step := lag - self.shift) > tolerance:
            self.shift += round(step * block.rate) / block.rate
            # A fast sample clock has made more samples than there is time for. A long way back
            # is a clock that was set, which the monitor can see for itself.
            self.resume = self.end + 2 / block.rate if -3 * tolerance < step < 0 else None
        if self.shift:
            block = Block(block.start + self.shift, block.rate, block.channels)
        if self.resume is not None and 0 < self.resume - block.start < 4 * tolerance:
            surplus = min(len(block), round((self.resume - block.start) * block.rate))
            tally(dropped, "clock_step", surplus)
            if surplus == len(block):
                return []
            block = block.cut(surplus, len(block))
        self.end, self.resume = block.end, None
        return [block]
