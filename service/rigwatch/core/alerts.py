"""An alert's life: it fires once, may be updated, and resolves once."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace

from rigwatch.core.drift.findings import Finding
from rigwatch.core.errors import InputError
from rigwatch.core.events import AlertEvent

# The subjects of the alerts on a rig's messages. They carry wall-clock time, and no window's
# findings resolve them.
ON_MESSAGES = frozenset(Finding(kind, 0.0, "").subject for kind in ("no_data", "not_watched"))


@dataclass
class Ledger:
    """The last event of each firing alert, by its finding's subject.

    An alert's events never go back in time, even when the rig's clock does.
    """

    rig: str
    firing: dict[str, AlertEvent] = field(default_factory=dict)

    def settle(self, time: float, findings: Iterable[Finding], why: str) -> list[AlertEvent]:
        """Make the alerts on samples match the findings. `why` explains those that resolve."""
        current: dict[str, Finding] = {}
        for each in findings:
            if each.subject not in current or each.severity == "critical":
                current[each.subject] = each
        over = [each for each in self.firing if each not in current and each not in ON_MESSAGES]
        events = [event for subject in over for event in self.resolve(subject, time, why)]
        return events + [event for each in current.values() for event in self.report(time, each)]

    def report(self, time: float, finding: Finding) -> list[AlertEvent]:
        """Fire an alert, or raise its severity."""
        known = self.firing.get(finding.subject)
        if known is None:
            identity = f"{self.rig}\n{finding.kind}\n{finding.subject}\n{time!r}"
            alert_id = hashlib.sha256(identity.encode()).hexdigest()[:16]
            event = AlertEvent(self.rig, time, alert_id, "firing", **asdict(finding))
        elif (known.severity, finding.severity) == ("warning", "critical"):
            fresh = asdict(replace(finding, kind=known.kind, since=known.since))
            time = max(time, known.time)
            # It has got worse since it was seen, so it needs seeing again.
            event = replace(known, time=time, state="updated", acknowledged=False, **fresh)
        else:
            return []
        had = (known.peak_severity, known.severity) if known else ()
        event = replace(event, peak_severity="critical" if "critical" in had else event.severity)
        self.firing[finding.subject] = event
        return [event]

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
