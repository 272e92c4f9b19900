"""Gram statistics: all that discovery and diagnosis need to know of some rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array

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
    for columns in (white, plain):
        products = _products(columns, count).ravel()
        part = sums[at : at + len(products)]
        for i in range(len(products)):
            part[i] += products[i]
        at += len(products)


@compiled
def _products(columns: Array, count: int) -> Array:
    """C·Cᵀ of the last `count` rows. Four columns by two at a time spares most of the loads."""
    last, first = len(columns) - 1, max(columns.shape[1] - count, 0)
    out = np.empty((last + 1, last + 1))
    for i in range(0, last + 1, 4):
        four = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for j in range(0, four[3] + 1, 2):
            next_j = min(j + 1, last)
            ap = bp = cp = dp = aq = bq = cq = dq = 0.0
            for row in range(count):
                k = first + row
                a, b = columns[four[0], k], columns[four[1], k]
                c, d = columns[four[2], k], columns[four[3], k]
                p, q = columns[j, k], columns[next_j, k]
                ap, bp, cp, dp = ap + a * p, bp + b * p, cp + c * p, dp + d * p
                aq, bq, cq, dq = aq + a * q, bq + b * q, cq + c * q, dq + d * q
            with_p, with_q = (ap, bp, cp, dp), (aq, bq, cq, dq)
            for m in range(4):
                out[four[m], j] = out[j, four[m]] = with_p[m]
                out[four[m], next_j] = out[next_j, four[m]] = with_q[m]
    return out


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
