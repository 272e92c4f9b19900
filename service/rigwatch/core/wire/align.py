"""Channels onto one time base: that of the fastest, which the others are interpolated onto."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from rigwatch.core.samples import Array, Block, Tally, tally
from rigwatch.core.wire.lanes import FIRST, Lane, Readings
from rigwatch.core.wire.limits import MAX_HELD_SAMPLES
from rigwatch.core.wire.settings import SourceSettings

SLOW = "temperature"
CHUNK = 16_384
MAX_HELD_PIECES = 2_000  # in one lane
WIDEST_RATE_RATIO = 16  # a channel slower than this, on its own, makes no output
LATE_FOR_GOOD = 300.0  # seconds


@dataclass(slots=True)
class Alignment:
    """An aligner's state. Lanes count their time from `epoch`, to keep its digits."""

    epoch: float = 0.0
    lanes: dict[str, Lane] = field(default_factory=dict)
    lead: str | None = None
    cursor: int = 0  # the next index of the lead's grid to be passed on
    done: float = -math.inf
    longest: float = 0.0
    late_for: float = 0.0
    lag: float = 0.0  # of true time over the time of the blocks passed on
    slow: Readings | None = None


class Aligner:
    """Applies each channel's scale, offset and delay, and merges channels into whole blocks.

    With `channels`, a block may hold any of them, each at its own rate. Without, every block
    holds them all. A hole, or a channel that stops, is waited for during `wait` seconds of
    sample time and is then NaN. With an infinite `wait`, each channel must come in order.
    """

    def __init__(
        self, source: SourceSettings, channels: Iterable[str] = (), wait: float | None = None
    ) -> None:
        self._settings = source.channels
        self._channels = tuple(channels)
        self._wait = source.payload.wait if wait is None else wait
        self._delays = {n: c.delay for n, c in source.channels.items() if c.delay and n != SLOW}
        self.state = Alignment(slow=Readings() if SLOW in self._channels else None)
        self.dropped: Tally = {}

    @property
    def buffers(self) -> bool:
        """Whether blocks may be held back. If not, each passes straight through."""
        return bool(self._channels or self._delays)

    def feed(self, block: Block, lag: float = 0.0) -> list[Block]:
        """Take raw readings, and return the blocks that are now complete.

        `lag` is how far true time is ahead of the block's, for a device whose clock drifts.
        """
        if not len(block):
            return []
        channels = {name: self._physical(name, x) for name, x in block.channels.items()}
        block, state = Block(block.start, block.rate, channels), self.state
        if SLOW in channels and (self.buffers or len(channels) == 1):
            state.slow = state.slow or Readings()
            delay = self._settings[SLOW].delay if SLOW in self._settings else 0.0
            state.slow.add(block.time + (lag - delay), channels[SLOW], block.end + lag - delay)
            del channels[SLOW]
            if not channels:
                return self._drain(final=False)
        if not self.buffers:
            state.lag = lag
            if state.slow and SLOW not in channels:
                channels[SLOW] = state.slow.read(block.time + lag)
            return [block]
        blocks = self._restart() if self._breaks_with_the_past(block, lag) else []
        self._keep(block, lag)
        return blocks + self._drain(final=False)

    def flush(self) -> list[Block]:
        """Stop waiting, and return what is still held."""
        return self._drain(final=True)

    def _physical(self, name: str, readings: Array) -> Array:
        channel = self._settings.get(name)
        if channel is None or (channel.scale, channel.offset) == (1, 0):
            return np.asarray(readings, np.float64)
        with np.errstate(over="ignore"):
            values = np.asarray(readings, np.float64) * channel.scale + channel.offset
        values[np.isinf(values)] = np.nan
        return values

    def _breaks_with_the_past(self, block: Block, lag: float) -> bool:
        """Whether the channels or a rate have changed, or a clock has been set back."""
        state = self.state
        if not self._channels and state.lanes and state.lanes.keys() != block.channels.keys():
            return True
        start = block.start - state.epoch
        earliest = start + 2 * state.longest + self._wait
        lanes = [state.lanes[name] for name in block.channels if name in state.lanes]
        return (
            any(lane.rate != block.rate or earliest < lane.latest_start for lane in lanes)
            or not all(lane.keeps_order(start, lag) for lane in lanes)
            or (state.lead is not None and block.rate > state.lanes[state.lead].rate)
            or state.late_for > LATE_FOR_GOOD
        )

    def _restart(self) -> list[Block]:
        blocks = self.flush()
        self.state = Alignment(lag=self.state.lag, slow=self.state.slow)
        return blocks

    def _keep(self, block: Block, lag: float) -> None:
        state = self.state
        if not state.lanes:
            state.epoch = block.start
        start, seconds = block.start - state.epoch, len(block) / block.rate
        state.longest = max(state.longest, seconds)
        taken = 0
        for name, values in block.channels.items():
            lane = state.lanes.setdefault(name, Lane(block.rate, start, start))
            taken = lane.add(start, lag, values)
        delay = max(self._delays.get(name, 0.0) for name in block.channels)
        is_late = start + lag + seconds - delay <= state.done + 0.5 / block.rate
        state.late_for = state.late_for + seconds if is_late else 0.0
        tally(self.dropped, "late" if is_late else "conflicting", len(block) if is_late else taken)

    def _overdue(self) -> float:
        """The time up to which nothing is waited for any longer."""
        state, overdue = self.state, -math.inf
        patience = self._wait + state.longest + 2 * max(map(abs, self._delays.values()), default=0)
        for name, lane in state.lanes.items() if self._wait < math.inf else ():
            end = lane.end - self._delays.get(name, 0.0)
            overdue = max(overdue, end - min(patience, MAX_HELD_SAMPLES / lane.rate))
            if len(lane.pieces) > MAX_HELD_PIECES:
                overdue = max(overdue, lane.pieces[-MAX_HELD_PIECES // 2].time)
        return overdue

    def _drain(self, *, final: bool) -> list[Block]:
        state = self.state
        if not state.lanes:
            return []
        ends = (lane.end - self._delays.get(name, 0.0) for name, lane in state.lanes.items())
        overdue = max(ends) if final else self._overdue()
        is_whole = all(name in state.lanes or name == SLOW for name in self._channels)
        if state.lead is None:
            if not is_whole and overdue <= min(x.pieces[0].time for x in state.lanes.values()):
                return []
            state.lead = max(sorted(state.lanes), key=lambda name: state.lanes[name].rate)
            state.cursor = state.lanes[state.lead].pieces[0].first
        lead, blocks = state.lanes[state.lead], list[Block]()
        while self._advance(lead, overdue, is_whole, blocks):
            pass
        for name, lane in state.lanes.items():
            lane.forget(state.done + min(0.0, self._delays.get(name, 0.0)))
        return blocks

    def _advance(self, lead: Lane, overdue: float, is_whole: bool, blocks: list[Block]) -> bool:
        """Move the cursor within one piece or hole of the lead, and say whether it moved."""
        state, rate = self.state, lead.rate
        at = bisect_right(lead.pieces, state.cursor, key=FIRST)
        piece = lead.pieces[max(0, at - 1)]
        time = piece.time + (state.cursor - piece.first) / rate
        lanes = [(lane, self._delays.get(name, 0.0)) for name, lane in state.lanes.items()]
        in_order = self._wait == math.inf
        ready = min(x.ready(time + delay, rate, past_holes=in_order) - delay for x, delay in lanes)
        if in_order and state.slow:
            ready = min(ready, state.slow.end - state.epoch)
        count = round((max(ready if is_whole else time, overdue, time) - time) * rate)
        if at < len(lead.pieces):
            count = min(count, lead.pieces[at].first - state.cursor)
        if at and state.cursor < piece.stop:
            count = min(count, piece.stop - state.cursor)
        elif 0 < at < len(lead.pieces) and count > 0:
            # If the lag has fallen, the hole ends sooner in time, and its rest would be read twice.
            count = min(count, round((lead.pieces[at].time - time) * rate))
            if count <= 0:
                state.cursor = lead.pieces[at].first
                return True
        if count <= 0:
            return False
        fast = [(lane, delay) for lane, delay in lanes if lane.rate * WIDEST_RATE_RATIO >= rate]
        idle = min(lane.next_data(time + delay) - delay for lane, delay in fast) - time
        if idle * rate >= 0.5:
            count = count if idle * rate > count - 1.5 else max(1, round(idle * rate))
        else:
            end = max(lane.end - delay for lane, delay in fast)
            count = min(count, CHUNK, max(1, round((end - time) * rate)))
            start = lead.origin + state.cursor / rate
            channels = self._read(time, count, rate)
            blocks.append(Block(state.epoch + start, rate, channels))
            state.lag = time - start
        state.cursor += count
        state.done = time + count / rate
        return True

    def _read(self, time: float, count: int, rate: float) -> dict[str, Array]:
        state = self.state
        channels = {n: np.full(count, np.nan) for n in self._channels if n not in state.lanes}
        for name, lane in sorted(state.lanes.items()):
            channels[name] = lane.read(time + self._delays.get(name, 0.0), count, rate)
        if state.slow:
            channels[SLOW] = state.slow.read(state.epoch + time + np.arange(count) / rate)
        return channels
