"""Keeps evenly spaced samples near the device's clock, by rare steps that each leave a gap."""

import math
from dataclasses import dataclass

from rigwatch.core.samples import Block, Tally, tally

# Drift is tolerated up to the longer of these, because a gap costs the same samples at any rate.
TOLERANCE_SECONDS, TOLERANCE_SAMPLES = 1.0, 500


@dataclass(slots=True)
class ClockDriftCorrector:
    """Adds `shift`, a whole number of samples, to the time of every block.

    When |clock offset − shift| passes the tolerance, the shift steps to the clock offset.
    """

    shift: float = 0.0
    end: float = -math.inf  # of the latest output
    resume_at: float | None = None  # after a step back, samples before this time are dropped

    def apply(self, block: Block, clock_offset: float, dropped: Tally) -> list[Block]:
        """`block`, shifted. The device's time is `clock_offset` seconds ahead of the block's."""
        tolerance = max(TOLERANCE_SECONDS, TOLERANCE_SAMPLES / block.rate)
        if abs(step := clock_offset - self.shift) > tolerance:
            self.shift += round(step * block.rate) / block.rate
            self.resume_at = self.end + 2 / block.rate if step < 0 else None
        if self.shift:
            block = Block(block.start + self.shift, block.rate, block.channels)
        # A short step back is a fast sample clock, which has made more samples than there is time
        # for. A long one is a clock that was set, which the monitor handles.
        if self.resume_at is not None and 0 < self.resume_at - block.start < 4 * tolerance:
            surplus = min(len(block), round((self.resume_at - block.start) * block.rate))
            tally(dropped, "clock_step", surplus)
            if surplus == len(block):
                return []
            block = block.cut(surplus, len(block))
        self.end, self.resume_at = block.end, None
        return [block]
