"""Do memory and state stay flat? And is input past each limit refused quickly, in little memory?

    uv run python -m benchmarks.soak [--hours 24]

One simulated rig goes through real Mosquitto as fast as the daemon takes it. It is damaged and
repaired every 20 minutes and sends rubbish every minute, so that every store is in use. Linux only.
"""

import argparse
import itertools
import json
import tempfile
import time
from pathlib import Path

import psutil

from rigwatch.core.wire import limits
from rigwatch.io.simulated import simulated_blocks
from rigwatch_sim import Change, Simulation, rigs
from tests.daemon.harness import START, Daemon, Peer, binary, binary_rig, blocks_of
from tests.servers import Influx, Mosquitto, wait_for

MINUTE = 60
SPARE_MB = 200


def soak(daemon, peer, hours):
    simulation, minutes, peak = Simulation(rigs.LINEAR), round(hours * 60), (0, 0)
    blocks = simulated_blocks(simulation, minutes * MINUTE, START)
    print("hours  memory MB  state MB  (the highest since the line before)")
    for minute in range(1, minutes + 1):
        if minute % 20 == 5:
            simulation.inject(Change("x", 0.95))
        elif minute % 20 == 6:
            simulation.repair()
        messages = [*map(binary, itertools.islice(blocks, MINUTE)), b"rubbish"]
        wait_for(lambda: not daemon.metric("queue_bytes"))
        peer.send("soak", messages)
        peak = max(peak[0], daemon.megabytes()), max(peak[1], daemon.state_megabytes())
        if minute % (minutes // 10 or 1) == 0:
            print(f"{minute / 60:5.1f}  {peak[0]:9.1f}  {peak[1]:8.1f}", flush=True)
            peak = 0, 0
    daemon.wait_until_idle(minutes * (MINUTE + 1))
    print(f"{daemon.metric('windows_total'):,.0f} windows")


def refusals(daemon, peer):
    head = {"t0": START, "rate": 2048}
    too_many = [0] * (limits.MAX_SAMPLES + 1)
    past = {
        "size": ("press", b" " * (limits.MAX_BYTES + 1)),
        "nesting": ("press", b"[" * limits.MAX_BYTES),
        "samples": ("press", json.dumps(head | {"force": too_many})),
        "values": ("press", b"[" + b"0," * (limits.MAX_BYTES // 2 - 1)),
        "rate": ("press", json.dumps(head | {"rate": 2 * limits.MAX_RATE, "force": [0]})),
        "time": ("press", json.dumps(head | {"t0": 2 * limits.MAX_TIME, "force": [0]})),
        "number of rigs": ("second", b"{}"),
    }
    (shard,) = daemon.shards()
    cap = shard.memory_info().vms + SPARE_MB * 10**6
    shard.rlimit(psutil.RLIMIT_AS, (cap, cap))
    print(f"\nrefused and counted, with {SPARE_MB} MB of address space to spare")
    for limit, (rig, payload) in past.items():
        before, began = daemon.metric("rejected_messages_total"), time.monotonic()
        peer.publish([(f"hall/{rig}", payload)])
        wait_for(lambda n=before: daemon.metric("rejected_messages_total") > n, every=0.01)
        print(f"{time.monotonic() - began:5.2f} s  {limit}")
    assert daemon.shards() == [shard]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24)
    hours = parser.parse_args().hours
    tables = {
        "soak": binary_rig(blocks_of(1)[0]),
        "hall": {"max_rigs": 1, "payload": {"topic": "hall/{rig}"}},
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder, "mosquitto")) as broker,
        Influx(Path(folder, "influx")) as influx,
        Daemon(folder, broker, tables, influx, limits={"evidence_mb": 3}) as daemon,
        Peer(broker) as peer,
    ):
        soak(daemon, peer, hours)
        refusals(daemon, peer)
