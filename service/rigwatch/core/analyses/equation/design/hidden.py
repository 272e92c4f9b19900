"""The hidden state of an element along one run of samples, and from one run to the next.

At the start of a run the state is unknown, unless it was stored there. It is then followed from
both of its bounds, and is known from where those two runs meet: an interval observer.
"""

from dataclasses import dataclass

import numpy as np

from rigwatch.core.models.elements import (
    ParameterValues,
    StatefulElement,
    Values,
    difference_points,
    with_slopes,
)
from rigwatch.core.samples import Array

# The state is known once its bounds differ by less than this share of their first distance.
FORGOTTEN = 1e-3


@dataclass(frozen=True)
class HiddenState:
    """An element's state at one instant, for these `values` of its parameters.

    `states` has one for each of the `difference_points`. `bounds` are empty once it is known.
    """

    values: Values
    states: Array
    bounds: Array


# By the grid index at which a run may start, and then by location and term.
HiddenStates = dict[int, dict[str, HiddenState]]


class StateTrajectory:
    """An element's state at each point of the path `x`. It is known from index `known_from` on."""

    def __init__(
        self, element: StatefulElement, at: ParameterValues, x: Array, start: HiddenState | None
    ) -> None:
        points, self._steps = difference_points(element, at)
        low, high = element.bounds(at)
        if start is None or start.values != at.values:
            start = HiddenState(
                at.values, np.full(len(points), (low + high) / 2), np.array([low, high])
            )
        self._values, self._units = at.values, np.array(list(map(element.normalisation, points)))
        starts = zip(points, start.states.tolist(), strict=True)
        self._states = np.array([element.evolve(x, point.values, h) for point, h in starts])
        self._bounds = np.array([element.evolve(x, at.values, h) for h in start.bounds.tolist()])
        self.known_from = 0
        if len(self._bounds):
            met = self._bounds[1] - self._bounds[0] <= FORGOTTEN * (high - low)
            self.known_from = int(met.argmax()) if met.any() else len(x)

    @property
    def signals(self) -> Array:
        """Shape (1 + parameters, sample): the element's signal, and its slopes."""
        return with_slopes(self._states / self._units[:, None], self._steps)

    def at(self, index: int) -> HiddenState:
        """The state from which a later run, that starts at this point of the path, goes on."""
        bounds = self._bounds[:, index].copy() if index < self.known_from else np.zeros(0)
        return HiddenState(self._values, self._states[:, index].copy(), bounds)
