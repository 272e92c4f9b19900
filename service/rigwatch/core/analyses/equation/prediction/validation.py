"""How well identified equations hold on data that they were not fitted to."""

from dataclasses import dataclass, field, replace

import numpy as np

from rigwatch.core.analyses.equation.design.gram import Gram, total
from rigwatch.core.analyses.equation.prediction.free_run import (
    MEASURABLE,
    FreeRunIntegrator,
    FreeRunTrajectory,
)
from rigwatch.core.analyses.equation.selection.fit import nmse
from rigwatch.core.analyses.equation.selection.gauss_newton import gauss_newton
from rigwatch.core.analyses.equation.selection.identify import Identification, Recording
from rigwatch.core.errors import CannotTell, InputError
from rigwatch.core.models.equation import Json
from rigwatch.core.models.unit_system import SiConversion
from rigwatch.core.samples import Array

# These set the initial state of a free run, and are not scored.
SETTLING_SAMPLES = 50


@dataclass(frozen=True)
class Validation:
    """`nmse` is the error in the force, in percent, given the measured motion.

    The rest is of a free run, compared on `quantity`: displacement wherever it was measured.
    There is none for a component without mass, and no error once it has `diverged`.
    """

    nmse: float
    diverged: bool = False
    simulation_rmse: float | None = None
    simulation_nmse: float | None = None
    quantity: str | None = None
    _run: "FreeRun | None" = field(default=None, repr=False)

    def __str__(self) -> str:
        text = f"On other data, the force's NMSE is {self.nmse:.3g}%"
        if self.simulation_rmse is not None:
            si = self._run.conversion if self._run else SiConversion()
            error = (
                f"{si(self.simulation_rmse):.3g}{si.suffix} RMS (NMSE {self.simulation_nmse:.3g}%)"
            )
            return f"{text}, and a free run's {self.quantity} is off by {error}."
        return text + ", and a free run diverged" * self.diverged + "."

    def to_json(self) -> Json:
        keys = ("simulation_rmse", "diverged", "simulation_nmse", "quantity", "nmse")
        return {key: getattr(self, key) for key in keys}


@dataclass(frozen=True)
class FreeRun:
    """One unbroken run of a recording, and the state from which the equations best follow it."""

    integrator: FreeRunIntegrator
    drives: dict[str, Array]
    measured: Array
    quantity: str
    start: Array

    @property
    def conversion(self) -> SiConversion:
        """From the `quantity` to SI."""
        units = self.integrator.found.links[0].equation.units
        return units.motion(self.quantity) if units else SiConversion()

    def simulated(self, rng: np.random.Generator | None = None) -> Array:
        """Shape (mass, sample). With `rng`, the coefficients are a posterior draw."""
        return self.of(self.integrator.run(self.drives, self.start, rng))

    def of(self, trajectory: FreeRunTrajectory) -> Array:
        values: Array = getattr(trajectory, self.quantity)
        return values


def validate(found: Identification, recording: Recording) -> Validation:
    """Predict the force from the motion, and the motion from the force."""
    model = recording.model
    if (model.driven, len(model.links)) != (found.model.driven, len(found.model.links)):
        raise InputError("it needs the same masses and forces as the recording that was fitted")
    try:
        error = _force_error(found, recording)
    except CannotTell as reason:
        raise InputError(str(reason)) from None
    if model.structure.is_motion_imposed:
        return Validation(error)
    runs = free_runs(found, recording)
    errors = np.hstack([(run.simulated() - run.measured)[:, SETTLING_SAMPLES:] for run in runs])
    longest = max(runs, key=lambda run: run.measured.shape[1])
    if not np.isfinite(errors).all():
        return Validation(error, True, quantity=longest.quantity, _run=longest)
    spread = np.hstack([run.measured[:, SETTLING_SAMPLES:] for run in runs]).var(axis=1).mean()
    square = float(np.mean(errors**2))
    return Validation(
        error, False, square**0.5, 100 * square / float(spread), longest.quantity, longest
    )


def free_runs(found: Identification, recording: Recording) -> list[FreeRun]:
    """One for each unbroken run that is long enough to score."""
    model = recording.model
    integrator = FreeRunIntegrator(replace(found, model=model), recording.rate, model.masses)
    quantity, runs = model.motions[0], []
    for run in recording.runs:
        if run.samples.shape[1] > SETTLING_SAMPLES:
            channels = dict(zip(model.names, run.samples, strict=True))
            measured = np.array(
                [channels[model.channels[quantity, i]] for i in range(integrator.levels)]
            )
            free = FreeRun(
                integrator, channels, measured, quantity, np.zeros((3, integrator.levels))
            )
            for (name, level), channel in model.channels.items():
                if name in (parts := ("displacement", "velocity", "hysteretic_force")):
                    free.start[parts.index(name), level] = channels[channel][0]
            runs.append(_with_fitted_start(free, found))
    return runs


def _with_fitted_start(run: FreeRun, found: Identification) -> FreeRun:
    """Fit the initial displacement, velocity and hidden states to the first samples."""
    early = {name: values[:SETTLING_SAMPLES] for name, values in run.drives.items()}
    ranges, hidden = found.links[0].equation.ranges, run.integrator.hidden
    start = np.vstack([run.start, np.zeros((len(hidden), run.integrator.levels))])
    sizes = np.zeros_like(start)
    sizes[:2] = [[np.ptp(ranges["x"])], [np.ptp(ranges["v"])]]
    for line, (each, column) in enumerate(hidden, MEASURABLE):
        element = each.link.stateful[column]
        sizes[line, each.link.level] = np.ptp(element.bounds(each.parameters[element.name]))
    free = sizes > 0

    def state(values: Array) -> Array:
        state = start.copy()
        state[free] = values
        return state

    def errors(values: Array) -> Array:
        simulated = run.of(run.integrator.run(early, state(values)))
        return (simulated - run.measured[:, :SETTLING_SAMPLES]).ravel()

    return replace(run, start=state(gauss_newton(errors, start[free], 1e-4 * sizes[free], 4, 0)))


def _force_error(found: Identification, recording: Recording) -> float:
    record = recording.record()
    errors = []
    for each in found.links:
        link, values = each.link, each.fit.values.copy()
        if not link.is_law and (mass := recording.model.masses[link.level]) is not None:
            values[link.inertia] = mass
        gram = total(
            (Gram.of(rows, rows) for rows in record.rows(link, each.parameters)), link.width
        )
        errors.append(nmse(link, gram, values))
    return float(np.nan_to_num(np.mean(errors), nan=1e14))
