"""Joins the messages in which one device sends its channels for the same instants."""

from dataclasses import dataclass, field, replace

from rigwatch.core.wire.packets import NAN_BYTES, Packet, is_queue_full

MAX_PENDING = 256


@dataclass(slots=True)
class ChannelMessageJoiner:
    """Makes one packet of those whose stamps differ by less than half of their length."""

    channels: tuple[str, ...]
    wait: float
    pending: list[Packet] = field(default_factory=list)

    def add(self, packet: Packet) -> list[Packet]:
        """The packets that now have every channel or have timed out, in order of arrival."""
        for other in self.pending:
            if (
                abs(other.time - packet.time) < packet.seconds / 2
                and (other.rate, other.samples) == (packet.rate, packet.samples)
                and other.columns.keys().isdisjoint(packet.columns)
            ):
                other.columns |= packet.columns
                other.time = min(other.time, packet.time)  # the stamp with the least latency
                break
        else:
            self.pending.append(packet)
        done = []
        while self.pending and (
            len(self.pending[0].columns) == len(self.channels)
            or abs(packet.time - self.pending[0].time) > self.wait + 2 * packet.seconds
            or is_queue_full(self.pending, MAX_PENDING)
        ):
            done.append(self._with_all_channels(self.pending.pop(0)))
        return done

    def flush(self) -> list[Packet]:
        pending, self.pending = self.pending, []
        return [self._with_all_channels(packet) for packet in pending]

    def _with_all_channels(self, packet: Packet) -> Packet:
        missing = NAN_BYTES * packet.samples
        return replace(packet, columns={n: packet.columns.get(n, missing) for n in self.channels})
