"""A first look at a recording: its noise, its bandwidth, and whether it can be fitted at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from rigwatch.core.analyses.equation.design.filters import (
    DRIFT_EDGE,
    ROWS_PER_KERNEL,
    FilterScales,
    filters_for,
)
from rigwatch.core.analyses.equation.design.model import BASE_DISPLACEMENT, BASES, RigModel
from rigwatch.core.analyses.equation.design.rough import excerpt, rough_errors
from rigwatch.core.analyses.equation.selection.band import band_scales
from rigwatch.core.errors import BadSamples, CannotTell, InputError
from rigwatch.core.samples import MOTIONS, Array, quantity_of
from rigwatch.core.stream.runs import ContiguousRun
from rigwatch.core.stream.spectrum import Spectrum, spectrum_of

# The kernel is one period of the frequency below which this share of the velocity's energy lies.
ENERGY_SHARE = 0.995
# A fit gets at least this many rows, if the rate allows, to choose among its candidates.
FEWEST_ROWS = 200
FEWEST_SAMPLES = 200


@dataclass(frozen=True)
class SignalSurvey:
    """The filters' scales, and the standard deviation of each channel's white noise.

    The filters' bandwidth is the motion's, or more where a short fit would have too few rows.
    """

    scales: FilterScales
    noise: Array
    motion_bandwidth: float


def check_window(window_s: float, rate: float) -> None:
    if window_s * rate < FEWEST_SAMPLES:
        raise InputError(
            f"a window needs at least {FEWEST_SAMPLES} samples, so at {rate:g} Hz set "
            f"window to {FEWEST_SAMPLES / rate:.3g} s or more"
        )


def survey(
    model: RigModel, runs: Sequence[ContiguousRun], rate: float, window_s: float | None = None
) -> SignalSurvey:
    """Take every scale from the data. `window_s` is the length of the fits to come, if shorter."""
    runs = [run for run in runs if run.samples.shape[1] >= FEWEST_SAMPLES // 2]
    if not runs:
        raise BadSamples(f"gaps leave no stretch of {FEWEST_SAMPLES // 2} unbroken samples")
    signals = {name: [run.samples[i] for run in runs] for i, name in enumerate(model.names)}
    _refuse_dead_channels(model, signals)
    spectra = {
        name: spectrum_of(signal, rate, quantity_of(name) in (*MOTIONS[:2], BASE_DISPLACEMENT))
        for name, signal in signals.items()
    }
    if model.band:
        noise = np.sqrt([each.floor for each in spectra.values()])
        return SignalSurvey(band_scales(model, runs, rate), noise, model.band[1] - model.band[0])
    source = MOTIONS[1] if MOTIONS[1] in model.motions else model.motions[0]
    moving = [spectra[model.channels[source, level]] for level in range(len(model.masses))]
    edges = [each.edge(ENERGY_SHARE, 1 - MOTIONS.index(source)) for each in moving]
    if not all(edges):
        raise CannotTell("nothing moves above the sensors' noise: drive the rig harder")

    lengths = np.array([run.samples.shape[1] for run in runs]) / rate
    typical_s = float(np.average(lengths, weights=lengths))
    fit_s = min(window_s or np.inf, typical_s)
    # Three digits, so that rounding in the data cannot tip the filters' lengths.
    bandwidth = max(*edges, FEWEST_ROWS / ROWS_PER_KERNEL / fit_s)
    bandwidth = rate / max(4.0, float(f"{rate / bandwidth:.3g}"))
    noise = np.sqrt([each.floor for each in spectra.values()])
    if not model.integrates:
        return SignalSurvey(FilterScales(rate, bandwidth), noise, max(edges))
    lowest = _lowest_excited(spectra, moving)
    drift_s = min(12 / lowest, typical_s / 4, (window_s or np.inf) / 2)
    scales = FilterScales(rate, bandwidth, drift_s, min(drift_s, 6 / lowest))
    middle = min(each.edge(0.5, 1 - MOTIONS.index(source)) for each in moving)
    return SignalSurvey(_least_drift(model, runs, scales, middle), noise, max(edges))


def _least_drift(
    model: RigModel, runs: Sequence[ContiguousRun], longest: FilterScales, middle: float
) -> FilterScales:
    """Integration magnifies slow noise, and a shorter filter cuts that along with slow motion.

    Take the longest filter that leaves a rough equation nearly as good as the best does.
    """
    if (samples := excerpt(runs, filters_for(longest))) is None:
        return longest
    tried = [longest]
    while DRIFT_EDGE / (drift_s := tried[-1].drift_s / 2) < middle / 2:
        tried.append(
            replace(longest, drift_s=drift_s, highpass_s=min(longest.highpass_s, 2 * drift_s))
        )
    errors = [np.sum(rough_errors(model, filters_for(each), samples)[0] ** 2) for each in tried]
    enough = 1.5 * min(errors)
    return next(
        (each for each, error in zip(tried, errors, strict=True) if error <= enough), longest
    )


def _lowest_excited(spectra: dict[str, Spectrum], moving: list[Spectrum]) -> float:
    drives = [each for name, each in spectra.items() if quantity_of(name) in ("force", *BASES)]
    edges = [each.edge(1 - ENERGY_SHARE) for each in drives]
    return min(filter(None, edges), default=min(each.edge(1 - ENERGY_SHARE) for each in moving))


def _refuse_dead_channels(model: RigModel, signals: dict[str, list[Array]]) -> None:
    for name, runs in signals.items():
        # A rig of known mass may ring down with its force at rest.
        may_rest = quantity_of(name) in ("force", *BASES) and all(model.masses)
        if not may_rest and all(np.ptp(run) == 0 for run in runs):
            advice = "give the mass" if quantity_of(name) == "force" else "leave it out"
            raise CannotTell(
                f"{name} is constant at {runs[0][0]:g}: check its sensor and the drive, or {advice}"
            )
    for (first, these), (second, those) in combinations(signals.items(), 2):
        if np.ptp(these[0]) and all(map(np.array_equal, these, those)):
            raise BadSamples(f"{first} and {second} are identical: check the channel mapping")
