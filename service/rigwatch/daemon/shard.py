"""One shard: its three stages, and the requests that the supervisor may make of it."""

import asyncio
import math
import shutil
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from prometheus_client import Metric

from rigwatch.core.errors import InputError
from rigwatch.core.events import Event
from rigwatch.core.monitor import Monitor
from rigwatch.daemon.backoff import commit
from rigwatch.daemon.batch import BatchRunner, LoadedRigState
from rigwatch.daemon.clock import running_time
from rigwatch.daemon.delivery import SinkWorker
from rigwatch.daemon.fitting import SUSPENDED, FitScheduler
from rigwatch.daemon.host import ShardUnreachable
from rigwatch.daemon.intake import MqttIntake
from rigwatch.daemon.journal import QUEUE_FULL
from rigwatch.daemon.logs import log
from rigwatch.daemon.metrics import Metrics
from rigwatch.daemon.shard_spec import ShardSpec
from rigwatch.history.protocol import HistoryQuery, HistoryRange
from rigwatch.io.compilation import COMPILING, NumbaCompilationListener
from rigwatch.io.state.evidence import AlertSamplesStore
from rigwatch.io.state.records import JournalEntry
from rigwatch.io.state.store import ShardStore
from rigwatch.io.threads import task_group
from rigwatch.web.fleet import MAX_ALERTS, MAX_RETIRED, RigDetail, RigSummary

# Limits on an orderly stop. Whatever is left after these is on the disk, for the next start.
LAST_FITS_S = 8.0
LAST_SAVES_S = 8.0
LAST_DELIVERIES_S = 4.0
FULL_BYTES = 1_000_000
FAR_BEHIND_S = 60.0
# Messages that were held back or dropped this recently are taken to be so still.
RECENT_S = 2.0
# A rig's view goes without its signals if fitting holds them for longer, as while it compiles.
SIGNALS_S = 2.0
HELD_BACK = (
    "Its messages wait at the broker, because the disk is nearly full and fitting is behind. "
    "Make room on the disk."
)


class Shard:
    """A group of rigs, with the intake, the fitting and the delivery that serve them."""

    def __init__(self, spec: ShardSpec, store: ShardStore) -> None:
        config = spec.config
        self._spec, self._store = spec, store
        self._metrics = metrics = Metrics(spec.shard)
        self._router = router = spec.router()
        sinks = list(config.sinks())
        runner = BatchRunner(
            sinks, AlertSamplesStore(config.state_dir), config.limits.evidence_mb * 1e6, metrics
        )
        self._fitter = FitScheduler(spec, store, router, runner, self._on_stored)
        self._intake = MqttIntake(spec, store, router, metrics, self._fitter.wake)
        self._sink_workers = [SinkWorker(sink, store, metrics) for sink in sinks]
        self._new_events: list[Event] = []
        self._compilation = NumbaCompilationListener(lambda: log.info("compiling", why=COMPILING))

    async def load(self) -> None:
        """Restore the rigs, and move waiting events to the sinks that now have their addresses."""

        def forward() -> dict[str, int]:
            for sink in sinks:
                if sink.address:
                    self._store.forward(sink.address, sink.name)
            return self._store.depths()

        sinks = [worker.sink for worker in self._sink_workers]
        depths = await commit(self._store, self._fitter.disk, forward)
        with self._compilation:
            await self._fitter.load()
        for name in sorted(depths.keys() - {sink.name for sink in sinks}):
            if depths[name]:
                log.warning("no longer configured, so its events wait", part=name, n=depths[name])

    async def run(self, stopping: asyncio.Event) -> None:
        """Work until `stopping` is set. Then stop the intake, fitting and delivery, in order."""
        async with AsyncExitStack() as stack:
            stack.enter_context(self._compilation)
            tasks = await stack.enter_async_context(task_group())
            intake = tasks.create_task(self._intake.run(), name="intake")
            fitting = tasks.create_task(self._fitter.run(), name="fitting")
            deliveries = [tasks.create_task(c.run(), name=c.sink.name) for c in self._sink_workers]
            await stopping.wait()
            intake.cancel()
            self._fitter.finish(LAST_FITS_S)
            await asyncio.wait([fitting], timeout=LAST_FITS_S + LAST_SAVES_S)
            for worker in self._sink_workers:
                worker.finish()
            await asyncio.wait(deliveries, timeout=LAST_DELIVERIES_S)
            for task in (fitting, *deliveries):
                task.cancel()

    def _on_stored(self, events: list[Event]) -> None:
        if events:
            for worker in self._sink_workers:
                worker.wake()
        if self._spec.forwards_events:
            self._new_events += events

    def problems(self) -> dict[str, str]:
        """What is wrong with each part. Raises `ShardUnreachable` if only a restart will help."""
        if self._fitter.is_hung:
            self._fitter.mark_hung_entries()
            raise ShardUnreachable("a fit has hung")
        disks = [self._intake.disk, *self._fitter.disks, *(x.disk for x in self._sink_workers)]
        problems = {each.part: each.why for each in (self._intake.broker, *disks) if each.why}
        # SQLite writes over its own old pages for a while, so a commit proves little.
        with suppress(OSError):
            if shutil.disk_usage(self._spec.folder).free < FULL_BYTES:
                problems["state"] = f"cannot write to {self._spec.folder}: the disk is full"
        problems |= self._intake.problems
        return problems | {f"rig {rig}": SUSPENDED for rig in self._spec.suspended}

    def _is_holding_back(self) -> bool:
        """Whether messages may be waiting at the broker for want of room on our disk."""
        held_for = running_time() - self._metrics.held_at
        return bool(self._intake.disk.why) or held_for < RECENT_S

    # The supervisor's requests

    async def heartbeat(self) -> tuple[dict[str, str], list[Event]]:
        """The `problems` and, if the spec `forwards_events`, the events since the last call."""
        if self._is_holding_back():
            self._fitter.silence.restart()
        problems, events, self._new_events = self.problems(), self._new_events, []
        return problems, events

    async def unwatched_causes(self) -> list[tuple[str, str | None]]:
        """Each rig, and what in the shard keeps it from being watched now, if anything."""
        with self._store.transaction():
            waiting_since = self._store.waiting_since()
        dropped_at, is_held = self._metrics.dropped_at, self._is_holding_back()
        now, clock = time.time(), running_time()

        def cause(rig: str) -> str | None:
            if rig in self._spec.suspended:
                return f"It is suspended: {SUSPENDED}."
            if clock - dropped_at.get(rig, -math.inf) < RECENT_S:
                return QUEUE_FULL
            if (lag := now - waiting_since.get(rig, now)) > FAR_BEHIND_S:
                return f"Fitting is {lag:,.0f} s behind its messages. Lengthen hop, or add shards."
            return HELD_BACK if is_held else None

        return [(rig, cause(rig)) for rig in self._fitter.live]

    async def metrics(self) -> list[Metric]:
        metrics = self._metrics
        with self._store.transaction():
            waiting, depths = self._store.waiting(), self._store.depths()
        for rig in self._router.rigs:
            metrics.start_rig(rig, self._spec.config.most_rigs)
            metrics.queue.labels(rig).set(waiting.get(rig, 0))
        for worker in self._sink_workers:
            metrics.outbox.labels(name := worker.sink.name).set(depths.get(name, 0))
            metrics.start_sink(name)
            metrics.sink_up.labels(name).set(worker.outage.why is None)
        return metrics.collect()

    async def compiling(self) -> list[int]:
        """The shard's number, if it is compiling numerical code."""
        return [self._spec.shard] if self._compilation.is_compiling else []

    async def summaries(self) -> list[RigSummary]:
        return [_summary(live) for live in self._fitter.live.values()]

    async def detail(self, rig: str) -> RigDetail:
        live = self._live(rig)
        signals = diagram = None
        with suppress(TimeoutError):
            signals = await asyncio.wait_for(self._fitter.view(rig, Monitor.recent), SIGNALS_S)
            diagram = await asyncio.wait_for(self._fitter.view(rig, Monitor.diagram), SIGNALS_S)
        with self._store.transaction():
            alerts = self._store.resolved_alerts(rig, MAX_ALERTS)
            retired = self._store.retired_baselines(rig, MAX_RETIRED)
        return RigDetail(_summary(live), live.baseline, alerts, retired, signals, diagram)

    async def history(self, rig: str, query: HistoryQuery) -> HistoryRange:
        self._live(rig)
        with self._store.transaction():
            return self._store.history(rig).read(query)

    async def acknowledge(self, rig: str, alert_id: str) -> None:
        if all(alert.id != alert_id for alert in self._live(rig).summary.firing):
            raise InputError(f"Rig {rig!r} has no firing alert {alert_id!r}")
        await self._fitter.command(rig, JournalEntry("acknowledge", time.time(), alert_id))

    async def rebaseline(self, rig: str) -> None:
        self._live(rig)
        await self._fitter.command(rig, JournalEntry("rebaseline", time.time()))

    def _live(self, rig: str) -> LoadedRigState:
        if rig not in self._fitter.live:
            raise InputError(f"There is no rig {rig!r}")
        return self._fitter.live[rig]


def _summary(live: LoadedRigState) -> RigSummary:
    heard = live.pipeline.heard
    return replace(live.summary, silent_for=heard and max(0.0, time.time() - heard))
