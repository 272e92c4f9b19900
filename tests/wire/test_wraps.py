"""A counter that wraps leaves no gap, one that restarts does, and neither joins samples wrongly."""

import numpy as np
import pytest

from rigwatch.core.wire import Decoder
from tests.wire.devices import START, decode, disturbed, usable
from tests.wire.streams import RATE, accounted, joined, numbered, own, sent, source

SIZE = 5  # 100 messages a second
shapes = pytest.mark.parametrize("time", [None, "t0"])
splits = pytest.mark.parametrize("split", [False, True])


def counted(messages, count, *, split=False, time=None, counts="messages", size=SIZE):
    settings = source(split, counter="seq", counts=counts, time=time)
    return settings, sent(numbered(messages * size / RATE), size, count=count, split=split)


@shapes
@splits
@pytest.mark.parametrize("bits", [8, 16, 32])
@pytest.mark.parametrize("counts", ["messages", "samples", "samples_sent"])
def test_a_wrap_at_a_whole_width_is_no_gap_even_out_of_order(counts, bits, split, time):
    step, first = 1 if counts == "messages" else SIZE, 2**bits - 100
    count = lambda k: (first + step * k) % 2**bits  # noqa: E731
    settings, messages = counted(600, count, split=split, time=time, counts=counts)
    messages = messages[:4] + disturbed(messages[4:], np.random.default_rng(bits))
    blocks, decoder = decode(settings, messages)
    index, gaps = usable(blocks)
    assert (len(index), gaps, list(decoder.dropped)) == (600 * SIZE, 0, ["repeated"])


@shapes
@splits
@pytest.mark.parametrize(
    ("lowest", "modulus", "step", "doubted"),
    [(0, 100, 1, 1), (0, 16, 1, 1), (0, 10, 1, 1), (1, 255, 1, 2), (1, 100, 1, 1), (0, 999, 5, 1)],
)
def test_any_other_modulus_is_believed_once_it_recurs(lowest, modulus, step, doubted, split, time):
    count = lambda k: lowest + (modulus // 16 * 6 + k) * step % modulus  # noqa: E731
    counts = "messages" if step == 1 else "samples"
    blocks, _ = decode(*counted(1200, count, split=split, time=time, counts=counts))
    index, gaps = joined(blocks)
    assert gaps <= doubted + bool(time)
    assert np.array_equal(index[-600 * SIZE :], np.arange(600 * SIZE, 1200 * SIZE))


def test_a_sample_counter_that_wraps_every_few_messages():
    settings, messages = counted(30, lambda k: k * 100 % 256, counts="samples", size=100)
    index, gaps = usable(decode(settings, messages)[0])
    assert (len(index), gaps) == (3000, 0)


@pytest.mark.parametrize("seed", [*range(16), 93, 129, 141, 1369])
def test_losses_repeats_and_reordering_around_wraps_join_nothing_wrongly(seed):
    rng = np.random.default_rng(seed)
    lowest, modulus = [(0, 256), (0, 100), (1, 255), (0, 2**16)][seed % 4]
    first, split = modulus - int(rng.integers(20, 90)), bool(rng.integers(2))
    count = lambda k: lowest + (first + k) % modulus  # noqa: E731
    settings, messages = counted(1000, count, split=split, time=rng.choice([None, "t0"]))
    index, _ = usable(decode(settings, disturbed(messages, rng, lose=0.02))[0])
    assert len(index) > 0.8 * 1000 * SIZE


@shapes
@splits
@pytest.mark.parametrize("size", [SIZE, 100])
@pytest.mark.parametrize("before", [20, 100, 137, 200, 250, 256 + 20, 256 + 100, 256 + 200])
def test_a_restart_is_a_gap_before_and_after_a_wrap(before, size, split, time):
    count = lambda k: (k if k < before else k - before - 2) % 256  # noqa: E731
    settings, messages = counted(before + 300, count, split=split, time=time, size=size)
    del messages[before * (1 + split) : (before + 2) * (1 + split)]
    if time and not split:
        settings = source(counter="seq", counts="messages", clock="noisy")
    index, gaps = joined(decode(settings, messages)[0])
    assert len(index) > (before + 290) * size
    assert 1 <= gaps <= 2


@pytest.mark.parametrize("lost", [50, 128, 200, 240, 256 + 30, 3 * 256 + 140])
@pytest.mark.parametrize("channels", [{"force"}, {"force", "displacement"}], ids=len)
def test_an_outage_of_any_part_of_a_cycle_leaves_channels_aligned(channels, lost):
    settings, messages = counted(700 + lost, lambda k: k % 256, split=True)
    kept = [
        x for k, x in enumerate(messages) if x[0] not in channels or not 0 <= k // 2 - 300 < lost
    ]
    index, gaps = joined(decode(settings, kept)[0])
    assert (len(index), gaps) == (700 * SIZE, 1)


def test_a_channel_that_loses_exactly_a_cycle_is_withheld_and_then_rejoins():
    settings, messages = counted(1200, lambda k: k % 256, split=True)
    kept = [x for k, x in enumerate(messages) if x[0] != "force" or not 300 <= k // 2 < 556]
    blocks, decoder = decode(settings, kept)
    index, gaps = usable(blocks)
    assert (index[-1], gaps) == (1200 * SIZE - 1, 1)
    assert decoder.dropped == {"unaligned": 256 * SIZE}


def test_a_channel_that_is_held_up_for_most_of_a_cycle_is_not_put_a_cycle_ahead():
    settings, messages = counted(1000, lambda k: k % 256, split=True)
    messages[600:1000] = sorted(messages[600:1000], key=lambda message: message[0])
    index, _ = usable(decode(settings, messages)[0])
    assert len(index) > 900 * SIZE


@pytest.mark.parametrize(("lost", "at"), [(256, 300), (512, 300), (1024, 256), (255, 300)])
def test_whole_cycles_that_are_lost_show_in_the_time_of_arrival(lost, at):
    settings, messages = counted(600 + lost, lambda k: k % 256)
    decoder, blocks = Decoder("own", settings), []
    for k, message in enumerate(messages):
        if not at <= k < at + lost:
            blocks += decoder.feed(*message, START + k * SIZE / RATE)
    index, gaps = joined(blocks)
    assert (len(index), gaps) == (600 * SIZE, 1)


@pytest.mark.parametrize("modulus", [256, 2**16])
def test_our_own_seq_may_wrap(modulus):
    rng = np.random.default_rng(0)
    stamp = lambda s: START + s + rng.uniform(0, 0.03)  # noqa: E731
    messages = sent(numbered(12), SIZE, stamp, lambda k: (k - 200) % modulus)
    index, gaps = usable(decode(own(clock="noisy"), disturbed(messages, rng))[0])
    assert (len(index), gaps) == (12 * RATE, 0)


@pytest.mark.parametrize("top", [2**61, 2**63, 2**64 - 1])
def test_huge_counts_that_keep_falling_still_fit_a_snapshot(top):
    settings, messages = counted(90, lambda k: (0, top // 2, top)[k % 3])
    blocks, decoder = decode(settings, messages)
    restored = Decoder.restore("own", settings, decoder.snapshot())
    assert accounted(blocks, restored) == 90 * SIZE
