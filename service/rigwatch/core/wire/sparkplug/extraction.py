"""Picks a rig's readings from the metrics of one data message."""

import math
import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from rigwatch.core.samples import Array
from rigwatch.core.wire.limits import MAX_VALUES, Rejected, at_most, checked_time
from rigwatch.core.wire.sparkplug import payload
from rigwatch.core.wire.sparkplug.merging import SparkplugMetricReading
from rigwatch.core.wire.sparkplug.payload import Metric, Payload
from rigwatch.core.wire.sparkplug.session import BirthCertificate
from rigwatch.core.wire.sparkplug.topics import SparkplugTopic


class NamedSparkplugReading(NamedTuple):
    name: str
    reading: SparkplugMetricReading
    is_historical: bool


def no_birth(topic: SparkplugTopic) -> Rejected:
    return Rejected(
        "no_birth",
        f"the aliases and types of {topic.sender} are unknown, as its latest birth was not heard: "
        "restart the node or, to let rigwatch ask it for a birth, set `payload.rebirth = true`",
    )


def readings_of(
    topic: SparkplugTopic, message: Payload, birth: BirthCertificate | None, wanted: Collection[str]
) -> list[NamedSparkplugReading]:
    """The readings of the `wanted` metrics, in the message's order. Raises `Rejected`."""
    readings, total = [], 0
    for name, metric in payload.named_metrics(message, birth.names if birth else {}):
        if not name:
            # An alias that the birth lacks shows that there has been a later one.
            raise no_birth(topic)
        datatype = metric.datatype or (birth.datatypes.get(name, 0) if birth else 0)
        if name in wanted and not datatype and payload.needs_datatype(metric):
            raise no_birth(topic)
        for path, values in _wanted_values(name, metric, datatype, wanted):
            if not metric.HasField("timestamp"):
                raise Rejected("missing_field", f"neither {path} nor its message has a timestamp")
            time = checked_time(metric.timestamp / 1000)
            if isinstance(values, np.ndarray):
                reading = SparkplugMetricReading(time, values.tobytes(), is_array=True)
            else:
                reading = SparkplugMetricReading(time, struct.pack("d", values), is_array=False)
            at_most(total := total + reading.samples, MAX_VALUES, "values")
            if reading.samples:
                readings.append(NamedSparkplugReading(path, reading, metric.is_historical))
    return readings


def single_values(
    metrics: list[tuple[str | None, Metric]], wanted: Collection[str]
) -> dict[str, float]:
    """The `wanted` single values of a birth. One that is no number is NaN."""
    values = {}
    for name, metric in metrics:
        if name and name in wanted and not payload.holds_many(metric.datatype):
            try:
                values[name] = float(payload.values_of(name, metric, metric.datatype))
            except Rejected:  # A birth must never be refused, or the old aliases would stay.
                values[name] = math.nan
    return values


def _wanted_values(
    name: str, metric: Metric, datatype: int, wanted: Collection[str]
) -> Iterator[tuple[str, Array | float]]:
    if name in wanted:
        yield name, payload.values_of(name, metric, datatype)
    elif metric.HasField("dataset_value") and not metric.is_null:
        for at, column in enumerate(metric.dataset_value.columns):
            if (path := f"{name}/{payload.text_of(column)}") in wanted:
                yield path, payload.column_of(path, metric, at)
