"""The probability that a rig has a term at all, however small.

The screening that chooses the equation asks whether a term is large enough to matter, so it gives
low probabilities to small terms that are really there. Here the same sampler runs with no least
size, and with a prior under which a term is as likely to be 0.1% of the force as 10% of it.
"""

import numpy as np

from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.selection.choice import propose
from rigwatch.core.analyses.equation.selection.fit import LinkCalibration
from rigwatch.core.analyses.equation.selection.screening import (
    GibbsScreeningInputs,
    prior_scale,
    run_chain,
)
from rigwatch.core.settings import ScreeningSettings

# If |b| is log-uniform over R = 1,000 to one, a term that is z standard deviations large has the
# Occam factor √(2π) / (2·z·ln R). Presence is in doubt only near z = 2, where that is e^−2.4.
OCCAM_NATS = 2.4


def presence(
    link: Link, calibration: LinkCalibration, gram: Gram, settings: ScreeningSettings
) -> dict[str, float]:
    """For each candidate that has a column. An element with no fitted parameters has none."""
    proposal = propose(link, calibration, gram, None)
    rows, start = proposal.rows, proposal.precisions < np.inf
    g = prior_scale(rows, 1 / (proposal.noise_variance * rows), int(start.sum()))
    # This replaces the g-prior's Occam factor, (1 + g)^−½.
    costs = proposal.penalties + OCCAM_NATS - np.log1p(g) / 2
    candidates = GibbsScreeningInputs(proposal.matrix, rows, link.parents, costs, g)
    marginals = run_chain(candidates, start, settings).marginals
    return {link.name(c): float(marginals[c]) for c in link.term_columns if costs[c] < np.inf}
