"""How many values a rig keeps in memory, and the refusal of samples that would need too many."""

from collections.abc import Iterable, Iterator

from rigwatch.core.samples import Block
from rigwatch.core.settings import RigSettings
from rigwatch.core.stream.hop_buffer import WINDOWS_KEPT
from rigwatch.core.wire.limits import Rejected

# 400 MB as doubles. They are all in the rig's checkpoint, and SQLite stores 1 GB in a row at most.
MAX_HELD_VALUES = 50_000_000


def within_memory(blocks: Iterable[Block], settings: RigSettings) -> Iterator[Block]:
    """Each block, until one has rate * channels * (3 window + 2 hop + lateness) past the limit.

    A block's own length does not count, because one sample opens a whole hop of every channel.
    """
    seconds = WINDOWS_KEPT * settings.window + 2 * settings.hop + settings.lateness
    for block in blocks:
        if (values := block.rate * len(block.channels) * seconds) > MAX_HELD_VALUES:
            raise Rejected(
                "too_many_samples",
                f"{len(block.channels)} channels at {block.rate:,.0f} Hz would keep {values:,.0f} "
                f"values in memory, over {seconds:g} s; the limit is {MAX_HELD_VALUES:,}. Send "
                "fewer channels or a lower rate, or shorten window or lateness",
            )
        yield block
