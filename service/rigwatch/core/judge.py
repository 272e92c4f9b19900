"""One window at a time: first learn a baseline from it, and then judge it against that."""

from dataclasses import replace

import numpy as np

from rigwatch.core.discovery.doubts import doubt_about
from rigwatch.core.drift.findings import findings_of
from rigwatch.core.drift.learner import Course, focus
from rigwatch.core.drift.lessons import learn
from rigwatch.core.drift.rules import Debounce, broken_limits, channel_faults
from rigwatch.core.drift.summary import announce
from rigwatch.core.drift.thresholds import FEWEST_ROWS_SHARE
from rigwatch.core.drift.watch import Beliefs, Watch
from rigwatch.core.equation import Equation
from rigwatch.core.errors import BadSamples, CannotTell, InputError
from rigwatch.core.events import STRUCTURAL, BaselineEvent, Event, Status, WindowEvent
from rigwatch.core.settings import RigSettings
from rigwatch.core.state import State
from rigwatch.core.window.equations import Rediscovered, rediscover
from rigwatch.core.window.lens import Lens
from rigwatch.core.window.rolling import Rolling
from rigwatch.core.window.totals import Window

TOO_OLD = "waiting for a window of new samples"
GAPS = "gaps leave too few samples in this window"

Step = tuple[WindowEvent, list[Event]]


class Judge:
    """Works on a monitor's state. Its own attributes are caches, which that state rebuilds."""

    def __init__(self, rig: str, settings: RigSettings, state: State) -> None:
        self.rig, self.settings, self.state = rig, settings, state
        self.rolling: Rolling | None = None
        self._watch: Watch | None = None

    def step(self, number: int, time: float) -> Step:
        """The event of the window that ends with hop `number`, and the events that it causes."""
        # Dead channels and wild values overflow, and the verdict then says so.
        with np.errstate(all="ignore"):
            if self.rolling and self._watch:
                return self._judge(self.rolling, self._watch, number, time)
            return self._study(number, time)

    def look_through(self, lens: Lens) -> Rolling:
        state = self.state
        state.optics = lens.optics
        if state.beliefs:
            lens = replace(lens, corrections=state.beliefs.explanation.corrections)
            self._watch = Watch(state.beliefs, lens, self.settings)
        self.rolling = Rolling(state.timeline, lens)
        return self.rolling

    def retire(self, time: float, why: str) -> list[Event]:
        """Drop the baseline, or what has been learnt towards one, and resolve its alerts."""
        state = self.state
        events: list[Event] = [*state.ledger.settle(time, (), why)]
        if state.baseline:
            message = f"{why} A new baseline is being learnt."
            events.append(replace(state.baseline, time=time, action="retired", message=message))
        self._start_again()
        state.beliefs = state.baseline = self._watch = None
        state.findings, state.limits, state.channels = [], Debounce(), Debounce()
        state.unlearnable = state.timeline.grid.closed
        if state.latest:
            state.latest = replace(state.latest, status="learning", reason=None)
        return events

    def _start_again(self) -> None:
        self.rolling = self.state.optics = self.state.course = self.state.refusal = None

    def _study(self, number: int, time: float) -> Step:
        state, hops = self.state, self.state.timeline.hops
        if state.unlearnable is not None and number - hops < state.unlearnable:
            return WindowEvent(self.rig, time, "learning", {}, TOO_OLD), []
        if state.refusal and number < state.refusal[0] + hops:
            return replace(state.refusal[1], time=time), []
        try:
            return self._take_lesson(number, time)
        except (CannotTell, InputError) as reason:
            unusable = isinstance(reason, BadSamples | InputError)
            status: Status = "bad_data" if unusable else "low_excitation"
            event = WindowEvent(self.rig, time, status, {}, str(reason))
        if not self.rolling:
            # Calibration is costly, so after a failure it waits for new samples.
            state.refusal = number, event
        elif status == "low_excitation" and not (state.course and state.course.settled):
            self._start_again()
        return event, []

    def _take_lesson(self, number: int, time: float) -> Step:
        state, timeline = self.state, self.state.timeline
        course = state.course or Course(number - timeline.hops, number - timeline.hops)
        rolling = self.rolling or self._calibrate(course)
        window, found = self._usable(rolling, number)
        course.count(timeline, number)
        if course.needs_calibrating(timeline, window, self.settings):
            rolling = self._calibrate(course)
            course.settle(rolling, number)
            window, found = self._usable(rolling, number)
        events = self._apply_limits(time, found.equations)
        if course.settled:
            course.offer(time, window)
            if course.has(self.settings.baseline, timeline):
                events += self._graduate(rolling.lens, course, time)
        return WindowEvent(self.rig, time, "learning", found.equations), events

    def _calibrate(self, course: Course) -> Rolling:
        self._start_again()
        lens, course.warnings = focus(self.state.timeline, course.after, self.settings)
        self.state.course, self.state.precisions = course, []
        return self.look_through(lens)

    def _usable(self, rolling: Rolling, number: int) -> tuple[Window, Rediscovered]:
        window, lens = rolling.window(number), rolling.lens
        if not _has_rows(rolling, window):
            raise BadSamples(GAPS)
        found = self._rediscover(rolling, number, window)
        links = lens.model.links, lens.optics.tunings, window.grams, found.fits, window.resting
        if reason := next(filter(None, map(doubt_about, *links)), None):
            raise CannotTell(reason)
        return window, found

    def _graduate(self, lens: Lens, course: Course, time: float) -> list[Event]:
        """Learn the baseline. If the rig changed meanwhile, learn it as it was before."""
        lessons, window, began, notes = course.lessons, self.settings.window, time, []
        learnt = learn(lens, lessons, self.settings)
        while upset := learnt.upset:
            began = lessons[upset.before].time - window / 2
            told = (
                f"The term {upset.term} at {upset.location} changed {time - began:.0f} s ago, "
                "while the baseline was being learnt."
            )
            lessons = [each for each in lessons if each.time <= began - window / 2]
            if not lessons or lessons[-1].time - lessons[0].time < 2 * window:
                notice = BaselineEvent(self.rig, time, "retired", f"{told} Learning begins again.")
                return [*self.retire(time, told), notice]
            notes = [f"{told} Only the time before that is used."]
            learnt = learn(lens, lessons, self.settings)
        beliefs = self.state.beliefs = Beliefs.fresh(learnt.baseline, began)
        watch, warnings = Watch(beliefs, lens, self.settings), [*notes, *course.warnings]
        self.state.course, self._watch = None, watch
        self.state.baseline = announce(self.rig, time, watch, learnt, lessons, warnings)
        return [self.state.baseline]

    def _judge(self, rolling: Rolling, watch: Watch, number: int, time: float) -> Step:
        state, beliefs, window = self.state, watch.beliefs, rolling.window(number)
        since = time - self.settings.window
        faults = list(
            channel_faults(watch.lens.model.names, window.vitals, beliefs.baseline, since)
        )
        events = self._settle(time) if state.channels.update(faults, state.timeline.hops) else []
        if not _has_rows(rolling, window):
            return WindowEvent(self.rig, time, "bad_data", {}, GAPS), events
        if reason := watch.why_unreadable(window):
            beliefs.doubted, beliefs.waited = None, 0
            return WindowEvent(self.rig, time, "low_excitation", {}, reason), events

        blind = bool(beliefs.explanation.symptoms)
        found = Rediscovered({}, [], []) if blind else self._rediscover(rolling, number, window)
        if watch.judge(rolling, number, window, found.fits):
            state.findings = list(findings_of(watch, window))
            events += self._settle(time)
            if beliefs.explanation.corrections != rolling.lens.corrections:
                self.look_through(rolling.lens)
        if failed := " and ".join(beliefs.explanation.symptoms):
            return WindowEvent(
                self.rig, time, "bad_data", {}, f"the {failed} channel has failed"
            ), events
        if beliefs.doubted is None:
            events += self._apply_limits(time, found.equations)
        status, reason = self._status(beliefs)
        return WindowEvent(self.rig, time, status, found.equations, reason), events

    def _status(self, beliefs: Beliefs) -> tuple[Status, str | None]:
        reason = None if beliefs.doubted is None else "a possible change is being checked"
        if any(alert.kind in STRUCTURAL for alert in self.state.ledger.firing.values()):
            return "changed", reason
        for kind, channel, _ in beliefs.explanation.corrections.distortions:
            return "bad_data", f"the {kind} of {channel} has changed, and is allowed for"
        return "healthy", reason

    def _rediscover(self, rolling: Rolling, number: int, window: Window) -> Rediscovered:
        expected = [
            each.expected(window.temperature)
            for each in (self._watch.yardsticks if self._watch else ())
        ]
        found = rediscover(rolling, number, window, self.settings, self.state.precisions, expected)
        self.state.precisions = found.precisions
        return found

    def _apply_limits(self, time: float, equations: dict[str, Equation]) -> list[Event]:
        state, since = self.state, time - self.settings.window
        broken = list(broken_limits(self.settings.limits, equations, state.limits, since))
        return self._settle(time) if state.limits.update(broken, state.timeline.hops) else []

    def _settle(self, time: float) -> list[Event]:
        state = self.state
        findings = [*state.findings, *state.limits.held.values(), *state.channels.held.values()]
        return [*state.ledger.settle(time, findings, "Cleared.")]


def _has_rows(rolling: Rolling, window: Window) -> bool:
    finite = all(gram.is_finite for gram in window.grams)
    return finite and window.grams[0].rows >= FEWEST_ROWS_SHARE * rolling.full_rows
