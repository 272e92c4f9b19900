"""Changes too small for one window. River's detector notices them, and pooled windows judge."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Yardstick
from rigwatch.core.drift.evidence import largest
from rigwatch.core.drift.explanation import Account, account_for, review
from rigwatch.core.drift.hypotheses import Hypothesis
from rigwatch.core.regression.gram import Gram
from rigwatch.core.samples import Array
from rigwatch.core.window.lens import Corrections


class Verdict(NamedTuple):
    """A link's account, and the corrections under which it holds."""

    account: Account
    corrections: Corrections


@dataclass
class SlowWatch:
    """One link's recent z-scores, and the windows pooled since they began to drift.

    A pool is `tainted` once a channel has had a symptom. A few clipped peaks leave the equation
    whole, but would add up to new terms, so such a pool speaks only of the terms that are there.
    `unseen` is the most that a pooled window lay beyond the baseline's temperatures.
    """

    scores: list[Array] = field(default_factory=list)
    pool: Gram | None = None
    pooled: int = 0
    tainted: bool = False
    unseen: float = 0.0

    def wants(self, scores: Array) -> bool:
        """Note the z-scores of a window that overlaps no earlier one. Should it be pooled?"""
        self.scores = [*self.scores[1 - limit.SLOW_MEMORY :], scores]
        return self.pool is not None or drifts(np.array(self.scores))

    def add(
        self,
        yardstick: Yardstick,
        levers: dict[Hypothesis, Array],
        held: Verdict,
        gram: Gram,
        temperature: float | None,
    ) -> Verdict:
        """Pool a window. Return the verdict that is `held`, unless the pool shows a better one."""
        # What an unseen temperature did is not known, so it cannot be taken out of the pool.
        unseen = abs(yardstick.beyond(temperature))
        if self.unseen > limit.POOLED_UNSEEN * unseen + limit.POOLED_DEGREES:
            self.pool, self.pooled = None, 0
        self.unseen = max(self.unseen, unseen) if self.pool else unseen
        # Bring the window to the baseline's temperature, so that all can be pooled.
        warmed = yardstick.expected(temperature) - yardstick.normal.fit.values
        gram = gram.without(yardstick.link.load, warmed)
        self.pool = pool = self.pool + gram if self.pool else gram
        self.pooled += 1
        tainted = self.tainted
        if self.pooled >= limit.MOST_POOLED:
            self.scores, self.pool, self.pooled, self.tainted = [], None, 0, False
        elif self.pooled < limit.FEWEST_POOLED:
            return held
        # The wander stays as wide as today's temperature makes it.
        pool = pool.without(yardstick.link.load, -warmed)
        is_corrected = any(each.value(held.corrections) for each in levers)
        reviewed = review(yardstick, held.account, pool, temperature)
        if reviewed.agrees and reviewed.resized:
            return held._replace(account=reviewed.resized)
        if reviewed.agrees and not is_corrected:
            return held
        # A motion sensor's gain would pass for a coefficient, and only a diagnosis can name it.
        if not largest(yardstick.slip_scores(pool)) < limit.RELEASE_SIGMAS:
            return held
        verdicts = _verdicts(yardstick, levers, held, pool, temperature)
        best, _ = min(verdicts, key=lambda each: each[1])
        before, after = held.account.changes.keys(), best.account.changes.keys()
        has_new_terms = bool(after - {*before, *yardstick.normal.fit.columns})
        is_news = after != before or best.corrections != held.corrections
        is_sound = not best.account.unexplained and not (tainted and has_new_terms)
        return best if is_news and is_sound else held


def _verdicts(
    yardstick: Yardstick,
    levers: dict[Hypothesis, Array],
    held: Verdict,
    pool: Gram,
    temperature: float | None,
) -> Iterator[tuple[Verdict, float]]:
    """The simplest account and its price: as corrected, and with each lever dropped or refitted."""
    load = yardstick.link.load
    comparison = yardstick.compare(pool, temperature)
    believed = held.account.applied_to(comparison.expected)
    trials = [(held.corrections, pool, 0.0)]
    for each, taken in levers.items():
        size = each.value(held.corrections)
        step = comparison.evidence.along(taken + taken[load] * believed, held.account.changes)
        costs = {-size: 0.0} if size else {}
        if abs(size + step) >= limit.LEAST_NUDGES * each.nudge:
            costs[step] = yardstick.sigmas**2 / 2 + each.cost
        for by, cost in costs.items():
            moved = each.moved(held.corrections, by), pool.without(load, by * taken)
            trials.append((*moved, cost - limit.HELD_NATS * bool(size)))
    for corrections, gram, cost in trials:
        account, price = account_for(yardstick, held.account, gram, temperature)
        yield Verdict(account, corrections), price + cost


def drifts(scores: Array) -> bool:
    """Whether any column of these z-scores, of shape (window, column), has left zero."""
    excess = np.maximum(np.array([scores, -scores]) - limit.SLOW_SLACK, 0.0).sum(axis=1).max(axis=0)
    # The test cannot fire on less, and river takes a second to import.
    suspects = np.flatnonzero(excess > limit.SLOW_SUM)
    if not len(suspects):
        return False
    from river.drift import PageHinkley

    for column in suspects:
        detector = PageHinkley(min_instances=1, delta=limit.SLOW_SLACK, threshold=limit.SLOW_SUM)
        # It follows its own mean, and forgets after firing. A fresh one, fed zeros first, stays
        # tied to the baseline, and leaves no state to store.
        for score in [0.0] * 4 * limit.SLOW_MEMORY + scores[:, column].tolist():
            detector.update(score)
            if detector.drift_detected:
                return True
    return False
