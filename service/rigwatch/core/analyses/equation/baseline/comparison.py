"""The baseline of a healthy rig, and the comparison of one window of a link with it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

import numpy as np

from rigwatch.core.analyses.equation.baseline.evidence import ChangeEvidence
from rigwatch.core.analyses.equation.baseline.kinematics import kinematic_columns, scores_against
from rigwatch.core.analyses.equation.baseline.variances import (
    HealthyLink,
    residual_ratio,
    window_evidence,
)
from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.selection.fit import (
    LinkFit,
    force_scale,
    refit,
    regression,
    regressors_of,
    residual_weights,
    unit_of,
)
from rigwatch.core.analyses.equation.selection.squares import saturated_fit
from rigwatch.core.analyses.equation.windows.builder import (
    Corrections,
    DesignMatrixBuilder,
    Preprocessing,
)
from rigwatch.core.models.terms import OFFSET
from rigwatch.core.samples import MOTIONS, Array, Flags, quantity_of
from rigwatch.core.settings import RigSettings
from rigwatch.core.stream.runs import ContiguousRun
from rigwatch.core.stream.statistics import ChannelStatistics
from rigwatch.core.tracking import thresholds
from rigwatch.core.tracking.symptoms import HealthyChannelLevels, symptoms_in
from rigwatch.core.tracking.temperature import TemperatureRange


@dataclass(frozen=True)
class LinkBaseline:
    """The coefficients and residual of one healthy link. Arrays have an entry for each column."""

    fit: LinkFit
    min_change: Array  # the smallest change worth an alert; 0 for a column that cannot change
    projections: Array  # [i, j] is the coefficient of fitted column j in a regression of absent i
    scatter: Array  # the std from window to window, beyond what noise and `min_change` allow
    temperature_slope: Array  # per degree
    temperature_slope_std: Array
    minor_terms: Array  # the coefficients of terms too small for the equation
    noise: float  # the whitened variance of a window's residual
    error: float  # the root mean square of that residual, unwhitened
    force: float  # the std of the load
    nonlinear: float  # the whitened variance of the nonlinear terms' force
    kinematic_residuals: Array  # shape (2, 4): see `kinematic_fit`
    acceleration: float  # its std

    def rearranged(self, old: Link, new: Link) -> "LinkBaseline":
        """The same for a link with other candidates. Those that are new cannot change yet."""
        return replace(
            self,
            fit=self.fit.rearranged(old, new),
            min_change=new.rearranged(old, self.min_change),
            projections=new.rearranged(old, self.projections),
            scatter=new.rearranged(old, self.scatter),
            temperature_slope=new.rearranged(old, self.temperature_slope),
            temperature_slope_std=new.rearranged(old, self.temperature_slope_std),
            minor_terms=new.rearranged(old, self.minor_terms),
        )


@dataclass(frozen=True)
class Baseline:
    """A healthy rig, as estimated from so many training `windows`. `channel_statistics` are their
    sum.
    """

    links: list[LinkBaseline]
    channel_statistics: ChannelStatistics
    windows: int
    temperatures: TemperatureRange | None


class BaselineComparison(NamedTuple):
    """The evidence in one window for a change of each coefficient from its `expected` value."""

    evidence: ChangeEvidence
    expected: Array


class BaselineComparator:
    """Tests windows of one link against its baseline, under the current `sensitivity`.

    A change is significant at `sigmas` = SIGMAS / √sensitivity standard deviations.
    """

    def __init__(
        self, builder: DesignMatrixBuilder, baseline: Baseline, index: int, settings: RigSettings
    ) -> None:
        link, calibration = builder.model.links[index], builder.preprocessing.calibrations[index]
        self.link, self.calibration, self.reference = link, calibration, baseline.links[index]
        self.temperatures = baseline.temperatures
        self._slopes = self.reference.temperature_slope, self.reference.temperature_slope_std
        self.sigmas = thresholds.SIGMAS / settings.sensitivity**0.5
        self.min_change = min_change = self.reference.min_change / settings.sensitivity
        for name, size in settings.min_change.items():
            if (column := link.index.get(name)) is not None and min_change[column]:
                min_change[column] = size * unit_of(link, calibration.parameters, column)
        self._prior_std: Array = np.hypot(min_change / self.sigmas, self.reference.scatter)[
            link.coefficients
        ]
        self._inflation = median(calibration.inflation[self.reference.fit.columns].tolist())
        self.main_columns = [each for each in link.linear if each in self.reference.fit.columns]
        self._kinematic_columns = kinematic_columns(link)
        self._error = residual_weights(link, self.reference.fit.values + self.reference.minor_terms)
        self._nonlinear = nonlinear_part(link, self.reference.fit.values)
        usual = self.reference
        self._healthy = HealthyLink(
            link.load, link.inertia, usual.fit.values, self._nonlinear, usual.noise, usual.error,
            usual.force, usual.nonlinear if self._nonlinear.any() else 0.0,
        )  # fmt: skip
        self._integration_share = thresholds.INTEGRATION_ERROR_SHARE * builder.model.integrates
        # A given mass can change too, and what that leaves is no noise.
        with_free_mass = link.with_unknown_mass() if min_change[link.inertia] else link
        self._target = regression(with_free_mass, calibration.misfit)[0]
        self._regressors = regressors_of(with_free_mass, calibration.misfit, link.regressors)

    def expected(self, temperature: float | None) -> Array:
        """The healthy coefficients at this temperature: reference + slope × (T − mean)."""
        reference, seen = self.reference, self.temperatures
        if temperature is None or not seen:
            return reference.fit.values
        return reference.fit.values + reference.temperature_slope * (temperature - seen.mean)

    def is_critical(self, column: int, size: float) -> bool:
        return bool(size > thresholds.CRITICAL_OVER_LEAST * self.reference.min_change[column])

    def level(self, gram: Gram) -> float:
        """The std of this window's load, over the baseline's."""
        return force_scale(self.link, gram, self.reference.fit.values) / self.reference.force

    def error(self, temperature: float | None) -> Array:
        """The weights w for which w · row is the residual of the healthy equation."""
        if temperature is None or not self.temperatures:
            return self._error
        return residual_weights(self.link, self.expected(temperature) + self.reference.minor_terms)

    def prior_std(self, temperature: float | None) -> Array:
        """How far each healthy coefficient may lie from `expected`, as a standard deviation.

        It is √((min_change / sigmas)² + scatter² + the temperature correction's variance).
        """
        if not self.temperatures:
            return self._prior_std
        thermal = self.temperatures.prediction_std(*self._slopes, temperature)
        return np.asarray(np.hypot(self._prior_std, thermal[: len(self._prior_std)]))

    def extrapolation_std(self, temperature: float | None) -> Array:
        """The part of `prior_std` that is due to a temperature outside the baseline's range."""
        if temperature is None or not self.temperatures:
            return np.zeros_like(self._prior_std)
        std = self.temperatures.extrapolation_std(*self._slopes, temperature)
        return std[: len(self._prior_std)]

    def beyond(self, temperature: float | None) -> float:
        """The degrees above the baseline's highest; negative below its lowest."""
        if temperature is None or not self.temperatures:
            return 0.0
        return self.temperatures.beyond(temperature)

    def could_hide(self, temperature: float | None, sizes: Array | float) -> Flags:
        """For each coefficient, whether extrapolating in temperature could cancel such a change."""
        return np.asarray(
            thresholds.STEEPER_WHEN_COLD * thresholds.SIGMAS * self.extrapolation_std(temperature)
            > np.abs(sizes)
        )

    def is_extrapolated(self, temperature: float | None, multiple: float = 1.0) -> bool:
        """Whether extrapolation could move a coefficient by this `multiple` of `min_change`."""
        if not self.beyond(temperature):
            return False
        total_std = thresholds.SIGMAS * self.extrapolation_std(temperature)
        return bool((total_std > multiple * self.min_change[: len(total_std)]).any())

    def compare(
        self, gram: Gram, temperature: float | None, allow_for_drive: bool = True
    ) -> BaselineComparison:
        """The evidence for a change of each coefficient, present or absent.

        `allow_for_drive` also widens the prior for a drive or a temperature unlike the baseline's,
        which costs another fit.
        """
        link, reference, expected = self.link, self.reference, self.expected(temperature)
        prior_std, projections = self.prior_std(temperature), reference.projections
        if allow_for_drive and link.mass == 0 and self.calibration.misfit and not link.is_law:
            projections, least = self._under_imposed_motion(gram)
            prior_std = np.maximum(prior_std, least[: len(prior_std)])
        if allow_for_drive:
            prior_std = np.hypot(prior_std, self._drive_std(gram)[: len(prior_std)])
        if allow_for_drive and (beyond := self.beyond(temperature)):
            prior_std = (
                prior_std + self._steeper_slope_std(gram, expected, beyond)[: len(prior_std)]
            )
        matrix = window_evidence(
            gram.white, gram.plain, gram.rows, self._regressors, self._target,
            self.error(temperature), prior_std, projections, self._inflation, *self._healthy,
        )  # fmt: skip
        return BaselineComparison(ChangeEvidence(matrix, prior_std), expected)

    def with_mass(self, gram: Gram, added: float) -> Gram:
        """The statistics once the inertia of this much more mass is taken out of the load."""
        return gram.without(self.link.load, added * np.eye(self.link.width)[self.link.inertia])

    def reparameterised(self, corrections: Corrections) -> list[int]:
        """The baseline's terms whose nonlinear parameters have been replaced."""
        columns = map(
            self.link.index.__getitem__, corrections.parameters.get(self.link.location, {})
        )
        return [column for column in columns if column in self.reference.fit.columns]

    def saturated(self, white: Array) -> tuple[Array, int]:
        """The residual weights of a fit on all the candidates, and the rank of that fit."""
        return saturated_fit(white, self._regressors, self._target)

    def fit(self, gram: Gram, free: Collection[int]) -> LinkFit:
        """The baseline's terms and the `free` ones, fitted to a window."""
        return refit(
            self.link, self.calibration, gram, sorted({*self.reference.fit.columns, *free})
        )

    def residual_ratio(self, gram: Gram, values: Array) -> float:
        """The variance of the residual of these `values`, over that of a healthy window.

        It is 1 where the residual is a negligible share of the force.
        """
        share = self._integration_share
        return residual_ratio(gram.white, gram.plain, gram.rows, values, share, *self._healthy)

    def kinematic_scores(self, gram: Gram) -> tuple[Array, float]:
        """Z-scores of the link's kinematic residuals against the baseline's, and the largest."""
        usual = self.reference.kinematic_residuals
        return scores_against(gram.plain, gram.rows, self._kinematic_columns, usual)

    def kinematic_errors(self, plain: Array) -> Iterator[Array]:
        """Those residuals row by row, and standardised, so that they are linear in a gain or a
        zero.
        """
        usual, prior_std = self.reference.kinematic_residuals
        for at, kinematic, signal in self._kinematic_columns.tolist():
            if prior_std[at + 1]:
                error = plain[kinematic] - usual[at] * plain[signal] - usual[at + 1]
                yield error / (prior_std[at + 1] * len(error) ** 0.5)

    def _drive_std(self, gram: Gram) -> Array:
        """The prior std that a weaker drive adds to each coefficient.

        Misfit does not shrink with the drive, so it moves the coefficients more. Friction's misfit
        even grows, as the mass comes near to sticking. What integration loses of a nonlinear term
        looks like terms with no physical name.
        """
        link, reference = self.link, self.reference
        fall = max(1 - self.level(gram), 0.0)
        if not (fall or self._integration_share):
            return np.zeros(link.width)
        friction = (
            abs(reference.fit.values[link.index["sgn(v)"]]) if "sgn(v)" in link.index else 0.0
        )
        misfit = fall * (thresholds.LEAST_NEW_SHARE * reference.force + fall * friction)
        if self._integration_share:
            integration_error = gram.power(self._integration_share * self._nonlinear) ** 0.5
            misfit += integration_error * (link.unnamed_costs > 0)
        moved: Array = np.minimum(misfit / (gram.rms + 1e-300), 1e3 * reference.min_change)
        return moved / thresholds.SIGMAS

    def _under_imposed_motion(self, gram: Gram) -> tuple[Array, Array]:
        """The projections under this window's motion, and the least prior std of each column.

        At another speed or stroke a damper's force and misfit stay much as they were, while a
        term's column may shrink many times. The same misfit then makes a larger coefficient.
        """
        reference = self.reference
        fitted = np.flatnonzero(reference.projections.any(axis=0)).tolist()
        others = np.flatnonzero(reference.projections.any(axis=1)).tolist()
        projections = regressions(gram, others, fitted)
        orthogonal = np.eye(len(projections)) - projections
        own = np.sqrt(np.sum(orthogonal @ gram.plain * orthogonal, axis=1).clip(0) / gram.rows)
        own = np.where(gram.rms * reference.min_change > 0, np.fmax(own, 0.01 * gram.rms), np.inf)
        return projections, misfit_force(reference.error, reference.force) / own / thresholds.SIGMAS

    def _steeper_slope_std(self, gram: Gram, expected: Array, beyond: float) -> Array:
        """The prior std added to each term that has grown in the cold, or shrunk in the heat."""
        is_thermal = (self.fit(gram, ()).values - expected) * expected * beyond < 0
        is_thermal[self.link.inertia] = False
        return np.asarray(
            (thresholds.STEEPER_WHEN_COLD - 1)
            * self.reference.temperature_slope_std
            * abs(beyond)
            * is_thermal
        )


def comparators_for(
    builder: DesignMatrixBuilder, baseline: Baseline, settings: RigSettings
) -> list[BaselineComparator]:
    """One for each link."""
    links = range(len(builder.model.links))
    return [BaselineComparator(builder, baseline, i, settings) for i in links]


def regressions(gram: Gram, columns: list[int], regressors: list[int]) -> Array:
    """[i, j] is the coefficient of j, among the `regressors`, in a regression of column i."""
    norms = gram.rms + 1e-150
    unit = gram.plain / np.outer(norms, norms)
    projections = np.zeros_like(unit)
    if gram.is_finite:
        crossed = unit[:, regressors]
        inverse = np.linalg.pinv(crossed[regressors])
        projections[np.ix_(columns, regressors)] = crossed[columns] @ inverse
    return np.asarray(projections * norms[:, None] / norms)


def misfit_force(error: float, force: float) -> float:
    """The RMS force by which a change must stand out from a misfit of RMS `error`."""
    return min(thresholds.LEAST_OVER_MISFIT * error, thresholds.MOST_MISFIT_SHARE * force)


def channel_levels(
    preprocessing: Preprocessing, baseline: Baseline
) -> dict[str, HealthyChannelLevels]:
    """Each channel's spread and noise on the healthy rig, in the order of the samples' rows."""
    spreads, noise = baseline.channel_statistics.spread, preprocessing.survey.noise
    levels = map(HealthyChannelLevels, spreads.tolist(), noise.tolist())
    return dict(zip(preprocessing.channels, levels, strict=True))


def channel_symptoms(
    preprocessing: Preprocessing,
    baseline: Baseline,
    runs: Sequence[ContiguousRun],
    broken: bool = True,
) -> dict[str, str]:
    """As `symptoms_in`. A mass that sticks at the end of its stroke is no clipped displacement."""
    found = symptoms_in(channel_levels(preprocessing, baseline), runs, broken)
    sticks = any(each.rest and each.rest.sticks for each in preprocessing.calibrations)
    return {
        name: symptom
        for name, symptom in found.items()
        if not (sticks and symptom == "clipped" and quantity_of(name) == MOTIONS[0])
    }


def nonlinear_part(link: Link, values: Array) -> Array:
    """The values of the nonlinear terms alone."""
    nonlinear = values.copy()
    nonlinear[[*link.linear, link.inertia, link.index.get(OFFSET, link.inertia)]] = 0.0
    return nonlinear
