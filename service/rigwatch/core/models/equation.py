"""An identified equation: force = sum of value × term."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigwatch.core.models.terms import INERTIA, LinkState, term_named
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
    """A term's physical coefficient. `parameter` names its `gap` or `exponent`, if it has one."""

    value: float
    std: float
    probability: float
    baseline: float | None = None
    parameter: str | None = None
    parameter_value: float = 0.0
    parameter_std: float = 0.0

    def to_json(self) -> Json:
        fields: Json = {"value": self.value, "std": self.std, "probability": self.probability}
        if self.baseline is not None:
            fields["baseline"] = self.baseline
        if self.parameter:
            fields[self.parameter] = self.parameter_value
            fields[f"{self.parameter}_std"] = self.parameter_std
        return fields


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
                factor = factor.replace("(x)", f"(x, {each.parameter_value:.4g})")
            total += f"{sign}{abs(each.value):.5g}{factor}"
        subject = "dz/dt" if is_law(self.location) else "force"
        return f"{subject} = {total or 0}"

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.nmse + sum(each.value + each.std for each in self.terms.values()))

    def restoring_force(self, x: Array, v: Array) -> Array:
        """The sum of the built-in terms at each `x` and `v`, without inertia or hysteresis."""
        state = LinkState(x, v, np.zeros_like(x))
        force = np.zeros_like(x)
        for name, each in self.terms.items():
            if name != INERTIA:
                force += each.value * term_named(name).at(each.parameter_value).evaluate(state)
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
