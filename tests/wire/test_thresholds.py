"""For thresholds that no other test needs, the case that does. Each is named in a comment."""

import json

import numpy as np
import pytest

from rigwatch.core.samples import Block
from rigwatch.core.wire import Aligner, Decoder, SourceSettings
from rigwatch.core.wire.clock_offset import ClockOffsetEstimator
from tests.wire.devices import START, decode, on_grid, usable
from tests.wire.faulty import FaultyDevice
from tests.wire.streams import RATE, float32, joined, numbered, own, sent, source

COARSE = {"jitter": 0.3, "lose": 0.02}
# The device, the least share of its samples that is kept, and the most gaps.
CASES = {
    # Late by up to 1% of a packet, or by half a sample, is jitter.
    "long blocks, slow clock": (FaultyDevice("stamps", 500, 20, drift=0.0027), 1, 3),
    "short blocks, slow clock": (FaultyDevice("stamps", 5, 400, drift=0.005), 1, 0),
    # Reordering reaches five packets, or 2 s.
    "blocks of 3 s": (FaultyDevice("noisy stamps", 1500, 12, jitter=0.1), 1, 0),
    "short blocks, reordered": (FaultyDevice("noisy stamps", 10, wait=1, reorder=12), 1, 0),
    # Among coarse stamps, a residual half a packet above the lowest waits for a lower one. If
    # none comes, the smaller extension of the range is chosen.
    "tenths that jitter": (
        FaultyDevice("stamps", 20, 120, **COARSE, resolution=0.1, seed=4),
        0.9,
        9,
    ),
    "seconds that jitter": (
        FaultyDevice("stamps", 128, 120, **COARSE, resolution=1, seed=39),
        0.7,
        9,
    ),
    # A jump is three outliers that lie further off than the wait.
    "wild stamps": (FaultyDevice("stamps and seq", 50, wild=0.25), 0.7, 50),
    "wild stamps, counted": (FaultyDevice("stamps and a counter", 50, wild=0.25), 0.7, 50),
    # Steps of 1 s are waited for, whatever the wait.
    "whole seconds, short wait": (
        FaultyDevice("stamps", 100, wait=0.5, resolution=1, outage=1),
        0.8,
        3,
    ),
    # A wrap may be 16 messages off, whatever the wait.
    "a wrap among long blocks": (FaultyDevice("a counter", 600, 60, wait=0.5, modulus=16), 1, 1),
    # A fall that is further than that from the modulus is a restart, and not a long outage.
    "a restart late in a cycle": (
        FaultyDevice("a counter", 20, 1015, wait=0.5, modulus=256, outage=2, restarts=True),
        1,
        1,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_faulty_device_loses_little(case):
    device, kept, gaps = CASES[case]
    outcome = device.decoded()
    assert outcome.kept >= kept and outcome.gaps <= gaps and outcome.time_error < 3.5, outcome


def test_a_logger_that_pauses_while_its_counter_does_not_leaves_a_gap():
    # A stamp that jumps by over 1 s against the count ends a run.
    messages = sent(numbered(8), 100, lambda s: START + s + 3 * (s >= 4), lambda k: 100 * k)
    blocks, _ = decode(source(counter="seq", counts="samples"), messages)
    starts = [block.start - START for block in blocks]
    assert starts == pytest.approx([k / 5 + 3 * (k >= 20) for k in range(40)], abs=1e-6)


def test_exact_stamps_stay_exact_through_rounding_and_one_correction():
    # Noisy stamps take three mismatches, each of over a tenth of a sample.
    stamp = lambda s: START + s + 4e-5 * (round(5 * s) % 2) - 0.02 * (s >= 2)  # noqa: E731
    decoder = Decoder("own", own())
    for topic, payload in sent(numbered(4), 100, stamp):
        (block,) = decoder.feed(topic, payload)
        assert block.start == json.loads(payload)["t0"]


def test_drift_between_the_steps_of_a_float32_is_no_loss():
    # A loss exceeds one packet and 0.1% of a step.
    messages = sent(numbered(420), 25, lambda s: float32(START + 30 + s * 1.0009))
    blocks, decoder = decode(source(), messages)
    assert (sum(map(len, blocks)), decoder.clock_fault) == (420 * RATE, None)


def test_an_outage_within_a_step_of_a_float32_shows_in_the_time_of_arrival():
    # A pause of over the wait leaves a gap. The time is set only if it is two steps off.
    decoder, blocks = Decoder("own", source()), []
    for k, message in enumerate(sent(numbered(30), 250, lambda s: float32(START + 50 + s))):
        blocks += [] if 20 <= k < 40 else decoder.feed(*message, START + k / 2)
    index, gaps = joined(blocks[1:])
    assert (len(index), gaps) == (39 * 250, 1)
    assert (np.diff([block.start for block in blocks]) > 0).all()


def test_a_float32_that_is_printed_to_two_decimals_is_still_coarse():
    messages = sent(numbered(6), 8, lambda s: round(float32(1.5e6 + s), 2))
    blocks, _ = decode(source(), messages)
    index, gaps = joined([x for x in blocks if x.channels["force"][0] >= 3 * RATE])
    assert (len(index) > 2.5 * RATE, gaps) == (True, 0)


def test_a_repeated_single_sample_among_whole_seconds_takes_its_second_with_it():
    # A residual that is a packet too low shows a surplus.
    messages = sent(numbered(5), 1, lambda s: int(START + 0.9 + s))
    messages.insert(1300, messages[1295])
    index, _ = joined([x for x in decode(source(), messages)[0] if x.channels["force"][0] >= 50])
    assert len(index) >= 3 * RATE


@pytest.mark.parametrize("repeated", [560, 995])
def test_a_repeat_that_is_far_from_a_loss_or_at_the_end_is_no_new_sample(repeated):
    # Only a possible duplicate within 32 samples of a loss fills it.
    messages = sent(numbered(2), 1)
    messages.insert(repeated + 1, messages[repeated])
    del messages[500], messages[990]
    index, gaps = usable(decode(source(), messages)[0])
    assert (len(index) > 960, gaps >= 1) == (True, True)


def test_single_samples_that_are_stamped_in_bursts_are_in_no_wrong_unit():
    # The unit is judged over 32 samples at a time.
    stamp = lambda s: START + round(s * RATE) // 16 * 16 / RATE + round(s * RATE) % 16 * 2e-5  # noqa: E731
    blocks, decoder = decode(source(), sent(numbered(1), 1, stamp))
    assert (sum(map(len, blocks)) > 0.9 * RATE, decoder.clock_fault) == (True, None)


def test_a_slow_rig_bears_500_samples_of_drift():
    settings = source(clock="noisy").model_copy(update={"rate": 10})
    messages = sent(numbered(4), 20, lambda s: START + s * RATE / 10 * 1.01)
    blocks, _ = decode(settings, messages)
    assert np.isnan(on_grid(blocks)["force"][:-1]).sum() == 0 < len(blocks)


def test_the_clock_offset_follows_a_drift_that_changes_and_skips_a_late_stamp():
    # The line forgets after 1,000 stamps, and a step takes three outliers.
    estimator, rng, errors = ClockOffsetEstimator(), np.random.default_rng(0), []
    for second in range(20_000):
        truth = 2e-3 * np.sin(second / 8000)
        estimator.add(second, truth + rng.normal(0, 3e-4) + 0.05 * (second % 5000 == 4999))
        errors.append(abs(estimator.level - truth))
    assert max(errors[500:]) < 1.5e-4


def test_a_tenth_of_a_sample_of_delay_is_undone_at_100_kilohertz():
    # Rounding excuses at most 0.05 of a sample.
    aligner, time = (
        Aligner(SourceSettings(channels={"force": {"delay": 1e-6}})),
        np.arange(999) / 1e5,
    )
    block = Block(0, 1e5, {"velocity": time, "force": np.sin(6e4 * (time - 1e-6))})
    force = on_grid(aligner.feed(block) + aligner.flush())["force"]
    assert force[20:900] == pytest.approx(np.sin(6e4 * time[20:900]), abs=1e-3)


def test_a_temperature_holds_for_an_hour():
    messages = [("air", b'{"t0": %d, "temperature": 20}' % START)]
    messages += sent(numbered(0.4), 100, lambda s: START + 3590 + 100 * s)
    blocks, _ = decode(source(channels={"temperature": {"topic": "air"}}), messages)
    np.testing.assert_equal([block.channels["temperature"][0] for block in blocks], [20, np.nan])


def test_a_missing_sample_spoils_no_others_where_channels_share_their_instants():
    # Stamps that differ by their rounding need no interpolation.
    record = {name: x.copy() for name, x in numbered(4).items()}
    record["force"][1234] = np.nan
    messages = [
        message
        for name, size in (("displacement", 100), ("force", 80))
        for message in sent(record, size, split=True)
        if message[0] == name
    ]
    messages.sort(key=lambda message: json.loads(message[1])["t0"])
    grid = on_grid(decode(source(True), messages)[0])
    np.testing.assert_equal(grid["force"][:-1], record["force"])


def test_a_short_stall_of_the_network_hides_no_cycle_of_a_short_counter():
    # Only a pause in arrival of over 1 s may hide whole cycles.
    decoder, blocks = Decoder("own", source(time=None, counter="seq", counts="messages")), []
    for k, message in enumerate(sent(numbered(2), 5, count=lambda k: k % 16)):
        blocks += decoder.feed(*message, START + (1.5 if 100 <= k < 150 else k / 100))
    assert joined(blocks)[1] == 1  # at the first wrap


@pytest.mark.parametrize("leap", [10**6, 2**61])
def test_a_seq_that_leaps_while_the_stamps_go_on_does_not_move_the_time(leap):
    # The gap is as long as the counter says only if the stamps agree.
    messages = sent(numbered(30), 100, count=lambda k: k + leap * (k >= 60))
    blocks, decoder = decode(own(clock="noisy"), messages)
    assert len(joined(blocks)[0]) == 30 * RATE
    assert max(abs(x.start - START - x.channels["force"][0] / RATE) for x in blocks) < 1
    assert Decoder.restore("own", own(clock="noisy"), decoder.snapshot()).dropped == {}


def test_a_count_that_leaps_within_one_stamp_does_not_move_the_time():
    # A repeated stamp is extrapolated by the count only as far as the wait.
    messages = sent(numbered(6), 20, lambda s: int(START + s), lambda k: 20 * k + 10**9 * (k >= 60))
    blocks, _ = decode(source(counter="seq", counts="samples"), messages)
    assert len(joined(blocks)[0]) == 6 * RATE
    assert max(abs(x.start - START - x.channels["force"][0] / RATE) for x in blocks) < 2
