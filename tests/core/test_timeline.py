"""Ordering, gaps and clocks. Each sample's value is its own time, so any mistake shows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigwatch.core.samples import Block
from rigwatch.core.stream.hop_buffer import WINDOWS_KEPT
from rigwatch.core.stream.timeline import MOST_STRAYS, Timeline
from tests.core.watching import recut

RATE = 100.0
SEEDED = settings(derandomize=True, max_examples=60, deadline=None, database=None)
SIZES = st.lists(st.integers(3, 150), min_size=1, max_size=5)
STARTS = st.sampled_from([0.0, -7.3, 0.004, 1767607200.25])


def ramp(start, seconds, rate=RATE):
    return Block(start, rate, {"force": start + np.arange(round(seconds * rate)) / rate})


def seconds_from(start, count):
    return [ramp(start + i, 1) for i in range(count)]


def hops_of(blocks, timeline=None, flush=True):
    """Each hop that ended a window, with its samples as they were at that moment."""
    timeline, hops = timeline or Timeline(4, 1, 5), []
    for block in [*blocks, *[None] * flush]:
        for number in timeline.flush() if block is None else timeline.add(block):
            edges = timeline.edge(number - 1), timeline.edge(number)
            hops.append((number, np.nan_to_num(timeline.samples(["force"], *edges)[0], nan=-1)))
    return [(number, samples.tolist()) for number, samples in hops]


def numbers_of(*arguments, **options):
    return [number for number, _ in hops_of(*arguments, **options)]


@SEEDED
@given(STARTS, SIZES, st.sampled_from([(4, 1), (6.2, 1), (1, 0.3), (2, 2)]))
def test_hops_lie_on_the_grid_of_sample_time_in_blocks_of_any_size(start, sizes, timing):
    record, (window, hop) = ramp(start, 20), timing
    hops = hops_of(recut(record, sizes), Timeline(window, hop, 5))
    assert hops == hops_of([record], Timeline(window, hop, 5))
    assert np.diff([number for number, _ in hops]).tolist() == [1] * (len(hops) - 1)
    assert start + window - 0.01 <= hops[0][0] * hop < start + window + hop
    assert hops[-1][0] * hop > start + 20 - hop - 0.01
    for number, samples in hops:
        assert (number - 1) * hop - 0.003 <= samples[0] < samples[-1] < number * hop


@SEEDED
@given(STARTS, SIZES, st.integers(0, 999))
def test_order_and_repeats_within_the_wait_change_nothing(start, sizes, seed):
    rng, (first, *blocks) = np.random.default_rng(seed), recut(ramp(start, 20), sizes)
    repeats = [each for each in blocks if rng.random() < 0.2]
    arrivals = sorted(blocks + repeats, key=lambda each: each.start + rng.uniform(0, 3))
    timeline = Timeline(4, 1, 5)
    assert hops_of([first, *arrivals], timeline) == hops_of([first, *blocks])
    assert timeline.dropped == ({"repeated": sum(map(len, repeats))} if repeats else {})


@SEEDED
@given(
    st.lists(st.tuples(st.floats(-1e9, 4e9) | st.floats(90, 140), st.integers(0, 900)), max_size=30)
)
def test_no_jumble_of_times_wedges_a_rig_or_grows_its_memory(jumble):
    timeline = Timeline(4, 1, 5)
    later = 5 * 10**9
    hops_of([ramp(start, count / RATE) for start, count in jumble], timeline, flush=False)
    assert set(numbers_of(seconds_from(later, 20), timeline)) >= set(range(later + 10, later + 20))
    assert len(timeline.grid.kept) <= 4 * WINDOWS_KEPT + 1
    assert len(timeline.grid.open) <= 1 and not timeline.strays


def test_a_window_is_emitted_as_soon_as_its_last_sample_is_there():
    record, timeline = ramp(0, 5), Timeline(4, 1, 5)
    assert list(timeline.add(record.cut(0, 399))) == []
    assert list(timeline.add(record.cut(399, 400))) == [4]


def test_a_hole_is_waited_for_and_then_given_up():
    blocks, timeline = seconds_from(0, 20), Timeline(4, 1, 5)
    hole = blocks.pop(6)
    assert numbers_of(blocks[:10], timeline, flush=False) == [4, 5, 6]
    assert numbers_of(blocks[10:11], timeline, flush=False) == [7, 8, 9, 10, 11, 12]
    assert numbers_of([hole], timeline) == []
    assert timeline.dropped == {"late": 100}


@pytest.mark.parametrize("wild", [-1e9, 3.0, 500.0, 4e9])
def test_one_wild_timestamp_costs_only_itself(wild):
    blocks, timeline = seconds_from(100, 30), Timeline(4, 1, 5)
    assert hops_of([*blocks[:9], ramp(wild, 1), *blocks[9:]], timeline) == hops_of(blocks)
    assert timeline.dropped == {"stray": 100}


def test_a_wild_first_timestamp_is_left_behind():
    blocks = seconds_from(100, 12)
    assert hops_of([ramp(4e9, 1), *blocks]) == hops_of(blocks)


@pytest.mark.parametrize("jump", [-3600, 3600])
def test_a_clock_that_jumps_is_followed_and_no_sample_is_lost(jump):
    timeline = Timeline(4, 1, 5)
    hops = dict(hops_of(seconds_from(5000, 10) + seconds_from(5010 + jump, 10), timeline))
    for number in [*range(5004, 5011), *range(5014 + jump, 5021 + jump)]:
        assert hops[number] == ramp(number - 1, 1).channels["force"].tolist()
    assert not timeline.dropped


def test_a_backlog_that_is_sent_again_is_no_jump():
    blocks, timeline = seconds_from(0, 60), Timeline(4, 1, 5)
    assert hops_of(blocks[:50] + blocks, timeline) == hops_of(blocks)
    assert timeline.dropped == {"repeated": 5000}


def test_two_values_for_one_instant_cancel_in_either_order():
    blocks, liar = seconds_from(0, 8), Block(5.0, RATE, {"force": np.zeros(10)})
    early, late = [*blocks[:4], liar, *blocks[4:]], [*blocks[:4], blocks[5], liar, blocks[4]]
    assert hops_of(early) == hops_of([*late, *blocks[6:]])
    assert dict(hops_of(early))[6][:11] == [-1] * 10 + [5.1]


def test_strays_that_never_add_up_are_bounded_and_counted():
    timeline = Timeline(4, 1, 5)
    hops_of(seconds_from(0, 5) + [ramp(1e4 * i, 0.01) for i in range(1, 351)], timeline)
    assert len(timeline.strays) == MOST_STRAYS
    assert timeline.dropped == {"stray": 350 - MOST_STRAYS}


def test_a_slightly_different_rate_gets_a_grid_of_its_own():
    """On the old grid, each of these blocks would have one sample too many."""
    timeline = Timeline(4, 1, 5)
    blocks = [ramp(k, 1, 2000.0 if k < 10 else 2001.0) for k in range(20)]
    assert numbers_of(blocks, timeline)[-1] == 20
    assert (timeline.grid.rate, timeline.dropped) == (2001, {})
