"""One rig: samples in, events out. It has no I/O and no clock."""

from collections.abc import Iterable
from dataclasses import replace

from rigwatch.core.alerts import Ledger
from rigwatch.core.drift.findings import Finding
from rigwatch.core.events import AlertEvent, BaselineEvent, Event, WindowEvent
from rigwatch.core.judge import Judge
from rigwatch.core.regression.model import build_model
from rigwatch.core.samples import Block
from rigwatch.core.settings import RigSettings
from rigwatch.core.state import State, pack, unpack
from rigwatch.core.window.lens import Lens
from rigwatch.core.window.timeline import SAME_RATE, Timeline

# A baseline is valid only for the values that these settings had when it was learnt.
BASIS = ("mass", "library", "keep", "terms", "window")
SILENCE = Finding("no_data", 0.0, "")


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

    def feed(self, block: Block) -> list[Event]:
        """The events of the windows that this block completes."""
        return self._close(self._state.timeline.add(block))

    def flush(self) -> list[Event]:
        """The events of the windows that were waiting for a hole to be filled."""
        return self._close(self._state.timeline.flush())

    def silence(self, wall_time: float, seconds: float) -> list[Event]:
        """Nothing has been heard for `seconds`."""
        message = f"No samples have arrived for {seconds:.0f} s: check the logger and its network."
        finding = replace(SILENCE, since=wall_time - seconds, message=message)
        return [*self._state.ledger.report(wall_time, finding)]

    def heard(self, wall_time: float) -> list[Event]:
        """Samples are arriving."""
        why = "Samples are arriving again."
        return [*self._state.ledger.resolve(SILENCE.subject, wall_time, why)]

    def acknowledge(self, alert_id: str) -> list[Event]:
        """Mark a firing alert as seen."""
        return [*self._state.ledger.acknowledge(alert_id, self._now)]

    def rebaseline(self, because: str = "") -> list[Event]:
        """Learn a new baseline from the samples to come."""
        why = f"{because}, so the" if because else "The"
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
        """A monitor from its snapshot, and the events that a change of settings causes."""
        state, basis = unpack(snapshot), _basis(settings)
        monitor, events, old = cls(rig, settings, state), [], state.timeline
        if changed := [key for key in BASIS if state.basis.get(key) != basis[key]]:
            events = monitor.rebaseline(f"The setting {' and '.join(changed)} has changed")
        state.basis, old.lateness = basis, settings.lateness
        if (old.window, old.hop) != (settings.window, settings.hop):
            state.timeline = replace(_timeline(settings), dropped=old.dropped)
            state.clock = -1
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
                events += self._follow_clock(time)
            state.latest, others = self._judge.step(number, time)
            events += [state.latest, *others]
        return events

    def _follow_clock(self, time: float) -> list[Event]:
        """A new grid has begun. A baseline outlives that, unless the rate has changed."""
        state, judge, events = self._state, self._judge, []
        rate = state.timeline.grid.rate
        if state.optics and abs(rate / state.optics.survey.scales.rate - 1) > SAME_RATE:
            events = judge.retire(time, f"The sampling rate has changed to {rate:g} Hz.")
        elif state.beliefs and judge.rolling:
            state.beliefs.forget_time(time)
            judge.look_through(judge.rolling.lens)
        else:
            events = judge.retire(time, "The clock has jumped.")
        state.clock, state.unlearnable = state.timeline.clocks, None
        return events


def _timeline(settings: RigSettings) -> Timeline:
    return Timeline(settings.window, settings.hop, settings.lateness)


def _basis(settings: RigSettings) -> dict[str, str]:
    """The order of names does not matter; that of masses does."""
    values = settings.model_dump(include=set(BASIS))
    return {
        key: repr(each if key in ("mass", "window") else sorted(each))
        for key, each in values.items()
    }
