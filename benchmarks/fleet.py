"""Many simulated rigs, live, through real Mosquitto into real InfluxDB, all on this machine.

    uv run python -m benchmarks.fleet [--rigs 150] [--seconds 300] [--shape binary|json] [--learnt]
                                      [--joining 0]

Each rig sends one message a second: 3 channels at 2048 Hz, for a 4 s window and a 1 s hop. Lag
runs from the moment a window's last message is due to be sent until its event comes back on MQTT.
All rigs start in the same second, and so calibrate together. With --learnt they first learn a short
baseline from a backlog, and only what follows is timed. Rigs that are --joining then start from
nothing beside them, and their lag is given apart.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from select import select

import numpy as np
import paho.mqtt.client as mqtt
import psutil

from rigwatch.core.samples import Block
from rigwatch.core.wire import encode
from rigwatch.io.paho_client import FastClient
from tests.daemon.harness import START, Daemon, Peer, binary, binary_rig, blocks_of
from tests.servers import Influx, Mosquitto

RECORDS = 4  # Different records, which the rigs share out.
FEW = 4
# Waking for every event would take a sixth of the machine from the daemon. This adds to the lag.
READ_EVERY_S = 0.02
WINDOW_S, BASELINE_S = 4, 60
BACKLOG_S, SHORT_BASELINE_S = 18, 16


def as_json(block):
    """Our own payload, with the six digits of a good converter."""
    rounded = {k: np.char.mod("%.6g", x).astype(float) for k, x in block.channels.items()}
    return encode(Block(block.start, block.rate, rounded))


def memory_of_a_few(folder, broker, settings, records):
    """The same daemon with a few rigs, to tell what each further rig adds."""
    rigs = {f"few-{number}": settings for number in range(FEW)}
    with Daemon(folder, broker, rigs, shards=None) as daemon, Peer(broker) as peer:
        for second in range(seconds := min(BASELINE_S + 30, len(records[0]))):
            peer.publish((f"rigwatch/{rig}/samples", records[0][second]) for rig in rigs)
        daemon.wait_until_idle(FEW * seconds)
        return daemon.megabytes()


def send_backlog(broker, rigs, records):
    with Peer(broker) as peer:
        for second in range(BACKLOG_S):
            peer.publish(
                (f"rigwatch/{rig}/samples", records[number % len(records)][second])
                for number, rig in enumerate(rigs)
            )


def send_live(broker, rigs, records, finish, first=0):
    """Send from the second `first` on. Returns each window's second, lag and rig's number."""
    heard = []
    client = FastClient(mqtt.CallbackAPIVersion.VERSION2)
    client.max_inflight_messages = 0
    client.on_message = lambda _c, _d, m: heard.append((time.monotonic(), m.topic, m.payload[:80]))
    client.connect("127.0.0.1", broker.port)
    client.subscribe("rigwatch/+/equation", 1)

    def read():
        while client.unread or select([client.socket()], [], [], 0)[0]:
            assert client.loop_read() == mqtt.MQTT_ERR_SUCCESS
        client.loop_write()
        client.loop_misc()

    began, next_read = time.monotonic() + 1 - first, 0
    phases = {rig: number / len(rigs) for number, rig in enumerate(rigs)}
    for second in range(first, len(records[0])):
        for number, rig in enumerate(rigs):
            while True:
                if (now := time.monotonic()) > next_read:
                    next_read = now + READ_EVERY_S
                    read()
                if (wait := began + second + phases[rig] - time.monotonic()) <= 0:
                    break
                time.sleep(min(wait, READ_EVERY_S))
            client.publish(f"rigwatch/{rig}/samples", records[number % len(records)][second], 1)
    with ThreadPoolExecutor() as pool:
        finishing = pool.submit(finish)
        while not finishing.done():
            time.sleep(READ_EVERY_S)
            read()
    finishing.result()
    client.disconnect()
    windows = [
        (float(head.split(b'"time":')[1].split(b",")[0]) - START, at - began, rig)
        for at, topic, head in heard
        if (rig := topic.split("/")[1]) in phases
    ]
    numbers = {rig: number for number, rig in enumerate(rigs)}
    timed = ((end, at - phases[rig] - (end - 1), numbers[rig]) for end, at, rig in windows)
    return np.array([each for each in timed if each[0] > first]).T


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def main(folder, count, seconds, shape, learnt, joining):
    first, early = BACKLOG_S if learnt else 0, count - joining
    blocks = [blocks_of(first + seconds, seed=seed) for seed in range(RECORDS)]
    records = [list(map(binary if shape == "binary" else as_json, each)) for each in blocks]
    settings = binary_rig(blocks[0][0]) if shape == "binary" else {}
    settings |= {"silence": 600, "baseline": SHORT_BASELINE_S if learnt else BASELINE_S}
    rigs = {f"rig-{number}": settings for number in range(count)}
    with Mosquitto(folder / "mosquitto") as broker, Influx(folder / "influx") as influx:
        if not learnt:
            # A first run may compile the inner loops, which takes memory of its own.
            memory_of_a_few(folder / "first", broker, settings, records)
            few = memory_of_a_few(folder / "few", broker, settings, records)
        with Daemon(folder, broker, rigs, influx, shards=None) as daemon:
            if learnt:
                send_backlog(broker, list(rigs)[:early], records)
                daemon.wait_until_idle(early * first, 600)
            parts = {
                "daemon": daemon.processes(),
                "Mosquitto": [psutil.Process(broker.process.pid)],
                "InfluxDB": [psutil.Process(influx.process.pid)],
                "publisher": [psutil.Process()],
            }
            before = {name: cpu_seconds(each) for name, each in parts.items()}
            began, sent = time.monotonic(), early * first + count * seconds
            psutil.cpu_percent()
            finish = partial(daemon.wait_until_idle, sent, 600)
            end, lag, number = send_live(broker, rigs, records, finish, first)
            busy, capacity = psutil.cpu_percent(), (time.monotonic() - began) * psutil.cpu_count()
            used = {name: cpu_seconds(each) - before[name] for name, each in parts.items()}
            memory, state = daemon.megabytes(), daemon.state_megabytes()
        (stored,) = influx.query('SELECT count(status) FROM "window"')
    due = early * first + count * (seconds - WINDOW_S + 1)
    print(f"{count} rigs for {seconds} s, {shape} messages of {len(records[0][9]) / 1e3:.0f} kB")
    print(f"windows   {stored['count']:,} of {due:,} in InfluxDB; {len(lag):,} timed on MQTT")
    groups = {
        "lag": lag[number < early],
        "  last min": lag[(number < early) & (end > max(end.max() - 60, BASELINE_S + 30))],
        "  joining": lag[number >= early],
    }
    for name, some in groups.items():
        if len(some):
            median, tail = np.percentile(some, [50, 99])
            print(f"{name:11}median {median:.2f} s, 99% {tail:.2f} s, worst {some.max():.2f} s")
    late = ", ".join(f"{each:.0f}" for each in np.unique(end[lag > 2])[:20])
    print(f"over 2 s  {np.count_nonzero(lag > 2):,} windows, ending at second {late or 'none'}")
    added = "" if learnt else f"; {(memory - few) / (count - FEW):.2f} MB for each added rig"
    print(f"memory    {memory:.0f} MB{added}")
    print(f"state     {state:.0f} MB")
    for name, spent in used.items():
        print(f"{name:10}{1e3 * spent / count / seconds:.2f} ms for each rig and second")
    ours = 100 * sum(used.values()) / capacity
    print(f"machine   {psutil.cpu_count()} cores, {busy:.0f}% busy, {ours:.0f}% with the above")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=150)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--shape", choices=["binary", "json"], default="binary")
    parser.add_argument("--learnt", action="store_true")
    parser.add_argument("--joining", type=int, default=0)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), flags.rigs, flags.seconds, flags.shape, flags.learnt, flags.joining)
