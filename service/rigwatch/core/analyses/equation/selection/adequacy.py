"""Whether the best equation is a good one."""

from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.selection.fit import LinkCalibration, LinkFit, nmse, refit

# In percent. Misfit below this is ordinary on a real rig.
LARGE_NMSE = 1.0
# An equation that needs this many terms with no plain physical name is a curve fit.
MANY_UNNAMED_TERMS = 3
UNTRIED = (
    ". For hysteresis, a clearance, an end stop or a power law, name no library and no terms, or "
    "add the library hysteresis, gap or power"
)


def inadequacy(link: Link, calibration: LinkCalibration, gram: Gram, fit: LinkFit) -> str | None:
    """Why the equation does not describe the rig; None if it does."""
    untried = "" if link.unasked else UNTRIED
    error = nmse(link, gram, fit.values)
    if calibration.misfit and error > LARGE_NMSE:
        if link.mass and gram.spread(link.load):
            free = refit(
                link.with_unknown_mass(), calibration, gram, [*{*fit.columns, *link.linear}]
            )
            if nmse(link, gram, free.values) < error / 4:
                return (
                    f"the equation does not fit with a mass of {link.mass:g}, and the data suggest "
                    f"{free.values[link.inertia]:.3g}: check it, and that its unit is the force's "
                    "over the acceleration's"
                )
        cause = "Suspect another mode or an unmeasured force"
        if link.mass == 0 and not link.is_law:
            cause = "In a damper, chatter, a peak at breakaway or heating can leave a few percent"
        return (
            f"the equation does not fit: it leaves {error:.2g}% of the force's variance, which "
            f"noise does not explain. {cause}{untried}"
        )
    chosen = [
        c for c in link.terms_among(fit.columns) if c not in (*link.kept, *link.slope_columns)
    ]
    if sum(link.unnamed_costs[column] > 0 for column in chosen) >= MANY_UNNAMED_TERMS:
        return (
            "the equation does not fit: its many terms only trace a curve that no candidate has"
            + untried
        )
    return None
