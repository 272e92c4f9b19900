"""Packets placed in time by a counter that all of a rig's streams share, and that can restart."""

import math
from dataclasses import dataclass, field
from statistics import median

from rigwatch.core.samples import Block, Tally, tally
from rigwatch.core.wire.limits import MAX_TIME
from rigwatch.core.wire.packets import REORDERED, Packet, Strays, block_of

COUNTS_REMEMBERED = 128
OVERTAKEN = 32  # messages by which one may be late; further back, the counter began again
PAUSE = 1.0  # seconds: the least gap at a restart, and the least jump of a stamp that shows one


@dataclass(slots=True)
class Track:
    """One stream within a run."""

    rate: float
    samples: int
    head: float
    lead: float  # of its latest stamp over its position; NaN with no stamps
    counts: list[int] = field(default_factory=list)
    first: float = -math.inf


@dataclass(slots=True)
class Run:
    """From one restart to the next. Positions are seconds since the counter was 0."""

    start: float  # the sample time at position `first`
    first: float
    head: float
    tracks: dict[int, Track] = field(default_factory=dict)


@dataclass(slots=True)
class CounterClock:
    """Equal counts get equal times. Stamps only say when a run began, and show pauses and drift."""

    counts: str
    wait: float
    runs: list[Run] = field(default_factory=list)  # the newest, and for a while the one before
    strays: dict[int, Strays] = field(default_factory=dict)
    lags: list[float] = field(default_factory=list)
    # Each stream's latest stamp, with the time and the position of the packet that had it.
    stamps: dict[int, tuple[float, float, float]] = field(default_factory=dict)

    @property
    def lag(self) -> float:
        """How far the device's clock is ahead of the counter."""
        return median(self.lags) if self.lags else 0.0

    def place(self, stream: int, packet: Packet, received: float, dropped: Tally) -> list[Block]:
        strays, position = self.strays.setdefault(stream, Strays()), self._position(packet)
        self._refine(stream, packet, position)
        if not self.runs:
            self._restart(packet, received)
        elif self._run_of(stream, packet) is None:
            if not strays.confirm(packet, position, self._reach(packet), dropped):
                return []
            *strays.packets, packet = sorted(strays.packets, key=self._position)
            self._jump(stream, strays.packets[0], received)
        blocks = []
        # Another stream may have confirmed the restart that this one's strays belong to.
        for each in (*strays.take(), packet):
            if run := self._run_of(stream, each):
                blocks.append(self._accept(run, stream, each))
            else:
                tally(dropped, "stray", each.samples)
        return blocks

    def flush(self, dropped: Tally) -> None:
        for strays in self.strays.values():
            strays.drop(dropped)

    def _refine(self, stream: int, packet: Packet, position: float) -> None:
        """While a coarse or stopped clock repeats its stamp, the counter tells the time."""
        stamp, time, before = self.stamps.get(stream, (math.nan, 0.0, 0.0))
        if packet.stamp == stamp:
            is_near = abs(position - before) <= self._reach(packet)
            packet.time = time + (position - before if is_near else packet.seconds)
        self.stamps[stream] = packet.stamp, packet.time, position

    def _position(self, packet: Packet) -> float:
        count = packet.count or 0
        if self.counts == "messages":
            return count * packet.samples / packet.rate
        return (count - (packet.samples if self.counts == "samples_sent" else 0)) / packet.rate

    def _reach(self, packet: Packet) -> float:
        return self.wait + 2 * packet.seconds

    def _continues(self, track: Track | None, packet: Packet) -> bool:
        """Whether `packet` can follow `track`, if any number of messages may have been lost."""
        if track is None:
            return True
        position = self._position(packet)
        return (
            packet.rate == track.rate
            and (self.counts != "messages" or packet.samples == track.samples)
            and packet.count not in track.counts
            and position >= track.head - min(self._reach(packet), OVERTAKEN * packet.seconds)
            and position >= min(track.first, track.head - REORDERED * packet.seconds)
            and not abs(packet.time - position - track.lead) > PAUSE + packet.seconds
        )

    def _run_of(self, stream: int, packet: Packet) -> Run | None:
        position, reach = self._position(packet), self._reach(packet)
        nearest, least = None, math.inf
        runs, newest = self.runs, self.runs[-1].tracks.get(stream)
        # A clock that comes back must not return a stream to the run that it has counted on from.
        if (
            newest
            and not math.isnan(packet.time)
            and -packet.seconds < position - newest.head < reach
        ):
            runs = runs[-1:]
        for run in runs:
            track = run.tracks.get(stream)
            distance = abs(position - (track.head if track else run.first))
            is_within = run.first - reach <= position <= run.head + reach
            # A stream that has reached the newer run stays there, bar a straggler from far away.
            is_next = track is not None and distance <= REORDERED * packet.seconds
            if is_within and (is_next or distance <= least) and self._continues(track, packet):
                nearest, least = run, distance
        return nearest

    def _jump(self, stream: int, packet: Packet, received: float) -> None:
        run, position = self.runs[-1], self._position(packet)
        is_ahead = position > run.head and run.start + position - run.first < MAX_TIME
        if is_ahead and self._continues(run.tracks.get(stream), packet):
            run.head = position  # an outage, through which the counter ran on
        else:
            self._restart(packet, received)

    def _restart(self, packet: Packet, received: float) -> None:
        # From a whole second, windows cut a record alike whenever it arrives.
        start = (received // 1 if math.isnan(packet.time) else packet.time) - self.lag
        for run in self.runs[-1:]:
            start = max(start, run.start + run.head - run.first + PAUSE + 2 * packet.seconds)
        position = self._position(packet)
        self.runs = [*self.runs[-1:], Run(start, position, position)]

    def _accept(self, run: Run, stream: int, packet: Packet) -> Block:
        position = self._position(packet)
        if (track := run.tracks.get(stream)) is None:
            track = Track(packet.rate, packet.samples, position, 0.0, first=position)
            run.tracks[stream] = track
        track.head, track.lead = max(track.head, position + packet.seconds), packet.time - position
        track.counts = [*track.counts[1 - COUNTS_REMEMBERED :], packet.count or 0]
        run.head = max(run.head, track.head)
        start = run.start + (position - run.first)
        if run is self.runs[-1]:
            if stream == min(run.tracks) and not math.isnan(packet.time):
                self.lags = [*self.lags[-8:], packet.time - start]
            if run.head - run.first > 2 * self._reach(packet):
                del self.runs[:-1]
        return block_of(start, [packet])
