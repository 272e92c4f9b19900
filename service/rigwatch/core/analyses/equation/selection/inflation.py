"""Each coefficient's true sampling variance, over the one that white noise would give it.

It is a sandwich estimate. Noise grows with amplitude on a nonlinear rig, and drift and misfit stay
correlated for longer than whitening reaches, so the scores are summed in blocks before they are
squared.
"""

from collections.abc import Sequence

import numpy as np

from rigwatch.core.analyses.equation.design.whitening import ORDER, whiten
from rigwatch.core.analyses.equation.selection.fit import regression
from rigwatch.core.analyses.equation.selection.regression import LinkRegression
from rigwatch.core.samples import Array

# Of simulated noise. A variance from this many is less than half the true one in 5% of cases.
DRAWS = 16


def inflation_of(problem: LinkRegression, columns: Sequence[int]) -> Array:
    """For each column, as if it were added to an equation of these `columns`."""
    link, gram, white = problem.link, problem.gram, problem.gram.white
    target, partner = regression(link, problem.calibration.misfit)
    mass = [] if partner is None else [partner]
    chosen = link.regressors_among(columns) + mass
    among, norms = np.ix_(chosen, chosen), np.sqrt(white.diagonal()) + 1e-150
    scales = np.outer(norms[chosen], norms[chosen])
    inverse = np.linalg.pinv(white[among] / scales) / scales
    # Each line holds the part of a column that is orthogonal to the chosen others.
    orthogonal = np.eye(link.width)
    orthogonal[:, chosen] -= white[:, chosen] @ inverse
    weights = target @ orthogonal
    orthogonal[chosen] = 0.0
    orthogonal[among] = inverse
    energy = np.vecdot(orthogonal @ white, orthogonal)
    # A column that the chosen ones span has nothing of its own to scatter.
    own, fitted = energy > 1e-12 * (np.abs(orthogonal) @ norms) ** 2, [*link.regressors, *mass]
    scale = np.zeros(link.width)
    scale[fitted] = np.where(own, 1 / np.sqrt(np.abs(energy) + 1e-300), 0.0)[fitted]
    orthogonal *= scale[:, None]
    slopes = orthogonal @ white @ weights

    squares, blocks = np.zeros(link.width), 0
    for record, pieces, taps in zip(problem.records, problem.rows, problem.whitening, strict=True):
        count = sum(piece.shape[1] for piece in pieces)
        is_slow = problem.calibration.misfit or record.model.integrates
        length = max(1, count // 24) if is_slow else min(ORDER, max(1, count // 100))
        for piece in pieces:
            rows = whiten(piece, taps)
            parts = orthogonal @ rows
            scores = parts * -slopes[:, None]
            scores += weights @ rows
            scores *= parts
            sums = np.add.reduceat(scores, np.arange(0, scores.shape[1], length), axis=1)
            squares += np.vecdot(sums, sums)
            blocks += sums.shape[1]
    variance = (gram.noise(weights) - slopes**2 / gram.rows).clip(1e-300)
    inflation: Array = squares / variance * blocks / max(blocks - len(chosen), 1)
    return inflation.clip(1.0, 1e3)


def simulated_errors(problem: LinkRegression, weights: Array) -> Array:
    """Draws of what the sensors' noise adds to `problem.series(weights)`. Shape (draw, row)."""
    link, at = problem.link, problem.calibration.parameters
    pairs = list(zip(problem.records, problem.rows, strict=True))
    return np.array(
        [
            problem.series(
                weights, [x.redrawn(seed).noise_rows(link, at, rows) for x, rows in pairs]
            )
            for seed in range(DRAWS)
        ]
    )


def inflation_along(direction: Array, errors: Array, variance: float) -> float:
    """The variance of `simulated_errors` along a direction u, over that of white noise:
    mean((u·e)²) / (|u|² σ²), where σ² is the residual's `variance`, or theirs if that is more.

    The sandwich cannot give this for a term that acts at one or two peaks, since the term absorbs
    the very residuals that would show how noisy those peaks are.
    """
    usable = errors[:, direction != 0]
    white = direction @ direction * max(variance, np.vdot(usable, usable) / max(usable.size, 1))
    return float(np.mean((errors @ direction) ** 2) / (white + 1e-300))
