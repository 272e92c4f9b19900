"""A clock that jumps and comes back is followed both ways, along every path of the decoder."""

import json

import numpy as np
import pytest

from tests.wire.devices import START, decode
from tests.wire.streams import RATE, joined, numbered, own, sent, source

SAMPLES = {"counter": "seq", "counts": "samples"}
DELAYS = {"force": {"delay": 0.004}, "displacement": {"delay": 0.004}}
THERMOMETER = {"temperature": {"topic": "air"}}
# The settings, the samples in a message, and the stamps' jitter, or None for whole seconds.
PATHS = {
    "noisy": (source(clock="noisy"), 100, 0.02),
    "noisy with seq": (own(clock="noisy"), 100, 0.02),
    "short blocks": (source(clock="noisy"), 7, 0),
    "whole seconds": (source(), 100, None),
    "whole seconds with seq": (own(), 100, None),
    "counter": (source(**SAMPLES), 100, 0.02),
    "split": (source(True), 100, 0),
    "split and noisy": (source(True, clock="noisy"), 100, 0),
    "split with a counter": (source(True, **SAMPLES), 100, 0.02),
    "together": (source(True, together=True, clock="noisy"), 100, 0.02),
    "delays": (source(channels=DELAYS), 100, 0),
    "delays and noisy": (source(channels=DELAYS, clock="noisy"), 100, 0),
    "delays and a counter": (source(channels=DELAYS, **SAMPLES), 100, 0),
}
STEPS = (5, -5, 3600, -3600, 3.2e8)


def jumping(path, step, lasts):
    settings, size, jitter = PATHS[path]
    rng = np.random.default_rng(0)

    def stamp(seconds):
        time = START + seconds + step * (10 <= seconds < 10 + lasts)
        return int(time) if jitter is None else time + rng.uniform(0, jitter)

    count = (lambda k: k * size) if settings.payload.counts else int
    split = any(channel.topic for channel in settings.channels.values())
    return settings, sent(numbered(25 + lasts), size, stamp, count, split)


@pytest.mark.parametrize("lasts", [1, 20])
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("path", PATHS)
def test_the_clock_is_followed_there_and_back(path, step, lasts):
    blocks, _ = decode(*jumping(path, step, lasts))
    joined(blocks)
    for first, stop, ahead in ((19, 8 + lasts, step), (19 + lasts, 24 + lasts, 0)):
        if first < stop:
            part = [x for x in blocks if first <= x.channels["force"][0] / RATE < stop]
            index, gaps = joined(part)
            assert (len(index) >= (stop - first - 1) * RATE, gaps) == (True, 0)
            truth = START + ahead + part[-1].channels["force"][0] / RATE
            assert part[-1].start == pytest.approx(truth, abs=1.1)


@pytest.mark.parametrize(("step", "lasts"), [(0.7, 0.2), (-0.7, 1), (1.5, 0.2), (1.5, 3)])
@pytest.mark.parametrize("path", ["whole seconds", "split and noisy", "together"])
def test_a_small_jump_skews_nothing_and_joins_nothing_wrongly(path, step, lasts):
    index, _ = joined(decode(*jumping(path, step, lasts))[0])
    assert len(index) > 19 * RATE


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("keys", [{}, {"clock": "noisy"}, SAMPLES], ids=str)
def test_the_temperature_is_the_present_one_after_a_jump(keys, is_dated, step):
    stamp = lambda s: START + s + step * (10 <= s < 20)  # noqa: E731
    messages = []
    for k, message in enumerate(sent(numbered(40), 250, stamp, lambda k: 250 * k)):
        reading = {"temperature": k / 2} | ({"t0": stamp(k / 2)} if is_dated else {})
        messages += [message, ("air", json.dumps(reading).encode())]
    blocks, _ = decode(source(channels=THERMOMETER, **keys), messages)
    for first, stop in ((17, 19), (28, 40)):
        part = [x for x in blocks if first <= x.channels["force"][0] / RATE < stop]
        assert len(part) >= 3
        for block in part:
            seconds = block.channels["force"] / RATE
            assert block.channels["temperature"] == pytest.approx(seconds, abs=1.6)
