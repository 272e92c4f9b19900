"""The figures that engineers quote for an identified equation, from steady harmonic motion.

A link's restoring force g is taken round the cycle x = x0 + A cos(ωt). Its first harmonic gives

    stiffness k(A, ω) = (2 / A) mean(g cos ωt),      energy lost E = ∮ g dx,

and then the backbone ω² = k / m, with the damping ratio ζ = E / (2π k A²). This is first-order
harmonic balance. Everything here is in SI if the channels' units are known.
"""

import math
from typing import NamedTuple

import numpy as np

from rigwatch.core.analyses.equation.prediction.link_force import LinkForce
from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array

POINTS_IN_CYCLE = 512
# Hidden states are taken round until they repeat to this share of their size.
_SETTLED, _MAX_CYCLES = 1e-4, 64


class HysteresisLoop(NamedTuple):
    """One steady cycle of a link, and the energy that it loses, which is the loop's area."""

    displacement: Array
    force: Array
    energy: float


class Backbone(NamedTuple):
    """The free vibration's frequency, in hertz, and damping ratio at each amplitude.

    Both are NaN where the stiffness is not positive.
    """

    amplitude: Array
    frequency: Array
    damping: Array


def steady_loop(
    link: LinkForce, amplitude: float, frequency: float, centre: float | None = None
) -> HysteresisLoop:
    """The cycle of this amplitude and frequency, in hertz, about `centre` or the rest position."""
    centre = rest_position(link, amplitude, frequency) if centre is None else centre
    # Half a step keeps v from being exactly 0, where friction has no sign.
    phase = 2 * np.pi * (np.arange(POINTS_IN_CYCLE) + 0.5) / POINTS_IN_CYCLE
    x, v = centre + amplitude * np.cos(phase), -2 * np.pi * frequency * amplitude * np.sin(phase)
    step, cycles = 1 / (frequency * POINTS_IN_CYCLE), 3 if link.has_memory else 1
    while True:
        forces = link.along(np.tile(x, cycles), np.tile(v, cycles), step).reshape(cycles, -1)
        change = np.ptp(forces[-1] - forces[max(cycles - 2, 0)])
        if not change > _SETTLED * np.ptp(forces[-1]) or cycles >= _MAX_CYCLES:
            return HysteresisLoop(x, forces[-1], float(np.mean(forces[-1] * v) / frequency))
        cycles *= 2


def rest_position(link: LinkForce, amplitude: float, frequency: float) -> float:
    """The centre at which a cycle's mean force is 0, or else the middle of the fitted range."""
    from scipy.optimize import brentq

    def mean_force(centre: float) -> float:
        return float(steady_loop(link, amplitude, frequency, centre).force.mean())

    low, high = link.displacement_range
    if not mean_force(low) < 0 < mean_force(high):
        return (low + high) / 2
    return float(brentq(mean_force, low, high, xtol=1e-4 * amplitude))


def backbone(link: LinkForce, amplitudes: Array) -> Backbone:
    """The backbone of one mass on this link."""
    if not link.mass:
        raise InputError("a backbone is of a free vibration, so it needs a mass")
    frequencies, ratios = np.full((2, len(amplitudes)), np.nan)
    first_guess = link.typical_frequency
    for i, amplitude in enumerate(amplitudes):
        frequency, centre = first_guess, rest_position(link, amplitude, first_guess)
        for _ in range(20):  # Few terms make the stiffness depend on ω, so this ends at once.
            loop = steady_loop(link, amplitude, frequency, centre)
            stiffness = 2 * np.mean(loop.force * (loop.displacement - centre)) / amplitude**2
            if not stiffness > 0:
                break
            last, frequency = frequency, math.sqrt(stiffness / link.mass) / (2 * np.pi)
            if math.isclose(last, frequency, rel_tol=1e-5):
                frequencies[i] = first_guess = frequency
                ratios[i] = loop.energy / (2 * np.pi * stiffness * amplitude**2)
                break
    return Backbone(amplitudes, frequencies, ratios)
