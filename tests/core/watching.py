"""Simulated and measured streams through a monitor, and short ways to read its events."""

from itertools import pairwise

import numpy as np

from rigwatch.core.events import AlertEvent, WindowEvent
from rigwatch.core.monitor import Monitor
from rigwatch.core.samples import Block
from rigwatch.core.settings import RigSettings
from rigwatch.io.simulated import simulated_blocks
from rigwatch_sim import Simulation

BASELINE = 20


def settings_of(**settings):
    return RigSettings(**{"baseline": BASELINE} | settings)


def stream(rig, seconds, faults=(), seed=0, start=0.0):
    return list(simulated_blocks(Simulation(rig, faults, seed), seconds, start))


def fed(monitor, blocks):
    return [event for block in blocks for event in monitor.feed(block)]


def watch(blocks, **settings):
    monitor = Monitor("rig", settings_of(**settings))
    return fed(monitor, blocks) + monitor.flush()


def alerts(events, state="firing"):
    return [each for each in events if isinstance(each, AlertEvent) and each.state == state]


def windows(events, after=-np.inf, until=np.inf):
    return [each for each in events if isinstance(each, WindowEvent) and after < each.time <= until]


def statuses(events, after=-np.inf, until=np.inf):
    return {each.status for each in windows(events, after, until)}


def label(alert):
    """Such as `drift x`, `appeared sgn(v) 1-2` or `fault force`."""
    location = None if alert.location == "0-1" else alert.location
    parts = alert.kind.split("_")[1], alert.parameter or alert.term or alert.channel, location
    return " ".join(filter(None, parts))


def as_json(events):
    return [each.to_json() for each in events]


def whole(blocks):
    """Blocks that follow each other, as one."""
    names = blocks[0].channels
    channels = {name: np.concatenate([each.channels[name] for each in blocks]) for name in names}
    return Block(blocks[0].start, blocks[0].rate, channels)


def recut(block, sizes):
    """The block in pieces of these sizes, over and over."""
    edges = np.cumsum(np.resize(sizes, len(block) // min(sizes) + 1)).tolist()
    edges = [0, *(edge for edge in edges if edge < len(block)), len(block)]
    return [block.cut(*pair) for pair in pairwise(edges)]


def measured(path):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    columns = dict(zip(path.read_text().split("\n", 1)[0].split(","), table.T, strict=True))
    time = columns.pop("time")
    return Block(0.0, round((len(time) - 1) / (time[-1] - time[0]), 2), columns)


def in_turn(*blocks, pause=2.0):
    """The blocks one after another."""
    starts = np.cumsum([0, *(len(each) / each.rate + pause for each in blocks)]).tolist()
    return [Block(at, each.rate, each.channels) for at, each in zip(starts, blocks, strict=False)]


def altered(block, **channels):
    return Block(block.start, block.rate, {**block.channels, **channels})
