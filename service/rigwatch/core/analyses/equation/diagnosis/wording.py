"""An explanation in an engineer's words: one finding for each affected term or channel."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rigwatch.core.analyses.equation.baseline.adequacy import place_of
from rigwatch.core.analyses.equation.baseline.comparison import BaselineComparator
from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.rows import NonlinearParameters
from rigwatch.core.analyses.equation.diagnosis.explanation import (
    CoefficientChange,
    LinkDiagnosis,
    RigDiagnosis,
)
from rigwatch.core.analyses.equation.diagnosis.merging import describes_friction, merged
from rigwatch.core.analyses.equation.selection.fit import (
    coefficient_of,
    unit_of,
)
from rigwatch.core.analyses.equation.windows.builder import MASS
from rigwatch.core.analyses.equation.windows.distortions import DISTORTIONS
from rigwatch.core.analyses.equation.windows.statistics import WindowStatistics
from rigwatch.core.events import Kind, Severity
from rigwatch.core.models.elements import Element, ParameterValues, difference_points, with_slopes
from rigwatch.core.models.terms import INERTIA, OFFSET
from rigwatch.core.models.unit_system import SiConversion, UnitSystem
from rigwatch.core.tracking import thresholds
from rigwatch.core.tracking.findings import (
    NOT_JUDGED,
    Finding,
    number,
    titled,
    with_std,
)
from rigwatch.core.tracking.symptoms import SYMPTOMS

if TYPE_CHECKING:
    from rigwatch.core.analyses.equation.diagnosis.detector import ChangeDetector

# From this many times the baseline's force, a message says so.
NOTABLE_LEVEL = 1.5
# A change is a scaling of the force if that accounts for this share of its power.
SCALING_SHARE = 0.8


def describe(
    detector: "ChangeDetector", explanation: RigDiagnosis, window: WindowStatistics
) -> Iterator[Finding]:
    """The findings of an explanation."""
    detection, links, since = (
        detector.detection,
        detector.builder.model.links,
        detector.detection.agreed_at,
    )
    corrections, alike = explanation.corrections, _alike(explanation.alternatives)
    for channel, symptom in explanation.symptoms.items():
        message = f"The {channel} channel {SYMPTOMS[symptom].advice}. {NOT_JUDGED}"
        yield Finding("sensor_fault", since, message, "critical", channel=channel, cause=symptom)
    for kind, channel, size in corrections.distortions:
        usual, value = map(DISTORTIONS[kind].reading, (0.0, size))
        message = DISTORTIONS[kind].wording.format(channel=channel, value=value) + alike
        yield Finding("sensor_fault", since, message, channel=channel, baseline=usual, value=value,
                      cause=kind)  # fmt: skip

    units = detector.settings.unit_system(detector.builder.model.names)
    for comparator, diagnosis, unchanged_at, gram in zip(
        detector.comparators, explanation.links, detection.unchanged_at, window.grams, strict=True
    ):
        link = comparator.link
        note = _drive_note(comparator, gram) + _temperature_note(comparator, window.temperature)
        where = place_of(link, len(detector.builder.model.masses) > 1 or len(links) > 1)
        added = corrections.of(MASS).get(link.location, 0.0)
        if link.mass and abs(added) > comparator.min_change[link.inertia]:
            si = units.coefficient(INERTIA) if units else None
            message = f"Mass{where} {_moved(link.mass, link.mass + added, None, si)}.{alike}"
            severity = _severity(added / link.mass, thresholds.LEAST_MASS_OR_STIFFNESS)
            yield Finding("coefficient_drift", since, message, severity, link.location, INERTIA,
                          baseline=link.mass, value=link.mass + added, si=si,
                          tolerance=float(comparator.min_change[link.inertia]) / 2)  # fmt: skip
        if diagnosis.unexplained:
            yield _mismatch(link, diagnosis, since, where, note)
        moved = corrections.parameters.get(link.location, {})
        reparameterised = [link.name(column) for column in comparator.reparameterised(corrections)]
        # Hysteresis whose force and parameters move together is one change, of its force.
        by_value = {link.name(column) for column in link.stateful if column in diagnosis.changes}
        parameters = comparator.calibration.parameters | moved
        friction = _friction_note(comparator, diagnosis, parameters, units)
        findings = [
            _parameter_changed(comparator, name, moved[name], since, where, units)
            for name in reparameterised
            if name not in by_value
        ]
        for column, change in diagnosis.changes.items():
            if link.name(column) in by_value or link.name(column) not in reparameterised:
                is_recent = abs(unchanged_at[column] - since) < 86400
                began = min(float(unchanged_at[column]), since) if is_recent else since
                shown = change
                if fitted := diagnosis.fitted.get(link.name(column)):
                    shown = replace(change, size=fitted[0] - change.expected)
                findings.append(
                    _changed(comparator, column, shown, parameters, began, where, units)
                )
        note = _gain_note(comparator, diagnosis, gram) + note
        for each in merged(findings, comparator, diagnosis, gram, detection.findings or []):
            notes = friction * describes_friction(comparator, each) + note * (not each.parameter)
            yield replace(each, message=each.message + notes)


def _moved(
    old: float, new: float, std: float | None, si: SiConversion | None, in_percent: bool = True
) -> str:
    si = si or SiConversion()
    amount = f"by {si(abs(new - old)):.3g}{si.suffix}"
    size = f"{abs(new / old - 1):.1%}" if in_percent and old else amount
    verb = (
        "rose" if (abs(new) > abs(old) if in_percent and new * old > 0 else new > old) else "fell"
    )
    return f"{verb} {size} ({number(si(old))} to {with_std(new, std, si)})"


def _severity(share: float, min_change: float) -> Severity:
    return "critical" if abs(share) > thresholds.CRITICAL_OVER_LEAST * min_change else "warning"


def _alike(alternatives: list[str]) -> str:
    return (
        f" A change in {' or '.join(alternatives[:3])} would look the same." if alternatives else ""
    )


def _gain_note(comparator: BaselineComparator, diagnosis: LinkDiagnosis, gram: Gram) -> str:
    """With no inertia, whether the change is mostly a scaling of the whole force."""
    usual = comparator.reference.fit.values
    change = diagnosis.applied_to(usual) - usual
    if comparator.link.mass != 0 or comparator.link.is_law or not change.any():
        return ""
    along = float(change @ gram.plain @ usual / gram.rows) ** 2 / gram.power(usual)
    is_scaling = along > SCALING_SHARE * gram.power(change)
    return " A change in the load cell's gain would look the same." * is_scaling


def _interpreted(term: Element | None, change: str, parameter: str | None = None) -> str:
    """The end of a sentence about a change."""
    words = term.interpretation(change, parameter) if term else ""
    return f": {words}." if words else "."


def _friction_note(
    comparator: BaselineComparator,
    diagnosis: LinkDiagnosis,
    parameters: NonlinearParameters,
    units: UnitSystem | None,
) -> str:
    """How the force in steady sliding has moved, where that is no single coefficient."""
    link, usual = comparator.link, comparator.reference.fit
    healthy = {
        link.name(column): usual.values[link.with_slopes([column])].tolist()
        for column in link.terms_among(usual.columns)
    }
    before = _sliding_forces(link, healthy, comparator.calibration.parameters)
    after = _sliding_forces(link, diagnosis.fitted, parameters)
    is_coefficient = len(after) == 1 and after[0] in (each[0] for each in diagnosis.fitted.values())
    if not (before and after) or is_coefficient:
        return ""
    si = units.coefficient(OFFSET) if units else None
    return f" The whole sliding force {_moved(sum(before), sum(after), None, si)}."


def _sliding_forces(
    link: Link, fitted: dict[str, list[float]], parameters: NonlinearParameters
) -> list[float]:
    """Of each kind of friction, to first order in the shifts of its parameters."""
    forces = []
    for name, coefficients in fitted.items():
        if term := link.term_at(link.index.get(name, link.inertia)):
            points, steps = difference_points(term, parameters.get(name, ParameterValues((), 1.0)))
            each = [term.sliding_force(1.0, point.values) for point in points]
            if None not in each:
                forces.append(float(with_slopes(np.array([each]).T, steps)[:, 0] @ coefficients))
    return forces


def _parameter_note(
    comparator: BaselineComparator, column: int, now: ParameterValues, units: UnitSystem | None
) -> str:
    """The new parameters of a term whose coefficient has moved with them."""
    link, start = comparator.link, comparator.calibration.parameters
    if now == start[link.name(column)]:
        return ""
    usual = coefficient_of(link, start, comparator.reference.fit, column).parameters
    moves = (
        f"{name} went from {with_std(was, None, si)} to {with_std(value, None, si)}"
        for (name, (was, _)), value in zip(usual.items(), now.values, strict=True)
        for si in [units.parameter(link.name(column), name) if units else None]
    )
    return f" Its {', and its '.join(moves)}."


def _drive_note(comparator: BaselineComparator, gram: Gram) -> str:
    level = comparator.level(gram)
    if comparator.link.mass == 0 or level < NOTABLE_LEVEL:
        return ""
    return f" The force is {level:.2g} times the baseline's, which may never have shown this."


def _temperature_note(comparator: BaselineComparator, temperature: float | None) -> str:
    if temperature is None or not comparator.temperatures:
        return ""
    low, _, high = comparator.temperatures
    if low - (high - low) / 4 - 1 <= temperature <= high + (high - low) / 4 + 1:
        return ""
    seen = " to ".join(dict.fromkeys([f"{low:.3g}", f"{high:.3g}"]))
    return f" The temperature is {temperature:.3g}; the baseline saw only {seen}."


def _mismatch(link: Link, diagnosis: LinkDiagnosis, since: float, where: str, note: str) -> Finding:
    message = (
        f"The equation{where} no longer fits, and no term explains why: its error is "
        f"{diagnosis.residual**0.5:.2g} times what it was. Look for a loose part, contact, or a "
        f"force that is not measured.{note}"
    )
    size = diagnosis.residual**0.5 if math.isfinite(diagnosis.residual) else None
    return Finding("model_mismatch", since, message, location=link.location, baseline=1.0,
                   value=size)  # fmt: skip


def _parameter_changed(
    comparator: BaselineComparator,
    name: str,
    shape: ParameterValues,
    since: float,
    where: str,
    units: UnitSystem | None,
) -> Finding:
    """The parameter of this term that has moved most, for its scale."""
    link, start = comparator.link, comparator.calibration.parameters
    column, fit = link.index[name], comparator.reference.fit
    usual = coefficient_of(link, start, fit, column)
    scales = link.terms[column].parameter_scales(start[name])
    (parameter, (old, _)), new, scale, slope = max(
        zip(
            usual.parameters.items(), shape.values, scales, link.slope_columns[column], strict=True
        ),
        key=lambda each: abs(each[1] - each[0][1][0]) / (each[2] or 1e-300),
    )
    std = float(fit.stds[slope] / abs(fit.values[column]))
    si = units.parameter(name, parameter) if units else None
    message = f"The {parameter} in the {link.meaning(name)}{where} {_moved(old, new, std, si)}"
    message += _interpreted(link.terms[column], "rose" if new > old else "fell", parameter)
    severity = _severity((new - old) / (max(abs(old), scale) or new), thresholds.LEAST_OTHER)
    return Finding("coefficient_drift", since, message, severity, link.location, name, parameter,
                   baseline=old, value=new, std=std, si=si,
                   tolerance=thresholds.SIGMAS * std)  # fmt: skip


def _changed(
    comparator: BaselineComparator,
    column: int,
    change: CoefficientChange,
    parameters: dict[str, ParameterValues],
    since: float,
    where: str,
    units: UnitSystem | None,
) -> Finding:
    link, name = comparator.link, comparator.link.name(column)
    term = link.term_at(column)
    unit = unit_of(link, parameters, column)
    old, new, std = (
        change.expected / unit,
        (change.expected + change.size) / unit,
        change.std / unit,
    )
    values = parameters[name].values if name in parameters else ()
    si = (units.coefficient(name, values, link.is_law) or None) if units else None
    subject = titled(link.meaning(name)) + where
    kind: Kind = "coefficient_drift"
    if column not in comparator.reference.fit.columns:
        at = ""
        if term and term.parameters:
            pairs = zip(term.parameters, parameters[name].values, strict=True)
            own = (
                (p.name, v, units.parameter(name, p.name) if units else SiConversion())
                for p, v in pairs
            )
            at = ", with " + " and ".join(f"{key} {to(v):.3g}{to.suffix}" for key, v, to in own)
        kind, message = (
            "term_appeared",
            f"{subject} appeared: {name} is {with_std(new, std, si)}{at}"
            + _interpreted(term, "appeared" if new > 0 else "appeared below zero"),
        )
    elif (
        term
        and column not in link.kept
        and abs(new) < max(thresholds.VANISHED_SHARE * abs(old), 2 * std)
    ):
        kind, message = (
            "term_vanished",
            f"{subject} vanished: {name} was {with_std(old, None, si)}, "
            f"and is {with_std(new, std, si)}.",
        )
    else:
        message = f"{subject} {_moved(old, new, std, si, name != OFFSET)}"
        message += _interpreted(term, "rose" if new > old else "fell")
        if column in link.stateful:
            message += _parameter_note(comparator, column, parameters[name], units)
    if name == OFFSET:
        message += " A shifted zero of the force or displacement sensor would look the same."
    severity: Severity = "critical" if change.critical else "warning"
    message += _alike(change.alternatives)
    tolerance = thresholds.RELEASE_SIGMAS * change.total_std / abs(unit)
    return Finding(kind, since, message, severity, link.location, name, baseline=old, value=new,
                   std=std, tolerance=tolerance, si=si)  # fmt: skip
