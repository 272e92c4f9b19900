"""Each compiled loop against a plain version. The RVM's and the sampler's have their own files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rigwatch.core.analyses.equation.baseline.evidence import (
    ChangeEvidence,
    evidence_matrix,
    largest,
)
from rigwatch.core.analyses.equation.baseline.kinematics import kinematic_fit
from rigwatch.core.analyses.equation.design.gram import Gram, square
from rigwatch.core.analyses.equation.design.loops import (
    combine,
    correlate,
    filter_into,
    weak_derivatives,
)
from rigwatch.core.analyses.equation.design.model import build_model
from rigwatch.core.analyses.equation.design.product_rows import product_rows
from rigwatch.core.analyses.equation.design.rows import AT_REST
from rigwatch.core.analyses.equation.selection import choice, identifiability, squares
from rigwatch.core.analyses.equation.selection.fit import LinkCalibration, refit
from rigwatch.core.analyses.equation.windows.packed import PackedLayout
from rigwatch.core.analyses.equation.windows.statistics import add_motion
from rigwatch.core.models.elements import LinkState
from rigwatch.core.models.terms import FAMILIES, HYSTERESIS_LAWS, term_named
from rigwatch.core.settings import ModelSettings
from rigwatch.core.stream.spikes import MARGIN, remove_spikes
from rigwatch.core.stream.statistics import ChannelStatistics, sum_channels

pytestmark = pytest.mark.parametrize("seed", range(4))
STRIDES = pytest.mark.parametrize(("stride", "taps"), [(1, 9), (1, 23), (3, 17), (7, 36), (9, 4)])


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


@pytest.fixture
def rows(rng):
    """Correlated columns in very different units. Shape (column, row)."""
    return (rng.normal(size=(9, 80)) + rng.normal(size=80)) * 10 ** rng.uniform(-6, 6, (9, 1))


def plain_correlate(signals, taps, stride):
    return np.array([np.correlate(each, taps)[::stride] for each in signals])


def regress(target, columns):
    norms = np.linalg.norm(columns, axis=1)
    return np.linalg.lstsq((columns / norms[:, None]).T, target)[0] / norms


def link_of(*channels, **settings):
    return build_model(channels, ModelSettings(terms="a,v,x", **settings)).links[0]


@STRIDES
def test_correlate(rng, stride, taps):
    signals, taps = rng.normal(size=(3, rng.integers(50, 90))), rng.normal(size=taps)
    assert_allclose(correlate(signals, taps, stride), plain_correlate(signals, taps, stride))
    assert correlate(signals[:, :3].copy(), taps, stride).shape == (3, 0)


def test_filters_write_every_row_and_nothing_beyond(rng):
    """At each length about a whole number of vectors."""
    for length in range(1, 70):
        taps = rng.normal(size=rng.integers(1, 20))
        signal, out = rng.normal(size=length + len(taps) - 1), np.full(length + 16, np.nan)
        filter_into(out[8:-8], signal, taps, 1)
        assert_allclose(out[8:-8], np.correlate(signal, taps), atol=1e-12)
        assert np.isnan(out[:8]).all() and np.isnan(out[-8:]).all()


@STRIDES
def test_product_rows(rng, stride, taps):
    state, taps = rng.normal(size=(3, rng.integers(50, 90))), rng.normal(size=taps)
    terms = [*FAMILIES["default"], *HYSTERESIS_LAWS]
    padded = np.pad(state, ((0, 0), (1, 1)), "edge")
    signs = np.clip(4 * state / np.abs(padded[:, 2:] - padded[:, :-2]), -1, 1)
    bare = {"sgn(x)": signs[0], "sgn(v)": signs[1]}
    signals = [bare.get(term.name, term.evaluate(LinkState(*state))) for term in terms]
    factors = np.array([term.factors for term in terms], int)
    found = product_rows(state, factors, taps[None], stride, len(terms) + 2)
    assert_allclose(found[:-2], plain_correlate(signals, taps, stride), atol=1e-9)
    assert found[-2:].shape[0] == 2 and not found[-2:].any()


@STRIDES
def test_weak_derivatives(rng, stride, taps):
    signals, kernel = rng.normal(size=(3, 80)), rng.normal(size=(3, taps))
    wanted = np.array([(2, 0), (0, 1), (2, 2)])
    plain = [plain_correlate(signals, kernel[order], stride)[i] for i, order in wanted]
    assert_allclose(weak_derivatives(signals, wanted, kernel, stride), plain)


def test_combine_leaves_lines_that_have_no_weight(rng):
    out, sources = rng.normal(size=(4, 30)), rng.normal(size=(3, 30))
    weights, expected = np.array([[1.0, 0, -2], [0, 0, 0], [3, 3, 3]]), out.copy()
    expected[2] = weights[0] @ sources
    combine(out, np.array([2, 1, -1]), weights, sources)
    assert_allclose(out, expected)


def test_sweep(rng):
    columns = rng.normal(size=(6, 30))
    gram = columns @ columns.T
    swept = gram.copy()
    for k in (2, 0, 1):
        squares.sweep(swept, k)
    inverse = np.linalg.inv(gram[:3, :3])
    slopes = inverse @ gram[:3, 3:]
    assert_allclose(
        swept, np.block([[-inverse, slopes], [slopes.T, gram[3:, 3:] - gram[3:, :3] @ slopes]])
    )


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 16, 35])
def test_sweeping_all_but_the_last_column(rng, size):
    columns = rng.normal(size=(size, 30))
    found = columns @ columns.T
    expected = found + np.diag([0.5] * (size - 1) + [0.0])
    for k in range(size - 1):
        squares.sweep(expected, k)
    squares.sweep_all_but_last(found, 0.5)
    assert_allclose(found, expected, atol=1e-9)


def test_square_and_times(rng, rows):
    weights = rng.normal(size=9) / rows.std(axis=1)
    assert square(rows @ rows.T, weights) == pytest.approx(np.sum((weights @ rows) ** 2))
    assert_allclose(squares.times(rows @ rows.T, weights), rows @ (weights @ rows))


@pytest.mark.parametrize(("width", "count"), [(1, 3), (5, 0), (6, 17), (39, 40), (8, 33)])
def test_the_gram_statistics_of_the_last_rows(rng, width, count):
    white, plain = rng.normal(size=(width, 40)), rng.normal(size=(width, 48))
    layout = PackedLayout([2, width], channels=1)
    packed, _ = layout.of_samples(np.zeros((1, 50)), 0, np.zeros(1), (0.0, 0))
    layout.add_rows(packed, 1, white, plain, count)
    other, found = layout.unpack(packed).grams
    expected = Gram.of(white[:, 40 - count :], plain[:, 48 - count :])
    assert_allclose([found.white, found.plain], [expected.white, expected.plain], atol=1e-12)
    assert found.rows == pytest.approx(expected.rows) and not other.plain.any()


def test_packed_hops_add_up(rng):
    layout, hops = PackedLayout([3], channels=2), []
    samples, rows = rng.normal(size=(2, 2, MARGIN + 60)), rng.normal(size=(2, 3, 20))
    for hop in range(2):
        packed, has_no_holes = layout.of_samples(samples[hop], 0, np.zeros(2), (30.0 * hop, 1))
        layout.add_rows(packed, 0, 2 * rows[hop], rows[hop], 20)
        layout.add_motion(packed, 0, rows[hop], at_rest=5)
        hops.append(packed)
    window, both = layout.unpack(layout.added(*hops)), np.hstack(rows)
    assert has_no_holes and window.temperature == 15 and window.resting == [0.25]
    assert_allclose(window.grams[0].white, 4 * both @ both.T)
    assert_allclose(window.channel_statistics.spread, np.hstack(samples[..., MARGIN:]).std(axis=1))
    assert window.ranges(0)["v"] == (both[1].min(), both[1].max())


def test_least_squares(rng, rows):
    chosen, inflation = np.array([5, 0, 3]), rng.uniform(1, 4, 9)
    slopes, covariance = squares.least_squares(rows @ rows.T, 80.0, chosen, np.eye(9)[8], inflation)
    assert_allclose(slopes, regress(rows[8], rows[chosen]))
    variance = np.sum((rows[8] - slopes @ rows[chosen]) ** 2) / 77
    scale = np.sqrt(inflation[chosen]) / rows[chosen].std(axis=1)
    unit = rows[chosen] / rows[chosen].std(axis=1)[:, None]
    assert_allclose(covariance, variance * np.linalg.inv(unit @ unit.T) * np.outer(scale, scale))


def test_a_saturated_fit_skips_what_is_spanned(rows):
    rows[4], rows[6] = 3 * rows[1], 0.0
    weights, used = squares.saturated_fit(rows @ rows.T, np.arange(8), np.eye(9)[8])
    useful = rows[[0, 1, 2, 3, 5, 7]]
    assert used == 6
    assert_allclose(weights @ rows, rows[8] - regress(rows[8], useful) @ useful, rtol=1e-6)


@pytest.mark.parametrize("size", [1, 7, 8, 16, 35])
def test_a_saturated_fit_is_least_squares(rng, size):
    rows = rng.normal(size=(size + 1, 90))
    weights, used = squares.saturated_fit(rows @ rows.T, np.arange(size), np.eye(size + 1)[-1])
    assert used == size
    assert_allclose(weights[:-1], -regress(rows[-1], rows[:-1]))


def test_a_regression_of_acceleration_becomes_a_balance_of_force(rng):
    link = link_of("displacement", "force")
    rows = rng.normal(size=(link.width, 200))
    rows[link.load] = [2, 3, 5] @ rows[:3] + 0.1 * rng.normal(size=200)
    rows[link.unit] = 1.0
    fit = refit(
        link, LinkCalibration(False, np.ones(link.width), None), Gram.of(rows, rows), [0, 1]
    )

    regressors = rows[[0, 1, link.load]]
    slopes = regress(rows[link.inertia], regressors)
    variance = np.sum((rows[link.inertia] - slopes @ regressors) ** 2) / 197

    def as_force(slopes):
        return np.array([-slopes[0], -slopes[1], 1]) / slopes[2]

    jacobian = np.array([as_force(slopes + 1e-20j * step).imag / 1e-20 for step in np.eye(3)]).T
    assert_allclose(fit.values[:3], as_force(slopes))
    direct = variance * jacobian @ np.linalg.inv(regressors @ regressors.T) @ jacobian.T
    assert_allclose(fit.covariance, direct, rtol=1e-6)


def test_the_rvms_error_and_the_penalties(rng, rows):
    white, target, regressors = rows @ rows.T, np.eye(9)[8], np.array([*range(7), -1])
    matrix, norms = squares.normal_matrix(white, regressors, target)
    precisions = np.array([0.1, np.inf, 2.0, *[np.inf] * 5])
    weights, active = choice._residual_weights(matrix, norms, regressors, target, precisions)
    unit = rows[[0, 2]] / norms[[0, 2], None]
    ridge = np.linalg.solve(unit @ unit.T + np.diag([0.1, 2.0]), unit @ rows[8])
    assert active == 2
    assert_allclose(weights @ rows, rows[8] - ridge @ unit)

    costs, inflation = rng.uniform(0, 5, 8), rng.uniform(1, 4, 8)
    penalties = choice._penalties(matrix, costs, np.zeros(8), inflation, 0.5)
    plain = costs + (inflation / 2 - 1).clip(0) * (costs + 2 * choice.TERM_COST)
    plain[-1] = np.inf
    assert_allclose(penalties, plain)
    choice._charge_for_size(penalties, costs, white, white / 3, 0.01, 80.0)
    assert_allclose(penalties, plain + 40 * np.log1p(0.03 * costs**2))


def test_weigh_integrates_the_wander_out(rng):
    rows, size, variance = rng.normal(size=(7, 50)), 5, 0.7
    noise, error, wander = rng.normal(size=7), rng.normal(size=7), rng.uniform(0.1, 1, size)
    shared = np.zeros((7, 7))
    shared[3:5, :2] = rng.normal(size=(2, 2))
    evidence = ChangeEvidence(
        evidence_matrix(rows @ rows.T, noise, error, wander, shared, variance), wander
    )

    spare = noise @ rows
    rows = rows - np.outer(rows @ spare / (spare @ spare), spare)
    wandering = (rows - shared @ rows)[:size] * wander[:, None]
    precision = np.linalg.inv(variance * np.eye(50) + wandering.T @ wandering)
    lines = np.vstack([rows[:size] * wander[:, None], error @ rows])
    assert_allclose(evidence.matrix, lines @ precision @ lines.T, atol=1e-9)

    sizes, stds = evidence.given([1, 3])
    for cause in range(size):
        free = sorted({1, 3, cause})
        covariance = np.linalg.inv(rows[free] @ precision @ rows[free].T)
        direct = covariance @ rows[free] @ precision @ (error @ rows)
        at = free.index(cause)
        assert [sizes[cause], stds[cause]] == pytest.approx([direct[at], covariance[at, at] ** 0.5])
    assert largest(sizes) == np.abs(sizes).max()
    assert largest(np.r_[np.nan, sizes]) == np.inf


def test_the_weakest_term_has_the_least_of_its_own(rng):
    rows, noise = rng.normal(size=(4, 100)), 1e-3 * rng.normal(size=(4, 100))
    rows[3] = rows[1] + 0.05 * rng.normal(size=100)
    ratios = []
    for k in range(4):
        own = np.insert(-regress(rows[k], np.delete(rows, k, 0)), k, 1)
        noisy = np.sum((own @ noise) ** 2) + identifiability.RESOLVED * rows[k] @ rows[k]
        ratios.append(np.sum((own @ rows) ** 2) / noisy)
    ratio, *pair = identifiability._weakest(
        rows @ rows.T, noise @ noise.T / 100, 100.0, np.arange(4)
    )
    assert ratio == pytest.approx(min(ratios)) and set(pair) == {1, 3}


def test_slips_are_regressions_on_the_measured_signal(rng):
    link = link_of("displacement", "velocity", "force")
    rows = rng.normal(size=(link.width, 300))
    rows[link.unit], rows[link.kinematic_residuals[1]] = 1.0, 0.0
    slip, v = rows[link.kinematic_residuals[0]], rows[link.index["v"]]
    slope, intercept = np.polyfit(v, slip, 1)
    std = np.sqrt(np.mean((slip - slope * v - intercept) ** 2) / 300)
    plain = [[slope, slip.mean(), 0, 0], [std / v.std(), std, 0, 0]]
    assert_allclose(kinematic_fit(link, Gram.of(rows, rows)), plain)


def test_tallies(rng):
    samples = 5 + rng.normal(size=(3, 400)).cumsum(axis=1)
    samples[1, 100:120] = np.nan
    channel_statistics = ChannelStatistics(sum_channels(samples, 10, np.full(3, 5.0)))
    assert channel_statistics.count.tolist() == [390, 370, 390]
    assert_allclose(channel_statistics.spread, np.nanstd(samples[:, 10:], axis=1))

    x, v, _ = state = rng.normal(size=(3, 400))
    motion = np.array([np.inf] * 4 + [0.0] * 2)
    add_motion(state, motion, -1)
    resting = np.sum(np.abs(v) <= AT_REST * np.sqrt(np.mean(v**2)))
    assert motion.tolist() == [x.min(), v.min(), -x.max(), -v.max(), resting, 400]


def test_spikes_are_mended_and_steps_are_not(rng):
    clean = np.sin(np.arange(2000) / 30) + 0.002 * rng.normal(size=(2, 2000))
    clean[1, 700:] += 1.0
    samples = clean.copy()
    for at, width in ((100, 1), (500, 2), (900, 3)):
        samples[0, at : at + width] += rng.choice([-5, 5])
    assert remove_spikes(samples, 200).tolist() == [2, 0]
    assert_allclose(samples[0], clean[0], atol=0.02)
    assert np.array_equal(samples[1], clean[1])


@pytest.mark.parametrize("name", ["slip(x)", "bouc_wen(x)", "sgn(x)*|x|^p", "clearance(x)"])
def test_an_element_s_trials_together_equal_each_alone(rng, name):
    element, x = term_named(name), np.cumsum(rng.normal(size=300)) / 1e3
    state, trials = LinkState(x, x, x), list(map(tuple, element.trial_values(x).tolist()))
    alone = [element.evaluate(state, each) for each in trials]
    assert_allclose([*element.evaluate_trials(state, trials)], alone, rtol=1e-6, atol=1e-15)
