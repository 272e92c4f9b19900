"""Choose a link's terms: the RVM proposes, and Gibbs screening decides."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rigwatch.core.analyses.equation.design.gram import Gram, spread_of, square, variance_of
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.selection.fit import (
    LinkCalibration,
    LinkFit,
    refit,
    regression,
)
from rigwatch.core.analyses.equation.selection.rvm import MOST_STEPS, maximise_evidence
from rigwatch.core.analyses.equation.selection.screening import (
    GibbsChain,
    prior_scale,
    sample_models,
    sampler_arguments,
)
from rigwatch.core.analyses.equation.selection.squares import (
    NO_COLUMN,
    as_indices,
    normal_matrix,
    sweep,
)
from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array, Flags, Indices
from rigwatch.core.settings import ScreeningSettings

# The RVM admits any term with q² > s, as noise does one time in three. Each pays this, in nats.
TERM_COST = 4.0
# With enough data every term of a real rig is significant. Explaining less than this share of
# the force, beyond what the other terms do, earns half a nat; so about 4 times this is the least
# that a term can add.
RESOLUTION = 4e-4
# A term with no plain physical name must add this much more of the force for each nat it costs.
SHARE_PER_COST = 2.5e-3
# Misfit counts as this few rows: a term must then cut the residual about 1.5 times.
MISFIT_ROWS = 30.0
# Damping that is this significant is in the equation however small it is.
DAMPING_SIGMAS = 5.0
# A function is not chosen beside a term that differs from it by less than this share of its
# energy. Their difference would only imitate a third term, as x − sin(x) does x³.
NEAR_DUPLICATE = 1e-4


class TermSelection(NamedTuple):
    """The chosen terms, with the RVM's state for the next window and the screening's chain."""

    fit: LinkFit
    precisions: Array
    chain: GibbsChain


class RvmProposal(NamedTuple):
    """The RVM's answer, as in `RvmFit`, and the problem that it was set.

    `matrix` is of the regressors and then the target, at unit norm. `penalties` are each
    regressor's cost in nats.
    """

    precisions: Array
    noise_variance: float
    matrix: Array
    rows: float
    penalties: Array


def discover(
    link: Link,
    calibration: LinkCalibration,
    gram: Gram,
    settings: ScreeningSettings,
    start: Array | None = None,
    seed: int = 0,
    barred: Sequence[int] = (),
    established: bool = False,
) -> TermSelection:
    """The RVM, from the precisions in `start`, then Gibbs screening from the RVM's terms.

    Where there is misfit, damping that is negative beside hysteresis only offsets too much of
    that. Such a term is `barred`, and the others are chosen again. An element that is a candidate
    only because calibration `established` it has paid for its parameters, and is now a plain term.
    """
    precisions, pinned, sloped = _starting_point(link, gram, start, barred, established)
    regressors, target = _regression(link, calibration.misfit)
    log_priors, burn_in, samples, mixed_seed = sampler_arguments(settings, seed)
    models, scores, marginals, chosen = _discover(
        gram.white, gram.plain, gram.rows, regressors, target, link.load, link.costs,
        link.unnamed_costs, link.parents, pinned, calibration.inflation,
        min(gram.rows, calibration.most_rows), precisions, log_priors, burn_in, samples, mixed_seed,
    )  # fmt: skip
    best = link.terms_among(chosen.tolist())
    if sloped and start is not None and (dropped := set(sloped).difference(best)):
        start = start.copy()
        start[list(dropped)] = np.inf
        return discover(link, calibration, gram, settings, start, seed, barred, established)
    if link.functions and (copies := _duplicates(link, gram, best, NEAR_DUPLICATE)):
        return discover(
            link, calibration, gram, settings, start, seed, [*barred, *copies], established
        )
    fit = refit(link, calibration, gram, link.with_slopes(best))
    if calibration.most_rows < np.inf and not link.stateful.keys().isdisjoint(best):
        free = (column for column in best if column not in link.kept)
        if active := [c for c in free if link.terms[c].is_dissipative and fit.values[c] < 0]:
            return discover(
                link, calibration, gram, settings, start, seed, [*barred, *active], established
            )
    if _lacks_its_damping(link, calibration, gram, best):
        damped = link.keeping([*link.kept, link.index["v"]])
        return discover(damped, calibration, gram, settings, start, seed, barred, established)
    return TermSelection(fit, precisions, GibbsChain(models, scores, marginals))


def _lacks_its_damping(
    link: Link, calibration: LinkCalibration, gram: Gram, terms: list[int]
) -> bool:
    """Whether an oscillator has been left with no loss at all, though the data show one.

    Light damping is a tiny share of the force, yet it alone sets a resonance's height and decay.
    """
    if not link.dissipative.isdisjoint(terms) or link.mass == 0 or "v" not in link.index:
        return False
    if link.index.get("x") not in terms or link.index["v"] in link.kept:
        return False
    fit = refit(link, calibration, gram, link.with_slopes([*terms, link.index["v"]]))
    return bool(fit.values[link.index["v"]] > DAMPING_SIGMAS * fit.stds[link.index["v"]])


def propose(
    link: Link, calibration: LinkCalibration, gram: Gram, start: Array | None
) -> RvmProposal:
    """Run the RVM alone on the terms, their slopes and the mass's partner."""
    precisions, pinned, _ = _starting_point(link, gram, start, (), established=False)
    rows = min(gram.rows, calibration.most_rows)
    noise, matrix, _, penalties = _propose(
        gram.white, *_regression(link, calibration.misfit), link.costs, pinned,
        calibration.inflation, rows, rows / gram.rows, precisions,
    )  # fmt: skip
    return RvmProposal(precisions, noise, matrix, rows, penalties)


@lru_cache(maxsize=256)
def _regression(link: Link, misfit: bool) -> tuple[Indices, Array]:
    """The regressors, with the mass's partner last, and the weights that make the target."""
    target, partner = regression(link, misfit)
    return as_indices(*link.regressors, NO_COLUMN if partner is None else partner), target


def _starting_point(
    link: Link, gram: Gram, start: Array | None, barred: Sequence[int], established: bool
) -> tuple[Array, Array, list[int]]:
    """The RVM's first precisions, a cost for each as in `Link.pinned`, and the terms that have
    brought their slopes in with them."""
    pinned = link.pinned
    if link.functions:
        barred = [*barred, *_duplicates(link, gram, link.term_columns, RESOLUTION**2)]
    precisions = np.full(len(pinned), np.inf) if start is None else start.copy()
    if barred or link.slope_columns:
        pinned = pinned.copy()
    for column in barred:
        pinned[column] = precisions[column] = np.inf
    # Near resonance, stiffness and damping pay only together, so both are always offered as in.
    for column in link.linear:
        if precisions.item(column) == np.inf:
            precisions[column] = 1e-6
    sloped = []
    for term, slopes in link.slope_columns.items():
        pinned[term] += (
            -link.costs[term] if established and link.is_spare(term) else TERM_COST * len(slopes)
        )
        # A term that was in brings its slopes, so that a moved parameter adds no false term.
        if precisions[term] < np.inf and gram.white.diagonal()[slopes].min() > 1e-200:
            pinned[slopes] = -np.inf
            sloped.append(term)
    return precisions, pinned, sloped


def _duplicates(link: Link, gram: Gram, terms: Sequence[int], within: float) -> list[int]:
    """The functions among `terms` that another of them equals, but for a factor and this share of
    their energy. Products, kept terms and earlier functions are preferred."""
    optional = [
        c for c in link.functions if c in terms and not (c in link.kept or c in link.slope_columns)
    ]
    if not optional:
        return []
    order = [c for c in terms if c not in optional and c not in link.slope_columns] + optional
    products = gram.plain[np.ix_(order, order)]
    is_alike = products**2 > (1 - within) * np.outer(products.diagonal(), products.diagonal())
    first = len(order) - len(optional)
    return [column for i, column in enumerate(optional, first) if is_alike[i, :i].any()]


@compiled
def _propose(
    white: Array, regressors: Indices, target: Array, costs: Array, pinned: Array,
    inflation: Array, rows: float, counted: float, precisions: Array,
) -> tuple[float, Array, Array, Array]:  # fmt: skip
    matrix, norms = normal_matrix(white, regressors, target)
    penalties = _penalties(matrix, costs, pinned, inflation, counted)
    with_term_cost = np.empty(len(penalties))
    for k in range(len(penalties)):
        with_term_cost[k] = penalties[k] + TERM_COST
    _, noise = maximise_evidence(matrix, rows, with_term_cost, precisions, np.empty(MOST_STEPS + 1))
    return noise, matrix, norms, penalties


@compiled
def _discover(
    white: Array, plain: Array, all_rows: float, regressors: Indices, target: Array, load: int,
    costs: Array, unnamed_costs: Array, parents: Indices, pinned: Array, inflation: Array,
    rows: float, precisions: Array, log_priors: Array, burn_in: int, samples: int, seed: int,
) -> tuple[Flags, Array, Array, Indices]:  # fmt: skip
    """Run the RVM on `precisions`. Then screen its problem, charged so that a term must also be
    large enough to matter. Returns the fields of a `GibbsChain`, and its best model."""
    noise, matrix, norms, penalties = _propose(
        white, regressors, target, costs, pinned, inflation, rows, rows / all_rows, precisions
    )
    load_spread = spread_of(plain, all_rows, load)
    weights, active = _residual_weights(matrix, norms, regressors, target, precisions)
    residual, force = noise * rows, abs(weights[load]) * load_spread
    if not force:
        force = np.sqrt(variance_of(plain, all_rows, target))
    # Sizes are judged on plain rows, and evidence on whitened ones: the gains convert between them.
    plain_residual = (square(plain, weights) + 1e-10 * square(plain, target)) / all_rows
    floor = min(rows * RESOLUTION**2 * force * force * ((residual + 1e-10) / plain_residual), rows)
    share = SHARE_PER_COST * force / norms[-1]
    least = share * share * all_rows / (residual + floor)
    _charge_for_size(penalties, unnamed_costs, white, plain, least, rows)
    matrix[-1, -1] += floor
    g = prior_scale(rows, 1 / (residual + floor), active)
    start = np.empty(len(precisions), np.bool_)
    for k in range(len(start)):
        start[k] = precisions[k] < np.inf
    models, scores, marginals = sample_models(
        matrix, rows, parents, penalties, g, start, log_priors, burn_in, samples, seed
    )
    best_turn, best, count = 0, np.empty(len(start), np.int64), 0
    for turn in range(len(scores)):
        best_turn = turn if scores[turn] > scores[best_turn] else best_turn
    for k in range(len(start)):
        best[count] = k
        count += models[best_turn, k]
    return models, scores, marginals, best[:count]


@compiled
def _penalties(
    matrix: Array, costs: Array, pinned: Array, inflation: Array, counted: float
) -> Array:
    """A term whose estimate scatters more than its error bar says must clear a higher bar."""
    penalties = np.full(len(pinned), np.inf)
    for k in range(len(penalties)):
        if matrix[k, k] > 0.5:
            excess = max(inflation[k] * counted - 1, 0.0)
            penalties[k] = pinned[k] + costs[k] + excess * (costs[k] + 2 * TERM_COST)
    return penalties


@compiled
def _residual_weights(
    matrix: Array, norms: Array, regressors: Indices, target: Array, precisions: Array
) -> tuple[Array, int]:
    """The weights that sum a row to the RVM's error, and how many regressors it uses."""
    swept, weights, active = matrix.copy(), target.copy(), 0
    for k in range(len(precisions)):
        if precisions[k] < np.inf:
            swept[k, k] += precisions[k]
            sweep(swept, k)
    for k in range(len(precisions)):
        if precisions[k] < np.inf:
            weights[regressors[k]] -= swept[k, -1] * norms[-1] / norms[k]
            active += 1
    return weights, active


@compiled
def _charge_for_size(
    penalties: Array, costs: Array, white: Array, plain: Array, least: float, rows: float
) -> None:
    for k in range(len(penalties)):
        gain = white[k, k] / (plain[k, k] + 1e-300)
        penalties[k] += rows / 2 * np.log1p(least * costs[k] ** 2 * gain)
