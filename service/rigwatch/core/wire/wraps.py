"""Counters that wrap, made into ones that do not.

A fall to about 0 is a wrap or a restart. It is a wrap if it fits the modulus, and is otherwise
passed on, to be taken for a restart. A modulus of 8, 16 or 32 bits is believed at the first fall.
Any other is the size of the last fall, and so is believed at the second.
"""

import math
from dataclasses import dataclass, field

from rigwatch.core.wire.counter import PAUSE
from rigwatch.core.wire.packets import REORDERED, Packet
from rigwatch.core.wire.values import MAX_COUNT

WIDTHS = (2**8, 2**16, 2**32)
LARGEST = 2**62  # of a modulus or an offset, so that a snapshot can hold them
NEAR = 2 * REORDERED  # messages that may be lost or overtaken at a fall


@dataclass(slots=True)
class Modulus:
    """`value` is 0 while there is none. It `is_sure` once a fall has had exactly that size."""

    value: int = 0
    is_sure: bool = False
    fall: tuple[int, int] | None = None  # its top and bottom, while stragglers may still widen it
    last_fall: tuple[int, int] = (0, 0)
    peak: int = 0  # the highest end of a recent message, which need not be the last to arrive

    def learn(self, end: int | None, start: int, step: int) -> None:
        """Take a message that covers `step` counts from `start`. Its stream was at `end`."""
        is_from_zero = step == 1 and self.last_fall[1] == 0
        if start > self.value - is_from_zero:
            self.value, self.is_sure = 0, False
        if start > LARGEST:
            return
        if end is not None and end <= LARGEST and start <= NEAR * step:
            size = end - start
            if size > REORDERED * step or (start % step and size in WIDTHS):
                self._begin(self.peak if self._is_behind_peak(end, step) else end, start, step)
        if not self._is_behind_peak(start + step, step):
            self.peak = start + step
        if self.fall:
            top, bottom = self.fall
            if min(top - start, start - bottom) < (top - bottom) / 4:
                self.fall = max(top, start + step), min(bottom, start)
            else:
                self._settle(top, bottom, step)

    def _is_behind_peak(self, end: int, step: int) -> bool:
        """Whether a message was overtaken. In an earlier cycle, messages ended at other counts."""
        return 0 < self.peak - end <= NEAR * step and (self.peak - end) % step == 0

    def _begin(self, top: int, bottom: int, step: int) -> None:
        if top - bottom > self.value:
            self.value, self.is_sure = 0, False
        width = next((x for x in WIDTHS if 0 <= x - (top - bottom) <= NEAR * step), None)
        if width and not 0 <= width - (self.value or math.inf) <= NEAR * step:
            self.value, self.is_sure = width, False
        if not self.fall or abs(self.fall[0] - top) > NEAR * step:
            self.fall = top, bottom

    def _settle(self, top: int, bottom: int, step: int) -> None:
        # A loss at a wrap makes the fall smaller than the modulus, and nothing makes it larger.
        size, (last_top, last_bottom) = top - bottom, self.last_fall
        may_be_loss = self.is_sure and self.value - size <= NEAR * step
        # A count of messages wraps between the same two values each time.
        recurs = size == last_top - last_bottom and (step > 1 or top == last_top)
        if size == self.value:
            self.is_sure = True
        elif size > self.value or (recurs and not may_be_loss):
            self.value, self.is_sure = size, False
        self.fall, self.last_fall = None, (top, bottom)


@dataclass(slots=True)
class Place:
    """The count that would come next, as it is sent, and what is added to unwrap it."""

    end: int
    offset: int
    doubted: int = 0  # counts for which this stream has disagreed with the others


@dataclass(slots=True)
class Unwrapper:
    """For streams that count in step. A count is unwrapped to lie near the latest of them all."""

    counts: str
    wait: float
    modulus: Modulus = field(default_factory=Modulus)
    latest: Place | None = None
    streams: dict[int, Place] = field(default_factory=dict)
    heard: float = 0.0

    def unwrap(self, stream: int, packet: Packet, received: float) -> int | None:
        """The count of `packet`, or None if it cannot be told how often that has wrapped."""
        count, step = packet.count or 0, 1 if self.counts == "messages" else packet.samples
        start = count - step if self.counts == "samples_sent" else count
        pace = step / packet.seconds
        reach = max(self.wait * pace, NEAR * step)
        pause, self.heard = received - self.heard, float(received)
        if self.latest and pause > PAUSE and math.isnan(packet.time):
            self._resume(self.latest, start, pause * pace, reach)
        own = self.streams.get(stream)
        self.modulus.learn(own.end if own else None, start, step)
        offset = self._offset(self.latest, start, reach) % LARGEST if self.latest else 0
        end = min(start + step, MAX_COUNT)
        if own and (expected := self._offset(own, start, reach)) != offset:
            # Either this stream is half a cycle behind the others, or it has lost whole cycles.
            follows = abs(start + expected - own.end - own.offset) <= REORDERED * step
            if follows and own.doubted < min(self.modulus.value, reach):
                self.streams[stream] = Place(end, expected, own.doubted + step)
                return None
        self.latest = self.streams[stream] = Place(end, offset)
        return min(count + offset, MAX_COUNT)

    def _offset(self, place: Place, start: int, reach: float) -> int:
        distance, modulus = start - place.end, self.modulus.value
        if 2 * abs(distance) <= modulus or abs(abs(distance) - modulus) > reach:
            return place.offset
        if distance < 0:
            return place.offset + modulus
        return place.offset - modulus if place.offset >= modulus else place.offset

    def _resume(self, latest: Place, start: int, pause: float, reach: float) -> None:
        """With no stamps, a pause of `pause` counts may hide a restart, or whole cycles."""
        cycle = self.modulus.value if pause > 0.9 * self.modulus.value else 0
        if cycle or pause > reach:
            self.latest, self.streams = Place(start, latest.offset + cycle), {}
            if cycle and start < latest.end:
                self.latest.offset += cycle
