"""Messages to records: nested plain values, which paths then address.

A new encoding is a function here, and its entry in `FORMATS`.
"""

import codecs
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from rigwatch.core.wire.limits import (
    MAX_FIELDS,
    MAX_RECORDS,
    MAX_VALUES,
    Rejected,
    at_most,
    check_json,
)
from rigwatch.core.wire.values import NOT_FINITE

# The types of a binary layout, with their codes in `struct` and NumPy.
NUMBER_TYPES = {
    **{"u8": "B", "u16": "H", "u32": "I", "u64": "Q"},
    **{"i8": "b", "i16": "h", "i32": "i", "i64": "q"},
    **{"f32": "f", "f64": "d"},
}

# Every repeat is possessive, so no line can make these backtrack.
_NAME = r"(?:[^\\,= ]++|\\.)++"
_VALUE = r'"(?:[^"\\]++|\\.)*+"|[^", ]++'
_LINE = re.compile(
    rf"((?:[^\\, ]++|\\.)++)((?:,{_NAME}={_NAME})*+) ++"
    rf"({_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+)(?: ++(-?[0-9]{{1,19}}))?"
)
_TAG = re.compile(rf",({_NAME})=({_NAME})")
_FIELD = re.compile(rf"({_NAME})=({_VALUE}),?")
_ESCAPE = re.compile(r"\\([,= ])")
_ESCAPE_IN_TEXT = re.compile(r'\\(["\\])')
_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+"?)', re.DOTALL)
_NOT_FINITE = re.compile(NOT_FINITE.pattern.encode(), re.IGNORECASE)
_ERROR_AT = re.compile(r"\(byte (\d+)\)")


class BinaryLayout(Protocol):
    """The keys of a payload's table that say how its bytes are laid out."""

    header: tuple[str, ...]
    values: str
    interleaved: int
    byte_order: Literal["little", "big"]


@dataclass(frozen=True)
class PayloadFormat:
    """An encoding of messages. `read` gives a message's records, if it needs no earlier ones.

    `keys` are the settings that only this format has. `field`, `time` and `time_unit` are its
    defaults for the path to a channel's readings, the path to the stamp, and the stamp's unit.
    """

    read: Callable[[bytes, BinaryLayout], list[Any]] | None
    keys: tuple[str, ...] = ()
    field: str | None = None
    time: str | None = None
    time_unit: str = "s"


def load_json(payload: bytes) -> Any:
    """JSON within the limits, with None for words such as `nan`. Raises `Rejected`."""
    check_json(payload)
    text = payload.removeprefix(codecs.BOM_UTF8)
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError as error:
            at = _ERROR_AT.search(str(error))
            # The slow replacement is tried only if the error lies at a word such as `nan`.
            if not (at and _NOT_FINITE.search(text, max(0, int(at[1]) - 8), int(at[1]) + 8)):
                raise
            return msgspec.json.decode(_with_nulls(text))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Rejected("malformed", f"{error!s:.200}") from None


def _with_nulls(text: bytes) -> str:
    """JSON with `null` for each bare word that stands for a number that is not finite."""
    # No message within the limits has more strings, or more such words, than these counts.
    parts = _STRING.split(text.decode(), 2 * (MAX_VALUES + MAX_RECORDS))
    # As text, since joining bytes takes 80 bytes of memory for each part.
    bare = NOT_FINITE.sub("null", '"'.join(parts[::2]), MAX_VALUES)
    parts[::2] = bare.split('"', len(parts) // 2)
    return "".join(parts)


def json_records(payload: bytes, layout: BinaryLayout) -> list[Any]:
    """One JSON value, or each member of an array of objects or arrays."""
    value = load_json(payload)
    is_batch = isinstance(value, list) and value and isinstance(value[0], dict | list)
    return value if is_batch else [value]


@cache
def _binary_layout(
    fields: tuple[str, ...], values: str, byte_order: str
) -> tuple[list[str], struct.Struct, np.dtype[Any]]:
    order = "<" if byte_order == "little" else ">"
    words = [field.split() for field in fields]
    header = struct.Struct(order + "".join(NUMBER_TYPES[kind] for kind, _ in words))
    return [name for _, name in words], header, np.dtype(order + NUMBER_TYPES[values])


def binary_values(payload: bytes, layout: BinaryLayout) -> tuple[dict[str, Any], NDArray[Any]]:
    """The header's fields by name, and the values as they were sent, but with NaN for infinity."""
    names, header, dtype = _binary_layout(layout.header, layout.values, layout.byte_order)
    row = dtype.itemsize * layout.interleaved
    if len(payload) < header.size or (len(payload) - header.size) % row:
        expected = f"a header of {header.size} and a multiple of {row}"
        raise Rejected("malformed", f"{len(payload)} bytes are not {expected}")
    count = (len(payload) - header.size) // dtype.itemsize
    at_most(count, MAX_VALUES, "values")
    sent = np.frombuffer(payload, dtype, count, header.size)
    if 0 in np.isfinite(sent).tobytes():  # Quicker than `all`.
        sent = np.where(np.isfinite(sent), sent, np.nan)  # A signalling NaN would warn when cast.
    return dict(zip(names, header.unpack_from(payload), strict=True)), sent


def binary_records(payload: bytes, layout: BinaryLayout) -> list[Any]:
    """The header's fields by name, and `values`: a list of columns if they are interleaved."""
    header, sent = binary_values(payload, layout)
    values = sent.reshape(-1, layout.interleaved).T.astype(float, "C")
    return [header | {"values": list(values) if layout.interleaved > 1 else values[0]}]


def check_lines(payload: bytes) -> None:
    at_most(payload.rstrip().count(b"\n") + 1, MAX_RECORDS, "lines")
    at_most(payload.count(b"="), MAX_FIELDS, "tags and fields")


def line_records(payload: bytes, layout: BinaryLayout) -> list[Any]:
    """For each line of line protocol: its tags and fields by name, `measurement` and `time`."""
    check_lines(payload)
    try:
        lines = [line.strip() for line in payload.decode("utf-8-sig").strip().split("\n")]
    except UnicodeError as error:
        raise Rejected("malformed", str(error)) from None
    return [_line_record(line) for line in lines if line and not line.startswith("#")]


def _line_record(line: str) -> dict[str, Any]:
    parts = _LINE.fullmatch(line)
    if parts is None:
        raise Rejected("malformed", f"not line protocol: {line[:80]!r}")
    measurement, tags, fields, stamp = parts.groups()
    record: dict[str, Any] = {_unescape(key): _unescape(value) for key, value in _TAG.findall(tags)}
    for key, value in _FIELD.findall(fields):
        if value[0] == '"':
            value = _ESCAPE_IN_TEXT.sub(r"\1", value[1:-1])
        elif value[-1] in "iu":
            value = value[:-1]
        record[_unescape(key)] = value
    record["measurement"] = _unescape(measurement)
    if stamp:
        record["time"] = int(stamp)
    return record


def _unescape(name: str) -> str:
    return _ESCAPE.sub(r"\1", name) if "\\" in name else name


FORMATS = {
    "json": PayloadFormat(json_records),
    "binary": PayloadFormat(
        binary_records, ("header", "values", "interleaved", "byte_order"), "values"
    ),
    "line": PayloadFormat(line_records, time="time", time_unit="ns"),
    "sparkplug": PayloadFormat(None, ("rebirth",), time="timestamp", time_unit="ms"),
}
