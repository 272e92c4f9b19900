"""The short cut for interleaved binary messages, against the general mapping."""

import struct

import numpy as np
import pytest

from rigwatch.core.wire import Decoder, Rejected, SourceSettings
from rigwatch.core.wire.binary import InterleavedReader
from rigwatch.core.wire.mapping import read_records, streams_of


def source_of(fields=("values.2", "values.0"), **payload):
    layout = {"format": "binary", "header": ["u32 n", "f64 t"], "time": "t", "interleaved": 3}
    channels = dict(zip(("displacement", "force"), ({"field": x} for x in fields), strict=True))
    return SourceSettings(rate=100, payload=layout | payload, channels=channels)


@pytest.mark.parametrize(("values", "code"), [("f32", "f4"), ("f64", "f8"), ("i16", "i2")])
@pytest.mark.parametrize(("byte_order", "sign"), [("little", "<"), ("big", ">")])
@pytest.mark.parametrize("more", [{}, {"stamp": "last"}, {"counter": "n", "counts": "messages"}])
def test_it_reads_the_same_packet(values, code, byte_order, sign, more):
    (stream,) = streams_of("rig", source_of(values=values, byte_order=byte_order, **more))
    rows = np.random.default_rng(0).normal(0, 1000, (50, 3)).astype(sign + code)
    rows[7, 0] = 5 if values == "i16" else np.inf
    payload = struct.pack(f"{sign}Id", 9, 1.7e9) + rows.tobytes()
    packet = InterleavedReader.of(stream).read(payload)
    assert packet == stream.read(*read_records([stream], payload))
    expected = np.where(np.isfinite(rows[:, 0]), rows[:, 0], np.nan)
    np.testing.assert_array_equal(np.frombuffer(packet.columns["force"]), expected)


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_is_a_missing_value():
    (stream,) = streams_of("rig", source_of(values="f32"))
    payload = struct.pack("<IdI2f", 9, 1.7e9, 0x7F800001, 0, 3)
    packet = InterleavedReader.of(stream).read(payload)
    values = [np.frombuffer(packet.columns[name])[0] for name in ("force", "displacement")]
    np.testing.assert_array_equal(values, [np.nan, 3])


@pytest.mark.parametrize(
    "source",
    [source_of(("values.0", "n")), source_of(("values.0", "values.3")), source_of(where={"n": 9})],
)
def test_other_mappings_take_the_general_way(source):
    assert InterleavedReader.of(*streams_of("rig", source)) is None


@pytest.mark.parametrize(("size", "reason"), [(0, "empty"), (5, "malformed")])
def test_a_bad_message_is_refused_as_ever(size, reason):
    with pytest.raises(Rejected) as refusal:
        Decoder("rig", source_of()).feed("rigwatch/rig/samples", bytes(12 + size))
    assert refusal.value.reason == reason
