"""What one message may hold, and the refusal of one that cannot be used."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

import numpy as np

from rigwatch.core.errors import InputError

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 16
MAX_SAMPLES = 100_000  # of one channel
MAX_VALUES = 500_000  # of all channels, and of whatever else the message holds
MAX_RECORDS = 10_000  # lines, or JSON objects and arrays
MAX_FIELDS = 150_000  # with the tags, in line protocol; or Sparkplug metrics
MAX_HELD_SAMPLES = 2_000_000  # of one channel, at each stage that waits
MIN_RATE, MAX_RATE = 1e-5, 200_000.0  # from one row of frequencies a day
MAX_TIME = 9e9  # about the last second that InfluxDB can store

Reason = Literal[
    "empty",
    "too_large",
    "too_deep",
    "too_many_samples",
    "malformed",
    "missing_field",
    "bad_value",
    "bad_time",
    "bad_rate",
    "no_birth",
    "bad_name",
    "too_many_rigs",
    "crashed",
]

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class Rejected(InputError):
    """A message that was not used. `reason` is one of a few fixed words, fit for a metric label."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Rejected, (self.reason, str(self))


def at_most(count: int, limit: int, what: str) -> None:
    """Refuse a message that has more than `limit` of `what`."""
    if count > limit:
        raise Rejected("too_many_samples", f"{count:,} {what} in a message; the limit is {limit:,}")


def missing(what: str, record: object) -> Rejected:
    """The refusal of a record that lacks `what`, with the paths that it does have."""
    paths = list(islice(_paths(record), 20))
    return Rejected("missing_field", f"the message has no {what}; its paths are {paths!s:.300}")


def _paths(record: object, prefix: str = "") -> Iterator[str]:
    if isinstance(record, dict):
        for key, value in record.items():
            yield from _paths(value, f"{prefix}{key}.")
    elif isinstance(record, list) and record and isinstance(record[0], list | dict):
        yield from _paths(record[0], f"{prefix}*.")
    elif isinstance(record, list) and (not prefix or prefix.endswith("*.")):
        yield from (f"{prefix}{column}" for column in range(len(record)))
    elif prefix:
        yield prefix[:-1]


def check_size(payload: bytes) -> None:
    if not payload:
        raise Rejected("empty", "the message is empty")
    if len(payload) > MAX_BYTES:
        raise Rejected("too_large", f"{len(payload):,} bytes; the limit is {MAX_BYTES:,}")


def check_json(payload: bytes) -> None:
    """Refuse JSON that is nested too deeply or has too many values, before it is parsed."""
    if len(payload) > MAX_VALUES:
        at_most(payload.count(b",") + 1, MAX_VALUES, "values")
    # A message with few brackets needs no closer look. Setting bit 5 turns [ into {.
    if len(payload) < 2000:
        brackets = payload.count(b"[") + payload.count(b"{")
    else:
        brackets = int(np.count_nonzero(np.frombuffer(payload, np.uint8) | 32 == ord("{")))
    if brackets <= MAX_DEPTH:
        return
    unescaped = payload.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    opens = marks[~(quotes | np.logical_xor.accumulate(quotes))] | 32 == ord("{")
    steps = opens[: 2 * MAX_RECORDS].astype(np.int32) * 2 - 1
    if steps.cumsum().max(initial=0) > MAX_DEPTH:
        raise Rejected("too_deep", f"JSON is nested more than {MAX_DEPTH} deep")
    at_most(int(np.count_nonzero(opens)), MAX_RECORDS, "objects and arrays")


def checked_rate(rate: float) -> float:
    if not MIN_RATE <= rate <= MAX_RATE:
        limits = f"{MIN_RATE:g} to {MAX_RATE:,.0f} Hz"
        raise Rejected("bad_rate", f"a rate of {rate:g} Hz is outside {limits}")
    return rate


def checked_time(seconds: float) -> float:
    if not abs(seconds) <= MAX_TIME:
        raise Rejected("bad_time", f"{seconds:g} is no Unix time in seconds: is the unit right?")
    return seconds
