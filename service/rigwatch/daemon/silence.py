"""How long each rig has sent no usable samples."""

import time
from collections.abc import Mapping

from rigwatch.daemon.batch import LoadedRigState
from rigwatch.daemon.clock import running_time
from rigwatch.io.state.records import JournalEntry


class SilenceTimers:
    """Only the time in which the shard could have received messages counts."""

    def __init__(self) -> None:
        # For each rig, its pipeline's `heard`, and the `running_time` at which that last changed.
        self._last_heard: dict[str, tuple[float | None, float]] = {}
        self._listening_since = 0.0

    def start(self, rig: str, live: LoadedRigState) -> None:
        self._last_heard[rig] = live.pipeline.heard, running_time()

    def restart(self) -> None:
        """Count silence from now, since the shard may have been holding messages back."""
        self._listening_since = running_time()

    def expired(self, rigs: Mapping[str, LoadedRigState]) -> dict[str, JournalEntry]:
        """A `silence` entry for each rig that has been silent for too long, with no alert yet."""
        now, clock, silent = time.time(), running_time(), {}
        for rig, live in rigs.items():
            if self._last_heard[rig][0] != live.pipeline.heard:
                self._last_heard[rig] = live.pipeline.heard, clock
            seconds = clock - max(self._last_heard[rig][1], self._listening_since)
            if seconds < live.pipeline.settings.silence:
                continue
            if all(alert.kind != "no_data" for alert in live.summary.firing):
                silent[rig] = JournalEntry("silence", now, repr(seconds))
        return silent
