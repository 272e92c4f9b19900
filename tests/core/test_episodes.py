"""When a finding is reported again, as timelines of one window to a hop."""

import numpy as np

from rigwatch.core.tracking.episodes import FindingTracker
from rigwatch.core.tracking.findings import Finding


def loss(size):
    severity = "critical" if size > 10 else "warning"
    return Finding("coefficient_drift", 0, "", severity, "0-1", "x", baseline=100, value=100 - size)


KNOCK = Finding("model_mismatch", 0, "", location="0-1", baseline=1.0, value=9.0)


def reports(present=(), brief=None, hops=0):
    """Each hop with news, and the finding that is then reported, if any."""
    tracker, brief, news = FindingTracker(), brief or {}, []
    for hop in range(max(hops, len(present))):
        now = [loss(present[hop])] if hop < len(present) and present[hop] else []
        if tracker.update(now, [brief[hop]] if hop in brief else [], 1):
            news.append((hop, next(iter(tracker.reported.values()), None)))
    return news


def test_a_loss_that_keeps_growing_is_reported_at_wide_steps_and_once_more_at_rest():
    sizes = np.r_[np.geomspace(12, 60, 17), [60] * 8].tolist()
    assert [round(-each.departure) for _, each in reports(sizes)] == [12, 22, 40, 60]


def test_a_loss_on_the_boundary_of_critical_does_not_flap():
    assert [each.severity for _, each in reports([9.9, 10.1] * 20)] == ["warning"]


def test_brief_losses_are_one_fault_only_if_they_come_close_enough_together():
    def every(pause):
        return reports(brief=dict.fromkeys(range(0, 4 * pause, pause), loss(20)), hops=4 * pause)

    assert [(hop, each.recurs) for hop, each in every(60)] == [(120, True)]
    assert not every(100)


def test_three_knocks_are_no_alert_and_a_fourth_is():
    knocks = dict.fromkeys([0, 5, 10, 15], KNOCK)
    assert [hop for hop, _ in reports(brief=knocks, hops=20)] == [15]


def test_a_fault_that_recurs_slowly_stays_one_alert_and_ends_after_three_missed_turns():
    (began, _), (ended, nothing) = reports(
        brief=dict.fromkeys(range(0, 200, 40), loss(20)), hops=400
    )
    assert (began, ended, nothing) == (80, 160 + 3 * 40, None)


def test_a_fault_that_flickers_as_it_begins_does_not_recur():
    news = reports([0] * 6 + [20] * 10, brief=dict.fromkeys([2, 4], loss(20)), hops=60)
    assert [(hop, each and each.recurs) for hop, each in news] == [(6, False), (16, None)]
