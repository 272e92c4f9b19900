"""A real daemon in its own processes, and ways to feed it and to compare it with `replay`.

with Daemon(tmp_path, mosquitto, {"press": {"baseline": 20}}, influx=influx) as daemon:
    with Peer(mosquitto) as peer:
        peer.send("press", payloads(blocks_of(60, [Change("x", 0.95, at=40)])))
    daemon.wait_until_idle(messages=60)
"""

import json
import os
import re
import signal
import struct
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import paho.mqtt.client as mqtt
import psutil
from prometheus_client.parser import text_string_to_metric_families

from rigwatch.core.samples import Block
from rigwatch.core.wire import encode
from rigwatch_sim import rigs as simulated
from rigwatch_sim import simulate
from tests.servers import Server, wait_for

START = 1_767_607_200.0
RIGWATCH = [sys.executable, "-m", "rigwatch"]


def toml(table):
    """Any nest of dicts and lists as TOML."""

    def text(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{text(k)} = {text(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(text, value)) + "]"
        return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)

    return "".join(f"{key} = {text(value)}\n" for key, value in table.items() if value is not None)


class Daemon(Server):
    """`rigwatch run`. Edit `settings` between a stop and a start to change its configuration.

    `rigs` is the `[rigs]` table, and `tables` holds any other top-level keys.
    """

    def __init__(self, folder, broker, rigs, influx=None, flags=(), **tables):
        super().__init__(Path(folder) / "daemon", env=dict(os.environ))
        self.url = f"http://127.0.0.1:{self.port}"
        self.config = self.folder / "rigwatch.toml"
        self.settings = {
            "shards": 1,
            "mqtt": {"url": broker.url},
            "influxdb": influx and {"url": influx.url, "database": "rigwatch"},
            "web": {"listen": f"127.0.0.1:{self.port}"},
            "rigs": rigs,
        } | tables
        self.command = [*RIGWATCH, "run", self.config, *flags]
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    @property
    def state_dir(self):
        return self.folder / "state"

    def sessions(self, mosquitto):
        """The client ids under which its shards have connected."""
        return set(re.findall(r" as (rigwatch[0-9a-f]{10}s\d+) ", mosquitto.log))

    def write_config(self):
        self.config.write_text(toml(self.settings), "utf-8")
        return self.config

    def start(self, ready=True):
        self.write_config()
        super().start()
        if ready:
            self.wait_until_ready()
        return self

    def problems(self):
        """What /readyz complains of."""
        self._is_up()
        try:
            return self.http.get("/readyz").json()["problems"]
        except httpx.TransportError as error:
            return {"web": str(error)}

    def wait_until_ready(self):
        try:
            wait_for(lambda: not self.problems())
        except BaseException:
            self.kill()
            raise

    def shards(self):
        """The processes of its shards."""
        return psutil.Process(self.process.pid).children() if self.process.poll() is None else []

    def kill(self):
        """kill -9 of every process at once, as when the power fails."""
        shards = self.shards()
        super().kill()
        for each in shards:
            with suppress(psutil.NoSuchProcess):
                each.send_signal(signal.SIGKILL)

    def processes(self):
        return [psutil.Process(self.process.pid), *self.shards()]

    def megabytes(self):
        """The resident memory of all its processes."""
        return sum(each.memory_info().rss for each in self.processes()) / 1e6

    def state_megabytes(self):
        sizes = []
        for each in self.folder.glob("state/**/*"):
            with suppress(FileNotFoundError):
                sizes.append(each.stat().st_size)
        return sum(sizes) / 1e6

    def metrics(self):
        """A function that sums the samples of one scrape, by name and labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [each for family in families for each in family.samples]
        return lambda name, **labels: sum(
            each.value
            for each in samples
            if each.name == f"rigwatch_{name}" and labels.items() <= each.labels.items()
        )

    def metric(self, name, **labels):
        return self.metrics()(name, **labels)

    def rig(self, name):
        """The API's account of one rig."""
        return self.http.get("/api/rig", params={"rig": name}).raise_for_status().json()

    def wait_until_idle(self, messages, seconds=200):
        """Wait until `messages` have come since the start, and all is fitted and delivered."""

        def is_idle():
            total = self.metrics()
            busy = total("queue_bytes") or total("outbox_events")
            return total("messages_total") >= messages and not busy

        wait_for(is_idle, seconds, every=0.1)


class Peer:
    """An MQTT client that sends at QoS 1, and keeps the events that the daemon publishes."""

    def __init__(self, broker, listen=False, prepare=lambda client: None):
        self.broker, self.events, self.topics = broker, defaultdict(list), set()
        self._client = client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, f"peer-{id(self)}", clean_session=False
        )
        client.reconnect_delay_set(0.1, 0.5)
        client.on_message = lambda _client, _data, message: self._keep(message)
        prepare(client)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        if listen:
            answers = []
            client.on_subscribe = lambda *answer: answers.append(answer)
            client.subscribe([(f"rigwatch/+/{x}", 1) for x in ("equation", "alerts", "baseline")])
            wait_for(lambda: answers)

    def _keep(self, message):
        self.topics.add(message.topic)
        event = json.loads(message.payload)
        self.events[event["rig"]].append(event)

    def alerts(self, rig):
        return [each for each in self.events[rig] if each["event"] == "alert"]

    def publish(self, messages):
        """Send each `(topic, payload)`, and wait until the broker has them all."""
        wait_for(self._client.is_connected)
        receipts = [self._client.publish(topic, payload, qos=1) for topic, payload in messages]
        for each in receipts:
            # One that met a closed connection is still queued, and is sent on reconnecting.
            wait_for(lambda each=each: each._published, every=0.002)

    def send(self, rig, payloads):
        self.publish((f"rigwatch/{rig}/samples", each) for each in payloads)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()


def blocks_of(seconds, faults=(), seed=0, rig=simulated.LINEAR, size=1.0):
    """A simulated rig's samples from `START`, in blocks of `size` seconds."""
    channels = simulate(rig, seconds, faults, seed)
    del channels["time"]
    whole, step = Block(START, rig.rate, channels), round(size * rig.rate)
    return [whole.cut(first, first + step) for first in range(0, len(whole), step)]


def payloads(blocks):
    return [encode(block) for block in blocks]


def replayed(rig, settings, blocks):
    """The events that `replay` gives, as JSON, for the rig's table of `settings`."""
    from rigwatch.config import RigConfig
    from rigwatch.core.monitor import Monitor

    monitor = Monitor(rig, RigConfig(**settings))
    events = [event for block in blocks for event in monitor.feed(block)] + monitor.flush()
    # Otherwise a monitor that says nothing would agree with a daemon that says nothing.
    assert monitor.latest and events, "the replay gave no window to compare with"
    return json.loads(json.dumps([event.to_json() for event in events]))


def points_of(events):
    """What InfluxDB should hold for `events`, worked out from the documented schema."""
    points = {}
    for event in events:
        at = round(event["time"] * 1e6)
        if event["event"] == "window":
            points["window", at] = event["status"]
            for location, equation in event["equations"].items():
                for term, each in equation["terms"].items():
                    fields = each["value"], each["std"], each["probability"], each.get("baseline")
                    points["coefficient", at, location, term] = fields
        elif event["event"] == "alert" and event["kind"] != "no_data":
            fields = event["message"], event["severity"], event.get("value")
            points["alert", at, event["id"], event["state"]] = fields
    return points


def stored(influx, rig):
    """What InfluxDB holds for `rig`, apart from `no_data`, in the form of `points_of`."""
    name = re.sub(r"(['\\])", r"\\\1", rig)

    def rows(measurement):
        for row in influx.query(f"SELECT * FROM \"{measurement}\" WHERE rig = '{name}'"):
            yield row["time"] // 1000, row

    points = {("window", at): row["status"] for at, row in rows("window")}
    for at, row in rows("coefficient"):
        fields = row["value"], row["std"], row["probability"], row.get("baseline")
        points["coefficient", at, row["location"], row["term"]] = fields
    for at, row in rows("alert"):
        if row["kind"] != "no_data":
            fields = row["message"], row["severity"], row.get("value")
            points["alert", at, row["id"], row["state"]] = fields
    return points


def binary_rig(block):
    """The keys of a rig whose messages are `binary` ones, like `block`."""
    layout = {"format": "binary", "header": ["f64 time"], "time": "time"}
    return {
        "rate": block.rate,
        "payload": layout | {"interleaved": len(block.channels)},
        "channels": {name: {"field": f"values.{at}"} for at, name in enumerate(block.channels)},
    }


def binary(block):
    """The time as a double, then the channels in turn as 32-bit floats."""
    values = np.column_stack(list(block.channels.values())).astype("<f4")
    return struct.pack("<d", block.start) + values.tobytes()
