"""A short cut from a binary message to its packet, for a stream whose paths are all plain."""

import re
from typing import Self

from rigwatch.core.wire.formats import binary_values
from rigwatch.core.wire.limits import MAX_SAMPLES, checked_rate
from rigwatch.core.wire.mapping import PayloadFieldMapping
from rigwatch.core.wire.packets import Packet

_COLUMN = re.compile(r"values\.([0-9]+)")


class InterleavedReader:
    """Reads what `PayloadFieldMapping.read` would, without following a path to each channel."""

    def __init__(self, stream: PayloadFieldMapping, columns: dict[str, int], rate: float) -> None:
        self._stream, self._columns, self._rate = stream, columns, rate

    @classmethod
    def of(cls, stream: PayloadFieldMapping) -> Self | None:
        """None unless the rate is configured, and each channel is a column of its own."""
        layout, paths = stream.layout, stream.fields.items()
        columns = {name: int(at[1]) for name, path in paths if (at := _COLUMN.fullmatch(path))}
        is_interleaved = layout.format == "binary" and layout.interleaved > 1 and not stream.where
        has_columns = len(set(columns.values()) & set(range(layout.interleaved))) == len(paths)
        if is_interleaved and has_columns and stream.rate and not (layout.rate or layout.interval):
            return cls(stream, columns, stream.rate)
        return None

    def read(self, payload: bytes) -> Packet | None:
        """None for a message that is too short or too long. Raises `Rejected`."""
        layout = self._stream.layout
        header, sent = binary_values(payload, layout)
        step, columns = layout.interleaved, {}
        if not 0 < (samples := len(sent) // step) <= MAX_SAMPLES:
            return None
        for name, at in self._columns.items():
            columns[name] = sent[at::step].astype(float).tobytes()
        return self._stream.timed(Packet(columns, samples, checked_rate(self._rate)), header)
