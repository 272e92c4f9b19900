"""Packets placed in time by stamps so coarse that several share each one.

They are laid end to end, and checked at each *edge*: the first packet of a new stamp, which began
less than its own length T after that stamp. So with nothing lost, the edges' residuals (stamp less
time on the grid) lie within T of each other, and each lost packet lifts the later ones by T.
Packets are held until an edge vouches for them, unless the tick is too long to wait for.
"""

import math
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

import numpy as np

from rigwatch.core.samples import Tally, tally
from rigwatch.core.wire.limits import MAX_HELD_SAMPLES
from rigwatch.core.wire.packets import MISSING, Packet, block_of
from rigwatch.core.wire.stamps import STAMP_ROUNDING, Placed

DRIFT = 1e-3  # of a sample clock against the stamps: more than a crystal's


def can_wait(tick: float, wait: float) -> bool:
    return tick <= max(1.0, wait)


@dataclass(slots=True)
class CoarseClock:
    """One stream at one nominal rate, with no counter."""

    rate: float
    wait: float
    is_paired: bool
    stamp: float
    origin: float
    index: int = 0  # of the first sample that is held, or else of the next
    held: list[Packet] = field(default_factory=list)
    samples: int = 0  # that are held
    edges: list[tuple[int, float]] = field(default_factory=list)  # place in `held`, and residual
    band: tuple[float, float] | None = None  # the lowest and highest residual with nothing lost
    lag: float = 0.0
    end: float = -math.inf  # of what has been passed on after a wait
    heard: float = 0.0
    unlocated: float = 0.0  # seconds that were lost somewhere in the last tick, if that was long
    is_lossy: bool = False  # so were some in the tick before

    def place(self, packet: Packet, received: float, dropped: Tally) -> list[Placed]:
        stamp = packet.stamp
        if packet.tick > 1:  # a float32, which text may have rounded further
            stamp = float(np.float32(stamp))
        step, self.stamp = stamp - self.stamp, stamp
        time = packet.time + (stamp - packet.stamp)
        is_edge = 0 < step < 1.5 * packet.tick
        is_jump = bool(step) and not is_edge
        pause, self.heard = received - (self.heard or received), float(received)
        if not (self.held or can_wait(packet.tick, self.wait)):
            if is_jump or pause > self.wait + 2 * packet.seconds:
                self._leave_gap(packet, time)
            return self._pass(packet, time if is_edge else None, dropped)
        most = min(MAX_HELD_SAMPLES, (self.wait + 4 * packet.tick) * self.rate)
        placed = self.flush(dropped) if is_jump or self.samples > most else []
        if self.band is None:
            if not is_edge:
                tally(dropped, "unplaced", packet.samples)  # its tick may lack any number before it
                return placed
            if abs(time - self.lag - self.end) < packet.seconds:
                self.lag -= 2 * packet.seconds  # or a jump back could close the gap
            self.origin, self.index, self.band = time - self.lag, 0, (self.lag, self.lag)
        elif is_edge:
            self.edges.append((len(self.held), self._residual(time)))
        self.held.append(packet)
        self.samples += packet.samples
        return placed + self._release(dropped, final=False) if is_edge else placed

    def flush(self, dropped: Tally) -> list[Placed]:
        placed = self._release(dropped, final=True)
        if self.held:
            tally(dropped, "unplaced", sum(x.samples for x in self._take(len(self.held))))
            self.band = None
        return placed

    def _residual(self, time: float) -> float:
        return time - self.origin - (self.index + self.samples) / self.rate

    def _widen(self, residual: float, seconds: float) -> None:
        """The band is never wider than T, so a clock that drifts drags it along."""
        assert self.band is not None
        low, high = self.band
        self.band = (
            max(min(low, residual), residual - seconds),
            min(max(high, residual), residual + seconds),
        )
        self.lag += self.band[1] - high

    def _skip(self, residual: float, packet: Packet) -> int:
        """Leave a gap for the whole packets that bring `residual` back to the band."""
        assert self.band is not None
        skip = max(1, round((residual - sum(self.band) / 2) / packet.seconds)) * packet.samples
        self.index += skip
        return skip

    def _release(self, dropped: Tally, *, final: bool) -> list[Placed]:
        placed: list[Placed] = []
        while self.edges and self.band:
            first, (low, high) = self.held[0], self.band
            ceiling = low + first.seconds - STAMP_ROUNDING  # to pass it proves a loss
            residuals = [residual for _, residual in self.edges]
            # Jitter may bring the edge after a loss just under the ceiling: wait for a lower one.
            limit = min(high + STAMP_ROUNDING, low + first.seconds / 2)
            if min(residuals) > limit:
                if not final and self.held[-1].stamp - first.stamp < self.wait:
                    break
                # Above the band, take whichever widens it less: no loss, or a loss and a new low.
                is_whole = max(0.0, min(residuals) - high) < ceiling - max(residuals)
                limit = min(residuals) if is_whole else min(high + STAMP_ROUNDING, ceiling)
            if vouched := [at for at, residual in self.edges if residual <= limit]:
                placed += self._emit(vouched[-1], dropped)
            else:
                self._give_up(min(residuals), ceiling, dropped)
        return placed

    def _give_up(self, lowest: float, ceiling: float, dropped: Tally) -> None:
        """The stamps do not say which packet was lost, so all of its neighbours are dropped."""
        first = self.held[0]
        proof = next((at for at, residual in self.edges if residual > ceiling), None)
        doubtful = self._take(proof or self.edges[0][0])
        tally(dropped, "unplaced", sum(packet.samples for packet in doubtful))
        skip = self._skip(lowest, first) / self.rate
        self.edges = [(at, residual - skip) for at, residual in self.edges]
        if proof is None:  # perhaps none was, and then the band would hide the next loss
            self.lag = lowest - skip
            self.band = self.lag, self.lag

    def _emit(self, count: int, dropped: Tally) -> list[Placed]:
        assert self.band is not None
        seconds, index = self.held[0].seconds, self.index
        residuals = [residual for at, residual in self.edges if at <= count]
        has_surplus = min(residuals) < self.band[1] - seconds + STAMP_ROUNDING
        for residual in residuals:
            self._widen(residual, seconds)
        placed = []
        for _, group in groupby(self._take(count), attrgetter("stamp")):
            packets = list(group)
            block = block_of(self.origin + index / self.rate, packets)
            index += len(block)
            # A twin may be a repeat, and where one channel lost a message the rest were mispaired.
            if (has_surplus and any(x.twin for x in packets)) or (
                self.is_paired and len({_absent(x) for x in packets}) > 1
            ):
                tally(dropped, "unplaced", len(block))
            else:
                placed.append((block, self.lag))
                self.end = block.end
        return placed

    def _take(self, count: int) -> list[Packet]:
        taken, self.held = self.held[:count], self.held[count:]
        self.edges = [(at - count, residual) for at, residual in self.edges if at > count]
        samples = sum(packet.samples for packet in taken)
        self.index, self.samples = self.index + samples, self.samples - samples
        return taken

    def _pass(self, packet: Packet, edge: float | None, dropped: Tally) -> list[Placed]:
        """With no wait, the gap for a loss can only be left at the next edge.

        Wrong joins that keep coming would pass for a change in the rig, so they stop the stream.
        """
        if edge is not None:
            residual, before, self.unlocated = self._residual(edge), self.unlocated, 0.0
            self.band = self.band or (residual, residual)
            if residual > self.band[0] + packet.seconds - STAMP_ROUNDING:
                skip = self._skip(residual, packet) / self.rate
                # Less may be no more than jitter at the edge, or drift.
                self.unlocated = skip if skip > packet.seconds + DRIFT * packet.tick else 0.0
            self._widen(self._residual(edge), packet.seconds)
            self.is_lossy = bool(before and self.unlocated)
        block = block_of(self.origin + self.index / self.rate, [packet])
        self.index += packet.samples
        if self.is_lossy:
            tally(dropped, "unplaced", packet.samples)
            return []
        return [(block, self.lag)]

    def _leave_gap(self, packet: Packet, time: float) -> None:
        self.index, self.band = self.index + packet.samples, None
        if abs(self._residual(time) - self.lag) > 2 * packet.tick:
            self.origin, self.index = time - self.lag, 0


def _absent(packet: Packet) -> frozenset[str]:
    blank = MISSING * packet.samples
    return frozenset(name for name, column in packet.columns.items() if column == blank)
