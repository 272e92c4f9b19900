"""The Kaiser-windowed sinc, from which every interpolator and low-pass filter is made."""

import numpy as np

from rigwatch.core.samples import Array


def kaiser(position: Array, beta: float) -> Array:
    """A Kaiser window, lowered to end at zero, at positions u from -1 to 1.

    w(u) = (I₀(β √(1 − u²)) − 1) / (I₀(β) − 1). A larger β trades sharpness for less ripple.
    """
    window: Array = np.i0(beta * np.sqrt(np.maximum(1 - position**2, 0))) - 1
    return window / (np.i0(beta) - 1)


def sinc_taps(offsets: Array, cutoff: float, half_width: float, beta: float) -> Array:
    """Low-pass taps h(d) ∝ sinc(2 · cutoff · d) · w(d / half_width), scaled to sum to 1.

    The last axis of `offsets` has each tap's distance d from the output instant, in samples.
    `cutoff` is in cycles a sample, and 0.5 interpolates without smoothing. The exact sum keeps a
    large static value from leaking into the signal.
    """
    taps: Array = np.sinc(2 * cutoff * offsets) * kaiser(offsets / half_width, beta)
    normalised: Array = taps / taps.sum(axis=-1, keepdims=True)
    return normalised
