"""The verdict on each window, once there is a baseline.

Each window is only checked against the explanation that is believed. When windows have
disagreed with it for a window's length, the samples since then are diagnosed afresh.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rigwatch.core.discovery.doubts import STICKS, confounding
from rigwatch.core.discovery.fit import Fit
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Baseline, Yardstick
from rigwatch.core.drift.bursts import passing_change, straddles
from rigwatch.core.drift.diagnosis import Case
from rigwatch.core.drift.explanation import (
    Account,
    Explanation,
    Review,
    review,
    sticks,
    temperature_may_hide,
)
from rigwatch.core.drift.findings import Finding, describe
from rigwatch.core.drift.hypotheses import levers_of
from rigwatch.core.drift.slow import SlowWatch, Verdict
from rigwatch.core.drift.symptoms import symptoms_in
from rigwatch.core.drift.tracking import Tracker, episodes_in
from rigwatch.core.events import Status
from rigwatch.core.regression.rows import Run
from rigwatch.core.samples import Array
from rigwatch.core.settings import RigSettings
from rigwatch.core.window.lens import Lens
from rigwatch.core.window.rolling import Rolling, mended_runs
from rigwatch.core.window.totals import Window


@dataclass
class Beliefs:
    """All that the watch remembers.

    `stirred` and `doubted` are the hops at which windows began to look odd, and to disagree.
    `agreed` is the time when one last agreed. `calm` holds, for each link, the time when each
    column last looked unchanged. `found` is the explanation in words.
    """

    baseline: Baseline
    explanation: Explanation
    agreed: float
    calm: list[Array]
    slow: list[SlowWatch]
    stirred: int | None = None
    doubted: int | None = None
    waited: int = 0
    drifted: int = 0  # hops on end that have shown another size than is believed
    unnamed: int = 0  # hops for which a mismatch has stood
    passes: int = 0  # brief changes since a window last agreed
    judged: int | None = None  # the last hop that was
    examined: int | None = None  # no brief change is looked for up to this hop
    found: list[Finding] | None = None
    tracker: Tracker = field(default_factory=Tracker)
    caveat: tuple[Status, str] | None = None  # what the last window is, if not `healthy`

    @classmethod
    def fresh(cls, baseline: Baseline, time: float) -> "Beliefs":
        links = baseline.links
        calm = [np.full(len(each.least), time) for each in links]
        return cls(
            baseline,
            Explanation([Account()] * len(links)),
            time,
            calm,
            [SlowWatch() for _ in links],
        )

    def forget_time(self, time: float) -> None:
        """The clock has jumped, so earlier times and hops mean nothing."""
        self.agreed, self.stirred, self.doubted = time, None, None
        self.judged = self.examined = None
        self.calm = [np.full_like(each, time) for each in self.calm]


@dataclass
class Watch:
    """Judges the windows of one rig."""

    beliefs: Beliefs
    lens: Lens
    settings: RigSettings
    yardsticks: list[Yardstick] = field(init=False)

    def __post_init__(self) -> None:
        self.yardsticks = [
            Yardstick(self.lens, self.beliefs.baseline, i, self.settings)
            for i in range(len(self.lens.model.links))
        ]
        self._quiet_below = limit.QUIET_SHARE * self.beliefs.baseline.vitals.spread
        self._brief: list[Finding] = []

    def why_unreadable(self, window: Window) -> str | None:
        """Why this motion cannot show a change, if it cannot."""
        if (window.vitals.spread <= self._quiet_below).all():
            return "the rig hardly moves"
        if self.beliefs.explanation.symptoms:
            return None
        links = zip(self.yardsticks, self.beliefs.explanation.links, window.grams, strict=True)
        for yardstick, account, gram in links:
            link, believed = (
                yardstick.link,
                account.applied_to(yardstick.expected(window.temperature)),
            )
            if sticks(yardstick, account, believed, gram):
                return STICKS
            main = [column for column in link.linear if column in yardstick.normal.fit.columns]
            if reason := confounding(link, yardstick.tuning, gram, main):
                # A failed sensor confounds the terms too, but it also breaks the equation.
                broken = yardstick.leftover(gram, believed) > limit.MISMATCH_RESIDUAL
                return None if broken else reason
        return None

    def judge(self, rolling: Rolling, number: int, window: Window, fits: Sequence[Fit]) -> bool:
        """Take one window. Return whether the explanation, or what to say of it, has changed."""
        beliefs, hops = self.beliefs, rolling.timeline.hops
        if beliefs.judged != number - 1:
            # As a rig starts it may stick, and samples from before a break may be of any kind.
            beliefs.examined = number
        beliefs.judged, self._brief = number, []
        replaced = self._review(rolling, number, window, fits)
        if replaced or beliefs.found is None:
            beliefs.found = list(describe(self, beliefs.explanation, window))
        blind = bool(beliefs.explanation.symptoms)
        if beliefs.doubted is not None or beliefs.drifted > hops:
            beliefs.tracker.unsettle()
        news = beliefs.tracker.update(beliefs.found, self._brief, hops, blind)
        beliefs.caveat = self._caveat(window)
        return replaced or news

    def _caveat(self, window: Window) -> tuple[Status, str] | None:
        beliefs, temperature = self.beliefs, window.temperature
        for each in beliefs.tracker.recurring:
            if each.channel:
                return "bad_data", f"the {each.channel} channel fails now and then"
        links = zip(self.yardsticks, beliefs.explanation.links, window.grams, strict=True)
        for yardstick, account, gram in links:
            if temperature_may_hide(yardstick, account, gram, temperature):
                degrees = yardstick.beyond(temperature)
                side = "warmer" if degrees > 0 else "colder"
                return "low_excitation", (
                    f"it is {abs(degrees):.2g} degrees {side} than the baseline ever was, "
                    "so only a gross change would show"
                )
        return None

    def _review(self, rolling: Rolling, number: int, window: Window, fits: Sequence[Fit]) -> bool:
        """Return whether the explanation has been replaced."""
        beliefs, hops, time = self.beliefs, rolling.timeline.hops, number * self.settings.hop
        explanation = beliefs.explanation
        if explanation.symptoms:
            agrees = self._symptoms(rolling, number).keys() == explanation.symptoms.keys()
        else:
            links = zip(self.yardsticks, explanation.links, window.grams, fits, strict=True)
            reviews = [
                review(stick, held, gram, window.temperature, fit)
                for stick, held, gram, fit in links
            ]
            agrees = all(each.agrees for each in reviews)
            stirs = any(each.largest > limit.RELEASE_SIGMAS for each in reviews)
            beliefs.stirred = (beliefs.stirred or number) if stirs else None
            for calm, each in zip(beliefs.calm, reviews, strict=True):
                calm[: len(each.scores)][np.abs(each.scores) < 2] = time
            # A window that disagrees by itself may hold a knock, which would sway a whole pool.
            pools = agrees and number % hops == 0
            if pools and (pooled := self._pool(rolling, number, window, reviews)):
                return self._believe(pooled)
            drifts = agrees and any(each.resized for each in reviews)
            beliefs.drifted = beliefs.drifted + 1 if drifts else 0
            if beliefs.drifted > limit.RESIZE_WINDOWS * hops:
                return self._believe(self._resize(rolling, number, window, reviews))
            if agrees and (named := self._reconsider(rolling, number, window)):
                return self._believe(named)
        if agrees:
            if beliefs.doubted is not None:
                self._note_passing(rolling, number, window, beliefs.doubted)
            beliefs.agreed, beliefs.doubted, beliefs.waited = time, None, 0
            beliefs.passes = 0
            return False
        if beliefs.doubted is None:
            # A small change takes some hops to fill the window.
            lately = beliefs.stirred is not None and beliefs.stirred > number - hops
            beliefs.doubted = (beliefs.stirred or number) if lately else number
        return self._diagnose(rolling, number, window, beliefs.doubted)

    def _pool(
        self, rolling: Rolling, number: int, window: Window, reviews: Sequence[Review]
    ) -> Explanation | None:
        """Give a window to each link's slow watch. Return a better explanation, if one finds it."""
        better = explanation = self.beliefs.explanation
        for i, (slow, yardstick) in enumerate(zip(self.beliefs.slow, self.yardsticks, strict=True)):
            # The wander of an unseen temperature would pass for a correction, and end its alert.
            if explanation.corrections.sizes and yardstick.is_unseen(window.temperature):
                continue
            # A pool of a fault at several sizes would look like new terms.
            if reviews[i].resized:
                self.beliefs.slow[i] = SlowWatch()
                continue
            if not slow.wants(reviews[i].scores):
                continue
            slow.tainted = slow.tainted or bool(self._symptoms(rolling, number))
            held = Verdict(explanation.links[i], explanation.corrections)
            levers = levers_of(self.lens, self.beliefs.baseline, yardstick, held.corrections)
            account, corrections = slow.add(
                yardstick, levers, held, window.grams[i], window.temperature
            )
            if corrections != held.corrections:
                # The links below carry this load too, so what they have pooled means nothing now.
                return replace(
                    explanation.with_account(i, account), corrections=corrections, rivals=[]
                )
            better = better.with_account(i, account)
        return None if better == explanation else better

    def _diagnose(self, rolling: Rolling, number: int, window: Window, doubted: int) -> bool:
        beliefs, timeline = self.beliefs, rolling.timeline
        earlier = beliefs.explanation
        # Clipping and misfit come and go with the drive, so their end must last longer.
        fitful = "clipped" in earlier.symptoms.values() or earlier.is_unexplained
        if number - doubted < timeline.hops * (limit.PATIENCE_WINDOWS - 1 if fitful else 1):
            return False
        reach = self.lens.reach / timeline.grid.rate / timeline.hop
        after = max(doubted, number - timeline.hops - math.floor(reach))
        runs = self._runs(rolling, after)
        if self.lens.rows_in(runs) < limit.CLEAN_ROWS_SHARE * window.grams[0].rows:
            return False
        # A departure that keeps passing and raises no alert is in the end diagnosed as a whole.
        may_wait = beliefs.passes <= limit.PATIENCE_WINDOWS or beliefs.tracker.recurring
        if may_wait and self._note_passing(rolling, number, window, doubted, named=True):
            beliefs.doubted, beliefs.waited, beliefs.passes = number, 0, beliefs.passes + 1
            return False
        case = self._case(runs, window)
        explanation = case.diagnose()
        beliefs.waited += 1
        if beliefs.waited <= limit.PATIENCE_WINDOWS * timeline.hops and (
            not case.holds_still(explanation) or straddles(case, explanation)
        ):
            return False
        beliefs.examined = number
        return self._believe(explanation)

    def _resize(
        self, rolling: Rolling, number: int, window: Window, reviews: Sequence[Review]
    ) -> Explanation:
        """The same causes at this window's sizes. A gap or an exponent moves with its
        coefficient, and only the samples can show how far."""
        held = self.beliefs.explanation
        if held.corrections.shapes and (found := self._afresh(rolling, number, window)):
            return found
        pairs = zip(reviews, held.links, strict=True)
        return replace(held, links=[each.resized or account for each, account in pairs])

    def _afresh(self, rolling: Rolling, number: int, window: Window) -> Explanation | None:
        """A diagnosis of this window, if it leaves nothing unexplained."""
        case = self._case(self._runs(rolling, number - rolling.timeline.hops), window)
        found = case.diagnose()
        is_whole = all(each.residual < limit.HEALTHY_RESIDUAL for each in found.links)
        return found if is_whole and not found.is_unexplained and case.holds_still(found) else None

    def _reconsider(self, rolling: Rolling, number: int, window: Window) -> Explanation | None:
        """A fault that moved too fast to be named may have come to rest. A mismatch is diagnosed
        again after 4, 8, 16... windows, and gives way only to a cause that is at rest."""
        beliefs, hops = self.beliefs, rolling.timeline.hops
        if not beliefs.explanation.is_unexplained:
            return None
        beliefs.unnamed += 1
        windows, rest = divmod(beliefs.unnamed, hops)
        if rest or windows < 4 or windows.bit_count() > 1:
            return None
        found = self._afresh(rolling, number, window)
        longer = self._case(self._runs(rolling, number - limit.PATIENCE_WINDOWS * hops), window)
        return found if found and longer.shows(found) else None

    def _note_passing(
        self, rolling: Rolling, number: int, window: Window, doubted: int, named: bool = False
    ) -> bool:
        """Look for a change that has come and gone since hop `doubted`, and return whether one
        was noted. If it must be `named`, bursts that nothing explains are left alone."""
        beliefs, earlier = self.beliefs, self.beliefs.explanation
        if earlier.symptoms or earlier.is_unexplained:
            return False
        hops = rolling.timeline.hops
        after = max(doubted - hops, number - limit.PATIENCE_WINDOWS * hops, beliefs.examined or 0)
        passed = passing_change(self._case(self._runs(rolling, after), window))
        if passed is None:
            return False
        # Clipping comes and goes with the peaks, and is a lasting fault all the same.
        if named and "clipped" in passed.symptoms.values():
            return False
        findings = episodes_in(describe(self, passed, window), beliefs.found or [])
        if passed.is_unexplained:
            # A burst may be too short to name, and is then put down to the fault that recurs.
            known = beliefs.tracker.recurring_episodes
            if named and not known:
                return False
            findings = known or [each for each in findings if each.kind == "model_mismatch"]
        self._brief, beliefs.examined = findings, number
        return True

    def _case(self, runs: Sequence[Run], window: Window) -> Case:
        baseline, earlier = self.beliefs.baseline, self.beliefs.explanation
        lens = replace(self.lens, corrections=earlier.corrections)
        return Case(lens, baseline, self.yardsticks, earlier, runs, window.temperature)

    def _believe(self, explanation: Explanation) -> bool:
        beliefs = self.beliefs
        for i, (old, new) in enumerate(
            zip(beliefs.explanation.links, explanation.links, strict=True)
        ):
            if (
                old.changes.keys() != new.changes.keys()
                or any(
                    abs(each.size - old.changes[column].size) > limit.RELEASE_SIGMAS * each.doubt
                    for column, each in new.changes.items()
                )
                or explanation.corrections != beliefs.explanation.corrections
            ):
                beliefs.slow[i] = SlowWatch()
        beliefs.explanation, beliefs.waited, beliefs.drifted = explanation, 0, 0
        beliefs.unnamed = beliefs.passes = 0
        beliefs.stirred = beliefs.doubted = None
        return True

    def _symptoms(self, rolling: Rolling, number: int) -> dict[str, str]:
        runs = self._runs(rolling, number - rolling.timeline.hops)
        return symptoms_in(self.lens, self.beliefs.baseline, runs)

    def _runs(self, rolling: Rolling, after: int) -> list[Run]:
        return mended_runs(rolling.timeline, self.lens.model.names, after)
