"""One rig's decoder and monitor. The same journal entries always give the same events."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Self

from rigwatch.config import RigConfig
from rigwatch.core.events import Event
from rigwatch.core.monitor import Monitor
from rigwatch.core.samples import Block
from rigwatch.core.window.footprint import within_memory
from rigwatch.core.wire import Decoder
from rigwatch.io.state.store import Checkpoint, Entry

RECALIBRATED = "A rate, scale, offset or delay has changed"


class Pipeline:
    """`heard` is the wall-clock time at which the last usable samples arrived."""

    def __init__(self, rig: str, settings: RigConfig) -> None:
        self.rig, self.settings = rig, settings
        self._decoder = Decoder(rig, settings)
        self.monitor = Monitor(rig, settings)
        self.heard: float | None = None
        self.notice: str | None = None

    @classmethod
    def resume(
        cls, rig: str, settings: RigConfig, checkpoint: Checkpoint, since: Iterable[Entry]
    ) -> tuple[Self, list[Event]]:
        """The rig as it was after the entries `since`, and what new `settings` make of it."""
        former = RigConfig.model_validate_json(checkpoint.settings)
        pipeline = cls(rig, former)
        events = pipeline._restore(checkpoint)
        for entry in since:
            # Its events were stored, and any failure was reported, the first time round.
            with suppress(Exception):
                list(pipeline.apply(entry))
        if former.model_dump() != settings.model_dump():
            checkpoint, pipeline.settings = pipeline.checkpoint(), settings
            events += pipeline._restore(checkpoint)
            if _calibration(former) != _calibration(settings):
                events += pipeline.monitor.rebaseline(RECALIBRATED)
        return pipeline, events

    def checkpoint(self) -> Checkpoint:
        settings = self.settings.model_dump_json()
        return Checkpoint(settings, self._decoder.snapshot(), self.monitor.snapshot())

    def apply(self, entry: Entry) -> Iterator[Event]:
        """The events that `entry` causes. Raises `Rejected` for a message that cannot be used."""
        monitor = self.monitor
        match entry.kind:
            case "message":
                blocks = self._decoder.feed(entry.subject, entry.payload, entry.received)
                for block in within_memory(blocks, self.settings):
                    yield from self._hear(block, entry.received)
            case "silence":
                # Nothing more is coming, so it is time to stop waiting for what is missing.
                for block in self._decoder.flush():
                    yield from monitor.feed(block)
                yield from monitor.flush() if monitor.latest else ()
                yield from monitor.silence(entry.received, float(entry.subject))
            case "acknowledge":
                if any(alert.id == entry.subject for alert in monitor.firing):
                    yield from monitor.acknowledge(entry.subject)
            case "rebaseline":
                yield from monitor.rebaseline()

    def dropped(self) -> Counter[str]:
        """Samples that were not used, by reason."""
        return Counter(self._decoder.dropped) + Counter(self.monitor.dropped)

    def _hear(self, block: Block, received: float) -> list[Event]:
        """Repeats break no silence: a broker sends a retained message again at each connection."""
        before = sum(self.monitor.dropped.values())
        events = self.monitor.feed(block)
        if sum(self.monitor.dropped.values()) - before >= len(block):
            return events
        self.heard = received
        return self.monitor.heard(received) + events

    def _restore(self, checkpoint: Checkpoint) -> list[Event]:
        self._decoder = Decoder.restore(self.rig, self.settings, checkpoint.decoder)
        self.monitor, events = Monitor.restore(self.rig, self.settings, checkpoint.monitor)
        return list(events)


def _calibration(settings: RigConfig) -> object:
    """The settings that change what the same readings mean. The monitor never sees them."""
    keys = {"rate", "scale", "offset", "delay"}
    channels = {
        name: changed
        for name, each in settings.channels.items()
        if (changed := each.model_dump(include=keys, exclude_defaults=True))
    }
    return settings.rate, channels
