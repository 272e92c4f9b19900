"""The order in which a shard's rigs are fitted."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from itertools import islice, repeat
from operator import contains


class RigQueue(IntEnum):
    """The queues, in the order of their turns. A calibration or a diagnosis can cost as much as a
    hundred hops, so rigs in each phase that may bring one wait apart from the others."""

    UP_TO_DATE = 0
    BEHIND = 1
    DIAGNOSING = 2
    LEARNING = 3
    WAITING = 4


class FairQueue:
    """The rigs that have entries to fit, in queues that are served in turn, a round each.

    So a hundred backlogs or calibrations delay another rig by one round and not by a hundred
    batches, and no queue starves.
    """

    def __init__(self) -> None:
        self._queues: list[dict[str, None]] = [{} for _ in RigQueue]
        self._serving = len(RigQueue) - 1

    def __contains__(self, rig: str) -> bool:
        return any(map(contains, self._queues, repeat(rig)))

    def __len__(self) -> int:
        return sum(map(len, self._queues))

    def add(self, rig: str, queue: RigQueue = RigQueue.UP_TO_DATE) -> None:
        if rig not in self:
            self._queues[queue][rig] = None

    def discard(self, rig: str) -> None:
        for queue in self._queues:
            queue.pop(rig, None)

    def next_round(self, most: int) -> list[str]:
        """Remove and return up to `most` rigs, from the queue that is due."""
        for _ in self._queues:
            self._serving = (self._serving + 1) % len(self._queues)
            if queue := self._queues[self._serving]:
                break
        rigs = list(islice(queue, most))
        for rig in rigs:
            del queue[rig]
        return rigs

    def end_round(self, unreached: Iterable[str], unfinished: Mapping[str, RigQueue]) -> None:
        """Queue again the round's rigs that were not reached, and those that have more to fit,
        each with the queue that its phase now gives it."""
        first = dict.fromkeys(unreached)
        for rig in (*first, *unfinished):
            self.discard(rig)
        if self._serving == RigQueue.UP_TO_DATE:
            self._queues[RigQueue.BEHIND] |= first
        else:
            self._queues[self._serving] = first | self._queues[self._serving]
        for rig, own in unfinished.items():
            self._queues[max(own, RigQueue.BEHIND)][rig] = None
