"""Applies a batch of one rig's journal entries, and works out what must be stored."""

import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from rigwatch.core.events import AlertEvent, BaselineEvent, Event, WindowEvent
from rigwatch.core.phases import Phase
from rigwatch.core.wire import Rejected
from rigwatch.daemon.fair_queue import RigQueue
from rigwatch.daemon.logs import log
from rigwatch.daemon.metrics import Metrics
from rigwatch.daemon.pipeline import Pipeline
from rigwatch.io.sinks import Sink
from rigwatch.io.sinks.mqtt import MqttSink
from rigwatch.io.state.evidence import AlertSamplesStore
from rigwatch.io.state.records import BatchResult, JournalEntry, OutboxItem
from rigwatch.web.fleet import RigSummary

BATCH_S = 0.025
# A checkpoint is due when the journal since the last has grown to this many times its size, or
# has taken this long to fit. The first bounds the disk's work, and the second a restart's.
JOURNAL_TO_CHECKPOINT = 4
# One from before a rig's first window holds hardly any samples, so it counts as this size.
USUAL_CHECKPOINT_BYTES = 750_000
MAX_REPLAY_S = 0.25
FAILED = (
    "Its messages are skipped, because rigwatch fails on them with {}. Report the log's traceback."
)
WITHDRAWN = "This rig is no longer in the configuration, and is not watched."

# In a full outbox, the lowest goes first.
_PRIORITY = {WindowEvent: 0, BaselineEvent: 1, AlertEvent: 2}
_QUEUES = {
    Phase.WAITING: RigQueue.WAITING,
    Phase.CALIBRATING: RigQueue.LEARNING,
    Phase.LEARNING: RigQueue.LEARNING,
    Phase.WATCHING: RigQueue.UP_TO_DATE,
    Phase.DIAGNOSING: RigQueue.DIAGNOSING,
}


@dataclass(slots=True)
class LoadedRigState:
    """A rig that is loaded in memory. Only its worker's thread touches `pipeline`.

    `summary` and `baseline` are what viewers see, and change only after a commit. `done` numbers
    the last journal entry whose events are stored. Its next entry waits in `queue`.
    """

    pipeline: Pipeline
    summary: RigSummary
    baseline: BaselineEvent | None = None
    done: int = 0
    queue: RigQueue = RigQueue.WAITING
    unsaved: bool = False
    has_unsaved_baseline: bool = False
    bytes_to_checkpoint: float = 0.0
    seconds_to_checkpoint: float = 0.0

    @property
    def can_use_pause(self) -> bool:
        return self.has_unsaved_baseline or self.pipeline.monitor.phase is Phase.CALIBRATING

    def refresh(self) -> None:
        """Bring `summary`, `baseline` and `queue` up to date, after a commit."""
        monitor = self.pipeline.monitor
        now = monitor.latest, monitor.firing, monitor.progress
        self.summary = RigSummary(self.summary.name, *now, notice=self.pipeline.notice)
        self.baseline, self.queue = monitor.baseline, _QUEUES[monitor.phase]


@dataclass(slots=True)
class JournalBatch:
    """The outcome of applying some of a rig's journal entries. `last` numbers the last of them.

    `messages` holds when each was received, and the seconds that it took to fit. `for_history`
    pairs events with such a time of arrival.
    """

    live: LoadedRigState
    result: BatchResult
    events: list[Event]
    last: int = 0
    messages: list[tuple[float, float]] = field(default_factory=list)
    for_history: list[tuple[Event, float]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class BatchRunner:
    """Runs batches for a shard's rigs: it fits, renders events for sinks, and checkpoints."""

    sinks: Sequence[Sink]
    evidence: AlertSamplesStore
    evidence_bytes: float
    metrics: Metrics

    def run(
        self, live: LoadedRigState, entries: Iterable[tuple[int, JournalEntry]]
    ) -> JournalBatch:
        """Apply the first of `entries`, and then as many more as fit in `BATCH_S`.

        The batch's events are still to be rendered.
        """
        rig, dropped = live.summary.name, live.pipeline.dropped()
        batch, began = JournalBatch(live, BatchResult(rig), []), time.perf_counter()
        end = 0.0
        for number, entry in entries:
            self._apply(batch, entry)
            batch.last = number
            batch.result.entries += 1
            batch.result.size += entry.size
            # One costly entry, such as a calibration, must not leave the rig behind.
            end = end or time.perf_counter() + BATCH_S
            if time.perf_counter() > end:
                break
        for reason, count in live.pipeline.dropped().items():
            if count > dropped.get(reason, 0):
                self.metrics.drop(rig, reason, count - dropped.get(reason, 0))
        live.unsaved = True
        live.bytes_to_checkpoint -= batch.result.size
        live.seconds_to_checkpoint -= time.perf_counter() - began
        due = min(live.bytes_to_checkpoint, live.seconds_to_checkpoint) <= 0
        # Another release might replay differently, so no alert or baseline is left to a replay.
        # Rigs that began together learn in the same second, so that checkpoint waits for a pause.
        for event in batch.events:
            if isinstance(event, BaselineEvent) and event.action == "learnt":
                live.has_unsaved_baseline = True
            elif not isinstance(event, WindowEvent):
                due = True
        if due:
            self._checkpoint(batch)
        return batch

    def use_pause(self, live: LoadedRigState) -> JournalBatch | None:
        """Do the rig's work that can wait. Returns what must then be stored."""
        try:
            live.pipeline.monitor.prepare()
        except Exception:
            self._note_bug(live.summary.name, "calibration")
        return self.save(live) if live.has_unsaved_baseline else None

    def render(self, batches: Sequence[JournalBatch]) -> None:
        """Add the outbox items of each batch's events to its result.

        One sink takes all the events before the next does, so that its code stays in the cache.
        """
        events = [(batch.result, event) for batch in batches for event in batch.events]
        for sink in self.sinks:
            for result, event in events:
                try:
                    if body := sink.render(event):
                        item = OutboxItem(sink.name, _PRIORITY[type(event)], body, sink.address)
                        result.outbox_items.append(item)
                except Exception:
                    self._note_bug(result.rig, sink.name)
        for result, event in events:
            match event:
                case AlertEvent(state="resolved") | BaselineEvent(action="retired"):
                    result.ended.append(event)

    def save(self, live: LoadedRigState, events: Sequence[Event] = ()) -> JournalBatch:
        """A batch that applies no entry, and stores `events` with a checkpoint."""
        batch = JournalBatch(live, BatchResult(live.summary.name), list(events))
        # The state of an earlier release has a baseline and alerts that its history lacks.
        monitor, now = live.pipeline.monitor, time.time()
        lasting: list[Event | None] = [*events, monitor.baseline, *monitor.firing]
        batch.for_history = [(each, now) for each in lasting if each]
        self._checkpoint(batch)
        self.render([batch])
        return batch

    def withdraw(self, live: LoadedRigState, events: Sequence[Event]) -> JournalBatch:
        """The last batch of a rig that is no longer configured."""
        batch = self.save(live, [*events, *live.pipeline.withdraw(time.time())])
        batch.result.withdrawn = True
        # The broker retains the last window, which would go on saying that all is well.
        if latest := live.pipeline.monitor.latest:
            last = replace(latest, status="bad_data", reason=WITHDRAWN)
            batch.result.outbox_items += [
                OutboxItem(sink.name, _PRIORITY[AlertEvent], sink.render(last), sink.address)
                for sink in self.sinks
                if isinstance(sink, MqttSink)
            ]
        return batch

    def _apply(self, batch: JournalBatch, entry: JournalEntry) -> None:
        pipeline, began = batch.live.pipeline, time.perf_counter()
        try:
            for event in pipeline.apply(entry):
                batch.events.append(event)
                batch.for_history.append((event, entry.received))
                if isinstance(event, AlertEvent) and event.state == "firing":
                    self._keep_evidence(pipeline, event)
        except Rejected as error:
            self.metrics.reject(pipeline.rig, entry.subject, error.reason, str(error))
        except Exception as error:
            if entry.kind == "message":
                why = FAILED.format(type(error).__name__)
                batch.result.loss = JournalEntry("lost", entry.received, why)
            self._note_bug(pipeline.rig, "message")
        if entry.kind == "message":
            batch.messages.append((entry.received, time.perf_counter() - began))

    def _keep_evidence(self, pipeline: Pipeline, alert: AlertEvent) -> None:
        # One outage silences every rig, and their last samples would push out all other evidence.
        if alert.kind == "no_data":
            return
        try:
            if samples := pipeline.monitor.recent():
                self.evidence.keep(alert, samples, self.evidence_bytes)
        except OSError as error:
            log.warning("no evidence was kept", rig=alert.rig, why=str(error))
        except Exception:
            self._note_bug(alert.rig, "evidence")

    def _checkpoint(self, batch: JournalBatch) -> None:
        live = batch.live
        try:
            saved = batch.result.checkpoint = live.pipeline.checkpoint()
        except Exception:
            self._note_bug(batch.result.rig, "checkpoint")
            return
        # Spread out, or rigs that began together would all be saved in the same second.
        share = random.uniform(0.5, 1.5)
        size = sum(map(len, saved)) if live.pipeline.monitor.latest else USUAL_CHECKPOINT_BYTES
        live.bytes_to_checkpoint = share * JOURNAL_TO_CHECKPOINT * size
        live.seconds_to_checkpoint = share * MAX_REPLAY_S
        live.unsaved = live.has_unsaved_baseline = False

    def _note_bug(self, rig: str, part: str) -> None:
        """Log and count the exception, so that a bug that one rig brings out stops no other."""
        self.metrics.failures.labels(rig).inc()
        log.exception("skipped, because of a bug", rig=rig, part=part)
