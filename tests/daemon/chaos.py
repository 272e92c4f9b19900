"""Seeded faults against a real daemon, broker and database, while simulated rigs keep sending.

Three steady rigs must end with what `replay` gives. A fourth is damaged for good, and must show it.
"""

import random
import re
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from rigwatch_sim import Change
from tests.daemon import damaged_rig
from tests.daemon.faults import ALL, BLOCK_S, MEMBER, STEP_S, Bench
from tests.daemon.harness import Daemon, Peer, blocks_of, points_of, replayed, stored
from tests.daemon.small_disk import DaemonOnSmallDisk
from tests.servers import Influx, Mosquitto, wait_for

SETTINGS = {"baseline": 16, "silence": 3600}
# These names fall in both shards.
RIGS = ("press", "slide", MEMBER)
# More than the reserve within which the daemon holds messages back.
DISK_MB = 400
# Windows in a row in which the damaged rig may show neither its damage nor `not_watched`.
MOST_UNSEEN = 20
# The causes of a `not_watched` that is the daemon's own doing.
OUTAGE = "Its shard|cannot be stored|Fitting is|wait at the broker"


@dataclass
class Outcome:
    """`differences` counts points that are missing, extra or unequal, and wrong MQTT alerts."""

    faults: Counter = field(default_factory=Counter)
    windows: int = 0
    coefficients: int = 0
    alerts: int = 0
    repeated_on_mqtt: int = 0
    flipped_bytes_that_lost_samples: int = 0
    outages_announced: int = 0
    outages_left_firing: int = 0
    windows_of_the_damaged_rig: int = 0
    most_windows_with_its_damage_unseen: int = 0
    its_baselines: int = 0
    differences: int = 0
    unannounced: int = 0
    tracebacks: int = 0

    @property
    def is_right(self):
        wrong = self.differences + self.unannounced + self.tracebacks + self.outages_left_firing
        is_seen = self.most_windows_with_its_damage_unseen <= MOST_UNSEEN
        return not wrong and is_seen and self.its_baselines == 1


def run(folder, seed, count, kinds=ALL, on_fault=lambda name: None):
    """The faults come in rounds, each of which is `kinds` in a random order."""
    rng, outcome = random.Random(seed), Outcome()
    rounds = -(-count // len(kinds))
    faults = [each for _ in range(rounds) for each in rng.sample(kinds, len(kinds))][:count]
    records = {rig: _record((count + 1) * STEP_S, seed + at) for at, rig in enumerate(RIGS)}
    rigs = {rig: SETTINGS for rig in RIGS if rig != MEMBER} | {
        "hall": SETTINGS | {"max_rigs": 2, "payload": {"topic": "hall/{rig}"}},
        damaged_rig.NAME: damaged_rig.SETTINGS,
    }
    make = partial(DaemonOnSmallDisk, megabytes=DISK_MB) if Bench.full_disk in kinds else Daemon
    with (
        Mosquitto(folder / "mosquitto") as broker,
        Influx(folder / "influx") as influx,
        Peer(broker, listen=True) as peer,
        make(folder, broker, rigs, influx, shards=2) as daemon,
    ):
        bench = Bench(daemon, broker, influx, peer, records, rng)
        bench.begin()
        for fault in faults:
            # Some faults strike while the daemon is still recovering from the last.
            if rng.random() < 0.75:
                daemon.wait_until_ready()
            on_fault(name := fault.__name__.replace("_", " "))
            outcome.faults[name] += 1
            fault(bench)
        bench.end()
        daemon.wait_until_idle(0)
        with suppress(TimeoutError):
            wait_for(lambda: not any(_outages(peer).values()))
        assert daemon.stop() == 0
        outcome.tracebacks = daemon.log.count("Traceback")
        if outcome.tracebacks:
            # The folder may be gone before anyone looks, and the fault may not come again.
            sys.stderr.write(daemon.log[daemon.log.index("Traceback") :][:10_000])
        for rig, blocks in bench.delivered.items():
            _compare(outcome, replayed(rig, SETTINGS, blocks), stored(influx, rig), peer, rig)
        _count(outcome, bench, peer)
    return outcome


def wait_until_caught_up(daemon, expected):
    """Until each rig has reached the last of its `expected` events, and all is delivered."""
    daemon.wait_until_ready()

    def has_caught_up():
        rigs = daemon.http.get("/api/rigs").json()["rigs"]
        reached = {each["rig"]: each["time"] for each in rigs}
        return all(reached.get(rig) == events[-1]["time"] for rig, events in expected.items())

    wait_for(has_caught_up, 200, every=0.2)
    daemon.wait_until_idle(0)


def _record(seconds, seed):
    """A rig that is damaged and repaired again and again, so that alerts are always in flight.

    The faults take turns, since one that came back soon would be a single alert.
    """
    spells = range(24 + seed % 3, int(seconds), 40)
    kinds = [Change(term, factor) for term in "xav" for factor in (0.8, 1.2)]
    kinds += [Change("1", add=force) for force in (-5, 5)]
    faults = [replace(kinds[i % 8], at=at, until=at + 10) for i, at in enumerate(spells)]
    return blocks_of(seconds, faults, seed, size=BLOCK_S)


def _outages(peer):
    """Whether each `not_watched` alert of a steady rig still fires, by its id."""
    told = [x for rig in RIGS for x in peer.alerts(rig) if x["kind"] == "not_watched"]
    return {each["id"]: each["state"] != "resolved" for each in told}


def _count(outcome, bench, peer):
    events, outages = peer.events[damaged_rig.NAME], _outages(peer)
    outcome.outages_announced, outcome.outages_left_firing = len(outages), sum(outages.values())
    outcome.windows_of_the_damaged_rig = sum(each["event"] == "window" for each in events)
    outcome.most_windows_with_its_damage_unseen = damaged_rig.longest_unseen(events)
    outcome.its_baselines = damaged_rig.baselines_learnt(events)
    outcome.flipped_bytes_that_lost_samples = bench.rolled_back
    outcome.unannounced = len(bench.unannounced)


def _compare(outcome, events, points, peer, rig):
    """The daemon's own outages, which `replay` cannot have, are left out."""
    wanted = points_of(events)
    outages = {each["id"] for each in peer.alerts(rig) if re.search(OUTAGE, each["message"])}
    points = {key: each for key, each in points.items() if outages.isdisjoint(key)}
    kinds = Counter(key[0] for key in wanted)
    outcome.windows += kinds["window"]
    outcome.coefficients += kinds["coefficient"]
    outcome.alerts += kinds["alert"]
    unequal = [key for key in {*wanted, *points} if wanted.get(key) != points.get(key)]
    for key in sorted(unequal, key=lambda each: each[1])[:5]:
        sys.stderr.write(f"{rig} {key}: {points.get(key)} for {wanted.get(key)}\n")
    alerts = [each for each in events if each["event"] == "alert"]
    with suppress(TimeoutError):
        wait_for(lambda: all(each in peer.alerts(rig) for each in alerts), 10)
    heard = [each for each in peer.alerts(rig) if each["id"] not in outages]
    once = [each for at, each in enumerate(heard) if each not in heard[:at]]
    outcome.repeated_on_mqtt += len(heard) - len(once)
    outcome.differences += len(unequal) + (once != alerts)
