"""Gives sample times to packets by their stamps, which may be exact or noisy.

Samples are evenly spaced even where stamps are not. So noisy stamps only order the packets, and
show where one is missing. Packets of length T are laid end to end, and each has the residual

    r = stamp − (origin + index / rate).

Latency only ever delays a stamp, so r scatters above a minimum, and each lost packet adds T to
every later r. A packet with r ≤ minimum + T/2 therefore shows that none before it was lost, and
all up to it are output. If no such packet comes within a timeout, a gap is left.
"""

import math
from bisect import bisect_right
from copy import copy
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from rigwatch.core.samples import Tally, tally
from rigwatch.core.wire.clock_offset import ClockOffsetEstimator
from rigwatch.core.wire.jitter import JitterDetector
from rigwatch.core.wire.packets import (
    NAN_BYTES,
    BlockWithOffset,
    ClockJumpDetector,
    Packet,
    block_of,
    is_queue_full,
    max_reordering_seconds,
)

SHORT_PACKET = 8  # samples; the stamps of shorter ones are often coarser than their length
# Seconds. Where a counter shows that no message was lost, a later stamp means a real pause.
MAX_JITTER = 0.1
MAX_PENDING = 128  # packets
UNCERTAIN_PACKETS = 32  # within which rounded stamps cannot locate a loss or a duplicate


def _sort_key(packet: Packet) -> tuple[int, float]:
    return packet.count or 0, packet.time


def packets_per_block(packet: Packet) -> int:
    """Short packets are gathered for 50 ms, since each block has a cost downstream."""
    return min(32, int(0.05 / packet.seconds) or 1) if packet.samples < SHORT_PACKET else 1


def allowed_rise(packet: Packet) -> float:
    """How much the minimum r may rise with one packet, to follow a slow sample clock."""
    return packet.seconds * 0.003 * packet.samples


@dataclass(slots=True)
class StampSequencer:
    """A jitter buffer for one stream at one nominal rate."""

    rate: float
    wait: float
    is_noisy: bool
    jitter: JitterDetector | None = None  # while it is undecided whether the stamps are noisy
    newest_time: float | None = None
    jump: ClockJumpDetector = field(default_factory=ClockJumpDetector)
    pending: list[Packet] = field(default_factory=list)
    unchecked: int = 0  # packets that have come since `pending` was last examined
    origin: float = 0.0
    index: int = 0  # of the next sample to be output
    min_residual: float | None = None
    last_output: tuple[float, int | None] | None = None  # that packet's time and count
    needs_gap: bool = False  # before the next output
    offset: ClockOffsetEstimator = field(default_factory=ClockOffsetEstimator)

    def detect_jitter(self, packet: Packet) -> None:
        """Start to treat the stamps as noisy, once they prove to be."""
        if self.jitter and self.jitter.update(packet):
            self.is_noisy, self.jitter = True, None

    def place(self, packet: Packet, dropped: Tally) -> list[BlockWithOffset]:
        """Take the next packet, and return those whose times are now known."""
        tolerance = self.wait + 2 * packet.seconds
        is_behind = self._is_behind(packet)
        if packet.maybe_duplicate and (is_behind or not self.is_noisy):
            tally(dropped, "repeated", packet.samples)
            return []
        ahead = 0.0 if self.newest_time is None else packet.time - self.newest_time
        # If a clock jumped ahead and came back, sorting by stamp would mix up its packets.
        distance = abs(ahead) if self.last_output is None else ahead
        is_sorted_by_stamp = self.is_noisy and packet.count is None
        is_far = is_sorted_by_stamp and distance > max_reordering_seconds(packet.seconds)
        if not (is_behind or is_far) and abs(ahead) <= tolerance:
            self._drop_outliers(dropped)
            return self._accept(packet, dropped)
        if not self.jump.add(packet):
            return []
        placed = self._release(dropped, final=True)
        self.newest_time = self.min_residual = self.last_output = None
        return placed + [x for each in self.jump.take() for x in self._accept(each, dropped)]

    def flush(self, dropped: Tally) -> list[BlockWithOffset]:
        """Stop waiting, and return what is still held."""
        self._drop_outliers(dropped)
        return self._release(dropped, final=True)

    def _drop_outliers(self, dropped: Tally) -> None:
        # If the clock was set back a little, no later stamp will show that these are missing.
        self.needs_gap |= any(self._is_behind(outlier) for outlier in self.jump.outliers)
        self.jump.drop(dropped)

    def _is_behind(self, packet: Packet) -> bool:
        """Whether `packet` belongs before those that were output, or its counter has restarted."""
        newest = self.pending[-1] if self.pending else packet
        may_have_restarted = (packet.count or 0) <= (
            newest.count or 0
        ) and packet.time > newest.time
        if (
            may_have_restarted
            and packet.count is not None
            and any(x.count == packet.count for x in self.pending)
        ):
            return True
        if self.last_output is None:
            return False
        time, count = self.last_output
        if count is None or packet.count is None:
            return packet.time < time
        return packet.count <= count

    def _accept(self, packet: Packet, dropped: Tally) -> list[BlockWithOffset]:
        newest = self.newest_time
        self.newest_time = packet.time if newest is None else max(newest, packet.time)
        if not self.is_noisy:
            return [(block_of(packet.time, [packet]), 0.0)]
        at = bisect_right(self.pending, _sort_key(packet), key=_sort_key)
        self.pending.insert(at, packet)
        if at < len(self.pending) - 1 and packet.count is None and not packet.maybe_duplicate:
            for each in self.pending[at:]:
                each.was_reordered = True
        self.unchecked += 1
        if self.unchecked < packets_per_block(packet):
            return []
        self.unchecked = 0
        return self._release(dropped, final=False)

    def _release(self, dropped: Tally, *, final: bool) -> list[BlockWithOffset]:
        placed: list[BlockWithOffset] = []
        while self.pending:
            residuals = self._residuals()
            if contiguous := self._count_contiguous(residuals):
                placed += self._output(residuals[:contiguous], dropped)
            elif not (final or self._has_timed_out()):
                break
            elif not self._reinstate_duplicate(dropped, final=final):
                self._resynchronise(residuals, dropped)
        return placed

    def _residuals(self) -> list[float]:
        """r of the pending packets, up to the first skip in their counts.

        A possible duplicate takes up no samples, and has r = ∞.
        """
        residuals, index, count = [], self.index, self.pending[0].count
        for packet in self.pending:
            if packet.count != count:
                break
            if packet.maybe_duplicate:
                residuals.append(math.inf)
            else:
                residuals.append(packet.time - self.origin - index / self.rate)
                index += packet.samples
            count = None if count is None else count + 1
        return residuals

    def _skipped_counts(self) -> int:
        """How many messages the counter says are missing before the first pending one."""
        count = self.pending[0].count
        if self.last_output is None or self.last_output[1] is None or count is None:
            return 0
        return count - self.last_output[1] - 1

    def _loss_threshold(self, packet: Packet) -> float:
        """The highest r at which nothing can be missing before `packet`."""
        assert self.min_residual is not None
        return self.min_residual + max(packet.seconds / 2, MAX_JITTER * (packet.count is not None))

    def _count_contiguous(self, residuals: list[float]) -> int:
        """How many of the pending packets are known to follow the last output with no loss."""
        if self.min_residual is None or self.needs_gap or self._skipped_counts():
            return 0
        threshold = self._loss_threshold(self.pending[0])
        return next((k for k in range(len(residuals), 0, -1) if residuals[k - 1] <= threshold), 0)

    def _has_timed_out(self) -> bool:
        # With no counter, a long wait would let a fast sample clock make up for the loss.
        first, last = self.pending[0], self.pending[-1]
        capacity = 32 if first.count is None and first.samples >= SHORT_PACKET else MAX_PENDING
        has_waited = last.time - first.time >= self.wait
        return has_waited or self.needs_gap or is_queue_full(self.pending, capacity)

    def _reinstate_duplicate(self, dropped: Tally, *, final: bool) -> bool:
        """If a sample is missing near a possible duplicate, that was a new and equal reading.

        Returns whether `pending` has changed.
        """
        duplicates = [k for k, packet in enumerate(self.pending) if packet.maybe_duplicate]
        if not duplicates:
            return False
        if self.min_residual is None:
            # At the start, the span of the stamps says whether most of them are new readings.
            expected = (self.pending[-1].time - self.pending[0].time) * self.rate + 1
            if duplicates[0] and len(self.pending) - expected > len(duplicates) / 2:
                return False
        elif duplicates[0] >= UNCERTAIN_PACKETS:
            return False
        elif final and len(self.pending) < UNCERTAIN_PACKETS:
            tally(dropped, "unplaced", len(self.pending))  # too few stamps are left to tell
            self.pending, self.needs_gap = [], True
            return True
        for k in duplicates if self.min_residual is None else duplicates[:1]:
            self.pending[k].maybe_duplicate = False
        return True

    def _resynchronise(self, residuals: list[float], dropped: Tally) -> None:
        """Start the grid, or leave a gap in it, so that the lowest pending r is the minimum."""
        first = self.pending[0]
        lowest = min(residuals)
        if self.min_residual is None:
            # The new grid has the old one's clock offset, so that the offset never jumps.
            self.origin, self.index, self.needs_gap = first.time - self.offset.level, 0, False
            self.min_residual, self.offset = min(self._residuals()), self.offset.restarted()
            return
        by_stamps = (lowest - self.min_residual) * self.rate
        gap = max(self._skipped_counts(), 0) * first.samples
        if abs(by_stamps - gap) > max(first.samples / 2, MAX_JITTER * self.rate) or not gap:
            gap = max(1, round(by_stamps / first.samples) * first.samples)
        self.index += gap
        self.min_residual, self.needs_gap = lowest - gap / self.rate, False
        self.last_output = self.last_output and (self.last_output[0], None)
        steps = np.abs(np.diff([x for x in residuals[:UNCERTAIN_PACKETS] if x < math.inf]))
        if first.count is None and len(steps) and np.median(steps) > first.seconds / 3:
            # Stamps this noisy do not say which of the next few packets came before the loss.
            uncertain = self.pending[:UNCERTAIN_PACKETS]
            del self.pending[:UNCERTAIN_PACKETS]
            lost = sum(packet.samples for packet in uncertain if not packet.maybe_duplicate)
            self.index += lost
            self.last_output = (uncertain[-1].time, None)
            tally(dropped, "unplaced", lost)

    def _output(self, residuals: list[float], dropped: Tally) -> list[BlockWithOffset]:
        """The first pending packets, one for each of `residuals`, as blocks."""
        assert self.min_residual is not None
        taken, self.pending = self.pending[: len(residuals)], self.pending[len(residuals) :]
        packets = [packet for packet in taken if not packet.maybe_duplicate]
        residuals = [residual for residual in residuals if residual < math.inf]
        tally(dropped, "repeated", len(taken) - len(packets))
        pairs = list(zip(packets, residuals, strict=True))
        threshold = self._loss_threshold(packets[0])
        if any(packet.was_reordered and residual > threshold for packet, residual in pairs):
            # A sorted packet is still out of place, so its stamp may be wrong, and not its order.
            for packet in (packet for packet in packets if packet.was_reordered):
                packet.columns = dict.fromkeys(packet.columns, NAN_BYTES * packet.samples)
                tally(dropped, "unplaced", packet.samples)
        for packet, residual in pairs:
            self.min_residual = min(self.min_residual + allowed_rise(packet), residual)
        self.last_output = (packets[-1].time, packets[-1].count)
        indices = list(accumulate((packet.samples for packet in packets), initial=self.index))
        self.index, size = indices[-1], packets_per_block(packets[0])
        blocks, estimates = [], list[ClockOffsetEstimator]()
        for k in range(0, len(packets), size):
            blocks.append(block_of(self.origin + indices[k] / self.rate, packets[k : k + size]))
            if k and self.offset.outliers:  # A step may follow. Earlier blocks keep their line.
                self.offset = copy(self.offset)
            group = residuals[k : k + size]
            self.offset.add(blocks[-1].start, sum(group) / len(group))
            estimates.append(self.offset)
        # Each block takes the last line from before the next step of the clock. With the offset
        # at the block's middle, the drift within the block averages to zero.
        lines = {estimate.restarts: estimate for estimate in estimates}
        return [
            (block, lines[estimate.restarts].at((block.start + block.end) / 2))
            for block, estimate in zip(blocks, estimates, strict=True)
        ]
