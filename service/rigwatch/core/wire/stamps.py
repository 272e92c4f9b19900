"""Packets placed in time by their stamps, which may be exact or noisy.

Samples are evenly spaced even where stamps are not. So noisy stamps never place a sample: they
only order the packets, and show where one is missing. A packet's *residual* is its stamp less the
time it would have if nothing were missing. Jitter scatters residuals above a floor, and a loss
lifts that floor by a whole packet. A residual near the floor therefore vouches for every packet
before it. When none has come after a wait, a packet was lost, and a gap is left.
"""

import math
from bisect import bisect_right
from copy import copy
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from rigwatch.core.samples import Block, Tally, tally
from rigwatch.core.wire.packets import (
    MISSING,
    REORDERED,
    Packet,
    Strays,
    block_of,
    is_too_much,
    overtaking,
)
from rigwatch.core.wire.trend import Trend

# A block on its stream's own grid, and how far the device's clock is ahead of that grid.
Placed = tuple[Block, float]

STAMP_ROUNDING = 2e-6
SHORT_PACKET = 8  # samples; the stamps of shorter ones are often coarser than their length
PACKETS_IN_DOUBT = 32
PAUSE_DESPITE_SEQ = 0.1  # seconds


def _order(packet: Packet) -> tuple[int, float]:
    return packet.count or 0, packet.time


@dataclass(slots=True)
class JitterTest:
    """Tells stamps that jitter or drift from exact ones with gaps, repeats and reordering."""

    recent: list[tuple[float, float]] = field(default_factory=list)  # each start and end
    misses: int = 0  # a bit for each of the last 16 packets

    def fails(self, packet: Packet) -> bool:
        start, sample = packet.time, 1 / packet.rate
        if any(start == earlier for earlier, _ in self.recent):
            return False
        # A packet that overtook this one says nothing of where this one should start.
        middle = start + packet.seconds / 2
        ends = (end for earlier, end in self.recent if earlier < middle)
        miss = min((start - end for end in ends), key=abs, default=math.inf)
        tolerance = max(0.1 * sample, STAMP_ROUNDING)
        # A late start may be a true gap, unless it is slight and falls between two samples.
        is_slight = 0 < miss < max(0.01 * packet.seconds, 0.5 * sample)
        is_miss = (is_slight and abs(math.remainder(miss, sample)) > tolerance) or (
            tolerance < -miss < max(packet.seconds / 2, PAUSE_DESPITE_SEQ)
        )
        # Small misses add up, so that a slow drift shows too.
        ideal = start - miss if abs(miss) < 0.3 * sample else start
        self.recent = [*self.recent[-15:], (start, ideal + packet.seconds)]
        self.misses = (self.misses << 1 | is_miss) & 0xFFFF
        return self.misses.bit_count() >= 3


@dataclass(slots=True)
class StampClock:
    """One stream at one nominal rate."""

    rate: float
    wait: float
    is_noisy: bool
    test: JitterTest | None = None
    newest: float | None = None
    strays: Strays = field(default_factory=Strays)
    held: list[Packet] = field(default_factory=list)
    unchecked: int = 0
    origin: float = 0.0
    index: int = 0  # of the next sample, counted from `origin`
    floor: float | None = None
    last: tuple[float, int | None] | None = None  # stamp and count of the last packet placed
    is_torn: bool = False
    trend: Trend = field(default_factory=Trend)

    def learn(self, packet: Packet) -> None:
        """Start to treat the stamps as noisy, once they prove to be."""
        if self.test and self.test.fails(packet):
            self.is_noisy, self.test = True, None

    def place(self, packet: Packet, dropped: Tally) -> list[Placed]:
        reach = self.wait + 2 * packet.seconds
        is_behind = self._is_behind(packet)
        if packet.twin and (is_behind or not self.is_noisy):
            tally(dropped, "repeated", packet.samples)
            return []
        ahead = 0.0 if self.newest is None else packet.time - self.newest
        # Sorted by stamp, the packets of a clock that comes back would mingle with later ones.
        leap = abs(ahead) if self.last is None else ahead
        is_far = self.is_noisy and packet.count is None and leap > overtaking(packet.seconds)
        if not (is_behind or is_far) and abs(ahead) <= reach:
            # If the clock was set back a little, samples are missing that no stamp will show.
            self.is_torn |= any(self._is_behind(stray) for stray in self.strays.packets)
            self.strays.drop(dropped)
            return self._accept(packet, dropped)
        if not self.strays.confirm(packet, packet.time, reach, dropped):
            return []
        placed = self._release(dropped, final=True)
        self.newest = self.floor = self.last = None
        return placed + [x for stray in self.strays.take() for x in self._accept(stray, dropped)]

    def flush(self, dropped: Tally) -> list[Placed]:
        self.is_torn |= any(self._is_behind(stray) for stray in self.strays.packets)
        self.strays.drop(dropped)
        return self._release(dropped, final=True)

    def _is_behind(self, packet: Packet) -> bool:
        newest = self.held[-1] if self.held else packet
        if packet.count is not None and newest.count is not None and packet.time > newest.time:
            # A counter that has begun again must not be sorted in among the packets that are held.
            fall = newest.count - packet.count
            if fall > REORDERED or (fall >= 0 and any(x.count == packet.count for x in self.held)):
                return True
        if self.last is None:
            return False
        time, count = self.last
        if count is None or packet.count is None:
            return packet.time < time
        return packet.count <= count

    def _accept(self, packet: Packet, dropped: Tally) -> list[Placed]:
        self.newest = packet.time if self.newest is None else max(self.newest, packet.time)
        if not self.is_noisy:
            return [(block_of(packet.time, [packet]), 0.0)]
        at = bisect_right(self.held, _order(packet), key=_order)
        self.held.insert(at, packet)
        if at < len(self.held) - 1 and packet.count is None and not packet.twin:
            for each in self.held[at:]:
                each.shuffled = True
        self.unchecked += 1
        if self.unchecked < self._batch(packet):
            return []
        self.unchecked = 0
        return self._release(dropped, final=False)

    def _batch(self, packet: Packet) -> int:
        """How many packets like this one make a block: short ones are gathered for 50 ms."""
        return min(32, int(0.05 / packet.seconds) or 1) if packet.samples < SHORT_PACKET else 1

    def _release(self, dropped: Tally, *, final: bool) -> list[Placed]:
        placed: list[Placed] = []
        while self.held:
            residuals = self._residuals()
            vouched = self._vouched(residuals)
            if vouched:
                placed += self._emit(residuals[:vouched], dropped)
            elif not (final or self._is_overdue()):
                break
            elif not self._promote_twin(dropped, final=final):
                self._give_up(residuals, dropped)
        return placed

    def _residuals(self) -> list[float]:
        """For the held packets, up to the first skip in their counts. A twin takes no room."""
        residuals, index, count = [], self.index, self.held[0].count
        for packet in self.held:
            if packet.count != count:
                break
            if packet.twin:
                residuals.append(math.inf)
            else:
                residuals.append(packet.time - self.origin - index / self.rate)
                index += packet.samples
            count = None if count is None else count + 1
        return residuals

    def _skipped(self) -> int:
        """How many messages the counter says are missing before the first that is held."""
        count = self.held[0].count
        if self.last is None or self.last[1] is None or count is None:
            return 0
        return count - self.last[1] - 1

    def _ceiling(self, packet: Packet) -> float:
        """The highest residual at which nothing can be missing before `packet`."""
        assert self.floor is not None
        return self.floor + max(packet.seconds / 2, PAUSE_DESPITE_SEQ * (packet.count is not None))

    def _vouched(self, residuals: list[float]) -> int:
        if self.floor is None or self.is_torn or self._skipped():
            return 0
        ceiling = self._ceiling(self.held[0])
        return next((k for k in range(len(residuals), 0, -1) if residuals[k - 1] <= ceiling), 0)

    def _is_overdue(self) -> bool:
        # With no counter, a long wait would let a fast sample clock make up for the loss.
        first, last = self.held[0], self.held[-1]
        most = 32 if first.count is None and first.samples >= SHORT_PACKET else 128
        has_waited = len(self.held) >= 3 and last.time - first.time >= self.wait
        return has_waited or self.is_torn or is_too_much(self.held, most)

    def _promote_twin(self, dropped: Tally, *, final: bool) -> bool:
        """If a sample is missing near a twin, then that was an equal sample and no repeat."""
        twins = [k for k, packet in enumerate(self.held) if packet.twin]
        if not twins:
            return False
        if self.floor is None:
            # With no floor yet, the span of the stamps says whether twins are the rule or not.
            expected = (self.held[-1].time - self.held[0].time) * self.rate + 1
            if twins[0] and len(self.held) - expected > len(twins) / 2:
                return False
        elif twins[0] >= PACKETS_IN_DOUBT:
            return False
        elif final and len(self.held) < PACKETS_IN_DOUBT:
            tally(dropped, "unplaced", len(self.held))  # too few stamps are left to tell
            self.held, self.is_torn = [], True
            return True
        for k in twins if self.floor is None else twins[:1]:
            self.held[k].twin = False
        return True

    def _give_up(self, residuals: list[float], dropped: Tally) -> None:
        """Nothing vouches for the first held packet: find a new floor, after a gap."""
        first = self.held[0]
        lowest = min(residuals)
        if self.floor is None:
            # The grid keeps its distance from the clock, so that the lag never jumps.
            self.origin, self.index, self.is_torn = first.time - self.trend.level, 0, False
            self.floor, self.trend = min(self._residuals()), self.trend.afresh()
            return
        samples = (lowest - self.floor) * self.rate
        skip = max(self._skipped(), 0) * first.samples
        if abs(samples - skip) > max(first.samples / 2, PAUSE_DESPITE_SEQ * self.rate) or not skip:
            skip = max(1, round(samples / first.samples) * first.samples)
        self.index += skip
        self.floor, self.is_torn = lowest - skip / self.rate, False
        self.last = self.last and (self.last[0], None)
        self.trend.expect_step()
        steps = np.abs(np.diff([x for x in residuals[:PACKETS_IN_DOUBT] if x < math.inf]))
        if first.count is None and len(steps) > 4 and np.median(steps) > first.seconds / 3:
            # Stamps this coarse do not say which of the next few packets came before the loss.
            doubtful, self.held = self.held[:PACKETS_IN_DOUBT], self.held[PACKETS_IN_DOUBT:]
            self.index += (lost := sum(packet.samples for packet in doubtful if not packet.twin))
            self.last = (doubtful[-1].time, None)
            tally(dropped, "unplaced", lost)

    def _emit(self, residuals: list[float], dropped: Tally) -> list[Placed]:
        assert self.floor is not None
        taken, self.held = self.held[: len(residuals)], self.held[len(residuals) :]
        packets = [packet for packet in taken if not packet.twin]
        residuals = [residual for residual in residuals if residual < math.inf]
        tally(dropped, "repeated", len(taken) - len(packets))
        pairs, ceiling = list(zip(packets, residuals, strict=True)), self._ceiling(packets[0])
        if any(packet.shuffled and residual > ceiling for packet, residual in pairs):
            # Sorting left a packet out of place, so the fault may be a stamp's, not the network's.
            for packet in (packet for packet in packets if packet.shuffled):
                packet.columns = dict.fromkeys(packet.columns, MISSING * packet.samples)
                tally(dropped, "unplaced", packet.samples)
        for packet, residual in pairs:
            # The floor creeps up, to follow a slow sample clock.
            creep = packet.seconds * min(0.05, 0.003 * packet.samples)
            self.floor = min(self.floor + creep, residual)
        self.last = (packets[-1].time, packets[-1].count)
        indices = list(accumulate((packet.samples for packet in packets), initial=self.index))
        self.index, batch = indices[-1], self._batch(packets[0])
        blocks, trends = [], list[Trend]()
        for k in range(0, len(packets), batch):
            blocks.append(block_of(self.origin + indices[k] / self.rate, packets[k : k + batch]))
            group, before = residuals[k : k + batch], self.trend
            # Each block takes the last line from before the next step of the clock.
            if k and before.outliers:
                self.trend = copy(before)
            self.trend.add(blocks[-1].start, sum(group) / len(group))
            trends.append(self.trend)
        lines = {trend.steps: trend for trend in trends}
        # With the lag at its middle, the drift within a block cancels out.
        return [
            (block, lines[trend.steps].at((block.start + block.end) / 2))
            for block, trend in zip(blocks, trends, strict=True)
        ]
