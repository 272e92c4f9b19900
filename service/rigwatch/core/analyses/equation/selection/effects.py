"""Screen any matrix of effects, as Kerschen et al. (2003) do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from rigwatch.core.analyses.equation.selection.choice import TERM_COST
from rigwatch.core.analyses.equation.selection.identify import RANKED_MODELS, RankedModel
from rigwatch.core.analyses.equation.selection.rvm import fit_rvm
from rigwatch.core.analyses.equation.selection.screening import (
    GibbsScreeningInputs,
    prior_scale,
    run_chain,
)
from rigwatch.core.analyses.equation.selection.squares import EXACT_FIT
from rigwatch.core.arguments import named_arrays, numbers
from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array
from rigwatch.core.settings import ScreeningSettings

MOST_EFFECTS = 1000
FEWEST_ROWS = 3

Effects = Mapping[str, ArrayLike] | ArrayLike


@dataclass(frozen=True, repr=False)
class Screened:
    """What `screen` found. It prints as its best models.

    `models` are those visited, best first, and `visits` is each one's share of the sweeps.
    `probabilities` are of each effect, and `coefficients` of the best model, by least squares.
    """

    models: list[RankedModel]
    visits: dict[tuple[str, ...], float]
    probabilities: dict[str, float]
    coefficients: dict[str, float]
    _factors: dict[str, tuple[str, ...]] = field(compare=False)

    def __repr__(self) -> str:
        best = self.models[:RANKED_MODELS]
        return "\n".join(f"{m.probability:6.1%}  {', '.join(m.terms) or 'none'}" for m in best)

    def predict(self, effects: Effects) -> Array:
        """The best model's response to other values of the effects."""
        columns = _columns(effects)
        response = np.zeros(len(next(iter(columns.values()))))
        for name, weight in self.coefficients.items():
            if missing := [each for each in self._factors[name] if each not in columns]:
                raise InputError(f"the best model needs the effect {missing[0]}")
            response += weight * np.prod([columns[each] for each in self._factors[name]], axis=0)
        return response


def screen(
    effects: Effects,
    response: ArrayLike,
    *,
    interactions: bool = False,
    settings: ScreeningSettings | None = None,
) -> Screened:
    """Which `effects` explain `response`, by Gibbs sampling over models."""
    columns, target = _columns(effects), numbers(response, "the response")
    if any(each.shape != target.shape for each in columns.values()):
        raise InputError("the response must be one-dimensional, and as long as each effect")
    mains = list(columns)
    if len(mains) + interactions * len(mains) * (len(mains) - 1) // 2 > MOST_EFFECTS:
        raise InputError(f"screening takes up to {MOST_EFFECTS} effects, interactions included")
    pairs = list(combinations(range(len(mains)), 2)) if interactions else []
    factors: dict[str, tuple[str, ...]] = {name: (name,) for name in mains}
    for i, j in pairs:
        if (name := f"{mains[i]}*{mains[j]}") in factors:
            raise InputError(f"{name} is the name of an effect and of an interaction: rename it")
        factors[name] = mains[i], mains[j]

    matrix = np.array([*columns.values(), target])
    matrix = matrix[:, np.isfinite(matrix).all(axis=0)]
    if (rows := matrix.shape[1]) < FEWEST_ROWS or not matrix[-1].any():
        raise InputError(
            f"screening needs {FEWEST_ROWS} complete rows, and a response that is not all 0"
        )
    # Scaled first, so that no product or square overflows in any unit.
    peaks = np.abs(matrix).max(axis=1)
    matrix /= np.where(peaks, peaks, 1.0)[:, None]
    matrix = np.array([*matrix[:-1], *(matrix[i] * matrix[j] for i, j in pairs), matrix[-1]])
    norms = np.linalg.norm(matrix, axis=1)
    matrix /= np.where(norms, norms, 1.0)[:, None]
    sizes = norms * np.r_[peaks[:-1], [peaks[i] * peaks[j] for i, j in pairs], peaks[-1]]

    gram, costs = matrix @ matrix.T, np.where(norms[:-1], 0.0, np.inf)
    start = fit_rvm(gram, rows, costs + TERM_COST)
    residual = start.noise_variance * rows + EXACT_FIT
    g = prior_scale(rows, max(1 - residual, 0.0) / residual, len(start.active))
    parents = np.array([(-1, -1)] * len(mains) + pairs, np.int64)
    candidates = GibbsScreeningInputs(gram, rows, parents, costs, g)
    chain = run_chain(candidates, start.precisions < np.inf, settings or ScreeningSettings())
    ranked, names = chain.ranked(len(chain.scores)), list(factors)
    best = list(ranked[0][0])
    weights = np.linalg.lstsq(matrix[best].T, matrix[-1])[0] * sizes[-1] / sizes[best]
    return Screened(
        [RankedModel(tuple(names[i] for i in model), chance) for model, chance, _ in ranked],
        {tuple(names[i] for i in model): share for model, _, share in ranked},
        dict(zip(names, chain.marginals.tolist(), strict=True)),
        {names[i]: float(weight) for i, weight in zip(best, weights, strict=True)},
        factors,
    )


def _columns(effects: Effects) -> dict[str, Array]:
    named = named_arrays(effects)
    if named is None:
        if (matrix := numbers(effects, "the effects")).ndim != 2:
            raise InputError("give the effects by name, or as a matrix with a column for each")
        named = {f"x{i}": column for i, column in enumerate(matrix.T, 1)}
    columns = {name: numbers(values, name) for name, values in named.items()}
    parameters = {each.shape for each in columns.values()}
    if len(parameters) != 1 or len(parameters.pop()) != 1:
        raise InputError("give one effect or more, each one-dimensional and of the same length")
    return columns
