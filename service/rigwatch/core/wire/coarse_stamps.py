"""Gives sample times to packets whose stamps are so coarse that several share each one.

Packets of length T are laid end to end, and checked at each *transition*: the first packet that
has a new stamp. That packet began less than T after its stamp, so its residual

    r = stamp − (origin + index / rate)

lies in a fixed range of width T while nothing is lost. Each lost packet adds T to every later r.
Packets are held until a transition with r in that range shows that none before it was lost.
If the stamp's resolution is too long to wait for, they are output at once.
"""

import math
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

import numpy as np

from rigwatch.core.samples import Tally, tally
from rigwatch.core.wire.jitter import STAMP_ROUNDING
from rigwatch.core.wire.limits import MAX_HELD_SAMPLES
from rigwatch.core.wire.packets import NAN_BYTES, BlockWithOffset, Packet, block_of

MAX_DRIFT = 1e-3  # of a sample clock against the stamps, which is more than a crystal's


def can_wait_for_transition(stamp_resolution: float, wait: float) -> bool:
    return stamp_resolution <= max(1.0, wait)


@dataclass(slots=True)
class CoarseStampSequencer:
    """For one stream at one nominal rate, with no counter."""

    rate: float
    wait: float
    is_joined: bool  # each packet was joined from one message for each channel
    stamp: float  # the latest
    origin: float
    index: int = 0  # of the first pending sample, or else of the next to arrive
    pending: list[Packet] = field(default_factory=list)
    pending_samples: int = 0
    transitions: list[tuple[int, float]] = field(default_factory=list)  # place in `pending`, and r
    residual_range: tuple[float, float] | None = None  # the lowest and highest r with nothing lost
    clock_offset: float = 0.0
    output_end: float = -math.inf  # of the packets that were held and then output
    last_arrival: float = 0.0
    lost_seconds: float = 0.0  # somewhere in the previous stamp, if that was not waited for
    has_repeated_losses: bool = False  # samples were lost in the stamp before that one too

    def place(self, packet: Packet, received: float, dropped: Tally) -> list[BlockWithOffset]:
        """Take the next packet, and return those whose times are now known."""
        stamp, resolution = packet.stamp, packet.stamp_resolution
        if resolution > 1:  # a float32, which text may have rounded further
            stamp = float(np.float32(stamp))
        step, self.stamp = stamp - self.stamp, stamp
        time = packet.time + (stamp - packet.stamp)
        is_transition, is_set_back = step > 0, step < 0
        pause, self.last_arrival = received - (self.last_arrival or received), float(received)
        if not (self.pending or can_wait_for_transition(resolution, self.wait)):
            if is_set_back or pause > self.wait + 2 * packet.seconds:
                self._leave_gap(packet, time)
            return self._output_at_once(packet, time if is_transition else None, dropped)
        placed = (
            self.flush(dropped) if is_set_back or self.pending_samples > MAX_HELD_SAMPLES else []
        )
        if self.residual_range is None:
            if not is_transition:  # Any number of packets with this stamp may have been missed.
                tally(dropped, "unplaced", packet.samples)
                return placed
            if abs(time - self.clock_offset - self.output_end) < packet.seconds:
                self.clock_offset -= 2 * packet.seconds  # or a jump back could close the gap
            self.origin, self.index = time - self.clock_offset, 0
            self.residual_range = self.clock_offset, self.clock_offset
        elif is_transition:
            self.transitions.append((len(self.pending), self._residual(time)))
        self.pending.append(packet)
        self.pending_samples += packet.samples
        return placed + self._release(dropped, final=False) if is_transition else placed

    def flush(self, dropped: Tally) -> list[BlockWithOffset]:
        """Stop waiting. The packets after the last transition cannot be checked, and are lost."""
        placed = self._release(dropped, final=True)
        if self.pending:
            tally(dropped, "unplaced", sum(x.samples for x in self._take(len(self.pending))))
            self.residual_range = None
        return placed

    def _residual(self, time: float) -> float:
        return time - self.origin - (self.index + self.pending_samples) / self.rate

    def _extend_range(self, residual: float, seconds: float) -> None:
        """Include `residual`. The range stays no wider than T, so it follows a drifting clock."""
        assert self.residual_range is not None
        low, high = self.residual_range
        self.residual_range = (
            max(min(low, residual), residual - seconds),
            min(max(high, residual), residual + seconds),
        )
        self.clock_offset += self.residual_range[1] - high

    def _skip_lost(self, residual: float, packet: Packet) -> float:
        """Leave a gap of the whole packets that bring `residual` into range. Returns seconds."""
        assert self.residual_range is not None
        excess = residual - sum(self.residual_range) / 2
        samples = max(1, round(excess / packet.seconds)) * packet.samples
        self.index += samples
        return samples / self.rate

    def _release(self, dropped: Tally, *, final: bool) -> list[BlockWithOffset]:
        placed: list[BlockWithOffset] = []
        while self.transitions and self.residual_range:
            first, (low, high) = self.pending[0], self.residual_range
            loss_threshold = low + first.seconds - STAMP_ROUNDING  # a higher r proves a loss
            residuals = [residual for _, residual in self.transitions]
            # After a loss, jitter may bring r just under that threshold, so wait for a lower r.
            limit = min(high + STAMP_ROUNDING, low + first.seconds / 2)
            if min(residuals) > limit:
                if not final and self.pending[-1].stamp - first.stamp < self.wait:
                    break
                # Either nothing was lost and the range extends upward, or a packet was lost and
                # it extends downward. Choose the smaller extension.
                is_complete = max(0.0, min(residuals) - high) < loss_threshold - max(residuals)
                limit = min(high + STAMP_ROUNDING, loss_threshold)
                limit = min(residuals) if is_complete else limit
            if confirmed := [at for at, residual in self.transitions if residual <= limit]:
                placed += self._output(confirmed[-1], dropped)
            else:
                self._drop_around_loss(min(residuals), loss_threshold, dropped)
        return placed

    def _drop_around_loss(self, lowest: float, loss_threshold: float, dropped: Tally) -> None:
        """The stamps do not say which packet was lost, so drop all that could lie beside it."""
        first = self.pending[0]
        proof = next((at for at, residual in self.transitions if residual > loss_threshold), None)
        uncertain = self._take(proof or self.transitions[0][0])
        tally(dropped, "unplaced", sum(packet.samples for packet in uncertain))
        gap = self._skip_lost(lowest, first)
        self.transitions = [(at, residual - gap) for at, residual in self.transitions]
        if proof is None:  # If nothing was lost after all, the old range would hide the next loss.
            self.clock_offset = lowest - gap
            self.residual_range = self.clock_offset, self.clock_offset

    def _output(self, count: int, dropped: Tally) -> list[BlockWithOffset]:
        """The first `count` pending packets, as a block for each stamp."""
        assert self.residual_range is not None
        seconds, index = self.pending[0].seconds, self.index
        residuals = [residual for at, residual in self.transitions if at <= count]
        has_extra_packet = min(residuals) < self.residual_range[1] - seconds + STAMP_ROUNDING
        for residual in residuals:
            self._extend_range(residual, seconds)
        placed = []
        for _, group in groupby(self._take(count), attrgetter("stamp")):
            packets = list(group)
            block = block_of(self.origin + index / self.rate, packets)
            index += len(block)
            has_duplicate = has_extra_packet and any(x.maybe_duplicate for x in packets)
            # After one channel lost a message, its later ones were joined to the wrong partners.
            is_misjoined = self.is_joined and len({_absent_channels(x) for x in packets}) > 1
            if has_duplicate or is_misjoined:
                tally(dropped, "unplaced", len(block))
            else:
                placed.append((block, self.clock_offset))
                self.output_end = block.end
        return placed

    def _take(self, count: int) -> list[Packet]:
        taken, self.pending = self.pending[:count], self.pending[count:]
        self.transitions = [(at - count, r) for at, r in self.transitions if at > count]
        samples = sum(packet.samples for packet in taken)
        self.index, self.pending_samples = self.index + samples, self.pending_samples - samples
        return taken

    def _output_at_once(
        self, packet: Packet, transition: float | None, dropped: Tally
    ) -> list[BlockWithOffset]:
        """Without waiting, the gap for a loss can only be left at the next transition.

        The samples on either side of the loss are then joined. Many such joins would look like a
        change in the rig, so packets are dropped while consecutive stamps have losses.
        """
        if transition is not None:
            residual = self._residual(transition)
            lost_before, self.lost_seconds = self.lost_seconds, 0.0
            self.residual_range = self.residual_range or (residual, residual)
            if residual > self.residual_range[0] + packet.seconds - STAMP_ROUNDING:
                gap = self._skip_lost(residual, packet)
                # A shorter gap may be no more than jitter at the transition, or drift.
                is_loss = gap > packet.seconds + MAX_DRIFT * packet.stamp_resolution
                self.lost_seconds = gap if is_loss else 0.0
            self._extend_range(self._residual(transition), packet.seconds)
            self.has_repeated_losses = bool(lost_before and self.lost_seconds)
        block = block_of(self.origin + self.index / self.rate, [packet])
        self.index += packet.samples
        if self.has_repeated_losses:
            tally(dropped, "unplaced", packet.samples)
            return []
        return [(block, self.clock_offset)]

    def _leave_gap(self, packet: Packet, time: float) -> None:
        self.index, self.residual_range = self.index + packet.samples, None
        if abs(self._residual(time) - self.clock_offset) > 2 * packet.stamp_resolution:
            self.origin, self.index = time - self.clock_offset, 0


def _absent_channels(packet: Packet) -> frozenset[str]:
    blank = NAN_BYTES * packet.samples
    return frozenset(name for name, column in packet.columns.items() if column == blank)
