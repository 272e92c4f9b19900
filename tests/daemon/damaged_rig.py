"""A simulated rig that loses 10% of its stiffness for good, and whose logger misbehaves."""

import itertools
import json
from dataclasses import replace

from rigwatch.core.events import STRUCTURAL
from rigwatch.core.samples import Block
from rigwatch.core.wire import encode
from rigwatch_sim import Change, rigs
from tests.daemon.harness import START, blocks_of

NAME = "cracked"
SETTINGS = {"baseline": 16, "silence": 20}
HEALTHY_S = 24
RATES = (256.0, 512.0, 1000.0)
EDITS = (
    {},
    {"window": 6},
    {"window": 2, "hop": 0.5},
    {"library": "default,gap"},
    {"mass": 1},
    {"rate": 512},
    {"channels": {"force": {"scale": 0.001}}},
)
_MODEL = replace(rigs.LINEAR, substeps=16)
_RECORD_S = 120


class Logger:
    """Gives messages of one second. `clock` is the stamp of the next."""

    def __init__(self, rng):
        self.clock, self._rng = START, rng
        self.set_rate(512.0, damage_at=HEALTHY_S)

    def set_rate(self, rate, damage_at=0):
        self.rate, seed = rate, self._rng.randrange(2**31)
        faults = [Change("x", 0.9, at=damage_at)]
        self._blocks = iter(blocks_of(_RECORD_S, faults, seed, replace(_MODEL, rate=rate)))

    def messages(self, seconds, clock_runs=True):
        return [self._message(clock_runs) for _ in range(seconds)]

    def _message(self, clock_runs):
        if not (block := next(self._blocks, None)):
            # A new record does not continue the last, so a gap must part them.
            self.set_rate(self.rate)
            self.clock += clock_runs
            block = next(self._blocks)
        start, self.clock = self.clock, self.clock + clock_runs
        return encode(Block(start, block.rate, block.channels))


def longest_unseen(events):
    """The most windows in a row, since the damage, that were healthy or had no alert on it.

    `not_watched` counts as such an alert. `events` are JSON, in the order of their delivery.
    """
    firing, unseen = set(), []
    for event in _once(events):
        if event["event"] == "alert" and event["kind"] in {*STRUCTURAL, "not_watched"}:
            (firing.discard if event["state"] == "resolved" else firing.add)(event["id"])
        elif event["event"] == "window" and (unseen or event["time"] > START + HEALTHY_S):
            unseen.append(event["status"] == "healthy" or not firing)
    return max((len(list(run)) for is_so, run in itertools.groupby(unseen) if is_so), default=0)


def baselines_learnt(events):
    return sum(each.get("action") == "learnt" for each in _once(events))


def _once(events):
    return {json.dumps(each): each for each in events}.values()
