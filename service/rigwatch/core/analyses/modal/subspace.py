"""Stochastic subspace identification, with canonical variate weighting.

The block Hankel matrix H = Σ w(t) y₊(t) y₋(t)ᵀ is the covariance of the stacked future of y with
its stacked past. Whitening both sides makes its singular values the canonical correlations, so a
weak mode counts as much as a strong one. The poles of order n are the eigenvalues of the pencil
(H₊, H) on the n leading singular vectors, where H₊ is H with the future one sample later.

The weights w discount loud passages and skip holes. They multiply whole terms of the sum: scaling
or zeroing the samples themselves would modulate each mode, and give it false neighbours.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg

from rigwatch.core.analyses.modal.response import Complex
from rigwatch.core.samples import Array

# A canonical correlation is significant above this multiple of their median. Under noise alone
# they follow the quarter-circle law, whose median is 0.8 √(rows / samples) and whose upper edge is
# 2.5 times that. A load with an exactly flat spectrum has a lower median, which is not believed.
SIGNIFICANT = 3.5
ORDERS, MAX_ORDER = 10, 120
# A mode is a pole that recurs in this share of the orders.
STABLE_SHARE = 0.7
MAX_DAMPING = 0.2


@dataclass(frozen=True)
class Poles:
    """The oscillating poles of one model order, one of each conjugate pair.

    `values` are continuous-time, in radians per sample. `future` and `past`, of shape (pole, row),
    weight the stacked future and past samples to give each pole's own modal coordinate, and
    `correlations` are between those two. `shapes` has shape (pole, channel).
    """

    order: int
    values: Complex
    shapes: Complex
    future: Complex
    past: Complex
    correlations: Array


@dataclass(frozen=True)
class StateSpaceRealisations:
    """Models of rising order, and the correlation that noise alone does not reach."""

    orders: list[Poles]
    noise_level: float


def stacked(values: Array, lags: int) -> Array:
    """A view whose row t holds y(t), y(t + 1), ... for `lags` samples of every channel."""
    return sliding_window_view(values.T.ravel(), lags * len(values))[:: len(values)]


def lagged_covariance(values: Array, weights: Array, lags: int) -> Array:
    """G = Σ w(t) s(t) s(t)ᵀ / Σ w(t), where s(t) is row t of `stacked`.

    The first block row is a correlation, by FFT. Block (i + 1, j + 1) exceeds block (i, j) by
    Σ (w(t - 1) - w(t)) y(t + i) y(t + j)ᵀ, which has a term only where the weight changes.
    """
    width, count = values.shape
    length = fft.next_fast_len(count, real=True)
    lines = fft.rfft(values, length)
    weighted = fft.rfft(values[:, : len(weights)] * weights, length).conj()
    gram = np.empty((lags * width, lags * width))
    for row, each in zip(gram, weighted, strict=False):
        row[:] = fft.irfft(lines * each, length)[:, :lags].T.ravel()
    gram[width:, :width] = gram[:width, width:].T

    steps, rows = -np.diff(weights, prepend=0, append=0), stacked(values, lags - 1)
    changes = np.flatnonzero(steps)
    update = np.zeros_like(gram[width:, width:])
    for part in np.array_split(changes, 1 + len(changes) // 1024):
        update += (rows[part].T * steps[part]) @ rows[part]
    for first in range(0, len(update), width):
        block = slice(first, first + width)
        gram[first + width : first + 2 * width, width:] = gram[block, :-width] + update[block]
    return np.asarray(gram / weights.sum())


def realise(
    values: Array, weights: Array, lags: int, every_order: bool = False
) -> StateSpaceRealisations:
    """Models of `values`, of shape (channel, time), from `lags` samples of past and of future.

    Weight t is for the 2 `lags` + 1 samples from t on. The orders start from the number of
    significant correlations, or from 2 with `every_order`.
    """
    gram, rows = lagged_covariance(values, weights, 2 * lags + 1), lags * len(values)
    before, after = slice(rows), slice(rows, 2 * rows)
    # The ridge covers channels that repeat one another, and records with no noise.
    ridge = 1e-10 * gram.diagonal().max() * np.eye(rows)
    past, future = (linalg.cholesky(gram[at, at] + ridge, lower=True) for at in (before, after))
    hankel, shifted = gram[after, before], gram[-rows:, before]
    weighted = linalg.solve_triangular(future, hankel, lower=True)
    weighted = linalg.solve_triangular(past, weighted.T, lower=True).T
    squares, right = linalg.eigh(weighted.T @ weighted, driver="evd")
    correlations = np.sqrt(np.maximum(squares[::-1], 1e-30))
    chance = 0.8 * np.sqrt(rows * (weights @ weights)) / weights.sum()
    noise_level = SIGNIFICANT * float(max(np.median(correlations), chance))
    significant = int(np.sum(correlations > noise_level))
    most = min(significant + significant % 2 + 2 * ORDERS, MAX_ORDER, len(hankel) // 2) // 2 * 2
    if not significant:
        return StateSpaceRealisations([], noise_level)

    right, correlations = right[:, ::-1][:, :most], correlations[:most]
    left = weighted @ right / correlations
    to_future = linalg.solve_triangular(future, left, lower=True, trans="T")
    to_past = linalg.solve_triangular(past, right, lower=True, trans="T")
    transition = to_future.T @ shifted @ to_past / correlations
    output = hankel[: len(values)] @ to_past / correlations
    orders = []
    for order in range(2 if every_order else max(2, most - 2 * ORDERS + 2), most + 1, 2):
        roots, vectors = np.linalg.eig(transition[:order, :order])
        keep = roots.imag > 0
        projections, columns = np.linalg.inv(vectors)[keep], vectors.T[keep]
        instruments = columns / correlations[:order]
        norms = np.linalg.norm(projections, axis=1) * np.linalg.norm(instruments, axis=1)
        orders.append(
            Poles(
                order,
                np.log(roots[keep].astype(complex)),
                (columns @ output[:, :order].T).astype(complex),
                (projections @ to_future[:, :order].T).astype(complex),
                instruments @ to_past[:, :order].T,
                1 / norms,
            )
        )
    return StateSpaceRealisations(orders, noise_level)


def mac(first: Complex | Array, second: Complex | Array) -> Array:
    """The modal assurance criterion, |aᴴb|² / (aᴴa bᴴb), of each row with each row."""
    norms = np.outer(np.sum(np.abs(first) ** 2, axis=1), np.sum(np.abs(second) ** 2, axis=1))
    return np.asarray(np.abs(first.conj() @ second.T) ** 2 / np.maximum(norms, 1e-300))


def stable_poles(models: StateSpaceRealisations) -> list[tuple[Poles, int]]:
    """One pole for each that recurs from order to order, as a model and an index into it.

    Poles agree when their frequencies are within 1%, or half the damping ratio if that is more,
    and their MAC is above 0.9. Each group is represented by the member nearest its median.
    """
    orders = models.orders[-ORDERS:]
    members = [
        (poles, index)
        for poles in orders
        for index, value in enumerate(poles.values)
        if -0.002 < -value.real / abs(value) < MAX_DAMPING
    ]
    if not members:
        return []
    values = np.array([poles.values[index] for poles, index in members])
    shapes = np.array([poles.shapes[index] for poles, index in members])
    strength = np.array([poles.correlations[index] for poles, index in members])
    order = np.array([poles.order for poles, _ in members])
    reach = np.maximum(0.01 * np.abs(values), -0.5 * values.real)[:, None]
    agree = (np.abs(values.imag - values.imag[:, None]) < reach) & (mac(shapes, shapes) > 0.9)
    free, stable = np.ones(len(members), bool), []
    for seed in np.argsort(-strength):
        if not free[seed] or strength[seed] < models.noise_level:
            continue
        near = np.flatnonzero(agree[seed] & free)
        near = near[np.argsort(np.abs(values[near] - values[seed]))]
        group = near[np.unique(order[near], return_index=True)[1]]
        if len(group) >= STABLE_SHARE * len(orders):
            free[group] = False
            centre = np.median(values[group].real) + 1j * np.median(values[group].imag)
            stable.append(members[group[np.abs(values[group] - centre).argmin()]])
    return stable
