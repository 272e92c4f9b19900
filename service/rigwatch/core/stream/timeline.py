"""Blocks on any clock go in; hops come out, once each and in order.

A block that is far from the others in time is a stray. Strays are believed only once a window's
worth has come with nothing else between: the clock then jumped. Old samples that were never seen
are a logger's backlog if they go on from where a hole began. If they start within the hole, a clock
that had jumped ahead has come back.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from rigwatch.core.samples import Array, Block, DropReason, Flags, tally
from rigwatch.core.stream.hop_buffer import HopBuffer, HopSamples, SampleGrid

MOST_STRAYS = 256
# Samples that resume after a pause are believed once this much has come, if a window is longer.
PAUSE_PROOF_S = 60.0


@dataclass
class OutOfSequenceBlock:
    """A block far from the others in time, held until it is known whether the clock has jumped.

    `newest` is the newest grid index when it came.
    """

    start: float
    rate: float
    channels: dict[str, Array]
    newest: int

    @property
    def block(self) -> Block:
        return Block(self.start, self.rate, self.channels)

    def extend(self, block: Block, newest: int) -> bool:
        """Join a block that follows on, so that small blocks do not pile up."""
        alike = (block.rate, block.channels.keys()) == (self.rate, self.channels.keys())
        if (
            not alike
            or newest != self.newest
            or abs(block.start - self.block.end) * self.rate > 0.25
        ):
            return False
        self.channels = {
            k: np.concatenate([v, block.channels[k]]) for k, v in self.channels.items()
        }
        return True


@dataclass
class Timeline(HopBuffer):
    """Follows one rig's clock. `clocks` counts the grids that have been begun."""

    clocks: int = 0
    strays: list[OutOfSequenceBlock] = field(default_factory=list)
    is_abandoned: bool = False

    def add(self, block: Block) -> Iterator[int]:
        """Take a block, and yield each hop that ends a window, as it closes."""
        if not (length := len(block)):
            return
        if self._take_whole_hop(block, length):
            assert self.grid.closed is not None
            yield self.grid.closed
            return
        if not self.clocks or self.is_abandoned:
            yield from self.flush() if self.clocks else ()
            self._drop_strays("stray", self.strays)
            self._begin(block)
        if self._belongs(block):
            newest = self.grid.newest
            yield from self._place(block)
            if self.strays and self.grid.newest > newest:
                yield from self._review_strays()
        else:
            yield from self._hold(block)

    def abandon(self) -> None:
        """Take the next block's clock at its word, whatever came before."""
        self.is_abandoned = True

    def waiting(self, after: int | None) -> float:
        """Seconds of samples later than hop `after` that can still go into a window."""
        grid, hops = self.grid, list(self.grid.open.values())
        if after == grid.closed and not (hops or self.strays):
            return 0.0
        if grid.closed is not None:
            first = grid.closed - self.hops + 1
            numbers = range((first if after is None else max(first, after)) + 1, grid.closed + 1)
            hops += [grid.kept[number] for number in numbers if number in grid.kept]
        seconds = sum(int(np.count_nonzero(hop.arrived)) for hop in hops) / (grid.rate or 1)
        for stray in self.strays:
            if abs(stray.start - self.strays[-1].start) < self.window:
                seconds += len(stray.block) / stray.rate
        return seconds

    def _take_whole_hop(self, block: Block, length: int) -> bool:
        """A short cut for the usual block: it is all of the next hop, and nothing is waiting."""
        grid = self.grid
        is_waiting = grid.open or self.strays or self.is_abandoned
        if is_waiting or grid.closed not in grid.kept or block.rate != grid.rate:
            return False
        number, stop = grid.closed + 1, grid.newest + length
        position = (block.start - grid.origin) * grid.rate - grid.phase
        if abs(position - grid.newest) > 0.25 or stop - grid.oldest < self.window * grid.rate - 0.5:
            return False
        if (grid.newest, stop) != (self.edge(number - 1), self.edge(number)):
            return False
        channels = dict(block.channels)
        for name, values in channels.items():
            # Nobody can change values that are the whole of a bytes object.
            base: object = values.base
            if not (isinstance(base, bytes) and len(base) == 8 * length and values.dtype == float):
                channels[name] = np.array(values, float)
        grid.closed, grid.newest = number, stop
        self._keep(number, HopSamples(_all_arrived(length), channels))
        return True

    def _begin(self, block: Block) -> None:
        self.grid = SampleGrid(block.start, block.rate)
        self.clocks, self.is_abandoned = self.clocks + 1, False

    def _offset(self, block: Block) -> float:
        """Seconds from the newest sample to the block; -inf at another rate."""
        if block.rate != self.grid.rate:
            return -math.inf
        return block.start - self.grid.origin - self.grid.newest / self.grid.rate

    def _belongs(self, block: Block) -> bool:
        reach = max(self.lateness, self.hop)
        offset = self._offset(block)
        return -reach - self.window <= offset <= reach or -len(block) / block.rate < offset < 0

    def _hold(self, block: Block) -> Iterator[int]:
        if not (self.strays and self.strays[-1].extend(block, self.grid.newest)):
            self.strays.append(
                OutOfSequenceBlock(block.start, block.rate, dict(block.channels), self.grid.newest)
            )
        if reason := self._known_as(block):
            self._drop_strays(reason, [s for s in self.strays if self._offset(s.block) < 0])
            return
        self._drop_strays("stray", self.strays[:-MOST_STRAYS])
        fresh = [stray.block for stray in self.strays if stray.newest == self.grid.newest]
        ahead = self._offset(block) > 0
        alike = [each for each in fresh if (self._offset(each) > 0) == ahead]
        needed = min(self.window, PAUSE_PROOF_S) if ahead else self.window
        if sum(len(each) / each.rate for each in alike) < needed - 0.5 / block.rate:
            return
        waiting = [s.block for s in self.strays if (self._offset(s.block) > 0) == ahead]
        self._drop_strays("stray", [s for s in self.strays if (self._offset(s.block) > 0) != ahead])
        self.strays = []
        earliest, *others = sorted(waiting, key=lambda each: each.start)
        # A first burst that is shorter than a window may still be long enough to prove its clock.
        is_proved = self.grid.newest - self.grid.oldest >= PAUSE_PROOF_S * self.grid.rate - 0.5
        if not ahead or (self.grid.closed is None and not is_proved):
            yield from self.flush()
            self._begin(earliest)
        yield from self._place(earliest)
        for other in others:
            yield from self.add(other)

    def _known_as(self, block: Block) -> DropReason | None:
        """Whether an old block is a repeat, or was missed, by the marks of the hops it begins."""
        marks = self.grid.marks
        if not marks or not -math.inf < self._offset(block) < 0:
            return None
        first = round((block.start - self.grid.origin) * self.grid.rate - self.grid.phase)
        for number, there, here in self._pieces(first, len(block)):
            if there.start == 0 and number >= next(iter(marks)):
                if number not in marks:
                    return "late" if self._is_backlog(number, block) else None
                value = block.channels[min(block.channels)][here.start]
                return "repeated" if np.array_equal(value, marks[number], True) else None
        return None

    def _is_backlog(self, number: int, block: Block) -> bool:
        """Whether a block that begins hop `number` goes on from a hole's start, or from another."""
        grid = self.grid
        near = range(number - 1 - self.hops // 2, number + 1)
        if not any(each in grid.marks or each == grid.backlog for each in near):
            return False
        grid.backlog = math.ceil(block.end / self.hop)
        return True

    def _review_strays(self) -> Iterator[int]:
        """Place those that the stream has caught up with, and give up on the stale."""
        due = [stray for stray in self.strays if self._belongs(stray.block)]
        self.strays = [stray for stray in self.strays if not self._belongs(stray.block)]
        stale = self.grid.newest - self.lateness * self.grid.rate
        self._drop_strays("stray", [stray for stray in self.strays if stray.newest < stale])
        for stray in due:
            yield from self.add(stray.block)

    def _drop_strays(self, reason: DropReason, strays: list[OutOfSequenceBlock]) -> None:
        if gone := set(map(id, strays)):
            tally(self.dropped, reason, sum(len(stray.block) for stray in strays))
            self.strays = [stray for stray in self.strays if id(stray) not in gone]


@lru_cache(maxsize=64)
def _all_arrived(length: int) -> Flags:
    """Closed hops never change, so they can share this."""
    return np.ones(length, bool)
