"""What a healthy rig is like, as plain data, and how one window of a link compares with it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rigwatch.core.compiled import compiled
from rigwatch.core.discovery.fit import (
    Fit,
    force_scale,
    refit,
    regression,
    regressors_of,
    residual_weights,
    unit_of,
)
from rigwatch.core.discovery.squares import freest_fit
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.evidence import Evidence, weigh
from rigwatch.core.regression.gram import Gram
from rigwatch.core.regression.model import Link
from rigwatch.core.samples import Array, Flags
from rigwatch.core.settings import RigSettings
from rigwatch.core.terms import OFFSET
from rigwatch.core.window.lens import Corrections, Lens
from rigwatch.core.window.totals import Vitals

# Plain rows overlap, so that about this many of them carry one independent value.
OVERLAP = 2.0


@dataclass(frozen=True)
class Normal:
    """One healthy link. Arrays have an entry for each column unless they say otherwise."""

    fit: Fit
    least: Array  # the smallest change worth an alert; 0 for a column that cannot change
    shared: Array  # shape (column, column): see `weigh`
    scatter: Array  # from window to window, beyond what noise and `least` allow
    per_degree: Array
    per_degree_std: Array
    trail: Array  # the terms too small for the equation, which a real rig always has
    noise: float  # the whitened variance of a window's residual
    error: float  # its plain root mean square
    force: float
    nonlinear: float  # the whitened variance of the nonlinear terms' force
    slips: Array  # shape (2, 4): see `slips_in`
    acceleration: float


@dataclass(frozen=True)
class Baseline:
    """A healthy rig. `temperatures` are the lowest, mean and highest that it was seen at."""

    links: list[Normal]
    vitals: Vitals
    windows: int
    temperatures: tuple[float, float, float] | None


@dataclass(frozen=True, slots=True)
class Comparison:
    """A window's evidence against the coefficients that were `expected` of it."""

    evidence: Evidence
    expected: Array


class Yardstick:
    """One link's baseline, under today's settings."""

    def __init__(self, lens: Lens, baseline: Baseline, index: int, settings: RigSettings) -> None:
        link, tuning = lens.model.links[index], lens.optics.tunings[index]
        self.link, self.tuning, self.normal = link, tuning, baseline.links[index]
        self.temperatures = baseline.temperatures
        self.sigmas = limit.SIGMAS / settings.sensitivity**0.5
        self.least = least = self.normal.least / settings.sensitivity
        for name, size in settings.min_change.items():
            if (column := link.index.get(name)) is not None and least[column]:
                least[column] = size * unit_of(link, tuning.shapes, column)
        self._wander: Array = np.hypot(least / self.sigmas, self.normal.scatter)[: link.inertia + 1]
        self._inflation = float(np.median(tuning.inflation[self.normal.fit.columns]))
        self._usual = residual_weights(link, self.normal.fit.values)
        self._nonlinear = nonlinear_part(link, self.normal.fit.values)
        self._lost = limit.LOST_IN_INTEGRATION * lens.model.integrates * self._nonlinear
        # A given mass can change too, and what that leaves is no noise.
        unweighed = replace(link, mass=None) if least[link.inertia] else link
        self._target = regression(unweighed, tuning.misfit)[0]
        self._regressors = regressors_of(unweighed, tuning.misfit, range(link.inertia))

    def expected(self, temperature: float | None) -> Array:
        """The healthy coefficients at this temperature."""
        if temperature is None or not self.temperatures:
            return self.normal.fit.values
        return self.normal.fit.values + self.normal.per_degree * (
            temperature - self.temperatures[1]
        )

    def is_critical(self, column: int, size: float) -> bool:
        return bool(size > limit.CRITICAL_OVER_LEAST * self.normal.least[column])

    def level(self, gram: Gram) -> float:
        """The force, over the baseline's."""
        return force_scale(self.link, gram, self.normal.fit.values) / self.normal.force

    def error(self, temperature: float | None) -> Array:
        """The weights that sum a row to its departure from the healthy rig."""
        return residual_weights(self.link, self.expected(temperature) + self.normal.trail)

    def wander(self, temperature: float | None) -> Array:
        """How far each coefficient may stray from that, as a standard deviation."""
        if not self.temperatures:
            return self._wander
        low, mean, high = self.temperatures
        doubt = np.abs(self.normal.per_degree) * (high - low) / 2
        if temperature is not None:
            beyond = abs(self.beyond(temperature))
            doubt = self.normal.per_degree_std * abs(temperature - mean)
            doubt += limit.BEND * np.abs(self.normal.per_degree) * beyond
        return np.asarray(np.hypot(self._wander, doubt[: len(self._wander)]))

    def unseen(self, temperature: float | None) -> Array:
        """The part of that which is due to a temperature beyond those of the baseline."""
        normal, beyond = self.normal, abs(self.beyond(temperature))
        doubt = (normal.per_degree_std + limit.BEND * np.abs(normal.per_degree)) * beyond
        return np.asarray(doubt[: len(self._wander)])

    def beyond(self, temperature: float | None) -> float:
        """The degrees above the baseline's highest; negative below its lowest."""
        if temperature is None or not self.temperatures:
            return 0.0
        low, _, high = self.temperatures
        return temperature - min(max(temperature, low), high)

    def could_hide(self, temperature: float | None, sizes: Array | float) -> Flags:
        """For each coefficient, whether an unseen temperature could cancel such a change."""
        return np.asarray(limit.STEEPER * limit.SIGMAS * self.unseen(temperature) > np.abs(sizes))

    def is_unseen(self, temperature: float | None, leasts: float = 1.0) -> bool:
        """Whether it is far enough out to move a coefficient by so many of its least changes."""
        if not self.beyond(temperature):
            return False
        doubt = limit.SIGMAS * self.unseen(temperature)
        return bool((doubt > leasts * self.least[: len(doubt)]).any())

    def compare(self, gram: Gram, temperature: float | None, careful: bool = True) -> Comparison:
        """Weigh every cause. Being `careful` also allows for what another drive does."""
        link, expected, wander = self.link, self.expected(temperature), self.wander(temperature)
        if careful:
            wander = np.hypot(wander, self._drive_wander(gram)[: len(wander)])
        if careful and (beyond := self.beyond(temperature)):
            wander = wander + self._steeper(gram, expected, beyond)[: len(wander)]
        error = self.error(temperature)
        weights, used = self.freest(gram.white)
        freest = gram.noise(weights) / max(weights[link.load] ** 2, 1e-300)
        variance = min(freest * gram.rows / max(gram.rows - used, 1.0), gram.noise(error))
        healthy = self._healthy_noise(gram)
        # A force that the motion does not account for is the change itself, as when a damper
        # tightens. The misfit that it brings must not hide it.
        surplus = self.level(gram) ** 2 / max(self._predicted_level(gram), 1.0) ** 2
        # What is left beyond a healthy residual does not average out over the rows.
        lasting = max(variance - limit.HEALTHY_RESIDUAL * healthy, 0.0) * gram.rows
        lasting *= (limit.LEAST_OVER_MISFIT / limit.SIGMAS) ** 2
        spread = max(variance / max(surplus, 1.0), self.normal.noise) * self._inflation + lasting
        evidence = Evidence(
            weigh(gram.white, weights, error, wander, self.normal.shared, spread), wander
        )
        return Comparison(evidence, expected)

    def with_mass(self, gram: Gram, added: float) -> Gram:
        """The statistics once the inertia of this much more mass is taken out of the load."""
        return gram.without(self.link.load, added * np.eye(self.link.width)[self.link.inertia])

    def reshaped(self, corrections: Corrections) -> list[int]:
        """The baseline's terms whose gap or exponent has been replaced."""
        columns = map(self.link.index.__getitem__, corrections.shapes.get(self.link.location, {}))
        return [column for column in columns if column in self.normal.fit.columns]

    def freest(self, white: Array) -> tuple[Array, int]:
        """The weights that sum a row to what no term explains, and how many terms that took."""
        return freest_fit(white, self._regressors, self._target)

    def fit(self, gram: Gram, free: Collection[int]) -> Fit:
        """The baseline's terms and the `free` ones, fitted to a window."""
        return refit(self.link, self.tuning, gram, sorted({*self.normal.fit.columns, *free}))

    def leftover(self, gram: Gram, values: Array) -> float:
        """The variance that these values leave, over a healthy window's; 1 if it is too small a
        share of the force to matter."""
        weights = residual_weights(self.link, values)
        if not gram.noise(weights) < 4 * gram.noise(self._usual):
            weights = self._usual  # A dead channel makes nonsense of a fit.
        matters = self.normal.error**2 + (limit.LEAST_MISMATCH_SHARE * self.normal.force) ** 2
        if gram.power(weights) <= matters + gram.power(self._lost):
            return 1.0
        return gram.noise(weights) / self._healthy_noise(gram)

    def slip_scores(self, gram: Gram) -> Array:
        """Z-scores of how the link's motion channels disagree with each other."""
        return _slip_scores(slips_in(self.link, gram), self.normal.slips)

    def slip_errors(self, plain: Array) -> Iterator[Array]:
        """The same row by row, so that they are linear in a sensor's gain and zero."""
        usual, wander = self.normal.slips
        for at, slip, signal in _slip_columns(self.link):
            if wander[at + 1]:
                error = plain[slip] - usual[at] * plain[signal] - usual[at + 1]
                yield error / (wander[at + 1] * len(error) ** 0.5)

    def _drive_wander(self, gram: Gram) -> Array:
        """Misfit does not shrink with the drive, so it moves the coefficients more.
        Friction's misfit even grows, as the mass comes near to sticking. What integration loses
        of a nonlinear term looks like terms with no plain name."""
        link, normal = self.link, self.normal
        fall = max(1 - self.level(gram), 0.0)
        friction = abs(normal.fit.values[link.index["sgn(v)"]]) if "sgn(v)" in link.index else 0.0
        misfit = fall * (limit.LEAST_NEW_SHARE * normal.force + fall * friction)
        misfit += gram.power(self._lost) ** 0.5 * (link.odd_costs > 0)
        moved: Array = np.minimum(misfit / (gram.rms + 1e-300), 1e3 * normal.least)
        return moved / limit.SIGMAS

    def _steeper(self, gram: Gram, expected: Array, beyond: float) -> Array:
        """More wander for each term that has grown in the cold, or shrunk in the heat."""
        natural = (self.fit(gram, ()).values - expected) * expected * beyond < 0
        natural[self.link.inertia] = False
        return np.asarray((limit.STEEPER - 1) * self.normal.per_degree_std * abs(beyond) * natural)

    def _predicted_level(self, gram: Gram) -> float:
        """The force that the healthy rig needs for this motion, over the baseline's."""
        normal = self.normal
        return float((gram.variance(normal.fit.values) + normal.error**2) ** 0.5 / normal.force)

    def _healthy_noise(self, gram: Gram) -> float:
        """A healthy residual grows with the force or, where that grows faster, with the nonlinear
        terms: Silverbox's stays at 0.28 of their force, from 3 to 7 times the drive."""
        normal = self.normal
        bend = gram.noise(self._nonlinear) / normal.nonlinear if self._nonlinear.any() else 0.0
        return normal.noise * max(1.0, self.level(gram) ** 2, bend)


def nonlinear_part(link: Link, values: Array) -> Array:
    """The values of the nonlinear terms alone."""
    nonlinear = values.copy()
    nonlinear[[*link.linear, link.inertia, link.index.get(OFFSET, link.inertia)]] = 0.0
    return nonlinear


def slips_in(link: Link, gram: Gram) -> Array:
    """Shape (2, 4): values and their standard deviations. For velocity, then acceleration, the
    slip as a share of the measured signal, and its mean."""
    slips = np.zeros((2, 4))
    for at, slip, signal in _slip_columns(link):
        _regress_slip(gram.plain, gram.rows, slip, signal, slips, at)
    return slips


@compiled
def _regress_slip(plain: Array, rows: float, slip: int, signal: int, out: Array, at: int) -> None:
    if plain[slip, slip]:
        mean, centre = plain[slip, -1] / rows, plain[signal, -1] / rows
        energy = max(plain[signal, signal] - centre**2 * rows, 1e-300)
        share = (plain[slip, signal] - mean * centre * rows) / energy
        rest = max(plain[slip, slip] - mean**2 * rows - share**2 * energy, 0.0)
        std = np.sqrt(OVERLAP * rest) / rows
        out[0, at], out[0, at + 1] = share, mean
        out[1, at], out[1, at + 1] = std * np.sqrt(rows / energy), std


@compiled
def _slip_scores(now: Array, usual: Array) -> Array:
    scores = np.zeros(now.shape[1])
    for i in range(len(scores)):
        score = (now[0, i] - usual[0, i]) / (np.hypot(now[1, i], usual[1, i]) + 1e-300)
        scores[i] = min(max(score, -1e6), 1e6)
    return scores


def _slip_columns(link: Link) -> Iterator[tuple[int, int, int]]:
    """Each slip's place among the four values, its column, and that of the measured signal."""
    if "v" in link.index:
        yield 0, link.slips[0], link.index["v"]
    yield 2, link.slips[1], link.inertia
