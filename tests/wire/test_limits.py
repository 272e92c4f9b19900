"""What is within a limit is read, and what is past it is refused."""

import json
import pickle

import numpy as np
import pytest

from rigwatch.core.wire import Decoder, Rejected, SourceSettings
from rigwatch.core.wire.limits import MAX_BYTES, MAX_DEPTH, MAX_HELD_SAMPLES, MAX_SAMPLES
from tests.wire.devices import START, example
from tests.wire.oversized import CASES, TOPICS, nested, own


@pytest.mark.parametrize("case", CASES)
def test_a_message_past_a_limit_is_refused_and_changes_nothing(case):
    shape, reason, make = CASES[case]
    decoder, payload = Decoder("own", example(shape)), make()
    before = decoder.snapshot()
    with pytest.raises(Rejected) as refusal:
        decoder.feed(TOPICS[shape], payload)
    assert (refusal.value.reason, decoder.snapshot()) == (reason, before)


@pytest.mark.parametrize(
    ("payload", "samples"),
    [
        pytest.param(own(MAX_SAMPLES), MAX_SAMPLES, id="samples"),
        pytest.param(own().ljust(MAX_BYTES), 1, id="bytes"),
        pytest.param(own(extra=nested(MAX_DEPTH - 1)), 1, id="nesting"),
        pytest.param(own(extra=json.dumps('\\"[{' * 99).encode()), 1, id="brackets in text"),
        pytest.param(own(rate=200_000), 1, id="highest rate"),
        pytest.param(own(rate=0.001), 1, id="lowest rate"),
    ],
)
def test_a_message_at_a_limit_is_read(payload, samples):
    (block,) = Decoder("own", example("own")).feed(TOPICS["own"], payload)
    assert len(block) == samples


def test_rubbish_is_refused_by_reason_and_the_next_block_is_used():
    decoder, reasons = Decoder("own", example("own")), []
    for payload in (b"\xff\xfe", own(5)[:30], b""):
        with pytest.raises(Rejected) as refusal:
            decoder.feed(TOPICS["own"], payload)
        reasons.append(pickle.loads(pickle.dumps(refusal.value)).reason)
    assert reasons == ["malformed", "malformed", "empty"]
    assert len(decoder.feed(TOPICS["own"], own(5))[0]) == 5


@pytest.mark.parametrize(
    "payload",
    [{"together": True}, {"clock": "noisy"}, {"counter": "n", "counts": "messages"}],
    ids=str,
)
def test_a_flood_that_is_never_complete_holds_bounded_memory(payload):
    """The clock stands still, and the second channel never comes."""
    layout = {"format": "binary", "header": ["f64 t", "f64 n"], "time": "t", "wait": 600}
    channels = {"force": {"topic": "f"}, "displacement": {"topic": "x"}}
    table = {"rate": 200_000, "payload": layout | payload, "channels": channels}
    decoder, values = Decoder("own", SourceSettings(**table)), bytes(4 * MAX_SAMPLES)
    messages = (np.array([START, k], "<f8").tobytes() + values for k in range(100))
    passed = sum(len(block) for message in messages for block in decoder.feed("f", message))
    assert passed + sum(decoder.dropped.values()) >= 100 * MAX_SAMPLES - 2 * MAX_HELD_SAMPLES
    assert len(decoder.snapshot()) < 2.2 * 8 * MAX_HELD_SAMPLES
