"""Band-limited interpolation, by a sinc in a Kaiser window."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rigwatch.core.samples import Array
from rigwatch.core.windowed_sinc import sinc_taps

HALF_WIDTH = 16  # samples on either side
_BETA = 9.5
_PHASES = 1024
_TAPS = np.arange(1 - HALF_WIDTH, HALF_WIDTH + 1)


@cache
def _kernels() -> Array:
    """The taps for each of `_PHASES` + 1 positions from one sample to the next."""
    return sinc_taps(_TAPS - np.linspace(0, 1, _PHASES + 1)[:, None], 0.5, HALF_WIDTH, _BETA)


def interpolate(values: Array, positions: Array, tolerance: float) -> Array:
    """`values` at rising fractional indices, each at least `HALF_WIDTH` from both ends.

    Positions within `tolerance` of whole numbers give the samples themselves. Otherwise, a NaN
    makes NaN of the `HALF_WIDTH` samples on either side of it.
    """
    nearest = np.rint(positions)
    if np.abs(positions - nearest).max() <= tolerance:
        return values[nearest.astype(np.intp)]
    below = np.floor(positions)
    phase, first = (positions - below) * _PHASES, below.astype(np.intp) + _TAPS[0]
    is_shift = np.ptp(positions - np.arange(len(positions))) <= tolerance
    if is_shift:
        phase = phase[:1]
    row = np.minimum(phase.astype(np.intp), _PHASES - 1)
    kernels = _kernels()[row]
    kernels += (_kernels()[row + 1] - kernels) * (phase - row)[:, None]
    if is_shift:
        return np.correlate(
            values[first[0] : first[0] + len(first) + 2 * HALF_WIDTH - 1], kernels[0]
        )
    result: Array = np.einsum(
        "ij,ij->i", sliding_window_view(values, 2 * HALF_WIDTH)[first], kernels
    )
    return result
