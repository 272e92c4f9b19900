"""Rows overlap and their noise is coloured. Whitening makes each row count once."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rigwatch.core.analyses.equation.design.loops import correlate
from rigwatch.core.samples import Array

ORDER = 8
# White noise added to the autoregression's input, so that it digs no bottomless notch.
LOADING = 1e-4


def whitening_for(residuals: Sequence[Array]) -> Array:
    """Taps that turn these runs of residuals into white noise of unit variance."""
    lagged = np.concatenate(
        [sliding_window_view(run, ORDER + 1) for run in residuals if len(run) > ORDER]
    )
    covariance = lagged.T @ lagged / len(lagged)
    covariance = (covariance + covariance[::-1, ::-1]) / 2
    covariance += (LOADING * covariance[0, 0] or 1.0) * np.eye(ORDER + 1)
    return _taps(covariance)


def at_row_rate(taps: Array, ratio: float) -> Array:
    """Taps for the same noise, in rows that come `ratio` times as often.

    The noise's spectrum is S(f) = 1 / |W(f)|², where W is the response of `taps`. It is folded
    about the new Nyquist frequency, or continued flat up to it.
    """
    old = np.fft.rfftfreq(1024)
    spectrum, new = np.abs(np.fft.rfft(taps, 1024)) ** -2, old * ratio
    folded = np.interp(new, old, spectrum) + np.interp(ratio - new, old, spectrum, right=0.0)
    lags = np.arange(ORDER + 1)
    return _taps(np.fft.irfft(folded * ratio)[np.abs(lags - lags[:, None])])


def _taps(covariance: Array) -> Array:
    taps = np.linalg.solve(covariance, np.eye(ORDER + 1)[-1])
    unit: Array = taps / np.sqrt(taps[-1])
    return unit


def whiten(rows: Array, taps: Array) -> Array:
    """Filter each column of one run's rows. The first len(taps) - 1 rows are used up."""
    return correlate(rows, taps, 1)
