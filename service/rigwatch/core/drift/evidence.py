"""How much each possible change of a coefficient would explain, all on one scale.

The baseline's error on a window is a sum of the columns, plus noise. Every coefficient, present
or absent, is allowed a healthy Gaussian wander, which is integrated out. What remains is a Gram
matrix in units of chi-square, so that freeing a coefficient gains half its z-score squared in
nats. Since wander widens each z-score's denominator, one test asks for size and significance.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rigwatch.core.compiled import compiled
from rigwatch.core.discovery.squares import SPANNED, sweep, times
from rigwatch.core.samples import Array, Indices

# The most that a wander may weigh, in chi-square, before rounding takes over.
HEAVIEST = 1e8


@dataclass(frozen=True, slots=True)
class Evidence:
    """`matrix` has a line for each cause, in units of its `wander`, and the error last."""

    matrix: Array
    wander: Array

    def given(self, free: Collection[int]) -> tuple[Array, Array]:
        """Each cause's size and standard deviation, with the `free` causes fitted beside it."""
        sizes, stds = _estimates(self.matrix, np.array(list(free), np.int64))
        return sizes * self.wander, stds * self.wander

    def along(self, direction: Array, free: Collection[int]) -> float:
        """The size of a cause that moves the coefficients in these proportions."""
        swept = self._swept(free)
        weights = direction[: len(self.wander)] / np.where(self.wander, self.wander, np.inf)
        weights[list(free)] = 0.0
        return float(weights @ swept[:-1, -1] / (weights @ swept[:-1, :-1] @ weights + 1e-300))

    def wandered(self, shared: Array) -> Array:
        """Each coefficient's likeliest wander, if nothing has changed."""
        peculiar = (np.eye(len(shared)) - shared)[: len(self.wander)]
        pull = peculiar[:, : len(self.wander)] @ (self.matrix[:-1, -1] / (self.wander + 1e-300))
        return np.asarray(self.wander**2 * pull @ peculiar)

    def left(self, free: Collection[int]) -> float:
        """The nats that these causes leave unexplained."""
        return max(float(self._swept(free)[-1, -1]), 0.0) / 2

    def scores(self, free: Collection[int]) -> Array:
        """The nats that each cause is worth, beside the `free` ones."""
        sizes, stds = _estimates(self.matrix, np.array(list(free), np.int64))
        scores: Array = (sizes / stds) ** 2 / 2
        return scores

    def simplest(
        self, costs: Array, starts: Collection[frozenset[int]]
    ) -> tuple[frozenset[int], float]:
        """The causes that explain most for their `costs`, and what they cost and leave."""
        return min((self._descend(start, costs) for start in starts), key=lambda each: each[1])

    def _swept(self, free: Collection[int]) -> Array:
        swept = self.matrix.copy()
        for cause in free:
            sweep(swept, cause)
        return swept

    def _descend(self, free: frozenset[int], costs: Array) -> tuple[frozenset[int], float]:
        """Add, drop or swap one cause at a time, for as long as that pays."""

        def price(causes: frozenset[int]) -> float:
            return self.left(causes) + float(costs[list(causes)].sum())

        best = price(free)
        while True:
            fewer = [free - {cause} for cause in free]
            more = [s | {int(np.argmax(self._gains(s, costs)))} for s in (free, *fewer)]
            step = min(fewer + more, key=price)
            if price(step) >= best - 1e-6:
                return free, best
            free, best = step, price(step)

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
def weigh(
    white: Array, noise: Array, error: Array, wander: Array, shared: Array, variance: float
) -> Array:
    """The matrix of `Evidence`, for the first len(wander) columns.

    The combination `noise` is first taken out of every column. It is part of the acceleration, so
    left in, a change of mass would explain it. An absent term wanders only in what it adds to
    the baseline's terms: `shared[i, j]` is how much of column j there is in column i.
    """
    size, image = len(wander), times(white, noise)
    pull, energy, rounding, overlap = times(white, error), 0.0, 0.0, 0.0
    for i in range(len(white)):
        energy += image[i] * noise[i]
        rounding += 1e-13 * white[i, i] * noise[i] ** 2
        overlap += image[i] * error[i]
        variance = max(variance, white[i, i] * wander[i] ** 2 / HEAVIEST if i < size else 1e-300)
    share = 1 / energy if energy > rounding else 0.0
    matrix = np.zeros((size + 1, size + 1))
    for i in range(len(white)):
        pull[i] -= image[i] * overlap * share
        matrix[size, size] += pull[i] * error[i] / variance
    for i in range(size):
        scale = wander[i] / variance
        for j in range(size):
            matrix[i, j] = (white[i, j] - image[i] * image[j] * share) * wander[j] * scale
        matrix[i, size] = matrix[size, i] = pull[i] * scale
    _mix(matrix, shared, wander, -1.0)
    for i in range(size):
        matrix[i, i] += 1.0
        sweep(matrix, i)
    for i in range(size):
        matrix[i, i] += 1.0
    _mix(matrix, shared, wander, 1.0)
    return matrix


@compiled
def _mix(matrix: Array, shared: Array, wander: Array, sign: float) -> None:
    """Add to each cause, or take from it, what it shares with the baseline's terms."""
    for i in range(len(wander)):
        for j in range(len(wander)):
            if shared[i, j] and wander[j]:
                weight = sign * shared[i, j] * wander[i] / wander[j]
                for k in range(len(matrix)):
                    matrix[i, k] += weight * matrix[j, k]
                for k in range(len(matrix)):
                    matrix[k, i] += weight * matrix[k, j]


@compiled
def _estimates(matrix: Array, free: Indices) -> tuple[Array, Array]:
    swept, size = matrix.copy(), len(matrix) - 1
    for cause in free:
        sweep(swept, cause)
    sizes, stds = np.zeros(size), np.full(size, 1e9)
    for i in range(size):
        if swept[i, i] > SPANNED:
            sizes[i], stds[i] = swept[i, size] / swept[i, i], swept[i, i] ** -0.5
    for cause in free:
        sizes[cause], stds[cause] = swept[cause, size], abs(swept[cause, cause]) ** 0.5
    return sizes, stds
