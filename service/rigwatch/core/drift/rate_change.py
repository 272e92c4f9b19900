"""A baseline at another sampling rate.

Coefficients are physical, and the filters are set in hertz, so neither depends on the rate. Only
the noise model does. It alone is measured again, so a rig that is damaged stays so.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigwatch.core.discovery.choice import discover
from rigwatch.core.discovery.fit import Tuning, force_scale, residual_weights
from rigwatch.core.discovery.record import Record
from rigwatch.core.discovery.survey import Survey, check_window, survey
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Baseline, Normal, nonlinear_part
from rigwatch.core.drift.explanation import Account, Explanation
from rigwatch.core.drift.symptoms import symptoms_in
from rigwatch.core.errors import BadSamples, CannotTell, InputError
from rigwatch.core.regression.filters import Scales, filters_for
from rigwatch.core.regression.gram import Gram, total
from rigwatch.core.regression.model import Model
from rigwatch.core.regression.rows import Run
from rigwatch.core.regression.whitening import ORDER, at_row_rate, whiten
from rigwatch.core.samples import Array
from rigwatch.core.settings import RigSettings
from rigwatch.core.window.lens import Lens, Optics

# Samples in a period of the filters' bandwidth, and of the motion's. With two in the motion's, a
# cubic spring's harmonics alias and pass for new terms.
FEWEST_IN_PERIOD, FEWEST_IN_MOTION = 4.0, 3.0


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
        check_window(settings.window, rate)
        scales = _scales_at(learnt.optics.survey, rate)
        _check_channels(Lens(model, learnt.optics), learnt.baseline, explanation, runs)
        noise = survey(model, runs, rate, settings.window).noise
        lens = Lens(model, _optics_at(learnt.optics, scales, noise), explanation.corrections)
        record = Record(lens.weighed, lens.corrected(runs), lens.optics.survey)
        links = [
            _link_at(learnt, lens, record, index, account, settings)
            for index, account in enumerate(explanation.links)
        ]
    except (BadSamples, InputError) as error:
        raise BadSamples(
            f"the rate has changed to {rate:g} Hz and the baseline cannot follow, because {error}. "
            f"Go back to {learnt.rate:g} Hz, or accept the rig as it is with `rebaseline`"
        ) from None
    return BaselineAtRate(
        replace(lens.optics, tunings=[tuning for tuning, _ in links]),
        replace(learnt.baseline, links=[normal for _, normal in links]),
    )


def _scales_at(old: Survey, rate: float) -> Scales:
    """The same filters in hertz, or the nearest that the rate allows."""
    bandwidth = old.scales.bandwidth
    if rate < (least := FEWEST_IN_MOTION * min(bandwidth, old.motion_bandwidth)):
        raise BadSamples(f"the rig's motion needs {least:.3g} Hz")
    return replace(old.scales, rate=rate, bandwidth=min(bandwidth, rate / FEWEST_IN_PERIOD))


def _optics_at(old: Optics, scales: Scales, noise: Array) -> Optics:
    """Each frequency keeps its weight, since that decides how misfit moves the coefficients."""
    ratio = _rows_in_kernel(scales) / _rows_in_kernel(old.survey.scales)
    whitening = [
        taps if tuning.misfit else at_row_rate(taps, ratio)
        for tuning, taps in zip(old.tunings, old.whitening, strict=True)
    ]
    return replace(old, survey=replace(old.survey, scales=scales, noise=noise), whitening=whitening)


def _check_channels(
    lens: Lens, baseline: Baseline, explanation: Explanation, runs: Sequence[Run]
) -> None:
    if not runs:
        raise BadSamples("a channel has no samples")
    spreads = np.hstack([run.samples for run in runs]).std(axis=1)
    if (spreads <= limit.QUIET_SHARE * baseline.vitals.spread).all():
        raise CannotTell("the rig hardly moves")
    if failed := symptoms_in(lens, baseline, runs, broken=bool(explanation.symptoms)):
        raise BadSamples(f"the {' and '.join(failed)} channel has failed")


def _link_at(
    learnt: BaselineAtRate,
    lens: Lens,
    record: Record,
    index: int,
    account: Account,
    settings: RigSettings,
) -> tuple[Tuning, Normal]:
    """A link with the residual that the `record` shows, if its sampling alone explains that."""
    link, normal = lens.model.links[index], learnt.baseline.links[index]
    taps = lens.optics.whitening[index]
    gram = _gram([lens.rows(motion, index) for motion in record.motions], taps)
    noise = _gram(record.noise_rows(link, lens.shapes[index]), taps)
    tuning = replace(lens.optics.tunings[index], noise=noise.white / noise.rows)
    # The terms are found afresh, so that damage is not taken for noise.
    kept = tuple(column for column in normal.fit.columns if column < len(link.terms))
    values = discover(replace(link, kept=kept), tuning, gram, settings.screening).fit.values
    residual, nonlinear = residual_weights(link, values), nonlinear_part(link, normal.fit.values)

    # The variance of white noise within the band is inversely proportional to the rate.
    slower = learnt.rate / record.survey.scales.rate
    level = force_scale(link, gram, values) / normal.force
    healthy = normal.error**2 * max(slower, level**2, 1)
    tolerated = 1.0 if account.unexplained else limit.MISMATCH_RESIDUAL * account.residual
    negligible = (limit.LEAST_MISMATCH_SHARE * normal.force) ** 2
    negligible += lens.model.integrates * gram.power(limit.LOST_IN_INTEGRATION * nonlinear)
    if not gram.power(residual) <= tolerated * healthy + negligible:
        raise BadSamples("the equation does not fit at this rate, which may be damage")
    error = max(normal.error, min(gram.power(residual), healthy) ** 0.5)
    return tuning, replace(
        normal, noise=gram.noise(residual), nonlinear=gram.noise(nonlinear), error=error
    )


def _rows_in_kernel(scales: Scales) -> float:
    return scales.rate / scales.bandwidth / filters_for(scales).step


def _gram(pieces: Sequence[Array], taps: Array) -> Gram:
    grams = (Gram.of(whiten(rows, taps), rows[:, ORDER:]) for rows in pieces)
    return total(grams, len(pieces[0]))
