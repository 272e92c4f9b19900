"""Nonlinear least squares by the Gauss-Newton method, with a forward-difference Jacobian."""

from collections.abc import Callable

import numpy as np

from rigwatch.core.samples import Array

Residuals = Callable[[Array], Array]
HALVINGS = 3


def gauss_newton_step(
    residuals: Residuals, at: Array, here: Array, perturbations: Array
) -> tuple[Array, float]:
    """The step d that minimises |r + J d|², and the squared error that it would remove.

    r is `here`, the residuals `at` this point. Column i of J comes from moving parameter i by
    `perturbations[i]`. Where any of them is not finite, there is no step.
    """
    jacobian = np.array([residuals(at + each) - here for each in np.diag(perturbations)]).T
    if not np.isfinite(jacobian).all():
        return np.zeros(len(at)), 0.0
    moves = np.linalg.lstsq(jacobian, -here)[0]
    return moves * perturbations, float(-here @ (jacobian @ moves))


def gauss_newton(
    residuals: Residuals,
    start: Array,
    perturbations: Array,
    steps: int,
    converged: float,
    constrain: Callable[[Array, Array], Array] = np.add,
) -> Array:
    """The parameters, near `start`, with the least sum of squared `residuals`.

    A step that raises the error is halved, a few times at most. The search ends after `steps`, or
    after a step of less than `converged` perturbations. `constrain` takes a point and a step, and
    gives the point that may be moved to.
    """
    at, here = start, residuals(start)
    for _ in range(steps):
        step, _ = gauss_newton_step(residuals, at, here, perturbations)
        step = constrain(at, step) - at
        for _ in range(HALVINGS + 1 if step.any() else 0):
            if (there := residuals(at + step)) @ there < here @ here:
                break
            step = step / 2
        else:
            break
        at, here = at + step, there
        if np.all(np.abs(step) < converged * np.abs(perturbations)):
            break
    return at
