"""Samples keep their order and spacing through jitter, drift, repeats, losses and jumps."""

import json
from itertools import count, pairwise

import numpy as np
import pytest

from rigwatch.core.samples import Block
from rigwatch.core.wire import Decoder, encode
from tests.wire import devices
from tests.wire.devices import RATE, SHAPES, START, decode, disturbed, example, numbered, usable

seeds = pytest.mark.parametrize("seed", range(2))


def jittered(rng, seconds):
    return lambda: rng.uniform(0, seconds)


def sent(shape, samples, rng):
    """A numbered record from a device of this shape, whose stamps jitter if they can."""
    jitter = {"jitter": jittered(rng, 0.03)} if shape in ("nested", "packed") else {}
    return list(SHAPES[shape](numbered(samples), **jitter))


@seeds
def test_exact_blocks_pass_untouched_at_once_and_only_once_whatever_their_order(seed):
    rng = np.random.default_rng(seed)
    whole = Block(START + 0.123456, 1000.0, {"force": rng.normal(size=40_000)})
    edges = np.sort(rng.choice(40_000, 200, replace=False))
    blocks = [whole.cut(a + rng.choice([0, 0, 3]) % (b - a), b) for a, b in pairwise(edges)]
    decoder, seen = Decoder("own", example("own")), set()
    for k in disturbed(range(len(blocks)), rng, lose=0.05, repeat=0.3, reach=30):
        passed = decoder.feed("rigwatch/own/samples", encode(blocks[k], k))
        assert len(passed) == (k not in seen)
        seen.add(k)
        for block in passed:
            assert (block.start, block.rate) == (blocks[k].start, 1000.0)
            assert np.array_equal(block.channels["force"], blocks[k].channels["force"])


def test_a_block_of_one_sample_does_not_make_exact_stamps_suspect():
    whole, decoder = Block(START, RATE, numbered(600)), Decoder("own", example("own"))
    for first, stop in pairwise([0, 1, 256, 257, 600]):
        (passed,) = decoder.feed("rigwatch/own/samples", encode(whole.cut(first, stop)))
        assert len(passed) == stop - first


@seeds
@pytest.mark.parametrize("shape", SHAPES)
def test_repeats_and_reordering_change_nothing(shape, seed):
    rng, samples = np.random.default_rng(seed), 2048 if shape == "single" else 20_480
    messages = sent(shape, samples, rng)
    # Lone samples are waited for only briefly, and nothing can go before a stream's first block.
    reach = 0 if shape in ("single", "telegraf") else 4
    messages = messages[:3] + disturbed(messages[3:], rng, reach=reach)
    blocks, decoder = decode(example(shape), messages)
    index, gaps = usable(blocks)
    # No later stamp vouches for the last few lone samples.
    unplaced = decoder.dropped.pop("unplaced", 0)
    assert unplaced < (32 if shape == "single" else 1)
    assert (len(index) >= samples - unplaced, gaps) == (True, 0)
    assert decoder.dropped.keys() == {"repeated"}
    assert min(block.start for block in blocks) == pytest.approx(START, abs=0.04)


@seeds
@pytest.mark.parametrize("shape", SHAPES)
def test_a_lost_message_leaves_a_gap(shape, seed):
    rng, samples = np.random.default_rng(seed), 4096 if shape == "single" else 30_720
    messages = sent(shape, samples, rng)
    lost = rng.choice(np.arange(10, len(messages) - 10, len(messages) // 12), 5, replace=False)
    blocks, _ = decode(example(shape), [m for k, m in enumerate(messages) if k not in lost])
    index, gaps = usable(blocks)
    assert gaps == 5
    assert len(index) >= samples - 5 * 256


@seeds
@pytest.mark.parametrize(
    ("size", "jitter", "seq"),
    [(256, 0.0005, False), (256, 0.05, False), (256, 0.05, True), (20, 0.06, True)],
)
def test_our_own_payload_with_jittered_stamps_is_soon_contiguous(seed, size, jitter, seq):
    rng = np.random.default_rng(seed)
    messages = list(devices.own(numbered(300 * size), size, jittered(rng, jitter), seq))
    del messages[200]
    blocks, _ = decode(example("own"), messages[:30] + disturbed(messages[30:], rng))
    index, gaps = usable([x for x in blocks if x.channels["force"][0] >= 30 * size])
    assert (len(index), gaps) == (269 * size, 1)


def test_stamps_rounded_to_the_sample_period_still_count_as_jitter():
    rng, record = np.random.default_rng(0), numbered(25_600)
    messages = devices.own(record, jitter=lambda: rng.integers(5) / RATE, seq=False)
    index, gaps = usable(decode(example("own"), messages)[0][20:])
    assert (len(index), gaps) == (80 * 256, 0)


def test_bursts_with_exact_stamps_are_not_joined():
    pauses = count(0, 0.0777)
    messages = list(devices.own(numbered(5120), jitter=lambda: next(pauses)))
    starts = [block.start for block in decode(example("own"), messages)[0]]
    assert starts == [json.loads(payload)["t0"] for _, payload in messages]


@pytest.mark.parametrize("shape", ["nested", "packed", "own"])
@pytest.mark.parametrize("drift", [-0.01, 0.01])
def test_a_drifting_clock_is_followed_by_rare_steps_across_gaps(shape, drift):
    rng, size = np.random.default_rng(1), 1024
    ticks = count(0, drift * size / RATE / (2 if shape == "packed" else 1))
    send = devices.own if shape == "own" else SHAPES[shape]
    messages = send(numbered(250 * RATE), size, lambda: next(ticks) + rng.uniform(0, 0.02))
    blocks = decode(example(shape), messages)[0][20:]
    index, gaps = usable(blocks)
    assert gaps == 2
    assert len(index) > 235 * RATE
    for block in blocks:
        assert abs(block.start - START - block.channels["force"][0] / RATE * (1 + drift)) < 1.2


@pytest.mark.parametrize(
    ("rate", "drift", "expected_gaps"),
    # At 1000 Hz, a skipped millisecond cannot be told from a lost sample.
    [(100, 0.002, 0), (2048, 0.002, 0), (2048, -0.002, 0), (1000, -0.002, 0), (1000, 0.002, 5)],
)
def test_lone_samples_from_a_drifting_clock_keep_their_spacing(rate, drift, expected_gaps):
    decoder, blocks = Decoder("own", example("single").model_copy(update={"rate": rate})), []
    for k in range(3072):
        stamp = START * 1000 + int(k * 1000 / rate * (1 + drift))
        blocks += decoder.feed("plc/sample", b'{"ts": %d, "x": %d, "f": %d}' % (stamp, k, k))
    index, gaps = usable(blocks)
    assert (len(index) > 2900, gaps) == (True, expected_gaps)


@pytest.mark.parametrize("shape", ["iso", "nested", "packed"])
@pytest.mark.parametrize("step", [-86_400, -3, -0.125, 0.7, 86_400])
@pytest.mark.parametrize("lasts", [1, 10_000])
def test_a_wild_stamp_or_a_jump_of_the_clock_wedges_nothing(shape, step, lasts):
    streams, calls = {"iso": 3, "nested": 1, "packed": 2}[shape], count()
    jump = lambda: step * (80 <= next(calls) // streams < 80 + lasts)  # noqa: E731
    blocks, _ = decode(example(shape), SHAPES[shape](numbered(240 * 256), jitter=jump))
    usable([block for block in blocks if abs(block.start - START) < 100])
    tail = [block for block in blocks if block.channels["force"][-1] >= 160 * 256]
    index, gaps = usable(tail)
    assert (len(index) >= 80 * 256, gaps) == (True, 0)
    if abs(step) > 1:
        assert tail[-1].end == pytest.approx(START + 30 + step * (lasts > 1), abs=0.01)


@seeds
@pytest.mark.parametrize("before", [6, 30, 200])
def test_a_counter_that_restarts_leaves_a_gap_and_channels_stay_aligned(seed, before):
    rng, record = np.random.default_rng(seed), numbered((before + 60) * 256)
    first = list(devices.counted({name: x[: before * 256] for name, x in record.items()}))
    second = list(devices.counted({name: x[before * 256 :] for name, x in record.items()}))
    messages = first[:2] + disturbed(first[2:], rng) + disturbed(second, rng)
    index, gaps = usable(decode(example("counted"), messages)[0])
    assert (len(index), gaps) == ((before + 60) * 256, 1)


def test_a_wild_count_is_dropped_and_an_outage_is_a_gap_of_its_true_length():
    messages = list(devices.counted(numbered(400 * 256)))
    wild = ("daq/ch0", messages[0][1].replace(b'"idx": 0', b'"idx": 4000000000'))
    blocks, decoder = decode(
        example("counted"), [*messages[:50], wild, *messages[50:100], *messages[600:]]
    )
    index, gaps = usable(blocks)
    assert (len(index), gaps, decoder.dropped) == (150 * 256, 1, {"stray": 256})
    assert blocks[-1].end == START + 50


@pytest.mark.parametrize("equal", [2, 3, 7, 50])
def test_equal_lone_samples_within_one_stamp_are_not_taken_for_repeats(equal):
    steps = np.arange(2000.0) // equal
    blocks, _ = decode(example("single"), devices.single({"displacement": steps, "force": steps}))
    assert np.array_equal(devices.on_grid(blocks)["force"][:1950], steps[:1950])


def test_a_rate_that_is_reported_a_little_differently_is_one_rate():
    messages = [
        (topic, payload.replace(b'"sr": 2048', b'"sr": %.2f' % (2048 + k % 3 * 0.7)))
        for k, (topic, payload) in enumerate(devices.nested(numbered(20_480)))
    ]
    index, gaps = usable(decode(example("nested"), messages)[0])
    assert (len(index), gaps) == (20_480, 0)


@seeds
def test_channels_sent_together_align_exactly_through_their_own_jitter(seed):
    rng = np.random.default_rng(seed)
    messages = list(devices.iso(numbered(30_720), jitter=jittered(rng, 0.03)))
    del messages[100]
    source = example("iso", together=True, clock="noisy")
    index, gaps = usable(decode(source, disturbed(messages, rng))[0])
    assert (len(index), gaps) == (30_720 - 256, 1)


@pytest.mark.parametrize("shape", [*SHAPES, "own"])
def test_a_restored_decoder_carries_on_as_if_never_stopped(shape):
    rng, source = np.random.default_rng(5), example(shape)
    if shape == "own":
        messages = devices.own(numbered(20_480), jitter=jittered(rng, 0.02))
    else:
        messages = sent(shape, {"single": 512, "telegraf": 5120}.get(shape, 20_480), rng)
    steady, restored, passed = Decoder("own", source), Decoder("own", source), []
    for message in disturbed(messages, rng, lose=0.03):
        restored = Decoder.restore("own", source, restored.snapshot())
        expected = [encode(block) for block in steady.feed(*message)]
        assert [encode(block) for block in restored.feed(*message)] == expected
        passed += expected
    held = [encode(block) for block in steady.flush()]
    assert [encode(block) for block in restored.flush()] == held
    assert len(passed + held) >= 5
    assert restored.dropped == steady.dropped
