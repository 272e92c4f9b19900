"""Keeps one shard running, and restarts it when it fails or stops answering."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from rigwatch.core.errors import InputError, RigwatchError
from rigwatch.core.events import Event
from rigwatch.daemon.backoff import Backoff
from rigwatch.daemon.clock import running_time
from rigwatch.daemon.host import LOADING, ShardHandle, ShardHost, ShardUnreachable
from rigwatch.daemon.logs import log
from rigwatch.daemon.shard_spec import ShardSpec
from rigwatch.io.state.crash_marker import MAX_CRASHES, JournalPosition, read_markers
from rigwatch.io.state.database import StateUnusable
from rigwatch.io.threads import in_thread

HEARTBEAT_S = 1.0
FIRST_ANSWER_S = 60.0
STOP_S = 25.0
# A rig is suspended when this many of its messages in a row have crashed the shard.
SUSPEND_AFTER = 3


class ShardTimeout(ShardUnreachable):
    """No answer came in time, though one still may."""


class ShardSupervisor:
    """Starts one shard, checks its heartbeat, and restarts it with backoff.

    `problems` says what keeps the shard from being ready. `outage` says why none of its rigs is
    watched, and is None during a first start.
    """

    def __init__(
        self, host: ShardHost, spec: ShardSpec, on_event: Callable[[Event], None] | None
    ) -> None:
        self._host, self.spec, self._on_event = host, spec, on_event
        self._backoff = Backoff(f"shard {spec.shard}")
        self._handle: ShardHandle | None = None
        self._crashes = Counter[JournalPosition]()
        self.problems = {self._backoff.part: "starting"}
        self.outage: str | None = None

    @property
    def is_running(self) -> bool:
        return self._handle is not None and "state" not in self.problems

    async def ask(self, method: str, *arguments: object, seconds: float) -> Any:
        """The shard's answer. Raises a `RigwatchError` if there is none within `seconds`."""
        if self._handle is None:
            raise ShardUnreachable(f"Shard {self.spec.shard} is not running; try again in a moment")
        return await _request_within(seconds, self._handle, method, *arguments)

    async def run(self) -> NoReturn:
        """Supervise until cancelled, or until a failure that no restart can mend."""
        while True:
            try:
                await self._run_once()
            except (StateUnusable, InputError):
                raise
            except RigwatchError as error:
                self.problems = {self._backoff.part: str(error)}
                self.outage = f"Its shard is down ({error}), and is being restarted. See the log."
                await self._backoff.wait(error)
                match await in_thread(read_markers, self.spec.folder):
                    case [position]:
                        self._count_crash(position)

    def _count_crash(self, position: JournalPosition) -> None:
        """Suspend a rig whose every fit crashes or hangs, since that stops the whole shard."""
        self._crashes[position] += 1
        latest = (position._replace(entry=position.entry - back) for back in range(SUSPEND_AFTER))
        if all(self._crashes[each] >= MAX_CRASHES for each in latest):
            self.spec = replace(self.spec, suspended=self.spec.suspended | {position.rig})
            log.error("rig suspended, because its fit crashes or hangs", rig=position.rig)

    async def _run_once(self) -> None:
        """Start the shard, and follow its heartbeat until it fails or should be moved."""
        handle, is_lost = await self._host.start(self.spec), False
        try:
            await self._heartbeat(handle, FIRST_ANSWER_S)
            self._handle = handle
            while not handle.should_move():
                await asyncio.sleep(HEARTBEAT_S / 10 if self.problems else HEARTBEAT_S)
                await self._heartbeat(handle, self.spec.config.lease)
        except ShardUnreachable:
            is_lost = True
            raise
        finally:
            self._handle, self.problems = None, {self._backoff.part: "stopped"}
            try:
                with suppress(TimeoutError, ShardUnreachable):
                    async with asyncio.timeout(0 if is_lost else STOP_S):
                        await handle.stop()
            finally:
                handle.kill()

    async def _heartbeat(self, handle: ShardHandle, seconds: float) -> None:
        self.problems, events = await _request_within(seconds, handle, "heartbeat")
        if (why := self.problems.get("state")) != LOADING:
            self.outage = why and f"Its samples cannot be stored ({why}). Make room on that disk."
        if not self.problems:
            self._backoff.clear()
        if self._on_event:
            for event in events:
                self._on_event(event)


async def _request_within(
    seconds: float, handle: ShardHandle, method: str, *arguments: object
) -> Any:
    answer = asyncio.ensure_future(handle.ask(method, *arguments))
    end = running_time() + seconds
    try:
        while not answer.done():
            if (left := end - running_time()) <= 0:
                raise ShardTimeout(f"the shard gave no answer in {seconds:g} s")
            await asyncio.wait([answer], timeout=left)
        return answer.result()
    finally:
        if not answer.cancel() and not answer.cancelled():
            answer.exception()  # Otherwise asyncio would print it.
