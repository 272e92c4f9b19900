"""The filters of the weak form, all scaled by one frequency: the rig's bandwidth.

Samples are first smoothed and resampled to a working rate, at which the terms are evaluated.
Every column is then correlated with one compact kernel, (1 - t²)^6. Acceleration comes from
the kernel's derivatives, so no data are differentiated and the equation holds row by row.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial import Polynomial

from rigwatch.core.analyses.equation.design.band import ROWS_PER_WIDTH, Band, band_kernel, band_pass
from rigwatch.core.samples import Array
from rigwatch.core.windowed_sinc import kaiser, sinc_taps

ROWS_PER_KERNEL = 5
# Samples in a kernel at the working rate: enough for the harmonics that the terms make.
FEWEST_IN_KERNEL, ENOUGH_IN_KERNEL = 16, 32
# In bandwidths. At 2.5 the smoothing removes a cubic spring's harmonics.
SMOOTHING_CUTOFF = 8.0
# The same for the path of a hidden state. At 8, noise of 1% put gamma of Bouc-Wen 35% too high.
PATH_CUTOFF = 2.5
# Cycles, over its length, from which the drift filter passes everything.
DRIFT_EDGE = 3.3


@dataclass(frozen=True)
class FilterScales:
    """What the filters are made from, in hertz and seconds.

    `drift_s` and `highpass_s` are the lengths of the filters that keep integration from
    drifting; they are 0 where displacement is measured. With a `band`, one mode is isolated, and
    the others add `residual` times the force to its motion.
    """

    rate: float
    bandwidth: float
    drift_s: float = 0.0
    highpass_s: float = 0.0
    band: Band | None = None
    residual: float = 0.0


@dataclass(frozen=True)
class WeakFormFilters:
    """Taps to correlate with. Each row reads `span` samples, and the next starts `step` later."""

    up: int
    down: int
    stride: int
    smooth: Array  # (phase, tap)
    smooth_slope: Array
    smooth_path: Array
    kernel: Array  # (order of derivative, tap)
    integrators: Array  # (order of integral - 1, tap)
    highpass: Array
    working_rate: float
    residual: float = 0.0

    @cached_property
    def step(self) -> int:
        return self.stride * self.down // self.up

    @cached_property
    def span(self) -> int:
        working = self.kernel.shape[1] + self.integrators.shape[1] - 2
        working += (len(self.highpass) - 1) * self.stride
        return int(working // self.up * self.down + self.smooth.shape[1])


@lru_cache(maxsize=512)
def filters_for(scales: FilterScales) -> WeakFormFilters:
    """Design the filters."""
    if scales.band:
        return _tuned(filters_for(replace(scales, band=None)), scales, scales.band)
    in_kernel = scales.rate / scales.bandwidth
    up, down = math.ceil(FEWEST_IN_KERNEL / in_kernel), max(1, int(in_kernel / ENOUGH_IN_KERNEL))
    stride = up * max(1, round(in_kernel / down / ROWS_PER_KERNEL))
    working_rate = scales.rate * up / down
    smooth, slope = _smoother(min(0.5, SMOOTHING_CUTOFF / in_kernel), up)
    path = _smoother(min(0.5, PATH_CUTOFF / in_kernel), up, smooth.shape[1] // 2, beta=7)[0]
    kernel = _kernel(working_rate / scales.bandwidth) * working_rate ** np.arange(3)[:, None]
    integrators, highpass = np.ones((2, 1)), np.ones(1)
    if scales.drift_s:
        integrators = _integrators(scales.drift_s * working_rate) / working_rate ** np.c_[1:3]
        row_rate = working_rate / stride
        highpass = _highpass(DRIFT_EDGE / scales.drift_s / row_rate, scales.highpass_s * row_rate)
    return WeakFormFilters(
        up,
        down,
        stride,
        smooth,
        slope * scales.rate,
        path,
        kernel,
        integrators,
        highpass,
        working_rate,
    )


def _tuned(wide: WeakFormFilters, scales: FilterScales, band: Band) -> WeakFormFilters:
    """The same working rate and integrators, with the filters and the row rate of a band."""
    apart = scales.rate / wide.down / ROWS_PER_WIDTH / (band[1] - band[0])
    smooth, slope = band_pass(band, scales.rate, wide.up)
    return replace(
        wide,
        stride=wide.up * max(1, round(apart)),
        smooth=smooth,
        smooth_slope=slope,
        smooth_path=smooth,
        kernel=band_kernel(band, scales.rate * wide.up / wide.down),
        highpass=np.ones(1),
        residual=scales.residual,
    )


def second_derivative(samples: Array, rate: float) -> Array:
    """By central differences of order 8, which are within 0.2% up to a fifth of the rate."""
    taps = np.array([-1 / 560, 8 / 315, -1 / 5, 8 / 5, -205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560])
    padded = np.pad(samples, 4, "reflect", reflect_type="odd")
    return np.convolve(padded, taps * rate**2, "valid")


def interpolator(up: int) -> Array:
    """Taps that give a signal at each of `up` instants between one sample and the next."""
    return _smoother(0.5, up)[0]


def _centred(length: float) -> Array:
    half = max(1, round(length / 2))
    return np.arange(-half, half + 1, dtype=np.float64)


def _smoother(cutoff: float, up: int, half: int = 0, beta: float = 9) -> tuple[Array, Array]:
    """A windowed sinc and its derivative, for each of `up` instants between two samples."""
    half = half or math.ceil(4.5 / cutoff)
    offsets = _centred(2 * half) - np.arange(up)[:, None] / up

    def taps(shift: float) -> Array:
        return sinc_taps(offsets - shift, cutoff, half, beta)

    return taps(0), (taps(1e-3) - taps(-1e-3)) / 2e-3


def _kernel(length: float) -> Array:
    """The kernel and two derivatives. The end taps are zero: a sign needs its neighbours."""
    position = _centred(length + 1) / (length / 2)
    bump = Polynomial([1, 0, -1]) ** 6
    taps = np.array([(-2 / length) ** n * bump.deriv(n)(position) for n in range(3)])
    taps = np.where(np.abs(position) < 1, taps, 0.0)
    taps /= taps[0].sum()
    # Sampling leaves the second derivative a trace of gain at rest, which would act as a spring.
    taps[2] -= taps[2].sum() * taps[0]
    return taps


def _integrators(length: float) -> Array:
    """Integrate once and twice what a compact low-pass filter leaves.

    That filter passes cubics unchanged, so the taps are compact, and blind to a sensor's bias.
    """
    lag = _centred(length)
    window = kaiser(lag / (lag[-1] + 1), 8)
    m0, m2, m4 = (np.sum(window * lag**n) for n in (0, 2, 4))
    remainder = (lag == 0) - window * (m4 - m2 * lag**2) / (m0 * m4 - m2**2)
    size = 8 * len(lag)
    angle = 2 * np.pi * np.fft.rfftfreq(size)[1:]
    # Nothing of the motion is near half the working rate; fading there keeps the taps compact.
    fade = 1 - np.sin(angle / 2) ** 16
    response = np.fft.rfft(remainder, size)[1:] * fade
    taps = [np.fft.irfft(np.r_[0, response / (1j * angle) ** n], size) for n in (1, 2)]
    return np.ascontiguousarray(np.array(taps)[:, len(lag) - 1 :: -1])


def _highpass(stop: float, length: float) -> Array:
    """Remove the frequencies below `stop` cycles a row, where the integrators are not exact."""
    lag = _centred(length)
    lowpass = sinc_taps(lag, stop + 1.9 / len(lag), lag[-1] + 1, 6)
    taps: Array = (lag == 0) - lowpass
    return taps


def advanced(samples: Array, shift: float) -> Array:
    """The samples moved earlier by `shift` of them, by spline interpolation."""
    from scipy import ndimage  # Slow to import, and a soundly wired rig never needs it.

    return ndimage.shift(samples, -shift, mode="nearest")
