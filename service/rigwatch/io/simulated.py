"""A simulated rig as a source of blocks."""

from collections.abc import Iterator

import numpy as np

from rigwatch.core.samples import Block, spans_of
from rigwatch_sim import Ambient, Simulation


def simulated_blocks(simulation: Simulation, seconds: float, start: float) -> Iterator[Block]:
    """The next `seconds`, with the rig's time 0 at sample time `start`, less any lost samples.

    A second that is wholly lost gives an empty block, so that its reader can keep pace and stop.
    """
    step = 10.0 if isinstance(simulation.rig.excitation, Ambient) else 1.0
    for channels in simulation.stream(seconds, step):
        block = Block(start + float(channels.pop("time")[0]), simulation.rig.rate, channels)
        kept = np.isfinite(channels[simulation.rig.channels[0]])
        for first, stop in spans_of(kept) or [[len(block), len(block)]]:
            yield block.cut(first, stop)
