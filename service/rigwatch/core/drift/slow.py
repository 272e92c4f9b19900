"""Changes too small for one window. River's detector notices them, and pooled windows judge."""

from dataclasses import dataclass, field

import numpy as np

from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Yardstick
from rigwatch.core.drift.evidence import largest
from rigwatch.core.drift.explanation import Account, account_for, review
from rigwatch.core.regression.gram import Gram
from rigwatch.core.samples import Array


@dataclass
class SlowWatch:
    """One link's recent z-scores, and the windows pooled since they began to drift."""

    scores: list[Array] = field(default_factory=list)
    pool: Gram | None = None
    pooled: int = 0

    def wants(self, scores: Array) -> bool:
        """Note the z-scores of a window that overlaps no earlier one. Should it be pooled?"""
        self.scores = [*self.scores[1 - limit.SLOW_MEMORY :], scores]
        return self.pool is not None or drifts(np.array(self.scores))

    def add(
        self, yardstick: Yardstick, account: Account, gram: Gram, temperature: float | None
    ) -> Account | None:
        """Pool a window. Return a better account, if the pool shows one."""
        # Bring the window to the baseline's temperature, so that all can be pooled.
        warmed = yardstick.expected(temperature) - yardstick.normal.fit.values
        gram = gram.without(yardstick.link.load, warmed)
        self.pool = pool = self.pool + gram if self.pool else gram
        self.pooled += 1
        if self.pooled >= limit.MOST_POOLED:
            self.scores, self.pool, self.pooled = [], None, 0
        elif self.pooled < limit.FEWEST_POOLED:
            return None
        # The wander stays as wide as today's temperature makes it.
        pool = pool.without(yardstick.link.load, -warmed)
        if review(yardstick, account, pool, temperature).agrees:
            return None
        better, _ = account_for(yardstick, account, pool, temperature)
        # A sensor's gain would pass for a coefficient, and only a diagnosis can name it.
        sound = largest(yardstick.slip_scores(pool)) < limit.RELEASE_SIGMAS
        return (
            better
            if sound and not better.unexplained and better.changes.keys() != account.changes.keys()
            else None
        )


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
