"""Keeps one shard running, and replaces it when its lease runs out."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from rigwatch.core.errors import InputError, RigwatchError
from rigwatch.core.events import Event
from rigwatch.daemon.clock import running_time
from rigwatch.daemon.health import Trouble
from rigwatch.daemon.host import LOADING, Host, Lost, Run
from rigwatch.daemon.logs import log
from rigwatch.daemon.plan import Plan
from rigwatch.io.state.database import Unusable
from rigwatch.io.state.marker import DEATHS, Mark, read_mark
from rigwatch.io.threads import in_thread

PULSE_S = 0.5
FIRST_ANSWER_S = 60.0
STOP_S = 25.0
# When this many of a rig's messages in a row have to be set aside, the fault is not in them.
IN_A_ROW = 3


class Overdue(Lost):
    """No answer came in time, though one still may."""


class Keeper:
    """`outage` says why none of the shard's rigs is watched. A first start is no outage."""

    def __init__(self, host: Host, plan: Plan, on_event: Callable[[Event], None] | None) -> None:
        self._host, self.plan, self._on_event = host, plan, on_event
        self._trouble = Trouble(f"shard {plan.shard}")
        self._run: Run | None = None
        self._strikes = Counter[Mark]()
        self.problems = {self._trouble.part: "starting"}
        self.outage: str | None = None

    @property
    def is_running(self) -> bool:
        return self._run is not None and "state" not in self.problems

    async def ask(self, question: str, *arguments: str, seconds: float) -> Any:
        """The shard's answer. Raises a `RigwatchError` if there is none within `seconds`."""
        if self._run is None:
            raise Lost(f"Shard {self.plan.shard} is not running; try again in a moment")
        return await _within(seconds, self._run, question, *arguments)

    async def keep(self) -> NoReturn:
        """Ends only when it is cancelled, or with a failure that no restart can mend."""
        while True:
            try:
                await self._one_life()
            except (Unusable, InputError):
                raise
            except RigwatchError as error:
                self.problems = {self._trouble.part: str(error)}
                self.outage = f"Its shard is down ({error}), and is being restarted. See the log."
                await self._trouble.back_off(error)
                self._blame(await in_thread(read_mark, self.plan.folder))

    def _blame(self, mark: Mark | None) -> None:
        """Suspend a rig whose every fit crashes or hangs, since it takes the others with it."""
        if mark:
            self._strikes[mark] += 1
            latest = (Mark(mark.rig, mark.entry - back) for back in range(IN_A_ROW))
            if all(self._strikes[each] >= DEATHS for each in latest):
                self.plan = replace(self.plan, suspended=self.plan.suspended | {mark.rig})
                log.error("rig suspended, because its fit crashes or hangs", rig=mark.rig)

    async def _one_life(self) -> None:
        run, is_lost = await self._host.start(self.plan), False
        try:
            await self._take_pulse(run, FIRST_ANSWER_S)
            self._run = run
            while not run.should_move():
                await asyncio.sleep(PULSE_S / 5 if self.problems else PULSE_S)
                await self._take_pulse(run, self.plan.config.lease)
        except Lost:
            is_lost = True
            raise
        finally:
            self._run, self.problems = None, {self._trouble.part: "stopped"}
            try:
                with suppress(TimeoutError, Lost):
                    async with asyncio.timeout(0 if is_lost else STOP_S):
                        await run.dismiss()
            finally:
                run.abandon()

    async def _take_pulse(self, run: Run, seconds: float) -> None:
        self.problems, events = await _within(seconds, run, "pulse")
        if (why := self.problems.get("state")) != LOADING:
            self.outage = why and f"Its samples cannot be stored ({why}). Make room on that disk."
        if not self.problems:
            self._trouble.clear()
        if self._on_event:
            for event in events:
                self._on_event(event)


async def _within(seconds: float, run: Run, question: str, *arguments: str) -> Any:
    answer = asyncio.ensure_future(run.ask(question, *arguments))
    end = running_time() + seconds
    try:
        while not answer.done():
            if (left := end - running_time()) <= 0:
                raise Overdue(f"the shard gave no answer in {seconds:g} s")
            await asyncio.wait([answer], timeout=left)
        return answer.result()
    finally:
        if not answer.cancel() and not answer.cancelled():
            answer.exception()  # Or asyncio would print it.
