"""Puts a node's historical values, which it stored while it was offline, before its live ones.

A node may send its backlog first, or between its live messages. A monitor only moves forward in
time, so after a birth the live packets are held until no historical one has come for `wait`
seconds of live samples.
"""

import math
from dataclasses import dataclass, field

from rigwatch.core.samples import Tally, tally
from rigwatch.core.wire.limits import MAX_FIELDS, MAX_HELD_SAMPLES
from rigwatch.core.wire.packets import Packet

StreamPacket = tuple[int, Packet]


@dataclass(slots=True)
class HistoricalBacklogMerger:
    """For all of a rig's streams. Times are the packets' stamps."""

    is_holding: bool = True
    held: list[StreamPacket] = field(default_factory=list)  # live packets, in order of arrival
    held_samples: int = 0
    waiting_since: float | None = None  # the first live stamp after the last historical packet
    live_output: dict[int, float] = field(default_factory=dict)  # each stream's latest stamp

    def expect_backlog(self) -> None:
        self.is_holding, self.waiting_since = True, None

    def has_timed_out(self, wait: float) -> bool:
        """Whether it is time to `release` what is held."""
        if not self.held or self.waiting_since is None:
            return False
        is_full = len(self.held) > MAX_FIELDS or self.held_samples > MAX_HELD_SAMPLES
        return is_full or abs(self.held[-1][1].stamp - self.waiting_since) >= wait

    def add_live(self, stream: int, packet: Packet) -> list[StreamPacket]:
        """Take a live packet, and return it unless it is held."""
        self.held.append((stream, packet))
        self.held_samples += packet.samples
        if self.waiting_since is None:
            self.waiting_since = packet.stamp
        return [] if self.is_holding else self.release()

    def add_historical(self, stream: int, packet: Packet, dropped: Tally) -> list[StreamPacket]:
        """Take a historical packet, and return it after the live ones that precede it."""
        later = (k for k, (_, live) in enumerate(self.held) if live.stamp > packet.stamp)
        output = self._take(next(later, len(self.held)))
        if packet.stamp <= self.live_output.get(stream, -math.inf):
            tally(dropped, "late", packet.samples)
            return output
        self.expect_backlog()
        return [*output, (stream, packet)]

    def release(self) -> list[StreamPacket]:
        """Stop holding live packets."""
        self.is_holding = False
        return self._take(len(self.held))

    def _take(self, count: int) -> list[StreamPacket]:
        taken = self.held[:count]
        del self.held[:count]
        for stream, packet in taken:
            self.held_samples -= packet.samples
            self.live_output[stream] = packet.stamp
        return taken
