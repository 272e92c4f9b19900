"""Loads a shard's rigs, and gives each to the worker for its analysis.

Each analysis has its own worker, because one window of a structure's modes can take as long as
thousands of hops of an equation, and cannot be interrupted.
"""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from rigwatch.config import RigConfig
from rigwatch.core.analyses.registry import ANALYSES
from rigwatch.core.errors import RigwatchError
from rigwatch.core.events import Event
from rigwatch.core.monitor import Monitor
from rigwatch.daemon.backoff import Backoff, commit
from rigwatch.daemon.batch import BatchRunner, JournalBatch, LoadedRigState
from rigwatch.daemon.fit_thread import FitThread
from rigwatch.daemon.fit_worker import FitWorker
from rigwatch.daemon.logs import log
from rigwatch.daemon.pipeline import Pipeline
from rigwatch.daemon.recorder import BatchRecorder
from rigwatch.daemon.routing import TopicRouter
from rigwatch.daemon.shard_spec import ShardSpec
from rigwatch.daemon.silence import SilenceTimers
from rigwatch.daemon.warm_up import warm_up
from rigwatch.daemon.wildcards import free_unused_slots, restore_slots
from rigwatch.io.state.crash_marker import MAX_CRASHES, JournalPosition
from rigwatch.io.state.database import StateUnusable
from rigwatch.io.state.records import JournalEntry
from rigwatch.io.state.store import ShardStore
from rigwatch.io.threads import task_group
from rigwatch.web.fleet import RigSummary

# From this many rigs in a shard, a pause to load the numerics would leave a backlog.
WARM_UP_RIGS = 16
SUSPENDED = "its fits keep crashing or hanging; its messages wait until the daemon is started again"
CRASHED = "A message crashed or hung its shard twice, and was set aside. Report it with the log."

Result = TypeVar("Result")


class FitScheduler:
    """The fitting stage of a shard. `on_stored` is given events once they are on the disk."""

    def __init__(
        self,
        spec: ShardSpec,
        store: ShardStore,
        router: TopicRouter,
        runner: BatchRunner,
        on_stored: Callable[[list[Event]], None],
    ) -> None:
        def announce(events: list[Event]) -> None:
            on_stored(events)
            self._stored.set()
            self._stored.clear()

        self._spec, self._store, self._router, self._runner = spec, store, router, runner
        self.live: dict[str, LoadedRigState] = {}
        self.silence = SilenceTimers()
        self._recorder = BatchRecorder(store, spec.config.limits, runner.metrics, announce)
        self._workers = {
            name: FitWorker(name, store, runner, self._recorder, self.silence, self._assign)
            for name in ANALYSES
        }
        self._worker_of: dict[str, FitWorker] = {}
        # These serve the rigs that no worker has yet.
        self._thread, self.disk = FitThread(store.new_marker()), Backoff("state")
        self._threads = [self._thread, *(each.thread for each in self._workers.values())]
        self.disks = [self.disk, *(each.disk for each in self._workers.values())]
        self._admitted = asyncio.Queue[str]()
        self._stored = asyncio.Event()
        self._suspects: list[JournalPosition] = []

    async def load(self) -> None:
        """Restore every rig from its checkpoint, and withdraw those no longer configured."""
        store, router = self._store, self._router
        await self._count_crash()
        await commit(store, self.disk, lambda: restore_slots(router, store))
        for rig in list(router.rigs):
            await self._load(rig)
        waiting = await commit(store, self.disk, store.waiting)
        silent = [
            rig
            for rig, live in self.live.items()
            if not (live.pipeline.monitor.latest or rig in waiting)
        ]
        for rig in free_unused_slots(router, silent):
            del self.live[rig]
        for rig in sorted(await commit(store, self.disk, store.watched) - self.live.keys()):
            try:
                await self._withdraw(rig)
            except (StateUnusable, ValueError) as error:
                log.warning("no longer configured, and cannot be read", rig=rig, why=str(error))

    async def run(self) -> None:
        """Fit until `finish` is called, then checkpoint every rig and return."""
        if self._spec.config.most_rigs >= WARM_UP_RIGS * self._spec.layout.shards:
            await self._thread.run(warm_up)
        for position in self._suspects:
            if position.rig in self.live.keys() - self._spec.suspended:
                await self._fit_alone(position)
        for rig in self.live:
            self._assign(rig)
        async with task_group() as tasks:
            loading = tasks.create_task(self._load_admitted())
            await asyncio.wait([tasks.create_task(each.run()) for each in self._workers.values()])
            loading.cancel()

    def finish(self, seconds: float) -> None:
        """Spend at most `seconds` more on the backlog. The rest is safe in the journal."""
        for worker in self._workers.values():
            worker.finish(seconds)

    def wake(self, rig: str) -> None:
        """Queue a rig whose journal has new entries."""
        if worker := self._worker_of.get(rig):
            worker.wake(rig)
        elif rig not in self.live:
            self._admitted.put_nowait(rig)

    @property
    def is_hung(self) -> bool:
        return any(thread.is_hung for thread in self._threads)

    def mark_hung_entries(self) -> None:
        """Leave the next owner the crash markers of the threads that hang, and no others."""
        for thread in self._threads:
            if thread.is_hung:
                thread.marker.leave()
            else:
                thread.marker.close()

    async def command(self, rig: str, entry: JournalEntry) -> None:
        """Append an operator's action to the rig's journal, and wait until it is applied."""
        if rig in self._spec.suspended:
            raise RigwatchError(f"Rig {rig!r} is suspended: {SUSPENDED}")
        with self._store.transaction():
            self._store.append(rig, entry)
            number = self._store.head(rig)
        self.wake(rig)
        while self.live[rig].done < number:
            await self._stored.wait()

    async def view(self, rig: str, read: Callable[[Monitor], Result]) -> Result | None:
        """What `read` finds in the rig's monitor. None if the rig changes workers meanwhile."""
        worker, pipeline = self._worker_of.get(rig), self.live[rig].pipeline
        return await (worker.thread if worker else self._thread).run(
            lambda: read(pipeline.monitor) if self._worker_of.get(rig) is worker else None
        )

    def _assign(self, rig: str) -> None:
        if rig not in self._spec.suspended:
            live = self.live[rig]
            worker = self._worker_of[rig] = self._workers[live.pipeline.analysis]
            worker.rigs[rig] = live
            worker.wake(rig)

    # After a crash

    async def _count_crash(self) -> None:
        """Count a crash against the entry that was being fitted. The second time, set it aside.

        If several were, none is counted, and each is then fitted alone.
        """
        store, positions = self._store, self._store.interrupted

        def count() -> JournalEntry | None:
            is_fatal = len(positions) == 1 and store.count_crash(*positions) >= MAX_CRASHES
            return store.set_aside(positions[0], CRASHED) if is_fatal else None

        if entry := await commit(store, self.disk, count):
            self._runner.metrics.reject(positions[0].rig, entry.subject, "crashed", CRASHED)
        elif positions:
            self._suspects = positions
            # Otherwise a suspect's fit would load the numerics, which takes long enough for an
            # unrelated kill to be blamed on it too.
            await self._thread.run(warm_up)

    async def _fit_alone(self, position: JournalPosition) -> None:
        """Fit a rig up to this entry, with a checkpoint after each, since one may have crashed."""
        store, rig, live = self._store, position.rig, self.live[position.rig]

        def read() -> dict[int, JournalEntry]:
            return store.next_entries(rig, 0)

        def fit() -> JournalBatch:
            live.bytes_to_checkpoint = 0
            batch = self._runner.run(live, self._thread.marked(rig, entries.items()))
            self._runner.render([batch])
            return batch

        while live.done < position.entry and (entries := await commit(store, self.disk, read)):
            await self._record(fit)

    # Loading

    async def _load_admitted(self) -> None:
        """Load each rig that a wildcard admits."""
        while True:
            if (rig := await self._admitted.get()) not in self.live:
                await self._load(rig)
                self._assign(rig)

    async def _load(self, rig: str) -> None:
        live, events = await self._resume(rig, self._router.rigs[rig])
        if live.unsaved:
            await self._record(lambda: self._runner.save(live, events))
        self.live[rig] = live
        self.silence.start(rig, live)

    async def _withdraw(self, rig: str) -> None:
        former = await commit(self._store, self.disk, lambda: self._store.settings_of(rig))
        live, events = await self._resume(rig, RigConfig.model_validate_json(former))
        await self._record(lambda: self._runner.withdraw(live, events))
        log.warning("no longer configured; its alerts are resolved, and its state is kept", rig=rig)

    async def _resume(self, rig: str, settings: RigConfig) -> tuple[LoadedRigState, list[Event]]:
        store = self._store
        (checkpoint, since), done = await commit(
            store, self.disk, lambda: (store.load(rig), store.done(rig))
        )

        def resume() -> tuple[Pipeline, list[Event]]:
            if checkpoint is None:
                return Pipeline(rig, settings), []
            try:
                entries = self._thread.marked(rig, enumerate(since, done - len(since) + 1))
                return Pipeline.resume(rig, settings, checkpoint, (each for _, each in entries))
            except (RigwatchError, ValueError) as error:
                raise StateUnusable(
                    f"the state of {rig} in {self._spec.folder} cannot be read ({error}), and has "
                    "been left as it is. Upgrade rigwatch, or restore state_dir from a backup."
                ) from None

        pipeline, events = await self._thread.run(resume)
        live = LoadedRigState(pipeline, RigSummary(rig), done=done, unsaved=bool(checkpoint))
        return live, events

    async def _record(self, make_batch: Callable[[], JournalBatch]) -> None:
        await self._recorder.record([await self._thread.run(make_batch)], self.disk)
