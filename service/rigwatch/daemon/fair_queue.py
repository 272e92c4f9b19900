"""The order in which a shard's rigs are fitted."""

from collections.abc import Iterable
from itertools import islice


class FairQueue:
    """The rigs that have entries to fit, in two queues that are served in alternate rounds.

    One queue holds the rigs that are up to date, and the other those with a backlog. So a hundred
    backlogs delay a live rig by one round and not by a hundred batches, and neither queue starves.
    """

    def __init__(self) -> None:
        self._up_to_date: dict[str, None] = {}
        self._behind: dict[str, None] = {}
        self._serving_behind = True

    def __contains__(self, rig: str) -> bool:
        return rig in self._up_to_date or rig in self._behind

    def __len__(self) -> int:
        return len(self._up_to_date) + len(self._behind)

    @property
    def has_backlog(self) -> bool:
        return bool(self._behind)

    def add(self, rig: str) -> None:
        if rig not in self._behind:
            self._up_to_date.setdefault(rig)

    def next_round(self, most: int) -> list[str]:
        """Remove and return up to `most` rigs, from the queue that is due."""
        self._serving_behind = not self._up_to_date or (
            self.has_backlog and not self._serving_behind
        )
        queue = self._behind if self._serving_behind else self._up_to_date
        rigs = list(islice(queue, most))
        for rig in rigs:
            del queue[rig]
        return rigs

    def end_round(self, unreached: Iterable[str], unfinished: Iterable[str]) -> None:
        """Move to the backlog the round's rigs that were not reached, or have more to fit."""
        first, last = dict.fromkeys(unreached), dict.fromkeys(unfinished)
        for rig in first | last:
            self._up_to_date.pop(rig, None)
        if self._serving_behind:
            self._behind = first | self._behind | last
        else:
            self._behind |= first | last
