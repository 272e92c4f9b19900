"""The RVM against the formulas that define it, on N × N matrices."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from rigwatch.core.analyses.equation.selection.rvm import factors, fit_rvm

ROWS, TERMS, TRUE = 60, 10, [1, 4, 7]
SEEDS = pytest.mark.parametrize("seed", range(12))


def problem(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(ROWS, TERMS)) + rng.normal(size=(ROWS, 1))
    target = columns[:, TRUE] @ [3.0, -2.0, 1.0] + 0.2 * rng.normal(size=ROWS)
    both = np.c_[columns, target]
    both /= np.linalg.norm(both, axis=0)
    return both[:, :-1], both[:, -1], both.T @ both


def covariance(columns, precisions):
    """Of the target, for unit noise."""
    return np.eye(ROWS) + columns / precisions @ columns.T


def log_evidence(columns, target, precisions, variance):
    return multivariate_normal(cov=variance * covariance(columns, precisions)).logpdf(target)


@SEEDS
@pytest.mark.parametrize("cost", [0.0, 4.0])
def test_the_marginal_likelihood_never_falls(seed, cost):
    columns, target, gram = problem(seed)
    costs = np.full(TERMS, cost)
    objective = fit_rvm(gram, ROWS, costs).objective
    assert len(objective) > len(TRUE) and (np.diff(objective) > 0).all()
    for steps, claimed in enumerate(objective):
        so_far = fit_rvm(gram, ROWS, costs, most_steps=steps)
        direct = log_evidence(columns, target, so_far.precisions, so_far.noise_variance)
        assert claimed == pytest.approx(direct - cost * len(so_far.active), abs=1e-6)


@SEEDS
def test_sparsity_and_quality_agree_with_their_definitions(seed):
    columns, target, gram = problem(seed)
    rng = np.random.default_rng(seed)
    precisions = np.where(rng.random(TERMS) < 0.5, np.inf, 10 ** rng.uniform(-3, 1, TERMS))
    sparsity, quality = np.empty(TERMS), np.empty(TERMS)
    misfit, log_determinant = factors(gram, precisions, sparsity, quality)
    whole = covariance(columns, precisions)
    assert misfit == pytest.approx(target @ np.linalg.solve(whole, target))
    assert log_determinant == pytest.approx(np.linalg.slogdet(whole)[1])
    for k, column in enumerate(columns.T):
        without = covariance(columns, np.where(np.arange(TERMS) == k, np.inf, precisions))
        direct = column @ np.linalg.solve(without, np.c_[column, target])
        assert [sparsity[k], quality[k]] == pytest.approx(direct, rel=1e-7)


@SEEDS
def test_no_single_precision_or_noise_variance_does_better(seed):
    columns, target, gram = problem(seed)
    found = fit_rvm(gram, ROWS, np.zeros(TERMS))
    best = log_evidence(columns, target, found.precisions, found.noise_variance)
    for k in range(TERMS):
        for precision in [*np.logspace(-5, 3, 9), np.inf]:
            moved = np.where(np.arange(TERMS) == k, precision, found.precisions)
            assert log_evidence(columns, target, moved, found.noise_variance) < best + 2e-3
    for factor in (0.95, 1.05):
        assert log_evidence(columns, target, found.precisions, factor * found.noise_variance) < best


@SEEDS
def test_the_posterior_is_that_of_a_gaussian_process(seed):
    columns, target, gram = problem(seed)
    found = fit_rvm(gram, ROWS, np.full(TERMS, 6.0))
    assert found.active == TRUE
    prior = np.diag(1 / found.precisions[TRUE])
    gain = prior @ columns[:, TRUE].T @ np.linalg.inv(covariance(columns, found.precisions))
    mean, spread = found.posterior(gram)
    np.testing.assert_allclose(mean, gain @ target, rtol=1e-7)
    direct = found.noise_variance * (prior - gain @ columns[:, TRUE] @ prior)
    np.testing.assert_allclose(spread, direct, rtol=1e-5)


@SEEDS
def test_a_warm_start_ends_where_a_cold_one_does_in_fewer_steps(seed):
    costs = np.full(TERMS, 6.0)
    earlier = fit_rvm(problem(seed + 100)[2], ROWS, costs)
    cold = fit_rvm(problem(seed)[2], ROWS, costs)
    warm = fit_rvm(problem(seed)[2], ROWS, costs, earlier.precisions)
    assert warm.active == cold.active and len(warm.objective) < len(cold.objective)
    assert warm.objective[-1] == pytest.approx(cold.objective[-1], abs=0.01)


def test_infinite_costs_keep_a_term_in_or_out():
    costs = np.full(TERMS, 6.0)
    costs[[0, TRUE[0]]] = -np.inf, np.inf
    active = fit_rvm(problem(0)[2], ROWS, costs).active
    assert 0 in active and TRUE[0] not in active


def test_twin_and_empty_columns_give_a_finite_fit():
    columns, target, _ = problem(0)
    columns[:, 0], columns[:, 2] = columns[:, TRUE[0]], 0.0
    both = np.c_[columns, target]
    found = fit_rvm(both.T @ both, ROWS, np.full(TERMS, 6.0))
    assert np.isfinite(found.objective).all()
    assert found.active in (TRUE, [0, *TRUE[1:]])
