"""The numerics load on first use, which holds up every rig of a shard for seconds."""

import importlib

import numpy as np

from rigwatch.core.monitor import Monitor
from rigwatch.core.samples import Block
from rigwatch.core.settings import RigSettings


def warm_up() -> None:
    """Fit a few windows of a synthetic oscillator, so that no real rig waits for the loading."""
    importlib.import_module("river.drift")
    rate, random = 256.0, np.random.default_rng(0)
    speeds = 2 * np.pi * random.uniform(2, 20, (12, 1))
    phases = speeds * np.arange(12 * rate) / rate
    x, v = np.sin(phases).sum(axis=0), (speeds * np.cos(phases)).sum(axis=0)
    force = 4000 * x + 10 * v - (speeds**2 * np.sin(phases)).sum(axis=0)
    channels = {
        name: each + random.normal(0, 0.001 * each.std(), len(each))
        for name, each in {"displacement": x, "velocity": v, "force": force}.items()
    }
    Monitor("", RigSettings(baseline=8)).feed(Block(0.0, rate, channels))
