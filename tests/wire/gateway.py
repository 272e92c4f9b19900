"""A simulated Sparkplug B edge node. pysparkplug encodes its payloads."""

import numpy as np
import pysparkplug as psp
from pysparkplug import DataType

from rigwatch.core.wire import SourceSettings
from tests.wire.devices import START

RATE = 500
TOPIC = "spBv1.0/plant/DDATA/edge1/press"
FIELDS = {"displacement": "Sensors/Travel", "force": "Sensors/Load"}
TRAVEL, LOAD = FIELDS.values()


def table(channels=None, rate=RATE, **payload):
    tables = {name: {"field": field} for name, field in FIELDS.items()}
    for name, keys in (channels or {}).items():
        tables[name] = tables.get(name, {}) | keys
    layout = {"format": "sparkplug", "topic": TOPIC, "wait": 1} | payload
    return {"rate": rate, "payload": layout, "channels": tables}


def source(channels=None, rate=RATE, **payload):
    return SourceSettings.model_validate(table(channels, rate, **payload))


def milliseconds(seconds):
    return START * 1000 + int(seconds * 1000 + 1e-6)


class Gateway:
    """Each method returns messages, as (topic, payload). `types` declares the device's metrics.

    As the specification asks, data has aliases, and neither names nor types.
    """

    def __init__(self, types=DataType.DOUBLE_ARRAY, device="press", node="edge1"):
        self.types = types if isinstance(types, dict) else dict.fromkeys(FIELDS.values(), types)
        self.device, self.node, self.seq, self.session = device, node, 0, 0
        self.aliases = {name: alias for alias, name in enumerate(self.types)}

    def topic(self, kind, device=None):
        device = self.device if device is None else device
        return f"spBv1.0/plant/{'D' if device else 'N'}{kind}/{self.node}/{device}".rstrip("/")

    def next_seq(self):
        seq, self.seq = self.seq, (self.seq + 1) % 256
        return seq

    def births(self, seconds=0, values=None):
        stamp, self.seq = milliseconds(seconds), 0
        node = (
            psp.Metric(stamp, "bdSeq", DataType.INT64, value=self.session),
            psp.Metric(stamp, "Node Control/Rebirth", DataType.BOOLEAN, value=False),
        )
        if not self.device:
            birth = psp.NBirth(stamp, self.next_seq(), node + self._declared(stamp, values))
            return [(self.topic("BIRTH"), birth.encode())]
        birth = psp.NBirth(stamp, self.next_seq(), node)
        return [(self.topic("BIRTH", ""), birth.encode()), *self.device_birth(seconds, values)]

    def device_birth(self, seconds=0, values=None, device=None):
        stamp = milliseconds(seconds)
        birth = psp.DBirth(stamp, self.next_seq(), self._declared(stamp, values))
        return [(self.topic("BIRTH", device), birth.encode())]

    def _declared(self, stamp, values):
        return tuple(
            psp.Metric(stamp, name, kind, value=(values or {}).get(name), alias=self.aliases[name])
            for name, kind in self.types.items()
        )

    def death(self):
        """The will of this connection. The next has another number, and the aliases reversed."""
        will = psp.NDeath(None, psp.Metric(None, "bdSeq", DataType.INT64, value=self.session))
        self.session += 1
        self.aliases = dict(zip(self.aliases, reversed(self.aliases.values()), strict=True))
        return [(self.topic("DEATH", ""), will.encode())]

    def device_death(self):
        return [(self.topic("DEATH"), psp.DDeath(milliseconds(0), self.next_seq()).encode())]

    def data(self, readings, historical=False, named=False, device=None):
        """One message of `readings`, each (seconds, name, value)."""
        metrics = tuple(
            psp.Metric(
                milliseconds(seconds),
                name if named else None,
                self.types[name],
                value=value,
                alias=None if named else self.aliases[name],
                is_historical=historical,
            )
            for seconds, name, value in readings
        )
        message = psp.DData(milliseconds(readings[-1][0]), self.next_seq(), metrics)
        return [(self.topic("DATA", device), message.encode(include_dtypes=named))]

    def arrays(self, first, stop, record=None, size=100, rate=RATE, **keys):
        """The seconds from `first` to `stop` of a record. By default, each value is its index."""
        messages = []
        for k in range(round(first * rate), round(stop * rate), size):
            index = np.arange(k, k + size)
            readings = [
                (k / rate, field, (record[name][index] if record else index).tolist())
                for name, field in FIELDS.items()
            ]
            messages += self.data(readings, **keys)
        return messages
