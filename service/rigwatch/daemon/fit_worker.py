"""Feeds the journals of one analysis's rigs to their pipelines.

Rigs are served in rounds, with one short batch each, so that none can starve another.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap

from rigwatch.daemon.backoff import Backoff, commit
from rigwatch.daemon.batch import BatchRunner, JournalBatch, LoadedRigState
from rigwatch.daemon.fair_queue import FairQueue
from rigwatch.daemon.fit_thread import FitThread
from rigwatch.daemon.recorder import BatchRecorder
from rigwatch.daemon.silence import SilenceTimers
from rigwatch.io.state.records import JournalEntry
from rigwatch.io.state.store import ShardStore

BATCH_BYTES = 2**19
# A round's events are stored together, so none waits for more of other rigs' work than this.
RIGS_IN_ROUND = 200
ROUND_S = 0.2
ROUND_BYTES = 2**22
# With no backlog, rounds begin this far apart, so that several rigs share a commit.
GATHER_S, GATHER_S_PER_RIG, LONGEST_GATHER_S = 0.2, 0.003, 0.6
# Their commit holds up the intake.
CHECKPOINTS_AT_ONCE = 4
TICK_S = 0.5


class FitWorker:
    """Decides which of its `rigs` is fitted next, and fits it in a thread of its own.

    A rig whose samples turn out to need another analysis is removed, and given to `reassign`.
    """

    def __init__(
        self,
        analysis: str,
        store: ShardStore,
        runner: BatchRunner,
        recorder: BatchRecorder,
        silence: SilenceTimers,
        reassign: Callable[[str], None],
    ) -> None:
        self._analysis, self._store, self._runner = analysis, store, runner
        self._recorder, self._silence, self._reassign = recorder, silence, reassign
        self.rigs: dict[str, LoadedRigState] = {}
        self.thread, self.disk = FitThread(store.new_marker()), Backoff("state")
        self._queue = FairQueue()
        self._for_pause: dict[str, None] = {}  # rigs, in order of arrival
        self._finish_by = 0.0

    def wake(self, rig: str) -> None:
        """Queue a rig whose journal has new entries."""
        self._queue.add(rig, self.rigs[rig].queue)

    async def run(self) -> None:
        """Fit until `finish` is called, then checkpoint every rig and return."""
        next_tick, began = 0.0, time.monotonic()
        while not self._finish_by:
            has_backlog = await self._round()
            if time.monotonic() > next_tick:
                next_tick = time.monotonic() + TICK_S
                await self._notice_silence()
            if not has_backlog:
                gather_s = min(GATHER_S + GATHER_S_PER_RIG * len(self.rigs), LONGEST_GATHER_S)
                await self._pause(began + gather_s)
                began = time.monotonic()
        while self._queue and time.monotonic() < self._finish_by:
            await self._round()
        for live in [each for each in self.rigs.values() if each.unsaved]:
            batch = await self.thread.run(partial(self._runner.save, live))
            await self._recorder.record([batch], self.disk)

    def finish(self, seconds: float) -> None:
        """Spend at most `seconds` more on the backlog. The rest is safe in the journal."""
        self._finish_by = time.monotonic() + seconds

    async def _pause(self, end: float) -> None:
        """Let messages gather until `end`, and meanwhile do the work that could wait."""
        while self._for_pause and time.monotonic() < end:
            if batches := await self.thread.run(partial(self._use_pause, end)):
                await self._recorder.record(batches, self.disk)
        await asyncio.sleep(end - time.monotonic())

    def _use_pause(self, end: float) -> list[JournalBatch]:
        batches: list[JournalBatch] = []
        while self._for_pause and time.monotonic() < end and len(batches) < CHECKPOINTS_AT_ONCE:
            del self._for_pause[rig := next(iter(self._for_pause))]
            self.thread.start_timer()
            batches += filter(None, [self._runner.use_pause(self.rigs[rig])])
        return batches

    async def _round(self) -> bool:
        """Run one batch for each of the next rigs. True if that leaves a backlog."""
        if not (rigs := self._queue.next_round(RIGS_IN_ROUND)):
            return False
        has_others = bool(self._queue)
        work = await commit(self._store, self.disk, lambda: self._read(rigs))
        batches, reached = await self.thread.run(lambda: self._run_batches(work))
        unfinished = await self._recorder.record(batches, self.disk)
        self._queue.end_round(rigs[reached:], {rig: self.rigs[rig].queue for rig in unfinished})
        for batch in batches:
            if batch.live.pipeline.analysis != self._analysis:
                await self._remove(batch.result.rig)
            elif batch.live.can_use_pause:
                self._for_pause[batch.result.rig] = None
        return has_others or bool(unfinished) or reached < len(rigs)

    def _read(self, rigs: Sequence[str]) -> dict[str, dict[int, JournalEntry]]:
        """The next entries of each of `rigs` in order, until they total `ROUND_BYTES`."""
        work, room = {}, ROUND_BYTES
        for rig in rigs:
            work[rig] = self._store.next_entries(rig, BATCH_BYTES)
            if (room := room - sum(entry.size for entry in work[rig].values())) <= 0:
                break
        return work

    def _run_batches(
        self, work: dict[str, dict[int, JournalEntry]]
    ) -> tuple[list[JournalBatch], int]:
        """Run each rig's batch until `ROUND_S` has passed. Also returns how many had their turn."""
        batches, reached, end = [], 0, time.monotonic() + ROUND_S
        for rig, entries in work.items():
            reached += 1
            if entries:
                marked = self.thread.marked(rig, entries.items())
                batches.append(self._runner.run(self.rigs[rig], marked))
            if time.monotonic() > end:
                break
        self.thread.marker.set(None)
        self._runner.render(batches)
        return batches, reached

    async def _remove(self, rig: str) -> None:
        async with self.thread.lock:  # A viewer may be reading its pipeline.
            self._queue.discard(rig)
            self._for_pause.pop(rig, None)
            del self.rigs[rig]
            self._reassign(rig)

    async def _notice_silence(self) -> None:
        """A silence goes through the journal, so that a replay after a restart sees it too."""
        expired = self._silence.expired(self.rigs).items()
        if silent := {rig: entry for rig, entry in expired if rig not in self._queue}:
            await commit(
                self._store, self.disk, lambda: [*starmap(self._store.append, silent.items())]
            )
            for rig in silent:
                self.wake(rig)
