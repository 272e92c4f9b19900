"""Messages past each limit, in the forms that cost a decoder the most to refuse."""

from rigwatch.core.wire.limits import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_FIELDS,
    MAX_RECORDS,
    MAX_SAMPLES,
    MAX_VALUES,
)
from tests.wire.devices import START

TOPICS = {
    "own": "rigwatch/own/samples",
    "nested": "nodes/traces",
    "single": "plc/sample",
    "packed": "logger/1/data",
    "telegraf": "telegraf/out",
}
LINE = b"rig,id=a x=1,f=2 1767607200000000000\n"


def own(samples=1, rate=1000, t0=START, extra=b"0"):
    values = b",".join([b"1"] * samples)
    return b'{"t0":%a,"rate":%a,"force":[%s],"extra":%s}' % (t0, rate, values, extra)


def nested(depth):
    return b"[" * depth + b"]" * depth


def _array(item, count):
    return b"[%s]" % b",".join([item] * count)


def _spread(samples, channels):
    """A short message that would grow, as each lone number is repeated to the array's length."""
    lone = b"".join(b',"displacement_%d":1' % k for k in range(1, channels))
    return own(samples, extra=b"0" + lone)


def _traces(samples):
    return b'{"device_id":"n1","sr":1,"device_t":0,"traces":{"x":%s}}' % _array(b'"1.5"', samples)


def _keys(count):
    return b"{%s}" % b",".join(b'"%x":0' % k for k in range(count))


def _fields(count):
    return b"rig,id=a %s 1" % b",".join(b"%X=1" % k for k in range(count))


# For each: the manual's example that receives it, the reason, and what makes the message.
CASES = {
    "bytes": ("own", "too_large", lambda: bytes(MAX_BYTES + 1)),
    "bytes, far past": ("packed", "too_large", lambda: bytes(16 * MAX_BYTES)),
    "nesting": ("own", "too_deep", lambda: own(extra=nested(MAX_DEPTH))),
    "nesting, far past": ("nested", "too_deep", lambda: nested(MAX_BYTES // 2)),
    "nested objects": ("single", "too_deep", lambda: b'{"a":' * (MAX_BYTES // 5)),
    "samples": ("own", "too_many_samples", lambda: own(MAX_SAMPLES + 1)),
    "samples as text": ("nested", "too_many_samples", lambda: _traces(MAX_VALUES - 9)),
    "binary samples": ("packed", "too_many_samples", lambda: bytes(28 + 4 * (MAX_SAMPLES + 1))),
    "binary values": ("packed", "too_many_samples", lambda: bytes(MAX_BYTES)),
    "values": ("own", "too_many_samples", lambda: own(extra=_array(b"1", MAX_BYTES // 3))),
    "repeated values": ("own", "too_many_samples", lambda: _spread(MAX_SAMPLES, 99)),
    "objects": ("single", "too_many_samples", lambda: _array(b"{}", MAX_VALUES - 1)),
    "keys": ("own", "missing_field", lambda: _keys(MAX_BYTES // 11)),
    "lines": ("telegraf", "too_many_samples", lambda: LINE * (MAX_RECORDS + 1)),
    "bad last line": (
        "telegraf",
        "bad_time",
        lambda: LINE * (MAX_RECORDS - 1) + LINE[:17] + b"9" * 19,
    ),
    "fields": ("telegraf", "too_many_samples", lambda: _fields(MAX_FIELDS)),
    "many fields": ("telegraf", "missing_field", lambda: _fields(MAX_FIELDS - 1)),
    "escapes": ("telegraf", "malformed", lambda: b'rig x="' + b'\\"' * (MAX_BYTES // 2 - 9)),
    "digits": ("own", "malformed", lambda: own(extra=b"9" * (MAX_BYTES - 99))),
    "bare words": ("own", "bad_rate", lambda: own(rate=0, extra=_array(b"nan", MAX_VALUES - 9))),
    "strings after a bare word": ("own", "malformed", lambda: b"[nan" + b'"' * (MAX_BYTES - 9)),
    "bare words, far past": ("own", "malformed", lambda: b"[" + b"nan" * (MAX_BYTES // 3 - 9)),
    "rate": ("own", "bad_rate", lambda: own(MAX_SAMPLES, rate=200_001)),
    "time": ("own", "bad_time", lambda: own(MAX_SAMPLES, t0=START * 1000)),
}
