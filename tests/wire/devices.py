"""Simulated devices that send a record in each payload shape, with the manual's settings."""

import json
import struct
import tomllib
from datetime import UTC, datetime

import numpy as np

from rigwatch.core.samples import Block
from rigwatch.core.wire import Decoder, SourceSettings, encode
from tests.manual.page import Page

START = 1_767_607_200
RATE = 2048
MANUAL = Page("docs/payloads.md")
EXAMPLES = {next(iter(tomllib.loads(text)["rigs"])): text for text in MANUAL.blocks("toml")}


def example(name, **payload):
    """The manual's settings for the rig `name`, with any changes to its payload table."""
    table = tomllib.loads(EXAMPLES[name])["rigs"][name] if name != "own" else {}
    return SourceSettings.model_validate(table | {"payload": table.get("payload", {}) | payload})


def blocks_of(record, size):
    whole = Block(START, RATE, record)
    return [(k, whole.cut(k, k + size)) for k in range(0, len(whole) - size + 1, size)]


def _json(**fields):
    return json.dumps(fields, default=np.ndarray.tolist).encode()


def exact():
    return 0.0


def own(record, size=256, jitter=exact, seq=True):
    for k, block in blocks_of(record, size):
        stamped = Block(block.start + jitter(), RATE, block.channels)
        yield "rigwatch/own/samples", encode(stamped, k // size if seq else None)


def iso(record, size=256, jitter=exact):
    sensors = {"a1": ("acceleration", 9.80665), "d1": ("displacement", 1), "f1": ("force", 1)}
    for _, block in blocks_of(record, size):
        for sensor, (channel, unit) in sensors.items():
            moment = datetime.fromtimestamp(block.start + jitter(), UTC)
            stamp = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            value = block.channels[channel] / unit
            fields = _json(dateTime=stamp, sensorId=sensor, samplingInterval=1 / RATE, value=value)
            yield "plant/sensors", fields


def nested(record, size=256, jitter=exact):
    for _, block in blocks_of(record, size):
        traces = {"x": block.channels["displacement"], "f": block.channels["force"]}
        sent = block.end - 1 / RATE + jitter()
        yield "nodes/traces", _json(device_id="n1", sr=RATE, device_t=sent, traces=traces)


def counted(record, size=256):
    for k, block in blocks_of(record, size):
        for topic, channel in (("daq/ch0", "displacement"), ("daq/ch1", "force")):
            yield topic, _json(idx=k // size, data=block.channels[channel], **{"sample-rate": RATE})


def packed(record, size=256, jitter=exact):
    for k, block in blocks_of(record, size):
        for topic, channel in (("logger/1/data", "displacement"), ("logger/2/data", "force")):
            stamp = divmod(START * 10**9 + round((k / RATE + jitter()) * 1e9), 10**9)
            header = struct.pack("<HHQQQ", 28, 2, *stamp, k)
            yield topic, header + block.channels[channel].astype("<f4").tobytes()


def single(record):
    for k, (x, f) in enumerate(zip(record["displacement"], record["force"], strict=True)):
        yield "plc/sample", _json(ts=START * 1000 + k * 1000 // RATE, x=str(x), f=f)


def telegraf(record, size=256):
    for k, block in blocks_of(record, size):
        rows = zip(block.channels["displacement"], block.channels["force"], strict=True)
        lines = (
            f"rig,id=a x={x},f={f} {START * 10**9 + index * 10**9 // RATE}\n"
            for index, (x, f) in enumerate(rows, k)
        )
        yield "telegraf/out", "".join(lines).encode()


def fastest(record, size=256):
    for _, block in blocks_of(record, size):
        rows = np.column_stack([block.channels[x] for x in ("displacement", "velocity", "force")])
        yield "logger/all", struct.pack("<d", block.start) + rows.astype("<f4").tobytes()


SHAPES = {shape.__name__: shape for shape in (iso, nested, counted, packed, single, telegraf)}


def numbered(samples):
    """A record whose every value is its own index, so that any misplaced sample shows."""
    index = np.arange(samples, dtype=float)
    return {"displacement": index, "force": index, "acceleration": index}


def decode(source, messages, rig="own"):
    decoder = Decoder(rig, source)
    blocks = [x for topic, payload in messages for x in decoder.feed(topic, payload, START)]
    return blocks + decoder.flush(), decoder


def on_grid(blocks):
    """The channels on one grid, as the monitor lays them: NaN in holes and where blocks differ."""
    start, rate = min(block.start for block in blocks), blocks[0].rate
    length = round((max(block.end for block in blocks) - start) * rate) + 1
    grid = {name: np.full(length, np.nan) for block in blocks for name in block.channels}
    taken = np.zeros(length, bool)
    for block in blocks:
        assert block.rate == rate
        first = round((block.start - blocks[0].start) * rate) + round(
            (blocks[0].start - start) * rate
        )
        place = slice(first, first + len(block))
        for name, values in block.channels.items():
            agrees = ~taken[place] | (grid[name][place] == values)
            grid[name][place] = np.where(agrees, values, np.nan)
        taken[place] = True
    return grid


def usable(blocks):
    """Of a numbered record: the indices that have every channel, and the gaps between them.

    Fails if channels are skewed, or if samples that were not neighbours were made so.
    """
    grid = on_grid(blocks)
    index = grid["force"] + 0 * sum(grid.values())
    for values in grid.values():
        assert not (np.abs(values - index) > 1e-6).any(), "channels are skewed"
    assert not (np.abs(np.diff(index) - 1) > 1e-6).any(), "a loss was papered over"
    known = ~np.isnan(index)
    return index[known].round(), int(np.count_nonzero(np.diff(np.flatnonzero(known)) > 1))


def disturbed(messages, rng, lose=0.0, repeat=0.05, reach=4):
    """`messages` with some lost, some repeated, and each moved by up to `reach` places."""
    kept = [message for message in messages if rng.random() >= lose]
    order = [(k + rng.uniform(0, reach), message) for k, message in enumerate(kept)]
    order += [(k + rng.uniform(0, 20), m) for k, m in enumerate(kept) if rng.random() < repeat]
    return [message for _, message in sorted(order)]
