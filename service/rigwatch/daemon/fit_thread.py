"""Runs work on rigs' pipelines off the event loop, and notes which journal entry is in progress."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rigwatch.daemon.clock import running_time
from rigwatch.io.state.crash_marker import FitInProgressMarker, JournalPosition
from rigwatch.io.state.records import JournalEntry
from rigwatch.io.threads import in_thread

# Far longer than any fit, even the first on a small computer, which compiles the inner loops.
HUNG_S = 300.0

Result = TypeVar("Result")
Numbered = tuple[int, JournalEntry]


class FitThread:
    """Runs one piece of work at a time. The holder of `lock` has sole use of the pipelines."""

    def __init__(self, marker: FitInProgressMarker) -> None:
        self.marker, self.lock = marker, asyncio.Lock()
        self._began: float | None = None

    @property
    def is_hung(self) -> bool:
        """Whether the work since `start_timer` has taken longer than `HUNG_S`."""
        began = self._began
        return began is not None and running_time() - began > HUNG_S

    async def run(self, work: Callable[[], Result]) -> Result:
        def unmarking() -> Result:
            try:
                return work()
            finally:
                self.marker.set(None)
                self._began = None

        async def locked() -> Result:
            async with self.lock:
                return await in_thread(unmarking)

        # A thread cannot be cancelled, so the lock must be held until it ends.
        return await asyncio.shield(locked())

    def start_timer(self) -> None:
        """Within `run`, begin a step that must end in `HUNG_S`."""
        self._began = running_time()

    def marked(self, rig: str, entries: Iterable[Numbered]) -> Iterator[Numbered]:
        """Within `run`, write each entry's position to the crash marker as it is taken."""
        for number, entry in entries:
            self.marker.set(JournalPosition(rig, number))
            self.start_timer()
            yield number, entry
