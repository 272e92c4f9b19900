"""Find a gap or an exponent by scanning the error against it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rigwatch.core.analyses.equation.design.model import Link
from rigwatch.core.analyses.equation.design.whitening import whiten
from rigwatch.core.analyses.equation.selection.fit import LinkCalibration, regression
from rigwatch.core.analyses.equation.selection.record import RecordingRows
from rigwatch.core.models.elements import LinkState, ParameterValues, column_signal
from rigwatch.core.samples import Array

MOST_PIECES = 4
REFINEMENTS = 3


@dataclass(frozen=True)
class ParameterScan:
    """The error, in percent of the target's mean square, at each value tried."""

    values: Array
    errors: Array
    best: ParameterValues


def starting_parameters(link: Link, records: Sequence[RecordingRows]) -> dict[str, ParameterValues]:
    """A shape for each term that needs one, before any scan."""
    if not link.slope_columns:
        return {}
    x = np.hstack([record.states(link)[0] for record in records])
    pivot = float(np.sqrt(np.mean(x**2))) or 1.0
    terms = [link.terms[column] for column in link.slope_columns]
    return {
        term.name: ParameterValues(tuple(term.trial_values(x)[-4:][0].tolist()), pivot)
        for term in terms
    }


def scan_parameter(
    link: Link,
    column: int,
    beside: Sequence[int],
    calibration: LinkCalibration,
    records: Sequence[RecordingRows],
    rows: Sequence[Sequence[Array]],
    whitening: Sequence[Array],
) -> ParameterScan:
    """Fit the term in `column` at many shapes, each time with the columns `beside` it."""
    term = link.terms[column]
    pivot = calibration.parameters[term.name].pivot
    target, partner = regression(link, calibration.misfit)
    others = sorted({*link.regressors_among(beside)} - {*link.with_slopes([column])})
    others += [] if partner is None else [partner]
    pieces = [
        (motion, piece, taps)
        for record, each, taps in zip(records, rows, whitening, strict=True)
        for motion, piece in list(zip(record.motions, each, strict=True))[
            :: -(-len(each) // MOST_PIECES)
        ]
    ]
    white = np.hstack([whiten(piece, taps) for _, piece, taps in pieces])
    basis = np.linalg.qr(white[others].T).Q
    response = target @ white
    residual = response - basis @ (response @ basis)

    def errors_at(values: Array) -> Array:
        parts = []
        for motion, piece, taps in pieces:
            state = LinkState(*motion.state(link))
            signals = np.array(
                [column_signal(term, state, ParameterValues((value,), pivot)) for value in values]
            )
            parts.append(whiten(motion.rows_of(signals), taps, piece[link.unit]))
        tried = np.hstack(parts)
        floor = 1e-14 * np.sum(tried**2, axis=1) + 1e-300
        tried -= tried @ basis @ basis.T
        explained = (tried @ residual) ** 2 / (np.sum(tried**2, axis=1) + floor)
        errors: Array = 100 * (residual @ residual - explained) / (response @ response + 1e-300)
        return errors

    values = grid = term.trial_values(np.hstack([each.states(link)[0] for each in records]))[:, 0]
    errors = curve = errors_at(grid)
    for _ in range(REFINEMENTS):
        at = int(errors.argmin())
        values = np.linspace(values[max(at - 1, 0)], values[min(at + 1, len(values) - 1)], 7)
        errors = errors_at(values)
    return ParameterScan(grid, curve, ParameterValues((float(values[errors.argmin()]),), pivot))
