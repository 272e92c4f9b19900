"""What the web app needs of a daemon. It is asynchronous, since rigs live in other processes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from rigwatch.core.events import AlertEvent, BaselineEvent, WindowEvent
from rigwatch.core.models.equation import Equation, Json
from rigwatch.core.samples import Block
from rigwatch.core.si import in_si
from rigwatch.history.protocol import HistoryQuery, HistoryRange

# The most that one `RigDetail` holds.
MAX_ALERTS = 50
MAX_RETIRED = 20


@dataclass(frozen=True, slots=True)
class RigSummary:
    """One rig now. `progress` is the share of its baseline that is learnt, from 0 to 1.

    `silent_for` is the wall-clock seconds since its last samples, or None if none have come.
    `notice` tells of settings that are not in force yet.
    """

    name: str
    latest: WindowEvent | None = None
    firing: Sequence[AlertEvent] = ()
    progress: float = 0.0
    silent_for: float | None = None
    notice: str | None = None

    def in_si(self) -> "RigSummary":
        latest = self.latest and in_si(self.latest)
        return replace(self, latest=latest, firing=list(map(in_si, self.firing)))


@dataclass(frozen=True, slots=True)
class RigDetail:
    """One rig in full. `alerts` holds the last event of each resolved alert, oldest first."""

    summary: RigSummary
    baseline: BaselineEvent | None = None
    alerts: Sequence[AlertEvent] = ()
    retired: Sequence[BaselineEvent] = ()
    signals: Block | None = None
    diagram: Json | None = None  # of how the last window's estimates were reached

    @property
    def equations(self) -> dict[str, Equation]:
        """The latest equation at each location, or else the baseline's."""
        events = (self.baseline, self.summary.latest)
        return {at: each for e in events if e for at, each in e.equations.items()}

    def in_si(self) -> "RigDetail":
        """The same, with every value whose unit is known in SI. The signals stay as they are."""
        return replace(
            self,
            summary=self.summary.in_si(),
            baseline=self.baseline and in_si(self.baseline),
            alerts=list(map(in_si, self.alerts)),
            retired=list(map(in_si, self.retired)),
        )


class Fleet(Protocol):
    """Every rig of a daemon.

    An unknown rig or alert is an `InputError`, and a rig whose worker cannot be reached is a
    `RigwatchError`. Viewers are shown their messages, so these hold no secret.
    """

    async def readiness(self) -> Mapping[str, str | None]:
        """For each part, such as `broker` or `state`, what is wrong with it, or None."""

    async def is_compiling(self) -> bool:
        """Whether fitting waits for numerical code that is being compiled."""

    async def metrics(self) -> bytes:
        """The whole fleet's metrics, in Prometheus's text format."""

    async def summaries(self) -> Sequence[RigSummary]:
        """Every configured rig. Asked for about once a second, so it waits for no fit."""

    async def detail(self, rig: str) -> RigDetail:
        """Asked for about once a second while someone looks at the rig."""

    async def history(self, rig: str, query: HistoryQuery) -> HistoryRange:
        """A range of the rig's stored past."""

    async def evidence(self, rig: str, alert_id: str) -> Block | None:
        """The raw samples around an alert, or None if none are kept."""

    async def acknowledge(self, rig: str, alert_id: str) -> None:
        """Mark a firing alert as seen. Returns once `summaries` and `detail` show it."""

    async def rebaseline(self, rig: str) -> None:
        """Accept the rig as it is now. Returns once `summaries` and `detail` show it."""


class FaultInjector(Protocol):
    """The demo's hook, through which a person breaks a simulated rig from the page."""

    def choices(self, rig: str) -> Mapping[str, str]:
        """The name of each fault that `rig` can be given, with the label of its button."""

    def refused(self, rig: str) -> Mapping[str, str]:
        """Those of `choices(rig)` that would change nothing just now, each with the reason."""

    async def inject(self, rig: str, fault: str) -> None:
        """Start one of `choices(rig)` now."""
