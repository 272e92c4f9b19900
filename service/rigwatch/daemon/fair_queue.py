"""The order in which a shard's rigs are fitted."""

from collections.abc import Iterable
from itertools import islice


class FairQueue:
    """Rigs that are up to date and rigs that are behind take alternate rounds.

    So a hundred backlogs cost a live rig one round, not a hundred turns, and neither kind starves.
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
        """Take the next rigs out of the line."""
        self._serving_behind = not self._up_to_date or (
            self.has_backlog and not self._serving_behind
        )
        queue = self._behind if self._serving_behind else self._up_to_date
        rigs = list(islice(queue, most))
        for rig in rigs:
            del queue[rig]
        return rigs

    def end_round(self, unreached: Iterable[str], unfinished: Iterable[str]) -> None:
        """These rigs of the round are behind. Those that already were keep their place."""
        first, last = dict.fromkeys(unreached), dict.fromkeys(unfinished)
        for rig in first | last:
            self._up_to_date.pop(rig, None)
        if self._serving_behind:
            self._behind = first | self._behind | last
        else:
            self._behind |= first | last
