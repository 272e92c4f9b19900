"""The user's absolute limits, tested on each window's estimates."""

from collections.abc import Iterator, Sequence

from rigwatch.core.events import WindowEvent
from rigwatch.core.models.equation import is_law
from rigwatch.core.models.terms import meaning_of
from rigwatch.core.settings import Limit
from rigwatch.core.tracking import thresholds
from rigwatch.core.tracking.findings import Finding, titled, with_std
from rigwatch.core.tracking.persistence import PersistenceFilter


def broken_limits(
    limits: Sequence[Limit], window: WindowEvent, held: PersistenceFilter, time: float
) -> Iterator[Finding]:
    """A limit is broken when the coefficient is clearly beyond it, and until it is back within."""
    for each in limits:
        if each.location not in window.equations:
            continue
        found = window.equations[each.location].terms.get(each.term)
        value, std = (found.value, found.std) if found else (0.0, 0.0)
        meaning = meaning_of(each.term, is_law(each.location))
        si = window.equations[each.location].conversion(each.term)
        for bound, sign, side in ((each.below, -1, "below"), (each.above, 1, "above")):
            if bound is None:
                continue
            message = (
                f"{titled(meaning)} at {each.location} is {with_std(value, std, si)}, "
                f"{side} its limit of {with_std(bound, None, si)}."
            )
            usual = found.baseline if found and found.baseline is not None else bound
            usual = usual if sign * (bound - usual) > 0 else bound
            tolerance = max(
                thresholds.SIGMAS * std, thresholds.LEAST_MASS_OR_STIFFNESS * abs(usual)
            )
            finding = Finding("coefficient_drift", time, message, "critical", each.location,
                              each.term, baseline=usual, value=value, std=std,
                              tolerance=tolerance, si=si or None)  # fmt: skip
            margin = 0.0 if finding.subject in held.counted else thresholds.RELEASE_SIGMAS * std
            if sign * (value - bound) > margin:
                yield finding
