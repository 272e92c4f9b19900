"""A simulated device whose stamps and counts are any functions of time, and its settings."""

import json

import numpy as np

from rigwatch.core.wire import SourceSettings
from tests.wire.devices import START

RATE = 500
NAMES = ("displacement", "force")


def source(split=False, channels=None, **payload):
    """Mapped JSON on the topic `t`, or with a topic for each channel."""
    tables = {name: {"topic": name} if split else {} for name in NAMES}
    for name, keys in (channels or {}).items():
        tables[name] = tables.get(name, {}) | keys
    layout = {"format": "json", "topic": "t", "time": "t0"} | payload
    return SourceSettings.model_validate({"rate": RATE, "payload": layout, "channels": tables})


def own(**payload):
    return SourceSettings.model_validate({"payload": {"topic": "t"} | payload})


def numbered(seconds):
    return dict.fromkeys(NAMES, np.arange(round(seconds * RATE), dtype=float))


def sent(record, size, stamp=lambda s: START + s, count=None, split=False):
    """Messages that `source` and `own` both read. `stamp` takes the seconds since the first
    sample, and `count` the message's number."""
    messages = []
    for k in range(len(record["force"]) // size):
        head = {"t0": stamp(k * size / RATE), "rate": RATE} | ({"seq": count(k)} if count else {})
        values = {name: record[name][k * size : (k + 1) * size].tolist() for name in NAMES}
        parts = {name: {name: values[name]} for name in NAMES} if split else {"t": values}
        messages += [(topic, json.dumps(head | part).encode()) for topic, part in parts.items()]
    return messages


def float32(seconds):
    return float(np.float32(seconds))


def accounted(blocks, decoder):
    """Samples of one stream that were passed on, or counted as dropped."""
    return sum(map(len, blocks)) + sum(decoder.dropped.values())


def joined(blocks):
    """Of a numbered record, on however many clocks: the indices passed on whole, and the gaps.

    Fails if channels are skewed, or if a block follows on from one that was not its neighbour.
    """
    whole, seams, before = [], 0, None
    for block in blocks:
        force = block.channels["force"]
        index = force + 0 * block.channels["displacement"]
        assert not (np.abs(block.channels["displacement"] - force) > 1e-6).any(), "skewed"
        follows = before is not None and abs(block.start - before[0]) * RATE < 0.5
        steps = np.diff(np.r_[before[1] if follows else np.nan, index])
        assert not (np.abs(steps - 1) > 1e-6).any(), "joined wrongly"
        seams += np.count_nonzero(np.isnan(steps) & ~np.isnan(index))
        whole.append(index[~np.isnan(index)].round())
        before = block.end, index[-1]
    return np.concatenate(whole), seams - 1
