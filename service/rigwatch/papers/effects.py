"""The 78 effects of Kerschen et al., section 4."""

from collections.abc import Iterator

import numpy as np

from rigwatch.api import screen
from rigwatch.core.samples import Array
from rigwatch.papers.study import PaperComparison

TITLE = "78 effects (Kerschen et al., Table 1)"
NOTE = (
    "101 samples, with noise that gives the paper's MSE of 0.003%; burn-in 50, then 100 sweeps. "
    "The paper counts a model's visits, and the default scores each visited model exactly. "
    "x3 equals 2*x1*x2, so the twin fits as well as the true model."
)
TRUE, TWIN = ("x2", "x3", "x4*x5"), ("x2", "x1*x2", "x4*x5")
PUBLISHED = {"x2": 2.99, "x3": 2.02, "x4*x5": -1.52}


def example(seed: int, samples: int = 101, mse: float = 0.003) -> tuple[dict[str, Array], Array]:
    """The twelve predictors of eq. 14, and the response of eq. 13 with `mse` percent of noise."""
    rng, t = np.random.default_rng(seed), 0.05 * np.arange(samples)
    waves = [wave(k * t) for k in (1, 2, 3) for wave in (np.sin, np.cos)]
    predictors = {f"x{i}": x for i, x in enumerate([*waves, *rng.normal(size=(6, samples))], 1)}
    y = 2 * np.sin(2 * t) + 3 * np.cos(t) - 1.5 * np.sin(3 * t) * np.cos(2 * t)
    return predictors, y + y.std() * (mse / 100) ** 0.5 * rng.normal(size=samples)


def run(seed: int) -> Iterator[PaperComparison]:
    found = screen(*example(seed), interactions=True, burn_in=50, samples=100)
    rankings = found.visits, {each.terms: each.probability for each in found.models}
    yield PaperComparison(
        "Top model", list(TRUE), *(list(max(r, key=r.__getitem__)) for r in rankings)
    )
    yield PaperComparison("True model (%)", 52.0, *(100 * each.get(TRUE, 0) for each in rankings))
    yield PaperComparison(
        "Its twin (%)", "not listed", *(100 * each.get(TWIN, 0) for each in rankings)
    )
    others = ([p for model, p in each.items() if model not in (TRUE, TWIN)] for each in rankings)
    yield PaperComparison("Next model (%)", 3.0, *(100 * max(each, default=0) for each in others))
    # Both fit the best model by least squares, so they agree wherever their best models do.
    agree = len({max(each, key=each.__getitem__) for each in rankings}) == 1
    for name, value in PUBLISHED.items():
        weight = found.coefficients.get(name)
        yield PaperComparison(f"Coefficient of {name}", value, weight if agree else None, weight)
