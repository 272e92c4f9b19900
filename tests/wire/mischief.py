"""Random settings and misbehaving devices, and what a decoder owes them whatever they send."""

import json
import math
import random
import struct
from datetime import UTC, datetime

import numpy as np

from rigwatch.core.samples import is_channel
from rigwatch.core.wire import Decoder, Rejected, SourceSettings
from rigwatch.core.wire.limits import MAX_RATE, MIN_RATE
from tests.wire.devices import START

RATES = (0.001, 1, 31.25, 500, 1000, 1000, 1001, 2048, 200_000)
STEPS = (1e-4, 0.01, 0.3, 2, 7, 400, 86_400, 1e9)
ODD = (
    *(None, True, "", " ", "x", "nan", "-inf", "1e999", "12", "١٢", "²", "\ud800", "9" * 5000),
    *(0, -1, 0.5, 1e-320, 1.7e308, -1.7e308, 2**63, 2**64 - 1, 2**64, 10**400, math.nan),
    *([], {}, [[]], [None], [1, "2", None], [True], {"0": 1}),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59Z", "2026-02-30T10:00", "10:00"),
)
SPLINTERS = (b'"', b"\\", b"[", b"]", b"{", b"}", b",", b"=", b" ", b"\n", b"-", b"e9", b"\xff")


def random_source(rng):
    form = rng.choice(["rigwatch", "json", "json", "binary", "line"])
    payload = {"format": form, "topic": "t", "wait": rng.choice([0.01, 1, 5, 600])}
    payload["clock"] = rng.choice(["auto", "auto", "exact", "noisy"])
    if form != "rigwatch":
        payload["stamp"] = rng.choice(["first", "last"])
        if counts := rng.choice([None, None, None, "messages", "samples", "samples_sent"]):
            payload |= {"counter": "seq", "counts": counts}
        else:
            payload["together"] = rng.random() < 0.3
        if form != "line" and (not counts or rng.random() < 0.6):
            payload["time"] = "t0"
        payload |= rng.choice([{}, {"rate": "rate"}, {"interval": "dt"}])
    if form == "binary":
        payload["header"] = ["f64 t0", "u64 seq", "f64 rate", "f64 dt"]
    channels = {}
    for name in ("force", "displacement", "velocity", "temperature")[: rng.randint(1, 4)]:
        channels[name] = rng.choice(
            [{}, {}, {"delay": rng.choice([-10, -0.0013, 0.002, 3])}, {"scale": 1e3, "offset": 2}]
        )
        if form == "binary" or (form != "rigwatch" and rng.random() < 0.5):
            channels[name] |= {"topic": name, "rate": rng.choice([None, None, *RATES])}
    table = {"rate": rng.choice(RATES), "payload": payload, "channels": channels}
    return SourceSettings.model_validate(table)


def random_messages(rng, source, count):
    """Mostly sound messages, from a device whose clock, counter, rate and bytes all go wrong."""
    trouble, jitter = rng.choice([0.003, 0.03, 0.3]), rng.choice([0, 0, 0.001, 0.4, 5])
    tick, modulus = rng.choice([0, 0, 0, 1, 128]), rng.choice([2**64, 2**64, 16, 100, 256])
    size, sent, devices = rng.choice([1, 1, 3, 20, 100]), [], {}
    for name, channel in source.channels.items():
        fresh = {"t0": START, "seq": 0, "rate": channel.rate or source.rate, "size": size}
        devices.setdefault(channel.topic or "t", fresh | {"names": []})["names"].append(name)

    def happens():
        return rng.random() < trouble

    while len(sent) < count:
        for topic, device in devices.items():
            if happens():
                _upset(rng, device)
            size, rate = device["size"], device["rate"]
            fields = {"t0": device["t0"] + rng.random() * jitter * size / rate, "dt": 1 / rate}
            fields |= {"seq": device["seq"] % modulus, "rate": rate}
            fields["t0"] -= fields["t0"] % tick if tick else 0
            fields |= {name: [rng.randrange(3) for _ in range(size)] for name in device["names"]}
            device["t0"] += size / rate
            device["seq"] += 1 if source.payload.counts in (None, "messages") else size
            payload = _written(rng, source.payload.format, fields, device["names"], happens())
            if not happens():
                message = (topic, _damaged(rng, payload) if happens() else payload)
                sent.insert(len(sent) - happens() * rng.randrange(9), message)
            if sent and happens():
                sent.append(rng.choice(sent[-rng.choice([1, 10, 1000]) :]))
    return sent


def _upset(rng, device):
    match rng.randrange(4):
        case 0:
            device["t0"] += rng.choice([-1, 1]) * rng.choice(STEPS)
        case 1:
            device["seq"] = rng.choice([0, 0, 5, 10**6, 2**63, device["seq"] + 300])
        case 2:
            device["rate"] = rng.choice(RATES)
        case 3:
            device["size"] = rng.choice([1, 2, 50, 700])


def _written(rng, form, fields, names, is_odd):
    if form == "binary":
        values = np.array(fields[names[0]], "<f4")
        if is_odd:
            values[0] = rng.choice([math.nan, math.inf, 3e38])
            fields[rng.choice(["t0", "rate", "dt"])] = rng.choice([math.nan, math.inf, 0, 1e-320])
        head = (fields[key] for key in ("t0", "seq", "rate", "dt"))
        return struct.pack("<dQdd", *head) + values.tobytes()
    start, rate, size = fields["t0"], fields["rate"], len(fields[names[0]])
    odd = {rng.choice(list(fields)): rng.choice(ODD)} if is_odd else {}
    if form == "line":
        lines = []
        for k in range(min(size, 5)):
            row = fields | {name: fields[name][k] for name in names} | odd
            text = ",".join(f"{key}={json.dumps(value)}" for key, value in row.items())
            lines.append(f"rig,id=a {text} {round((start + k / rate) * 1e9)}")
        return "\n".join(lines).encode()
    if form == "json" and 0 < start < 9e9 and rng.random() < 0.1:
        fields["t0"] = datetime.fromtimestamp(start, UTC).isoformat()
    if is_odd and rng.random() < 0.3:
        fields[names[0]][0], odd = rng.choice(ODD), {}
    return json.dumps(fields | odd).encode()


def _damaged(rng, payload):
    at, span = rng.randrange(len(payload) + 1), rng.choice([0, 1, 1, 8, len(payload)])
    splice = rng.choice([b"", rng.randbytes(span), rng.choice(SPLINTERS) * rng.choice([1, 40])])
    return payload[:at] + splice + payload[at + span :]


def torment(seed, count=150):
    """Check one random decoder against `count` messages.

    Yields for each "used" if it gave blocks, "held" if not, or why it was refused.
    """
    rng = random.Random(seed)
    source = random_source(rng)
    steady, restarted = Decoder("rig", source), Decoder("rig", source)
    for topic, payload in random_messages(rng, source, count):
        if rng.random() < 0.05:
            restarted = Decoder.restore("rig", source, restarted.snapshot())
        if rng.random() < 0.01:
            _check(steady.flush(), restarted.flush())
        try:
            blocks = steady.feed(topic, payload, START)
        except Rejected as refusal:
            # The twin never sees this message, so the two stay equal only if it left no trace.
            assert len(str(refusal).encode()) < 1000
            yield refusal.reason
        else:
            _check(blocks, restarted.feed(topic, payload, START))
            yield "used" if blocks else "held"
    _check(steady.flush(), restarted.flush())
    assert steady.snapshot() == restarted.snapshot()


def _check(blocks, twins):
    for block, twin in zip(blocks, twins, strict=True):
        assert len(block) and math.isfinite(block.start) and MIN_RATE <= block.rate <= MAX_RATE
        assert (block.start, block.rate) == (twin.start, twin.rate)
        for name, values in block.channels.items():
            assert is_channel(name) and (values.dtype, values.shape) == (float, (len(block),))
            assert not np.isinf(values).any()
            assert values.tobytes() == twin.channels[name].tobytes()
