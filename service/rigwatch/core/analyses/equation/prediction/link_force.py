"""An identified link's restoring force as a plain function, in SI if its units are known."""

import math
from contextlib import suppress

import numpy as np

from rigwatch.core.analyses.equation.selection.identify import Identification, LinkIdentification
from rigwatch.core.models.elements import Element, LinkState, StatefulElement, Values
from rigwatch.core.models.equation import parameter_values
from rigwatch.core.models.terms import INERTIA
from rigwatch.core.samples import Array

WeightedTerm = tuple[float, Element, Values]


class LinkForce:
    """g(x, v) of one link, with its hidden states and the law of any measured hysteretic force.

    Terms are evaluated in the units that they were fitted in, so that any function converts.
    `length` and `force` are the sizes of those units in SI, or 1 if they are unknown.
    """

    def __init__(self, found: LinkIdentification, law: LinkIdentification | None) -> None:
        self.found, equation = found, found.equation
        units = equation.units
        self.length, self.force = (units.length, units.force) if units else (1.0, 1.0)
        self.hysteretic_force = units.hysteretic_force if units else 1.0
        inertia = equation.terms.get(INERTIA)
        self.mass = inertia.value * self.force / self.length if inertia else 0.0
        low, high = equation.ranges["x"]
        self.displacement_range = low * self.length, high * self.length
        self._terms, self._law = _weighted_terms(found), _weighted_terms(law) if law else []
        self.hidden = [each for each in self._terms if isinstance(each[1], StatefulElement)]
        self.has_law = law is not None

    @property
    def has_memory(self) -> bool:
        return self.has_law or bool(self.hidden)

    @property
    def typical_frequency(self) -> float:
        """That of the recorded motion, in hertz: std(v) / (2π std(x))."""
        x, v = self.found.motion.std(axis=1)
        return float(v / x / (2 * np.pi))

    def amplitudes(self, count: int) -> Array:
        """Evenly spaced, up to the largest that was recorded."""
        low, high = self.displacement_range
        return np.linspace(0, (high - low) / 2, count + 1, dtype=np.float64)[1:]

    def along(self, x: Array, v: Array, step: float) -> Array:
        """The force along a motion that is sampled every `step` seconds, from an unloaded start."""
        state = LinkState(x / self.length, v / self.length, np.zeros_like(x))
        if self.has_law:
            state = state._replace(z=self._follow_law(state, step))
        return self.force * _sum(self._terms, state)

    def at(self, x: float, v: float, z: float, hidden: Array) -> tuple[float, float, list[float]]:
        """The force, dz/dt, and the rate of each `hidden` state, which is in the fit's units."""
        state = LinkState(*np.array([[x / self.length], [v / self.length], [z]]))
        state = state._replace(z=state.z / self.hysteretic_force)
        force = float(_sum([each for each in self._terms if each not in self.hidden], state)[0])
        rates = []
        for (weight, element, values), h in zip(self.hidden, hidden, strict=True):
            assert isinstance(element, StatefulElement)
            low, high = element.bounds(self.found.parameters[element.name])
            held = min(max(h, low), high)
            rate = float(element.rate(np.array([held]), state.v, values)[0])
            rates.append(0.0 if (h >= high and rate > 0) or (h <= low and rate < 0) else rate)
            force += weight * held
        return self.force * force, self.hysteretic_force * float(_sum(self._law, state)[0]), rates

    def _follow_law(self, state: LinkState, step: float) -> Array:
        """z from 0, by Heun's method. Each term of a law is a(x, v) z^p, or that times sgn(z)."""
        at_one = state._replace(z=np.ones_like(state.x))
        terms = [
            ((weight * element.evaluate(at_one)).tolist(), *element.factors[2])
            for weight, element, _ in self._law
            if element.factors
        ]

        def rate(i: int, z: float) -> float:
            sign = math.copysign(1.0, z)
            return float(sum(a[i] * z**p * (sign if signed else 1) for a, p, signed in terms))

        path = [0.0]
        with suppress(OverflowError):  # The law is unstable at this amplitude.
            for i in range(len(state.x) - 1):
                first = rate(i, z := path[-1])
                path.append(z + step * (first + rate(i + 1, z + step * first)) / 2)
        return np.pad(path, (0, len(state.x) - len(path)), constant_values=np.nan)


def link_forces(found: Identification) -> list[LinkForce]:
    """One for each mass, from the ground up."""
    laws = {each.link.level: each for each in found.links if each.link.is_law}
    return [LinkForce(e, laws.get(e.link.level)) for e in found.links if not e.link.is_law]


def _weighted_terms(found: LinkIdentification) -> list[WeightedTerm]:
    elements = {each.name: each for each in found.link.terms}
    return [
        (each.value, elements[name], parameter_values(each))
        for name, each in found.equation.terms.items()
        if name != INERTIA
    ]


def _sum(terms: list[WeightedTerm], state: LinkState) -> Array:
    total = np.zeros_like(state.x)
    for weight, element, values in terms:
        total += weight * element.evaluate(state, values)
    return total
