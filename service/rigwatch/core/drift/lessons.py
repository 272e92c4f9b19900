"""A baseline from the windows of a healthy rig."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigwatch.core.discovery.choice import discover
from rigwatch.core.discovery.doubts import confounding
from rigwatch.core.discovery.fit import (
    Fit,
    Tuning,
    force_scale,
    refit,
    residual_weights,
)
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import (
    Baseline,
    Normal,
    Yardstick,
    nonlinear_part,
    slips_in,
)
from rigwatch.core.regression.gram import Gram, total
from rigwatch.core.regression.model import Link
from rigwatch.core.samples import Array
from rigwatch.core.settings import RigSettings
from rigwatch.core.terms import INERTIA, OFFSET
from rigwatch.core.window.lens import Lens
from rigwatch.core.window.totals import Vitals, Window


@dataclass(frozen=True)
class Lesson:
    """A usable window, and the time of its end."""

    time: float
    window: Window


@dataclass(frozen=True)
class Upset:
    """A term changed, after the first `before` lessons."""

    location: str
    term: str
    before: int


@dataclass(frozen=True)
class Learnt:
    """`typical` holds an average window of each link."""

    baseline: Baseline
    typical: list[Gram]
    upset: Upset | None


def learn(lens: Lens, lessons: Sequence[Lesson], settings: RigSettings) -> Learnt:
    """The baseline of these lessons, and the clearest change within them, if there is one."""
    seen = [each.window.temperature for each in lessons if each.window.temperature is not None]
    temperatures = (min(seen), float(np.mean(seen)), max(seen)) if seen else None
    mean = temperatures[1] if temperatures else 0.0
    warmth = [0.0 if (t := each.window.temperature) is None else t - mean for each in lessons]
    # Windows overlap, so there are fewer independent ones than lessons.
    distinct = min(len(lessons), 1 + (lessons[-1].time - lessons[0].time) / settings.window)
    studies = [
        _Study(lens, i, lessons, np.array(warmth), distinct, settings)
        for i in range(len(lens.model.links))
    ]
    vitals = Vitals(np.add.reduce([each.window.vitals.sums for each in lessons]))
    baseline = Baseline([each.normal() for each in studies], vitals, len(lessons), temperatures)
    baseline = replace(baseline, links=[each.with_trail(baseline) for each in studies])
    links, upsets = [], []
    for study in studies:
        yardstick = study.yardstick(baseline)
        sizes, stds = departures(yardstick, study.index, lessons)
        links.append(study.with_scatter(yardstick.normal, sizes, stds))
        upsets += [found] if (found := study.upset(stds)) else []
    upset = max(upsets, key=lambda found: found[0])[1] if upsets else None
    return Learnt(replace(baseline, links=links), [each.typical for each in studies], upset)


def departures(yardstick: Yardstick, index: int, lessons: Sequence[Lesson]) -> Array:
    """Shape (2, lesson, cause): each cause's size in link `index`, and its standard deviation."""
    estimates = [
        yardstick.compare(each.window.grams[index], each.window.temperature).evidence.given(())
        for each in lessons
    ]
    return np.array(estimates).transpose(1, 0, 2)


class _Study:
    """One link's lessons."""

    def __init__(
        self,
        lens: Lens,
        index: int,
        lessons: Sequence[Lesson],
        warmth: Array,
        distinct: float,
        settings: RigSettings,
    ) -> None:
        self.link, self.tuning = lens.model.links[index], lens.optics.tunings[index]
        self.lens, self.index, self.lessons, self.settings = lens, index, lessons, settings
        self.warmth, self.distinct = warmth, distinct
        self.grams = [each.window.grams[index] for each in lessons]
        self.per_degree = self.per_degree_std = np.zeros(self.link.width)
        # Temperature blurs the pooled windows, so terms are chosen again once it is allowed for.
        for _ in range(1 + bool(warmth.any())):
            self._pool()
            columns = self._choose_terms()
            self.fits = [refit(self.link, self.tuning, gram, columns) for gram in self.grams]
            self.fit = refit(self.link, self.tuning, self.typical.scaled(distinct), columns)
            self.least = _least_changes(
                self.link, self.tuning, self.typical, self.fit, self._error()
            )
            self._follow_temperature()
        self._pool()
        self.fit = refit(self.link, self.tuning, self.typical.scaled(distinct), columns)

    def _pool(self) -> None:
        levelled = (
            gram.without(self.link.load, self.per_degree * warmth)
            for gram, warmth in zip(self.grams, self.warmth, strict=True)
        )
        self.typical = total(levelled, self.link.width).scaled(1 / len(self.grams))

    def _choose_terms(self) -> list[int]:
        """Those that a single window would show, so that windows and baseline agree."""
        return discover(self.link, self.tuning, self.typical, self.settings.screening).fit.columns

    def _residuals(self) -> list[tuple[Gram, Array]]:
        return [
            (gram, residual_weights(self.link, fit.values))
            for gram, fit in zip(self.grams, self.fits, strict=True)
        ]

    def _error(self) -> float:
        return float(np.mean([gram.power(weights) for gram, weights in self._residuals()]) ** 0.5)

    def _noise(self) -> float:
        return float(np.mean([gram.noise(weights) for gram, weights in self._residuals()]))

    def _follow_temperature(self) -> None:
        """Regress each coefficient on temperature, under a prior that only a short range feels."""
        values = np.array([fit.values for fit in self.fits])
        centred, spread = values - values.mean(axis=0), float(np.mean(self.warmth**2))
        covariance = self.warmth @ centred / len(values)
        unexplained = np.mean(centred**2, axis=0) - covariance**2 / (spread + 1e-300)
        variance = np.maximum(unexplained, self.fit.stds**2 * self.distinct) / self.distinct
        prior = (
            limit.DRIFT_PER_DEGREE * self.least * np.isin(range(self.link.width), self.fit.columns)
        )
        # A slope that is clear on its own is believed, whatever the prior.
        clear = covariance**2 > limit.SIGMAS**2 * variance * spread
        ridge = np.where(clear, 0.0, variance / (prior**2 + 1e-150))
        self.per_degree = np.where(prior > 0, covariance / (spread + ridge + 1e-300), 0.0)
        self.per_degree_std = np.where(
            prior > 0, np.sqrt(variance / (spread + ridge + 1e-300)), 0.0
        )

    def normal(self) -> Normal:
        link, typical = self.link, self.typical
        slips = np.array([slips_in(link, gram)[0] for gram in self.grams])
        sizes = [typical.spread(link.index.get("v", link.unit)), typical.spread(link.inertia)]
        least = np.array(
            [[limit.LEAST_MASS_OR_STIFFNESS, limit.LEAST_OFFSET_SHARE * s] for s in sizes]
        )
        wander = np.hypot(least.ravel() / limit.SIGMAS, slips.std(axis=0)) * slips.any(axis=0)
        return Normal(
            fit=self.fit,
            least=self.least,
            shared=_shared(link, typical, self.fit),
            scatter=self.fit.stds,
            per_degree=self.per_degree,
            per_degree_std=self.per_degree_std,
            trail=np.zeros(link.width),
            noise=self._noise(),
            error=self._error(),
            force=force_scale(link, typical, self.fit.values),
            nonlinear=typical.noise(nonlinear_part(link, self.fit.values)),
            slips=np.array([slips.mean(axis=0), wander]),
            acceleration=typical.spread(link.inertia),
        )

    def yardstick(self, baseline: Baseline) -> Yardstick:
        plain = self.settings.model_copy(update={"sensitivity": 1.0, "min_change": {}})
        return Yardstick(self.lens, baseline, self.index, plain)

    def with_trail(self, baseline: Baseline) -> Normal:
        """Where calibration saw terms trail off, their usual sizes are no departure."""
        normal = baseline.links[self.index]
        if not self.tuning.trails_off:
            return normal
        mean = baseline.temperatures[1] if baseline.temperatures else None
        evidence = self.yardstick(baseline).compare(self.typical, mean).evidence
        return replace(normal, trail=evidence.wandered(normal.shared))

    def with_scatter(self, normal: Normal, sizes: Array, stds: Array) -> Normal:
        """Widen each wander until the lessons themselves look unremarkable."""
        weights = 1 / (stds**2 + 1e-300)
        excess = np.sum(weights * (sizes**2 - stds**2), axis=0) / weights.sum(axis=0)
        scatter = normal.scatter.copy()
        scatter[: len(excess)] = np.sqrt(scatter[: len(excess)] ** 2 + np.maximum(excess, 0.0))
        return replace(normal, scatter=scatter * (self.least > 0))

    def upset(self, stds: Array) -> tuple[float, Upset] | None:
        """The split of the lessons that moves a coefficient most, if that is clear and large."""
        values = np.array([fit.values for fit in self.fits]) - np.outer(
            self.warmth, self.per_degree
        )
        count, best = len(values), None
        overlap = count / self.distinct
        # A ramp spreads the lessons on either side of any split, but hardly parts neighbours.
        lag = round(overlap)
        jitter = np.mean((values[lag:] - values[:-lag]) ** 2, axis=0) / 2 if count > lag else np.inf
        # A lesson at a low drive strays further, so a step must be one that both sides could see.
        doubts = np.full(values.shape, np.inf)
        doubts[:, : stds.shape[1]] = stds
        for before in range(1, count):
            early, late = values[:before], values[before:]
            step = np.abs(late.mean(axis=0) - early.mean(axis=0))
            within = (early.var(axis=0) * before + late.var(axis=0) * len(late)) / count
            within = np.maximum(np.minimum(within, jitter), self.fit.stds**2 * self.distinct)
            shares = min(overlap / before, 1) + min(overlap / len(late), 1)
            doubt = np.maximum(doubts[:before].min(axis=0), doubts[before:].min(axis=0))
            large = (step > np.maximum(self.least, limit.SIGMAS * doubt)) & (self.least > 0)
            scores = step / np.sqrt(within * shares + 1e-300) * large
            column = int(scores.argmax())
            if scores[column] > (best[0] if best else limit.SIGMAS):
                best = scores[column], Upset(self.link.location, self.link.name(column), before)
        return best


def _shared(link: Link, gram: Gram, fit: Fit) -> Array:
    """Regress each absent term on the coefficients that were fitted."""
    fitted = [column for column in fit.columns if column != link.inertia or link.mass is None]
    absent = [column for column in range(len(link.terms)) if column not in fitted]
    norms = gram.rms + 1e-150
    unit = gram.plain / np.outer(norms, norms)
    shared = np.zeros_like(unit)
    inverse = np.linalg.pinv(unit[np.ix_(fitted, fitted)])
    shared[np.ix_(absent, fitted)] = unit[np.ix_(absent, fitted)] @ inverse
    return np.asarray(shared * norms[:, None] / norms)


def _least_changes(link: Link, tuning: Tuning, gram: Gram, fit: Fit, error: float) -> Array:
    """The smallest change in each column's coefficient that is worth an alert."""
    force, rms = force_scale(link, gram, fit.values), gram.rms
    floor = min(limit.LEAST_OVER_MISFIT * error * tuning.misfit, limit.MOST_MISFIT_SHARE * force)

    peculiar = np.eye(link.width) - _shared(link, gram, fit)
    least = np.zeros(link.width)
    # A given mass is watched too, unless the motion cannot tell it from the other terms.
    weighed = link.mass is None or (
        link.mass > 0 and not confounding(replace(link, mass=None), tuning, gram, fit.columns)
    )
    for column in [*range(len(link.terms)), *[link.inertia] * weighed]:
        name, size = link.name(column), abs(fit.values[column])
        if not rms[column]:
            continue
        if name == OFFSET:
            least[column] = max(limit.LEAST_OFFSET_SHARE * force, floor)
        elif column in fit.columns:
            share = limit.LEAST_MASS_OR_STIFFNESS if name in (INERTIA, "x") else limit.LEAST_OTHER
            smallest = max(limit.LEAST_FORCE_SHARE * force, floor) / (
                gram.spread(column) or rms[column]
            )
            least[column] = max(share * size, smallest)
        else:
            smallest = max(limit.LEAST_NEW_SHARE * force, floor)
            least[column] = smallest / max(gram.power(peculiar[column]) ** 0.5, 0.01 * rms[column])
    for term, slope in link.shaped.items():
        if term in fit.columns:
            least[slope] = limit.LEAST_OTHER * abs(
                fit.values[term] * tuning.shapes[link.name(term)].value
            )
    return least
