"""Seeded properties of the decoders."""

import json
import struct
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from influxdb_client import Point

from rigwatch.core.samples import Block
from rigwatch.core.wire import Decoder, Rejected, SourceSettings, encode
from rigwatch.core.wire.limits import MAX_DEPTH, check_json
from rigwatch.core.wire.settings import NUMBER_TYPES
from tests.wire import devices
from tests.wire.devices import START, example, numbered
from tests.wire.mischief import torment
from tests.wire.oversized import TOPICS

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
finite = st.floats(allow_nan=False, allow_infinity=False)
names = st.text('abc ,="é', min_size=1, max_size=6)


def only_block(table, payload):
    (block,) = Decoder("own", SourceSettings(**table)).feed("rigwatch/own/samples", payload)
    return block


@seeded
@given(st.floats(-9e9, 9e9), st.floats(0.001, 2e5), st.lists(finite | st.just(np.nan), min_size=1))
def test_our_own_payload_keeps_every_digit(start, rate, values):
    block = only_block({}, encode(Block(start, rate, {"force": np.array(values)})))
    assert (block.start, block.rate) == (start, rate)
    np.testing.assert_equal(block.channels["force"], values)


@seeded
@given(st.sampled_from(list(NUMBER_TYPES)), st.sampled_from("<>"), st.binary(min_size=8))
def test_binary_values_are_those_that_struct_reads(kind, order, data):
    data = data[: len(data) // 8 * 8]
    layout = {"format": "binary", "header": ["u8 t"], "time": "t", "clock": "exact"}
    layout |= {"values": kind, "byte_order": "little" if order == "<" else "big"}
    block = only_block({"rate": 1, "payload": layout, "channels": {"force": {}}}, b"\0" + data)
    meant = np.array([x for (x,) in struct.iter_unpack(order + NUMBER_TYPES[kind], data)], float)
    np.testing.assert_equal(block.channels["force"], np.where(np.isinf(meant), np.nan, meant))


@seeded
@given(names, names, names, finite | st.integers(-(2**63), 2**63 - 1), st.text('a ,="\\'))
def test_line_protocol_reads_what_influxdbs_client_writes(measurement, tag, field, value, note):
    point = Point(measurement).tag("id", tag).field(field, value).field("note", note)
    where = {"measurement": measurement, "id": tag, "note": note}
    layout = {"format": "line", "clock": "exact", "where": where}
    table = {"rate": 1, "payload": layout, "channels": {"force": {"field": field}}}
    block = only_block(table, point.time(START * 10**9).to_line_protocol().encode())
    assert (block.start, block.channels["force"].tolist()) == (START, [float(value)])


@seeded
@given(st.lists(st.tuples(st.booleans(), st.text('[]{}"\\,')), min_size=12, max_size=20))
def test_depth_is_counted_through_any_text(levels):
    value = 0
    for is_array, text in levels:
        value = [text, value] if is_array else {text: value}
    if len(levels) <= MAX_DEPTH:
        check_json(json.dumps(value).encode())
    else:
        with pytest.raises(Rejected, match="nested"):
            check_json(json.dumps(value).encode())


@seeded
@given(st.sampled_from(list(TOPICS)), st.binary(max_size=27))
def test_arbitrary_bytes_give_no_samples_and_leave_the_decoder_working(shape, payload):
    decoder = Decoder("own", example(shape))
    try:
        assert decoder.feed(TOPICS[shape], payload) == []
    except Rejected as refusal:
        assert refusal.reason in ("empty", "malformed", "missing_field", "too_deep")
    sound = getattr(devices, shape)(numbered(2), *([] if shape == "single" else [2]))
    blocks = [x for message in sound for x in decoder.feed(*message)]
    assert sum(map(len, blocks + decoder.flush())) == 2


@pytest.mark.filterwarnings("error")
def test_misbehaving_devices_give_sound_blocks_and_the_same_ones_after_a_restart():
    outcomes = Counter(outcome for seed in range(20) for outcome in torment(seed))
    assert outcomes["used"] + outcomes["held"] > outcomes.total() / 2
    assert outcomes["used"] > outcomes.total() / 10
    assert outcomes.keys() >= {"malformed", "bad_value", "bad_time", "bad_rate", "too_deep"}
