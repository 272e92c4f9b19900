"""Run the identified equations freely, driven by the measured force or base motion alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rigwatch.core.analyses.equation.design.filters import interpolator, second_derivative
from rigwatch.core.analyses.equation.design.model import BASE, BASE_DISPLACEMENT, place
from rigwatch.core.analyses.equation.selection.fit import shifted_parameters
from rigwatch.core.analyses.equation.selection.identify import Identification, LinkIdentification
from rigwatch.core.compiled import compiled
from rigwatch.core.errors import InputError
from rigwatch.core.models.elements import LinkState
from rigwatch.core.models.structures import structure_of
from rigwatch.core.samples import Array, Indices

STEPS_PER_PERIOD = 40
# A run has diverged once it is this many times as far out as the data that were fitted.
DIVERGED = 100.0
# A term that is no product is read from a table of x and v, over this many times their range.
TABLE_SHAPE, TABLE_REACH = (2049, 257), 3.0
# The rate of a hidden state is read from a table of that state and of v, in which it is linear.
LAW_SHAPE = 65, 3
# The lines of a state before the hidden ones: x, v and z.
MEASURABLE = 3


@dataclass(frozen=True)
class FreeRunTrajectory:
    """Shape (mass, sample) each, relative to the base; `acceleration` is absolute.
    All are NaN from where the run diverged."""

    displacement: Array
    velocity: Array
    acceleration: Array

    @property
    def diverged(self) -> bool:
        return bool(np.isnan(self.displacement[0, -1]))


class FreeRunIntegrator:
    """Classical Runge-Kutta on the equations of an identification."""

    def __init__(
        self, found: Identification, rate: float, masses: tuple[float | None, ...] = ()
    ) -> None:
        self.found, self.rate = found, rate
        self.levels = len(found.model.masses)
        self._masses = masses or found.model.masses
        if len(self._masses) != self.levels:
            raise InputError(f"mass has {len(masses)} values, but the equations have {self.levels}")
        if structure_of(self._masses).is_motion_imposed:
            raise InputError("a component with no mass has no free run: its motion is imposed")
        self._substeps = max(2, math.ceil(STEPS_PER_PERIOD * found.bandwidth / rate))
        self._columns = list[tuple[LinkIdentification, int]]()
        self.hidden = list[tuple[LinkIdentification, int]]()
        tables, spans, plan = list[Array](), [], []
        for each in found.links:
            link = each.link
            for column in link.regressors_among(each.fit.columns):
                own, table, row = link.index[link.name(column)], -1, -1
                if own in link.functions:
                    table = len(tables)
                    span, values = _tabulate(each, column)
                    tables.append(values)
                    spans.append(span)
                elif column in link.stateful:
                    row = MEASURABLE + len(self.hidden)
                    self.hidden.append((each, column))
                elif own in link.stateful:
                    continue  # Its slopes move its parameters instead.
                self._columns.append((each, column))
                plan.append([link.level, link.is_law, table, *link.factors[own].ravel(), row])
        self._plan = np.array(plan, np.int64).reshape(-1, 10)
        self._tables = np.array(tables, float).reshape(-1, *TABLE_SHAPE)
        self._spans = np.array(spans, float).reshape(-1, 4)
        self._limit = DIVERGED * sum(
            np.abs(each.equation.ranges["x"]).max() for each in found.links
        )

    def run(
        self, drives: Mapping[str, Array], start: Array, rng: np.random.Generator | None = None
    ) -> FreeRunTrajectory:
        """`start` has shape (state, mass): x, v, z, and a line for each of the `hidden` states,
        which are otherwise 0. With `rng`, the run is of a posterior draw."""
        count = len(next(iter(drives.values())))
        taps = interpolator(2 * self._substeps)
        inputs = np.zeros((self.levels + 1, count))
        for (quantity, level), name in place(sorted(drives)).items():
            if quantity in ("force", BASE):
                if level >= self.levels:
                    raise InputError(f"{name} drives a mass that the equations do not have")
                inputs[-1 if quantity == BASE else level] = drives[name]
            elif quantity == BASE_DISPLACEMENT:
                inputs[-1] = second_derivative(drives[name], self.rate)
        inputs = np.pad(
            inputs,
            ((0, 0), (taps.shape[1] // 2, taps.shape[1] // 2 + 1)),
            "reflect",
            reflect_type="odd",
        )

        values = {each.link.location: _draw(each, rng) for each in self.found.links}
        masses = [
            self._masses[each.link.level] or values[each.link.location][each.link.inertia]
            for each in self.found.links
            if not each.link.is_law
        ]
        weights = np.array(
            [values[each.link.location][column] for each, column in self._columns], float
        )
        laws = [_law(each, column, values[each.link.location]) for each, column in self.hidden]
        rates = np.array([table for _, table in laws], float).reshape(-1, *LAW_SHAPE)
        rate_spans = np.array([span for span, _ in laws], float).reshape(-1, 4)
        state = np.zeros((MEASURABLE + len(self.hidden), self.levels))
        state[: len(start)] = start
        out = np.full((3, self.levels, count), np.nan)
        _integrate(
            state, inputs, taps, 1 / self.rate, np.array(masses, float), weights,
            self._plan, self._tables, self._spans, rates, rate_spans, self._limit, out,
        )  # fmt: skip
        return FreeRunTrajectory(*out)


def _draw(found: LinkIdentification, rng: np.random.Generator | None) -> Array:
    values, fit = found.fit.values.copy(), found.fit
    if rng:
        stds = fit.stds[fit.columns] + 1e-300
        correlation = np.nan_to_num(fit.covariance / stds / stds[:, None])
        values[fit.columns] += stds * rng.multivariate_normal(
            np.zeros(len(stds)), correlation, check_valid="ignore"
        )
    return values


def _tabulate(found: LinkIdentification, column: int) -> tuple[list[float], Array]:
    """The first x and v of a table and their steps, and the column's values on it."""
    axes = []
    for (low, high), size in zip(found.equation.ranges.values(), TABLE_SHAPE, strict=True):
        axes.append((low + high) / 2 + TABLE_REACH * (high - low) * np.linspace(-0.5, 0.5, size))
    x, v = (grid.ravel() for grid in np.meshgrid(*axes, indexing="ij"))
    values = found.signal(column, LinkState(x, v, np.zeros_like(x)))
    return [each for axis in axes for each in (axis[0], axis[1] - axis[0])], values.reshape(
        TABLE_SHAPE
    )


def _law(found: LinkIdentification, column: int, values: Array) -> tuple[list[float], Array]:
    """The same for the rate of a hidden state, whose bounds are the table's ends."""
    element, slopes = found.link.stateful[column], found.link.slope_columns[column]
    shifts = values[slopes] / (values[column] or np.inf)
    at = shifted_parameters(element, found.parameters[element.name], shifts)
    states = np.linspace(*element.bounds(at), LAW_SHAPE[0])
    h, v = np.meshgrid(states, [-1.0, 0.0, 1.0], indexing="ij")
    return [states[0], states[1] - states[0], -1.0, 1.0], element.rate(h, v, at.values)


@compiled
def _within_bounds(h: float, span: Array) -> float:
    return float(min(max(h, span[0]), span[0] + span[1] * (LAW_SHAPE[0] - 1)))


@compiled
def _look_up(table: Array, span: Array, x: float, v: float) -> float:
    """Bilinear, and straight on beyond the edges."""
    across, along = (x - span[0]) / span[1], (v - span[2]) / span[3]
    i = int(min(max(across, 0.0), table.shape[0] - 2.0)) if across == across else 0
    j = int(min(max(along, 0.0), table.shape[1] - 2.0)) if along == along else 0
    near = table[i, j] + (along - j) * (table[i, j + 1] - table[i, j])
    far = table[i + 1, j] + (along - j) * (table[i + 1, j + 1] - table[i + 1, j])
    return float(near + (across - i) * (far - near))


@compiled
def _slopes(
    state: Array, drive: Array, masses: Array, weights: Array, plan: Indices, tables: Array,
    spans: Array, rates: Array, rate_spans: Array, out: Array,
) -> None:  # fmt: skip
    """Each line of `plan` is a term's level, whether it is in a hysteresis law, its table or -1,
    its factors, and the line of its hidden state or -1. `drive` holds each force, then the base's
    acceleration."""
    for level in range(len(masses)):
        out[0, level], out[1, level], out[2, level] = state[1, level], drive[level], 0.0
    for term in range(len(plan)):
        level, table, value = plan[term, 0], plan[term, 2], weights[term]
        x = state[0, level] - (state[0, level - 1] if level else 0.0)
        v = state[1, level] - (state[1, level - 1] if level else 0.0)
        if table >= 0:
            value *= _look_up(tables[table], spans[table], x, v)
        line = plan[term, 9]
        if line >= 0:
            law, span = rates[line - MEASURABLE], rate_spans[line - MEASURABLE]
            h = _within_bounds(state[line, level], span)
            out[line, level] = _look_up(law, span, h, v)
            value *= h
        for symbol in range(3):
            signal = x if symbol == 0 else v if symbol == 1 else state[2, level]
            for _ in range(plan[term, 3 + 2 * symbol]):
                value *= signal
            if plan[term, 4 + 2 * symbol]:
                value *= np.sign(signal)
        if plan[term, 1]:
            out[2, level] += value
        else:
            out[1, level] -= value
            if level:
                out[1, level - 1] += value
    for level in range(len(masses)):
        out[1, level] = out[1, level] / masses[level] - drive[-1]


@compiled
def _integrate(
    state: Array, inputs: Array, taps: Array, interval: float, masses: Array, weights: Array,
    plan: Indices, tables: Array, spans: Array, rates: Array, rate_spans: Array, limit: float,
    out: Array,
) -> None:  # fmt: skip
    levels, halves = len(masses), len(taps)
    dt = 2 * interval / halves
    drive, trial = np.empty((halves + 1, levels + 1)), state.copy()
    k = np.zeros((4, len(state), levels))
    for sample in range(out.shape[2]):
        for half in range(halves + 1):
            for i in range(levels + 1):
                total = 0.0
                for tap in range(taps.shape[1]):
                    total += taps[half % halves, tap] * inputs[i, sample + half // halves + tap]
                drive[half, i] = total
        for half in range(0, halves, 2):
            for stage in range(4):
                ahead = (stage + 1) // 2
                for row in range(len(state)):
                    for i in range(levels):
                        trial[row, i] = state[row, i] + ahead * dt / 2 * k[stage - 1, row, i]
                now = drive[half + ahead]
                _slopes(
                    trial, now, masses, weights, plan, tables, spans, rates, rate_spans, k[stage]
                )
            for i in range(levels):
                if not abs(state[0, i]) < limit:
                    return
                if half == 0:
                    out[0, i, sample], out[1, i, sample] = state[0, i], state[1, i]
                    out[2, i, sample] = k[0, 1, i] + drive[0, -1]
                for row in range(len(state)):
                    middle = k[1, row, i] + k[2, row, i]
                    state[row, i] += dt / 6 * (k[0, row, i] + 2 * middle + k[3, row, i])
                for row in range(MEASURABLE, len(state)):
                    state[row, i] = _within_bounds(state[row, i], rate_spans[row - MEASURABLE])
