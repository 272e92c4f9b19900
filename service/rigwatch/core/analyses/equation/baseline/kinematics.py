"""The kinematic residuals, dx/dt − v and dv/dt − a: whether the motion channels agree."""

from functools import lru_cache

import numpy as np

from rigwatch.core.analyses.equation.baseline.evidence import largest
from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array, Indices


def kinematic_fit(link: Link, gram: Gram) -> Array:
    """Regress each kinematic residual on the measured signal and 1.

    Shape (2, 4): the slope and the mean for velocity, and the same for acceleration; then their
    standard deviations.
    """
    return _regress(gram.plain, gram.rows, kinematic_columns(link))


@lru_cache(maxsize=256)
def kinematic_columns(link: Link) -> Indices:
    """Each residual's place among the four values, its column, and that of the measured signal."""
    velocity = [(0, link.kinematic_residuals[0], link.index["v"])] if "v" in link.index else []
    return np.array([*velocity, (2, link.kinematic_residuals[1], link.inertia)], np.int64)


@compiled
def _regress(plain: Array, rows: float, columns: Indices) -> Array:
    out = np.zeros((2, 4))
    for i in range(len(columns)):
        at, kinematic, signal = columns[i, 0], columns[i, 1], columns[i, 2]
        if plain[kinematic, kinematic]:
            mean, centre = plain[kinematic, -1] / rows, plain[signal, -1] / rows
            energy = max(plain[signal, signal] - centre**2 * rows, 1e-300)
            share = (plain[kinematic, signal] - mean * centre * rows) / energy
            rest = max(plain[kinematic, kinematic] - mean**2 * rows - share**2 * energy, 0.0)
            std = np.sqrt(rest) / rows
            out[0, at], out[0, at + 1] = share, mean
            out[1, at], out[1, at + 1] = std * np.sqrt(rows / energy), std
    return out


@compiled
def scores_against(
    plain: Array, rows: float, columns: Indices, usual: Array
) -> tuple[Array, float]:
    """Z-scores of a window's `kinematic_fit` against the `usual` one, and the largest."""
    now, scores = _regress(plain, rows, columns), np.zeros(4)
    for i in range(len(scores)):
        score = (now[0, i] - usual[0, i]) / (np.hypot(now[1, i], usual[1, i]) + 1e-300)
        scores[i] = min(max(score, -1e6), 1e6)
    return scores, largest(scores)
