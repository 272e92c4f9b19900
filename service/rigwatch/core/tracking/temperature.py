"""How a baseline allows for temperature: estimate = reference + slope × (T − mean)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rigwatch.core.samples import Array
from rigwatch.core.tracking import thresholds


class TemperatureRange(NamedTuple):
    """The temperatures at which a baseline was learnt."""

    low: float
    mean: float
    high: float

    def beyond(self, temperature: float) -> float:
        """The degrees above `high`; negative below `low`; 0 between them."""
        return temperature - min(max(temperature, self.low), self.high)

    def prediction_std(self, slope: Array, slope_std: Array, temperature: float | None) -> Array:
        """The standard deviation of the correction: slope_std·|T − mean| + c·|slope·beyond(T)|.

        c is `SLOPE_CURVATURE`. With no reading, it is that of half the range.
        """
        if temperature is None:
            return np.abs(slope) * (self.high - self.low) / 2
        curvature = thresholds.SLOPE_CURVATURE * np.abs(slope) * abs(self.beyond(temperature))
        return slope_std * abs(temperature - self.mean) + curvature

    def extrapolation_std(self, slope: Array, slope_std: Array, temperature: float) -> Array:
        """The part of `prediction_std` that is due to the degrees beyond the range."""
        per_degree = slope_std + thresholds.SLOPE_CURVATURE * np.abs(slope)
        return per_degree * abs(self.beyond(temperature))


def range_of(temperatures: Iterable[float | None]) -> TemperatureRange | None:
    seen = [each for each in temperatures if each is not None]
    return TemperatureRange(min(seen), float(np.mean(seen)), max(seen)) if seen else None


def temperature_slopes(
    values: Array, offsets: Array, least_variance: Array, independent: float, prior_std: Array
) -> tuple[Array, Array]:
    """Ridge regression of each column of `values` on temperature: its slope, and that slope's std.

    `values` has shape (window, estimate), and `offsets` holds each window's T − mean. With s² the
    residual variance (at least `least_variance`) over the number of `independent` windows,

        slope = cov(T, value) / (var(T) + s² / prior_std²).

    The prior matters only over a short range. It is dropped for a slope that is significant
    without it, and a `prior_std` of 0 gives no slope.
    """
    centred, spread = values - values.mean(axis=0), float(np.mean(offsets**2))
    covariance = offsets @ centred / len(values)
    unexplained = np.mean(centred**2, axis=0) - covariance**2 / (spread + 1e-300)
    variance = np.maximum(unexplained, least_variance) / independent
    is_significant = covariance**2 > thresholds.SIGMAS**2 * variance * spread
    precision = spread + np.where(is_significant, 0.0, variance / (prior_std**2 + 1e-150)) + 1e-300
    return (
        np.where(prior_std > 0, covariance / precision, 0.0),
        np.where(prior_std > 0, np.sqrt(variance / precision), 0.0),
    )
