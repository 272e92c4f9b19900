"""What a stream's recent stamps say of its clock: its resolution, its unit, and whether it runs."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

import numpy as np

from rigwatch.core.wire.packets import Packet

TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
STAMPS_REMEMBERED = 4
SPANS_REMEMBERED, SPANS_NEEDED = 9, 3
# Short messages are measured together, so that the rounding of their stamps averages out.
SPAN_SAMPLES, SPAN_SECONDS = 32, 0.25


@dataclass(slots=True)
class StampHistory:
    """One stream. A *span* is some consecutive messages that start at a new stamp."""

    stamps: list[float] = field(default_factory=list)  # the last few that differ
    repeats: int = 0  # messages that had the latest stamp, after its first
    standing: float = 0.0  # their seconds of samples
    tick: float = 0.0  # the stamps' resolution in seconds, if several messages fit in it
    opening: bytes = b""  # of the latest message's readings
    spans: list[tuple[float, float, float]] = field(default_factory=list)  # stamp, seconds, arrival
    seconds: float = 0.0  # of samples in the span that is still open

    def note(self, packet: Packet, received: float, *, may_be_repeat: bool) -> None:
        """Take the stream's next message."""
        stamps, seconds = self.stamps, packet.samples / packet.rate
        is_new = not stamps or packet.stamp != stamps[-1]
        if may_be_repeat:
            before = self.opening
            self.opening = b"".join([column[:64] for column in packet.columns.values()])
            if not is_new and before == self.opening:
                return
        if is_new:
            stamps.append(packet.stamp)
            del stamps[:-STAMPS_REMEMBERED]
            self.repeats, self.standing = 0, 0.0
            if self.tick:
                self._find_tick(packet)
            if not self.spans or self.seconds >= min(SPAN_SECONDS, SPAN_SAMPLES / packet.rate):
                self.spans.append((packet.stamp, self.seconds, float(received)))
                del self.spans[: -SPANS_REMEMBERED - 1]
                self.seconds = 0.0
        elif not packet.twin:
            self.repeats += 1
            self.standing += seconds
            # A few lone samples to a stamp are ordinary, and are placed as noisy stamps are.
            if not self.tick and self.repeats == (1 if packet.samples > 1 else SPAN_SAMPLES):
                self._find_tick(packet)
        self.seconds += seconds

    @property
    def has_stopped(self) -> bool:
        """Whether new samples have kept one stamp for two ticks, and for two seconds."""
        return self.repeats >= 2 and self.standing >= 2 * max(1.0, self.tick)

    def unit_fault(self, unit: str, advice: str) -> str | None:
        """A sentence, if stamps that are read in `unit` keep no pace with the samples.

        `advice` has `{}` for the unit that would fit.
        """
        spans = list(pairwise(self.spans))
        if len(spans) < SPANS_NEEDED:
            return None
        paces = [abs(later[0] - earlier[0]) / later[1] for earlier, later in spans]
        pace = median(paces)
        if not pace or 0.1 < pace < 10:
            return None
        # A logger that sleeps between its messages has stamps that keep pace with their arrival.
        if pace > 1 and median((b[2] - a[2]) / b[1] for a, b in spans) > pace / 2:
            return None
        found = f"The stamps advance {pace:.4g} s for each second of samples: is the unit right?"
        tolerance = min(0.5, 0.05 + 3 * median(abs(each / pace - 1) for each in paces))
        for other, ticks in TICKS_IN_A_SECOND.items():
            if abs(pace * TICKS_IN_A_SECOND[unit] / ticks - 1) <= tolerance:
                return f"{found} {advice.format(other)}"
        return f"{found} If it is, check the rate" if pace < 1 else None

    def _find_tick(self, packet: Packet) -> None:
        tick = resolution(self.stamps)
        self.tick = tick if tick > packet.seconds else 0.0


def resolution(stamps: list[float]) -> float:
    """The coarsest step that the stamps' digits allow: a float32's, or 1, 0.1 or 0.01 s. Else 0."""
    steps = (
        step
        for step in (1.0, 0.1, 0.01)
        if all(abs(math.remainder(stamp, step)) < 1e-6 for stamp in stamps)
    )
    decimal, binary = next(steps, 0.0), float(np.spacing(np.float32(abs(stamps[-1]))))
    # As text, a float32 may have only the digits that tell it from its neighbours. Many a round
    # number looks so, and one alone is taken for a clock that has stopped there.
    is_float32 = all(
        abs(float(np.float32(stamp)) - stamp) < min(0.006, binary / 16)
        or (float(str(np.float32(stamp))) == stamp and (len(stamps) > 1 or binary <= 1))
        for stamp in stamps
    )
    return max(decimal, binary) if is_float32 else decimal
