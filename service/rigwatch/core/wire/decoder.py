"""One rig's messages to its blocks of samples."""

import math
import zlib
from typing import Self

from rigwatch.core.samples import Block, Tally, tally
from rigwatch.core.wire import native, snapshot
from rigwatch.core.wire.batches import batch_of_lines, batch_of_records, can_batch
from rigwatch.core.wire.binary import InterleavedReader
from rigwatch.core.wire.limits import check_size
from rigwatch.core.wire.mapping import read_packets, read_records, streams_of
from rigwatch.core.wire.packets import Packet, SampleBatch, SingleSample
from rigwatch.core.wire.settings import NATIVE, SPARKPLUG, SourceSettings
from rigwatch.core.wire.single_samples import SingleSampleQueue, batch_size
from rigwatch.core.wire.snapshot import DecoderState
from rigwatch.core.wire.sparkplug.reader import SparkplugReader
from rigwatch.core.wire.timing import SampleTimeAssigner
from rigwatch.core.wire.topics import filters_of, matches

MESSAGES_REMEMBERED = 256
LONG_BYTES, END_BYTES = 8192, 512


class Decoder:
    """Turns one rig's messages into blocks. The same calls always give the same blocks."""

    def __init__(self, rig: str, source: SourceSettings) -> None:
        self.topics = filters_of(rig, source)
        self._streams = [] if source.payload.format == NATIVE else streams_of(rig, source)
        self._settings = source.model_dump_json(
            include={"rate", "payload", "channels"}, exclude_defaults=True
        )
        self._timing = SampleTimeAssigner(source, self._streams)
        self._can_batch = len(self._streams) == 1 and can_batch(self._streams[0])
        self._batch_size = batch_size(self._streams[0]) if self._can_batch else 0
        self._singles = SingleSampleQueue()
        has_one_stream = len(self._streams) == 1
        self._interleaved = InterleavedReader.of(self._streams[0]) if has_one_stream else None
        is_sparkplug = source.payload.format == SPARKPLUG
        self._sparkplug = SparkplugReader(self._streams) if is_sparkplug else None
        self._digests: dict[int, None] = {}  # of recent messages: a set in order of arrival
        self.ignored = 0
        """Messages in which nothing passed the `where` filters."""
        self.has_matched = False
        """Whether the last message had this rig's channels, or a birth that declares them."""
        self.messages_placed = 1
        """How many messages the last call's blocks stand for."""

    @property
    def dropped(self) -> Tally:
        """Samples that were decoded but not passed on, by reason."""
        return self._timing.state.dropped

    @property
    def sample_seconds(self) -> float:
        """The sample time that one `dropped` sample stands for; 0 until a rate is known."""
        rates = self._timing.state.nominal_rates
        return 1 / sum(rates.values()) if rates else 0.0

    @property
    def clock_fault(self) -> str | None:
        """What is wrong with the recent stamps and what to change, with no full stop at its end."""
        return self._timing.clock_fault

    @property
    def sender_fault(self) -> str | None:
        """Why no samples come, if Sparkplug's messages say, with no full stop at its end."""
        return self._sparkplug.sender_fault if self._sparkplug else None

    @property
    def declared_units(self) -> dict[str, str]:
        """The unit of each channel whose device states one, as a Sparkplug birth can."""
        return self._sparkplug.units if self._sparkplug else {}

    def feed(self, topic: str, payload: bytes, received: float = 0.0) -> list[Block]:
        """The blocks that this message completes. Raises `Rejected`, with nothing changed.

        `received` is the Unix time of arrival. It only dates the start of a run of messages that
        have a counter and no time.
        """
        check_size(payload)
        if self._sparkplug:
            output = self._sparkplug.read(topic, payload, self.dropped)
            self.has_matched = output.is_ours
            placed = self._place(output.packets, received)
            return placed + self._timing.flush() if output.is_death else placed
        packets = self._read(topic, payload)
        self.has_matched, self.messages_placed = bool(packets), 1
        if isinstance(packets, SingleSample):
            return self._gather(topic, payload, packets, received)
        if not packets:
            self.ignored += 1
            return []
        first = packets.packet(0) if isinstance(packets, SampleBatch) else packets[0][1]
        blocks = self._place_singles()
        is_duplicate = self._is_duplicate(topic, payload, first.time, first.count)
        if isinstance(packets, SampleBatch):
            if is_duplicate:
                tally(self.dropped, "repeated", len(packets))
            return blocks if is_duplicate else blocks + self._timing.place_batch(packets, received)
        # Single samples with equal bytes may be two equal readings within one step of the stamp.
        is_ambiguous = is_duplicate and len({stream for stream, _ in packets}) == len(packets)
        for stream, packet in packets:
            packet.maybe_duplicate = is_ambiguous and packet.samples == 1 and packet.count is None
            if is_duplicate and not packet.maybe_duplicate:
                tally(self.dropped, "repeated", packet.samples)
            else:
                blocks += self._timing.place(stream, packet, received)
        return blocks

    def forget_last_message(self) -> None:
        """Its blocks were refused, so it is no repeat if it comes again."""
        if self._digests:
            self._digests.popitem()

    def flush(self) -> list[Block]:
        """Stop waiting, and return what is still held."""
        packets = self._sparkplug.flush(self.dropped) if self._sparkplug else []
        return self._place_singles() + self._place(packets, 0.0) + self._timing.flush()

    def snapshot(self) -> bytes:
        """The whole state, as MessagePack."""
        timing, sparkplug = self._timing, self._sparkplug.state if self._sparkplug else None
        state = DecoderState(
            timing.state,
            timing.aligner.state,
            sparkplug,
            self._digests,
            self.ignored,
            self._singles,
        )
        return snapshot.pack(self._settings, state)

    @classmethod
    def restore(cls, rig: str, source: SourceSettings, stored: bytes) -> Self:
        """Carry on from a snapshot. If `source` has changed since, what was held is discarded.

        Sparkplug's births are kept even then, since a node may not send them again for months.
        """
        decoder = cls(rig, source)
        state, is_unchanged = snapshot.unpack(stored, decoder._settings)
        if is_unchanged:
            decoder._timing.restore(state.timing, state.aligner)
            decoder._digests, decoder.ignored = state.digests, state.ignored
            decoder._singles = state.singles
        if (reader := decoder._sparkplug) and state.sparkplug:
            (reader.restore if is_unchanged else reader.restore_sessions)(state.sparkplug)
        return decoder

    def _read(
        self, topic: str, payload: bytes
    ) -> list[tuple[int, Packet]] | SampleBatch | SingleSample:
        streams = self._streams
        if not streams:
            return [(0, native.decode(payload))]
        reader = self._interleaved
        if reader and matches(streams[0].topic, topic) and (packet := reader.read(payload)):
            return [(0, packet)]
        listening = [(k, each) for k, each in enumerate(streams) if matches(each.topic, topic)]
        if not listening:
            return []
        is_line = self._can_batch and streams[0].layout.format == "line"
        if is_line and (batch := batch_of_lines(streams[0], payload)):
            return batch
        records = read_records(streams, payload)
        is_one = self._batch_size and len(records) == 1 and streams[0].accepts(records[0])
        if is_one and (sample := streams[0].read_single(records[0])):
            return sample
        batch = batch_of_records(streams[0], records) if self._can_batch else None
        return batch or read_packets(listening, records)

    def _gather(
        self, topic: str, payload: bytes, sample: SingleSample, received: float
    ) -> list[Block]:
        if not self._is_duplicate(topic, payload, sample.time):
            is_full = self._singles.add(sample, received) >= self._batch_size
            return self._place_singles() if is_full else []
        blocks = self._place_singles()
        self._singles.add(sample, received)
        packet = self._singles.take(self._streams[0]).packet(0)
        packet.maybe_duplicate = True
        return blocks + self._timing.place(0, packet, received)

    def _place_singles(self) -> list[Block]:
        if not self._singles.values:
            return []
        batch = self._singles.take(self._streams[0])
        self.messages_placed = len(batch)
        return self._timing.place_batch(batch, self._singles.received)

    def _place(self, packets: list[tuple[int, Packet]], received: float) -> list[Block]:
        return [
            x for stream, packet in packets for x in self._timing.place(stream, packet, received)
        ]

    def _is_duplicate(
        self, topic: str, payload: bytes, time: float, count: int | None = None
    ) -> bool:
        """Whether one of the last `MESSAGES_REMEMBERED` messages was the same."""
        # A checksum alone would take a new message for an old one every few days.
        if self._timing.has_exact_stamps and len(payload) > LONG_BYTES and not math.isnan(time):
            # Its stamp tells it from others, so its two ends are enough.
            label, payload = round(time * 1e6) % 2**32, payload[:END_BYTES] + payload[-END_BYTES:]
        else:
            label = zlib.crc32(f"{topic} {time} {count}".encode(errors="replace"))
        digest = label << 32 | zlib.crc32(payload)
        if digest in self._digests:
            return True
        self._digests[digest] = None
        if len(self._digests) > MESSAGES_REMEMBERED:
            del self._digests[next(iter(self._digests))]
        return False
