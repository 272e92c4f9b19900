"""Gram statistics: all that discovery and diagnosis need to know of some rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rigwatch.core.analyses.equation.design.model import Link
from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array

# What stands for a count of 0, so that a mean over no rows is 0.
NO_ROWS = 1e-9


@dataclass(frozen=True, slots=True)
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
        return max(self.power(weights) - (_total(self.plain, weights) / self.rows) ** 2, 1e-300)

    def spread(self, column: int) -> float:
        """The standard deviation of one column."""
        mean = self.plain.item(column, -1) / self.rows
        return math.sqrt(max(self.plain.item(column, column) / self.rows - mean * mean, 0.0))

    @property
    def is_finite(self) -> bool:
        return math.isfinite(_trace(self.white) + _trace(self.plain))

    @property
    def rms(self) -> Array:
        """The plain root mean square of each column."""
        rms: Array = np.sqrt(self.plain.diagonal() / self.rows)
        return rms


@compiled
def _total(plain: Array, weights: Array) -> float:
    """The sum over the rows of a weighted sum of the columns."""
    total = 0.0
    for i in range(len(weights)):
        total += plain[-1, i] * weights[i]
    return total


@compiled
def _trace(matrix: Array) -> float:
    total = 0.0
    for i in range(len(matrix)):
        total += matrix[i, i]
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


def total(grams: Iterable[Gram], width: int) -> Gram:
    """The statistics of all the rows together."""
    white, plain, rows = np.zeros((width, width)), np.zeros((width, width)), 0.0
    for gram in grams:
        white += gram.white
        plain += gram.plain
        rows += gram.rows
    return Gram(white, plain, rows)
