"""One rig's decoder and monitor. The same journal entries always give the same events.

Editing the settings must not hide damage. If an edit needs a new baseline, the old baseline goes on
judging under the old settings, while a second monitor learns under the new ones. The second takes
over only if the old baseline has seen no change in all that time.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from rigwatch.config import RigConfig
from rigwatch.core.analyses.registry import analysis_for, settings_for
from rigwatch.core.coverage import DROPPED, FEWEST_MESSAGES, FILTERED, WindowCoverage
from rigwatch.core.errors import InputError
from rigwatch.core.events import Event, WindowEvent
from rigwatch.core.monitor import Monitor
from rigwatch.core.samples import Block
from rigwatch.core.snapshot.format import SnapshotFormat, StoredFieldSchema
from rigwatch.core.stream.footprint import within_memory
from rigwatch.core.wire import Decoder, Rejected
from rigwatch.daemon.config_changes import describe_edits, recalibrated, settings_for_old_baseline
from rigwatch.io.state.records import Checkpoint, JournalEntry

REMOVED = (
    "The rig has been removed from the configuration, or renamed. Its baseline is kept, in case "
    "it returns."
)


@dataclass
class _PipelineState:
    """`Checkpoint.pipeline`. While an edit waits, it holds the settings `in_force`, and the
    snapshots of any decoder and monitor that are `learning` under the new ones. `layout` has the
    channels and the rate that gave the settings another analysis's defaults."""

    coverage: WindowCoverage = field(default_factory=WindowCoverage)
    in_force: str | None = None
    learning: tuple[bytes, bytes] | None = None
    layout: tuple[list[str], float] | None = None


_FORMAT = SnapshotFormat(
    _PipelineState,
    1,
    {
        _PipelineState: StoredFieldSchema("coverage in_force learning layout"),
        WindowCoverage: StoredFieldSchema(
            "seconds lost waiting messages since latest refusal message_seconds message_bytes "
            "is_filtered"
        ),
    },
    "a rig's stored state",
)


@dataclass
class _DecoderAndMonitor:
    """A decoder and a monitor, under one set of settings."""

    settings: RigConfig
    decoder: Decoder
    monitor: Monitor

    @classmethod
    def restore(
        cls, rig: str, settings: RigConfig, decoder: bytes, monitor: bytes
    ) -> tuple[Self, list[Event]]:
        decoding = Decoder.restore(rig, settings, decoder)
        restored, events = Monitor.restore(rig, _with_units(settings, decoding), monitor)
        return cls(settings, decoding, restored), events

    def snapshots(self) -> tuple[bytes, bytes]:
        return self.decoder.snapshot(), self.monitor.snapshot()

    def decode(self, entry: JournalEntry) -> list[Block]:
        blocks = self.decoder.feed(entry.subject, entry.payload, entry.received)
        try:
            return list(within_memory(blocks, self.settings))
        except Rejected:
            self.decoder.forget_last_message()
            raise

    def flush(self) -> list[Event]:
        """Stop waiting for missing samples, and close the windows that were held for them."""
        events = [event for block in self.decoder.flush() for event in self.monitor.feed(block)]
        return events + (self.monitor.flush() if self.monitor.latest else [])


class Pipeline:
    """Turns one rig's journal entries into events, and can be saved as a `Checkpoint`.

    `heard` is the wall-clock time at which the last usable samples arrived.
    """

    def __init__(self, rig: str, settings: RigConfig) -> None:
        self.rig, self.settings = rig, settings
        self._current = _DecoderAndMonitor(settings, Decoder(rig, settings), Monitor(rig, settings))
        self._replacement: _DecoderAndMonitor | None = None
        self._coverage = WindowCoverage()
        self._layout: tuple[list[str], float] | None = None
        self.heard: float | None = None

    @property
    def monitor(self) -> Monitor:
        return self._current.monitor

    @property
    def analysis(self) -> str:
        """The name of the rig's analysis. Its first samples can change that."""
        return analysis_for((), self._current.settings)

    @property
    def notice(self) -> str | None:
        """Which settings are not in force yet, and what they wait for."""
        if not (edits := self._edits):
            return None
        until = "the baseline has seen the rig unchanged, and a new one is learnt"
        if self.monitor.has_changed:
            until = "the rig is as it was, since a new baseline would accept the change"
        return (
            f"The edit of {edits} waits until {until}. Meanwhile the old settings hold. To accept "
            "the rig as it is, and the edit with it, use `rebaseline`."
        )

    @classmethod
    def resume(
        cls, rig: str, settings: RigConfig, checkpoint: Checkpoint, since: Iterable[JournalEntry]
    ) -> tuple[Self, list[Event]]:
        """Restore a checkpoint, apply the entries `since` it again, and change to `settings`.

        Returns the pipeline, and the events that the change of settings causes.
        """
        pipeline = cls(rig, RigConfig.model_validate_json(checkpoint.settings))
        events = pipeline._restore(checkpoint)
        for entry in since:
            # Its events were stored, and any failure was reported, the first time round.
            with suppress(Exception):
                list(pipeline.apply(entry))
        settings = _with_defaults(settings, pipeline._layout)
        if pipeline.settings.model_dump() != settings.model_dump():
            events += pipeline._edit(settings)
        return pipeline, events

    def checkpoint(self) -> Checkpoint:
        stored = _PipelineState(self._coverage, layout=self._layout)
        if self._edits:
            stored.in_force = self._current.settings.model_dump_json()
            stored.learning = self._replacement.snapshots() if self._replacement else None
        packed = _FORMAT.pack(stored)
        unset = {"window", "hop", "baseline", "silence"} - self.settings.model_fields_set
        return Checkpoint(
            self.settings.model_dump_json(exclude=unset), *self._current.snapshots(), packed
        )

    def apply(self, entry: JournalEntry) -> Iterator[Event]:
        """The events that `entry` causes. Raises `Rejected` for a message that cannot be used."""
        match entry.kind:
            case "message":
                yield from self._apply_message(entry)
            case "lost":
                self._coverage.refuse(entry.subject, 0)
                yield from self._count_unusable(entry.received)
            case "silence":
                yield from self._apply_silence(entry.received, float(entry.subject))
            case "acknowledge":
                if any(alert.id == entry.subject for alert in self.monitor.firing):
                    yield from self.monitor.acknowledge(entry.subject)
            case "rebaseline":
                yield from self.monitor.rebaseline()
                yield from self._edit(self.settings) if self._edits else ()

    def withdraw(self, wall_time: float) -> list[Event]:
        """Resolve the alerts of a rig that is no longer configured, and keep its baseline."""
        self._coverage.covered(self.monitor.waiting)
        return self.monitor.withdraw(wall_time, REMOVED)

    def dropped(self) -> dict[str, int]:
        """Samples that were not used, by reason."""
        total = self.monitor.dropped
        for reason, count in self._current.decoder.dropped.items():
            total[reason] = total.get(reason, 0) + count
        return total

    # Messages

    def _apply_message(self, entry: JournalEntry) -> Iterator[Event]:
        decoder, monitor, coverage = self._current.decoder, self._current.monitor, self._coverage
        before, ignored = (dict(decoder.dropped), monitor.dropped), decoder.ignored
        units = decoder.declared_units
        try:
            blocks = self._current.decode(entry)
        except Rejected as error:
            coverage.refuse(f"They are refused, because {error}.", len(entry.payload))
            yield from self._count_unusable(entry.received)
            raise
        if decoder.declared_units != units:
            yield from self._run_under(self._current.settings, *self._current.snapshots())
        if blocks and not monitor.phase.has_baseline:
            yield from self._choose_analysis(blocks[0])
        decoder, monitor, seconds = self._current.decoder, self._current.monitor, 0.0
        is_covered, coverage.is_filtered = False, decoder.ignored > ignored
        for block in blocks:
            events = self._feed(block, entry.received)
            is_covered = is_covered or self._has_usable_window(events)
            seconds += len(block) / block.rate
            yield from events
        if seconds:
            coverage.measure(seconds / decoder.messages_placed, len(entry.payload))
        if is_covered:
            coverage.covered(monitor.waiting)
            yield from monitor.watched(entry.received)
        elif blocks or decoder.dropped != before[0]:
            undecoded = _newly_dropped_seconds(before[0], decoder.dropped, decoder.sample_seconds)
            unplaced = _newly_dropped_seconds(
                before[1], monitor.dropped, 1 / blocks[0].rate if blocks else 0.0
            )
            seconds += sum(undecoded.values())
            dropped = {k: undecoded.get(k, 0) + unplaced.get(k, 0) for k in undecoded | unplaced}
            if coverage.take(seconds, dropped, monitor.waiting):
                yield from self._count_unusable(entry.received)
        if self._edits:
            yield from self._train_replacement(entry, is_covered)

    def _choose_analysis(self, block: Block) -> list[Event]:
        """Only the samples show which analysis a rig gets, and so which defaults."""
        layout = list(block.channels), block.rate
        if (settings := _with_defaults(self.settings, layout)) is self.settings:
            return []
        self._layout = layout
        return self._edit(settings)

    def _feed(self, block: Block, received: float) -> list[Event]:
        """Give a block to the monitor, and end a silence unless the block is only a repeat.

        A broker sends a retained message again at each connection.
        """
        monitor = self._current.monitor
        before, events = monitor.dropped, monitor.feed(block)
        after = monitor.dropped
        if after != before and sum(after.values()) - sum(before.values()) >= len(block):
            return events
        self.heard = received
        return monitor.heard(received) + events

    def _has_usable_window(self, events: Iterable[Event]) -> bool:
        return any(isinstance(e, WindowEvent) and self.monitor.is_usable(e) for e in events)

    def _count_unusable(self, received: float) -> list[Event]:
        """Count a message that gave no window, and raise `not_watched` if that has lasted."""
        coverage, silence = self._coverage, self.settings.silence
        coverage.count_useless(received, silence)
        has_lasted = coverage.has_lasted(silence)
        if not (has_lasted or coverage.has_lost(self._current.settings.window)):
            return []
        events = self.monitor.unwatched(received, coverage.since, self._cause)
        if has_lasted and coverage.cause in (DROPPED["late"], DROPPED["conflicting"]):
            # No backlog lasts this long, so these are live samples, on a clock that was set back.
            self.monitor.resynchronise()
            coverage.since = received
        return events

    def _apply_silence(self, now: float, seconds: float) -> Iterator[Event]:
        coverage = self._coverage
        cause = self._cause if coverage.messages >= FEWEST_MESSAGES else None
        if cause and coverage.cause != DROPPED["repeated"]:
            yield from self.monitor.unwatched(now, coverage.since, cause)
        yield from (events := self._current.flush())
        if self._has_usable_window(events):
            coverage.covered(self.monitor.waiting)
        if self._replacement:
            self._replacement.flush()
        cause = cause or (FILTERED if coverage.is_filtered else None)
        if not cause and (sender_fault := self._current.decoder.sender_fault):
            cause = f"{sender_fault}."
        yield from self.monitor.silence(now, seconds, cause)

    @property
    def _cause(self) -> str:
        return self._coverage.explained(self._current.decoder.clock_fault, self.monitor.latest)

    # Edits

    @property
    def _edits(self) -> str:
        """The edits that are not in force yet."""
        is_current = self._current.settings is self.settings
        return "" if is_current else describe_edits(self._current.settings, self.settings)

    def _restore(self, checkpoint: Checkpoint) -> list[Event]:
        packed = checkpoint.pipeline
        stored = _FORMAT.unpack(packed) if packed else _PipelineState()
        self._coverage, self._layout, in_force = stored.coverage, stored.layout, self.settings
        if stored.in_force:
            in_force = RigConfig.model_validate_json(stored.in_force)
        if stored.learning:
            self._replacement, _ = _DecoderAndMonitor.restore(
                self.rig, self.settings, *stored.learning
            )
        return self._run_under(in_force, checkpoint.decoder, checkpoint.monitor)

    def _edit(self, settings: RigConfig) -> list[Event]:
        former, snapshots = self._current.settings, self._current.snapshots()
        self.settings, self._replacement = settings, None
        if (edits := describe_edits(former, settings)) and self.monitor.can_detect:
            return self._run_under(settings_for_old_baseline(former, settings), *snapshots)
        events = self._run_under(settings, *snapshots)
        if recalibrated(former, settings):
            events += self.monitor.rebaseline(f"The setting of {edits} has changed")
        return events

    def _run_under(self, settings: RigConfig, decoder: bytes, monitor: bytes) -> list[Event]:
        self._current, events = _DecoderAndMonitor.restore(self.rig, settings, decoder, monitor)
        self.monitor.expect_recalibrated(recalibrated(settings, self.settings))
        return events

    def _train_replacement(self, entry: JournalEntry, has_window: bool) -> list[Event]:
        """Start, feed or promote the monitor that learns under the edited settings."""
        current, is_unchanged = self._current, has_window and self.monitor.is_unchanged
        if current.monitor.has_changed:
            self._replacement = None
        elif self._replacement:
            with suppress(Rejected):
                for block in self._replacement.decode(entry):
                    self._replacement.monitor.feed(block)
            if is_unchanged and self._replacement.monitor.baseline:
                why = f"The edit of {self._edits} is in force, with the rig unchanged."
                self._current, self._replacement = self._replacement, None
                self._coverage.covered(self.monitor.waiting)
                return self.monitor.take_over(current.monitor, why)
        elif is_unchanged:
            decoder = Decoder.restore(self.rig, self.settings, current.decoder.snapshot())
            self._replacement = _DecoderAndMonitor(
                self.settings, decoder, Monitor(self.rig, _with_units(self.settings, decoder))
            )
        return []


def _with_defaults(settings: RigConfig, layout: tuple[list[str], float] | None) -> RigConfig:
    """Times that the analysis's defaults would contradict are left as they are."""
    with suppress(InputError):
        return settings_for(*layout, settings) if layout else settings
    return settings


def _with_units(settings: RigConfig, decoder: Decoder) -> RigConfig:
    """`settings` with the units that the device declares, unless they need converting.

    A conversion that began at a birth would look like a change of the rig.
    """
    declared = {
        name: unit for name, unit in decoder.declared_units.items() if name != "temperature"
    }
    if not declared:
        return settings
    merged = settings.with_declared_units(declared)
    return merged if merged.conversions() == settings.conversions() else settings


def _newly_dropped_seconds(
    before: dict[str, int], after: dict[str, int], seconds: float
) -> dict[str, float]:
    """The sample time that has been dropped, by reason, where one sample takes `seconds`."""
    grown = Counter(after) - Counter(before)
    return {reason: count * seconds for reason, count in grown.items()}
