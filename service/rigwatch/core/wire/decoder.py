"""One rig's messages to its blocks."""

import math
import zlib
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np

from rigwatch.core.errors import RigwatchError
from rigwatch.core.samples import Block, DropReason, Tally, tally
from rigwatch.core.wire import native
from rigwatch.core.wire.align import SLOW, Aligner, Alignment
from rigwatch.core.wire.anchor import Anchor
from rigwatch.core.wire.coarse import CoarseClock, can_wait
from rigwatch.core.wire.counter import CounterClock
from rigwatch.core.wire.formats import FORMATS, load_json
from rigwatch.core.wire.history import StampHistory
from rigwatch.core.wire.limits import MAX_VALUES, Rejected, at_most, check_size
from rigwatch.core.wire.mapping import streams_of
from rigwatch.core.wire.packets import Packet, block_of
from rigwatch.core.wire.pairing import Pairing
from rigwatch.core.wire.settings import NATIVE, RIG, SourceSettings
from rigwatch.core.wire.skew import SkewGuard
from rigwatch.core.wire.stamps import JitterTest, Placed, StampClock
from rigwatch.core.wire.topics import matches
from rigwatch.core.wire.wraps import Unwrapper

STATE_VERSION = 1
MESSAGES_REMEMBERED = 256
SAME_RATE = 0.01  # devices that measure their own rate report it a little differently each time
_UNIT = 'Set `time_unit = "{}"` in the payload table'
_OWN_UNIT = 'Send `t0` in seconds, or map the payload as JSON with `time_unit = "{}"`'


@dataclass(slots=True)
class _State:
    counter: CounterClock | None
    pairing: Pairing | None
    guard: SkewGuard | None
    clocks: dict[int, StampClock] = field(default_factory=dict)
    rates: dict[int, float] = field(default_factory=dict)
    digests: dict[int, None] = field(default_factory=dict)  # a set in order of arrival
    anchor: Anchor = field(default_factory=Anchor)
    dropped: Tally = field(default_factory=dict)
    ignored: int = 0
    histories: dict[int, StampHistory] = field(default_factory=dict)
    unwrappers: dict[float, Unwrapper] = field(default_factory=dict)  # by counts a second
    # While stamps repeat, one of these stands in for the one stream's `StampClock`.
    coarse: CoarseClock | None = None
    fallback: CounterClock | None = None


class Decoder:
    """Turns one rig's messages into blocks. The same calls always give the same blocks."""

    def __init__(self, rig: str, source: SourceSettings) -> None:
        layout = self._layout = source.payload
        self.topics = tuple(topic.replace(RIG, rig) for topic in source.topic_patterns())
        self._streams = [] if layout.format == NATIVE else streams_of(rig, source)
        self._settings = source.model_dump_json(
            include={"rate", "payload", "channels"}, exclude_defaults=True
        )
        fast = [stream for stream in self._streams if not stream.is_slow]
        is_split = len(fast) > 1 and not layout.together
        # A lone stream with stamps needs no counter to align it, only to order it.
        is_counted = layout.counts and (
            is_split or layout.counts != "messages" or not layout.time_path
        )
        paired = tuple(name for stream in fast for name in stream.fields)
        self._is_split = is_split
        self._is_rows = layout.format == "json" and any(
            path.partition(".")[0] == "*" for each in self._streams for path in each.fields.values()
        )
        self._aligner = Aligner(source, source.channels if is_split else ())
        self._state = _State(
            CounterClock(str(layout.counts), layout.wait) if is_counted else None,
            Pairing(paired, layout.wait) if layout.together else None,
            SkewGuard(len(fast)) if is_split and not is_counted else None,
            dropped=self._aligner.dropped,
        )

    @property
    def dropped(self) -> Tally:
        """Samples that were decoded but not passed on, by reason."""
        return self._state.dropped

    @property
    def ignored(self) -> int:
        """Messages in which nothing passed the `where` filters."""
        return self._state.ignored

    @property
    def sample_seconds(self) -> float:
        """The sample time that one `dropped` sample stands for; 0 until a rate is known."""
        return 1 / sum(self._state.rates.values()) if self._state.rates else 0.0

    @property
    def clock_fault(self) -> str | None:
        """What is wrong with the recent stamps and what to change, with no full stop at its end."""
        faults = (self._fault_of(history) for history in self._state.histories.values())
        return next(filter(None, faults), None)

    def feed(self, topic: str, payload: bytes, received: float = 0.0) -> list[Block]:
        """The blocks that this message completes. Raises `Rejected`, with nothing changed.

        `received` is the Unix time of arrival. It only dates the start of a run of messages that
        have a counter and no time.
        """
        packets = self._read(topic, payload)
        self._state.ignored += not packets
        is_repeat = bool(packets) and self._is_repeat(topic, payload, packets[0][1])
        # Lone samples with equal bytes may be two equal readings within one tick of the clock.
        is_lone = is_repeat and len({stream for stream, _ in packets}) == len(packets)
        blocks: list[Block] = []
        for stream, packet in packets:
            packet.twin = is_lone and packet.samples == 1 and packet.count is None
            if is_repeat and not packet.twin:
                tally(self.dropped, "repeated", packet.samples)
            else:
                blocks += self._place(stream, packet, received)
        return blocks

    def flush(self) -> list[Block]:
        """Stop waiting, and return what is still held."""
        state = self._state
        unpaired = state.pairing.flush() if state.pairing else []
        blocks = [block for packet in unpaired for block in self._by_stamp(0, packet)]
        for counter in filter(None, (state.counter, state.fallback)):
            counter.flush(self.dropped)
        clocks = (*state.clocks.values(), state.coarse)
        placed = [each for clock in clocks if clock for each in clock.flush(self.dropped)]
        blocks += self._align(sorted(placed, key=lambda each: each[0].start + each[1]))
        return blocks + self._anchor(self._aligner.flush())

    def snapshot(self) -> bytes:
        """The whole state, as MessagePack."""
        state = msgspec.msgpack.encode((self._state, self._aligner.state))
        return msgspec.msgpack.encode((STATE_VERSION, self._settings, state))

    @classmethod
    def restore(cls, rig: str, source: SourceSettings, snapshot: bytes) -> Self:
        """Carry on from `snapshot`. If `source` has changed since, what was held is left behind."""
        decoder = cls(rig, source)
        try:
            version, settings, state = msgspec.msgpack.decode(snapshot, type=tuple[int, str, bytes])
            if version != STATE_VERSION:
                raise RigwatchError(f"the decoder's state for {rig} has unknown version {version}")
            if msgspec.json.decode(settings) == msgspec.json.decode(decoder._settings):
                parts = msgspec.msgpack.decode(state, type=tuple[_State, Alignment])
                decoder._state, decoder._aligner.state = parts
                decoder._aligner.dropped = decoder.dropped
        except msgspec.DecodeError as error:
            raise RigwatchError(f"the decoder's state for {rig} is damaged: {error}") from None
        return decoder

    def _fault_of(self, history: StampHistory) -> str | None:
        layout, state = self._layout, self._state
        if history.has_stopped:
            cure = "Restart the clock, or send a counter"
            if state.counter or state.fallback:
                cure = "The counter places them until you restart the clock"
            return (
                f"The device's clock has stopped: {history.standing:.0f} s of new samples have the "
                f"stamp {history.stamps[-1]:.15g}. {cure}"
            )
        if history.tick and not state.counter:
            steps = f"The stamps come in steps of {history.tick:g} s"
            if layout.clock == "exact":
                return f'{steps}, so messages share them. Remove `clock = "exact"`'
            if self._cannot_align(history.tick):
                cure = "Map a `counter`"
                if can_wait(history.tick, layout.wait):
                    cure += ", or set `together = true` if one device samples them all"
                return f"{steps}, which cannot align the channels. {cure}"
            if state.coarse and (lost := state.coarse.unlocated):
                return (
                    f"{steps}, which do not say where {lost:.3g} s of samples were lost. "
                    "Send a counter, or the time as a float64"
                )
        if not self._streams:
            return history.unit_fault("s", _OWN_UNIT)
        return history.unit_fault(layout.time_unit or FORMATS[layout.format].time_unit, _UNIT)

    def _read(self, topic: str, payload: bytes) -> list[tuple[int, Packet]]:
        check_size(payload)
        if not self._streams:
            return [(0, native.decode(payload))]
        streams = [(k, each) for k, each in enumerate(self._streams) if matches(each.topic, topic)]
        packets, values, absent = [], 0, None
        for record in self._records(payload) if streams else ():
            for number, stream in streams:
                if not stream.takes(record):
                    continue
                try:
                    packets.append((number, packet := stream.read(record)))
                except Rejected as error:
                    # A batch may hold other measurements, and a slow channel may be left out.
                    if error.reason != "missing_field":
                        raise
                    absent = absent or error
                else:
                    values += packet.samples * len(packet.columns)
                    at_most(values, MAX_VALUES, "values")
        if absent and not packets:
            raise absent
        return packets

    def _records(self, payload: bytes) -> list[Any]:
        if self._is_rows:
            return [load_json(payload)]  # an array is then the rows of one record, and no batch
        return FORMATS[self._layout.format].read(payload, self._layout)

    def _is_repeat(self, topic: str, payload: bytes, first: Packet) -> bool:
        state = self._state
        clock = state.clocks.get(0)
        is_placed = (clock and clock.is_noisy) or state.coarse or state.fallback
        if not (self._streams or self._aligner.buffers or is_placed):
            return False  # exact blocks pass untouched, and the monitor drops their repeats
        # A checksum alone would take a new message for an old one every few days.
        label = zlib.crc32(f"{topic} {first.time} {first.count}".encode(errors="replace"))
        digest = label << 32 | zlib.crc32(payload)
        if digest in state.digests:
            return True
        state.digests[digest] = None
        if len(state.digests) > MESSAGES_REMEMBERED:
            del state.digests[next(iter(state.digests))]
        return False

    def _place(self, stream: int, packet: Packet, received: float) -> list[Block]:
        state = self._state
        if packet.columns.keys() == {SLOW}:
            return self._hold(packet)
        nominal = state.rates.get(stream) or (self._streams and self._streams[stream].rate)
        if nominal and math.isclose(packet.rate, nominal, rel_tol=SAME_RATE):
            packet.rate = nominal
        state.rates[stream] = packet.rate
        history = state.histories.get(stream) or StampHistory()
        if not math.isnan(packet.stamp):
            state.histories[stream] = history
            history.note(packet, received, may_be_repeat=not self._streams)
        if packet.count is not None:
            packet.count = self._unwrapped(stream, packet, received)
            if packet.count is None:
                tally(self.dropped, "unaligned", packet.samples)
                return []
        if state.counter:
            return self._by_count(state.counter, stream, packet, received)
        if (history.tick or history.has_stopped) and self._layout.clock != "exact":
            if packet.count is not None:
                return self._by_fallback(packet, history)
            if history.has_stopped or self._cannot_align(history.tick):
                reason: DropReason = "unplaced" if history.has_stopped else "unaligned"
                tally(self.dropped, reason, packet.samples)
                return []
            packet.tick = 0.0 if state.guard else history.tick
        if state.fallback:
            state.fallback.flush(self.dropped)
            state.fallback = None
        if state.pairing:
            wholes = state.pairing.add(packet)
            return [x for whole in wholes for x in self._by_stamp(0, whole, received)]
        return self._by_stamp(stream, packet, received)

    def _cannot_align(self, tick: float) -> bool:
        """Whether stamps this coarse could put one channel whole messages away from another."""
        layout = self._layout
        if self._is_split:
            return layout.clock != "noisy"
        return layout.together and not can_wait(tick, layout.wait)

    def _unwrapped(self, stream: int, packet: Packet, received: float) -> int | None:
        unwrappers, counts = self._state.unwrappers, self._layout.counts or "messages"
        pace = 0.0
        if self._is_split:
            pace = packet.rate / (packet.samples if counts == "messages" else 1)
        # The last in the dictionary is the last that was used.
        unwrapper = unwrappers.pop(pace, None) or Unwrapper(counts, self._layout.wait)
        unwrappers[pace] = unwrapper
        if len(unwrappers) > len(self._streams) + 1:
            del unwrappers[next(iter(unwrappers))]
        return unwrapper.unwrap(stream, packet, received)

    def _by_count(
        self, counter: CounterClock, stream: int, packet: Packet, received: float
    ) -> list[Block]:
        blocks = counter.place(stream, packet, received, self.dropped)
        return self._align([(block, 0.0) for block in blocks])

    def _by_fallback(self, packet: Packet, history: StampHistory) -> list[Block]:
        """A count of messages, which only orders them while their stamps differ, places them."""
        state, blocks = self._state, []
        if state.fallback is None:
            blocks = self.flush()
            state.clocks, state.coarse = {}, None
            state.fallback = CounterClock("messages", self._layout.wait)
            packet.time += history.standing + packet.seconds  # a gap after what has been passed on
        return blocks + self._by_count(state.fallback, 0, packet, packet.time)

    def _by_coarse_stamp(self, packet: Packet, received: float) -> list[Block]:
        state, layout = self._state, self._layout
        placed = [each for clock in state.clocks.values() for each in clock.flush(self.dropped)]
        state.clocks = {}
        if state.coarse is None or state.coarse.rate != packet.rate:
            placed += state.coarse.flush(self.dropped) if state.coarse else []
            origin = packet.time + max(each.standing for each in state.histories.values())
            state.coarse = CoarseClock(
                packet.rate, layout.wait, layout.together, packet.stamp, origin
            )
        return self._align(placed + state.coarse.place(packet, received, self.dropped))

    def _hold(self, reading: Packet) -> list[Block]:
        """Take a thermometer's message. Unless dated as the samples are, it holds from now on."""
        state = self._state
        block = block_of(reading.time, [reading])
        if state.counter or state.fallback or math.isnan(reading.time):
            if state.anchor.end == -math.inf:
                return []
            now = state.anchor.end - state.anchor.shift + self._aligner.state.lag
            block = Block(now, reading.rate, {SLOW: np.array(block.channels[SLOW][-1:])})
        return self._anchor(self._aligner.feed(block))

    def _by_stamp(self, stream: int, packet: Packet, received: float = 0.0) -> list[Block]:
        if packet.tick:
            return self._by_coarse_stamp(packet, received)
        layout, clocks, placed = self._layout, self._state.clocks, []
        clock = clocks.get(stream)
        if clock is None or clock.rate != packet.rate:
            former, self._state.coarse = clock or self._state.coarse, None
            placed = former.flush(self.dropped) if former else []
            is_auto = layout.clock == "auto"
            is_suspect = layout.stamp == "last" or (bool(self._streams) and packet.samples == 1)
            is_noisy = layout.clock == "noisy" or (is_auto and is_suspect)
            test = JitterTest() if is_auto and not is_noisy else None
            clock = clocks[stream] = StampClock(packet.rate, layout.wait, is_noisy, test)
        clock.learn(packet)
        if not (clock.is_noisy or self._aligner.buffers):
            return self._align([*placed, (block_of(packet.time, [packet]), 0.0)])
        placed += clock.place(packet, self.dropped)
        if guard := self._state.guard:
            guard.note(packet.time)
            placed = [(guard.checked(x, clock.trend.doubt, self.dropped), lag) for x, lag in placed]
        return self._align(placed)

    def _align(self, placed: list[Placed]) -> list[Block]:
        return [x for block, lag in placed for x in self._anchor(self._aligner.feed(block, lag))]

    def _anchor(self, blocks: list[Block]) -> list[Block]:
        state = self._state
        counter = state.counter or state.fallback
        lag = self._aligner.state.lag + (counter.lag if counter and blocks else 0.0)
        return [x for block in blocks for x in state.anchor.apply(block, lag, self.dropped)]
