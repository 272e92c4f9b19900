"""One physical change is one alert, though it moves several terms of an equation."""

from collections.abc import Sequence
from dataclasses import replace

from rigwatch.core.analyses.equation.baseline.comparison import BaselineComparator
from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.diagnosis.explanation import LinkDiagnosis
from rigwatch.core.models.terms import FRICTION
from rigwatch.core.tracking import thresholds
from rigwatch.core.tracking.findings import Finding, with_std


def describes_friction(comparator: BaselineComparator, finding: Finding) -> bool:
    """Whether it is of one of the terms that together describe a link's hysteresis.

    Those are the kinds of dry friction. With no inertia and with misfit, the terms are a curve fit
    to one damper, so it is any of them.
    """
    link = comparator.link
    if link.mass == 0 and comparator.calibration.misfit and not link.is_law:
        return True
    return bool(link.stateful) and _is_dry_friction(link, finding)


def _is_dry_friction(link: Link, finding: Finding) -> bool:
    return finding.term in (FRICTION, *map(link.name, link.stateful))


def merged(
    findings: Sequence[Finding],
    comparator: BaselineComparator,
    diagnosis: LinkDiagnosis,
    gram: Gram,
    earlier: Sequence[Finding],
) -> list[Finding]:
    """A link's findings, with those of one change as one.

    They are those that describe its friction and, where there is no inertia, those whose
    coefficients have changed by the same factor. The one that remains is that of an `earlier`
    finding, so that its alert goes on, or else that of the largest force at the baseline. Dry
    friction comes first, since a damper's other terms can largely cancel one another.
    """
    link, known = comparator.link, {each.subject for each in earlier}
    forces = abs(comparator.reference.fit.values) * gram.rms

    def rank(each: Finding) -> tuple[bool, bool, bool, float]:
        force = forces[link.index[str(each.term)]]
        return each.subject in known, not each.parameter, _is_dry_friction(link, each), force

    def is_same_change(one: Finding, other: Finding) -> bool:
        if describes_friction(comparator, one) and describes_friction(comparator, other):
            return True
        if link.mass != 0 or link.is_law or not (one.baseline and other.baseline):
            return False
        if one.parameter or other.parameter:
            return False
        changes = [diagnosis.changes[link.index[str(each.term)]] for each in (one, other)]
        first, second = (each.size / each.expected for each in changes)
        variance = sum((each.total_std / each.expected) ** 2 for each in changes)
        return (first - second) ** 2 < thresholds.RELEASE_SIGMAS**2 * variance

    groups: dict[Finding, list[Finding]] = {}
    for each in sorted(findings, key=rank, reverse=True):
        if named := next((first for first in groups if is_same_change(first, each)), None):
            groups[named].append(each)
        else:
            groups[each] = []
    return [_with_others(each, groups[each]) for each in findings if each in groups]


def _with_others(named: Finding, others: Sequence[Finding]) -> Finding:
    """Another set of terms is another `cause`, so that the alert is updated with them."""
    if not others:
        return named
    names = [f"the {e.parameter} of {e.term}" if e.parameter else str(e.term) for e in others]
    moves = (
        f"{name} went from {with_std(each.baseline or 0.0, None, each.si)} "
        f"to {with_std(each.value or 0.0, None, each.si)}"
        for name, each in zip(names, others, strict=True)
    )
    is_critical = any(each.severity == "critical" for each in others)
    return replace(
        named,
        message=f"{named.message} With it, {', and '.join(moves)}.",
        severity="critical" if is_critical else named.severity,
        cause=", ".join(sorted(names)),
    )
