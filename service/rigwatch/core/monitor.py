"""One rig: samples in, events out. It has no I/O and no clock."""

from collections.abc import Iterable
from dataclasses import replace

from rigwatch.core.alerts import ON_MESSAGES, Ledger
from rigwatch.core.drift.findings import Finding
from rigwatch.core.events import AlertEvent, BaselineEvent, Event, WindowEvent
from rigwatch.core.judge import Judge
from rigwatch.core.regression.model import build_model
from rigwatch.core.samples import Block
from rigwatch.core.settings import RigSettings
from rigwatch.core.state import State, pack, unpack
from rigwatch.core.window.lens import Lens
from rigwatch.core.window.timeline import Timeline

# A baseline is valid only for the values that these settings had when it was learnt.
BASIS = ("mass", "library", "keep", "terms", "window")
SILENCE = Finding("no_data", 0.0, "")
UNWATCHED = Finding("not_watched", 0.0, "", "critical")


class Monitor:
    """Watches one rig. The same samples give the same events, in blocks of any size or order."""

    def __init__(self, rig: str, settings: RigSettings, state: State | None = None) -> None:
        self.rig, self.settings = rig, settings
        self._state = state or State(_timeline(settings), Ledger(rig), _basis(settings))
        self._judge = Judge(rig, settings, self._state)

    @property
    def latest(self) -> WindowEvent | None:
        return self._state.latest

    @property
    def baseline(self) -> BaselineEvent | None:
        return self._state.baseline

    @property
    def firing(self) -> tuple[AlertEvent, ...]:
        return tuple(self._state.ledger.firing.values())

    @property
    def progress(self) -> float:
        """The share of the baseline that has been learnt."""
        if course := self._state.course:
            return min(course.seconds / self.settings.baseline, 1.0)
        return float(self.baseline is not None)

    @property
    def dropped(self) -> dict[str, int]:
        """Samples that were not used: `late`, `repeated`, `conflicting` or `stray`."""
        return dict(self._state.timeline.dropped)

    @property
    def waiting(self) -> float:
        """Seconds of samples that are in no usable window yet, and still could be."""
        return self._state.timeline.waiting(self._state.used)

    @property
    def has_changed(self) -> bool:
        """Whether the rig, or a sensor, is believed to differ from the baseline."""
        return self.baseline is not None and bool(self._judge.findings)

    @property
    def is_unchanged(self) -> bool:
        """Whether the latest window was judged, and agrees with the baseline."""
        beliefs, is_judged = self._state.beliefs, bool(self.latest and self.latest.equations)
        return bool(beliefs and beliefs.doubted is None) and is_judged and not self.has_changed

    @property
    def guards(self) -> bool:
        """Whether there is a baseline that shows a change, or could."""
        return self.has_changed or (self.baseline is not None and not self._judge.poor)

    def is_usable(self, window: WindowEvent) -> bool:
        """False for a window whose samples are of no use, unless an alert already says why."""
        return (
            window.status != "bad_data"
            or bool(window.equations)
            or any(
                (each.kind, each.severity) == ("sensor_fault", "critical") for each in self.firing
            )
        )

    def expect_recalibrated(self, channels: Iterable[str]) -> None:
        """Allow for a change in the gain, zero or delay of these channels, with no alert."""
        self._judge.recalibrated = frozenset(channels)

    def feed(self, block: Block) -> list[Event]:
        """The events of the windows that this block completes."""
        return self._close(self._state.timeline.add(block))

    def flush(self) -> list[Event]:
        """The events of the windows that were waiting for a hole to be filled."""
        return self._close(self._state.timeline.flush())

    def resynchronise(self) -> None:
        """Follow the clock of the next samples, however it contradicts the earlier ones."""
        self._state.timeline.abandon()

    def silence(self, wall_time: float, seconds: float, cause: str | None = None) -> list[Event]:
        """No usable samples have come for `seconds`. `cause` says why, if messages did."""
        message = f"No samples have arrived for {seconds:.0f} s: check the logger and its network."
        if cause:
            message = f"No usable samples have arrived for {seconds:.0f} s. {cause}"
        finding = replace(SILENCE, since=wall_time - seconds, message=message)
        return [*self._state.ledger.report(wall_time, finding)]

    def heard(self, wall_time: float) -> list[Event]:
        """Samples are arriving."""
        why = "Samples are arriving again."
        return [*self._state.ledger.resolve(SILENCE.subject, wall_time, why)]

    def unwatched(self, wall_time: float, since: float, cause: str) -> list[Event]:
        """Messages arrive, but give no window."""
        if UNWATCHED.subject in self._state.ledger.firing:
            return []
        message = f"The rig is not being watched: its messages give no window. {cause}"
        finding = replace(UNWATCHED, since=since, message=message)
        return [*self._state.ledger.report(wall_time, finding)]

    def watched(self, wall_time: float) -> list[Event]:
        """Usable windows are coming."""
        why = "Windows are coming again."
        return [*self._state.ledger.resolve(UNWATCHED.subject, wall_time, why)]

    def withdraw(self, wall_time: float, why: str) -> list[Event]:
        """Resolve every alert, but accept nothing: the next window raises the findings again."""
        ledger, events = self._state.ledger, list[Event]()
        for subject in list(ledger.firing):
            events += ledger.resolve(
                subject, wall_time if subject in ON_MESSAGES else self._now, why
            )
        return events

    def take_over(self, former: "Monitor", why: str) -> list[Event]:
        """Replace a monitor of the same rig. Its alerts go on where this one agrees with them."""
        assert former.baseline and self.baseline
        state, time = self._state, former._now
        state.ledger, state.timeline.dropped = former._state.ledger, former._state.timeline.dropped
        state.baseline = replace(self.baseline, time=time)
        retired = replace(former.baseline, time=time, action="retired", message=why)
        return [retired, state.baseline, *self._judge.report(time, why)]

    def acknowledge(self, alert_id: str) -> list[Event]:
        """Mark a firing alert as seen."""
        return [*self._state.ledger.acknowledge(alert_id, self._now)]

    def rebaseline(self, because: str = "") -> list[Event]:
        """Learn a new baseline from the samples to come."""
        why, self._state.learning = f"{because}, so the" if because else "The", 0.0
        self._state.findings = [each for each in self._state.findings if each.kind != "not_watched"]
        return self._judge.retire(self._now, f"{why} rig was accepted as it is.")

    def recent(self) -> Block | None:
        """The latest raw samples, of up to three windows."""
        return self._state.timeline.recent()

    def snapshot(self) -> bytes:
        """All that is needed to go on exactly as if nothing had stopped."""
        return pack(self._state)

    @classmethod
    def restore(
        cls, rig: str, settings: RigSettings, snapshot: bytes
    ) -> tuple["Monitor", list[Event]]:
        """A monitor from its snapshot, and the events that a change of settings causes.

        A change of any setting in `BASIS` acts as `rebaseline`.
        """
        state, basis = unpack(snapshot), _basis(settings)
        monitor, events, old = cls(rig, settings, state), [], state.timeline
        if changed := [key for key in BASIS if state.basis.get(key) != basis[key]]:
            events = monitor.rebaseline(f"The setting {' and '.join(changed)} has changed")
        state.basis, old.lateness = basis, settings.lateness
        if (old.window, old.hop) != (settings.window, settings.hop):
            state.timeline = replace(_timeline(settings), dropped=old.dropped)
            state.clock, state.used = -1, None
        if state.optics:
            model = build_model(state.optics.channels, settings).with_terms(state.optics.terms)
            monitor._judge.look_through(Lens(model, state.optics))
        return monitor, events

    @property
    def _now(self) -> float:
        return self.latest.time if self.latest else 0.0

    def _close(self, numbers: Iterable[int]) -> list[Event]:
        state, events = self._state, list[Event]()
        for number in numbers:
            time = round(number * self.settings.hop, 9)
            if state.clock != state.timeline.clocks:
                events += self._follow_clock(number, time)
            state.latest, others = self._judge.step(number, time)
            state.used = number if self.is_usable(state.latest) else state.used
            events += [state.latest, *others]
        return events

    def _follow_clock(self, number: int, time: float) -> list[Event]:
        """A new grid has begun. A baseline outlives that. Learning does, unless the rate is new."""
        state, judge, events = self._state, self._judge, []
        if state.beliefs:
            state.beliefs.forget_time(time)
        elif judge.has_new_rate:
            events = judge.retire(time, f"The rate has changed to {state.timeline.grid.rate:g} Hz.")
        elif state.course:
            state.course.follow_clock(state.timeline, number)
        if judge.rolling:
            judge.look_through(judge.rolling.lens)
        state.clock, state.unlearnable, state.refusal = state.timeline.clocks, None, None
        state.used = None
        return events


def changed_basis(former: RigSettings, settings: RigSettings) -> list[str]:
    """The settings in `BASIS` that differ."""
    old, new = _basis(former), _basis(settings)
    return [key for key in BASIS if old[key] != new[key]]


def _timeline(settings: RigSettings) -> Timeline:
    return Timeline(settings.window, settings.hop, settings.lateness)


def _basis(settings: RigSettings) -> dict[str, str]:
    """The order of names does not matter; that of masses does."""
    values = settings.model_dump(include=set(BASIS))
    return {
        key: repr(each if key in ("mass", "window") else sorted(each))
        for key, each in values.items()
    }
