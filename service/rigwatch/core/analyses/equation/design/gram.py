"""Gram statistics: all that discovery and diagnosis need to know of some rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array
from rigwatch.core.simd import (
    LANES,
    aligned_empty,
    broadcast,
    lane_sum,
    load,
    load_first,
    multiply_add,
    store,
)

# What stands for a count of 0, so that a mean over no rows is 0.
NO_ROWS = 1e-9


@dataclass(slots=True)
class Gram:
    """The products of every pair of columns, summed over `rows` rows.

    `white` is of the whitened rows, and weighs evidence. `plain` is of the rows as they came,
    and measures sizes; its last column is 1 in each usable row.
    """

    white: Array
    plain: Array
    rows: float

    @classmethod
    def of(cls, white: Array, plain: Array) -> "Gram":
        """From the same rows, whitened and not, each of shape (column, row)."""
        products = plain @ plain.T
        return cls(white @ white.T, products, products.item(-1, -1) or NO_ROWS)

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(self.white + other.white, self.plain + other.plain, self.rows + other.rows)

    def rearranged(self, old: Link, new: Link) -> "Gram":
        """The same for a link with other candidates. Those that are new have columns of 0."""
        return Gram(new.rearranged(old, self.white), new.rearranged(old, self.plain), self.rows)

    def scaled(self, weight: float) -> "Gram":
        return Gram(self.white * weight, self.plain * weight, self.rows * weight)

    def without(self, column: int, weights: Array) -> "Gram":
        """The statistics once a weighted sum of the columns has been taken from one of them."""
        change = np.eye(len(weights))
        change[column] -= weights
        return Gram(change @ self.white @ change.T, change @ self.plain @ change.T, self.rows)

    def noise(self, weights: Array) -> float:
        """The whitened mean square of a weighted sum of the columns."""
        return square(self.white, weights) / self.rows

    def power(self, weights: Array) -> float:
        """The plain mean square of a weighted sum of the columns."""
        return square(self.plain, weights) / self.rows

    def variance(self, weights: Array) -> float:
        """The same about its mean."""
        return variance_of(self.plain, self.rows, weights)

    def spread(self, column: int) -> float:
        """The standard deviation of one column."""
        return spread_of(self.plain, self.rows, column)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(_traces(self.white, self.plain))

    @property
    def rms(self) -> Array:
        """The plain root mean square of each column."""
        rms: Array = np.sqrt(self.plain.diagonal() / self.rows)
        return rms


@compiled
def add_products(sums: Array, at: int, white: Array, plain: Array, count: int) -> None:
    """Add `Gram.white` and then `Gram.plain` of the last `count` rows, flat, from sums[at] on."""
    _add_products(sums[at:], np.ascontiguousarray(white), count)
    _add_products(sums[at + len(white) ** 2 :], np.ascontiguousarray(plain), count)


@compiled
def _add_products(sums: Array, columns: Array, count: int) -> None:
    """Add C·Cᵀ of the last `count` rows. Four columns by two at a time spares most of the loads."""
    width, rows = columns.shape
    height, length = (width + 3) // 4 * 4, (max(count, 0) + LANES - 1) // LANES * LANES
    padded = aligned_empty(height * length)
    for i in range(height):
        for k in range(0, length, LANES):
            values = load_first(columns, (i + 1) * rows - count + k, count - k if i < width else 0)
            store(padded, i * length + k, values)
    lower = np.empty((height, height))
    for i in range(0, width, 4):
        for j in range(0, min(i + 4, width), 2):
            ap = bp = cp = dp = aq = bq = cq = dq = broadcast(0.0)
            for k in range(0, length, LANES):
                p, q = load(padded, j * length + k), load(padded, (j + 1) * length + k)
                a, b = load(padded, i * length + k), load(padded, (i + 1) * length + k)
                c, d = load(padded, (i + 2) * length + k), load(padded, (i + 3) * length + k)
                ap, aq = multiply_add(a, p, ap), multiply_add(a, q, aq)
                bp, bq = multiply_add(b, p, bp), multiply_add(b, q, bq)
                cp, cq = multiply_add(c, p, cp), multiply_add(c, q, cq)
                dp, dq = multiply_add(d, p, dp), multiply_add(d, q, dq)
            lower[i, j], lower[i, j + 1] = lane_sum(ap), lane_sum(aq)
            lower[i + 1, j], lower[i + 1, j + 1] = lane_sum(bp), lane_sum(bq)
            lower[i + 2, j], lower[i + 2, j + 1] = lane_sum(cp), lane_sum(cq)
            lower[i + 3, j], lower[i + 3, j + 1] = lane_sum(dp), lane_sum(dq)
    for i in range(width):
        for j in range(width):
            sums[np.uint64(i * width + j)] += lower[np.uint64(max(i, j)), np.uint64(min(i, j))]


@compiled
def _traces(white: Array, plain: Array) -> float:
    total = 0.0
    for i in range(len(white)):
        total += white[i, i] + plain[i, i]
    return total


@compiled
def square(gram: Array, weights: Array) -> float:
    """The quadratic form, never less than its own rounding error."""
    form, rounding = 0.0, 1e-290
    for i in range(len(weights)):
        if weights[i]:
            rounding += 1e-13 * gram[i, i] * weights[i] ** 2
            for j in range(len(weights)):
                form += weights[i] * gram[i, j] * weights[j]
    return rounding if form < rounding else form


@compiled
def spread_of(plain: Array, rows: float, column: int) -> float:
    """`Gram.spread`."""
    variance = plain[column, column] / rows - (plain[column, -1] / rows) ** 2
    return 0.0 if variance < 0 else math.sqrt(variance)


@compiled
def variance_of(plain: Array, rows: float, weights: Array) -> float:
    """`Gram.variance`."""
    total = 0.0
    for i in range(len(weights)):
        total += plain[-1, i] * weights[i]
    return max(square(plain, weights) / rows - (total / rows) ** 2, 1e-300)


def total(grams: Iterable[Gram], width: int) -> Gram:
    """The statistics of all the rows together."""
    white, plain, rows = np.zeros((width, width)), np.zeros((width, width)), 0.0
    for gram in grams:
        white += gram.white
        plain += gram.plain
        rows += gram.rows
    return Gram(white, plain, rows)
