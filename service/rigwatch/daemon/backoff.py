"""Retrying with exponential backoff."""

import asyncio
import random
from collections.abc import Callable
from typing import TypeVar

from rigwatch.daemon.logs import log
from rigwatch.io.state.database import StateUnwritable
from rigwatch.io.state.store import ShardStore

FIRST_WAIT_S = 0.2
LONGEST_WAIT_S = 5.0

Result = TypeVar("Result")


class Backoff:
    """Exponential backoff with jitter, for one task's use of one `part`, such as the broker.

    `why` is the latest failure, or None while the part works.
    """

    def __init__(
        self, part: str, why: str | None = None, longest_wait: float = LONGEST_WAIT_S
    ) -> None:
        self.part, self.why = part, why
        self._longest_wait = longest_wait
        self._wait = 0.0

    async def wait(self, error: Exception, at_least: float = 0.0) -> None:
        """Report `error`, and wait twice as long as last time."""
        self.why = str(error)
        self._wait = min(2 * self._wait or FIRST_WAIT_S, self._longest_wait)
        log.warning("failing, and will be tried again", part=self.part, why=self.why)
        await asyncio.sleep(max(at_least, self._wait * random.uniform(0.5, 1)))

    def clear(self) -> None:
        """Note that the part works again."""
        if self._wait:
            log.info("working again", part=self.part)
        self.why, self._wait = None, 0.0


async def commit(store: ShardStore, backoff: Backoff, work: Callable[[], Result]) -> Result:
    """Run `work` in one transaction, and retry for as long as the disk cannot be written."""
    while True:
        try:
            with store.transaction():
                result = work()
        except StateUnwritable as error:
            await backoff.wait(error)
        else:
            backoff.clear()
            return result
