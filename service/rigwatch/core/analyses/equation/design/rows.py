"""Weak-form rows from unbroken runs of samples. No row spans a gap."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rigwatch.core.analyses.equation.design.band import residual_drive
from rigwatch.core.analyses.equation.design.combinations import signal_weights
from rigwatch.core.analyses.equation.design.filters import WeakFormFilters, second_derivative
from rigwatch.core.analyses.equation.design.hidden import (
    GATE_SIGMAS,
    HiddenStates,
    StateTrajectory,
    without_jitter,
)
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.loops import (
    combine,
    correlate,
    weak_derivatives,
)
from rigwatch.core.analyses.equation.design.model import BASE, BASE_DISPLACEMENT, RigModel
from rigwatch.core.analyses.equation.design.product_rows import product_rows
from rigwatch.core.models.elements import (
    LinkState,
    ParameterValues,
    StatefulElement,
    column_signals,
)
from rigwatch.core.samples import MOTIONS, Array, Flags
from rigwatch.core.stream.runs import ContiguousRun

NonlinearParameters = Mapping[str, ParameterValues]
# Below this share of its root mean square, a velocity counts as rest: 4% of a random motion.
AT_REST = 0.05
# A row is left out if these shares of its kernel's weight lie where a mass is stuck, or a rig idle.
STUCK_WEIGHT, IDLE_WEIGHT = 1e-3, 0.4
_X_V_Z = np.arange(3)


class MotionSignals:
    """One run at the working rate, from which each link's rows are made.

    Row i reads the samples from grid index `first + i * step` on. `first` is a multiple of the
    step, so a row is the same whichever run, hop or window it is computed for. `noise` is the
    standard deviation of each channel's white noise.
    """

    def __init__(
        self,
        model: RigModel,
        filters: WeakFormFilters,
        run: ContiguousRun,
        noise: Array | None = None,
    ) -> None:
        self.model, self.filters, self._noise = model, filters, noise
        self._paths: dict[int, Array] = {}
        self._slow_velocities: dict[int, Array] = {}
        skipped = -run.first % filters.step
        self.first = run.first + skipped
        self._samples = samples = np.ascontiguousarray(run.samples[:, skipped:])
        self.count = max((samples.shape[1] - filters.span) // filters.step + 1, 0)
        if not self.count:
            return
        if filters.residual:
            motion, force = (
                model.names.index(model.channels[q, 0]) for q in (*model.motions, "force")
            )
            samples = samples.copy()
            samples[motion] -= filters.residual * residual_drive(
                samples[force], model.motions[0] == MOTIONS[1]
            )
        signals = self._resample(samples, filters.smooth)
        if model.integrates:
            signals = self._integrate(signals)
        elif MOTIONS[1] not in model.motions:
            levels = range(len(model.masses))
            picked = [model.names.index(model.channels[MOTIONS[0], level]) for level in levels]
            signals = np.vstack([signals, self._resample(samples[picked], filters.smooth_slope)])
        self._weights = weights = signal_weights(model.layout)
        self._derivatives = weak_derivatives(
            signals, weights.derivatives, filters.kernel, filters.stride
        )
        self._states: list[Array] = []
        for each in weights.states:
            self._states.append(state := np.zeros((3, signals.shape[1])))
            combine(state, _X_V_Z, each, signals)

    def state(self, link: Link) -> Array:
        """Shape (3, time): the link's x, v and z."""
        return self._states[link.level]

    def path(self, link: Link) -> Array:
        """The link's x as a hidden state follows it: smoother, and without noise's reversals."""
        model, level, taps = self.model, link.level, self.filters.smooth_path
        if model.integrates:
            return np.asarray(self.state(link)[0])
        if level not in self._paths:
            ends = [model.names.index(model.channels[MOTIONS[0], i]) for i in range(level + 1)]
            x = model.structure.deformation(level, list(self._resample(self._samples[ends], taps)))
            noise = 0.0 if self._noise is None else np.linalg.norm(self._noise[ends[-2:]])
            self._paths[level] = without_jitter(
                x, GATE_SIGMAS * float(noise * np.linalg.norm(taps[0]))
            )
        return self._paths[level]

    def slow_velocity(self, link: Link) -> Array:
        """The link's v, averaged over the time from one row to the next to lessen its noise."""
        if link.level not in self._slow_velocities:
            half, v = self.filters.stride // 2 + 1, self.state(link)[1]
            padded = np.concatenate([v[:1].repeat(half), v, v[-1:].repeat(half)])
            mean = np.full(2 * half + 1, 1 / (2 * half + 1))
            self._slow_velocities[link.level] = correlate(padded[None], mean, 1)[0]
        return self._slow_velocities[link.level]

    def at_rest(self, link: Link, speed: float) -> Flags:
        """For each sample, whether the link moves at less than `speed`, or has just reversed."""
        v = self.slow_velocity(link)
        resting: Flags = np.abs(v) < speed
        resting[1:] |= v[1:] * v[:-1] < 0
        return resting

    def rows(
        self,
        link: Link,
        parameters: NonlinearParameters,
        hidden: HiddenStates | None = None,
        store_at: Sequence[int] = (),
        usable: Array | None = None,
    ) -> Array:
        """Shape (column, row). A row is 0 where a hidden state is unknown, or the link at `rest`.

        A term that needs `parameters` and is given none has columns of 0. Hidden states start
        from those in `hidden`, which gains the states for runs that start at `store_at`. Rows
        that are to be compared with others are given those ones' `usable`.
        """
        state, kernel, stride = self.state(link), self.filters.kernel, self.filters.stride
        rows = product_rows(state, link.factors, kernel, stride, link.width)
        for column, term in link.functions.items():
            if not term.parameters:
                rows[column] = correlate(term.evaluate(LinkState(*state))[None], kernel[0], stride)
            elif at := parameters.get(term.name):
                signals = column_signals(term, LinkState(*state), at)
                rows[link.with_slopes([column])] = correlate(signals, kernel[0], stride)
            else:
                rows[column] = 0.0
        known_from = 0
        for column, element in link.stateful.items():
            rows[column] = 0.0
            if at := parameters.get(element.name):
                followed = self._follow(link, element, at, hidden, store_at)
                rows[link.with_slopes([column])] = correlate(followed.signals, kernel[0], stride)
                known_from = max(known_from, followed.known_from)
        weights = self._weights.columns[link.level, link.is_law]
        combine(rows, link.measured_columns, weights, self._derivatives)
        rows = self._finish(rows)
        rows[link.unit] = 1.0
        if usable is not None:
            return rows * usable
        if known_from:
            rows[:, : -(-known_from // stride)] = 0.0
        if link.rest:
            resting = self.rows_of(self.at_rest(link, link.rest.speed)[None].astype(float))[0]
            rows[:, resting > (STUCK_WEIGHT if link.rest.sticks else IDLE_WEIGHT)] = 0.0
        return rows

    def rows_of(self, signals: Iterable[Array]) -> Array:
        """The rows of other functions of the state. Filtering each as it is made saves memory."""
        taps, stride = self.filters.kernel[0], self.filters.stride
        if not isinstance(signals, np.ndarray):
            return self._finish(np.vstack([correlate(x[None], taps, stride) for x in signals]))
        return self._finish(correlate(np.ascontiguousarray(signals), taps, stride))

    def _follow(
        self,
        link: Link,
        element: StatefulElement,
        at: ParameterValues,
        hidden: HiddenStates | None,
        store_at: Sequence[int],
    ) -> StateTrajectory:
        hidden, key = {} if hidden is None else hidden, f"{link.location} {element.name}"
        x, step = self.path(link), self.filters.step
        followed = StateTrajectory(element, at, x, hidden.get(self.first, {}).get(key))
        for start in store_at:
            row = -((self.first - start) // step)
            if 0 < (index := row * self.filters.stride) < len(x):
                hidden.setdefault(self.first + row * step, {})[key] = followed.at(index)
        return followed

    def _finish(self, rows: Array) -> Array:
        if len(self.filters.highpass) > 1:
            rows = correlate(rows, self.filters.highpass, 1)
        return rows if rows.shape[1] == self.count else np.ascontiguousarray(rows[:, : self.count])

    def _resample(self, samples: Array, phases: Array) -> Array:
        if len(phases) == 1:
            return correlate(samples, phases[0], self.filters.down)
        parts = [correlate(samples, taps, self.filters.down) for taps in phases]
        return np.stack(parts, axis=-1).reshape(len(samples), -1)

    def _integrate(self, channels: Array) -> Array:
        """All the signals of the model's layout, from its channels."""
        from scipy.signal import oaconvolve  # Slow to import, and most rigs never need it.

        margin, order_of_signals = self.filters.integrators.shape[1] // 2, self.model.layout.signals
        signals = dict(zip(order_of_signals, channels, strict=False))
        result = {at: signal[margin:-margin] for at, signal in signals.items()}
        measured = MOTIONS.index(self.model.motions[0])
        for level in range(len(self.model.masses)):
            source = signals[MOTIONS[measured], level]
            if measured == 2 and (BASE, 0) in signals:
                source = source - signals[BASE, 0]
            for order in range(measured):
                taps = self.filters.integrators[measured - order - 1, ::-1]
                result[MOTIONS[order], level] = oaconvolve(source, taps, "valid")
                if measured == 2 and (BASE_DISPLACEMENT, 0) in signals:
                    # Differentiating the taps differentiates the base, and keeps the same span.
                    curved = second_derivative(np.pad(taps, 8), self.filters.working_rate)[8:-8]
                    base = oaconvolve(signals[BASE_DISPLACEMENT, 0], curved, "valid")
                    result[MOTIONS[order], level] -= base
        return np.array([result[at] for at in order_of_signals])
