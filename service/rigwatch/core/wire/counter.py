"""Gives sample times to packets by a counter that a rig's streams share, and that can restart.

A packet's *position* is its count in seconds: the samples before it, divided by the rate.
A *run* lasts from one restart of the counter to the next. Within a run,

    sample time = run.start + (position − run.first_position).
"""

import math
from dataclasses import dataclass, field

from rigwatch.core.samples import Block, Tally, tally
from rigwatch.core.wire.limits import MAX_TIME
from rigwatch.core.wire.packets import MAX_REORDERED_MESSAGES, ClockJumpDetector, Packet, block_of

COUNTS_REMEMBERED = 128
MAX_LATE_MESSAGES = 32  # a count further behind its stream than this belongs to a restart
MIN_PAUSE = 1.0  # seconds: the least jump of a stamp against the count that shows a pause


@dataclass(slots=True)
class StreamCounterPosition:
    """How far one stream has come within a run of the counter."""

    rate: float
    packet_samples: int
    end_position: float  # the highest so far
    stamp_offset: float  # time − position of its latest packet; NaN with no stamps
    recent_counts: list[int] = field(default_factory=list)
    first_position: float = -math.inf


@dataclass(slots=True)
class CounterRunBetweenRestarts:
    """The counter from one restart to the next."""

    start: float
    first_position: float
    end_position: float  # the highest of any stream
    streams: dict[int, StreamCounterPosition] = field(default_factory=dict)


@dataclass(slots=True)
class CounterSequencer:
    """Equal counts get equal times. Stamps only say when a run began, and show pauses and drift."""

    counts: str  # as in `PayloadSettings`
    wait: float
    runs: list[CounterRunBetweenRestarts] = field(default_factory=list)  # the last two
    jumps: dict[int, ClockJumpDetector] = field(default_factory=dict)  # by stream
    clock_offset: float = 0.0  # device time − sample time, at the latest packet
    # Each stream's latest stamp, with the time and the position of the packet that had it.
    latest_stamps: dict[int, tuple[float, float, float]] = field(default_factory=dict)

    def place(self, stream: int, packet: Packet, received: float, dropped: Tally) -> list[Block]:
        """Take a packet, and return those whose times are now known."""
        jump, position = self.jumps.setdefault(stream, ClockJumpDetector()), self._position(packet)
        self._extrapolate_repeated_stamp(stream, packet, position)
        if not self.runs:
            self._start_run(packet, received)
        elif self._run_of(stream, packet) is None:
            if not jump.add(packet):
                return []
            *jump.outliers, packet = sorted(jump.outliers, key=self._position)
            self._follow_jump(stream, jump.outliers[0], received)
        blocks = []
        # Another stream may have confirmed the restart that this one's outliers belong to.
        for each in (*jump.take(), packet):
            if run := self._run_of(stream, each):
                blocks.append(self._accept(run, stream, each))
            else:
                tally(dropped, "stray", each.samples)
        return blocks

    def flush(self, dropped: Tally) -> None:
        for jump in self.jumps.values():
            jump.drop(dropped)

    def _extrapolate_repeated_stamp(self, stream: int, packet: Packet, position: float) -> None:
        """While a coarse or stopped clock repeats its stamp, advance `packet.time` by the count."""
        stamp, time, previous = self.latest_stamps.get(stream, (math.nan, 0.0, 0.0))
        if packet.stamp == stamp:
            is_near = abs(position - previous) <= self._tolerance(packet)
            packet.time = time + (position - previous if is_near else packet.seconds)
        self.latest_stamps[stream] = packet.stamp, packet.time, position

    def _position(self, packet: Packet) -> float:
        count = packet.count or 0
        if self.counts == "messages":
            return count * packet.samples / packet.rate
        return (count - (packet.samples if self.counts == "samples_sent" else 0)) / packet.rate

    def _tolerance(self, packet: Packet) -> float:
        """In seconds, how far a packet may lie from a run and still belong to it."""
        return self.wait + 2 * packet.seconds

    def _continues(self, progress: StreamCounterPosition | None, packet: Packet) -> bool:
        """Whether `packet` can follow `progress`, if any number of messages may have been lost."""
        if progress is None:
            return True
        position, end, seconds = self._position(packet), progress.end_position, packet.seconds
        return (
            packet.rate == progress.rate
            and (self.counts != "messages" or packet.samples == progress.packet_samples)
            and packet.count not in progress.recent_counts
            and position >= end - min(self._tolerance(packet), MAX_LATE_MESSAGES * seconds)
            and position >= min(progress.first_position, end - MAX_REORDERED_MESSAGES * seconds)
            and not abs(packet.time - position - progress.stamp_offset) > MIN_PAUSE + seconds
        )

    def _run_of(self, stream: int, packet: Packet) -> CounterRunBetweenRestarts | None:
        """The run that `packet` continues best, if any."""
        position, tolerance = self._position(packet), self._tolerance(packet)
        nearest, least = None, math.inf
        runs, newest = self.runs, self.runs[-1].streams.get(stream)
        # When a clock jumps and comes back, a stream that counts on must not rejoin the older run.
        if (
            newest
            and not math.isnan(packet.time)
            and -packet.seconds < position - newest.end_position < tolerance
        ):
            runs = runs[-1:]
        for run in runs:
            progress = run.streams.get(stream)
            distance = abs(position - (progress.end_position if progress else run.first_position))
            is_within = run.first_position - tolerance <= position <= run.end_position + tolerance
            # A stream that has reached the newer run stays there, unless the packet is far from it.
            is_next = progress is not None and distance <= MAX_REORDERED_MESSAGES * packet.seconds
            if is_within and (is_next or distance <= least) and self._continues(progress, packet):
                nearest, least = run, distance
        return nearest

    def _follow_jump(self, stream: int, packet: Packet, received: float) -> None:
        run, position = self.runs[-1], self._position(packet)
        is_ahead = (
            position > run.end_position and run.start + position - run.first_position < MAX_TIME
        )
        if is_ahead and self._continues(run.streams.get(stream), packet):
            run.end_position = position  # an outage, through which the counter ran on
        else:
            self._start_run(packet, received)

    def _start_run(self, packet: Packet, received: float) -> None:
        # Starting on a whole second puts the windows at the same samples whenever they arrive.
        start = (received // 1 if math.isnan(packet.time) else packet.time) - self.clock_offset
        for run in self.runs[-1:]:
            end = run.start + run.end_position - run.first_position
            start = max(start, end + 2 * packet.seconds)
        position = self._position(packet)
        self.runs = [*self.runs[-1:], CounterRunBetweenRestarts(start, position, position)]

    def _accept(self, run: CounterRunBetweenRestarts, stream: int, packet: Packet) -> Block:
        position = self._position(packet)
        if (progress := run.streams.get(stream)) is None:
            progress = StreamCounterPosition(
                packet.rate, packet.samples, position, 0.0, [], position
            )
            run.streams[stream] = progress
        progress.end_position = max(progress.end_position, position + packet.seconds)
        progress.stamp_offset = packet.time - position
        progress.recent_counts.append(packet.count or 0)
        del progress.recent_counts[:-COUNTS_REMEMBERED]
        run.end_position = max(run.end_position, progress.end_position)
        start = run.start + (position - run.first_position)
        if run is self.runs[-1] and stream == min(run.streams) and not math.isnan(packet.time):
            self.clock_offset = packet.time - start
        return block_of(start, [packet])
