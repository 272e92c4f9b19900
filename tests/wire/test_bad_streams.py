"""A simulated rig loses 10% of its stiffness, and its device has a bad clock, counter or layout."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from rigwatch.core.events import AlertEvent, WindowEvent
from rigwatch.core.monitor import Monitor
from rigwatch.core.settings import RigSettings
from rigwatch_sim import Change, rigs, simulate
from tests.daemon.harness import Peer
from tests.daemon.inline import InlineShard
from tests.servers.local import Mosquitto
from tests.wire.devices import START, decode, disturbed
from tests.wire.streams import NAMES, RATE, float32, own, sent, source

SECONDS, FAULT, BASELINE = 48, 36, 12
COUNTER = {"counter": "seq", "counts": "messages"}


@pytest.fixture(scope="module")
def record():
    rig = replace(rigs.LINEAR, rate=RATE, substeps=8, sensors=NAMES)
    return simulate(rig, SECONDS, [Change("x", factor=0.9, at=FAULT)], 1)


def whole(seconds):
    return int(START + seconds)


def iso(seconds):
    return datetime.fromtimestamp(whole(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%S")


def away(step, clock=lambda s: START + s):
    return lambda s: clock(s) + step * (18 <= s < 26)


def is_the_loss(kind, term, value, baseline):
    return (kind, term, round(value / baseline, 2)) == ("coefficient_drift", "x", 0.9)


# The settings, the samples in a message, the stamp, the count, and the share of messages lost.
DEVICES = {
    "0 to 99, split": (source(True, time=None, **COUNTER), 5, whole, lambda k: k % 100, 0),
    "8 bits, with losses": (source(time=None, **COUNTER), 5, whole, lambda k: k % 256, 0.002),
    "seconds, no divisor": (own(), 128, whole, None, 0),
    "seconds, with losses": (source(), 50, whole, None, 0.01),
    "float32": (source(), 100, lambda s: float32(START + 10 + s), None, 0),
    "float32 and seq": (own(), 100, lambda s: float32(START + 10 + s), int, 0.01),
    "float32 uptime": (source(), 100, lambda s: float32(2e6 + s), None, 0),
    "stopped, with a counter": (source(**COUNTER), 100, lambda s: START + min(s, 18), int, 0),
    "noisy, an hour ahead": (source(clock="noisy"), 100, away(3600), None, 0),
    "split and counted, years back": (source(True, **COUNTER), 100, away(-3e8), int, 0),
    "split, 5 s ahead": (source(True), 100, away(5), None, 0),
}


@pytest.mark.parametrize("device", DEVICES)
def test_the_monitor_raises_the_true_alert_and_no_other(record, device):
    settings, size, stamp, count, lose = DEVICES[device]
    split = any(channel.topic for channel in settings.channels.values())
    messages = sent(record, size, stamp, count, split)
    blocks, _ = decode(settings, disturbed(messages, np.random.default_rng(0), lose, reach=0))
    monitor = Monitor("own", RigSettings(baseline=BASELINE))
    events = [event for block in blocks for event in monitor.feed(block)]
    (alert,) = [x for x in events if isinstance(x, AlertEvent) and x.state == "firing"]
    assert is_the_loss(alert.kind, alert.term, alert.value, alert.baseline)
    assert any(isinstance(x, WindowEvent) and x.status == "healthy" for x in events)


def as_rows(payload):
    fields = json.loads(payload)
    rows = list(zip(*(fields[name] for name in NAMES), strict=True))
    return json.dumps({"t0": fields["t0"], "data": rows}).encode()


def streams(record):
    """For each rig: its settings, and its payloads."""

    def payloads(*arguments, **keys):
        return [payload for _, payload in sent(record, *arguments, **keys)]

    columns = {name: {"field": f"data.*.{k}"} for k, name in enumerate(NAMES)}
    return {
        "ahead": (own(), payloads(250, away(3e8))),
        "wrap": (source(time=None, **COUNTER), payloads(5, count=lambda k: k % 256)),
        "seconds": (source(), payloads(100, iso)),
        "nan": (source(), [x[:-1] + b', "humidity": nan}' for x in payloads(250)]),
        "rows": (source(channels=columns), [as_rows(x) for x in payloads(250)]),
        "uptime": (source(), payloads(250, lambda s: round(50_000 + 1000 * s))),
        "stopped": (source(), payloads(250, lambda s: START + min(s, 18))),
    }


@pytest.fixture(scope="module")
def alerts(record, tmp_path_factory):
    """Those that the daemon raised for each rig, fed through Mosquitto."""
    folder, made, tables = tmp_path_factory.mktemp("streams"), streams(record), {}
    for rig, (settings, _) in made.items():
        tables[rig] = settings.model_dump(exclude_defaults=True)
        tables[rig] |= {"baseline": BASELINE, "silence": 600}
        tables[rig]["payload"]["topic"] = f"field/{rig}"
    messages = [(f"field/{rig}", x) for rig, (_, payloads) in made.items() for x in payloads]
    with (
        Mosquitto(folder / "mosquitto") as broker,
        InlineShard(folder, broker, tables) as shard,
        Peer(broker) as peer,
    ):
        peer.publish(messages)
        shard.wait_until_fitted(len(messages))
        return {
            rig: [x for x in shard.events(rig, "alert") if x["state"] != "updated"] for rig in made
        }


@pytest.mark.parametrize("rig", ["ahead", "wrap", "seconds", "nan", "rows"])
def test_the_daemon_raises_the_true_alert_and_no_other(alerts, rig):
    (alert,) = alerts[rig]
    assert is_the_loss(*(alert[key] for key in ("kind", "term", "value", "baseline")))


@pytest.mark.parametrize(
    ("rig", "cause"),
    [("uptime", 'is the unit right? Set `time_unit = "ms"`'), ("stopped", "clock has stopped")],
)
def test_the_daemon_says_why_it_cannot_watch(alerts, rig, cause):
    (alert,) = alerts[rig]
    assert (alert["kind"], cause in alert["message"]) == ("not_watched", True)
