"""Withholds samples whose stamps cannot align them with other streams, as skew biases a fit."""

from dataclasses import dataclass, field

import numpy as np

from rigwatch.core.samples import Block, Tally, tally

MAX_STANDARD_ERROR = 0.15  # of a stream's clock offset, in samples
STAMPS_REMEMBERED = 128


@dataclass(slots=True)
class ChannelSkewCheck:
    """For streams that are aligned by their stamps alone.

    Jitter causes no skew if all streams have the same stamps, so such streams always pass.
    """

    streams: int
    stamps: list[float] = field(default_factory=list)
    shared_fraction: float = 1.0  # a moving average: 1 if every stream sends each stamp, else 0

    def add_stamp(self, stamp: float) -> None:
        # Of n streams that share a stamp, only n − 1 find it here.
        match = (stamp in self.stamps) * self.streams / (self.streams - 1)
        self.shared_fraction += (match - self.shared_fraction) / (8 * self.streams)
        self.stamps.append(stamp)
        del self.stamps[:-STAMPS_REMEMBERED]

    def apply(self, block: Block, standard_error: float, dropped: Tally) -> Block:
        """`block`, or as many NaN if its clock offset's `standard_error`, in seconds, is large."""
        if standard_error * block.rate <= MAX_STANDARD_ERROR or self.shared_fraction > 0.75:
            return block
        tally(dropped, "unaligned", len(block))
        missing = {name: np.full(len(block), np.nan) for name in block.channels}
        return Block(block.start, block.rate, missing)
