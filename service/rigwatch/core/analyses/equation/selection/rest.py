"""Calibrate a rig that is at rest for part of the time, by leaving those rows out.

At rest, friction equals whatever force holds the mass, so no term in v describes it. A rig may
stand idle before, between and after its tests. A mass may also stick between one slide and the
next.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rigwatch.core.analyses.equation.design.link import Link, RestCriterion
from rigwatch.core.analyses.equation.design.rows import AT_REST
from rigwatch.core.analyses.equation.selection.calibrate import CalibrationResult, calibrate
from rigwatch.core.analyses.equation.selection.record import RecordingRows
from rigwatch.core.errors import CannotTell
from rigwatch.core.models.terms import FRICTION
from rigwatch.core.samples import Array, spans_of
from rigwatch.core.settings import ScreeningSettings

# Rest is never finer than this many standard deviations of the noise, nor coarser than this share.
NOISE_SIGMAS, COARSEST_REST = 4.0, 0.3
# Rest for more than this many kernels is a pause of the drive.
PAUSE_KERNELS = 20
# A mass sticks if it rests for this share of the time, beyond what a Gaussian motion would.
STICKING_SHARE = 0.08
# A rig stands idle if it rests for whole kernels on end, for this share of the time.
IDLE_SHARE = 0.01


def calibrate_rig(
    records: Sequence[RecordingRows], settings: ScreeningSettings, is_provisional: bool = False
) -> list[CalibrationResult]:
    """The result for each link."""
    results = []
    fit = partial(calibrate, records=records, settings=settings, is_provisional=is_provisional)
    for link in records[0].model.links:
        resting = link.with_rest(_rest_of(link, records))
        try:
            results.append(_calibrated(resting, fit))
        except CannotTell:
            if not resting.sticks:
                raise
            # Too few rows slide. The fit of all the rows then says that the mass sticks.
            results.append(fit(link))
    return results


def _calibrated(link: Link, fit: Callable[[Link], CalibrationResult]) -> CalibrationResult:
    """A mass with no Coulomb friction obeys its equation at rest too, and keeps all its rows.

    While a mass slides, a slip of short travel is sgn(v). Only the rows at rest tell them apart.
    """
    result = fit(link)
    if not link.rest or link.mass == 0 or _has_friction(result):
        return result
    whole = fit(link.with_rest(None))
    if link.sticks and result.link.stateful and _has_friction(whole) and not whole.link.stateful:
        memoryless = (term for c, term in enumerate(link.terms) if c not in link.stateful)
        return _calibrated(link.with_terms(memoryless), fit)
    return whole


def _has_friction(result: CalibrationResult) -> bool:
    return bool(result.discovery.fit.values[result.link.index[FRICTION]] > 0)


def _rest_of(link: Link, records: Sequence[RecordingRows]) -> RestCriterion | None:
    """Integration and a band lose slow motion, so only a whole displacement shows rest."""
    model = records[0].model
    if link.is_law or model.integrates or model.band:
        return None
    if link.mass != 0 and FRICTION not in link.index:
        return None
    v = np.hstack([motion.slow_velocity(link) for each in records for motion in each.motions])
    # The RMS of a Gaussian motion, but weighted by energy, so that rest does not lower it.
    peak = np.abs(v).max() + 1e-300
    squares = (v / peak) ** 2
    typical = float(peak * np.sqrt(squares @ squares / (3 * squares.sum() + 1e-300)))
    noise = max(each.velocity_noise(link) for each in records)
    speed = min(max(AT_REST * typical, NOISE_SIGMAS * noise), COARSEST_REST * typical)
    if link.mass == 0:
        return RestCriterion(speed, sticks=False)
    stretches = [_stretches(record, link, speed) for record in records]
    rests, slides = (np.hstack(each) for each in zip(*stretches, strict=True))
    brief = rests[rests < PAUSE_KERNELS].sum()
    by_chance = np.sqrt(2 / np.pi) * speed / (typical or 1.0)
    if slides.any() and brief / (brief + slides.sum()) > by_chance + STICKING_SHARE:
        return RestCriterion(speed, sticks=True)
    is_idle = rests[rests > 1].sum() > IDLE_SHARE * (rests.sum() + slides.sum())
    return RestCriterion(speed, sticks=False) if is_idle else None


def _stretches(record: RecordingRows, link: Link, speed: float) -> tuple[Array, Array]:
    """The length of each stretch of rest, and of each slide, in kernels."""
    kernel = record.filters.kernel.shape[1]
    flags = [motion.at_rest(link, speed) for motion in record.motions]
    rests, slides = (
        np.array([stop - first for each in these for first, stop in spans_of(each)]) / kernel
        for these in (flags, [~each for each in flags])
    )
    return rests, slides
