"""Withholds samples whose stamps cannot align them with other streams, as skew biases a fit."""

from dataclasses import dataclass, field

import numpy as np

from rigwatch.core.samples import Block, Tally, tally

MOST_DOUBT = 0.15  # samples
STAMPS_REMEMBERED = 128


@dataclass(slots=True)
class SkewGuard:
    """For streams that meet by their stamps alone. Jitter that they share does no harm."""

    streams: int
    stamps: list[float] = field(default_factory=list)
    shared: float = 1.0  # a running mean, which is 1 if each stamp comes once from every stream

    def note(self, stamp: float) -> None:
        # Whichever stream brings a stamp first has no match for it.
        match = (stamp in self.stamps) * self.streams / (self.streams - 1)
        self.shared += (match - self.shared) / (8 * self.streams)
        self.stamps.append(stamp)
        del self.stamps[:-STAMPS_REMEMBERED]

    def checked(self, block: Block, doubt: float, dropped: Tally) -> Block:
        """`block`, or as many missing samples if `doubt`, in seconds, is too much."""
        if doubt * block.rate <= MOST_DOUBT or self.shared > 0.75:
            return block
        tally(dropped, "unaligned", len(block))
        missing = {name: np.full(len(block), np.nan) for name in block.channels}
        return Block(block.start, block.rate, missing)
