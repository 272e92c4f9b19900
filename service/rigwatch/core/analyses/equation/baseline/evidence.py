"""The evidence for a change of each coefficient, in one window.

The healthy equation's whitened residual is modelled as r = X·(δ + u) + e. Here δ is the change that
is sought, u ~ N(0, P) is the variation of a healthy rig (P comes from each `prior_std`), and e ~
N(0, σ²I) is noise. Integrating u out gives r ~ N(X·δ, C), with C = σ²I + X·P·Xᵀ. For one
coefficient, with column x,

    δ̂ = xᵀC⁻¹r / xᵀC⁻¹x,    std = (xᵀC⁻¹x)^−½,    z = δ̂ / std,

and freeing it raises the log likelihood by z²/2 nats. Since std² is at least about the prior
variance, however many rows there are, one z-test asks for both significance and size.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rigwatch.core.analyses.equation.selection.squares import (
    SPANNED,
    as_indices,
    sweep,
    sweep_all_but_last,
    times,
)
from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array, Indices

# The largest ratio of a prior variance to the noise that rounding allows.
MAX_CHI_SQUARE = 1e8


class ChangeEvidence(NamedTuple):
    """The generalised least squares problem of one window: `matrix` is [X r]ᵀ C⁻¹ [X r].

    Each column of X is scaled by its `prior_std`.
    """

    matrix: Array
    prior_std: Array

    def given(self, free: Collection[int]) -> tuple[Array, Array]:
        """Each change δ̂ and its std, with the `free` coefficients fitted beside it."""
        sizes, stds = _estimates(self.matrix, as_indices(*free))
        return sizes * self.prior_std, stds * self.prior_std

    def z_scores(self, free: Collection[int]) -> tuple[Array, float]:
        """δ̂ / std of the other coefficients, with 0 for the `free` ones; and the `largest`."""
        return _z_scores(self.matrix, self.prior_std, as_indices(*free))

    def size_in_direction(self, direction: Array, free: Collection[int]) -> float:
        """The size of a change that moves the coefficients in these proportions."""
        swept = self._swept(free)
        weights = direction[: len(self.prior_std)] / np.where(
            self.prior_std, self.prior_std, np.inf
        )
        weights[list(free)] = 0.0
        return float(weights @ swept[:-1, -1] / (weights @ swept[:-1, :-1] @ weights + 1e-300))

    def posterior_deviations(self, projections: Array) -> Array:
        """The posterior mean of u, the healthy variation, given δ = 0."""
        orthogonal = (np.eye(len(projections)) - projections)[: len(self.prior_std)]
        gradient = orthogonal[:, : len(self.prior_std)] @ (
            self.matrix[:-1, -1] / (self.prior_std + 1e-300)
        )
        return np.asarray(self.prior_std**2 * gradient @ orthogonal)

    def residual_nats(self, free: Collection[int]) -> float:
        """χ²/2 of the residual that is left once these coefficients are fitted, in nats."""
        return max(float(self._swept(free)[-1, -1]), 0.0) / 2

    def scores(self, free: Collection[int]) -> Array:
        """z²/2 for each coefficient, with the `free` ones fitted beside it."""
        sizes, stds = _estimates(self.matrix, as_indices(*free))
        scores: Array = (sizes / stds) ** 2 / 2
        return scores

    def simplest(
        self, costs: Array, starts: Collection[frozenset[int]]
    ) -> tuple[frozenset[int], float]:
        """The set of changes that minimises χ²/2 + the sum of their `costs`, and that minimum."""
        return min((self._stepwise(start, costs) for start in starts), key=lambda each: each[1])

    def _swept(self, free: Collection[int]) -> Array:
        swept = self.matrix.copy()
        for column in free:
            sweep(swept, column)
        return swept

    def _stepwise(self, free: frozenset[int], costs: Array) -> tuple[frozenset[int], float]:
        """Stepwise search: add, drop or swap one change at a time, while the total falls."""

        def total_cost(changes: frozenset[int]) -> float:
            return self.residual_nats(changes) + float(costs[list(changes)].sum())

        best = total_cost(free)
        while True:
            fewer = [free - {column} for column in free]
            more = [s | {int(np.argmax(self._gains(s, costs)))} for s in (free, *fewer)]
            step = min(fewer + more, key=total_cost)
            if total_cost(step) >= best - 1e-6:
                return free, best
            free, best = step, total_cost(step)

    def _gains(self, free: frozenset[int], costs: Array) -> Array:
        gains = self.scores(free) - costs
        gains[list(free)] = -np.inf
        return gains


@compiled
def largest(scores: Array) -> float:
    """The largest size among these z-scores; infinite if one is not a number."""
    most = 0.0
    for score in scores:
        most = np.inf if np.isnan(score) else max(most, abs(score))
    return most


@compiled
def evidence_matrix(
    white: Array, noise: Array, error: Array, prior_std: Array, projections: Array, variance: float
) -> Array:
    """`ChangeEvidence.matrix`, for the first len(prior_std) columns. `error` weights a row to r.

    The combination `noise` is first projected out of every column. It is part of the acceleration,
    so if it were left in, a change of mass would explain it. An absent term varies only in its part
    that is orthogonal to the baseline's terms: `projections[i, j]` is the coefficient of column j
    in a regression of column i.
    """
    # `with_noise` and `with_error` are each column's products with those two combinations.
    size, with_noise = len(prior_std), times(white, noise)
    with_error, energy, rounding, noise_with_error = times(white, error), 0.0, 0.0, 0.0
    for i in range(len(white)):
        energy += with_noise[i] * noise[i]
        rounding += 1e-13 * white[i, i] * noise[i] ** 2
        noise_with_error += with_noise[i] * error[i]
        variance = max(
            variance, white[i, i] * prior_std[i] ** 2 / MAX_CHI_SQUARE if i < size else 1e-300
        )
    share = 1 / energy if energy > rounding else 0.0
    matrix = np.zeros((size + 1, size + 1))
    for i in range(len(white)):
        with_error[i] -= with_noise[i] * noise_with_error * share
        matrix[size, size] += with_error[i] * error[i] / variance
    for i in range(size):
        scale = prior_std[i] / variance
        for j in range(size):
            matrix[i, j] = (
                (white[i, j] - with_noise[i] * with_noise[j] * share) * prior_std[j] * scale
            )
        matrix[i, size] = matrix[size, i] = with_error[i] * scale
    _add_projections(matrix, projections, prior_std, -1.0)
    sweep_all_but_last(matrix, 1.0)
    for i in range(size):
        matrix[i, i] += 1.0
    _add_projections(matrix, projections, prior_std, 1.0)
    return matrix


@compiled
def _add_projections(matrix: Array, projections: Array, prior_std: Array, sign: float) -> None:
    """Add to each column, or take from it, its projection on the baseline's terms."""
    size, line = len(prior_std), np.empty(len(matrix))
    for i in range(size):
        is_projected = False
        for j in range(size):
            if projections[i, j] and prior_std[j]:
                for k in range(0 if is_projected else len(line)):
                    line[k] = matrix[i, k]
                weight, is_projected = sign * projections[i, j] * prior_std[i] / prior_std[j], True
                own = line[i] + weight * (2 * line[j] + weight * matrix[j, j])
                for k in range(len(line)):
                    line[k] += weight * matrix[j, k]
                line[i] = own
        for k in range(len(line) if is_projected else 0):
            matrix[i, k] = matrix[k, i] = line[k]


@compiled
def _estimates(matrix: Array, free: Indices) -> tuple[Array, Array]:
    swept, size = matrix.copy(), len(matrix) - 1
    for column in free:
        sweep(swept, column)
    sizes, stds = np.zeros(size), np.full(size, 1e9)
    for i in range(size):
        if swept[i, i] > SPANNED:
            sizes[i], stds[i] = swept[i, size] / swept[i, i], swept[i, i] ** -0.5
    for column in free:
        sizes[column], stds[column] = swept[column, size], abs(swept[column, column]) ** 0.5
    return sizes, stds


@compiled
def _z_scores(matrix: Array, prior_std: Array, free: Indices) -> tuple[Array, float]:
    scores, stds = _estimates(matrix, free)
    for i in range(len(scores)):
        scores[i] = scores[i] * prior_std[i] / (stds[i] * prior_std[i] + 1e-300)
    for column in free:
        scores[column] = 0.0
    return scores, largest(scores)
