"""The samples of one continuous clock, sorted into hops.

Hop n holds the samples from n - 1 to n hops after time zero, so neither block size, arrival time
nor a restart can move it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from rigwatch.core.samples import Array, Block, Flags, Tally, tally

# Raw samples are kept for this many windows: one to diagnose, and the filters' reach before it.
WINDOWS_KEPT = 3
# Older hops leave one value each, by which a backlog that is sent again is recognised.
HOPS_MARKED = 1024


@dataclass
class HopSamples:
    """The samples of one hop. NaN marks a missing one, which may still come unless it `arrived`."""

    arrived: Flags
    channels: dict[str, Array] = field(default_factory=dict)


@dataclass
class SampleGrid:
    """The samples of one continuous clock, by hop. Index 0 is at the time `origin`.

    `open` hops may still be filled. `closed` is the last hop that was passed on, and the latest of
    those are `kept`. `marks` holds the first value of older hops, and `backlog` is the last hop
    that a late backlog has reached.
    """

    origin: float
    rate: float
    phase: float = 0.0
    oldest: int = 0
    newest: int = 0
    closed: int | None = None
    open: dict[int, HopSamples] = field(default_factory=dict)
    kept: dict[int, HopSamples] = field(default_factory=dict)
    marks: dict[int, float] = field(default_factory=dict)
    backlog: int | None = None


@dataclass
class HopBuffer:
    """Places blocks of any size and order on its grid, closes each hop, and keeps the latest.

    Times are in seconds.
    """

    window: float
    hop: float
    lateness: float
    grid: SampleGrid = field(default_factory=lambda: SampleGrid(0.0, 0.0))
    dropped: Tally = field(default_factory=dict)
    extra_hops = 0  # Kept beyond the usual. It is not stored: the monitor sets it.

    @cached_property
    def hops(self) -> int:
        """How many hops a window touches."""
        return math.ceil(self.window / self.hop - 1e-9)

    def edge(self, number: float) -> int:
        """The grid index of the first sample after hop `number`."""
        grid = self.grid
        return math.ceil((number * self.hop - grid.origin) * grid.rate - 0.25)

    def flush(self) -> Iterator[int]:
        """Stop waiting for holes."""
        return self._close(patience=0)

    def as_of(self, number: int) -> Self:
        """A view with the usual number of kept hops, of which hop `number` is the last."""
        hops = [each for each in self.grid.kept.items() if each[0] <= number]
        kept = dict(hops[-WINDOWS_KEPT * self.hops - 1 :])
        return replace(self, grid=replace(self.grid, kept=kept))

    def samples(self, names: Sequence[str], first: int, stop: int) -> Array:
        """A copy, of shape (channel, time), of the closed samples between two grid indices."""
        hops: list[tuple[dict[str, Array], int, int]] = []
        kept, number, end = self.grid.kept, self._hop_of(stop - 1), stop
        while end > first:
            start, channels = self.edge(number - 1), kept[number].channels if number in kept else {}
            hops.insert(0, (channels, max(first - start, 0), end - start))
            end, number = start, number - 1
        parts = [
            channels[name][low:high] if name in channels else np.full(high - low, np.nan)
            for name in names
            for channels, low, high in hops
        ]
        return np.concatenate(parts or [np.empty(0)]).reshape(len(names), stop - first)

    def temperature_sum(self, number: int) -> tuple[float, int]:
        """The sum of the temperature readings in a kept hop, and their count."""
        hop = self.grid.kept.get(number)
        if not hop or (readings := hop.channels.get("temperature")) is None:
            return 0.0, 0
        readings = readings[np.isfinite(readings)]
        return float(readings.sum()), len(readings)

    def mean_temperature(self, number: int) -> float | None:
        """Of the window that hop `number` ends, or None if it has no reading."""
        kept, total, count = self.grid.kept, 0.0, 0
        for each in range(number, number - self.hops, -1):
            if each in kept and "temperature" in kept[each].channels:
                part, readings = self.temperature_sum(each)
                total, count = total + part, count + readings
        return total / count if count else None

    def stretches(self, after: int) -> list[tuple[int, int]]:
        """The first and stop index of each run of kept hops later than hop `after`."""
        numbers = {number for number in self.grid.kept if number > after}
        firsts = sorted(self.edge(n - 1) for n in numbers if n - 1 not in numbers)
        stops = sorted(self.edge(n) for n in numbers if n + 1 not in numbers)
        return list(zip(firsts, stops, strict=True))

    def names(self, after: int) -> list[str]:
        """The channels that have a value later than hop `after`."""
        hops = (hop for number, hop in self.grid.kept.items() if number > after)
        found: set[str] = set()
        for hop in hops:
            for name in hop.channels.keys() - found:
                if not math.isnan(hop.channels[name][0]) or not np.isnan(hop.channels[name]).all():
                    found.add(name)
        return sorted(found)

    def recent(self) -> Block | None:
        """The kept samples that lead up to the newest."""
        grid = self.grid
        after = max(grid.kept, default=0) - len(grid.kept) - self.hops
        if not (names := self.names(after)):
            return None
        stretches = self.stretches(after)
        first = max(stretches[0][0], grid.oldest)
        channels = dict(zip(names, self.samples(names, first, stretches[-1][1]), strict=True))
        return Block(grid.origin + first / grid.rate, grid.rate, channels)

    def _hop_of(self, index: int) -> int:
        number = math.floor((self.grid.origin + (index + 0.25) / self.grid.rate) / self.hop)
        while self.edge(number) <= index:
            number += 1
        return number

    def _index(self, block: Block) -> int:
        """Rounding is about the last odd phase, so that jitter cannot tear blocks apart."""
        position = (block.start - self.grid.origin) * self.grid.rate
        if abs(math.remainder(position - self.grid.phase, 1)) > 0.25:
            self.grid.phase = math.remainder(position, 1)
        return round(position - self.grid.phase)

    def _pieces(self, first: int, length: int) -> Iterator[tuple[int, slice, slice]]:
        """Each hop that a block touches, with the block's part of it and its part of the block."""
        index = first
        while index < first + length:
            number = self._hop_of(index)
            start, stop = self.edge(number - 1), min(self.edge(number), first + length)
            yield number, slice(index - start, stop - start), slice(index - first, stop - first)
            index = stop

    def _place(self, block: Block) -> Iterator[int]:
        grid, first = self.grid, self._index(block)
        for number, there, here in self._pieces(first, len(block)):
            values = {name: each[here] for name, each in block.channels.items()}
            if grid.closed is None or number > grid.closed:
                self._fill(self._opened(number), there, values)
                grid.newest = max(grid.newest, first + here.stop)
                if grid.closed is None:
                    grid.oldest = min(grid.oldest, first)
                yield from self._close(round(self.lateness * grid.rate))
                continue
            conflicts = self._count_closed(grid.kept.get(number), there, values)
            if conflicts and first + here.stop == grid.newest:
                # The clock stepped back, so what follows does not continue what came before.
                seam = self._hop_of(grid.newest)
                self._opened(seam).arrived[grid.newest - self.edge(seam - 1)] = True

    def _opened(self, number: int) -> HopSamples:
        if number not in self.grid.open:
            self.grid.open[number] = HopSamples(
                np.zeros(self.edge(number) - self.edge(number - 1), bool)
            )
        return self.grid.open[number]

    def _fill(self, hop: HopSamples, there: slice, values: dict[str, Array]) -> None:
        """Two values for one instant cancel, so that the order of arrival decides nothing."""
        had = hop.arrived[there]
        if not hop.channels and len(had) == len(hop.arrived) and not np.count_nonzero(had):
            hop.channels = {name: np.array(new, float) for name, new in values.items()}
            had.fill(True)
            return
        repeats = int(np.count_nonzero(had))
        differs = _differs(hop, there, values) & had if repeats else None
        for name, new in values.items():
            if name not in hop.channels:
                hop.channels[name] = np.full(len(hop.arrived), np.nan)
            held = hop.channels[name][there]
            held[:] = np.where(had, held, new) if repeats else new
            if differs is not None:
                held[differs] = np.nan
        if differs is not None:
            tally(self.dropped, "conflicting", int(differs.sum()))
            tally(self.dropped, "repeated", repeats - int(differs.sum()))
        hop.arrived[there] = True

    def _count_closed(self, hop: HopSamples | None, there: slice, values: dict[str, Array]) -> int:
        """Count samples that come after their hop has closed. Return how many contradict it."""
        repeats = int(hop.arrived[there].sum()) if hop else 0
        conflicts = int((_differs(hop, there, values) & hop.arrived[there]).sum()) if hop else 0
        tally(self.dropped, "late", there.stop - there.start - repeats)
        tally(self.dropped, "repeated", repeats - conflicts)
        tally(self.dropped, "conflicting", conflicts)
        return conflicts

    def _close(self, patience: int) -> Iterator[int]:
        grid = self.grid
        if grid.closed is None:
            if not grid.open or grid.newest - grid.oldest < self.window * grid.rate - 0.5:
                return
            grid.closed = self._hop_of(grid.oldest) - 1
        while grid.open:
            if not grid.kept or grid.closed + 1 - next(reversed(grid.kept)) >= self.hops:
                grid.closed = min(grid.open) - 1
            number = grid.closed + 1
            start, stop, hop = self.edge(number - 1), self.edge(number), grid.open.get(number)
            awaited = start + hop.arrived.tobytes().rfind(0) + 1 if hop else stop
            if stop > grid.newest or (max(start, grid.oldest) < awaited > grid.newest - patience):
                return
            grid.closed = number
            if hop:
                self._keep(number, grid.open.pop(number))
            if stop - grid.oldest >= self.window * grid.rate - 0.5:
                yield number

    def _keep(self, number: int, hop: HopSamples) -> None:
        kept, marks = self.grid.kept, self.grid.marks
        kept[number] = hop
        while len(kept) > WINDOWS_KEPT * self.hops + 1 + self.extra_hops:
            del kept[next(iter(kept))]
        if hop.channels and hop.arrived.item(0):
            marks[number] = hop.channels[min(hop.channels)].item(0)
            if len(marks) > HOPS_MARKED:
                del marks[next(iter(marks))]


def _differs(hop: HopSamples, there: slice, values: dict[str, Array]) -> Flags:
    differs = np.zeros(there.stop - there.start, bool)
    for name in values.keys() & hop.channels.keys():
        held, new = hop.channels[name][there], values[name]
        differs |= (held != new) & ~(np.isnan(held) & np.isnan(new))
    return differs
