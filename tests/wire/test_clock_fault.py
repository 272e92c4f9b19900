"""The decoder names a wrong unit or a stopped clock, and blames no healthy one."""

import json
from itertools import permutations

import numpy as np
import pytest

from rigwatch.core.wire import Decoder
from tests.wire.devices import START, disturbed
from tests.wire.streams import accounted, float32, numbered, own, sent, source

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def faults(settings, messages, arrival=0.0):
    """The fault after each message, which come `arrival` seconds apart."""
    decoder, found, blocks = Decoder("own", settings), [], []
    for k, message in enumerate(messages):
        blocks += decoder.feed(*message, START + k * arrival)
        found.append(decoder.clock_fault)
    assert Decoder.restore("own", settings, decoder.snapshot()).clock_fault == found[-1]
    arrived = sum(len(json.loads(payload)["force"]) for _, payload in messages)
    assert accounted(blocks + decoder.flush(), decoder) >= arrived
    return found


@pytest.mark.parametrize("size", [1, 5, 250, 500])
@pytest.mark.parametrize(("true", "configured"), list(permutations(UNITS, 2)))
def test_a_wrong_unit_is_named_within_four_seconds(true, configured, size):
    messages = sent(numbered(4), size, lambda s: (2 + s) * UNITS[true])
    fault = faults(source(time_unit=configured), messages)[-1]
    assert "is the unit right?" in fault
    assert f'time_unit = "{true}"' in fault


@pytest.mark.parametrize("settings", [source(), own(), source(counter="seq", counts="messages")])
def test_uptime_in_milliseconds_is_named_through_jitter_losses_and_repeats(settings):
    rng = np.random.default_rng(0)
    messages = sent(numbered(20), 100, lambda s: round(5e4 + 1e3 * s + rng.uniform(0, 30)), int)
    found = faults(settings, disturbed(messages, rng, lose=0.05, reach=0), 0.2)
    assert all('time_unit = "ms"' in fault for fault in found[10:])


@pytest.mark.parametrize("size", [1, 5, 250, 500])
@pytest.mark.parametrize("settings", [source(), own(), source(clock="noisy")])
@pytest.mark.parametrize(("first", "stop"), [(START, 0), (0, 0), (START, 3), (START + 0.123, 3)])
def test_a_stopped_clock_is_named_until_it_runs_again(settings, size, first, stop):
    messages = sent(numbered(12), size, lambda s: first + (stop if stop < s < stop + 4 else s))
    found = faults(settings, messages)
    assert "clock has stopped" in found[(stop + 4) * 500 // size - 1]
    assert found[-1] is None


HEALTHY = {
    "exact": lambda s: START + s,
    "uptime": lambda s: 50 + s,
    "whole seconds": lambda s: int(START + s),
    "float32": lambda s: float32(START + s),
    "bursts": lambda s: START + s + s // 2 * 1998,
    "a message every few minutes": lambda s: START + 900 * s,
    "a jump ahead": lambda s: START + s + 1000 * (s > 0.5),
    "a jump back": lambda s: START + s - 1e9 * (s > 10),
}


@pytest.mark.parametrize("size", [5, 250])
@pytest.mark.parametrize("settings", [source(), own()])
@pytest.mark.parametrize("clock", HEALTHY)
def test_a_healthy_backlog_has_no_fault(clock, settings, size):
    assert set(faults(settings, sent(numbered(20), size, HEALTHY[clock]))) == {None}


def test_a_logger_that_sleeps_a_thousand_times_as_long_as_it_records_has_no_fault():
    messages = sent(numbered(10), 500, lambda s: START + 1000 * s)
    assert set(faults(source(), messages, arrival=1000)) == {None}


@pytest.mark.parametrize("settings", [source(), own()])
def test_a_retained_message_that_comes_again_is_no_stopped_clock(settings):
    assert set(faults(settings, sent(numbered(1), 500) * 10)) == {None}
