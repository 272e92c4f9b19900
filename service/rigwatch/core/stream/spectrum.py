"""Noise floors and bandwidths, from which every filter takes its scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rigwatch.core.samples import Array

LONGEST_PIECE = 1 << 16
MOST_PIECES = 8
BINS_IN_BAND = 8
# Noise exceeds this multiple of its mean in about one band in a million.
ABOVE_NOISE = 4.0


@dataclass(frozen=True)
class Spectrum:
    """Power in bands whose width grows with frequency, scaled so that white noise of variance
    `floor` has that power in every band. `width` is in hertz."""

    frequency: Array
    width: Array
    power: Array
    floor: float

    def edge(self, share: float, slope: int = 0) -> float:
        """The frequency below which lies `share` of the above-noise energy; 0 if there is none.

        With `slope` 1 or -1, the energy is that of the signal's derivative or integral.
        """
        signal = np.where(self.power > ABOVE_NOISE * self.floor, self.power - self.floor, 0.0)
        total = np.cumsum(signal * self.width * self.frequency ** (2 * slope))
        if not total[-1] > 0:
            return 0.0
        band = int(np.searchsorted(total, share * total[-1]))
        before = total[band - 1] if band else 0.0
        within = (share * total[-1] - before) / (total[band] - before)
        return float(self.frequency[band] + (within - 0.5) * self.width[band])


def spectrum_of(runs: Sequence[Array], rate: float, falls: bool = False) -> Spectrum:
    """The spectrum of one channel, from pieces spread over its longest unbroken runs.

    A displacement or a velocity `falls` with frequency, so a flat stretch in it is noise.
    """
    longest = max(map(len, runs))
    length = min(LONGEST_PIECE, min(len(run) for run in runs if 2 * len(run) >= longest))
    pieces = [run[i : i + length] for run in runs for i in range(0, len(run) - length + 1, length)]
    chosen = np.array(pieces[:: -(-len(pieces) // MOST_PIECES)])
    taper = _taper(length)
    tapered = (chosen - np.average(chosen, axis=1, weights=taper)[:, None]) * taper
    power = np.mean(np.abs(np.fft.rfft(tapered)[:, 1:]) ** 2, axis=0) / np.sum(taper**2)

    edges = [0]
    while (following := edges[-1] + max(BINS_IN_BAND, edges[-1] // 24)) <= len(power):
        edges.append(following)
    first, bins = np.array(edges[:-1]), np.diff(edges)
    banded = np.add.reduceat(power[: edges[-1]], first) / bins
    # The top of the spectrum is left out, since an anti-alias filter empties it.
    stretches = np.array_split(power[: int(0.85 * len(power))], min(32, len(power) // 24 + 1))
    floor = float(np.quantile([stretch.mean() for stretch in stretches], 0.1))
    # Rounding errors are no signal either.
    floor = max(floor, 1e-24 * float(np.mean(chosen**2)), _shelf(power) if falls else 0.0)
    hertz = rate / length
    return Spectrum((first + 0.5 + bins / 2) * hertz, bins * np.float64(hertz), banded, floor)


def _shelf(power: Array) -> float:
    """The level of noise that a low-pass filter has cut short: flat for an octave and a half, far
    below the peak, and never exceeded at a higher frequency. 0 if there is none."""
    edges = (len(power) * 0.5 ** np.arange(12, -0.1, -0.25)).astype(int)
    means = [
        power[low:high].mean()
        for low, high in zip(edges, edges[2:], strict=False)
        if high - low >= 32
    ]
    for i in range(len(means) - 4):
        flat = means[i : i + 5]
        if max(means[i:]) < min(1.5 * min(flat), 0.01 * power.max()):
            return float(np.mean(flat))
    return 0.0


@lru_cache(maxsize=16)
def _taper(length: int) -> Array:
    """Flat in the middle, so that an early transient counts, with edges that leak little."""
    position = (np.arange(length) + 0.5) / length
    rise = np.minimum(np.minimum(position, 1 - position) / 0.1, 1.0)
    taper: Array = np.sin(np.pi / 2 * np.sin(np.pi / 2 * rise) ** 2) ** 2
    return taper
