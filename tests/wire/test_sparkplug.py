"""Sparkplug B from an encoder that is not ours gives the samples that its device meant."""

import gzip
import random
import zlib

import numpy as np
import pysparkplug as psp
import pytest
from pydantic import ValidationError
from pysparkplug import DataType
from pysparkplug._protobuf import Payload  # generated from Eclipse Tahu's sparkplug_b.proto

from rigwatch.core.wire import Decoder, Rejected, SourceSettings, encode, rig_of, subscriptions
from rigwatch.core.wire.limits import MAX_BYTES, MAX_FIELDS, MAX_SAMPLES
from rigwatch.core.wire.sparkplug.rebirth import RebirthRequester
from tests.wire.devices import START, decode, example, on_grid
from tests.wire.gateway import LOAD, RATE, TOPIC, TRAVEL, Gateway, milliseconds, source, table
from tests.wire.streams import joined

NAN = float("nan")


def lost(settings, messages, seconds):
    """The indices that a numbered record lacks. Fails on any sample that is out of place."""
    blocks, _ = decode(settings, messages)
    index, _ = joined(blocks)
    assert len(index) and (np.diff(index) > 0).all()
    for block in blocks:
        truth = START + block.channels["force"][-1] / block.rate
        assert not abs(block.time[-1] - truth) > 0.01
    return sorted(set(range(round(seconds * blocks[0].rate))) - set(index))


def columns(settings, messages):
    return {name: x[:-1].tolist() for name, x in on_grid(decode(settings, messages)[0]).items()}


def refusal(settings, messages):
    """That of the last message, which must leave the decoder as it was."""
    decoder = Decoder("own", settings)
    for message in messages[:-1]:
        decoder.feed(*message)
    before = decoder.snapshot()
    with pytest.raises(Rejected) as raised:
        decoder.feed(*messages[-1])
    assert decoder.snapshot() == before
    return f"{raised.value.reason}: {raised.value}"


def test_the_manuals_example_joins_arrays_whose_stamps_are_rounded_while_seq_wraps():
    gateway = Gateway(DataType.FLOAT_ARRAY)
    messages = gateway.births() + gateway.arrays(0, 30_000 / 2048, rate=2048)
    assert lost(example("gateway"), messages, 30_000 / 2048) == []


def test_a_nodes_own_metrics_are_read_and_its_devices_are_not():
    gateway = Gateway(device="")
    messages = gateway.births() + gateway.arrays(0, 1) + gateway.arrays(7, 8, device="other")
    assert lost(source(topic="spBv1.0/plant/NDATA/edge1"), messages + gateway.arrays(1, 2), 2) == []


@pytest.mark.parametrize("is_array", [True, False])
@pytest.mark.parametrize(
    "kind", [f"{u}INT{bits}" for u in ("", "U") for bits in (8, 16, 32, 64)] + ["FLOAT", "DOUBLE"]
)
def test_every_type_of_number(kind, is_array):
    limits = np.iinfo(kind.lower()) if "INT" in kind else None
    values = [limits.min, limits.max, 1] if limits else [-1.5, 2.0**100, float("inf")]
    gateway = Gateway(DataType[kind + "_ARRAY" * is_array])
    readings = [(0, values)] if is_array else [(k / RATE, x) for k, x in enumerate(values)]
    message = gateway.births() + gateway.data([(t, LOAD, x) for t, x in readings])
    meant = [float(x) if np.isfinite(float(x)) else NAN for x in values]
    np.testing.assert_equal(columns(source(), message)["force"], meant)


def raw(*metrics, **fields):
    """A message that names its metrics, with features that pysparkplug's own classes lack."""
    return TOPIC, Payload(timestamp=milliseconds(0), metrics=metrics, **fields).SerializeToString()


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        # Tahu's encoders extend a short integer's sign, and put a UInt32 in the long field.
        ({"datatype": DataType.INT16, "int_value": 2**32 - 7}, -7),
        ({"datatype": DataType.UINT32, "long_value": 2**32 - 7}, 2**32 - 7),
        ({"string_value": "1.25"}, 1.25),
        ({"double_value": 3, "is_null": True}, NAN),
        *(
            ({"double_value": 3, "properties": {"keys": ["Quality"], "values": [quality]}}, value)
            for code, value in ((192, 3), (0, NAN), (500, NAN))
            for quality in [{"type": DataType.INT32, "int_value": code}]
        ),
    ],
)
def test_a_single_value_in_every_form(fields, value):
    message = raw({"name": TRAVEL, "double_value": 1}, {"name": LOAD} | fields)
    np.testing.assert_equal(columns(source(), [message]), {"displacement": [1], "force": [value]})


def test_the_members_of_a_template_and_the_columns_of_a_data_set():
    cells = [[{"long_value": 5 * 10**6}, {"int_value": 65535}], [{}], [{}, {"int_value": 2}]]
    rows = {"columns": ["t", "f"], "types": [8, 2], "rows": [{"elements": x} for x in cells]}
    array = {"name": "x", "datatype": 31, "bytes_value": np.arange(3.0).tobytes()}
    members = [array, {"name": "Table", "dataset_value": rows}]
    message = raw({"name": "Rig", "template_value": {"metrics": members}})
    channels = {"displacement": {"field": "Rig/x"}, "force": {"field": "Rig/Table/f"}}
    (block,), _ = decode(source(channels, time="Rig/Table/t", time_unit="us"), [message])
    assert block.start == 5
    np.testing.assert_equal(
        dict(block.channels), {"displacement": [0, 1, 2], "force": [-1, NAN, 2]}
    )


def compressed(message, compress):
    outer = Payload(uuid="SPBV1.0_COMPRESSED", body=compress(message[1]))
    return message[0], outer.SerializeToString()


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress])
def test_compressed_payloads(compress):
    gateway = Gateway()
    messages = gateway.births() + gateway.arrays(0, 1) + gateway.arrays(0, 1, device="other")
    messages = [compressed(each, compress) for each in messages + gateway.arrays(1, 2)]
    assert lost(source(), messages, 2) == []


def test_a_rate_from_the_birth_and_a_counter_from_a_metric():
    types = {TRAVEL: DataType.DOUBLE_ARRAY, LOAD: DataType.DOUBLE_ARRAY}
    gateway = Gateway(types | {"Hz": DataType.INT32, "Index": DataType.UINT16})
    messages, rng = gateway.births(values={"Hz": RATE}), np.random.default_rng(0)
    for k in [*range(0, 400, 10), *range(410, 1000, 10)]:
        sent = k / RATE + (k > 0) * rng.uniform(0, 0.05)  # The jitter would hide the loss.
        values = list(range(k, k + 10))
        messages += gateway.data([(sent, "Index", k), (sent, TRAVEL, values), (sent, LOAD, values)])
    keys = table(rate=None, counter="Index", counts="samples")
    keys["payload"]["rate"] = "Hz"
    assert lost(SourceSettings(**keys), messages, 2) == list(range(400, 410))


def test_channels_in_messages_of_their_own_with_stamps_that_differ():
    gateway, rng = Gateway(), np.random.default_rng(0)
    messages = gateway.births()
    for k in range(0, 2000, 100):
        for name in (TRAVEL, LOAD):
            sent = k / RATE + rng.uniform(0, 0.009)
            messages += gateway.data([(sent, name, list(range(k, k + 100)))])
    assert lost(source(), messages, 4) == []


def by_exception(gateway, record, size, is_split):
    """Single values at 100 Hz, each sent only if it has changed."""
    messages = gateway.births(values={name: values[0] for name, values in record.items()})
    for first in range(0, len(record[LOAD]), size):
        changes = [
            [(k / 100, name, x[k]) for k in range(first, first + size) if x[k] != x[max(0, k - 1)]]
            for name, x in record.items()
        ]
        for readings in changes if is_split else [[x for each in changes for x in each]]:
            messages += gateway.data(readings) if readings else []
    return messages


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize("size", [1, 50])
def test_a_single_value_that_is_left_out_is_unchanged(size, is_split):
    # The load is steady from the birth, and later for longer than the wait.
    load = [k // 7 if not 200 < k < 400 else 28 for k in range(500)]
    messages = by_exception(
        Gateway(DataType.INT32), {TRAVEL: range(500), LOAD: load}, size, is_split
    )
    found = columns(source(rate=100), messages)
    assert found == {"displacement": list(range(1, 500)), "force": load[1:]}


def test_no_value_is_kept_across_a_lost_message():
    load = [k // 50 for k in range(300)]
    messages = by_exception(Gateway(DataType.INT32), {TRAVEL: range(300), LOAD: load}, 10, False)
    del messages[2 + 10]  # which had the change at sample 100
    found = columns(source(rate=100), messages)
    known = {x: f for x, f in zip(found["displacement"], found["force"], strict=True) if f >= 0}
    assert all(f == x // 50 for x, f in known.items())
    assert known.keys() >= {*range(1, 51), *range(150, 300)}


def test_two_single_values_in_each_millisecond_keep_their_order():
    gateway = Gateway(DataType.DOUBLE)
    messages = gateway.births()
    for first in range(0, 1000, 50):
        index = range(first, first + 50)
        messages += gateway.data([(k / 2000, name, k) for name in (TRAVEL, LOAD) for k in index])
    assert set(lost(source(rate=2000), messages, 0.5)) <= {999}


def test_the_temperature_holds_from_the_birth_however_long_ago():
    gateway = Gateway(
        {TRAVEL: DataType.DOUBLE_ARRAY, LOAD: DataType.DOUBLE_ARRAY, "T": DataType.FLOAT}
    )
    messages = gateway.births(-86_400, {"T": 18}) + gateway.arrays(0, 1)
    messages += gateway.data([(1, "T", 19)]) + gateway.arrays(1, 2)
    found = columns(source({"temperature": {"field": "T"}}), messages)
    assert found["temperature"] == [18] * RATE + [19] * RATE


def test_a_births_arrays_are_not_samples():
    gateway = Gateway()
    stale = dict.fromkeys((TRAVEL, LOAD), [-1] * 100)
    assert lost(source(), gateway.births(-0.2, stale) + gateway.arrays(0, 1), 1) == []


def test_a_lost_message_leaves_a_gap_even_where_the_stamps_do_not_show_it():
    gateway = Gateway()
    messages = gateway.births() + gateway.arrays(0, 2)
    gateway.next_seq()
    assert lost(source(), messages + gateway.arrays(2, 3), 3) == [1000]


def test_other_devices_and_commands_are_no_loss_and_repeats_and_reordering_cost_little():
    gateway = Gateway()
    messages = gateway.births()
    for second in range(4):
        messages += gateway.arrays(second, second + 1) + gateway.arrays(0, 1, device="other")
        messages.append(("spBv1.0/plant/NCMD/edge1", b"anything"))
    assert lost(source(), messages, 4) == []
    repeated = messages[:20] + messages[:20] + messages[20:]
    assert lost(source(), repeated, 4) == []
    assert decode(source(), repeated)[1].dropped == {"repeated": 2 * RATE}
    messages[24:26] = messages[25], messages[24]
    assert lost(source(), messages, 4) == [1100]


def test_a_restart_brings_new_aliases_and_an_earlier_connections_will_is_ignored():
    gateway = Gateway()
    record = {"displacement": np.arange(4000.0), "force": -np.arange(4000.0)}
    messages = gateway.births() + gateway.arrays(0, 2, record)
    will = gateway.death()
    messages += (
        gateway.births(4) + gateway.arrays(4, 6, record) + will + gateway.arrays(6, 8, record)
    )
    assert lost(source({"force": {"scale": -1}}), messages, 8) == list(range(1000, 2001))


@pytest.mark.parametrize("verb", ["NDEATH", "DDEATH"])
def test_a_death_passes_on_what_is_held_and_ends_the_aliases(verb):
    gateway, decoder = Gateway(), Decoder("own", source(wait=5))
    messages = gateway.births() + gateway.arrays(0, 1)
    assert [x for message in messages for x in decoder.feed(*message)] == []
    (death,) = gateway.death() if verb == "NDEATH" else gateway.device_death()
    assert sum(map(len, decoder.feed(*death))) == RATE
    assert (
        f"{verb} says that the {'edge' if verb == 'NDEATH' else 'device'}" in decoder.sender_fault
    )
    assert refusal(source(), [*messages, death, *gateway.arrays(1, 1.2)]).startswith("no_birth")
    for message in gateway.births(2):
        decoder.feed(*message)
    assert decoder.sender_fault is None


def test_data_with_names_and_types_needs_no_birth_and_other_data_does():
    assert lost(source(), Gateway().arrays(0, 1, named=True), 1) == []
    assert "`payload.rebirth = true`" in refusal(source(), Gateway().arrays(0, 0.2))
    untyped = raw({"name": LOAD, "bytes_value": bytes(8)})
    assert refusal(source(), [untyped]).startswith("no_birth")


def outage(gateway, pace):
    """Offline from 2 s to 12 s. The backlog comes first, or `pace` messages to each live one."""
    messages = gateway.births() + gateway.arrays(0, 2) + gateway.death() + gateway.births(12)
    stored = 2
    for live in np.arange(12, 20, 0.2):
        messages += gateway.arrays(live, live + 0.2) if pace else []
        until = min(12, stored + 0.2 * (pace or 100))
        messages += gateway.arrays(stored, until, historical=True)
        messages += [] if pace else gateway.arrays(live, live + 0.2)
        stored = until
    return messages


@pytest.mark.parametrize("pace", [None, 2, 10])
def test_a_backlog_goes_before_the_live_values_however_it_is_sent(pace):
    assert lost(source(), outage(Gateway(), pace), 20) == [2 * RATE, 12 * RATE]


def test_a_backlog_that_begins_after_the_wait_is_counted_and_disturbs_nothing():
    gateway = Gateway()
    messages = gateway.births(10) + gateway.arrays(10, 13) + gateway.arrays(0, 10, historical=True)
    messages += gateway.arrays(13, 15)
    assert lost(source(), messages, 15) == list(range(10 * RATE))
    assert decode(source(), messages)[1].dropped == {"late": 10 * RATE}


def test_a_restored_decoder_carries_on_and_an_edited_one_keeps_the_aliases():
    steady, restored, samples = Decoder("own", source()), Decoder("own", source()), 0
    gateway = Gateway()
    for k, message in enumerate(outage(gateway, 10)):
        if k % 3 == 0:
            restored = Decoder.restore("own", source(), restored.snapshot())
        expected = steady.feed(*message)
        assert list(map(encode, restored.feed(*message))) == list(map(encode, expected))
        samples += sum(map(len, expected))
    assert samples == 20 * RATE
    edited = Decoder.restore("own", source({"force": {"scale": 2}}), restored.snapshot())
    (block,) = edited.feed(*gateway.arrays(20, 20.2)[0]) + edited.flush()
    assert (block.channels["displacement"][0], block.channels["force"][0]) == (10_000, 20_000)


def test_a_misspelt_metric_or_device_is_named_with_what_there_is():
    gateway = Gateway()
    messages = gateway.births() + gateway.arrays(0, 0.2)
    said = refusal(source({"force": {"field": "sensors/load"}}), messages)
    assert "has no 'sensors/load'; its metrics include ['Sensors/Load'," in said
    _, decoder = decode(source(topic=f"{TOPIC}2"), messages)
    assert decoder.sender_fault.endswith(f"but data comes on {TOPIC!r}")


def array(name, size, datatype=DataType.UINT8_ARRAY, **fields):
    return {"name": name, "datatype": datatype, "bytes_value": bytes(size)} | fields


BAD = {
    "malformed: not Sparkplug B": lambda: (TOPIC, b'{"force": 1}'),
    "malformed: the compressed body is cut": lambda: compressed(
        raw(), lambda x: zlib.compress(x)[:-6]
    ),
    "too_large: it inflates": lambda: compressed((TOPIC, bytes(MAX_BYTES + 1)), zlib.compress),
    "too_many_samples: 100,001 samples": lambda: raw(array(LOAD, MAX_SAMPLES + 1)),
    "too_many_samples: 600,000 values": lambda: raw(*[array(LOAD, MAX_SAMPLES)] * 6),
    "too_many_samples: 150,001 metrics": lambda: (TOPIC, b"\x12\x00" * (MAX_FIELDS + 1)),
    "bad_value: the channels differ in length": lambda: raw(array(LOAD, 3), array(TRAVEL, 4)),
    "bad_value: Sensors/Load has 7 bytes": lambda: raw(array(LOAD, 7, DataType.FLOAT_ARRAY)),
    "bad_value: Sensors/Load has the data type 17": lambda: raw(array(LOAD, 8, DataType.BYTES)),
    "bad_value: Sensors/Load holds True": lambda: raw({"name": LOAD, "boolean_value": True}),
    "bad_value: Sensors/Load has parts": lambda: raw({"name": LOAD, "dataset_value": {}}),
    "bad_time": lambda: raw(array(LOAD, 8, timestamp=START * 10**9)),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_message_is_refused_by_its_cause(cause):
    assert refusal(source(), [BAD[cause]()]).startswith(cause)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(6))
def test_damaged_lost_and_shuffled_messages_crash_nothing(seed):
    rng, gateway = random.Random(seed), Gateway([DataType.DOUBLE_ARRAY, DataType.INT16][seed % 2])
    if seed % 2:
        messages = by_exception(gateway, {TRAVEL: range(600), LOAD: [0, 0, 1] * 200}, 5, True)
    else:
        messages = outage(gateway, 2)
    settings = source(rate=100 if seed % 2 else RATE)
    decoder, samples = Decoder("own", settings), 0
    for k, (topic, payload) in enumerate(messages):
        at = rng.randrange(min(len(payload), 40))
        damaged = payload[:at] + rng.randbytes(1) + payload[at + 1 :]
        extra = [(topic, damaged), rng.choice(messages)][: rng.choice([0, 0, 1, 2])]
        for message in [*extra, messages[k]]:
            try:
                samples += sum(map(len, decoder.feed(*message)))
            except Rejected as error:
                assert len(str(error)) < 1000
    assert (
        samples + sum(map(len, Decoder.restore("own", settings, decoder.snapshot()).flush())) > 100
    )


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"topic": "spBv1.0/plant/#"}, "spBv1.0/GROUP/DDATA/NODE/DEVICE"),
        ({"topic": "spBv1.0/plant/DBIRTH/edge1/press"}, "spBv1.0/GROUP/DDATA/NODE/DEVICE"),
        ({"topic": "spBv1.0/plant/DDATA/+/press"}, r"no \+ or #"),
        ({"where": {"id": 1}}, "`where` has no meaning"),
        ({"time_unit": "s"}, "own stamps are in ms"),
        ({"format": "json", "time": "t", "rebirth": True}, "`rebirth` has no meaning"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, says):
    with pytest.raises(ValidationError, match=says):
        source(**keys)


def test_a_wildcard_stands_for_the_devices_of_a_node():
    settings = SourceSettings(**table(topic="spBv1.0/plant/DDATA/edge1/{rig}"), max_rigs=9)
    assert subscriptions("all", settings) == ("spBv1.0/plant/+/edge1/#",)
    assert [rig_of(settings, topic) for topic, _ in Gateway().births()] == [None, "press"]


def requests(messages, rebirth=True, pace=0.2):
    """The numbers of the messages that were answered by a request."""
    requester, found = RebirthRequester({"own": source(rebirth=rebirth)}), []
    for k, message in enumerate(messages):
        for topic, payload in requester.requests([message], START + k * pace):
            command = Payload.FromString(payload)
            (metric,) = psp.NCmd.decode(payload).metrics
            assert (topic, command.HasField("seq")) == ("spBv1.0/plant/NCMD/edge1", False)
            assert (metric.name, metric.value, metric.alias) == ("Node Control/Rebirth", True, None)
            found.append(k)
    return found


def test_a_rebirth_is_asked_for_only_where_allowed_and_not_often():
    unborn = Gateway().arrays(0, 40, size=RATE)
    assert requests(unborn, pace=1) == [0, 30]
    assert requests(unborn, rebirth=False) == []
    assert requests(Gateway().arrays(0, 2, device="other")) == []


def test_a_rebirth_is_asked_for_after_a_loss_or_a_missed_birth_but_not_after_reordering():
    gateway = Gateway()
    messages = gateway.births() + gateway.arrays(0, 10)
    assert requests(messages) == []
    assert requests([*messages[:10], messages[11], messages[10], *messages[12:]]) == []
    assert requests(messages[:10] + messages[11:], pace=0.25) == [14]
    assert requests(messages[:10] + messages[11:], pace=0.001) == [42]
    assert requests(messages[:10] + gateway.death() + messages[10:]) == [11]
