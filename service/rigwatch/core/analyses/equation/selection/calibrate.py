"""Fit one link to whole recordings, learning as it goes what kind of error they have."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.rows import NonlinearParameters
from rigwatch.core.analyses.equation.design.whitening import ORDER, whitening_for
from rigwatch.core.analyses.equation.selection.adequacy import LARGE_NMSE
from rigwatch.core.analyses.equation.selection.choice import MISFIT_ROWS, TermSelection
from rigwatch.core.analyses.equation.selection.fit import (
    LinkCalibration,
    LinkFit,
    nmse,
    refit,
    regression,
    regressors_of,
    residual_weights,
)
from rigwatch.core.analyses.equation.selection.inflation import inflation_of
from rigwatch.core.analyses.equation.selection.record import RecordingRows
from rigwatch.core.analyses.equation.selection.regression import (
    NO_WHITENING,
    LinkRegression,
    PooledRows,
)
from rigwatch.core.analyses.equation.selection.scan import ParameterScan
from rigwatch.core.analyses.equation.selection.search import (
    FEWEST_USABLE,
    ElementSearch,
    refine,
    start_kept,
)
from rigwatch.core.analyses.equation.selection.squares import saturated_fit
from rigwatch.core.errors import CannotTell
from rigwatch.core.models.elements import ParameterValues
from rigwatch.core.samples import Array
from rigwatch.core.settings import ScreeningSettings

# A residual this many times the variance that the sensors' noise predicts is misfit.
MISFIT_RATIO = 10.0
# About twice what a term costs, in nats. With this many rows for each share of the residual that
# the rejected terms could explain together, a term must explain more than all of them.
ROWS_PER_LEFTOVER = 16.0
# An F-ratio: filtered noise gave at most 2.7, and measured rigs at least 8.
PATTERN = 5.0
SEARCHES = 3


@dataclass(frozen=True)
class CalibrationResult:
    """A link's equation and noise model. `whitening` and `rows` are for each recording.

    Of the elements that were tried, `link` has those that were chosen, and those with no hidden
    state that the user asked for.
    """

    link: Link
    calibration: LinkCalibration
    whitening: list[Array]
    gram: Gram
    discovery: TermSelection
    rows: PooledRows
    scans: dict[str, ParameterScan]


def calibrate(
    link: Link,
    records: Sequence[RecordingRows],
    settings: ScreeningSettings,
    is_provisional: bool = False,
) -> CalibrationResult:
    """Fit the plain terms, search for elements with nonlinear parameters, and fit again.

    The search weighs evidence by the noise model, and a better equation changes that model. So
    the two take turns until the elements stay the same. A calibration that `is_provisional` does
    not search if named terms leave nothing but noise, and the user asked for no element.
    """
    work = _Calibrator(_with_elements(link, ()), records, settings, {})
    found = work.fit_noise_model()
    if is_provisional and all(map(link.is_spare, link.slope_columns)):
        is_named = not work.link.unnamed_costs[found.fit.columns].any()
        if is_named and work.calibration.most_rows == np.inf:
            return work.result(found, work.scans)
    required, kept_scans = work.calibration.parameters, work.scans
    scans, excerpts = kept_scans, [record.excerpt() for record in records]
    for _ in range(SEARCHES if len(link.slope_columns) > len(required) else 0):
        start = replace(work.calibration.rearranged(work.link, link), parameters=required)
        search = ElementSearch(LinkRegression(link, excerpts, settings, start, work.whitening))
        search.best()
        scans, parameters = kept_scans | search.scans, search.problem.calibration.parameters
        if parameters.keys() == work.calibration.parameters.keys():
            break
        work = _Calibrator(_with_elements(link, parameters), records, settings, parameters)
        found = work.fit_noise_model()
    # Misfit counts as few rows, so the search may undervalue an element that would remove it.
    # That is tried for those that were asked for, and for springs that an unnamed term may imitate.
    unnamed = work.link.unnamed_costs[found.fit.columns].any() and not work.calibration.parameters
    springs = link.functions if unnamed else {}
    for name in (e for e in scans if link.index[e] in springs or not link.is_spare(link.index[e])):
        if work.calibration.misfit and name not in work.calibration.parameters:
            parameters = work.calibration.parameters | {name: scans[name].best}
            trial = _Calibrator(_with_elements(link, parameters), records, settings, parameters)
            selected = trial.fit_noise_model()
            if not trial.calibration.misfit and trial.link.index[name] in selected.fit.columns:
                work, found = trial, selected
    active = work.calibration.parameters
    chosen = {name: at for name, at in active.items() if work.link.index[name] in found.fit.columns}
    asked = {name: scan.best for name, scan in scans.items() if not link.is_spare(link.index[name])}
    parameters = asked | in_order_of_travel(link, chosen)
    if parameters != active:
        found = work.rediscover(_with_elements(link, parameters), parameters)
    scans = {
        name: replace(scans[name], best=at) for name, at in parameters.items() if name in scans
    }
    return work.result(found, scans)


def _with_elements(link: Link, names: Collection[str]) -> Link:
    """The link with its plain terms, those that it keeps, and these elements."""
    spared = link.slope_columns.keys() - set(link.kept) - {link.index[name] for name in names}
    return link.with_terms(link.terms[c] for c in link.term_columns if c not in spared)


def in_order_of_travel(link: Link, chosen: NonlinearParameters) -> dict[str, ParameterValues]:
    """Of an element and one like it that follows it, the first gets the lesser parameters."""
    ordered = dict(chosen)
    for name in chosen:
        if (first := link.terms[link.index[name]].follows) in chosen:
            assert first
            pair = sorted((chosen[first], chosen[name]), key=lambda at: at.values)
            ordered[first], ordered[name] = pair
    return ordered


class _Calibrator(LinkRegression):
    """A regression that also learns what kind of error it has."""

    def __init__(
        self,
        link: Link,
        records: Sequence[RecordingRows],
        settings: ScreeningSettings,
        parameters: NonlinearParameters,
    ) -> None:
        nothing = np.zeros((link.width, link.width))
        start = LinkCalibration(False, np.ones(link.width), nothing, parameters=dict(parameters))
        super().__init__(link, records, settings, start, [NO_WHITENING] * len(records))
        if self.gram.rows < FEWEST_USABLE:
            raise CannotTell("the rig is at rest for nearly all of the time: drive it harder")
        self.scans = start_kept(self)
        # The latest, after what it was worked out from.
        self._inflation: tuple[Gram, list[int], Array] | None = None

    def fit_noise_model(self) -> TermSelection:
        """Discover, whiten, and discover again.

        The first whitening comes from the noise that the sensors' floors predict. The residual
        would not do: under a sine, a missing term leaves tones, and whitening would notch them out.
        """
        link, noise_rows = self.link, self.noise_rows()
        self.noise = self.unwhitened(noise_rows)
        self.whiten_by(noise_rows, self.discover())
        found = refine(self, self.discover())
        loud = self.noise_ratio(found) > MISFIT_RATIO
        # Filtered noise is louder than its floor says, so loud is not enough.
        misfit = loud and nmse(link, self.gram, found.fit.values) > LARGE_NMSE
        # No real damper follows a hysteresis law to within its sensors' noise.
        misfit = misfit or (loud and link.mass == 0 and bool(link.stateful))
        if not misfit:
            self.whiten_by(self.rows, found)
            found = self.limit_rows(refine(self, self.discover_until_stable()))
            # A broadband force looks like noise, and can hide misfit from the first test.
            loud = loud or self.noise_ratio(found, with_force=False) > MISFIT_RATIO
            misfit = loud and self.has_pattern(found)
        if misfit:
            self.calibration = replace(
                self.calibration, misfit=True, most_rows=MISFIT_ROWS, inflation=np.ones(link.width)
            )
            self.set_whitening([NO_WHITENING] * len(self.records))
            found = refine(self, self.discover())
        return found

    def rediscover(self, link: Link, parameters: NonlinearParameters) -> TermSelection:
        """Go on with other candidates, under the same noise model."""
        self.link, self.calibration = link, self.calibration.rearranged(self.link, link)
        self.set_parameters(parameters)
        return self.discover()

    def result(self, found: TermSelection, scans: dict[str, ParameterScan]) -> CalibrationResult:
        link = self.link
        self.measure_inflation(found)
        found = found._replace(fit=refit(link, self.calibration, self.gram, found.fit.columns))
        rows = sum(piece.shape[1] - ORDER for pieces in self.rows for piece in pieces)
        calibration = replace(
            self.calibration,
            noise=self.noise_per_row(),
            rest=link.rest,
            usable=self.gram.rows / rows if link.sticks else 1.0,
        )
        return CalibrationResult(
            link, calibration, self.whitening, self.gram, found, self.rows, scans
        )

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

    def whiten_by(self, rows: PooledRows, found: TermSelection) -> None:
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

    def measure_inflation(self, found: TermSelection) -> None:
        known, columns = self._inflation, found.fit.columns
        if not (known and known[0] is self.gram and known[1] == columns):
            known = self._inflation = self.gram, columns, inflation_of(self, columns)
        self.calibration = replace(self.calibration, inflation=known[2])
