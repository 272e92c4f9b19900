"""Fit nonlinear parameters by variable projection (Golub and Pereyra, 1973).

At any parameters p the coefficients follow by linear least squares, so the error is a function of
p alone. It is scanned over a grid, and then minimised by Gauss-Newton steps.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.rows import MotionSignals, NonlinearParameters
from rigwatch.core.analyses.equation.design.whitening import whiten
from rigwatch.core.analyses.equation.selection.fit import regression, shifted_parameters
from rigwatch.core.analyses.equation.selection.gauss_newton import gauss_newton
from rigwatch.core.analyses.equation.selection.record import RecordingRows
from rigwatch.core.analyses.equation.selection.regression import LinkRegression
from rigwatch.core.models.elements import Element, LinkState, ParameterValues, column_signal
from rigwatch.core.samples import Array

MOST_PIECES = 4
# Forward differences are over this share of a parameter's scale, and the steps end at ten of them.
PERTURBATION, CONVERGED, MOST_STEPS = 1e-4, 10, 12


@dataclass(frozen=True)
class ParameterScan:
    """The error, in percent of the target's mean square, at each of the `values` of an element's
    first parameter. `best` is the trial with the least, and `error_ratio` is its error over that
    without the element."""

    values: Array
    errors: Array
    best: ParameterValues
    error_ratio: float


def displacements(link: Link, records: Sequence[RecordingRows]) -> Array:
    """The link's x in all the recordings, thinned if they are long."""
    return np.hstack([record.states(link)[0] for record in records])


class NonlinearParameterObjective:
    """What is left of the whitened target `beside` some columns, and which elements explain it.

    The rows are those that are usable under the regression's present parameters.
    """

    def __init__(self, problem: LinkRegression, beside: Iterable[int]) -> None:
        self.link = link = problem.link
        self._records = problem.records
        target, partner = regression(link, problem.calibration.misfit)
        others = sorted(set(link.regressors_among(beside))) + ([] if partner is None else [partner])
        self._pieces = [
            (motion, piece, taps)
            for record, rows, taps in zip(
                self._records, problem.rows, problem.whitening, strict=True
            )
            for motion, piece in list(zip(record.motions, rows, strict=True))[
                :: -(-len(rows) // MOST_PIECES)
            ]
        ]
        white = np.hstack(
            [
                whiten(np.vstack([piece[others], target @ piece]), taps, piece[link.unit])
                for _, piece, taps in self._pieces
            ]
        )
        self._basis = np.linalg.qr(white[:-1].T).Q
        self._size = float(white[-1] @ white[-1]) + 1e-300
        self._residual = self._projected(white[-1])
        # Where the target is the acceleration, a term's slope and its coefficient differ in sign.
        self._sign = -1.0 if partner == link.load else 1.0

    def scan(self, element: Element) -> ParameterScan:
        """The element alone, at each of its trial values."""
        x = self._displacements
        # A hidden state follows changes of x, wherever its zero is.
        centred = x - x.mean() if self._is_stateful(element) else x
        rms = math.sqrt(centred @ centred / len(x)) or 1.0
        trials = [
            element.constrained(ParameterValues(tuple(each), rms))
            for each in element.trial_values(x).tolist()
        ]
        columns = self._trial_columns(element, trials)
        whole, spanned = np.vecdot(columns, columns), columns @ self._basis
        energies = np.maximum(whole - np.vecdot(spanned, spanned), 0.0) + 1e-14 * whole + 1e-300
        products = self._sign * (columns @ self._residual)
        products = np.maximum(products, 0.0) if element.is_dissipative else products
        before = float(self._residual @ self._residual)
        after = before - np.fmax(products**2 / energies, 0.0)
        values, at = np.unique([each.values[0] for each in trials], return_inverse=True)
        errors = np.full(len(values), np.inf)
        np.minimum.at(errors, at, 100 * after / self._size)
        return ParameterScan(values, errors, trials[after.argmin()], after.min() / (before or 1.0))

    def minimised(self, start: NonlinearParameters) -> dict[str, ParameterValues]:
        """The parameters, near `start`, at which these elements together leave least."""
        elements = [self.link.terms[self.link.index[name]] for name in start]
        cuts = list(accumulate(len(each.parameters) for each in elements))[:-1]

        def unpacked(values: Array) -> list[ParameterValues]:
            parts = zip(np.split(values, cuts), start.values(), strict=True)
            return [
                ParameterValues(tuple(part.tolist()), at.rms_displacement) for part, at in parts
            ]

        def residuals(values: Array) -> Array:
            columns = self._projected(self._columns(elements, unpacked(values)))
            columns /= np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300
            if not np.isfinite(columns).all():
                return self._residual
            fitted: Array = np.linalg.lstsq(columns.T, self._residual)[0] @ columns
            return self._residual - fitted

        def constrain(values: Array, step: Array) -> Array:
            # The whole step is shortened, since clipping its parts would turn it.
            points = unpacked(values)
            limits = np.hstack(
                [e.largest_shifts(at) for e, at in zip(elements, points, strict=True)]
            )
            step = step / max(1.0, np.max(np.abs(step) / (limits + 1e-300)))
            moves = zip(elements, points, np.split(step, cuts), strict=True)
            return np.hstack([shifted_parameters(*each).values for each in moves])

        pairs = zip(elements, start.values(), strict=True)
        scales = np.hstack([element.parameter_scales(at) for element, at in pairs])
        first = np.hstack([at.values for at in start.values()])
        best = gauss_newton(
            residuals, first, PERTURBATION * scales, MOST_STEPS, CONVERGED, constrain
        )
        return dict(zip(start, unpacked(best), strict=True))

    @cached_property
    def _displacements(self) -> Array:
        return displacements(self.link, self._records)

    def _trial_columns(self, element: Element, trials: Sequence[ParameterValues]) -> Array:
        values = [at.values for at in trials]
        columns = self._whitened(
            lambda motion: element.evaluate_trials(self._state(motion, element), values)
        )
        columns /= np.array([[element.normalisation(at)] for at in trials])
        return columns

    def _columns(self, elements: Collection[Element], points: Collection[ParameterValues]) -> Array:
        return self._whitened(
            lambda motion: (
                column_signal(element, self._state(motion, element), at)
                for element, at in zip(elements, points, strict=True)
            )
        )

    def _whitened(self, signals_of: Callable[[MotionSignals], Iterable[Array]]) -> Array:
        """The whitened rows of some signals, in all the pieces."""
        parts = []
        for motion, piece, taps in self._pieces:
            rows, usable = motion.rows_of(signals_of(motion)), piece[self.link.unit]
            rows *= usable
            parts.append(whiten(rows, taps, usable))
        return np.hstack(parts)

    def _state(self, motion: MotionSignals, element: Element) -> LinkState:
        state = LinkState(*motion.state(self.link))
        return state._replace(x=motion.path(self.link)) if self._is_stateful(element) else state

    def _is_stateful(self, element: Element) -> bool:
        return self.link.index[element.name] in self.link.stateful

    def _projected(self, columns: Array) -> Array:
        projected: Array = columns - columns @ self._basis @ self._basis.T
        return projected
