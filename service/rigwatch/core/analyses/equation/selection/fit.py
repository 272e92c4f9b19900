"""One link's physical coefficients, fitted unshrunk to its Gram statistics."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from rigwatch.core.analyses.equation.design.gram import Gram, spread_of, square
from rigwatch.core.analyses.equation.design.link import Link, RestCriterion
from rigwatch.core.analyses.equation.design.rows import NonlinearParameters
from rigwatch.core.analyses.equation.selection.squares import as_indices, least_squares, times
from rigwatch.core.compiled import compiled
from rigwatch.core.models.elements import Element, ParameterValues, difference_points, with_slopes
from rigwatch.core.models.equation import Coefficient, Equation
from rigwatch.core.samples import Array, Indices


@dataclass(frozen=True)
class LinkCalibration:
    """What calibration learnt of one link, beyond its equation.

    `misfit` says that the residual is the equation's error, not the sensors' noise. `inflation`
    is each column's true sampling variance over the one that white noise would give it.
    Misfit does not average out, so in choosing terms no window counts for more than `most_rows`.
    `noise` is the whitened Gram matrix, for one row, of what sensor noise adds to the columns.
    `rest` is the link's, and `usable` is the share of the rows that it leaves.
    """

    misfit: bool
    inflation: Array
    noise: Array
    most_rows: float = np.inf
    parameters: dict[str, ParameterValues] = field(default_factory=dict)
    rest: RestCriterion | None = None
    usable: float = 1.0

    def rearranged(self, old: Link, new: Link) -> "LinkCalibration":
        """The same for a link with other candidates."""
        parameters = {name: at for name, at in self.parameters.items() if name in new.index}
        return replace(
            self,
            inflation=new.rearranged(old, self.inflation, 1.0),
            noise=new.rearranged(old, self.noise),
            parameters=parameters,
        )

    @property
    def trails_off(self) -> bool:
        """Whether the rig has ever smaller terms beyond its equation's, as real rigs do."""
        return not self.misfit and self.most_rows < np.inf


@dataclass(slots=True)
class LinkFit:
    """Least squares on some columns.

    `values` has an entry for every column, 0 for those left out, such that load = values · row.
    `covariance` is that of `values[columns]`.
    """

    columns: list[int]
    values: Array
    covariance: Array

    @property
    def stds(self) -> Array:
        stds = np.zeros_like(self.values)
        stds[self.columns] = np.sqrt(np.maximum(self.covariance.diagonal(), 0.0))
        return stds

    def rearranged(self, old: Link, new: Link) -> "LinkFit":
        """The same for a link with other candidates, which include those of the fit."""
        moved = new.columns_from(old)
        columns = [moved[column] for column in self.columns]
        return LinkFit(columns, new.rearranged(old, self.values), self.covariance)


def residual_weights(link: Link, values: Array) -> Array:
    """The weights that sum a row to the equation's error, as a force."""
    weights = -values
    weights[link.load] += 1.0
    return weights


def force_scale(link: Link, gram: Gram, values: Array) -> float:
    """The spread of the applied force, or of the inertia force where none is applied."""
    return force_scale_of(gram.plain, gram.rows, values, link.load, link.inertia)


def nmse(link: Link, gram: Gram, values: Array) -> float:
    """The mean square error, in percent of the force's variance."""
    return _nmse(gram.plain, gram.rows, values, link.load, link.inertia)


@compiled
def force_scale_of(plain: Array, rows: float, values: Array, load: int, inertia: int) -> float:
    inertial = abs(values[inertia]) * spread_of(plain, rows, inertia)
    return spread_of(plain, rows, load) or inertial or 1e-300


@compiled
def _nmse(plain: Array, rows: float, values: Array, load: int, inertia: int) -> float:
    error = np.sqrt(residual_square(plain, values, load) / rows)
    share = error / force_scale_of(plain, rows, values, load, inertia)
    return 100 * (1e6 if share > 1e6 else share) ** 2


@compiled
def residual_square(products: Array, values: Array, load: int) -> float:
    """The `square` of the `residual_weights` of these values."""
    weights = values.copy()
    weights[load] -= 1.0
    return square(products, weights)


def regression(link: Link, misfit: bool) -> tuple[Array, int | None]:
    """The weights that make the target, and the column that an unknown mass adds as a regressor.

    The target should hold the error. Noise is mostly in the acceleration; misfit is a force.
    """
    return _regression(link.width, link.inertia, link.load, link.mass, misfit)


@lru_cache(maxsize=1024)
def _regression(
    width: int, inertia: int, load: int, mass: float | None, misfit: bool
) -> tuple[Array, int | None]:
    target = np.zeros(width)
    if mass is None and not misfit:
        target[inertia] = 1.0
        return target, load
    target[load] = 1.0
    if mass is None:
        return target, inertia
    target[inertia] = -mass
    return target, None


def regressors_of(link: Link, misfit: bool, columns: Iterable[int]) -> Indices:
    """The mass's partner, if it has one, and the terms and slopes among these columns."""
    partner = regression(link, misfit)[1]
    terms = link.regressors_among(columns)
    return np.array(terms if partner is None else [partner, *terms], np.int64)


def refit(link: Link, calibration: LinkCalibration, gram: Gram, columns: Sequence[int]) -> LinkFit:
    """Fit these columns and the mass, and convert to physical coefficients."""
    target, partner = regression(link, calibration.misfit)
    terms = link.regressors_among(columns)
    regressors = as_indices(*terms) if partner is None else as_indices(*terms, partner)
    values, covariance = _fit_as_force(
        gram.white, gram.rows, regressors, target, calibration.inflation, link.inertia, link.load
    )
    return LinkFit([*terms, link.inertia], values, covariance)


def physical(
    link: Link, target: Array, regressors: list[int], slopes: Array, covariance: Array
) -> LinkFit:
    """From a regression of `target`, with the mass's partner last, to coefficients of force."""
    columns = [*link.regressors_among(regressors), link.inertia]
    indices = as_indices(*regressors)
    return LinkFit(
        columns, *_as_force(target, indices, slopes, covariance, link.inertia, link.load)
    )


@compiled
def _as_force(
    target: Array, regressors: Indices, slopes: Array, covariance: Array, inertia: int, load: int
) -> tuple[Array, Array]:
    values, terms = target.copy(), 0
    for i in range(len(regressors)):
        values[regressors[i]] -= slopes[i]
        terms += regressors[i] != inertia and regressors[i] != load
    scale = -values[load] if values[load] else -1e-150
    for column in range(len(values)):
        values[column] = 0.0 if column == load else values[column] / scale
    # Where the load is a regressor, every coefficient is a ratio to its slope.
    ratios = len(regressors) > terms and regressors[terms] == load
    jacobian = np.zeros((terms + 1, len(regressors)))
    for i in range(terms + 1):
        if i < len(regressors):
            jacobian[i, i] = values[inertia] if ratios else 1.0
        if ratios:
            jacobian[i, terms] = values[inertia] * values[regressors[i] if i < terms else inertia]
    converted = np.empty((terms + 1, terms + 1))
    for i in range(terms + 1):
        line = times(jacobian, times(covariance, jacobian[i]))
        for j in range(terms + 1):
            converted[i, j] = line[j]
    return values, converted


@compiled
def _fit_as_force(
    white: Array, rows: float, regressors: Indices, target: Array, inflation: Array, inertia: int,
    load: int,
) -> tuple[Array, Array]:  # fmt: skip
    slopes, covariance = least_squares(white, rows, regressors, target, inflation)
    return _as_force(target, regressors, slopes, covariance, inertia, load)


def unit_of(link: Link, parameters: NonlinearParameters, column: int) -> float:
    """A column's coefficient over its term's physical one."""
    term = link.term_at(column)
    return term.normalisation(parameters[term.name]) if term and term.name in parameters else 1.0


def shifted_parameters(term: Element, at: ParameterValues, shifts: Array) -> ParameterValues:
    """`at`, moved by the `shifts` that its slopes ask for, as far as a slope can be trusted."""
    reach = np.array(term.largest_shifts(at))
    return term.constrained(at.moved(np.clip(shifts, -reach, reach)))


def coefficient_of(
    link: Link,
    parameters: NonlinearParameters,
    fit: LinkFit,
    column: int,
    probability: float = 1.0,
    usual: float | None = None,
) -> Coefficient:
    """One term's physical coefficient, with each nonlinear parameter moved along its slope.

    If the term's column has the coefficient b and a slope has s, the parameter moves by s / b.
    The physical coefficient is b / n(p), with n the normalisation at the new parameters p.
    Standard deviations follow by the delta method.
    """
    value = fit.values.item(column)
    if column not in link.slope_columns or not value:
        at = fit.columns.index(column)
        return Coefficient(value, max(fit.covariance.item(at, at), 0.0) ** 0.5, probability, usual)
    term = link.terms[column]
    start, shifts = parameters[term.name], fit.values[link.slope_columns[column]] / value
    moved = shifted_parameters(term, start, shifts)
    points, steps = difference_points(term, moved)
    unit = term.normalisation(moved)
    log_slopes = with_slopes(np.log([[term.normalisation(each)] for each in points]), steps)[1:, 0]
    jacobian = np.eye(len(shifts) + 1) / value
    jacobian[0], jacobian[1:, 0] = (
        np.r_[1 + log_slopes @ shifts, -log_slopes] / unit,
        -shifts / value,
    )
    own = [fit.columns.index(each) for each in link.with_slopes([column])]
    variances = (jacobian @ fit.covariance[own][:, own] @ jacobian.T).diagonal()
    std, *stds = np.sqrt(np.maximum(variances, 0.0)).tolist()
    first, *others = zip((each.name for each in term.parameters), moved.values, stds, strict=True)
    usual = usual and usual / term.normalisation(start)
    return Coefficient(value / unit, std, probability, usual, *first, tuple(others))


def equation_of(
    link: Link,
    parameters: dict[str, ParameterValues],
    gram: Gram,
    fit: LinkFit,
    probabilities: Array | None,
    ranges: dict[str, tuple[float, float]],
    expected: Array | None = None,
    resting: float = 0.0,
) -> Equation:
    """A fit in its public form. `expected` holds the baseline's values, if there is one, and
    `resting` is the share of the time for which the link was at rest."""
    terms, inertia = {}, link.inertia
    for column in [inertia] * (link.mass != 0) + link.terms_among(fit.columns):
        chance = 1.0
        if probabilities is not None and column != inertia:
            chance = round(probabilities.item(column) * 1e6) / 1e6
        usual = None if expected is None else expected.item(column)
        terms[link.name(column)] = coefficient_of(link, parameters, fit, column, chance, usual)
    stuck = resting if link.sticks else None
    return Equation(link.location, terms, nmse(link, gram, fit.values), ranges, stuck=stuck)
