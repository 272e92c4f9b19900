"""Estimates a baseline from the training windows of a healthy rig."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigwatch.core.analyses.equation.baseline.comparison import (
    Baseline,
    BaselineComparator,
    LinkBaseline,
    misfit_force,
    nonlinear_part,
    regressions,
)
from rigwatch.core.analyses.equation.baseline.kinematics import kinematic_fit
from rigwatch.core.analyses.equation.design.gram import Gram, total
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.selection.choice import discover
from rigwatch.core.analyses.equation.selection.fit import (
    LinkCalibration,
    LinkFit,
    force_scale,
    refit,
    residual_weights,
)
from rigwatch.core.analyses.equation.selection.identifiability import confounding
from rigwatch.core.analyses.equation.windows.builder import DesignMatrixBuilder
from rigwatch.core.analyses.equation.windows.statistics import WindowStatistics
from rigwatch.core.models.terms import INERTIA, OFFSET
from rigwatch.core.samples import Array
from rigwatch.core.settings import RigSettings
from rigwatch.core.stream.statistics import ChannelStatistics
from rigwatch.core.tracking import thresholds
from rigwatch.core.tracking.temperature import range_of, temperature_slopes
from rigwatch.core.tracking.training import TrainingWindow

TrainingWindows = Sequence[TrainingWindow[WindowStatistics]]


@dataclass(frozen=True)
class ChangePoint:
    """A term that changed while the baseline was being learnt, after the first `before` windows."""

    location: str
    term: str
    before: int


@dataclass(frozen=True)
class BaselineEstimate:
    """A baseline, each link's mean Gram statistics (`typical`), and any change during training."""

    baseline: Baseline
    typical: list[Gram]
    change_point: ChangePoint | None


def estimate_baseline(
    builder: DesignMatrixBuilder, windows: TrainingWindows, settings: RigSettings
) -> BaselineEstimate:
    """The baseline of these windows, and the most significant change within them, if any."""
    temperatures = range_of(each.window.temperature for each in windows)
    mean = temperatures.mean if temperatures else 0.0
    temperature_offsets = [
        0.0 if (t := each.window.temperature) is None else t - mean for each in windows
    ]
    # Windows overlap, so only some of them are independent.
    independent = min(len(windows), 1 + (windows[-1].time - windows[0].time) / settings.window)
    estimators = [
        _LinkEstimator(builder, i, windows, np.array(temperature_offsets), independent, settings)
        for i in range(len(builder.model.links))
    ]
    channel_statistics = ChannelStatistics(
        np.add.reduce([each.window.channel_statistics.sums for each in windows])
    )
    baseline = Baseline(
        [each.reference() for each in estimators], channel_statistics, len(windows), temperatures
    )
    baseline = replace(baseline, links=[each.with_minor_terms(baseline) for each in estimators])
    links, change_points = [], []
    for estimator in estimators:
        comparator = estimator.comparator(baseline)
        sizes, stds = departures(comparator, estimator.index, windows)
        links.append(estimator.with_scatter(comparator.reference, sizes, stds))
        change_points += [found] if (found := estimator.change_point(stds)) else []
    change_point = max(change_points, key=lambda found: found[0])[1] if change_points else None
    return BaselineEstimate(
        replace(baseline, links=links), [each.typical for each in estimators], change_point
    )


def departures(comparator: BaselineComparator, index: int, windows: TrainingWindows) -> Array:
    """Shape (2, window, column): each coefficient's change in link `index`, and its std."""
    estimates = [
        comparator.compare(each.window.grams[index], each.window.temperature).evidence.given(())
        for each in windows
    ]
    return np.array(estimates).transpose(1, 0, 2)


class _LinkEstimator:
    """Estimates one link's baseline. `temperature_offsets` are each window's T − mean."""

    def __init__(
        self,
        builder: DesignMatrixBuilder,
        index: int,
        windows: TrainingWindows,
        temperature_offsets: Array,
        independent: float,
        settings: RigSettings,
    ) -> None:
        self.link, self.calibration = (
            builder.model.links[index],
            builder.preprocessing.calibrations[index],
        )
        self.builder, self.index, self.windows, self.settings = builder, index, windows, settings
        self.temperature_offsets, self.independent = temperature_offsets, independent
        self.grams = [each.window.grams[index] for each in windows]
        self.temperature_slope = self.temperature_slope_std = np.zeros(self.link.width)
        # Temperature blurs the pooled windows, so terms are chosen again once it is allowed for.
        for _ in range(1 + bool(temperature_offsets.any())):
            self._pool()
            columns = self._choose_terms()
            self.fits = [refit(self.link, self.calibration, gram, columns) for gram in self.grams]
            self.fit = refit(self.link, self.calibration, self.typical.scaled(independent), columns)
            self.noise, self.error = self._residual_sizes()
            self.min_change = min_changes(
                self.link, self.calibration, self.typical, self.fit, self.error
            )
            self._follow_temperature()
        if temperature_offsets.any():
            self._pool()
            self.fit = refit(self.link, self.calibration, self.typical.scaled(independent), columns)

    def _pool(self) -> None:
        levelled = (
            gram.without(self.link.load, self.temperature_slope * offset) if offset else gram
            for gram, offset in zip(self.grams, self.temperature_offsets, strict=True)
        )
        self.typical = total(levelled, self.link.width).scaled(1 / len(self.grams))

    def _choose_terms(self) -> list[int]:
        """Those that a single window would show, so that windows and baseline agree."""
        return discover(
            self.link, self.calibration, self.typical, self.settings.screening, established=True
        ).fit.columns

    def _residual_sizes(self) -> tuple[float, float]:
        """The windows' mean whitened variance, and their unwhitened root mean square."""
        noise = power = 0.0
        for gram, fit in zip(self.grams, self.fits, strict=True):
            weights = residual_weights(self.link, fit.values)
            noise, power = noise + gram.noise(weights), power + gram.power(weights)
        return noise / len(self.fits), (power / len(self.fits)) ** 0.5

    def _follow_temperature(self) -> None:
        values = np.array([fit.values for fit in self.fits])
        is_fitted = np.array([column in self.fit.columns for column in range(self.link.width)])
        prior_std = thresholds.DRIFT_PER_DEGREE * self.min_change * is_fitted
        self.temperature_slope, self.temperature_slope_std = temperature_slopes(
            values,
            self.temperature_offsets,
            self.fit.stds**2 * self.independent,
            self.independent,
            prior_std,
        )

    def reference(self) -> LinkBaseline:
        link, typical = self.link, self.typical
        kinematic_residuals = np.array([kinematic_fit(link, gram)[0] for gram in self.grams])
        sizes = [typical.spread(link.index.get("v", link.unit)), typical.spread(link.inertia)]
        min_change = np.array(
            [[thresholds.LEAST_MASS_OR_STIFFNESS, thresholds.LEAST_OFFSET_SHARE * s] for s in sizes]
        )
        prior_std = np.hypot(
            min_change.ravel() / thresholds.SIGMAS, kinematic_residuals.std(axis=0)
        ) * kinematic_residuals.any(axis=0)
        projections = projections_in(link, self.calibration, typical, self.fit)
        return LinkBaseline(
            fit=self.fit,
            min_change=self.min_change,
            projections=projections,
            scatter=_orthogonal_stds(self.fit, projections),
            temperature_slope=self.temperature_slope,
            temperature_slope_std=self.temperature_slope_std,
            minor_terms=np.zeros(link.width),
            noise=self.noise,
            error=self.error,
            force=force_scale(link, typical, self.fit.values),
            nonlinear=typical.noise(nonlinear_part(link, self.fit.values)),
            kinematic_residuals=np.array([kinematic_residuals.mean(axis=0), prior_std]),
            acceleration=typical.spread(link.inertia),
        )

    def comparator(self, baseline: Baseline) -> BaselineComparator:
        plain = self.settings.model_copy(update={"sensitivity": 1.0, "min_change": {}})
        return BaselineComparator(self.builder, baseline, self.index, plain)

    def with_minor_terms(self, baseline: Baseline) -> LinkBaseline:
        """Where calibration found terms too small for the equation, record their usual sizes."""
        reference = baseline.links[self.index]
        if not self.calibration.trails_off:
            return reference
        mean = baseline.temperatures.mean if baseline.temperatures else None
        evidence = self.comparator(baseline).compare(self.typical, mean).evidence
        return replace(reference, minor_terms=evidence.posterior_deviations(reference.projections))

    def with_scatter(self, reference: LinkBaseline, sizes: Array, stds: Array) -> LinkBaseline:
        """Add to each scatter² the weighted mean of size² − std² over the training windows."""
        weights = 1 / (stds**2 + 1e-300)
        excess = np.sum(weights * (sizes**2 - stds**2), axis=0) / weights.sum(axis=0)
        scatter = reference.scatter.copy()
        scatter[: len(excess)] = np.sqrt(scatter[: len(excess)] ** 2 + np.maximum(excess, 0.0))
        return replace(reference, scatter=scatter * (self.min_change > 0))

    def change_point(self, stds: Array) -> tuple[float, ChangePoint] | None:
        """The split with the largest two-sample z-score, if it is significant and large."""
        values = np.array([fit.values for fit in self.fits]) - np.outer(
            self.temperature_offsets, self.temperature_slope
        )
        if (count := len(values)) < 2:
            return None
        overlap = count / self.independent
        # A ramp spreads the windows on either side of any split, but hardly separates neighbours.
        lag = round(overlap)
        jitter = np.mean((values[lag:] - values[:-lag]) ** 2, axis=0) / 2 if count > lag else np.inf
        # From here on, arrays have a line for each split.
        before, centred = np.arange(1, count)[:, None], values - values.mean(axis=0)
        after = count - before
        step = np.abs(centred.cumsum(axis=0)[:-1]) * count / (before * after)
        within = np.mean(centred**2, axis=0) - step**2 * before * after / count**2
        within = np.maximum(np.minimum(within, jitter), self.fit.stds**2 * self.independent)
        shares = np.minimum(overlap / before, 1) + np.minimum(overlap / after, 1)
        # A window at a low drive scatters more, so a step must be one that both sides could see.
        total_stds = np.full(values.shape, np.inf)
        total_stds[:, : stds.shape[1]] = stds
        total_std = np.maximum(
            np.minimum.accumulate(total_stds)[:-1], np.minimum.accumulate(total_stds[::-1])[-2::-1]
        )
        is_large = step > np.maximum(self.min_change, thresholds.SIGMAS * total_std)
        scores = step / np.sqrt(within * shares + 1e-300) * (is_large & (self.min_change > 0))
        split, column = divmod(int(scores.argmax()), scores.shape[1])
        if not scores[split, column] > thresholds.SIGMAS:
            return None
        found = ChangePoint(self.link.location, self.link.name(column), split + 1)
        return scores[split, column], found


def projections_in(link: Link, calibration: LinkCalibration, gram: Gram, fit: LinkFit) -> Array:
    """Regress each absent term on the coefficients that were fitted.

    Misfit lets the shape of a hysteresis loop vary widely, but not its size. So the columns that
    only shape it are regressed on the others too, and vary only in what is left.
    """
    shaping = _shaping_columns(link, calibration, gram, fit)
    fitted = [
        c for c in fit.columns if (c != link.inertia or link.mass is None) and c not in shaping
    ]
    return regressions(gram, sorted({*link.term_columns, *shaping} - {*fitted}), fitted)


def _shaping_columns(
    link: Link, calibration: LinkCalibration, gram: Gram, fit: LinkFit
) -> set[int]:
    """Where hysteresis leaves misfit, its slopes and each dissipative term but the largest."""
    if not calibration.misfit or link.stateful.keys().isdisjoint(fit.columns):
        return set()
    losses = [c for c in link.terms_among(fit.columns) if link.terms[c].is_dissipative]
    largest = max(losses, key=lambda column: fit.values[column] * gram.spread(column))
    return {*link.with_slopes(losses)} - {largest}


def _orthogonal_stds(fit: LinkFit, projections: Array) -> Array:
    """The coefficients' stds once each column has lost its projection on the others.

    The coefficients b are then (I + Pᵀ) b, where P holds the `projections`.
    """
    change = np.eye(len(fit.columns)) + projections[np.ix_(fit.columns, fit.columns)].T
    return replace(fit, covariance=change @ fit.covariance @ change.T).stds


def min_changes(
    link: Link, calibration: LinkCalibration, gram: Gram, fit: LinkFit, error: float
) -> Array:
    """The smallest change in each column's coefficient that is worth an alert."""
    force, rms = force_scale(link, gram, fit.values), gram.rms
    floor = misfit_force(error, force) * calibration.misfit
    shaping = _shaping_columns(link, calibration, gram, fit)
    orthogonal = np.eye(link.width) - projections_in(link, calibration, gram, fit)
    min_change = np.zeros(link.width)
    # A given mass is watched too, unless the motion cannot tell it from the other terms.
    weighed = link.mass is None or (
        link.mass > 0 and not confounding(link.with_unknown_mass(), calibration, gram, fit.columns)
    )
    for column in [*link.term_columns, *[link.inertia] * weighed]:
        name, size = link.name(column), abs(fit.values[column])
        if not rms[column]:
            continue
        if name == OFFSET:
            min_change[column] = max(thresholds.LEAST_OFFSET_SHARE * force, floor)
        elif column in fit.columns and column not in shaping:
            share = (
                thresholds.LEAST_MASS_OR_STIFFNESS
                if name in (INERTIA, "x")
                else thresholds.LEAST_OTHER
            )
            smallest = max(thresholds.LEAST_FORCE_SHARE * force, floor) / (
                gram.spread(column) or rms[column]
            )
            min_change[column] = max(share * size, smallest)
        else:
            smallest = max(thresholds.LEAST_NEW_SHARE * force, floor)
            min_change[column] = smallest / max(
                gram.power(orthogonal[column]) ** 0.5, 0.01 * rms[column]
            )
    for column in link.slope_columns.keys() & fit.columns:
        term = link.terms[column]
        at = calibration.parameters[term.name]
        scales = np.maximum(np.abs(at.values), term.parameter_scales(at))
        slopes = link.slope_columns[column]
        own = np.maximum(
            [gram.power(orthogonal[each]) ** 0.5 for each in slopes], 0.1 * rms[slopes]
        )
        usual = thresholds.LEAST_OTHER * abs(fit.values[column]) * scales
        min_change[slopes] = np.maximum(usual, floor / (own + 1e-150))
    return min_change
