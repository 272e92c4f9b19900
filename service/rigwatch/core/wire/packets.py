"""The readings of one message, before they have a place in time."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rigwatch.core.samples import Array, Block, Tally, tally
from rigwatch.core.wire.limits import MAX_HELD_SAMPLES

MISSING = struct.pack("d", math.nan)
STRAYS_THAT_CONFIRM = 3
REORDERED = 8  # messages by which a stream may be out of order where its counter falls


@dataclass(slots=True)
class Packet:
    """Equally long columns of float64, as bytes: cheap to join, and plain data in a snapshot."""

    columns: dict[str, bytes]
    samples: int
    rate: float
    time: float = math.nan  # of the first sample, by the device's clock
    count: int | None = None
    twin: bool = False  # the same bytes came before: a repeat, or an equal sample
    shuffled: bool = False  # its order of arrival was not that of its stamp
    stamp: float = math.nan  # as it was sent, in seconds
    tick: float = 0.0  # the resolution of the stamp, if several packets fit in it

    @property
    def seconds(self) -> float:
        return self.samples / self.rate


def is_too_much(held: Sequence[Packet], most: int) -> bool:
    return len(held) >= most or sum(packet.samples for packet in held) > MAX_HELD_SAMPLES


def overtaking(seconds: float) -> float:
    """How far a packet this long may get ahead of others. Further, the clock may have jumped."""
    return max(2.0, 5 * seconds)


def array_of(*columns: bytes) -> Array:
    return np.frombuffer(bytearray().join(columns), np.float64)


def block_of(start: float, packets: Sequence[Packet]) -> Block:
    """Consecutive packets as one block. A channel that only some have is NaN in the others."""
    columns = packets[0].columns
    if len(packets) > 1:
        names = dict.fromkeys(name for packet in packets for name in packet.columns)
        columns = {
            name: b"".join([p.columns.get(name) or MISSING * p.samples for p in packets])
            for name in names
        }
    channels = {name: array_of(column) for name, column in columns.items()}
    return Block(start, packets[0].rate, channels)


@dataclass(slots=True)
class Strays:
    """Packets far from where the stream is. One is a wild stamp; several that agree are a jump."""

    packets: list[Packet] = field(default_factory=list)
    position: float = 0.0

    def confirm(self, packet: Packet, position: float, reach: float, dropped: Tally) -> bool:
        """Keep `packet`, and say whether the stream has really moved to it."""
        if abs(position - self.position) > reach:
            self.drop(dropped)
        self.packets.append(packet)
        self.position = position
        return len(self.packets) >= STRAYS_THAT_CONFIRM

    def take(self) -> list[Packet]:
        packets, self.packets = self.packets, []
        return packets

    def drop(self, dropped: Tally) -> None:
        tally(dropped, "stray", sum(packet.samples for packet in self.take()))
