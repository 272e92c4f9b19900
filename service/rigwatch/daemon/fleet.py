"""Every shard as one `Fleet`, for the web app."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from rigwatch.core.errors import RigwatchError
from rigwatch.core.samples import Block
from rigwatch.daemon.config import Config
from rigwatch.daemon.health import Trouble
from rigwatch.daemon.keeper import Keeper, Overdue
from rigwatch.daemon.metrics import exposition, shards_up
from rigwatch.io.state.evidence import Evidence
from rigwatch.io.threads import in_thread
from rigwatch.web.fleet import RigDetail, RigSummary

# A view of the whole fleet goes without a slow shard sooner than keep everyone waiting.
VIEW_S = 3.0
ANSWER_S = 20.0


class Shards:
    """`keepers` is empty, and `starting` says why, until the layout is settled."""

    def __init__(self, config: Config) -> None:
        self.keepers: list[Keeper] = []
        self.starting = Trouble("shards", "starting")
        self._evidence = Evidence(config.state_dir)
        named = (name for name, rig in config.rigs.items() if not rig.max_rigs)
        self._last_seen = {name: RigSummary(name) for name in named}

    async def ready(self) -> None:
        """Wait until every shard is subscribed."""
        while any((await self.readiness()).values()):
            await asyncio.sleep(0.05)

    async def readiness(self) -> Mapping[str, str | None]:
        parts = {"broker": None, "state": None, self.starting.part: self.starting.why}
        for keeper in self.keepers:
            parts |= keeper.problems
        return parts

    async def metrics(self) -> bytes:
        answers = await self._ask_all("metrics")
        ready = zip(self.keepers, answers, strict=False)
        up = shards_up([bool(answer) and not keeper.problems for keeper, answer in ready])
        return await in_thread(exposition, [up, *(each for some in answers for each in some)])

    async def summaries(self) -> Sequence[RigSummary]:
        """The rigs of a shard that is down are shown as they last were."""
        for answer in await self._ask_all("summaries"):
            self._last_seen |= {summary.name: summary for summary in answer}
        return list(self._last_seen.values())

    async def detail(self, rig: str) -> RigDetail:
        detail: RigDetail = await self._keeper_of(rig).ask("detail", rig, seconds=ANSWER_S)
        return detail

    async def evidence(self, rig: str, alert_id: str) -> Block | None:
        return await in_thread(self._evidence.samples, rig, alert_id)

    async def acknowledge(self, rig: str, alert_id: str) -> None:
        await self._change("acknowledge", rig, alert_id)

    async def rebaseline(self, rig: str) -> None:
        await self._change("rebaseline", rig)

    async def _change(self, action: str, rig: str, *arguments: str) -> None:
        try:
            await self._keeper_of(rig).ask(action, rig, *arguments, seconds=ANSWER_S)
        except Overdue:
            raise RigwatchError(
                f"No answer in {ANSWER_S:g} s. If {rig!r} has a backlog, this takes effect after it"
            ) from None

    def _keeper_of(self, rig: str) -> Keeper:
        if not self.keepers:
            raise RigwatchError("The daemon is still starting")
        return self.keepers[self.keepers[0].plan.layout.shard_of(rig)]

    async def _ask_all(self, question: str) -> list[list[Any]]:
        async def ask(keeper: Keeper) -> list[Any]:
            with suppress(RigwatchError):
                return list(await keeper.ask(question, seconds=VIEW_S))
            return []

        return await asyncio.gather(*map(ask, self.keepers))
