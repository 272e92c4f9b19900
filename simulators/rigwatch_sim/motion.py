"""The equations of motion, integrated by classical Runge-Kutta.

The constants that the compiled code reads stay in this file, as numba's cache watches no other.
"""

from collections.abc import Callable

import numba
import numpy as np
from numpy.typing import NDArray

from rigwatch_sim.signals import Array

PARAMETERS = (
    "a", "v", "x", "1", "x^2", "x^3", "|x|", "sgn(v)", "v*|v|", "sgn(x)*|x|^p", "exponent",
    "gap(x)", "gap", "dz:v", "dz:|v|*z*|z|", "dz:v*z^2",
    "clearance(x)", "slip(x)", "travel", "bouc_wen(x)", "beta", "gamma",
)  # fmt: skip
(
    MASS, DAMPING, STIFFNESS, OFFSET, SQUARE, CUBIC, CRACK, FRICTION, DRAG, POWER, EXPONENT,
    STOP, GAP, WEN_GAIN, WEN_ALPHA, WEN_BETA,
    CLEARANCE, SLIP, TRAVEL, BOUC_WEN, BETA, GAMMA,
) = range(len(PARAMETERS))  # fmt: skip
# The entries of PARAMETERS that shape a term, and are not themselves coefficients.
NONLINEAR_PARAMETERS = ("exponent", "gap", "travel", "beta", "gamma")
# For each mass: x, v, the measurable z, and the hidden states of slip(x) and bouc_wen(x).
STATES = 5

DRIVES = ("force", "base", "servo", "motion")
FORCE, BASE, SERVO, MOTION = range(len(DRIVES))

# Between samples, inputs follow the polynomial through these neighbours.
NEIGHBOURS = np.arange(-3, 5)


def interpolation_weights(substeps: int) -> Array:
    """Lagrange weights of the neighbours, at each half step from one sample to the next."""
    at = np.linspace(0, 1, 2 * substeps + 1)[:, None]
    others = [NEIGHBOURS[NEIGHBOURS != node] for node in NEIGHBOURS]  # noqa: SIM300
    return np.column_stack(
        [np.prod((at - rest) / (n - rest), 1) for n, rest in zip(NEIGHBOURS, others, strict=True)]
    )


def _compiled(function: Callable[..., None]) -> Callable[..., None]:
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # Neither the package nor the home folder can be written to.
        return numba.njit(nogil=True, error_model="numpy")(function)


@_compiled
def integrate(
    state: Array,
    links: Array,
    varying: NDArray[np.int64],
    values: Array,
    inputs: Array,
    weights: Array,
    drive: int,
    gains: tuple[float, float],
    interval: float,
    out: Array,
) -> None:
    """Advance `state` (the `STATES` of each mass) by as many samples as `out` holds.

    `links` has a row of PARAMETERS for each mass. Its cell `varying[j]` takes `values[j]`, sample
    by sample. `inputs` is the excitation and the unseen force, with neighbours at both ends.
    `out` gets x, v, z, absolute acceleration and applied force, by mass and sample.
    """
    masses, points = len(links), len(weights)
    step = 2 * interval / (points - 1)
    trial, total, between = state.copy(), state.copy(), np.empty((2, points))
    for sample in range(out.shape[2]):
        for j in range(len(varying)):
            links[varying[j, 0], varying[j, 1]] = values[j, sample]
        for point in range(points):
            seen = unseen = 0.0
            for j in range(weights.shape[1]):
                seen += weights[point, j] * inputs[0, sample + j]
                unseen += weights[point, j] * inputs[1, sample + j]
            between[0, point], between[1, point] = seen, unseen

        for evaluation in range(2 * (points - 1)):
            stage = evaluation % 4
            point = evaluation // 4 * 2 + (stage + 1) // 2
            command, unseen = between[0, point], between[1, point]
            reach = step if stage == 2 else step / 2
            weight = step / 6 if stage in (0, 3) else step / 3
            above = 0.0
            for i in range(masses - 1, -1, -1):
                position, speed, z = trial[0, i], trial[1, i], trial[2, i]
                x = position - trial[0, i - 1] if i else position
                v = speed - trial[1, i - 1] if i else speed
                link = (
                    x * (links[i, STIFFNESS] + x * (links[i, SQUARE] + x * links[i, CUBIC]))
                    + v * (links[i, DAMPING] + links[i, DRAG] * abs(v))
                    + (links[i, FRICTION] * np.sign(v) + links[i, CRACK] * abs(x))
                    + (links[i, OFFSET] + z)
                )
                if links[i, POWER]:
                    link += links[i, POWER] * np.sign(x) * abs(x) ** links[i, EXPONENT]
                if links[i, STOP]:
                    past = x - links[i, GAP]
                    link += links[i, STOP] * past * (past > 0 if links[i, GAP] >= 0 else past < 0)
                growth = v * (links[i, WEN_GAIN] + links[i, WEN_BETA] * z * z)
                growth += links[i, WEN_ALPHA] * abs(v) * z * abs(z)
                if links[i, CLEARANCE]:
                    link += links[i, CLEARANCE] * np.sign(x) * max(abs(x) - links[i, GAP], 0.0)
                slipping = yielding = 0.0
                if links[i, TRAVEL]:
                    link += links[i, SLIP] * min(max(trial[3, i], -1.0), 1.0)
                    slipping = v / links[i, TRAVEL]
                if links[i, BETA]:
                    h = trial[4, i]
                    link += links[i, BOUC_WEN] * h
                    yielding = v - links[i, BETA] * abs(v) * h - links[i, GAMMA] * v * abs(h)

                load, above, force = link - above, link, 0.0
                if i == 0:
                    load -= unseen
                    if drive == FORCE:
                        force = command
                    elif drive != BASE:
                        force = gains[0] * (command - x) - gains[1] * v
                if i == 0 and drive == MOTION:
                    absolute, force = force, links[i, MASS] * force + load
                else:
                    absolute = (force - load) / links[i, MASS]
                if evaluation == 0:
                    for row, value in enumerate((position, speed, z, absolute, force)):
                        out[row, i, sample] = value

                # From the top down, so that the mass below still holds this stage's state.
                relative = absolute - command if drive == BASE else absolute
                for row, slope in enumerate((speed, relative, growth, slipping, yielding)):
                    total[row, i] += weight * slope
                    if stage == 3:
                        if row == 3:
                            total[row, i] = min(max(total[row, i], -1.0), 1.0)
                        trial[row, i] = state[row, i] = total[row, i]
                    else:
                        trial[row, i] = state[row, i] + reach * slope
