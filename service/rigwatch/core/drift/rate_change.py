"""A baseline at another sampling rate.

Coefficients are physical, and the filters are set in hertz, so neither depends on the rate. Only
the noise model does. It alone is measured again, so a rig that is damaged stays so.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigwatch.core.discovery.calibrate import Calibration, calibrate
from rigwatch.core.discovery.fit import force_scale, residual_weights
from rigwatch.core.discovery.record import Record
from rigwatch.core.discovery.survey import check_window, survey
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Baseline, Normal, nonlinear_part
from rigwatch.core.drift.explanation import Explanation
from rigwatch.core.drift.symptoms import symptoms_in
from rigwatch.core.errors import BadSamples, InputError
from rigwatch.core.regression.model import Model
from rigwatch.core.regression.rows import Run
from rigwatch.core.settings import RigSettings
from rigwatch.core.window.lens import Lens, Optics

# A period of the filters' bandwidth needs this many samples.
FEWEST_IN_PERIOD = 4.0


@dataclass(frozen=True)
class BaselineAtRate:
    """A baseline, and the preprocessing that goes with it at one sampling rate."""

    optics: Optics
    baseline: Baseline

    @property
    def rate(self) -> float:
        return self.optics.survey.scales.rate


def converted(
    learnt: BaselineAtRate,
    model: Model,
    explanation: Explanation,
    runs: Sequence[Run],
    rate: float,
    settings: RigSettings,
) -> BaselineAtRate:
    """`learnt` at the `rate` of these samples.

    Raises `BadSamples` if it does not carry over, and `CannotTell` if the rig must move more first.
    """
    try:
        return _converted(learnt, model, explanation, runs, rate, settings)
    except (BadSamples, InputError) as error:
        raise BadSamples(
            f"the rate has changed to {rate:g} Hz and the baseline cannot follow, because {error}. "
            f"Go back to {learnt.rate:g} Hz, or accept the rig as it is with `rebaseline`"
        ) from None


def _converted(
    learnt: BaselineAtRate,
    model: Model,
    explanation: Explanation,
    runs: Sequence[Run],
    rate: float,
    settings: RigSettings,
) -> BaselineAtRate:
    old = learnt.optics
    check_window(settings.window, rate)
    bandwidth = min(old.survey.scales.bandwidth, rate / FEWEST_IN_PERIOD)
    if bandwidth < min(old.survey.scales.bandwidth, old.survey.motion_bandwidth) / 2:
        raise BadSamples(f"the rig moves at up to {old.survey.motion_bandwidth:.3g} Hz")
    if explanation.symptoms and (
        failed := symptoms_in(Lens(model, old), learnt.baseline, runs).keys() & explanation.symptoms
    ):
        raise BadSamples(f"the {' and '.join(sorted(failed))} channel has failed")

    scales = replace(old.survey.scales, rate=rate, bandwidth=bandwidth)
    optics = replace(old, survey=replace(old.survey, scales=scales))
    lens = Lens(model, optics, explanation.corrections)
    runs = lens.corrected(runs)
    surveyed = replace(optics.survey, noise=survey(model, runs, rate, settings.window).noise)
    record = Record(lens.weighed, runs, surveyed)
    tunings, whitening, links = [], [], []
    for link, tuning, normal, account in zip(
        model.links, old.tunings, learnt.baseline.links, explanation.links, strict=True
    ):
        # The coefficients are fitted afresh, so that damage is not taken for noise.
        kept = tuple(column for column in normal.fit.columns if column < len(link.terms))
        mass = link.mass and lens.weighed.masses[link.level]
        found = calibrate(replace(link, kept=kept, mass=mass), [record], settings.screening)
        tolerated = 1.0 if account.unexplained else limit.MISMATCH_RESIDUAL * account.residual
        links.append(_with_noise(normal, found, record, learnt.rate / rate, tolerated))
        most_rows = min(tuning.most_rows, found.tuning.most_rows)
        tunings.append(replace(found.tuning, shapes=tuning.shapes, most_rows=most_rows))
        whitening.append(found.whitening[0])
    return BaselineAtRate(
        replace(old, survey=surveyed, tunings=tunings, whitening=whitening),
        replace(learnt.baseline, links=links),
    )


def _with_noise(
    normal: Normal, found: Calibration, record: Record, slower: float, tolerated: float
) -> Normal:
    """A link's baseline with the residual that was `found`, if sampling alone explains that.

    The variance of white noise within the band is inversely proportional to the rate.
    """
    link, gram, values = found.link, found.gram, found.discovery.fit.values
    weights = residual_weights(link, values)
    noise = np.hstack([weights @ rows for rows in record.noise_rows(link, found.tuning.shapes)])
    level = force_scale(link, gram, values) / normal.force
    nonlinear = nonlinear_part(link, normal.fit.values)
    expected = max(normal.error**2 * max(slower, level**2, 1.0), float(np.mean(noise**2)))
    negligible = (limit.LEAST_MISMATCH_SHARE * normal.force) ** 2
    negligible += record.model.integrates * limit.LOST_IN_INTEGRATION**2 * gram.power(nonlinear)
    if not gram.power(weights) <= tolerated * expected + negligible:
        raise BadSamples("the equation does not fit at this rate, which may or may not be damage")
    return replace(
        normal,
        noise=gram.noise(weights),
        error=max(normal.error, min(gram.power(weights), expected) ** 0.5),
        nonlinear=gram.noise(nonlinear),
    )
