"""Sensor failures that show in a channel's own samples. A new one is an entry in `SYMPTOMS`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rigwatch.core.drift.baseline import Baseline
from rigwatch.core.drift.thresholds import QUIET_SHARE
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


def _only_noise(trace: Trace, over_floor: float = 1.2) -> bool:
    return bool(trace.samples.std() < over_floor * trace.floor and 2 * trace.noise < trace.spread)


def _dead(trace: Trace) -> bool:
    return bool(trace.samples.std() < 0.02 * trace.spread) or _only_noise(trace)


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


def lifeless_in(
    usual: Mapping[str, tuple[float, float]],
    names: Sequence[str],
    runs: Sequence[Run],
    known: Collection[str | None],
) -> dict[str, str] | None:
    """The channels that are stuck or show only noise, by their `usual` spread and noise.

    A channel that has only become small may have been rescaled, so it is not among them. One that
    is `known` to have failed must rise clearly above its noise. None if the rig is too still.
    """
    runs = [run for run in runs if run.samples.shape[1] >= SHORTEST_RUN]
    traces = {
        name: Trace(
            [run.samples[i] for run in runs], *usual[name], quantity_of(name) in MOTIONS[:2]
        )
        for i, name in enumerate(names if runs else ())
    }
    found = {
        name: "stuck" if _stuck(trace) else "dead"
        for name, trace in traces.items()
        if _stuck(trace) or _only_noise(trace) or (name in known and _only_noise(trace, 2.0))
    }
    moves = any(trace.samples.std() > QUIET_SHARE * trace.spread for trace in traces.values())
    return found if moves or (traces and not found) else None
