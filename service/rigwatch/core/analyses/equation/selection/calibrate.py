"""Fit one link to whole recordings, learning as it goes what kind of error they have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.model import Link
from rigwatch.core.analyses.equation.design.whitening import ORDER, whiten, whitening_for
from rigwatch.core.analyses.equation.selection.adequacy import LARGE_NMSE
from rigwatch.core.analyses.equation.selection.choice import TermSelection, discover
from rigwatch.core.analyses.equation.selection.fit import (
    LinkCalibration,
    LinkFit,
    nmse,
    refit,
    regression,
    regressors_of,
    residual_weights,
)
from rigwatch.core.analyses.equation.selection.record import RecordingRows
from rigwatch.core.analyses.equation.selection.scan import (
    ParameterScan,
    scan_parameter,
    starting_parameters,
)
from rigwatch.core.analyses.equation.selection.squares import saturated_fit
from rigwatch.core.models.elements import ParameterValues
from rigwatch.core.samples import Array
from rigwatch.core.settings import Screening

# A residual this many times the variance that the sensors' noise predicts is misfit.
MISFIT_RATIO = 10.0
# Misfit counts as this few rows: a term must then cut the residual about 1.5 times.
MISFIT_ROWS = 30.0
# About twice what a term costs, in nats. With this many rows for each share of the residual that
# the rejected terms could explain together, a term must explain more than all of them.
ROWS_PER_LEFTOVER = 16.0
# An F-ratio: filtered noise gave at most 2.7, and measured rigs at least 8.
PATTERN = 5.0
NO_WHITENING = np.eye(ORDER + 1)[-1]


@dataclass(frozen=True)
class CalibrationResult:
    """A link's equation and noise model. `whitening` and `rows` are for each recording."""

    link: Link
    calibration: LinkCalibration
    whitening: list[Array]
    gram: Gram
    discovery: TermSelection
    rows: list[list[Array]]
    scans: dict[str, ParameterScan]


def calibrate(
    link: Link, records: Sequence[RecordingRows], settings: Screening
) -> CalibrationResult:
    """Discover, whiten, and discover again.

    The first whitening comes from the noise that the sensors' floors predict. The residual would
    not do: under a sine, a missing term leaves tones, and whitening would notch them out.
    """
    work = _Calibrator(link, records, settings)
    found = work.discover()
    work.whiten_by(work.noise_rows, found)
    found = work.fit_parameters(work.discover())
    loud = work.noise_ratio(found) > MISFIT_RATIO
    # Filtered noise is louder than its floor says, so loud is not enough.
    misfit = loud and nmse(link, work.gram, found.fit.values) > LARGE_NMSE
    if not misfit:
        work.whiten_by(work.rows, found)
        found = work.limit_rows(work.fit_parameters(work.discover_until_stable()))
        # A broadband force looks like noise, and can hide misfit from the first test.
        loud = loud or work.noise_ratio(found, with_force=False) > MISFIT_RATIO
        misfit = loud and work.has_pattern(found)
    if misfit:
        work.calibration = replace(
            work.calibration, misfit=True, most_rows=MISFIT_ROWS, inflation=np.ones(link.width)
        )
        work.set_whitening([NO_WHITENING] * len(records))
        found = work.fit_parameters(work.discover())
    work.measure_inflation(found)
    found = replace(found, fit=refit(link, work.calibration, work.gram, found.fit.columns))
    work.measure_noise()
    return CalibrationResult(
        link, work.calibration, work.whitening, work.gram, found, work.rows, work.scans
    )


class _Calibrator:
    def __init__(self, link: Link, records: Sequence[RecordingRows], settings: Screening) -> None:
        self.link, self.records, self.settings = link, records, settings
        self.calibration = LinkCalibration(
            False, np.ones(link.width), np.zeros((link.width, link.width))
        )
        self.whitening = [NO_WHITENING] * len(records)
        self.scans: dict[str, ParameterScan] = {}
        self.set_parameters(starting_parameters(link, records))

    def set_parameters(self, parameters: dict[str, ParameterValues]) -> None:
        self.calibration = replace(self.calibration, parameters=parameters)
        self.rows = [self._pooled(each, each.rows(self.link, parameters)) for each in self.records]
        self.noise_rows = [
            self._pooled(each, each.noise_rows(self.link, parameters)) for each in self.records
        ]
        self.gram, self.noise = (self._unwhitened(each) for each in (self.rows, self.noise_rows))
        if any(taps is not NO_WHITENING for taps in self.whitening):
            self.set_whitening(self.whitening)

    def _pooled(self, record: RecordingRows, pieces: list[Array]) -> list[Array]:
        """Rows in which this link's mass stands for the record's own."""
        mass = record.model.masses[self.link.level]
        if not self.link.is_law and mass is not None and mass != self.link.mass:
            for rows in pieces:
                rows[self.link.load] += ((self.link.mass or 0.0) - mass) * rows[self.link.inertia]
        return pieces

    def set_whitening(self, whitening: list[Array]) -> None:
        self.whitening = whitening
        self.gram = replace(self.gram, white=self._white(self.rows))

    def _unwhitened(self, rows: list[list[Array]]) -> Gram:
        parts = [piece[:, ORDER:] for pieces in rows for piece in pieces]
        plain = np.add.reduce([part @ part.T for part in parts])
        return Gram(plain, plain, float(plain[self.link.unit, self.link.unit]))

    def _white(self, rows: list[list[Array]]) -> Array:
        parts = (
            whiten(piece, taps)
            for pieces, taps in zip(rows, self.whitening, strict=True)
            for piece in pieces
        )
        return np.asarray(np.add.reduce([part @ part.T for part in parts]))

    def discover(self) -> TermSelection:
        return discover(self.link, self.calibration, self.gram, self.settings)

    def discover_until_stable(self) -> TermSelection:
        """Discover until the terms are those beside which the inflation has been measured.

        A false term soaks up drift, so beside it the other candidates seem steadier than they are.
        """
        found, tried = self.discover(), set()
        while (terms := frozenset(found.fit.columns)) not in tried:
            tried.add(terms)
            earlier = self.calibration.inflation
            self.measure_inflation(found)
            self.calibration = replace(
                self.calibration, inflation=np.maximum(earlier, self.calibration.inflation)
            )
            found = self.discover()
        return found

    def whiten_by(self, rows: list[list[Array]], found: TermSelection) -> None:
        weights = residual_weights(self.link, found.fit.values)
        self.set_whitening([whitening_for([weights @ piece for piece in each]) for each in rows])

    def noise_ratio(self, found: TermSelection, with_force: bool = True) -> float:
        weights = residual_weights(self.link, found.fit.values)
        residual = self.gram.power(weights)
        weights[self.link.load] *= with_force or len(self.records[0].model.masses) > 1
        return residual / self.noise.power(weights)

    def has_pattern(self, found: TermSelection) -> bool:
        """Whether an unwhitened fit, of these terms or of all, does better than chance would.

        Filtered noise is louder than its floor says, but it has no pattern.
        """
        plain, target = self.gram.plain, regression(self.link, False)[0]
        left = self.gram.power(self._as_target(found.fit))
        for columns in (found.fit.columns, self.link.regressors):
            weights, used = saturated_fit(plain, regressors_of(self.link, False, columns), target)
            if (left / self.gram.power(weights) - 1) * (self.gram.rows - used) > PATTERN * used:
                return True
        return False

    def limit_rows(self, found: TermSelection) -> TermSelection:
        """A real rig has ever smaller terms. Count so few rows that none is significant."""
        link, gram = self.link, self.gram
        everything = regressors_of(link, False, link.regressors)
        least = gram.noise(saturated_fit(gram.white, everything, regression(link, False)[0])[0])
        while True:
            rejected = [c for c in link.term_columns if c not in found.fit.columns]
            leftover = 1 - least / gram.noise(self._as_target(found.fit))
            leftover -= 2 * self.calibration.inflation[rejected].sum() / gram.rows
            most_rows = max(ROWS_PER_LEFTOVER / max(leftover, 1e-9), MISFIT_ROWS)
            if most_rows >= 0.9 * min(self.calibration.most_rows, gram.rows):
                return found
            self.calibration = replace(self.calibration, most_rows=float(most_rows))
            found = self.discover()

    def _as_target(self, fit: LinkFit) -> Array:
        """The weights of the fit's error, on the scale of the regression's target."""
        weights = residual_weights(self.link, fit.values)
        return weights / (weights[self.link.inertia] or 1.0) if self.link.mass is None else weights

    def measure_noise(self) -> None:
        self.calibration = replace(
            self.calibration, noise=self._white(self.noise_rows) / self.noise.rows
        )

    def fit_parameters(self, found: TermSelection) -> TermSelection:
        """Move each gap and exponent to where it fits best, beside the other terms or fewer."""
        for column in self.link.slope_columns:
            term = self.link.terms[column]
            plain = [self.link.index[name] for name in ("1", "v", "x") if name in self.link.index]
            best, fewest = None, self.link.width
            for others in (plain, None, None):
                beside = found.fit.columns if others is None else [*others, *self.link.kept]
                scan = scan_parameter(
                    self.link,
                    column,
                    beside,
                    self.calibration,
                    self.records,
                    self.rows,
                    self.whitening,
                )
                self.set_parameters(self.calibration.parameters | {term.name: scan.best})
                found = self.discover()
                if column in found.fit.columns and len(found.fit.columns) <= fewest:
                    best, fewest = scan, len(found.fit.columns)
            self.scans[term.name] = best or scan
            if best and best is not scan:
                self.set_parameters(self.calibration.parameters | {term.name: best.best})
                found = self.discover()
        return found

    def measure_inflation(self, found: TermSelection) -> None:
        """A sandwich estimate for each column, as if it were added to the equation.

        Noise grows with amplitude on a nonlinear rig, and drift and misfit stay correlated for
        longer than whitening reaches, so the scores are summed in blocks before they are squared.
        """
        link, white = self.link, self.gram.white
        target, partner = regression(link, self.calibration.misfit)
        chosen = link.regressors_among(found.fit.columns)
        chosen += [] if partner is None else [partner]
        norms = np.sqrt(white.diagonal()) + 1e-150
        inverse = np.linalg.pinv((white / np.outer(norms, norms))[np.ix_(chosen, chosen)])
        inverse /= np.outer(norms[chosen], norms[chosen])
        # Each line holds the part of a column that is orthogonal to the chosen others.
        orthogonal = np.eye(link.width)
        orthogonal[:, chosen] -= white[:, chosen] @ inverse
        weights = target @ orthogonal
        orthogonal[chosen] = 0.0
        orthogonal[np.ix_(chosen, chosen)] = inverse
        energy = np.einsum("ij,jk,ik->i", orthogonal, white, orthogonal)
        # A column that the chosen ones span has nothing of its own to scatter.
        own = energy > 1e-12 * (np.abs(orthogonal) @ norms) ** 2
        own[[c for c in range(link.width) if c not in link.regressors and c != partner]] = False
        orthogonal *= np.where(own, 1 / np.sqrt(np.abs(energy) + 1e-300), 0.0)[:, None]
        slopes = orthogonal @ white @ weights

        squares, blocks = np.zeros(link.width), 0
        for record, pieces, taps in zip(self.records, self.rows, self.whitening, strict=True):
            length = self._block_rows(record, sum(piece.shape[1] for piece in pieces))
            for piece in pieces:
                rows = whiten(piece, taps)
                parts = orthogonal @ rows
                scores = parts * (weights @ rows - slopes[:, None] * parts)
                sums = np.add.reduceat(scores, np.arange(0, scores.shape[1], length), axis=1)
                squares += np.sum(sums**2, axis=1)
                blocks += sums.shape[1]
        variance = (self.gram.noise(weights) - slopes**2 / self.gram.rows).clip(1e-300)
        inflation = squares / variance * blocks / max(blocks - len(chosen), 1)
        self.calibration = replace(self.calibration, inflation=inflation.clip(1.0, 1e3))

    def _block_rows(self, record: RecordingRows, rows: int) -> int:
        slow = self.calibration.misfit or record.model.integrates
        return max(1, rows // 24) if slow else min(ORDER, max(1, rows // 100))
