"""An identified equation: force = sum of value × term."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigwatch.core.models.elements import LinkState, Values
from rigwatch.core.models.terms import INERTIA, term_named
from rigwatch.core.samples import Array

Json = dict[str, Any]

HYSTERESIS = "z"


def link_location(level: int) -> str:
    """The key of the link below a mass. Levels count from 0."""
    return f"{level}-{level + 1}"


def law_location(level: int, levels: int) -> str:
    """The key of that link's hysteresis law."""
    return HYSTERESIS if levels == 1 else f"{HYSTERESIS}_{level + 1}"


def is_law(location: str) -> bool:
    return location.startswith(HYSTERESIS)


@dataclass(frozen=True, slots=True)
class Coefficient:
    """A term's physical coefficient, and its nonlinear `parameters`, such as a `gap`.

    `parameter` names the first of those, if there is one. `other_parameters` holds the name,
    value and standard deviation of each further one.
    """

    value: float
    std: float
    probability: float
    baseline: float | None = None
    parameter: str | None = None
    parameter_value: float = 0.0
    parameter_std: float = 0.0
    other_parameters: tuple[tuple[str, float, float], ...] = ()

    @property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """The value and standard deviation of each nonlinear parameter, by name."""
        if not self.parameter:
            return {}
        first = self.parameter, self.parameter_value, self.parameter_std
        return {name: (value, std) for name, value, std in (first, *self.other_parameters)}

    def to_json(self) -> Json:
        fields: Json = {"value": self.value, "std": self.std, "probability": self.probability}
        if self.baseline is not None:
            fields["baseline"] = self.baseline
        for name, (value, std) in self.parameters.items():
            fields[name], fields[f"{name}_std"] = value, std
        return fields


def parameter_values(coefficient: Coefficient) -> Values:
    return tuple(value for value, _ in coefficient.parameters.values())


@dataclass(frozen=True, slots=True)
class Equation:
    """The terms found at one location. `nmse` is in percent.

    `ranges` holds the lowest and highest `x` and `v` that the equation was fitted on.
    """

    location: str
    terms: dict[str, Coefficient]
    nmse: float
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __str__(self) -> str:
        total = ""
        for name, each in self.terms.items():
            sign = (" - " if each.value < 0 else " + ") if total else "-" * (each.value < 0)
            factor = "" if name == "1" else f"*{name}"
            if each.parameter == "exponent":
                factor = factor.replace("^p", f"^{each.parameter_value:.3g}")
            elif each.parameter:
                values = ", ".join(f"{value:.4g}" for value in parameter_values(each))
                factor = factor.replace("(x)", f"(x, {values})")
            total += f"{sign}{abs(each.value):.5g}{factor}"
        subject = "dz/dt" if is_law(self.location) else "force"
        return f"{subject} = {total or 0}"

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.nmse + sum(each.value + each.std for each in self.terms.values()))

    def restoring_force(self, x: Array, v: Array) -> Array:
        """The sum of the built-in terms at each `x` and `v`, without inertia or a measured `z`.

        A term with a hidden state takes `x` as a path, from an unloaded start.
        """
        state = LinkState(x, v, np.zeros_like(x))
        force = np.zeros_like(x)
        for name, each in self.terms.items():
            if name != INERTIA:
                force += each.value * term_named(name).evaluate(state, parameter_values(each))
        return force

    def to_json(self) -> Json:
        return {
            "nmse": self.nmse,
            "terms": {name: each.to_json() for name, each in self.terms.items()},
            "ranges": {name: list(span) for name, span in self.ranges.items()},
        }


def written(equations: Mapping[str, Equation]) -> list[str]:
    """Each equation as text, after its location if there are several."""
    return [f"{at}: " * (len(equations) > 1) + str(each) for at, each in equations.items()]
