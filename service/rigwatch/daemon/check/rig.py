"""Decodes one rig's messages for `check`, and reports what is wrong with them."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from rigwatch.config import RigConfig
from rigwatch.core.analyses.registry import ANALYSES, analysis_for
from rigwatch.core.analysis import Analysis, WiringFault
from rigwatch.core.coverage import DROPPED, FEWEST_MESSAGES, UNJOINED
from rigwatch.core.errors import InputError
from rigwatch.core.samples import Block
from rigwatch.core.stream.footprint import within_memory
from rigwatch.core.stream.timeline import Timeline
from rigwatch.core.tracking.thresholds import FEWEST_ROWS_SHARE
from rigwatch.core.units import kind_of, parse_unit
from rigwatch.core.wire import Decoder, Rejected, matches
from rigwatch.core.wire.settings import NATIVE

# Of all rigs together. Messages past this are counted and decoded, but their samples are not kept.
MAX_VALUES_KEPT = 20_000_000
SHOWN_BYTES = 120
# Samples come faster than time passes from a backlog or a simulator, but not this much faster.
IMPLAUSIBLE_SPEED = 300
DAY = 86400


@dataclass(slots=True)
class RigCheckReport:
    """What one rig sent during `check`. `problems` lists all that is wrong with it.

    `not_watched` is the cause for which the daemon would raise that alert on such messages.
    """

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
    not_watched: str | None = None

    @property
    def failed(self) -> bool:
        return bool(self.missing or self.not_watched or (self.messages and not self.samples))


class RigCheck:
    """Collects one rig's messages, and turns them into a `RigCheckReport`."""

    def __init__(self, rig: str, settings: RigConfig) -> None:
        self._settings, self._decoder = settings, Decoder(rig, settings)
        self._report = RigCheckReport(rig, self._decoder.topics)
        self._blocks: list[Block] = []
        self._timeline = Timeline(settings.window, settings.hop, settings.lateness)
        self._refusals: dict[str, str] = {}
        self._heard: set[str] = set()
        self._first = b""

    def receive(self, topic: str, payload: bytes, room: int) -> int:
        """Decode a message. `room` is how many more values may be kept; returns what is left."""
        self._report.messages += 1
        self._heard.add(topic)
        self._first = self._first or payload[:SHOWN_BYTES]
        try:
            blocks = self._decoder.feed(topic, payload, time.time())
            return self._keep(within_memory(blocks, self._settings), room)
        except Rejected as error:
            self._report.rejected += 1
            self._refusals.setdefault(error.reason, f"rejected ({error.reason}): {error}")
            return room

    def report(self, seconds: float) -> RigCheckReport:
        """The findings, after listening for `seconds`."""
        with suppress(Rejected):
            self._keep(within_memory(self._decoder.flush(), self._settings), MAX_VALUES_KEPT)
        report = self._report
        if report.samples:  # A Sparkplug node is asked for its birth only once its data has come.
            self._refusals.pop("no_birth", None)
        report.problems += self._refusals.values()
        report.problems += [
            f"no message came on {each}"
            for each in report.topics
            if not any(matches(each, topic) for topic in self._heard)
        ]
        if sender_fault := self._decoder.sender_fault:
            report.problems.append(sender_fault)
        if not report.samples and self._decoder.ignored:
            begins = self._first.decode(errors="replace")
            report.problems.append(f"no message has what `where` asks for; one begins {begins!r}")
        report.problems += [*self._mapping_problems(seconds), *self._unit_problems()]
        for reason, count in self._decoder.dropped.items():
            if reason == "repeated" and self._settings.payload.format == NATIVE:
                continue  # Nothing is lost. In a device's own payload, it may be a stopped stamp.
            report.problems.append(f"{count:,} samples were dropped ({reason})")
            if reason == "unaligned":
                report.problems.append("if one device sends them all, set payload.together = true")
        is_whole = self._blocks and not report.missing
        faults = self._analysis.wiring_faults(self._blocks, self._settings) if is_whole else []
        report.problems += [each.message for each in faults]
        clock_fault = self._decoder.clock_fault
        report.problems += [clock_fault] if clock_fault else []
        if cause := self._why_no_window(faults):
            report.not_watched = clock_fault or cause
            is_said = report.not_watched in report.problems
            why = "" if is_said else f": {report.not_watched}"
            report.problems.append(f"the daemon would raise not_watched{why}")
        if report.failed and not report.problems:
            report.problems.append("the messages gave no samples of motion or force")
        return report

    def _why_no_window(self, faults: Sequence[WiringFault]) -> str | None:
        """What would keep messages like these from giving windows."""
        report, blocks = self._report, self._blocks
        if report.rejected >= FEWEST_MESSAGES and not report.samples:
            return next(iter(self._refusals.values()))
        lost = Counter(self._decoder.dropped) + Counter(self._timeline.dropped)
        del lost["repeated"]
        heard = report.samples + sum(self._decoder.dropped.values()) - self._repeated
        if lost.total() > heard / 2:
            return DROPPED[lost.most_common(1)[0][0]]
        if not blocks or report.missing:
            return None
        try:
            self._analysis.check(self._channels, blocks[-1].rate, self._settings)
        except InputError as error:
            return str(error)
        if _is_too_sparse(blocks, self._settings.window):
            return UNJOINED
        return next((each.message for each in faults if each.fatal), None)

    @property
    def _channels(self) -> set[str]:
        return {name for block in self._blocks for name in block.channels}

    @property
    def _analysis(self) -> type[Analysis]:
        return ANALYSES[analysis_for(self._channels, self._settings)]

    @property
    def _repeated(self) -> int:
        return sum(each.dropped.get("repeated", 0) for each in (self._decoder, self._timeline))

    def _mapping_problems(self, seconds: float) -> Iterator[str]:
        report = self._report
        if "unaligned" not in self._decoder.dropped:  # Those samples came, and were withheld.
            valued = {*report.ranges, "temperature"}
            report.missing = [name for name in report.channels if name not in valued]
        for name in report.missing:
            yield f"{name} never had a value: check its `field` and `topic`"
        if report.rate and report.samples / report.rate > IMPLAUSIBLE_SPEED * max(seconds, 1):
            yield (
                f"that is {report.samples / report.rate:,.0f} s of samples in {seconds:g} s: "
                "a rate is in hertz, and an interval in seconds"
            )
        for factor in (1e3, 1e6, 1e9):
            if report.time and abs(report.time * factor - time.time()) < DAY:
                yield f"its time would be today's if `time_unit` were {factor:,.0f} times longer"

    def _unit_problems(self) -> Iterator[str]:
        """The units that the device declares, and that are not used."""
        settings, declared = self._settings, self._decoder.declared_units
        merged = settings.with_declared_units(declared)
        converted = merged.conversions().keys() - settings.conversions().keys()
        for name, text in declared.items():
            channel, unit = settings.channels[name], parse_unit(text, name)
            if abs(channel.scale) != 1 or not kind_of(name):
                continue
            said, given = (
                f"the device gives {name} in {text!r}",
                parse_unit(channel.unit or "", name),
            )
            if given and unit and not given.agrees_with(unit):
                yield f"{said}, but its `unit` key, which is used, says {given.text!r}"
            elif not given and not unit:
                yield f"{said}, which is no known unit of it; state one with its `unit` key"
            elif not given and (name == "temperature") in {
                each == "temperature" for each in converted
            }:
                yield f"{said}, and channels are converted only by their keys: set its `unit`"

    def _keep(self, blocks: Iterable[Block], room: int) -> int:
        report = self._report
        for block in blocks:
            report.samples, report.rate = report.samples + len(block), block.rate
            report.channels = list(dict.fromkeys([*report.channels, *block.channels]))
            report.time = block.end
            for name, values in block.channels.items():
                known = np.r_[values[np.isfinite(values)], report.ranges.get(name, ())]
                if len(known):
                    report.ranges[name] = float(known.min()), float(known.max())
            if room > 0:
                self._blocks.append(block)
                room -= len(block) * len(block.channels)
                list(self._timeline.add(block))
        return room


def _is_too_sparse(blocks: Sequence[Block], window: float) -> bool:
    """Whether the samples come in pieces too short for a window, with more missing than there."""
    pieces: list[list[float]] = []
    for block in sorted(blocks, key=lambda each: each.start):
        if not pieces or (block.start - pieces[-1][1]) * block.rate > 0.5:
            pieces.append([block.start, block.end])
        pieces[-1][1] = max(pieces[-1][1], block.end)
    if len(pieces) < FEWEST_MESSAGES:
        return False
    starts, ends = np.array(pieces).T
    lengths, periods = (ends - starts)[:-1], np.diff(starts)
    return bool(np.all(lengths < FEWEST_ROWS_SHARE * np.minimum(periods, window)))
