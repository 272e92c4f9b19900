"""Stamps that several messages share, as coarse and stopped clocks give."""

from datetime import UTC, datetime

import numpy as np
import pytest

from rigwatch.core.wire import Decoder, encode
from tests.wire.devices import START, decode, disturbed, usable
from tests.wire.streams import RATE, accounted, float32, joined, numbered, own, sent, source

COUNTER = {"counter": "seq", "counts": "messages"}


def whole(seconds):
    return int(START + 0.43 + seconds)


def iso(seconds):
    return datetime.fromtimestamp(whole(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%S")


STAMPS = {
    "whole seconds": whole,
    "rounded seconds": lambda s: round(START + 0.07 + s),
    "ISO seconds": iso,
    "tenths": lambda s: round(START + 0.013 + s, 1),
    "float32": lambda s: float32(START + 10 + s),
    "float32 to two decimals": lambda s: round(float32(3e6 + s), 2),
    "float32 uptime of hours": lambda s: float32(3e4 + s),
    "float32 uptime of days": lambda s: float32(2**18 - 15 + s),
    "float32 uptime of months": lambda s: float(str(np.float32(2**23 + s))),
}


@pytest.mark.parametrize("size", [5, 64, 100, 150, 350])
@pytest.mark.parametrize("stamps", STAMPS)
def test_coarse_stamps_soon_give_unbroken_samples(stamps, size):
    messages = sent(numbered(42), size, STAMPS[stamps])
    blocks, decoder = decode(source(), messages)
    assert accounted(blocks, decoder) == len(messages) * size
    index, gaps = joined([x for x in blocks if 12 <= x.channels["force"][0] / RATE < 41])
    assert (len(index) > 27 * RATE, gaps, decoder.clock_fault) == (True, 0, None)


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("settings", [source(), own(), source(stamp="last"), own(clock="noisy")])
def test_whole_seconds_cost_only_the_first_and_the_last(settings, size):
    blocks, _ = decode(settings, sent(numbered(12), size, whole))
    index, gaps = joined([x for x in blocks if x.channels["force"][0] >= RATE / 2])
    assert (len(index), gaps) == (11 * RATE, 0)
    assert blocks[-1].end == pytest.approx(START + 12, abs=0.2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [5, 64, 100, 128, 150, 350])
def test_a_loss_among_whole_seconds_takes_its_second_with_it(size, seed):
    rng, messages = np.random.default_rng(seed), sent(numbered(70), size, whole)
    lost = {int((at + rng.uniform(0, 4)) * RATE / size) for at in (12, 30, 48)}
    kept = [message for k, message in enumerate(messages) if k not in lost]
    blocks, _ = decode(own(), kept[:20] + disturbed(kept[20:], rng, reach=0))
    index, gaps = usable([x for x in blocks if x.channels["force"][0] >= 8 * RATE])
    assert (len(index) > 50 * RATE, gaps) == (True, 3)


@pytest.mark.parametrize("drift", [-0.005, 0.005])
@pytest.mark.parametrize("size", [100, 150])
def test_whole_seconds_from_a_clock_that_drifts_and_jitters_are_followed(size, drift):
    rng = np.random.default_rng(0)
    stamp = lambda s: whole(s * (1 + drift) + rng.uniform(0, 0.01))  # noqa: E731
    blocks, _ = decode(source(), sent(numbered(500), size, stamp))
    index, gaps = joined(blocks)
    assert len(index) > 470 * RATE
    assert gaps < 20
    assert blocks[-1].end == pytest.approx(START + 500 * (1 + drift), abs=2)


@pytest.mark.parametrize("text", [float32, lambda s: float(str(np.float32(s)))])
def test_float32_unix_time_is_passed_on_at_once_and_a_loss_is_told_of(text):
    decoder, blocks, faults = Decoder("own", source()), [], []
    for k, message in enumerate(sent(numbered(600), 250, lambda s: text(START + 0.1 + s))):
        if k not in (700, 701):
            passed = decoder.feed(*message)
            blocks += passed if k > 100 else []
            faults.append(decoder.clock_fault)
    assert len(blocks) == 1200 - 103
    # The step after the lost message comes at 416 s.
    early, late = ([x for x in blocks if a <= x.channels["force"][0] / RATE < b] for a, b in SPANS)
    assert (joined(early)[1], joined(late)[1]) == (0, 1)
    assert set(faults[100:830] + faults[-100:]) == {None}
    assert "steps of 128 s, which do not say where 1 s of samples were lost" in faults[900]


def test_float32_unix_time_with_losses_that_keep_coming_is_withheld_until_they_end():
    messages = sent(numbered(900), 250, lambda s: float32(START + 0.1 + s))
    kept = [x for k, x in enumerate(messages) if k % 50 or k > 1000]
    blocks, decoder = decode(source(), kept)
    passed = {block.channels["force"][0] // (100 * RATE) for block in blocks}
    assert passed == {0, 1, 2, 6, 7, 8}
    assert accounted(blocks, decoder) == len(kept) * 250


SPANS = (0, 350), (351, 600)


@pytest.mark.parametrize("stamp", [whole, STAMPS["float32"], lambda s: START + min(s, 9.1)])
@pytest.mark.parametrize(
    ("settings", "split"),
    [(own(), False), (source(**COUNTER), False), (source(True, **COUNTER), True)],
)
def test_a_counter_places_what_coarse_or_stopped_stamps_cannot(settings, split, stamp):
    rng = np.random.default_rng(0)
    messages = sent(numbered(200), 150, stamp, lambda k: k % 256, split)
    del messages[400]
    blocks, _ = decode(settings, messages[:100] + disturbed(messages[100:], rng, reach=3))
    index, gaps = usable([x for x in blocks if x.channels["force"][0] >= 35 * RATE])
    assert len(index) > 163 * RATE
    assert 1 <= gaps <= 2


@pytest.mark.parametrize("clock", ["auto", "noisy"])
@pytest.mark.parametrize("stamp", [lambda s: START + s, whole])
def test_with_no_counter_a_stopped_clock_s_samples_are_counted_until_it_runs(stamp, clock):
    messages = sent(numbered(60), 100, lambda s: stamp(10 if 10 < s < 40 else s))
    blocks, decoder = decode(source(clock=clock), messages)
    index, _ = joined(blocks)
    assert accounted(blocks, decoder) == 60 * RATE
    assert not np.any((index > 13 * RATE) & (index < 40 * RATE))
    assert np.count_nonzero(index > 40 * RATE) > 17 * RATE


def test_channels_sent_together_stay_aligned_when_one_loses_a_message():
    messages = sent(numbered(30), 100, whole, split=True)
    del messages[101]
    index, gaps = usable(decode(source(True, together=True), messages[1:])[0][1:])
    assert (len(index) >= 27 * RATE, gaps <= 2) == (True, True)


@pytest.mark.parametrize(
    ("keys", "stamp", "cure"),
    [({}, whole, "together = true"), ({"together": True}, STAMPS["float32"], "Map a `counter`")],
)
def test_channels_that_coarse_stamps_cannot_align_are_withheld_with_the_cure(keys, stamp, cure):
    _, decoder = decode(source(True, **keys), sent(numbered(10), 100, stamp, split=True))
    assert decoder.dropped["unaligned"] > 0.9 * 2 * 10 * RATE
    assert cure in decoder.clock_fault


def test_stamps_that_are_said_to_be_exact_are_left_alone_and_named():
    blocks, decoder = decode(source(clock="exact"), sent(numbered(3), 100, whole))
    assert {block.start % 1 for block in blocks} == {0}
    assert 'Remove `clock = "exact"`' in decoder.clock_fault


@pytest.mark.parametrize("count", [None, lambda k: k % 100])
@pytest.mark.parametrize("stamps", ["whole seconds", "float32"])
def test_a_restored_decoder_carries_on(stamps, count):
    steady, restored = Decoder("own", own()), Decoder("own", own())
    messages, samples = sent(numbered(40), 64, STAMPS[stamps], count), 0
    for message in disturbed(messages, np.random.default_rng(0), lose=0.01, reach=0):
        restored = Decoder.restore("own", own(), restored.snapshot())
        expected = steady.feed(*message)
        assert list(map(encode, restored.feed(*message))) == list(map(encode, expected))
        samples += sum(map(len, expected))
    assert samples > 20 * RATE
    assert restored.dropped == steady.dropped
