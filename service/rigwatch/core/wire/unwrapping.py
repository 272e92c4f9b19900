"""Unwraps a counter that wraps around: unwrapped count = count + k · modulus.

A fall of the count is a wrap or a restart. It is a wrap if its size fits the modulus, and is
otherwise left in the count, where the sequencer takes it for a restart. A modulus of 8, 16 or
32 bits is accepted at the first fall. Any other is the size of the previous fall, and so is
accepted at the second.
"""

import math
from dataclasses import dataclass, field

from rigwatch.core.wire.counter import MIN_PAUSE
from rigwatch.core.wire.packets import MAX_REORDERED_MESSAGES, Packet
from rigwatch.core.wire.values import MAX_COUNT

COMMON_MODULI = (2**8, 2**16, 2**32)
MAX_MODULUS = 2**62  # and the largest offset, so that a snapshot can hold them
WRAP_MARGIN = 2 * MAX_REORDERED_MESSAGES  # messages that may be lost or reordered at a wrap


@dataclass(slots=True)
class CounterModulusEstimator:
    """Learns the count at which a counter wraps, from the sizes of its falls.

    A fall is its top and bottom: the end of the message before it, and the start of the next.
    """

    value: int = 0  # 0 while it is unknown
    is_confirmed: bool = False  # a fall has had exactly that size
    open_fall: tuple[int, int] | None = None  # which late messages may still widen
    previous_fall: tuple[int, int] = (0, 0)
    peak: int = 0  # the highest end of a recent message, which need not be the last to arrive

    def update(self, end: int | None, start: int, step: int) -> None:
        """Take a message that covers `step` counts from `start`. Its stream was at `end`."""
        is_from_zero = step == 1 and self.previous_fall[1] == 0
        if start > self.value - is_from_zero:
            self.value, self.is_confirmed = 0, False
        if start > MAX_MODULUS:
            return
        if end is not None and end <= MAX_MODULUS:
            size = end - start
            if size > MAX_REORDERED_MESSAGES * step or (start % step and size in COMMON_MODULI):
                self._open_fall(self.peak if self._is_behind_peak(end, step) else end, start, step)
        if not self._is_behind_peak(start + step, step):
            self.peak = start + step
        if self.open_fall:
            top, bottom = self.open_fall
            if min(top - start, start - bottom) < (top - bottom) / 4:
                self.open_fall = max(top, start + step), min(bottom, start)
            else:
                self._close_fall(top, bottom, step)

    def _is_behind_peak(self, end: int, step: int) -> bool:
        """Whether a message came late. In an earlier cycle, messages ended at other counts."""
        return 0 < self.peak - end <= WRAP_MARGIN * step and (self.peak - end) % step == 0

    def _open_fall(self, top: int, bottom: int, step: int) -> None:
        size, margin = top - bottom, WRAP_MARGIN * step
        if size > self.value:
            self.value, self.is_confirmed = 0, False
        common = next((x for x in COMMON_MODULI if 0 <= x - size <= margin), None)
        if common and not 0 <= common - (self.value or math.inf) <= margin:
            self.value, self.is_confirmed = common, False
        if not self.open_fall:
            self.open_fall = top, bottom

    def _close_fall(self, top: int, bottom: int, step: int) -> None:
        # A loss at a wrap makes the fall smaller than the modulus, and nothing makes it larger.
        size, (previous_top, previous_bottom) = top - bottom, self.previous_fall
        may_be_loss = self.is_confirmed and self.value - size <= WRAP_MARGIN * step
        # A count of messages wraps between the same two values each time.
        recurs = size == previous_top - previous_bottom and (step > 1 or top == previous_top)
        if size == self.value:
            self.is_confirmed = True
        elif size > self.value or (recurs and not may_be_loss):
            self.value, self.is_confirmed = size, False
        self.open_fall, self.previous_fall = None, (top, bottom)


@dataclass(slots=True)
class UnwrappedCount:
    """The next count that is expected: `end` as it is sent, and `end` + `offset` unwrapped."""

    end: int
    offset: int
    ambiguous_counts: int = 0  # for which this stream's offset has differed from the others'


@dataclass(slots=True)
class CounterUnwrapper:
    """For streams that count in step. A count is unwrapped to lie near the latest of them all."""

    counts: str  # as in `PayloadSettings`
    wait: float
    modulus: CounterModulusEstimator = field(default_factory=CounterModulusEstimator)
    latest: UnwrappedCount | None = None
    streams: dict[int, UnwrappedCount] = field(default_factory=dict)
    last_arrival: float = 0.0

    def unwrap(self, stream: int, packet: Packet, received: float) -> int | None:
        """The unwrapped count of `packet`, or None if the number of wraps is ambiguous."""
        count, step = packet.count or 0, 1 if self.counts == "messages" else packet.samples
        start = count - step if self.counts == "samples_sent" else count
        counts_per_second = step / packet.seconds
        tolerance = max(self.wait * counts_per_second, WRAP_MARGIN * step)
        pause, self.last_arrival = received - self.last_arrival, float(received)
        if self.latest and pause > MIN_PAUSE and math.isnan(packet.time):
            self._resume_after_pause(self.latest, start, pause * counts_per_second, tolerance)
        own = self.streams.get(stream)
        self.modulus.update(own.end if own else None, start, step)
        offset = self._offset(self.latest, start, tolerance) % MAX_MODULUS if self.latest else 0
        end = min(start + step, MAX_COUNT)
        if own and (own_offset := self._offset(own, start, tolerance)) != offset:
            # Either this stream is half a cycle behind the others, or it has lost whole cycles.
            distance = abs(start + own_offset - own.end - own.offset)
            is_next = distance <= MAX_REORDERED_MESSAGES * step
            if is_next and own.ambiguous_counts < min(self.modulus.value, tolerance):
                self.streams[stream] = UnwrappedCount(end, own_offset, own.ambiguous_counts + step)
                return None
        self.latest = self.streams[stream] = UnwrappedCount(end, offset)
        return min(count + offset, MAX_COUNT)

    def _offset(self, expected: UnwrappedCount, start: int, tolerance: float) -> int:
        """The offset that brings the count `start` nearest to `expected`."""
        distance, modulus = start - expected.end, self.modulus.value
        if 2 * abs(distance) <= modulus or abs(abs(distance) - modulus) > tolerance:
            return expected.offset
        if distance < 0:
            return expected.offset + modulus
        return expected.offset - modulus if expected.offset >= modulus else expected.offset

    def _resume_after_pause(
        self, latest: UnwrappedCount, start: int, pause: float, tolerance: float
    ) -> None:
        """With no stamps, a pause in arrival of `pause` counts may hide a restart, or cycles."""
        cycle = self.modulus.value if pause > 0.9 * self.modulus.value else 0
        if cycle or pause > tolerance:
            self.latest, self.streams = UnwrappedCount(start, latest.offset + cycle), {}
            if cycle and start < latest.end:
                self.latest.offset += cycle
