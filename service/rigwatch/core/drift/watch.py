"""The verdict on each window, once there is a baseline.

Each window is only checked against the explanation that is believed. When windows have
disagreed with it for a window's length, the samples since then are diagnosed afresh.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rigwatch.core.discovery.doubts import STICKS, confounding
from rigwatch.core.discovery.fit import Fit, residual_weights
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Baseline, Yardstick
from rigwatch.core.drift.diagnosis import Case
from rigwatch.core.drift.explanation import Account, Explanation, Review, review
from rigwatch.core.drift.hypotheses import levers_of
from rigwatch.core.drift.slow import SlowWatch, Verdict
from rigwatch.core.drift.symptoms import symptoms_in
from rigwatch.core.regression.gram import Gram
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
    column last looked unchanged.
    """

    baseline: Baseline
    explanation: Explanation
    agreed: float
    calm: list[Array]
    slow: list[SlowWatch]
    stirred: int | None = None
    doubted: int | None = None
    waited: int = 0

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
            if _sticks(yardstick, account, believed, gram):
                return STICKS
            main = [column for column in link.linear if column in yardstick.normal.fit.columns]
            if reason := confounding(link, yardstick.tuning, gram, main):
                # A failed sensor confounds the terms too, but it also breaks the equation.
                broken = yardstick.leftover(gram, believed) > limit.MISMATCH_RESIDUAL
                return None if broken else reason
        return None

    def judge(self, rolling: Rolling, number: int, window: Window, fits: Sequence[Fit]) -> bool:
        """Take one window. Return whether the explanation has been replaced."""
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
        if agrees:
            beliefs.agreed, beliefs.doubted, beliefs.waited = time, None, 0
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
        fitful = "clipped" in earlier.symptoms.values() or any(
            each.unexplained for each in earlier.links
        )
        if number - doubted < timeline.hops * (limit.PATIENCE_WINDOWS - 1 if fitful else 1):
            return False
        reach = self.lens.reach / timeline.grid.rate / timeline.hop
        after = max(doubted, number - timeline.hops - math.floor(reach))
        runs = self._runs(rolling, after)
        if self.lens.rows_in(runs) < limit.CLEAN_ROWS_SHARE * window.grams[0].rows:
            return False
        lens = replace(self.lens, corrections=earlier.corrections)
        case = Case(lens, beliefs.baseline, self.yardsticks, earlier, runs, window.temperature)
        explanation = case.diagnose()
        beliefs.waited += 1
        if beliefs.waited <= limit.PATIENCE_WINDOWS * timeline.hops and not case.holds_still(
            explanation
        ):
            return False
        return self._believe(explanation)

    def _believe(self, explanation: Explanation) -> bool:
        beliefs = self.beliefs
        for i, (old, new) in enumerate(
            zip(beliefs.explanation.links, explanation.links, strict=True)
        ):
            if (
                old.changes.keys() != new.changes.keys()
                or explanation.corrections != beliefs.explanation.corrections
            ):
                beliefs.slow[i] = SlowWatch()
        beliefs.explanation, beliefs.waited = explanation, 0
        beliefs.stirred = beliefs.doubted = None
        return True

    def _symptoms(self, rolling: Rolling, number: int) -> dict[str, str]:
        runs = self._runs(rolling, number - rolling.timeline.hops)
        return symptoms_in(self.lens, self.beliefs.baseline, runs)

    def _runs(self, rolling: Rolling, after: int) -> list[Run]:
        return mended_runs(rolling.timeline, self.lens.model.names, after)


def _sticks(yardstick: Yardstick, account: Account, believed: Array, gram: Gram) -> bool:
    """Whether the mass has slowed until its friction can hold it, and the equation errs by no more
    than that friction. A rig that seizes errs by more."""
    link = yardstick.link
    friction = believed[link.index["sgn(v)"]] if "sgn(v)" in link.index else 0.0
    acceleration = gram.spread(link.inertia)
    return bool(
        acceleration < yardstick.normal.acceleration / 2
        and 0 < believed[link.inertia] * acceleration < 2 * friction
        and gram.power(residual_weights(link, believed)) < friction**2
        and yardstick.leftover(gram, yardstick.fit(gram, account.changes).values)
        > limit.HEALTHY_RESIDUAL
    )
