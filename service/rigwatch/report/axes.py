"""Conversion of a plot's axes to SI units."""

import numpy as np

from rigwatch.core.models.equation import Equation
from rigwatch.core.models.terms import OFFSET
from rigwatch.core.models.unit_system import SiConversion
from rigwatch.core.samples import MOTIONS
from rigwatch.report.page import ReportPlot


def with_si_axes(plot: ReportPlot, equation: Equation) -> ReportPlot:
    """Convert in place each axis whose title is a quantity of the equation, and add its unit."""
    conversions, figure = _conversions(equation), plot.figure
    for letter in "xy":
        axis = figure.layout[f"{letter}axis"]
        if not (si := conversions.get(axis.title.text)):
            continue
        axis.title.text += f" ({si.unit})" * bool(si.suffix)
        if axis.range:
            axis.range = [si(each) for each in axis.range]
        for trace in figure.data:
            trace[letter] = si.factor * np.asarray(trace[letter], float)
            if (errors := trace[f"error_{letter}"]).array is not None:
                errors.array = si.factor * np.asarray(errors.array)
        for shape in figure.layout.shapes:
            if shape[f"{letter}ref"] == letter:
                shape.update({end: si(shape[end]) for end in (f"{letter}0", f"{letter}1")})
    return plot


def _conversions(equation: Equation) -> dict[str, SiConversion]:
    if not (units := equation.units) or not equation.is_convertible:
        return {}
    motions = {quantity: units.motion(quantity) for quantity in MOTIONS}
    return {
        **motions,
        "displacement x": motions["displacement"],
        "velocity v": motions["velocity"],
        **dict.fromkeys(("force", "restoring force", "dz/dt"), equation.conversion(OFFSET)),
        "gap": motions["displacement"],
        **{
            key: units.parameter(name, key)
            for name, term in equation.terms.items()
            for key in term.parameters
        },
    }
