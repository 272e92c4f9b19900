"""Recordings with known equations."""

from functools import cache

import numpy as np
import pytest

from rigwatch_sim import rigs, simulate

LINEAR = {"a": 1.0, "v": 20.0, "x": 1e4}
DUFFING = LINEAR | {"x^3": 1e9}
TRUTHS = {
    "LINEAR": LINEAR,
    "DRAG": LINEAR | {"v*|v|": 2.0},
    "DUFFING": DUFFING,
    "COULOMB": LINEAR | {"sgn(v)": 1.0},
}


@cache
def recorded(rig, seconds=4, seed=0):
    """A bundled rig, by name. Tests share the arrays, so they are read-only."""
    recording = simulate(getattr(rigs, rig), seconds, seed=seed)
    for channel in recording.values():
        channel.flags.writeable = False
    return recording


def cut(recording, first=None, stop=None):
    return {name: channel[first:stop] for name, channel in recording.items()}


def without(recording, *names):
    return {name: channel for name, channel in recording.items() if name not in names}


def values(result):
    return {name: term.value for name, term in result.terms.items()}


def near(truth, share=0.02):
    """Exactly these terms, each within a share of its value."""
    return pytest.approx(truth, rel=share, abs=0)


def saved(path, recording):
    table = np.column_stack(list(recording.values()))
    np.savetxt(path, table, "%.12g", ",", header=",".join(recording), comments="")
    return path


def values_in(line, location="0-1"):
    return {name: term["value"] for name, term in line["equations"][location]["terms"].items()}
