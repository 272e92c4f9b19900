"""An explanation in an engineer's words: one finding for each affected term or channel."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rigwatch.core.analyses.equation.baseline.adequacy import place_of
from rigwatch.core.analyses.equation.baseline.comparison import BaselineComparator
from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.model import Link
from rigwatch.core.analyses.equation.diagnosis.explanation import (
    CoefficientChange,
    Explanation,
    LinkDiagnosis,
)
from rigwatch.core.analyses.equation.selection.fit import coefficient_of, unit_of
from rigwatch.core.analyses.equation.windows.builder import MASS
from rigwatch.core.analyses.equation.windows.distortions import DISTORTIONS
from rigwatch.core.analyses.equation.windows.statistics import WindowStatistics
from rigwatch.core.events import Kind, Severity
from rigwatch.core.models.elements import ParameterValues
from rigwatch.core.models.terms import INERTIA, OFFSET
from rigwatch.core.models.unit_system import Conversion, UnitSystem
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


def describe(
    detector: "ChangeDetector", explanation: Explanation, window: WindowStatistics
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
        for name in reparameterised:
            yield _parameter_changed(comparator, name, moved[name], since, where, units)
        for column, change in diagnosis.changes.items():
            if link.name(column) not in reparameterised:
                parameters = comparator.calibration.parameters | moved
                began = (
                    float(unchanged_at[column])
                    if abs(unchanged_at[column] - since) < 86400
                    else since
                )
                yield _changed(
                    comparator, column, change, parameters, min(began, since), where, note, units
                )


def _moved(
    old: float, new: float, std: float | None, si: Conversion | None, in_percent: bool = True
) -> str:
    si = si or Conversion()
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
    return f" The temperature is {temperature:.3g}; the baseline saw only {low:.3g} to {high:.3g}."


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
    (parameter, (old, _)), new, _, slope = max(
        zip(
            usual.parameters.items(), shape.values, scales, link.slope_columns[column], strict=True
        ),
        key=lambda each: abs(each[1] - each[0][1][0]) / (each[2] or 1e-300),
    )
    std = float(fit.stds[slope] / abs(fit.values[column]))
    si = units.parameter(name, parameter) if units else None
    message = f"The {parameter} in the {link.meaning(name)}{where} {_moved(old, new, std, si)}."
    severity = _severity((new - old) / (old or new), thresholds.LEAST_OTHER)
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
    note: str,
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
                (p.name, v, units.parameter(name, p.name) if units else Conversion())
                for p, v in pairs
            )
            at = ", with " + " and ".join(f"{key} {to(v):.3g}{to.suffix}" for key, v, to in own)
        kind, message = (
            "term_appeared",
            f"{subject} appeared: {name} is {with_std(new, std, si)}{at}.",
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
        message = f"{subject} {_moved(old, new, std, si, name != OFFSET)}."
    if name == OFFSET:
        message += " A shifted zero of the force or displacement sensor would look the same."
    severity: Severity = "critical" if change.critical else "warning"
    message += _alike(change.alternatives) + note
    tolerance = thresholds.RELEASE_SIGMAS * change.total_std / abs(unit)
    return Finding(kind, since, message, severity, link.location, name, baseline=old, value=new,
                   std=std, tolerance=tolerance, si=si)  # fmt: skip
