"""Least squares on a Gram matrix, by sweeping. The tests hold a plain version of each kernel."""

from functools import lru_cache

import numpy as np

from rigwatch.core.analyses.equation.design.gram import square
from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array, Indices
from rigwatch.core.simd import (
    LANES,
    aligned_empty,
    broadcast,
    load,
    load_first,
    multiply_add,
    store,
    store_first,
)

# With unit-norm columns, these are at the limit of what a Gram matrix resolves.
COLLINEAR = 1e-11
EXACT_FIT = 1e-13
# A pivot below this, of a unit-norm column, holds nothing that the others lack.
SPANNED = 1e-9
# Among regressors, this stands for a column of zeros.
NO_COLUMN = -1


@lru_cache(maxsize=1024)
def as_indices(*columns: int) -> Indices:
    """An array that is shared, since most windows ask for the same one. Do not change it."""
    return np.array(columns, np.int64)


@compiled
def sweep(matrix: Array, k: int) -> None:
    """Regress every other column on column k, in place: a rank-one update (Goodnight, 1979)."""
    size, pivot, line = len(matrix), 1 / max(matrix[k, k], 1e-15), matrix[k].copy()
    for i in range(size):
        weight = line[i] * pivot
        for j in range(size):
            matrix[i, j] -= weight * line[j]
    for j in range(size):
        matrix[k, j] = matrix[j, k] = line[j] * pivot
    matrix[k, k] = -pivot


@compiled
def sweep_all_but_last(matrix: Array, ridge: float) -> None:
    """`sweep` each column in turn, with `ridge` added to its pivot. It works on one triangle."""
    size, width = len(matrix), (len(matrix) + LANES - 1) // LANES * LANES
    lower, line = aligned_empty(size * width).reshape(size, width), np.zeros(width)
    for i in range(size):
        for j in range(0, i + 1, LANES):
            store(lower, i * width + j, load_first(matrix, i * size + j, size - j))
    for k in range(size - 1):
        for j in range(k):
            line[j] = lower[k, j]
        for j in range(k, size):
            line[j] = lower[j, k]
        pivot = 1 / max(line[k] + ridge, 1e-15)
        for j in range(0, size, LANES):
            part = load(line, j)
            for i in range(j, size):
                at, weight = i * width + j, broadcast(-line[np.uint64(i)] * pivot)
                store(lower, at, multiply_add(weight, part, load(lower, at)))
        for j in range(k):
            lower[k, j] = line[j] * pivot
        for j in range(k, size):
            lower[j, k] = line[j] * pivot
        lower[k, k] = -pivot
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = lower[i, j]


@compiled
def normal_matrix(white: Array, regressors: Indices, target: Array) -> tuple[Array, Array]:
    """The Gram matrix of the regressors and then the target, at unit norm; and their norms."""
    size, image = len(regressors), times(white, target)
    matrix, norms = np.zeros((size + 1, size + 1)), np.full(size + 1, 1e-150)
    norms[size], matrix[size, size] = np.sqrt(square(white, target)), 1.0
    scales = np.empty(size)
    for i in range(size):
        one = regressors[i]
        if one == NO_COLUMN:
            continue
        norms[i] += np.sqrt(abs(white[one, one]))
        scales[i] = scale = 1 / norms[i]
        matrix[i, size] = matrix[size, i] = image[one] * scale / norms[size]
        for j in range(i + 1):
            if regressors[j] != NO_COLUMN:
                matrix[i, j] = matrix[j, i] = white[one, regressors[j]] * scale * scales[j]
    return matrix, norms


@compiled
def least_squares(
    white: Array, rows: float, regressors: Indices, target: Array, inflation: Array
) -> tuple[Array, Array]:
    """The regressors' slopes, and their covariance with each variance times its `inflation`."""
    size = len(regressors)
    matrix, norms = normal_matrix(white, regressors, target)
    for i in range(size):
        matrix[i, i] += EXACT_FIT
        sweep(matrix, i)
    slopes, covariance, weights = np.empty(size), np.empty((size, size)), target.copy()
    for i in range(size):
        slopes[i] = matrix[i, size] * norms[size] / norms[i]
        weights[regressors[i]] -= slopes[i]
    variance = square(white, weights) / max(rows - size, 1.0)
    for i in range(size):
        for j in range(size):
            widening = np.sqrt(inflation[regressors[i]] * inflation[regressors[j]])
            covariance[i, j] = -matrix[i, j] / (norms[i] * norms[j]) * variance * widening
    return slopes, covariance


@compiled
def saturated_fit(white: Array, regressors: Indices, target: Array) -> tuple[Array, int]:
    """The weights that sum a row to what no regressor explains, and how many regressors count."""
    size = len(regressors)
    matrix, norms = normal_matrix(white, regressors, target)
    # Gaussian elimination of the upper triangle is a sixth of the work of sweeping.
    inverse_pivots, length = np.zeros(size), size + 1
    for i in range(size):
        for j in range(i, length, LANES):
            row = load_first(matrix, i * length + j, length - j)
            for k in range(i):
                if inverse_pivots[k]:
                    above = load_first(matrix, k * length + j, length - j)
                    row = multiply_add(broadcast(-matrix[k, i] * inverse_pivots[k]), above, row)
            store_first(matrix, i * length + j, length - j, row)
        inverse_pivots[i] = 1 / matrix[i, i] if matrix[i, i] > SPANNED else 0.0
    weights, slopes, used = target.copy(), np.zeros(size), 0
    for i in range(size - 1, -1, -1):
        if inverse_pivots[i]:
            rest = matrix[i, size]
            for j in range(i + 1, size):
                rest -= matrix[i, j] * slopes[j] if inverse_pivots[j] else 0.0
            slopes[i] = rest * inverse_pivots[i]
            weights[regressors[i]] -= slopes[i] * norms[size] / norms[i]
            used += 1
    return weights, used


@compiled
def times(matrix: Array, vector: Array) -> Array:
    product = np.empty(len(matrix))
    for i in range(len(matrix)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        product[i] = total
    return product
