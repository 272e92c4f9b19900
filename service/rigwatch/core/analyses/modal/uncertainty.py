"""The standard errors of stable poles, and their shapes at every channel.

Let q(t) be a mode's coordinate as the samples from t on give it, and p(t) as those before t give
it. The subspace estimate of its discrete pole is that of an instrumental variable:

    μ = Σ w q(t + 1) p(t) / Σ w q(t) p(t)

To first order its error is Σ w e p / Σ w q p, with e(t) = q(t + 1) - μ q(t). The terms are all but
uncorrelated beyond the lags of the model, so their scatter between blocks of the record gives the
variance, whatever the distribution of the load.
"""

from dataclasses import dataclass

import numpy as np

from rigwatch.core.analyses.modal.response import Complex
from rigwatch.core.analyses.modal.subspace import Poles, stacked
from rigwatch.core.samples import Array

MIN_BLOCKS = 16


@dataclass(frozen=True)
class PoleStandardErrors:
    """The standard errors of the real and imaginary parts of poles, in radians per sample.

    `shapes`, of shape (pole, channel), are in the units of the standardised channels.
    """

    real_std: Array
    imag_std: Array
    shapes: Complex


def errors_and_shapes(
    stable: list[tuple[Poles, int]], references: Array, channels: Array, weights: Array
) -> PoleStandardErrors:
    """`references` are the series that the poles were found in, with these `weights`."""
    count = len(stable)
    roots = np.exp([poles.values[index] for poles, index in stable])
    filters = [poles.future[index] for poles, index in stable]
    filters += [poles.past[index] for poles, index in stable]
    lags = len(filters[0]) // len(references)
    rows, matrix = stacked(references, lags), np.stack(filters, axis=1).view(float)
    filtered = np.empty((len(rows), matrix.shape[1]))
    for first in range(0, len(rows), 256):
        part = slice(first, first + 256)
        np.matmul(np.ascontiguousarray(rows[part]), matrix, out=filtered[part])
    future = filtered.view(complex)[lags:, :count]
    instrument = filtered.view(complex)[: len(weights), count:] * weights[:, None]

    size = min(4 * lags, int(np.count_nonzero(weights)) // MIN_BLOCKS)
    terms = (future[1:] - roots * future[:-1]) * instrument
    blocks = np.add.reduceat(terms, np.arange(0, len(terms), size))
    blocks /= roots * np.einsum("tm,tm->m", future[:-1], instrument)
    shapes = (channels[:, lags : lags + len(weights)] @ instrument.view(float)).view(complex).T
    return PoleStandardErrors(
        np.linalg.norm(blocks.real, axis=0), np.linalg.norm(blocks.imag, axis=0), shapes
    )
