"""A snapshot is read strictly, against a schema that its classes cannot drift from."""

import lzma
from dataclasses import dataclass, field

import msgspec
import pytest

from rigwatch.core.errors import RigwatchError
from rigwatch.core.monitor import Monitor
from rigwatch.core.snapshot.format import SnapshotFormat, StoredFieldSchema, migration, pack_fields
from rigwatch.core.snapshot.shared import SHARED, VERSION
from rigwatch.core.tracking.persistence import PersistenceFilter
from tests.core.cases import LINEAR, times
from tests.core.watching import fed, settings_of, stream
from tests.daemon.checkpoints import STATES


@dataclass
class Reading:
    value: float = 0.0


@dataclass
class Log:
    readings: dict[str, list[tuple[int, Reading | None]]] = field(default_factory=dict)


def log_format(version=1, reading=None):
    schema = {Log: StoredFieldSchema("readings"), Reading: reading or StoredFieldSchema("value")}
    return SnapshotFormat(Log, version, schema, "the log")


def stored(version, reading):
    return pack_fields(version, {"readings": {"x": [[1, reading], [2, None]]}})


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        ({}, "missing field value in Reading"),
        ({"value": 1.0, "size": 2.0}, "unknown field size in Reading"),
        ({"value": "one"}, "Expected `float`, got `str`"),
    ],
)
def test_no_default_stands_in_for_a_stored_value_however_deep_it_lies(reading, cause):
    with pytest.raises(RigwatchError, match=f"the log is damaged: {cause}"):
        log_format().unpack(stored(1, reading))


@pytest.mark.parametrize("fields", ["size", "value size", ""])
def test_a_class_that_departs_from_its_schema_is_refused_before_anything_is_stored(fields):
    with pytest.raises(TypeError, match="Reading and its schema differ"):
        log_format(reading=StoredFieldSchema(fields))


def test_each_version_passes_through_the_migrations_after_it():
    steps = {1: migration(size=7.0), 2: migration({"size": "value"})}
    third = log_format(3, StoredFieldSchema("value", steps))
    snapshots = stored(1, {}), stored(2, {"size": 8.0}), stored(3, {"value": 9.0})
    assert [third.unpack(each).readings["x"][0][1].value for each in snapshots] == [7, 8, 9]
    with pytest.raises(RigwatchError, match="unknown field size"):
        third.unpack(stored(3, {"size": 8.0}))


def current():
    monitor = Monitor("rig", settings_of())
    fed(monitor, stream(LINEAR, 38, [times("x", 0.95)]))
    return monitor.snapshot(), ("ledger",), ("timeline", "grid")


def released():
    path = STATES / "0.1.0-checkpoints" / "correction.msgpack.xz"
    snapshot = msgspec.msgpack.decode(lzma.decompress(path.read_bytes()))[0][2]
    return snapshot, ("beliefs",), ("beliefs", "baseline", "links", 0), ("optics", "tunings", 0)


@pytest.mark.parametrize("source", [current, released])
def test_a_monitor_refuses_a_snapshot_with_any_field_lost_or_added(source):
    snapshot, *paths = source()
    assert Monitor.restore("rig", settings_of(), snapshot)[0].firing
    for path in ((), *paths):
        version, fields = msgspec.msgpack.decode(snapshot)
        record = fields
        for key in path:
            record = record[key]
        whole = dict(record)
        for lost in (*whole, None):
            record.clear()
            record |= {key: whole.get(key) for key in (*whole, "extra") if key != lost}
            if lost:
                del record["extra"]
            with pytest.raises(RigwatchError, match="damaged"):
                Monitor.restore("rig", settings_of(), pack_fields(version, fields))


@pytest.mark.parametrize("damage", [{"analysis": "other"}, {"analysis_snapshot": b""}])
def test_a_snapshot_without_its_analysis_is_refused(damage):
    version, fields = msgspec.msgpack.decode(Monitor("rig", settings_of()).snapshot())
    with pytest.raises(RigwatchError, match="damaged: the analysis"):
        Monitor.restore("rig", settings_of(), pack_fields(version, fields | damage))


@pytest.mark.parametrize("absent", [1, 7, 8])
def test_a_limit_that_was_stored_while_it_cleared_goes_on_to_clear(absent):
    finding = dict.fromkeys(["parameter", "channel", "std"]) | {
        "kind": "coefficient_drift", "since": 30.0, "message": "Low.", "severity": "critical",
        "location": "0-1", "term": "x", "baseline": 2.0, "value": 1.0,
    }  # fmt: skip
    subject = "0-1 x  fell"
    old = {"streaks": {subject: -absent}, "since": {subject: 30.0}, "held": {subject: finding}}
    limits = SnapshotFormat(PersistenceFilter, VERSION, SHARED, "it").unpack(pack_fields(1, old))
    held = []
    for _ in range(12):
        limits.update([], 4)
        held.append(len(limits.held))
    assert held == [1] * (8 - absent) + [0] * (4 + absent)
