"""Which elements with nonlinear parameters belong in an equation: a forward selection.

Each element is fitted in turn, and must then be chosen by the RVM and the screening beside all
the plain terms. Of those that are, the one with the greatest evidence joins the equation, and the
others are tried again beside it. Over N independent rows, an equation's log evidence is taken as

    -N/2 log(mean square error + floor) - the costs of its terms and of their parameters.

On a stiffening rig the noise of x weighs most at the peaks, which is also where a stop or another
exponent would act. So a gain in the first part is divided by the inflation of the noise's variance
along the difference between the two equations.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from rigwatch.core.analyses.equation.design.rows import NonlinearParameters
from rigwatch.core.analyses.equation.design.whitening import ORDER
from rigwatch.core.analyses.equation.selection.choice import (
    MISFIT_ROWS,
    RESOLUTION,
    TERM_COST,
    TermSelection,
)
from rigwatch.core.analyses.equation.selection.fit import nmse, refit, regression, residual_weights
from rigwatch.core.analyses.equation.selection.identifiability import ABOVE_NOISE
from rigwatch.core.analyses.equation.selection.inflation import inflation_along, simulated_errors
from rigwatch.core.analyses.equation.selection.regression import LinkRegression
from rigwatch.core.analyses.equation.selection.scan import (
    NonlinearParameterObjective,
    ParameterScan,
)
from rigwatch.core.models.elements import Element, ParameterValues
from rigwatch.core.models.terms import OFFSET
from rigwatch.core.samples import Array

MOST_ELEMENTS = 3
# The nats that an element's best trial must gain before it is fitted in full. Noise alone gives
# the best of a grid about 3.
LEAST_SCAN_NATS = 6.0
# The fewest rows that can be whitened and fitted. A hidden state may be unknown in the others.
FEWEST_USABLE = 5 * ORDER


@dataclass(frozen=True)
class _CandidateEquation:
    """An equation, the weights that make its error, that error whitened, and its cost in nats."""

    parameters: dict[str, ParameterValues]
    found: TermSelection
    weights: Array
    errors: Array
    nmse: float
    cost: float


def refine(problem: LinkRegression, found: TermSelection) -> TermSelection:
    """Move the parameters of the elements that were `found` to their best, and select again."""
    for _ in range(3):
        link, parameters, columns = problem.link, problem.calibration.parameters, found.fit.columns
        chosen = {name: at for name, at in parameters.items() if link.index[name] in columns}
        if not chosen:
            break
        error = NonlinearParameterObjective(problem, _plain_among(problem, columns))
        problem.set_parameters(parameters | error.minimised(chosen))
        found = problem.discover()
        if found.fit.columns == columns:
            break
    return found


def start_kept(problem: LinkRegression) -> dict[str, ParameterScan]:
    """Give parameters to each element that is always in the equation, and has none yet."""
    link, scans = problem.link, {}
    for column in link.kept:
        element, active = link.terms[column], problem.calibration.parameters
        if element.parameters and element.name not in active:
            beside = link.with_slopes([link.index[name] for name in active])
            scan = NonlinearParameterObjective(problem, [*_simplest(problem), *beside]).scan(
                element
            )
            scans[element.name] = scan
            problem.set_parameters(active | {element.name: scan.best})
            error = NonlinearParameterObjective(problem, _simplest(problem))
            problem.set_parameters(error.minimised(problem.calibration.parameters))
    return scans


class ElementSearch:
    """Searches beside the elements that a regression has active. It leaves the best active.

    `scans` holds each element's error against its first parameter.
    """

    def __init__(self, problem: LinkRegression) -> None:
        self.problem, self.link = problem, problem.link
        self.scans: dict[str, ParameterScan] = {}
        self._rows = min(problem.gram.rows, problem.calibration.most_rows)
        if problem.records[0].model.integrates and self.link.unasked:
            # Integration distorts every nonlinear term, and that does not average out.
            self._rows = min(self._rows, MISFIT_ROWS)
        self._counted = self._rows / problem.gram.rows

    def best(self) -> TermSelection:
        best = first = self._candidate(self.problem.discover())
        starts = [(best, self._worth_fitting(best))]
        for _ in range(MOST_ELEMENTS):
            noise = cache(partial(self._simulated_errors, best))
            tried = [each for start, more in starts for each in self._extended(start, more, noise)]
            former = best
            for each in tried:
                best = each if self._is_better(each, best, noise) else best
            # Two slips can be right where one alone is worse than another element.
            starts = [(each, self._followers(each)) for each in tried if each is not best]
            if best is not former and len(best.parameters) < len(first.parameters) + MOST_ELEMENTS:
                starts.append((best, self._worth_fitting(best)))
        self._activate(best.parameters)
        return best.found

    def _activate(self, parameters: NonlinearParameters) -> None:
        if parameters != self.problem.calibration.parameters:
            self.problem.set_parameters(parameters)

    def _absent(self, start: _CandidateEquation) -> list[Element]:
        elements = (self.link.terms[column] for column in self.link.slope_columns)
        return [
            each
            for each in elements
            if each.name not in start.parameters and each.follows in (None, *start.parameters)
        ]

    def _followers(self, start: _CandidateEquation) -> list[Element]:
        return [each for each in self._absent(start) if each.follows]

    def _worth_fitting(self, start: _CandidateEquation) -> list[Element]:
        """Those worth fitting in full. Terms with no plain name may be standing in for any."""
        if not (absent := self._absent(start)):
            return []
        self._activate(start.parameters)
        columns = start.found.fit.columns
        error = NonlinearParameterObjective(self.problem, columns)
        scans = {each.name: error.scan(each) for each in absent}
        self.scans = scans | self.scans
        plain = {*_plain_among(self.problem, columns)} - {*self.link.kept}
        if self.link.unnamed_costs[list(plain)].any() or self.problem.calibration.misfit:
            return absent
        gains = [
            -self._rows / 2 * math.log(max(each.error_ratio, 1e-300)) for each in scans.values()
        ]
        return absent if max(gains) > LEAST_SCAN_NATS else []

    def _extended(
        self, start: _CandidateEquation, elements: Iterable[Element], noise: Callable[[], Array]
    ) -> Iterator[_CandidateEquation]:
        """The best equation with each further element, if it is chosen at all.

        An element is first fitted beside the simplest terms, since the others may imitate it, and
        then beside those that were found, which it may need.
        """
        found = _plain_among(self.problem, start.found.fit.columns)
        bases = dict.fromkeys([frozenset(_simplest(self.problem)), frozenset(found)])
        for element in elements:
            best = None
            for plain in bases:
                tried = self._fitted(start, element, plain)
                best = (
                    tried if tried and (not best or self._is_better(tried, best, noise)) else best
                )
            if best:
                yield best

    def _fitted(
        self, start: _CandidateEquation, new: Element, plain: Iterable[int]
    ) -> _CandidateEquation | None:
        problem, link = self.problem, self.link
        self._activate(start.parameters)
        active = link.with_slopes([link.index[name] for name in start.parameters])
        scan = NonlinearParameterObjective(problem, [*plain, *active]).scan(new)
        parameters = start.parameters | {new.name: scan.best}
        if link.index[new.name] in link.stateful:
            problem.set_parameters(parameters)  # Which rows are usable depends on them.
        if not scan.error_ratio < 1 or problem.gram.rows < FEWEST_USABLE:
            return None
        problem.set_parameters(NonlinearParameterObjective(problem, plain).minimised(parameters))
        if problem.gram.rows < FEWEST_USABLE:
            return None
        found = refine(problem, problem.discover())
        if link.index[new.name] not in found.fit.columns:
            return None
        parameters = problem.calibration.parameters
        chosen = {
            name: at for name, at in parameters.items() if link.index[name] in found.fit.columns
        }
        if chosen != parameters:
            problem.set_parameters(chosen)
            found = problem.discover()
        if problem.gram.rows < FEWEST_USABLE or not self._is_admissible(found):
            return None
        self.scans[new.name] = min(
            scan, self.scans.get(new.name, scan), key=lambda s: s.error_ratio
        )
        return self._candidate(found)

    def _is_admissible(self, found: TermSelection) -> bool:
        """Whether every active element was chosen, with the right sign and any it follows.

        A stop that only the noise of x reaches has that noise for its column, and so seems to
        explain the noise in the residual. A spare element must therefore stand above its noise.
        """
        active, gram = self.problem.calibration.parameters, self.problem.gram
        for column in (self.link.index[name] for name in active):
            element, value = self.link.terms[column], found.fit.values[column]
            is_possible = value > 0 if element.is_dissipative else value != 0
            if column not in self.link.kept and not (
                is_possible and element.follows in (None, *active)
            ):
                return False
        spare = [column for name in active if self.link.is_spare(column := self.link.index[name])]
        noise = gram.rows * self.problem.noise_per_row()[spare, spare] if spare else 0.0
        return bool(np.all(gram.white[spare, spare] > ABOVE_NOISE * noise))

    def _candidate(self, found: TermSelection) -> _CandidateEquation:
        """It is judged without its slopes, which add nothing at an optimum of the parameters.
        Elsewhere they may promise a fit that no parameters give."""
        problem, link = self.problem, self.link
        terms = link.terms_among(found.fit.columns)
        values = refit(link, problem.calibration, problem.gram, terms).values
        weights = residual_weights(link, values)
        if regression(link, problem.calibration.misfit)[1] == link.load:
            weights /= weights[link.inertia] or 1.0
        count = len(link.regressors_among(found.fit.columns))
        # A term's cost in the screening: its share of the g-prior, and its prior odds.
        term_cost = math.log1p(self._rows) / 2 + TERM_COST / 2
        cost = float(link.costs[terms].sum()) + term_cost * count
        error = nmse(link, problem.gram, values)
        return _CandidateEquation(
            problem.calibration.parameters, found, weights, problem.series(weights), error, cost
        )

    def _is_better(
        self, one: _CandidateEquation, other: _CandidateEquation, noise: Callable[[], Array]
    ) -> bool:
        """Compare the two on the rows that both can use. `noise` gives `simulated_errors`."""
        shared = (one.errors != 0) & (other.errors != 0)
        rows = min(self._rows, int(shared.sum()))
        mine, theirs = (float(np.mean(each.errors[shared] ** 2)) for each in (one, other))
        # As in the screening, what is a negligible share of the force earns next to nothing.
        floor = (
            min(mine, theirs) * rows * RESOLUTION**2 / max(min(one.nmse, other.nmse) / 100, 1e-16)
        )
        gain = rows / 2 * math.log((theirs + floor + 1e-300) / (mine + floor + 1e-300))
        cost = one.cost - other.cost
        # Only then could a smaller gain change the answer. Misfit is not the sensors' noise.
        if gain * cost > cost * cost and not self.problem.calibration.misfit:
            difference = (one.errors - other.errors) * shared
            inflation = inflation_along(difference, noise(), min(mine, theirs))
            gain /= max(inflation * self._counted, 1.0)
        return gain > cost

    def _simulated_errors(self, equation: _CandidateEquation) -> Array:
        self._activate(equation.parameters)
        return simulated_errors(self.problem, equation.weights)


def _plain_among(problem: LinkRegression, columns: Iterable[int]) -> list[int]:
    link = problem.link
    return [column for column in link.terms_among(columns) if column not in link.slope_columns]


def _simplest(problem: LinkRegression) -> list[int]:
    """The offset, stiffness and damping, and the plain terms that are always in the equation."""
    link = problem.link
    offset = [link.index[OFFSET]] if OFFSET in link.index else []
    return _plain_among(problem, [*offset, *link.linear, *link.kept])
