"""Whether a baseline is good enough to judge by."""

import math
from collections.abc import Iterator

from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.model import RigModel
from rigwatch.core.events import BaselineEvent
from rigwatch.core.models.equation import HYSTERESIS, link_location
from rigwatch.core.models.terms import INERTIA, OFFSET
from rigwatch.core.tracking.findings import Finding

POOR = "the baseline is too poor to judge by"


def place_of(link: Link, several: bool) -> str:
    """Where a link is, as words to follow a noun; nothing if there is only one place."""
    if link.is_law:
        in_chain = link.location != HYSTERESIS
        return " in the hysteresis law" + f" of link {link_location(link.level)}" * in_chain
    return f" of link {link.location}" if several else ""


def poor_links(model: RigModel, baseline: BaselineEvent) -> Iterator[Finding]:
    """The links in whose baseline a loss of half of the force would not show.

    Each term would then move by some share of its least detectable change. A damper's terms are
    alike, so their shares add up.
    """
    for link in model.links:
        given = (OFFSET, INERTIA) if link.mass is not None else (OFFSET,)
        terms = baseline.equations[link.location].terms
        fitted = {name: abs(each.value) for name, each in terms.items() if name not in given}
        min_change = baseline.detectable[link.location]
        if sum(size / 2 / min_change.get(name, math.inf) for name, size in fitted.items()) > 1:
            continue
        why = "not even the loss of half of the force would show" if fitted else "it has no terms"
        message = (
            f"The baseline{place_of(link, len(model.links) > 1)} is too poor to judge by: {why}. "
            "Check that the force is measured, and that the window holds several cycles; see "
            "`rigwatch identify` on a recording, and then `rebaseline`."
        )
        yield Finding("not_watched", baseline.time, message, "critical", link.location)
