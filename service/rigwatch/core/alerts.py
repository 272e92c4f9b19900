"""An alert's life: it fires once, may be updated, and resolves once."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from rigwatch.core.errors import InputError
from rigwatch.core.events import AlertEvent
from rigwatch.core.tracking.findings import Finding, by_subject

# The subjects of the alerts on a rig's messages. They carry wall-clock time, and no window's
# findings resolve them.
ON_MESSAGES = frozenset(Finding(kind, 0.0, "").subject for kind in ("no_data", "not_watched"))
REPORTED = [each.name for each in fields(Finding) if each.name in AlertEvent.__match_args__]


@dataclass
class AlertLedger:
    """Turns findings into alert events. It holds the last event of each firing alert, by subject.

    An alert's events never go back in time, even when the rig's clock does.
    """

    rig: str
    firing: dict[str, AlertEvent] = field(default_factory=dict)

    def reconcile(self, time: float, findings: Iterable[Finding], why: str) -> list[AlertEvent]:
        """Make the alerts on samples match the findings. `why` explains those that resolve.

        Any new wording is an update, so findings must stay as they are until there is news.
        """
        current = by_subject(findings)
        over = [each for each in self.firing if each not in current and each not in ON_MESSAGES]
        events = [event for subject in over for event in self.resolve(subject, time, why)]
        for subject, finding in current.items():
            known = self.firing.get(subject)
            if not known or _wording(known) != _wording(finding):
                events.append(self._event(time, finding))
        return events

    def report(self, time: float, finding: Finding) -> list[AlertEvent]:
        """Fire an alert, or raise its severity. Its wording alone is no news."""
        known = self.firing.get(finding.subject)
        return [self._event(time, finding)] if not known or _rises(known, finding) else []

    def _event(self, time: float, finding: Finding) -> AlertEvent:
        reported: dict[str, Any] = {name: getattr(finding, name) for name in REPORTED}
        if known := self.firing.get(finding.subject):
            peak = known.peak_severity or known.severity
            del reported["since"]
            event = replace(
                known,
                **reported,
                time=max(time, known.time),
                state="updated",
                # It has got worse since it was seen, so it needs seeing again.
                acknowledged=known.acknowledged and not _rises(known, finding),
                peak_severity=peak if peak == "critical" else finding.severity,
            )
        else:
            identity = f"{self.rig}\n{finding.kind}\n{finding.subject}\n{time!r}"
            alert_id = hashlib.sha256(identity.encode()).hexdigest()[:16]
            reported["on_messages"] = finding.subject in ON_MESSAGES or None
            event = AlertEvent(
                self.rig, time, alert_id, "firing", **reported, peak_severity=finding.severity
            )
        self.firing[finding.subject] = event
        return (
            replace(event, former_kind=known.kind) if known and known.kind != event.kind else event
        )

    def resolve(self, subject: str, time: float, why: str) -> list[AlertEvent]:
        if not (known := self.firing.pop(subject, None)):
            return []
        message = f"{why} Earlier: {known.message}"
        return [replace(known, time=max(time, known.time), state="resolved", message=message)]

    def acknowledge(self, alert_id: str, time: float) -> list[AlertEvent]:
        subject = next((s for s, alert in self.firing.items() if alert.id == alert_id), None)
        if subject is None:
            raise InputError(f"no alert with the id {alert_id!r} is firing on {self.rig}")
        known = self.firing[subject]
        if known.acknowledged:
            return []
        time = known.time if subject in ON_MESSAGES else max(time, known.time)
        self.firing[subject] = replace(known, time=time, state="updated", acknowledged=True)
        return [self.firing[subject]]


def _wording(each: AlertEvent | Finding) -> tuple[str, ...]:
    return each.kind, each.severity, each.message


def _rises(known: AlertEvent, finding: Finding) -> bool:
    return (known.severity, finding.severity) == ("warning", "critical")
