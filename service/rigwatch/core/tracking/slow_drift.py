"""Page-Hinkley's test for a drift that is too slow for any one window to show."""

import numpy as np

from rigwatch.core.samples import Array
from rigwatch.core.tracking import thresholds


def drifts(scores: Array) -> bool:
    """Whether any column of these z-scores, of shape (window, column), has left zero."""
    excess = (
        np.maximum(np.array([scores, -scores]) - thresholds.SLOW_SLACK, 0.0).sum(axis=1).max(axis=0)
    )
    # The test cannot fire on less, and river takes a second to import.
    suspects = np.flatnonzero(excess > thresholds.SLOW_SUM)
    if not len(suspects):
        return False
    from river.drift import PageHinkley

    for column in suspects:
        detector = PageHinkley(
            min_instances=1, delta=thresholds.SLOW_SLACK, threshold=thresholds.SLOW_SUM
        )
        # It follows its own mean, and forgets after firing. A fresh one, fed zeros first, stays
        # tied to the baseline, and leaves no state to store.
        for score in [0.0] * 4 * thresholds.SLOW_MEMORY + scores[:, column].tolist():
            detector.update(score)
            if detector.drift_detected:
                return True
    return False
