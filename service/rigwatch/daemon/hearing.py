"""What `check` makes of one rig's messages."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from rigwatch.config import RigConfig
from rigwatch.core.discovery.wiring import wiring_faults
from rigwatch.core.samples import Block
from rigwatch.core.wire import Decoder, Rejected, matches

# Of all rigs together. Messages past this are counted and decoded, but their samples are not kept.
MAX_VALUES_KEPT = 20_000_000
SHOWN_BYTES = 120
# Samples come faster than time passes from a backlog or a simulator, but not this much faster.
IMPLAUSIBLE_SPEED = 300
DAY = 86400


@dataclass(slots=True)
class Hearing:
    """What was heard from one rig. `problems` says why nothing was decoded, or what is amiss."""

    rig: str
    topics: tuple[str, ...]
    messages: int = 0
    rejected: int = 0
    samples: int = 0
    rate: float | None = None
    time: float | None = None
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    channels: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return bool(self.missing or (self.messages and not self.samples))


class Listener:
    def __init__(self, rig: str, settings: RigConfig) -> None:
        self._settings, self._decoder = settings, Decoder(rig, settings)
        self._hearing = Hearing(rig, self._decoder.topics)
        self._blocks: list[Block] = []
        self._refusals: dict[str, str] = {}
        self._heard: set[str] = set()
        self._first = b""

    def hear(self, topic: str, payload: bytes, room: int) -> int:
        """Returns the `room` that is left for values."""
        self._hearing.messages += 1
        self._heard.add(topic)
        self._first = self._first or payload[:SHOWN_BYTES]
        try:
            return self._keep(self._decoder.feed(topic, payload, time.time()), room)
        except Rejected as error:
            self._hearing.rejected += 1
            self._refusals.setdefault(error.reason, f"rejected ({error.reason}): {error}")
            return room

    def conclude(self, seconds: float) -> Hearing:
        self._keep(self._decoder.flush(), MAX_VALUES_KEPT)
        hearing = self._hearing
        hearing.problems += self._refusals.values()
        hearing.problems += [
            f"no message came on {each}"
            for each in hearing.topics
            if not any(matches(each, topic) for topic in self._heard)
        ]
        if not hearing.samples and self._decoder.ignored:
            begins = self._first.decode(errors="replace")
            hearing.problems.append(f"no message has what `where` asks for; one begins {begins!r}")
        hearing.problems += self._mapping_doubts(seconds)
        for reason, count in self._decoder.dropped.items():
            hearing.problems.append(f"{count:,} samples were dropped ({reason})")
            if reason == "unaligned":
                hearing.problems.append("if one device sends them all, set payload.together = true")
        if self._blocks and not hearing.missing:
            hearing.problems += wiring_faults(self._blocks, self._settings)
        return hearing

    def _mapping_doubts(self, seconds: float) -> Iterator[str]:
        hearing = self._hearing
        if "unaligned" not in self._decoder.dropped:  # Those samples came, and were withheld.
            valued = {*hearing.ranges, "temperature"}
            hearing.missing = [name for name in hearing.channels if name not in valued]
        for name in hearing.missing:
            yield f"{name} never had a value: check its `field` and `topic`"
        if hearing.rate and hearing.samples / hearing.rate > IMPLAUSIBLE_SPEED * max(seconds, 1):
            yield (
                f"that is {hearing.samples / hearing.rate:,.0f} s of samples in {seconds:g} s: "
                "a rate is in hertz, and an interval in seconds"
            )
        for factor in (1e3, 1e6, 1e9):
            if hearing.time and abs(hearing.time * factor - time.time()) < DAY:
                yield f"its time would be today's if `time_unit` were {factor:,.0f} times longer"

    def _keep(self, blocks: Iterable[Block], room: int) -> int:
        hearing = self._hearing
        for block in blocks:
            hearing.samples, hearing.rate = hearing.samples + len(block), block.rate
            hearing.channels = list(dict.fromkeys([*hearing.channels, *block.channels]))
            hearing.time = block.end
            for name, values in block.channels.items():
                known = np.r_[values[np.isfinite(values)], hearing.ranges.get(name, ())]
                if len(known):
                    hearing.ranges[name] = float(known.min()), float(known.max())
            if room > 0:
                self._blocks.append(block)
                room -= len(block) * len(block.channels)
        return room
