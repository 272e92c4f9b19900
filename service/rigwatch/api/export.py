"""An identified model in the forms that python-control and SciPy's integrators take."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rigwatch.core.analyses.equation.design.model import BASE, BASES, place
from rigwatch.core.analyses.equation.prediction.linear import linearise
from rigwatch.core.analyses.equation.prediction.link_force import link_forces
from rigwatch.core.analyses.equation.selection.identify import Identification
from rigwatch.core.errors import InputError, RigwatchError
from rigwatch.core.samples import Array, is_channel

Drive = Callable[[float], float]


def state_space(found: Identification) -> Any:
    """The linearised model, from each force and any base acceleration to each displacement."""
    try:
        import control
    except ImportError:
        raise RigwatchError("this needs python-control: `pip install control`") from None
    _check_masses(found)
    mass, damping, stiffness = linearise(found)
    count, inverse = len(mass), np.linalg.inv(mass)
    zero, one = np.zeros((count, count)), np.eye(count)
    has_base = any(name in found.model.names for name in BASES)
    inputs = np.hstack([inverse, -np.ones((count, int(has_base)))])
    return control.ss(
        np.block([[zero, one], [-inverse @ stiffness, -inverse @ damping]]),
        np.vstack([np.zeros_like(inputs), inputs]),
        np.hstack([one, zero]),
        0,
        inputs=_numbered("force", count) + [BASE] * has_base,
        outputs=_numbered("displacement", count),
        states=_numbered("displacement", count) + _numbered("velocity", count),
    )


class RightHandSide:
    """dy/dt = f(t, y) of the whole nonlinear model, as `scipy.integrate.solve_ivp` takes it.

    `states` names the entries of y: the displacements and the velocities, which are relative to
    the base, then any hysteretic forces and hidden states. y = 0 is the unloaded rig at rest.
    """

    def __init__(self, found: Identification, drives: Mapping[str, Drive]) -> None:
        _check_masses(found)
        self._links = links = link_forces(found)
        self._drives = {at: drives[name] for at, name in place(list(drives)).items()}
        allowed = {(BASE, 0), *(("force", level) for level in range(len(links)))}
        is_named = all(map(is_channel, drives)) and len(self._drives) == len(drives)
        if not is_named or self._drives.keys() - allowed or not all(map(callable, drives.values())):
            names = ", ".join([*_numbered("force", len(links)), BASE])
            raise InputError(f"each drive is a function of time, and is one of {names}")
        self.states = _numbered("displacement", len(links)) + _numbered("velocity", len(links))
        self._own_states = []
        for link, z in zip(links, _numbered("hysteretic_force", len(links)), strict=True):
            first, at = len(self.states), link.found.link.location
            self.states += [z] * link.has_law + [f"{e.name} at {at}" for _, e, _ in link.hidden]
            self._own_states.append(slice(first, len(self.states)))

    def __call__(self, t: float, y: ArrayLike) -> Array:
        state, count = np.asarray(y, float), len(self._links)
        x, v = np.diff(state[: 2 * count].reshape(2, count), prepend=0.0)
        rates, forces = np.empty(len(self.states)), np.zeros(count + 1)
        for i, (link, own) in enumerate(zip(self._links, self._own_states, strict=True)):
            z = state[own][0] if link.has_law else 0.0
            forces[i], z_rate, others = link.at(x[i], v[i], z, state[own][int(link.has_law) :])
            rates[own] = [z_rate] * link.has_law + others
        given = {at: float(drive(t)) for at, drive in self._drives.items()}
        applied = [given.get(("force", level), 0.0) for level in range(count)]
        rates[:count] = state[count : 2 * count]
        rates[count : 2 * count] = (applied + np.diff(forces)) / [e.mass for e in self._links]
        rates[count : 2 * count] -= given.get((BASE, 0), 0.0)
        return rates


def _check_masses(found: Identification) -> None:
    if not all(each.mass > 0 for each in link_forces(found)):
        raise InputError("with no mass there is no equation of motion; `predict` gives the force")


def _numbered(quantity: str, count: int) -> list[str]:
    return [quantity] if count == 1 else [f"{quantity}_{n}" for n in range(1, count + 1)]
