"""A stream's repeated messages are dropped before they can pass for a fault of its clock."""

import json
from dataclasses import replace

import numpy as np
import pytest

from rigwatch.config import RigConfig
from rigwatch.core.samples import Block
from rigwatch.core.wire import Decoder, SourceSettings
from rigwatch.daemon.pipeline import Pipeline
from rigwatch.io.state.records import JournalEntry
from rigwatch_sim import Change
from tests.daemon.harness import binary, binary_rig, blocks_of, payloads, replayed
from tests.wire.devices import START
from tests.wire.streams import joined, numbered, sent, source

CHANNELS = "displacement", "velocity", "force"


@pytest.mark.parametrize(
    ("size", "order"),
    [
        (2500, [0, *range(12)]),
        # None of the repeats begins a hop, so the monitor would take them for a clock set back.
        (50, [*range(400), *range(151, 400, 2), *range(400, 600)]),
    ],
)
def test_repeats_give_no_samples_and_no_fault(size, order):
    messages, decoder, blocks = sent(numbered(60), size), Decoder("rig", source()), []
    for number in order:
        blocks += decoder.feed(*messages[number], START)
        assert decoder.clock_fault is None
    indices, gaps = joined(blocks)
    assert indices.tolist() == list(range(len(messages) * size)) and not gaps


def test_scattered_repeats_of_small_messages_in_our_own_payload_change_no_event():
    blocks = blocks_of(44, [Change("x", 0.95, at=34)], size=0.125)
    messages, pipeline = payloads(blocks), Pipeline("rig", RigConfig(baseline=16))
    order = [*range(240), *range(21, 160, 2), *range(240, len(messages))]
    entries = (JournalEntry("message", START, "rigwatch/rig/samples", messages[n]) for n in order)
    events = [event.to_json() for entry in entries for event in pipeline.apply(entry)]
    assert json.loads(json.dumps(events)) == replayed("rig", {"baseline": 16}, blocks)
    assert [each.kind for each in pipeline.monitor.firing] == ["coefficient_drift"]


def test_long_messages_that_differ_only_in_their_stamps_are_no_repeats():
    rig = binary_rig(still := Block(START, 2048.0, dict.fromkeys(CHANNELS, np.zeros(2048))))
    decoder, blocks = Decoder("rig", SourceSettings(**rig)), []
    for second in (0, 1, 2, 1, 3):
        blocks += decoder.feed("rigwatch/rig/samples", binary(replace(still, start=START + second)))
    assert [each.start - START for each in blocks] == [0, 1, 2, 3]
    assert decoder.dropped == {"repeated": 2048}
