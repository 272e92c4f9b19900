"""A rough equation in fixed terms: enough to tell good wiring, or a good filter, from bad."""

from collections.abc import Sequence

import numpy as np

from rigwatch.core.analyses.equation.design.filters import WeakFormFilters
from rigwatch.core.analyses.equation.design.model import RigModel
from rigwatch.core.analyses.equation.design.rows import MotionSignals
from rigwatch.core.models.terms import term_named
from rigwatch.core.samples import Array
from rigwatch.core.stream.runs import ContiguousRun

# Damping first. Where the hysteretic force is not measured, its column is zero.
TERMS = tuple(map(term_named, ("v", "sgn(v)", "x", "x^2", "x*|x|", "x^3", "z")))
MOST_SAMPLES = 1 << 15
# Inertia or damping that carries less than this share of the force has no sign to speak of.
NOTABLE = 0.1


def excerpt(runs: Sequence[ContiguousRun], filters: WeakFormFilters) -> Array | None:
    """The start of the longest run, if it gives enough rows for a rough equation."""
    longest = max(runs, key=lambda run: run.samples.shape[1]).samples
    samples = longest[:, : max(MOST_SAMPLES, 2 * filters.span + 400 * filters.step)]
    return samples if samples.shape[1] >= filters.span + 60 * filters.step else None


def rough_errors(model: RigModel, filters: WeakFormFilters, samples: Array) -> tuple[Array, bool]:
    """The errors, whose squares sum to the share of the force that is left; and whether the
    equations are physical, which they are not if inertia and damping come out negative."""
    links = [link.with_terms(TERMS) for link in model.links if not link.is_law]
    motion, errors, physical = MotionSignals(model, filters, ContiguousRun(0, samples)), [], True
    for link in links:
        rows = motion.rows(link, {})
        inertia = rows[link.inertia] * (link.mass is None)
        matrix = np.array([inertia, *rows[link.term_columns], rows[link.unit]])
        target = rows[link.load] - (link.mass or 0.0) * rows[link.inertia]
        _, values = regress(target, matrix)
        spread = target.std() + 1e-300
        errors.append((target - values @ matrix) / (spread * (len(target) * len(links)) ** 0.5))
        shares = values * matrix.std(axis=1) / spread
        signs = shares[0], shares[1] + shares[2]
        physical &= bool(min(signs) > -NOTABLE or max(signs) > NOTABLE)
    return np.concatenate(errors), physical


def regress(target: Array, columns: Sequence[Array] | Array) -> tuple[float, Array]:
    """The share of the target's variance that least squares leaves, and the weights."""
    matrix = np.array(columns)
    norms = np.linalg.norm(matrix, axis=1) + 1e-300
    if not np.isfinite(norms.sum() + target @ target):
        return np.inf, np.zeros(len(matrix))
    weights = np.linalg.lstsq((matrix / norms[:, None]).T, target)[0] / norms
    left = np.sum((target - weights @ matrix) ** 2) / (len(target) * target.var() + 1e-300)
    return float(left), weights
