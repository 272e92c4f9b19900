"""From the journal to the outboxes. Rigs take turns, so that none can starve another."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap
from typing import TypeVar

from rigwatch.core.errors import RigwatchError
from rigwatch.core.events import AlertEvent, Event, WindowEvent
from rigwatch.core.samples import Block
from rigwatch.daemon.health import Trouble, commit
from rigwatch.daemon.line import Line
from rigwatch.daemon.logs import log
from rigwatch.daemon.pipeline import Pipeline
from rigwatch.daemon.plan import Plan
from rigwatch.daemon.routing import Router
from rigwatch.daemon.turn import LiveRig, Turn, Turns
from rigwatch.daemon.warm_up import warm_up
from rigwatch.io.state.database import Unusable
from rigwatch.io.state.marker import Mark
from rigwatch.io.state.store import Entry, Store
from rigwatch.io.threads import in_thread
from rigwatch.web.fleet import RigSummary

TURN_BYTES = 2**19
# A round's events are stored together, so none waits for more than this of other rigs' turns.
RIGS_IN_ROUND = 32
ROUND_S = 0.1
ROUND_BYTES = 2**21
# A pause when there is no backlog, so that several rigs share a commit.
GATHER_S = 0.1
TICK_S = 0.5
# From this many rigs in a shard, a pause to load the numerics would leave a backlog.
CROWD = 16
BEHIND_S = 10.0
# Far longer than any fit, even the first on a small computer, which compiles the inner loops.
HUNG_S = 300.0
SUSPENDED = "its fit crashed or hung; its messages wait until the daemon is started again"

Result = TypeVar("Result")


class Fitter:
    """A shard's rigs. `on_stored` is given the events of each round, once they are on the disk."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        router: Router,
        turns: Turns,
        on_stored: Callable[[list[Event]], None],
    ) -> None:
        self._plan, self._store, self._router, self._turns = plan, store, router, turns
        self._metrics, self._on_stored = turns.metrics, on_stored
        self.live: dict[str, LiveRig] = {}
        self.disk = Trouble("state")
        self._line = Line()
        self._thread = asyncio.Lock()
        self._stored = asyncio.Condition()
        self._awake_since: dict[str, float] = {}
        self._finish_by = 0.0
        self._turn_began: float | None = None

    async def load(self) -> None:
        """Bring back every rig as it was."""
        for rig in list(self._router.rigs):
            await self._load(rig)
        for rig in await commit(self._store, self.disk, self._store.waiting):
            if rig in self.live:
                self.wake(rig)

    def wake(self, rig: str) -> None:
        """There is something new in the rig's journal."""
        if rig not in self._plan.suspended:
            self._line.join(rig)

    @property
    def is_hung(self) -> bool:
        began = self._turn_began
        return began is not None and time.monotonic() - began > HUNG_S

    async def run(self) -> None:
        """Returns only after `finish`, with every rig saved."""
        if self._plan.config.most_rigs >= CROWD * self._plan.layout.shards:
            await self._in_thread(warm_up)
        next_tick = 0.0
        while not self._finish_by:
            has_backlog = await self._round()
            if time.monotonic() > next_tick:
                next_tick = time.monotonic() + TICK_S
                await self._notice_silence()
            if not has_backlog:
                await asyncio.sleep(GATHER_S)
        while self._line and time.monotonic() < self._finish_by:
            await self._round()
        for live in self.live.values():
            if live.unsaved:
                await self._record([await self._in_thread(partial(self._turns.save, live))])

    def finish(self, seconds: float) -> None:
        """Spend at most `seconds` more on the backlog. The rest is safe in the journal."""
        self._finish_by = time.monotonic() + seconds

    async def command(self, rig: str, entry: Entry) -> None:
        """Put an operator's action in line behind the rig's messages, and wait for its effect."""
        if rig in self._plan.suspended:
            raise RigwatchError(f"Rig {rig!r} is suspended: {SUSPENDED}")
        with self._store.transaction():
            number = self._store.append(rig, entry) or 0
        self.wake(rig)
        async with self._stored:
            await self._stored.wait_for(lambda: self.live[rig].done >= number)

    async def recent(self, rig: str) -> Block | None:
        """The rig's latest samples."""
        return await self._in_thread(self.live[rig].pipeline.monitor.recent)

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        async def alone() -> Result:
            async with self._thread:
                return await in_thread(work)

        # A thread cannot be cancelled, so neither may its hold on the pipelines be.
        return await asyncio.shield(alone())

    async def _load(self, rig: str) -> None:
        settings = self._router.rigs[rig]
        checkpoint, since = await commit(self._store, self.disk, lambda: self._store.load(rig))

        def resume() -> tuple[Pipeline, list[Event]]:
            if checkpoint is None:
                return Pipeline(rig, settings), []
            try:
                return Pipeline.resume(rig, settings, checkpoint, since)
            except (RigwatchError, ValueError) as error:
                raise Unusable(
                    f"the state of {rig} in {self._plan.folder} cannot be read ({error}), and has "
                    "been left as it is. Upgrade rigwatch, or restore state_dir from a backup."
                ) from None

        pipeline, events = await self._in_thread(resume)
        live = LiveRig(pipeline, RigSummary(rig))
        if checkpoint:
            await self._record([await self._in_thread(lambda: self._turns.save(live, events))])
        self.live[rig], self._awake_since[rig] = live, time.time()

    async def _round(self) -> bool:
        """Give the next rigs a turn each. True if that leaves a backlog."""
        if not (rigs := self._line.next_round(RIGS_IN_ROUND)):
            return False
        for rig in rigs:
            if rig not in self.live:
                await self._load(rig)
        work = await commit(self._store, self.disk, lambda: self._read(rigs))
        turns = await self._in_thread(lambda: self._take_turns(work))
        unfinished = await self._record([*filter(None, turns)])
        self._line.end_round(rigs[len(turns) :], unfinished)
        return len(rigs) == RIGS_IN_ROUND or self._line.has_backlog

    def _read(self, rigs: Sequence[str]) -> dict[str, dict[int, Entry]]:
        """The next entries of the first `rigs`: as many as a round may get through."""
        work, room = {}, ROUND_BYTES
        for rig in rigs:
            work[rig] = self._store.next_entries(rig, TURN_BYTES)
            if (room := room - sum(entry.size for entry in work[rig].values())) <= 0:
                break
        return work

    def _take_turns(self, work: dict[str, dict[int, Entry]]) -> list[Turn | None]:
        """The turns of the first rigs, until the round's time is up. None for nothing to do."""
        turns, end = [], time.monotonic() + ROUND_S
        for rig, entries in work.items():
            turns.append(self._turn(rig, entries) if entries else None)
            if time.monotonic() > end:
                break
        return turns

    def _turn(self, rig: str, entries: dict[int, Entry]) -> Turn:
        self._turn_began = time.monotonic()
        try:
            with self._store.marker.at(Mark(rig, min(entries))):
                return self._turns.take(self.live[rig], entries)
        finally:
            self._turn_began = None

    async def _record(self, turns: Sequence[Turn]) -> list[str]:
        """Returns the rigs that have more to fit."""
        store = self._store

        def write() -> tuple[list[int], Counter[str]]:
            waiting = [store.record(turn.progress) for turn in turns]
            return waiting, store.trim_outboxes(self._plan.config.limits.outbox_events)

        waiting, evicted = await commit(store, self.disk, write)
        for sink, count in evicted.items():
            self._metrics.evicted.labels(sink).inc(count)
            log.warning("dropping events, because the outbox is full", part=sink)
        for turn in turns:
            turn.live.done = max(turn.live.done, turn.last)
            turn.live.publish(turn.events)
            self._report(turn)
        self._on_stored([event for turn in turns for event in turn.events])
        async with self._stored:
            self._stored.notify_all()
        return [turn.progress.rig for turn, size in zip(turns, waiting, strict=True) if size]

    def _report(self, turn: Turn) -> None:
        rig, metrics, now = turn.progress.rig, self._metrics, time.time()
        for received in turn.arrivals:
            metrics.lags.observe(now - received)
        if turn.arrivals:
            metrics.lag.labels(rig).set(lag := now - turn.arrivals[-1])
            if lag > BEHIND_S:
                log.warning("fitting is behind", seconds=round(lag))
        for event in turn.events:
            if isinstance(event, WindowEvent):
                metrics.windows.labels(rig, event.status).inc()
            elif isinstance(event, AlertEvent):
                what = {"kind": event.kind, "severity": event.severity, "id": event.id}
                log.info(f"alert {event.state}", rig=rig, **what, message=event.message)
            else:
                log.info(f"baseline {event.action}", rig=rig, message=event.message)

    async def _notice_silence(self) -> None:
        """Silence goes through the journal like a message, so that a restart sees it too."""
        now, silent = time.time(), {}
        for rig, live in self.live.items():
            seconds = now - max(live.pipeline.heard or 0, self._awake_since[rig])
            is_known = any(alert.kind == "no_data" for alert in live.summary.firing)
            is_unread = rig in self._line or rig in self._plan.suspended
            if seconds >= live.pipeline.settings.silence and not (is_known or is_unread):
                silent[rig] = Entry("silence", now, repr(seconds))
        if silent:
            await commit(
                self._store, self.disk, lambda: [*starmap(self._store.append, silent.items())]
            )
            for rig in silent:
                self.wake(rig)
