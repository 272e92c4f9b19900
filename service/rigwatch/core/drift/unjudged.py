"""Findings that say why a rig which gives windows still cannot be judged."""

from collections.abc import Iterator

from rigwatch.core.drift.findings import NOT_JUDGED, Finding, place_of
from rigwatch.core.drift.symptoms import SYMPTOMS
from rigwatch.core.equation import link_location
from rigwatch.core.events import BaselineEvent
from rigwatch.core.regression.model import Model
from rigwatch.core.settings import RigSettings
from rigwatch.core.terms import INERTIA, OFFSET
from rigwatch.core.window.timeline import WINDOWS_KEPT

POOR = "the baseline is too poor to judge by"
# A usable window may have only 40% of its samples, and learning then takes 2.5 times as long.
LEARNING_OVER_BASELINE = 3.0


def poor_links(model: Model, baseline: BaselineEvent) -> Iterator[Finding]:
    """The links in whose baseline not even the loss of a whole term would show."""
    for link in model.links:
        given = (OFFSET, INERTIA) if link.mass is not None else (OFFSET,)
        terms = baseline.equations[link.location].terms
        fitted = {name: abs(each.value) for name, each in terms.items() if name not in given}
        least = baseline.detectable[link.location]
        if any(least.get(name, size) < size for name, size in fitted.items()):
            continue
        why = "not even the loss of a whole term would show" if fitted else "it has no terms"
        message = (
            f"The baseline{place_of(link, len(model.links) > 1)} is too poor to judge by: {why}. "
            "Check that the force is measured, and that the window holds several cycles; see "
            "`rigwatch identify` on a recording, and then `rebaseline`."
        )
        yield Finding("not_watched", baseline.time, message, "critical", link.location)


def stalled(seconds: float, why: str, settings: RigSettings, time: float) -> Iterator[Finding]:
    """Learning that has gone on for `seconds` and keeps starting again, last because of `why`."""
    if seconds > LEARNING_OVER_BASELINE * (settings.baseline + WINDOWS_KEPT * settings.window):
        message = (
            f"There is no baseline after {seconds:.0f} s of learning, which keeps starting again. "
            f"{why} Let the rig run steadily for longer, or shorten `window` and `baseline`."
        )
        yield Finding("not_watched", time - seconds, message, "critical", link_location(0))


def failed_channel(channel: str, symptom: str, since: float) -> Finding:
    message = f"The {channel} channel {SYMPTOMS[symptom].advice}. {NOT_JUDGED}"
    return Finding("sensor_fault", since, message, "critical", channel=channel)
