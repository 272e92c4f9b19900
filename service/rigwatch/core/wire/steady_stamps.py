"""`StampSequencer`'s rule, applied at once to single samples that come in order with no loss.

It makes the same checks at the same samples, and stops before the first that could need a gap.
"""

import numpy as np

from rigwatch.core.samples import Block
from rigwatch.core.wire.packets import (
    BlockWithOffset,
    SampleBatch,
    array_of,
    max_reordering_seconds,
)
from rigwatch.core.wire.stamps import MAX_PENDING, StampSequencer, allowed_rise, packets_per_block


def is_steady(sequencer: StampSequencer, batch: SampleBatch) -> bool:
    """Whether the sequencer has a grid, and holds only plain single samples like the batch's."""
    return (
        sequencer.is_noisy
        and sequencer.rate == batch.rate
        and None not in (sequencer.min_residual, sequencer.last_output)
        and not (sequencer.needs_gap or sequencer.jump.outliers)
        and all(
            packet.samples == 1 and not (packet.maybe_duplicate or packet.was_reordered)
            for packet in sequencer.pending
        )
    )


def place_steadily(
    sequencer: StampSequencer, batch: SampleBatch
) -> tuple[int, list[BlockWithOffset]]:
    """Give a steady sequencer the start of `batch`. Returns how many it took, and its output."""
    assert sequencer.min_residual is not None and sequencer.newest_time is not None
    if not len(batch):
        return 0, []
    rate, origin, index, pending = batch.rate, sequencer.origin, sequencer.index, sequencer.pending
    like, held = batch.packet(0), len(pending)
    size, rise, margin = packets_per_block(like), allowed_rise(like), like.seconds / 2
    steps = batch.times - np.concatenate(([sequencer.newest_time], batch.times[:-1]))
    longest = min(max_reordering_seconds(like.seconds), sequencer.wait + 2 * like.seconds)
    irregular = np.flatnonzero((steps < 0) | (steps > longest))
    in_order = batch.times[: irregular[0] if len(irregular) else None]
    times = np.concatenate(([packet.time for packet in pending], in_order))
    residuals = (times - origin - np.arange(index, index + len(times)) / rate).tolist()

    # Of `times`, the sequencer has taken those before `taken`, and output those before `done`.
    done, taken, minimum = 0, held, sequencer.min_residual
    while taken < len(times):
        check = taken + max(1, size - sequencer.unchecked)
        if check > len(times):
            sequencer.unchecked, taken = sequencer.unchecked + len(times) - taken, len(times)
            break
        if check - done >= MAX_PENDING or times[check - 1] - times[done] >= sequencer.wait:
            break  # The check could time out.
        sequencer.unchecked, taken = 0, check
        while done < taken:
            stop, threshold = taken, minimum + margin
            while stop > done and residuals[stop - 1] > threshold:
                stop -= 1
            if stop == done:
                break
            for residual in residuals[done:stop]:
                minimum += rise
                if residual < minimum:
                    minimum = residual
            for first in range(done, stop, size):
                group = residuals[first : min(stop, first + size)]
                sequencer.offset.add(origin + (index + first) / rate, sum(group) / len(group))
            done = stop

    if taken > held:
        sequencer.newest_time = float(times[taken - 1])
    new = (batch.packet(at - held) for at in range(max(held, done), taken))
    sequencer.pending = [*pending[done:], *new]
    if not done:
        return taken - held, []
    sequencer.min_residual, sequencer.index = minimum, index + done
    sequencer.last_output = float(times[done - 1]), None
    channels = {
        name: array_of(*(x.columns[name] for x in pending[:done]), new[: 8 * max(0, done - held)])
        for name, new in batch.columns.items()
    }
    block = Block(origin + index / rate, rate, channels)
    return taken - held, [(block, sequencer.offset.at((block.start + block.end) / 2))]
