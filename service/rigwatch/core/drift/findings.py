"""An explanation in an engineer's words: one finding for each affected term or channel."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rigwatch.core.discovery.fit import unit_of
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Yardstick
from rigwatch.core.drift.explanation import Account, Change, Explanation
from rigwatch.core.drift.symptoms import SYMPTOMS
from rigwatch.core.equation import HYSTERESIS, link_location
from rigwatch.core.events import Kind, Severity
from rigwatch.core.regression.gram import Gram
from rigwatch.core.regression.model import Link
from rigwatch.core.regression.shapes import Shape
from rigwatch.core.terms import INERTIA, OFFSET
from rigwatch.core.window.distortions import DISTORTIONS
from rigwatch.core.window.lens import MASS
from rigwatch.core.window.totals import Window

if TYPE_CHECKING:
    from rigwatch.core.drift.watch import Watch

# From this many times the baseline's force, a message says so.
NOTABLE_LEVEL = 1.5
NOT_JUDGED = "The structure is not being judged."


@dataclass(frozen=True)
class Finding:
    """Something that is wrong now. Findings with the same `subject` are one alert.

    `cause` tells apart the faults that share a subject. `value` may move by `tolerance` without
    the fault having changed. A fault that `recurs` may be absent just now.
    """

    kind: Kind
    since: float
    message: str
    severity: Severity = "warning"
    location: str | None = None
    term: str | None = None
    parameter: str | None = None
    channel: str | None = None
    baseline: float | None = None
    value: float | None = None
    std: float | None = None
    cause: str = ""
    tolerance: float = 0.0
    recurs: bool = False

    @property
    def departure(self) -> float:
        return (self.value or 0.0) - (self.baseline or 0.0)

    @property
    def subject(self) -> str:
        if self.term:
            # A term that has swung to the other side of its baseline has changed anew.
            side = "rose" if self.departure > 0 else "fell"
            return f"{self.location} {self.term} {self.parameter or ''} {side}"
        return f"{self.kind} {self.location or self.channel or ''}"


def by_subject(findings: Iterable[Finding]) -> dict[str, Finding]:
    """One finding for each subject: the last critical one, or else the first. The first gives
    the kind, since a limit does not know that its term has appeared or vanished."""
    chosen: dict[str, Finding] = {}
    for each in findings:
        first = chosen.setdefault(each.subject, each)
        if first is not each and each.severity == "critical":
            chosen[each.subject] = replace(each, kind=first.kind)
    return chosen


def findings_of(watch: "Watch", window: Window) -> Iterator[Finding]:
    """What the alerts should say once `watch` has judged this window."""
    return iter(watch.beliefs.tracker.told.values())


def describe(watch: "Watch", explanation: Explanation, window: Window) -> Iterator[Finding]:
    """What an explanation says is wrong."""
    beliefs, links, since = watch.beliefs, watch.lens.model.links, watch.beliefs.agreed
    corrections, alike = explanation.corrections, _alike(explanation.rivals)
    for channel, symptom in explanation.symptoms.items():
        message = f"The {channel} channel {SYMPTOMS[symptom].advice}. {NOT_JUDGED}"
        yield Finding("sensor_fault", since, message, "critical", channel=channel, cause=symptom)
    for kind, channel, size in corrections.distortions:
        usual, value = map(DISTORTIONS[kind].reading, (0.0, size))
        message = DISTORTIONS[kind].wording.format(channel=channel, value=value) + alike
        yield Finding("sensor_fault", since, message, channel=channel, baseline=usual, value=value,
                      cause=kind)  # fmt: skip

    for yardstick, account, calm, gram in zip(
        watch.yardsticks, explanation.links, beliefs.calm, window.grams, strict=True
    ):
        link = yardstick.link
        note = _drive_note(yardstick, gram) + _warmth_note(yardstick, window.temperature)
        where = place_of(link, len(watch.lens.model.masses) > 1 or len(links) > 1)
        added = corrections.of(MASS).get(link.location, 0.0)
        if link.mass and abs(added) > yardstick.least[link.inertia]:
            message = f"Mass{where} {_moved(link.mass, link.mass + added)}.{alike}"
            severity = _severity(added / link.mass, limit.LEAST_MASS_OR_STIFFNESS)
            yield Finding("coefficient_drift", since, message, severity, link.location, INERTIA,
                          baseline=link.mass, value=link.mass + added,
                          tolerance=float(yardstick.least[link.inertia]) / 2)  # fmt: skip
        if account.unexplained:
            yield _mismatch(link, account, since, where, note)
        moved = corrections.shapes.get(link.location, {})
        reshaped = [link.name(column) for column in yardstick.reshaped(corrections)]
        for name in reshaped:
            yield _reshaped(yardstick, name, moved[name], since, where)
        for column, change in account.changes.items():
            if link.name(column) not in reshaped:
                shapes = yardstick.tuning.shapes | moved
                began = float(calm[column]) if abs(calm[column] - since) < 86400 else since
                yield _changed(yardstick, column, change, shapes, min(began, since), where, note)


def place_of(link: Link, several: bool) -> str:
    """Where a link is, as words to follow a noun; nothing if there is only one place."""
    if link.is_law:
        in_chain = link.location != HYSTERESIS
        return " in the hysteresis law" + f" of link {link_location(link.level)}" * in_chain
    return f" of link {link.location}" if several else ""


def number(value: float) -> str:
    return f"{value:,.5g}" if 1e3 <= abs(value) < 1e5 else f"{value:.4g}"


def with_doubt(value: float, std: float | None) -> str:
    return number(value) + ("" if std is None else f" ± {number(float(f'{std:.2g}'))}")


def titled(words: str) -> str:
    return words[0].upper() + words[1:]


def _moved(old: float, new: float, std: float | None = None, in_percent: bool = True) -> str:
    size = f"{abs(new / old - 1):.1%}" if in_percent and old else f"by {abs(new - old):.3g}"
    verb = (
        "rose" if (abs(new) > abs(old) if in_percent and new * old > 0 else new > old) else "fell"
    )
    return f"{verb} {size} ({number(old)} to {with_doubt(new, std)})"


def _severity(share: float, least: float) -> Severity:
    return "critical" if abs(share) > limit.CRITICAL_OVER_LEAST * least else "warning"


def _alike(rivals: list[str]) -> str:
    return f" A change in {' or '.join(rivals[:3])} would look the same." if rivals else ""


def _drive_note(yardstick: Yardstick, gram: Gram) -> str:
    level = yardstick.level(gram)
    if yardstick.link.mass == 0 or level < NOTABLE_LEVEL:
        return ""
    return f" The force is {level:.2g} times the baseline's, which may never have shown this."


def _warmth_note(yardstick: Yardstick, temperature: float | None) -> str:
    if temperature is None or not yardstick.temperatures:
        return ""
    low, _, high = yardstick.temperatures
    if low - (high - low) / 4 - 1 <= temperature <= high + (high - low) / 4 + 1:
        return ""
    return f" The temperature is {temperature:.3g}; the baseline saw only {low:.3g} to {high:.3g}."


def _mismatch(link: Link, account: Account, since: float, where: str, note: str) -> Finding:
    message = (
        f"The equation{where} no longer fits, and no term explains why: its error is "
        f"{account.residual**0.5:.2g} times what it was. Look for a loose part, contact, or a "
        f"force that is not measured.{note}"
    )
    size = account.residual**0.5 if math.isfinite(account.residual) else None
    return Finding("model_mismatch", since, message, location=link.location, baseline=1.0,
                   value=size)  # fmt: skip


def _reshaped(yardstick: Yardstick, name: str, shape: Shape, since: float, where: str) -> Finding:
    link, values = yardstick.link, yardstick.normal.fit.values
    column = link.index[name]
    parameter = link.terms[column].parameter
    shift = float(values[link.shaped[column]] / values[column])
    old, new = yardstick.tuning.shapes[name].value + shift, shape.value
    std = float(yardstick.normal.fit.stds[link.shaped[column]] / abs(values[column]))
    message = f"The {parameter} in the {link.meaning(name)}{where} {_moved(old, new, std)}."
    severity = _severity((new - old) / (old or new), limit.LEAST_OTHER)
    return Finding("coefficient_drift", since, message, severity, link.location, name, parameter,
                   baseline=old, value=new, std=std, tolerance=limit.SIGMAS * std)  # fmt: skip


def _changed(
    yardstick: Yardstick,
    column: int,
    change: Change,
    shapes: dict[str, Shape],
    since: float,
    where: str,
    note: str,
) -> Finding:
    link, name = yardstick.link, yardstick.link.name(column)
    term = link.terms[column] if column < len(link.terms) else None
    unit = unit_of(link, shapes, column)
    old, new, std = (
        change.expected / unit,
        (change.expected + change.size) / unit,
        change.std / unit,
    )
    subject = titled(link.meaning(name)) + where
    kind: Kind = "coefficient_drift"
    if column not in yardstick.normal.fit.columns:
        at = f", with {term.parameter} {shapes[name].value:.3g}" if term and term.parameter else ""
        kind, message = (
            "term_appeared",
            f"{subject} appeared: {name} is {with_doubt(new, std)}{at}.",
        )
    elif (
        term
        and column not in link.kept
        and abs(new) < max(limit.VANISHED_SHARE * abs(old), 2 * std)
    ):
        kind, message = (
            "term_vanished",
            f"{subject} vanished: {name} was {number(old)}, and is {with_doubt(new, std)}.",
        )
    else:
        message = f"{subject} {_moved(old, new, std, name != OFFSET)}."
    if name == OFFSET:
        message += " A shifted zero of the force or displacement sensor would look the same."
    severity: Severity = "critical" if change.critical else "warning"
    message += _alike(change.rivals) + note
    tolerance = limit.RELEASE_SIGMAS * change.doubt / abs(unit)
    return Finding(kind, since, message, severity, link.location, name, baseline=old, value=new,
                   std=std, tolerance=tolerance)  # fmt: skip
