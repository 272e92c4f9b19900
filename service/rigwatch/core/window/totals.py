"""What is known of a stretch of samples, as totals that add up from hops to windows."""

from dataclasses import dataclass

import numpy as np

from rigwatch.core.compiled import compiled
from rigwatch.core.regression.gram import Gram
from rigwatch.core.regression.rows import AT_REST
from rigwatch.core.samples import Array


@dataclass(frozen=True, slots=True)
class Vitals:
    """Sums over each channel's finite samples, about its centre. Shape (4, channel)."""

    sums: Array

    @property
    def count(self) -> Array:
        count: Array = self.sums[0]
        return count

    @property
    def spikes(self) -> Array:
        spikes: Array = self.sums[3]
        return spikes

    @property
    def spread(self) -> Array:
        return _spread(self.sums)


@dataclass(frozen=True, slots=True)
class Window:
    """`motion` has shape (link, 6): the lowest x, the lowest v, the negatives of the highest, then
    the counts of samples at rest and in all. `warmth` is the sum of the temperature `readings`."""

    grams: list[Gram]
    vitals: Vitals
    motion: Array
    warmth: float
    readings: int

    def __add__(self, other: "Window") -> "Window":
        return Window(
            [mine + theirs for mine, theirs in zip(self.grams, other.grams, strict=True)],
            Vitals(self.vitals.sums + other.vitals.sums),
            _joined(self.motion, other.motion),
            self.warmth + other.warmth,
            self.readings + other.readings,
        )

    @property
    def temperature(self) -> float | None:
        return self.warmth / self.readings if self.readings else None

    @property
    def resting(self) -> list[float]:
        """The share of the time for which each link is at rest."""
        return [line[4] / max(line[5], 1) for line in self.motion.tolist()]

    def ranges(self, index: int) -> dict[str, tuple[float, float]]:
        low_x, low_v, high_x, high_v, _, _ = self.motion[index].tolist()
        return {"x": (low_x, -high_x), "v": (low_v, -high_v)}


@compiled
def tally_vitals(samples: Array, first: int, centres: Array) -> Array:
    """`Vitals.sums` from index `first` on, but for the spikes."""
    sums = np.zeros((4, len(samples)))
    for channel in range(len(samples)):
        s, centre = samples[channel], centres[channel]
        count, plain, square = 0.0, 0.0, 0.0
        for i in range(first, len(s)):
            value = s[i] - centre
            finite = abs(value) < np.inf
            count += 1.0 if finite else 0.0
            plain += value if finite else 0.0
            square += value * value if finite else 0.0
        sums[0, channel], sums[1, channel], sums[2, channel] = count, plain, square
    return sums


@compiled
def tally_motion(state: Array, motion: Array) -> None:
    """Add a link's x and v to one line of `Window.motion`."""
    x, v = state[0], state[1]
    low_x, low_v, high_x, high_v, square = motion[0], motion[1], -motion[2], -motion[3], 0.0
    for i in range(len(x)):
        low_x, high_x = min(low_x, x[i]), max(high_x, x[i])
        low_v, high_v = min(low_v, v[i]), max(high_v, v[i])
        square += v[i] * v[i]
    rest, resting = AT_REST * np.sqrt(square / len(v)), 0.0
    for i in range(len(v)):
        resting += 1.0 if abs(v[i]) <= rest else 0.0
    motion[0], motion[1], motion[2], motion[3] = low_x, low_v, -high_x, -high_v
    motion[4] += resting
    motion[5] += len(v)


@compiled
def _joined(one: Array, other: Array) -> Array:
    motion = np.empty_like(one)
    for i in range(len(one)):
        for j in range(6):
            motion[i, j] = min(one[i, j], other[i, j]) if j < 4 else one[i, j] + other[i, j]
    return motion


@compiled
def _spread(sums: Array) -> Array:
    result = np.empty(sums.shape[1])
    for channel in range(sums.shape[1]):
        count = max(sums[0, channel], 1.0)
        variance = sums[2, channel] / count - (sums[1, channel] / count) ** 2 * (1 + 1e-12)
        result[channel] = 0.0 if variance < 0 else np.sqrt(variance)
    return result
