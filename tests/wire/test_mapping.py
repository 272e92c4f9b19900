"""Each payload shape gives the values and times that its device meant."""

import json
import struct
from datetime import UTC, datetime

import numpy as np
import pytest
from pydantic import ValidationError

from rigwatch.core.errors import RigwatchError
from rigwatch.core.samples import MOTIONS, DropReason
from rigwatch.core.wire import (
    Decoder,
    Rejected,
    SourceSettings,
    limits,
    matches,
    rig_of,
    subscriptions,
)
from tests.wire import devices
from tests.wire.devices import MANUAL, RATE, SHAPES, START, decode, example, on_grid

NAN = float("nan")


def source(channels=None, **payload):
    layout = {"format": "json", "topic": "t", "time": "t", "clock": "exact"} | payload
    return SourceSettings(rate=100, payload=layout, channels=channels or {"force": {}})


def read(settings, *messages):
    """The blocks from messages on the topic `t`, each bytes or something to write as JSON."""
    payloads = [x if isinstance(x, bytes) else json.dumps(x).encode() for x in messages]
    return decode(settings, [("t", payload) for payload in payloads])[0]


@pytest.mark.parametrize("shape", [*SHAPES, "fastest"])
def test_the_manuals_example_reads_its_device(shape):
    rng = np.random.default_rng(0)
    record = {name: rng.normal(size=2048) for name in (*MOTIONS, "force")}
    blocks, _ = decode(example(shape), getattr(devices, shape)(record))
    assert (blocks[0].start, blocks[0].rate) == (pytest.approx(START, abs=1e-6), RATE)
    grid = on_grid(blocks)
    assert grid.keys() == example(shape).channels.keys()
    for name, values in grid.items():
        exactness = 1e-7 if example(shape).payload.format == "binary" else 1e-15
        np.testing.assert_allclose(values[:2000], record[name][:2000], rtol=exactness)


def test_the_manual_names_every_reason():
    reasons = limits.Reason.__args__ + DropReason.__args__
    assert [name for name in reasons if f"\n| `{name}` |" not in MANUAL.text] == []


def test_our_own_payload_takes_nulls_a_slow_channel_and_unknown_keys():
    message = {"t0": 5.25, "rate": 4, "force": [1, None, 3.5], "temperature": 18.2}
    (block,) = read(SourceSettings(), message | {"tags": [{"on": True}], "forces": "many"})
    assert (block.start, block.rate, list(block.channels)) == (5.25, 4, ["force", "temperature"])
    np.testing.assert_equal(block.channels["force"], [1, NAN, 3.5])
    np.testing.assert_equal(block.channels["temperature"], [18.2] * 3)


@pytest.mark.parametrize(
    ("change", "reason", "names"),
    [
        ({"force": [1, "heavy"]}, "bad_value", "force holds 'heavy'"),
        ({"force": [True]}, "bad_value", "force holds True"),
        ({"force": [[1, 2]]}, "bad_value", "force holds"),
        ({"velocity": [1, 2]}, "bad_value", "force 1, velocity 2"),
        ({"force": []}, "empty", "no samples"),
        ({"rate": 0}, "bad_rate", "0 Hz"),
        ({"t0": START * 1000}, "bad_time", "is the unit right"),
        ({"t0": None}, "bad_time", "no Unix time"),
        ({"rate": "fast"}, "bad_rate", "rate holds 'fast'"),
        ({"t0": "noon"}, "bad_time", "t0 holds 'noon'"),
        ({"seq": "next"}, "bad_time", "seq holds 'next'"),
        ({"seq": -1}, "bad_time", "seq is -1"),
        ({"seq": 1.5}, "bad_time", "seq is 1.5"),
        ({"t0": ...}, "missing_field", "no t0"),
        ({"force": ..., "Force": [1]}, "missing_field", "'Force'"),
    ],
)
def test_a_refusal_names_its_cause(change, reason, names):
    message = {"t0": START, "rate": 4, "force": [1]} | change
    with pytest.raises(Rejected, match=names) as refusal:
        read(SourceSettings(), {key: x for key, x in message.items() if x is not ...})
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    ("stamp", "keys"),
    [
        (START + 0.25, {}),
        (f"{START}.25", {}),
        (START * 10**3 + 250, {"time_unit": "ms"}),
        (str(START * 10**6 + 250_000), {"time_unit": "us"}),
        (START * 10**9 + 250_000_000, {"time_unit": "ns"}),
        (START, {"nanoseconds": "ns"}),
        (START + 0.26, {"stamp": "last"}),
        ("2026-01-05T10:00:00.250Z", {}),
        ("2026-01-05 10:00:00.250", {}),
        ("2026-01-05T11:30:00.250000000+01:30", {}),
    ],
)
def test_time_in_every_spelling(stamp, keys):
    (block,) = read(source(**keys), {"t": stamp, "ns": 250_000_000, "force": [1, 2]})
    meant = datetime(2026, 1, 5, 10, 0, 0, 250_000, UTC).timestamp()
    assert block.start == pytest.approx(meant, abs=3e-7)


@pytest.mark.parametrize(
    ("path", "holder"),
    [("a.b", {"a": {"b": [7]}}), ("a.b", {"a.b": [7]}), ("a.1.b", {"a": [0, {"b": "7"}]})],
)
def test_paths(path, holder):
    (block,) = read(source({"force": {"field": path}}), {"t": 0} | holder)
    assert block.channels["force"].tolist() == [7]


def test_scale_then_offset_with_text_and_missing_readings():
    channels = {"force": {"scale": 2, "offset": 1}, "velocity": {}}
    payload = b'\xef\xbb\xbf{"t": 0, "force": [1, " 2e0", "", "NaN", null, 1.7e308]}\r\n'
    (block,) = read(source(channels), payload)
    np.testing.assert_equal(block.channels["force"], [3, 5, NAN, NAN, NAN, NAN])
    assert np.isnan(block.channels["velocity"]).all()


def test_a_json_array_is_a_batch_and_other_devices_are_ignored():
    settings = source(where={"id": "{rig}", "slot": 2}, clock="auto")
    rows = [{"id": "own", "slot": 2, "t": k / 100, "force": k} for k in range(20)]
    others = [rows[0] | {"id": "other"}, rows[0] | {"slot": 3}]
    batches = (rows[:10] + others, others, rows[10:])
    blocks, decoder = decode(settings, [("t", json.dumps(x).encode()) for x in batches])
    assert (on_grid(blocks)["force"][:-1].tolist(), decoder.ignored) == (list(range(20)), 1)


def test_interleaved_big_endian_integers():
    channels = {"force": {"field": "values.1", "scale": 0.5}, "velocity": {"field": "values.0"}}
    layout = {"header": "u32 t, f32 hz", "values": "i16", "interleaved": 2, "byte_order": "big"}
    settings = source(channels, format="binary", rate="hz", **layout)
    payload = struct.pack(">If4h", START, 50, 1, -2, 3, -32768)
    (block,) = read(settings, payload)
    assert (block.start, block.rate) == (START, 50)
    assert {n: x.tolist() for n, x in block.channels.items()} == {
        "force": [-1, -16384],
        "velocity": [1, 3],
    }
    with pytest.raises(Rejected, match="14 bytes are not a header of 8 and a multiple of 4"):
        read(settings, payload[:-2])


@pytest.mark.parametrize(
    ("counts", "second"), [("messages", 1), ("samples", 2), ("samples_sent", 2)]
)
def test_what_a_counter_counts(counts, second):
    settings, first = source(time=None, counter="n", counts=counts), 2 * (counts == "samples_sent")
    blocks = read(
        settings, {"n": first, "force": [1, 2]}, {"n": first + 3 * second, "force": [7, 8]}
    )
    assert [block.start for block in blocks] == pytest.approx([START, START + 0.06], abs=1e-6)


def test_line_protocol_with_escapes_comments_and_other_measurements():
    text = (
        "# from the hall\r\n"
        'my\\ rig,site=a\\,b load\\ cell=-12i,note="x=1, \\"y\\" 2",ok=t 1767607200250000000\r\n'
        "\r\n"
        "cpu,site=a\\,b idle=99 1767607200250000000\r\n"
    )
    where = {"measurement": "my rig", "site": "a,b"}
    settings = source({"force": {"field": "load cell"}}, format="line", time=None, where=where)
    (block,) = read(settings, text.encode())
    assert (block.start, block.channels["force"].tolist()) == (START + 0.25, [-12])
    with pytest.raises(Rejected, match="no time"):
        read(settings, b"my\\ rig,site=a\\,b load\\ cell=1")


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ({"payload": {"format": "json"}, "channels": {"force": {}}}, "`time` or `counter`"),
        ({"payload": {"format": "line"}, "channels": {"force": {}}}, "force needs `rate`"),
        ({"payload": {"format": "line"}, "rate": 1}, "needs the rig's `channels`"),
        ({"payload": {"format": "json", "counter": "n"}}, "`counter` and `counts`"),
        ({"payload": {"format": "binary", "header": ["u24 t"]}}, "'u24' is no number type"),
        ({"payload": {"time": "ts"}}, "`time` has no meaning"),
        ({"payload": {"topic": "hall/rig+"}}, "whole level"),
        ({"payload": {"topic": "hall"}, "max_rigs": 2}, "every topic needs {rig}"),
        ({"channels": {"force": {"field": "f"}}}, "set `payload.format`"),
        ({"channels": {"force": {"scale": 0}}}, "would erase"),
        ({"channels": {"load": {}}}, "'load' is no channel"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(table, names):
    with pytest.raises(ValidationError, match=names):
        SourceSettings(**table)


def test_a_wildcard_stands_for_many_rigs():
    presses = example("presses")
    assert subscriptions("presses", presses) == ("hall/+/samples",)
    topics = ("hall/press 7/samples", "hall//samples", "hall/a/b/samples", "yard/a/samples")
    assert [rig_of(presses, topic) for topic in topics] == ["press 7", None, None, None]
    assert Decoder("press 7", presses).topics == ("hall/press 7/samples",)
    assert rig_of(example("own"), "rigwatch/own/samples") is None


@pytest.mark.parametrize(
    ("pattern", "taken", "left"),
    [("a/#", "a", "b/a"), ("a/+", "a/", "a"), ("+/+", "/a", "a/b/c"), ("#", "a/b", "$SYS/a")],
)
def test_filters_match_as_a_brokers_do(pattern, taken, left):
    assert (matches(pattern, taken), matches(pattern, left)) == (True, False)


def test_a_snapshot_is_left_behind_when_the_mapping_changes_and_refused_when_damaged():
    decoder = Decoder("own", example("counted"))
    decoder.feed(*next(devices.counted(devices.numbered(256))))
    snapshot = decoder.snapshot()
    assert len(Decoder.restore("own", example("counted"), snapshot).flush()) == 1
    assert Decoder.restore("own", example("counted", counts="samples"), snapshot).flush() == []
    with pytest.raises(RigwatchError, match="damaged"):
        Decoder.restore("own", example("counted"), snapshot[:-5])


def test_a_dotted_filter_needs_no_quotes_and_a_refusal_lists_the_paths():
    payload = {"format": "json", "topic": "t", "time": "hdr.t", "where": {"hdr": {"dev": 7}}}
    decoder = Decoder("a", SourceSettings(rate=1, payload=payload, channels={"force": {}}))
    assert decoder.feed("t", b'{"hdr": {"dev": 8, "t": 1}}') == []
    with pytest.raises(Rejected, match=r"no force; its paths are .'hdr.dev', 'hdr.t', 'ch.f'.$"):
        decoder.feed("t", b'{"hdr": {"dev": 7, "t": 1}, "ch": {"f": [1]}}')


def test_a_number_in_place_of_the_path_to_the_rate_is_pointed_to_the_rigs_table():
    with pytest.raises(ValueError, match="goes in the rig's table"):
        SourceSettings(payload={"format": "json", "time": "t", "rate": 500})
