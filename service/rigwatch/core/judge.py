"""One window at a time: first learn a baseline from it, and then judge it against that."""

from dataclasses import replace

import numpy as np

from rigwatch.core.discovery.doubts import doubt_about
from rigwatch.core.drift.findings import Finding, findings_of
from rigwatch.core.drift.learner import Course, focus
from rigwatch.core.drift.lessons import learn
from rigwatch.core.drift.rate_change import BaselineAtRate, converted
from rigwatch.core.drift.rules import Debounce, broken_limits, channel_faults
from rigwatch.core.drift.slow import SlowWatch
from rigwatch.core.drift.summary import announce
from rigwatch.core.drift.symptoms import lifeless_in
from rigwatch.core.drift.thresholds import FEWEST_ROWS_SHARE
from rigwatch.core.drift.unjudged import POOR, failed_channel, poor_links, stalled
from rigwatch.core.drift.watch import Beliefs, Watch
from rigwatch.core.equation import Equation
from rigwatch.core.errors import BadSamples, CannotTell, InputError
from rigwatch.core.events import STRUCTURAL, BaselineEvent, Event, Status, WindowEvent
from rigwatch.core.settings import RigSettings
from rigwatch.core.state import State
from rigwatch.core.window.equations import Rediscovered, rediscover
from rigwatch.core.window.lens import Lens
from rigwatch.core.window.rolling import Rolling, mended_runs
from rigwatch.core.window.timeline import SAME_RATE
from rigwatch.core.window.totals import Window

TOO_OLD = "waiting for a window of new samples"
GAPS = "gaps leave too few samples in this window"
NO_VALUES = "no channel has a value: check the sensors, and each channel's `field`"

Step = tuple[WindowEvent, list[Event]]


class Judge:
    """Works on a monitor's state. Its own attributes are caches, which that state rebuilds.

    The user has `recalibrated` some channels, so a change of their gain, zero or delay is no news.
    """

    def __init__(self, rig: str, settings: RigSettings, state: State) -> None:
        self.rig, self.settings, self.state = rig, settings, state
        self.rolling: Rolling | None = None
        self._watch: Watch | None = None
        self.poor: list[Finding] = []
        self.recalibrated = frozenset[str]()

    @property
    def findings(self) -> list[Finding]:
        """What has changed since the baseline, in the rig or its sensors."""
        return [
            each
            for each in self.state.findings
            if each.channel not in self.recalibrated or each.value is None
        ]

    @property
    def has_new_rate(self) -> bool:
        optics, rate = self.state.optics, self.state.timeline.grid.rate
        return optics is not None and abs(rate / optics.survey.scales.rate - 1) > SAME_RATE

    def step(self, number: int, time: float) -> Step:
        """The event of the window that ends with hop `number`, and the events that it causes."""
        state = self.state
        # A rig that has returned, or a poor baseline that was stored, has findings with no alert.
        is_sound = not (state.findings or self.poor or state.limits.held or state.channels.held)
        events = [] if is_sound else self.report(time)
        # Dead channels and wild values overflow, and the verdict then says so.
        with np.errstate(all="ignore"):
            if state.beliefs and self.has_new_rate and (refusal := self._convert(number, time)):
                return refusal, events
            if self.rolling and self._watch:
                window, others = self._judge(self.rolling, self._watch, number, time)
            else:
                window, others = self._learn(number, time)
        return window, events + others

    def report(self, time: float, why: str = "Cleared.") -> list[Event]:
        """Make the alerts match the findings. `why` explains those that resolve."""
        state = self.state
        held = [*state.limits.held.values(), *state.channels.held.values()]
        return [*state.ledger.settle(time, [*self.findings, *self.poor, *held], why)]

    def look_through(self, lens: Lens) -> Rolling:
        state = self.state
        state.optics = lens.optics
        if state.beliefs:
            lens = replace(lens, corrections=state.beliefs.explanation.corrections)
            self._watch = Watch(state.beliefs, lens, self.settings)
        self.poor = list(poor_links(lens.model, state.baseline)) if state.baseline else []
        self.rolling = Rolling(state.timeline, lens)
        return self.rolling

    def retire(self, time: float, why: str) -> list[Event]:
        """Drop the baseline, or what has been learnt towards one, and resolve its alerts.

        A channel that is stuck or dead is no state of the rig to accept, so its alert stays.
        """
        state = self.state
        if state.beliefs and state.optics:
            spreads, noise = state.beliefs.baseline.vitals.spread, state.optics.survey.noise
            pairs = zip(spreads.tolist(), noise.tolist(), strict=True)
            state.usual = dict(zip(state.optics.channels, pairs, strict=True))
            symptoms = state.beliefs.explanation.symptoms
            failed = [name for name in symptoms if symptoms[name] in ("stuck", "dead")]
            state.findings = [
                each for each in state.findings if each.channel in failed and each.value is None
            ]
        state.limits, state.channels, self.poor = Debounce(), Debounce(), []
        state.setback = why
        events = self.report(time, why)
        if state.baseline:
            message = f"{why} A new baseline is being learnt."
            events.append(replace(state.baseline, time=time, action="retired", message=message))
        self._start_again()
        state.beliefs = state.baseline = state.original = self._watch = None
        state.unlearnable = state.timeline.grid.closed
        if state.latest:
            state.latest = replace(state.latest, status="learning", reason=None)
        return events

    def _start_again(self) -> None:
        self.rolling = self.state.optics = self.state.course = self.state.refusal = None

    def _convert(self, number: int, time: float) -> WindowEvent | None:
        """Bring the baseline to the samples' rate. If it cannot be, return this window's event."""
        state, timeline = self.state, self.state.timeline
        assert state.beliefs and state.optics and self.rolling
        if state.refusal and number < state.refusal[0] + timeline.hops:
            return replace(state.refusal[1], time=time)
        beliefs, model, rate = state.beliefs, self.rolling.lens.model, timeline.grid.rate
        now = original = state.original or BaselineAtRate(state.optics, beliefs.baseline)
        try:
            if abs(rate / original.rate - 1) > SAME_RATE:
                runs = mended_runs(timeline, model.names, number - timeline.hops)
                now = converted(original, model, beliefs.explanation, runs, rate, self.settings)
        except CannotTell as reason:
            status: Status = "bad_data" if isinstance(reason, BadSamples) else "low_excitation"
            state.refusal = number, WindowEvent(self.rig, time, status, {}, str(reason))
            return state.refusal[1]
        state.original, state.refusal = None if now is original else original, None
        beliefs.baseline, beliefs.slow = now.baseline, [SlowWatch() for _ in model.links]
        state.precisions = []
        self.look_through(Lens(model, now.optics))
        return None

    def _learn(self, number: int, time: float) -> Step:
        """A window towards a baseline, unless a channel has failed."""
        state, before = self.state, self.state.findings
        failed = self._failed_channels(number, time)
        if failed or any(each.channel for each in before):
            self._start_again()
            state.unlearnable = number
        if failed:
            names = " and ".join(str(each.channel) for each in failed)
            window = WindowEvent(self.rig, time, "bad_data", {}, f"the {names} channel has failed")
            state.findings, events = failed, list[Event]()
        else:
            state.findings = [each for each in before if not each.channel]
            window, events = self._study(number, time)
            state.learning += self.settings.hop * (window.status == "learning")
        if not state.beliefs and not state.findings:
            state.findings = list(stalled(state.learning, state.setback, self.settings, time))
        return window, events + (self.report(time) if state.findings != before else [])

    def _failed_channels(self, number: int, time: float) -> list[Finding]:
        """Those that the last baseline saw move, and that are stuck or dead now."""
        state, after = self.state, number - self.state.timeline.hops
        held = [each for each in state.findings if each.channel]
        names = [name for name in state.timeline.names(after) if name in state.usual]
        if not names:
            return held
        known, since = {each.channel: each for each in held}, time - self.settings.window
        found = lifeless_in(state.usual, names, mended_runs(state.timeline, names, after), known)
        if found is None:
            return held
        return [known.get(name) or failed_channel(name, found[name], since) for name in found]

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
            state.setback = f"Last time, {event.reason}."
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
        if not self.state.timeline.names(course.after):
            raise BadSamples(NO_VALUES)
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
        state, self._watch = self.state, watch
        state.course, state.findings, state.usual, state.learning = None, [], {}, 0.0
        state.baseline = announce(self.rig, time, watch, learnt, lessons, warnings)
        self.poor = list(poor_links(lens.model, state.baseline))
        return [state.baseline, *self.report(time, "A baseline has been learnt.")]

    def _judge(self, rolling: Rolling, watch: Watch, number: int, time: float) -> Step:
        state, beliefs, window = self.state, watch.beliefs, rolling.window(number)
        since = time - self.settings.window
        faults = list(
            channel_faults(watch.lens.model.names, window.vitals, beliefs.baseline, since)
        )
        events = self.report(time) if state.channels.update(faults, state.timeline.hops) else []
        if not _has_rows(rolling, window):
            reason = GAPS if window.vitals.count.any() else NO_VALUES
            return WindowEvent(self.rig, time, "bad_data", {}, reason), events
        if why := watch.why_unreadable(window):
            beliefs.doubted, beliefs.waited = None, 0
            return WindowEvent(self.rig, time, "low_excitation", {}, why), events

        blind = bool(beliefs.explanation.symptoms)
        found = Rediscovered({}, [], []) if blind else self._rediscover(rolling, number, window)
        if watch.judge(rolling, number, window, found.fits):
            state.findings = list(findings_of(watch, window))
            events += self.report(time)
            if beliefs.explanation.corrections != rolling.lens.corrections:
                self.look_through(rolling.lens)
        if failed := " and ".join(beliefs.explanation.symptoms):
            return WindowEvent(
                self.rig, time, "bad_data", {}, f"the {failed} channel has failed"
            ), events
        if beliefs.doubted is None:
            events += self._apply_limits(time, found.equations)
        status, why = self._status(beliefs)
        return WindowEvent(self.rig, time, status, found.equations, why), events

    def _status(self, beliefs: Beliefs) -> tuple[Status, str | None]:
        reason = None if beliefs.doubted is None else "a possible change is being checked"
        if any(alert.kind in STRUCTURAL for alert in self.state.ledger.firing.values()):
            return "changed", reason
        for kind, channel, _ in beliefs.explanation.corrections.distortions:
            return "bad_data", f"the {kind} of {channel} has changed, and is allowed for"
        for each in self.state.channels.tracker.recurring:
            return "bad_data", f"the {each.channel} channel fails now and then"
        return ("bad_data", POOR) if self.poor else beliefs.caveat or ("healthy", reason)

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
        return self.report(time) if state.limits.update(broken, state.timeline.hops) else []


def _has_rows(rolling: Rolling, window: Window) -> bool:
    finite = all(gram.is_finite for gram in window.grams)
    return finite and window.grams[0].rows >= FEWEST_ROWS_SHARE * rolling.full_rows
