"""Measured records, resampled part of the way through. A change is a known force added."""

from dataclasses import replace

import pytest
from scipy.signal import resample_poly

from rigwatch.core.samples import Block
from tests.core.test_measured import (  # noqa: F401
    AXIS,
    DAMPER,
    assert_names,
    axis,
    damper,
    silverbox,
    with_term,
)
from tests.core.watching import alerts, in_turn, statuses, watch


def resampled(block, up, down):
    channels = {
        name: resample_poly(x, up, down, window=("kaiser", 12), padtype="line")
        for name, x in block.channels.items()
    }
    return Block(block.start, block.rate * up / down, channels).cut(40, -40)


@pytest.mark.parametrize(("up", "down"), [(1, 4), (1, 2), (4, 5), (2, 1)])
def test_the_axis_is_judged_alike_at_another_rate(axis, up, down):  # noqa: F811
    healthy, changed = (resampled(x, up, down) for x in (axis[1], with_term(axis[0], "1", -3)))
    events = watch(in_turn(axis[0], healthy, changed), **AXIS)
    assert statuses(events, 34, 50) == {"healthy"}
    assert_names(events, "1", -3)


@pytest.mark.parametrize(("up", "down"), [(5, 4), (2, 1)])
def test_silverbox_is_judged_alike_at_another_rate(silverbox, up, down):  # noqa: F811
    record = replace(silverbox[0], start=0.0)
    later = with_term(record, "x", -0.02 * (record.time > 120)).cut(45000, len(record))
    events = watch([record.cut(0, 45000), resampled(later, up, down)], baseline=60)
    assert statuses(events, 80, 118) == {"healthy"}
    assert_names(events, "x", -0.02)


def test_the_dampers_real_change_shows_at_half_the_rate(damper):  # noqa: F811
    slack, tight = (resampled(each, 1, 2) for each in damper)
    events = watch(
        in_turn(damper[0], damper[0], slack, slack, tight, tight), **DAMPER | {"terms": ()}
    )
    assert "healthy" in statuses(events, 50, 76)
    assert {(each.kind, each.time > 80) for each in alerts(events)} == {("coefficient_drift", True)}
