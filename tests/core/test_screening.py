"""Gibbs screening against the exact enumeration of every model."""

from itertools import combinations, product

import numpy as np
import pytest

from rigwatch.core.analyses.equation.selection.screening import GibbsScreeningInputs, run_chain
from rigwatch.core.settings import ScreeningSettings

ROWS, CHAINS = 40, 24
PRIORS = [{}, {"main": 0.5, "with_parent": 0.4, "without_parent": 0.05}]


def problem(seed, mains):
    """Look-alike main effects, their interactions and two strays, in noise that leaves doubt."""
    rng = np.random.default_rng(seed)
    effects = rng.normal(size=(mains, ROWS)) + 1.5 * rng.normal(size=ROWS)
    pairs = list(combinations(range(mains), 2))
    columns = np.array([*effects, *(effects[i] * effects[j] for i, j in pairs)])
    columns = np.vstack([columns, rng.normal(size=ROWS), columns[0] + 0.1 * rng.normal(size=ROWS)])
    response = columns[0] + 0.4 * columns[mains] + 2 * rng.normal(size=ROWS)
    both = np.vstack([columns, response])
    both /= np.linalg.norm(both, axis=1)[:, None]
    parents = np.array([(-1, -1)] * mains + pairs + [(-1, -1)] * 2)
    costs = rng.uniform(0, 1, len(columns))
    return both, GibbsScreeningInputs(both @ both.T, ROWS, parents, costs, float(ROWS))


def enumerated(both, candidates, settings):
    """Every allowed model, and its log posterior from the response's full covariance."""
    columns, response, costs = both[:-1].T, both[-1], candidates.costs
    choices = [
        (True,) if c == -np.inf else (False,) if c == np.inf else (False, True) for c in costs
    ]
    models, scores = np.array(list(product(*choices))), []
    for model in models:
        basis = np.linalg.qr(columns[:, model]).Q
        spread = np.eye(ROWS) + candidates.g * basis @ basis.T
        score = -np.linalg.slogdet(spread)[1] / 2
        score -= ROWS / 2 * np.log(response @ np.linalg.solve(spread, response))
        for k in np.flatnonzero(np.isfinite(costs)):
            chance = settings.main
            if candidates.parents[k, 0] >= 0:
                has_parent = model[candidates.parents[k]].any()
                chance = settings.with_parent if has_parent else settings.without_parent
            score += np.log(chance) - costs[k] if model[k] else np.log(1 - chance)
        scores.append(score)
    weights = np.exp(np.array(scores) - max(scores))
    return models, weights / weights.sum()


def assert_within_sampling_error(estimates, exact):
    error = np.std(estimates, axis=0, ddof=1) / len(estimates) ** 0.5
    assert error.max() < 0.01, "the chains are too short to test anything"
    assert (np.abs(np.mean(estimates, axis=0) - exact) <= 5 * error + 2e-4).all()


@pytest.mark.parametrize("priors", PRIORS)
@pytest.mark.parametrize(("seed", "mains"), [(0, 2), (1, 3), (2, 4), (3, 4)])
def test_probabilities_agree_with_enumeration(seed, mains, priors):
    both, candidates = problem(seed, mains)
    if seed == 3:
        candidates.costs[[1, 5]] = -np.inf, np.inf
    settings = ScreeningSettings(samples=2000, **priors)
    models, exact = enumerated(both, candidates, settings)
    marginals = exact @ models
    assert ((marginals > 0.1) & (marginals < 0.9)).sum() >= 2

    start = np.zeros(len(marginals), bool)
    chains = [run_chain(candidates, start, settings, seed) for seed in range(CHAINS)]
    assert_within_sampling_error([each.marginals for each in chains], marginals)
    assert_within_sampling_error([each.models.mean(axis=0) for each in chains], marginals)
    best = np.argsort(-exact)[:3]
    visits = [[(each.models == models[i]).all(axis=1).mean() for i in best] for each in chains]
    assert_within_sampling_error(visits, exact[best])

    ranked = chains[0].ranked(3)
    assert [effects for effects, _, _ in ranked] == [tuple(np.flatnonzero(m)) for m in models[best]]
    assert ranked[1][1] / ranked[0][1] == pytest.approx(exact[best[1]] / exact[best[0]])


def test_a_chain_leaves_a_look_alike_that_no_single_flip_can():
    rng = np.random.default_rng(0)
    true = rng.normal(size=500)
    both = np.array([true + 0.05 * rng.normal(size=500), true, true + 0.01 * rng.normal(size=500)])
    both /= np.linalg.norm(both, axis=1)[:, None]
    # So costly that holding both is never visited.
    candidates = GibbsScreeningInputs(
        both @ both.T, 500, np.full((2, 2), -1), np.full(2, 1500.0), 1e6
    )
    chain = run_chain(candidates, np.array([True, False]), ScreeningSettings())
    assert chain.marginals.round(3).tolist() == [0, 1]


def test_the_seed_alone_decides_the_chain():
    _, candidates = problem(0, 3)
    start = np.zeros(len(candidates.costs), bool)
    first, again, other = (
        run_chain(candidates, start, ScreeningSettings(seed=s)) for s in (1, 1, 2)
    )
    assert np.array_equal(first.models, again.models)
    assert not np.array_equal(first.models, other.models)
