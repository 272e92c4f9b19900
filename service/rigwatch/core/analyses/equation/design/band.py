"""The filters that isolate one mode: a band-pass for the samples, and a kernel tuned to the band.

A nonlinear term is evaluated on the band-passed motion, and the kernel then keeps only its part
within the band. So the equation is a balance of the first harmonics, in which even terms vanish.
"""

import numpy as np
from numpy.polynomial import Polynomial

from rigwatch.core.samples import Array

Band = tuple[float, float]

# Within a narrow band, x*v^2 is a multiple of x^3, and x^2*v of v^3. These remain distinct.
BAND_TERMS = ("x", "v", "x^3", "x^5", "x*|x|", "sgn(x)", "sgn(v)", "v*|v|", "v^3")
# Lengths, in seconds times the band's width. The kernel's gain at the band's edges is then 1%.
KERNEL_LENGTH, BAND_PASS_LENGTH = 7.0, 7.5
ROWS_PER_WIDTH = 2.0


def band_pass(band: Band, rate: float, up: int) -> tuple[Array, Array]:
    """Taps of a Hann-windowed band-pass and of its derivative, for `up` instants in each sample."""
    width = band[1] - band[0]
    low, high = max(band[0] - 0.1 * width, band[0] / 2), min(band[1] + 0.1 * width, rate / 2)
    half = max(BAND_PASS_LENGTH / width, 3 / band[0]) / 2
    lags = np.arange(-np.ceil(half * rate), np.ceil(half * rate) + 1)

    def taps(shift: float) -> Array:
        time = (lags - np.arange(up)[:, None] / up - shift) / rate
        ideal = 2 * (high * np.sinc(2 * high * time) - low * np.sinc(2 * low * time)) / rate
        return np.asarray(ideal * np.cos(np.pi / 2 * np.clip(time / half, -1, 1)) ** 2)

    return taps(0), (taps(1e-3) - taps(-1e-3)) / 2e-3 * rate


def band_kernel(band: Band, rate: float) -> Array:
    """(1 - t²)^6 cos(ω t) at the band's centre ω, and the taps that give two derivatives."""
    half, turn = KERNEL_LENGTH / (band[1] - band[0]) / 2, 1j * np.pi * (band[0] + band[1])
    time = np.arange(-np.ceil(half * rate) - 1, np.ceil(half * rate) + 2) / rate
    bump = Polynomial([1, 0, -1]) ** 6
    b0, b1, b2 = (bump.deriv(n)(np.clip(time / half, -1, 1)) / half**n for n in range(3))
    envelopes = np.array([b0, -(b1 + turn * b0), b2 + 2 * turn * b1 + turn**2 * b0])
    return np.ascontiguousarray((envelopes * np.exp(turn * time)).real * 2 / b0.sum())


def residual_drive(force: Array, is_velocity: bool) -> Array:
    """The signal of which the modes outside a band add a multiple to the motion.

    They act as a spring or a mass in series, so to a velocity they add the force's derivative.
    """
    return np.asarray(np.gradient(force)) if is_velocity and len(force) > 1 else force
