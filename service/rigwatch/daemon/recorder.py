"""Stores the results of batches, and then reports them."""

import asyncio
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from rigwatch.config.tables import LimitSettings
from rigwatch.core.events import AlertEvent, Event, WindowEvent
from rigwatch.daemon.backoff import Backoff, commit
from rigwatch.daemon.batch import JournalBatch
from rigwatch.daemon.logs import log
from rigwatch.daemon.metrics import Metrics, child
from rigwatch.io.state.records import BatchResult
from rigwatch.io.state.store import ShardStore

BEHIND_S = 10.0
# A transaction holds up the whole shard, and a structure's checkpoint can be hundreds of MB.
PART_BYTES = 2**22


class BatchRecorder:
    """`on_stored` is given the events of each call to `record`, once they are on the disk."""

    def __init__(
        self,
        store: ShardStore,
        limits: LimitSettings,
        metrics: Metrics,
        on_stored: Callable[[list[Event]], None],
    ) -> None:
        self._store, self._limits, self._metrics = store, limits, metrics
        self._on_stored = on_stored

    async def record(self, batches: Sequence[JournalBatch], disk: Backoff) -> list[str]:
        """Commit the batches in one transaction. Returns the rigs that have more to fit."""
        store = self._store

        def write() -> tuple[dict[str, int], Counter[str]]:
            store.record(*(batch.result for batch in batches))
            for batch in batches:
                self._add_to_history(batch)
            return store.waiting(), store.trim_outboxes(self._limits.outbox_events)

        for batch in batches:
            if batch.result.checkpoint and len(batch.result.checkpoint.monitor) > PART_BYTES:
                await self._store_parts(batch.result, disk)
        waiting, evicted = await commit(store, disk, write)
        for sink, count in evicted.items():
            self._metrics.evicted.labels(sink).inc(count)
            log.warning("dropping events, because the outbox is full", part=sink)
        for batch in batches:
            batch.live.done = max(batch.live.done, batch.last)
            batch.live.refresh()
            self._report(batch)
        self._on_stored([event for batch in batches for event in batch.events])
        return [batch.result.rig for batch in batches if batch.result.rig in waiting]

    async def _store_parts(self, result: BatchResult, disk: Backoff) -> None:
        """Move all but the end of a large checkpoint to the disk, a transaction for each part."""
        assert result.checkpoint
        store, rest = self._store, memoryview(result.checkpoint.monitor)
        first = number = await commit(store, disk, partial(store.next_part, result.rig))
        while len(rest) > PART_BYTES:
            began = time.monotonic()
            await commit(
                store, disk, partial(store.add_part, result.rig, number, rest[:PART_BYTES])
            )
            number, rest = number + 1, rest[PART_BYTES:]
            await asyncio.sleep(time.monotonic() - began)  # Half the time is for the other rigs.
        result.checkpoint = result.checkpoint._replace(monitor=bytes(rest))
        result.parts = range(first, number)

    def _add_to_history(self, batch: JournalBatch) -> None:
        rig, most_bytes = batch.result.rig, self._limits.history_mb * 1e6
        try:
            if batch.for_history:
                self._store.history(rig, most_bytes).add(batch.for_history)
        except (sqlite3.OperationalError, OSError):
            raise  # The disk's, so the whole transaction is tried again.
        except Exception:
            self._metrics.failures.labels(rig).inc()
            log.exception("skipped, because of a bug", rig=rig, part="history")

    def _report(self, batch: JournalBatch) -> None:
        """Update the metrics and the log for a batch that has been stored."""
        rig, metrics, now = batch.result.rig, self._metrics, time.time()
        for received, seconds in batch.messages:
            metrics.lags.observe(now - received)
            child(metrics.fit, rig).observe(seconds)
        if batch.messages:
            child(metrics.lag, rig).set(lag := now - batch.messages[-1][0])
            if lag > BEHIND_S:
                log.warning("fitting is behind", seconds=round(lag))
        for event in batch.events:
            if isinstance(event, WindowEvent):
                child(metrics.windows, rig, event.status).inc()
            elif isinstance(event, AlertEvent):
                what = {"kind": event.kind, "severity": event.severity, "id": event.id}
                log.info(f"alert {event.state}", rig=rig, **what, message=event.message)
            else:
                log.info(f"baseline {event.action}", rig=rig, message=event.message)
                for warning in event.warnings if event.action == "learnt" else ():
                    log.info("baseline warning", rig=rig, message=warning)
