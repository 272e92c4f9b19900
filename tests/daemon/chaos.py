"""Seeded faults against a real daemon, broker and database, while simulated rigs keep sending."""

import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil

from rigwatch_sim import Change
from tests.daemon.harness import Daemon, Peer, blocks_of, payloads, points_of, replayed, stored
from tests.servers import Influx, Mosquitto, wait_for

SETTINGS = {"baseline": 16, "silence": 3600}
# These names fall in both shards.
RIGS = ("press", "slide", "frame")
BLOCK_S = 0.5
BLOCKS_A_FAULT = 12
GARBAGE = (b"\xff\xfe", b'{"t0": 1767607200, "rate": 20', b"", b"[]", b'{"t0": 1, "rate": 0}')
FAULTS = (
    "kill everything", "kill a shard", "kill the supervisor", "restart the broker",
    "stop or start the database", "duplicates", "reordering", "garbage",
)  # fmt: skip


@dataclass
class Outcome:
    """`differences` counts points that are missing, extra or unequal, and wrong MQTT alerts."""

    faults: Counter
    windows: int = 0
    coefficients: int = 0
    alerts: int = 0
    repeated_on_mqtt: int = 0
    differences: int = 0
    tracebacks: int = 0


def run(folder, seed, count):
    """Every kind of fault comes once in each `len(FAULTS)`, in a random order."""
    rng = random.Random(seed)
    rounds = -(-count // len(FAULTS))
    faults = [each for _ in range(rounds) for each in rng.sample(FAULTS, len(FAULTS))][:count]
    seconds = (count + 1) * BLOCKS_A_FAULT * BLOCK_S
    blocks = {rig: _record(seconds, seed + number) for number, rig in enumerate(RIGS)}
    with (
        Mosquitto(folder / "mosquitto") as broker,
        Influx(folder / "influx") as influx,
        Peer(broker, listen=True) as peer,
        Daemon(folder, broker, dict.fromkeys(RIGS, SETTINGS), influx, shards=2) as daemon,
        ThreadPoolExecutor(1) as sender,
    ):
        for step, fault in enumerate([None, *faults]):
            # Some faults strike while the daemon is still recovering from the last.
            if rng.random() < 0.75:
                daemon.wait_until_ready()
            sending = sender.submit(peer.publish, _messages(blocks, step, fault, rng))
            time.sleep(rng.uniform(0, 0.25))
            _strike(fault, daemon, broker, influx, rng)
            sending.result()
        if influx.process.poll() is not None:
            influx.start()
        expected = {rig: replayed(rig, SETTINGS, blocks[rig]) for rig in RIGS}
        wait_until_caught_up(daemon, expected)
        assert daemon.stop() == 0
        outcome = Outcome(Counter(faults), tracebacks=daemon.log.count("Traceback"))
        if outcome.tracebacks:
            # The folder may be gone before anyone looks, and the fault may not come again.
            sys.stderr.write(daemon.log[daemon.log.index("Traceback") :][:10_000])
        for rig, events in expected.items():
            _compare(outcome, events, stored(influx, rig), peer, rig)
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


def _messages(blocks, step, fault, rng):
    streams = []
    for rig, all_blocks in blocks.items():
        some = payloads(all_blocks[step * BLOCKS_A_FAULT : (step + 1) * BLOCKS_A_FAULT])
        if fault == "reordering":
            some[2:8] = rng.sample(some[2:8], 6)
        for _ in range(4 if fault in ("duplicates", "garbage") else 0):
            at = rng.randrange(1, len(some))
            some.insert(at, rng.choice(GARBAGE if fault == "garbage" else some[:at]))
        streams.append([(f"rigwatch/{rig}/samples", each) for each in some])
    return [message for together in zip(*streams, strict=True) for message in together]


def _strike(fault, daemon, broker, influx, rng):
    match fault:
        case "kill everything":
            daemon.kill()
            daemon.start(ready=False)
        case "kill a shard":
            with suppress(psutil.NoSuchProcess):
                rng.choice(wait_for(daemon.shards)).kill()
        case "kill the supervisor":
            daemon.process.kill()
            daemon.process.wait()
            daemon.start(ready=False)
        case "restart the broker":
            broker.stop()
            broker.start()
        case "stop or start the database" if influx.process.poll() is None:
            influx.stop()
        case "stop or start the database":
            influx.start()


def _compare(outcome, events, points, peer, rig):
    wanted = points_of(events)
    kinds = Counter(key[0] for key in wanted)
    outcome.windows += kinds["window"]
    outcome.coefficients += kinds["coefficient"]
    outcome.alerts += kinds["alert"]
    outcome.differences += sum(wanted.get(key) != points.get(key) for key in {*wanted, *points})
    alerts = [each for each in events if each["event"] == "alert"]
    with suppress(TimeoutError):
        wait_for(lambda: all(each in peer.alerts(rig) for each in alerts), 10)
    heard = peer.alerts(rig)
    once = [each for at, each in enumerate(heard) if each not in heard[:at]]
    outcome.repeated_on_mqtt += len(heard) - len(once)
    outcome.differences += once != alerts
