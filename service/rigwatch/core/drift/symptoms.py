"""Sensor failures that show in a channel's own samples. A new one is an entry in `SYMPTOMS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rigwatch.core.drift.baseline import Baseline
from rigwatch.core.regression.rows import Run, runs_in
from rigwatch.core.regression.spectrum import spectrum_of
from rigwatch.core.samples import MOTIONS, Array, quantity_of
from rigwatch.core.window.lens import Lens

SHORTEST_RUN = 64


@dataclass(frozen=True)
class Trace:
    """A channel's unbroken runs, beside the spread and the noise that it had when healthy."""

    runs: list[Array]
    spread: float
    noise: float
    falls: bool

    @property
    def samples(self) -> Array:
        return np.concatenate(self.runs)

    @property
    def floor(self) -> float:
        return float(spectrum_of(self.runs, 1.0, self.falls).floor ** 0.5)


def _stuck(trace: Trace) -> bool:
    return bool(np.ptp(trace.samples) == 0 < trace.spread)


def _dead(trace: Trace) -> bool:
    spread = trace.samples.std()
    return bool(
        spread < 0.02 * trace.spread
        or (spread < 1.2 * trace.floor and 2 * trace.noise < trace.spread)
    )


def _flat_ends(samples: Array) -> list[float]:
    """The ends of the range that hold far more samples than the next values in, as no real peak
    does."""
    values, counts = np.unique(samples, return_counts=True)
    ends = (values[0], counts), (values[-1], counts[::-1])
    return [value for value, end in ends if end[0] > max(4, 3 * end[1:4].max(initial=0))]


def _clipped(trace: Trace) -> bool:
    return bool(_flat_ends(trace.samples))


def without_clipping(runs: Sequence[Run], channel: int) -> list[Run]:
    """The same runs, with gaps where one channel is at an end of its range."""
    ends, kept = _flat_ends(np.concatenate([run.samples[channel] for run in runs])), list[Run]()
    for run in runs:
        kept += runs_in(
            run.first, np.where(np.isin(run.samples[channel], ends), np.nan, run.samples)
        )
    return kept


def _noisy(trace: Trace) -> bool:
    """A real rig's floor rises with its drive, so only a rise beyond that counts."""
    level = max(trace.samples.std() / (trace.spread + 1e-300), 1.0)
    return bool(trace.floor > level * max(3 * trace.noise, 0.003 * trace.spread))


class Symptom(NamedTuple):
    """One that is not `conclusive` is blamed only when the equation has also broken: an actuator
    may really saturate."""

    shows: Callable[[Trace], bool]
    conclusive: bool
    advice: str


_SEIZED = "check its sensor and cable, or whether the rig has seized"
SYMPTOMS = {
    "stuck": Symptom(_stuck, True, f"is stuck at one value: {_SEIZED}"),
    "dead": Symptom(_dead, True, f"shows only noise: {_SEIZED}"),
    "clipped": Symptom(_clipped, False, "is clipped: widen its input range, or lower the drive"),
    "noisy": Symptom(_noisy, False, "has become noisy: check its cable, shield and earth"),
}


def symptoms_in(
    lens: Lens, baseline: Baseline, runs: Sequence[Run], broken: bool = True
) -> dict[str, str]:
    """The first symptom of each channel that has one. `broken` is said of the equation."""
    found = {}
    runs = [run for run in runs if run.samples.shape[1] >= SHORTEST_RUN]
    for i, channel in enumerate(lens.model.names if runs else ()):
        spread, noise = baseline.vitals.spread[i], lens.optics.survey.noise[i]
        trace = Trace(
            [run.samples[i] for run in runs], spread, noise, quantity_of(channel) in MOTIONS[:2]
        )
        shown = (
            name
            for name, each in SYMPTOMS.items()
            if (broken or each.conclusive) and each.shows(trace)
        )
        if name := next(shown, None):
            found[channel] = name
    return found
