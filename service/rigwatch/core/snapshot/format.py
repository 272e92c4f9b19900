"""Strict, versioned MessagePack snapshots of dataclasses.

The stored fields of each class are declared in a schema, apart from the class. A class that
departs from its schema is refused at import, and a snapshot with an unknown or a missing field is
refused on reading, so no default ever stands in for a stored value.

To add, rename or remove a stored field, change the class and its `StoredFieldSchema`, and give that
a migration from the last released version. Raise the version if the current one has been released.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
from msgspec import inspect

from rigwatch.core.errors import RigwatchError

T = TypeVar("T")
Fields = dict[str, Any]
Migration = Callable[[Fields], Fields]


class StoredFieldSchema:
    """The stored fields of one class. `migrations[n]` takes them from version n to n + 1."""

    def __init__(self, fields: str, migrations: Mapping[int, Migration] | None = None) -> None:
        self.fields, self.migrations = frozenset(fields.split()), migrations or {}


Schema = Mapping[type, StoredFieldSchema]


def migration(renamed: Mapping[str, str] | None = None, **added: Any) -> Migration:
    """A migration that renames fields, from the old name to the new, and adds others."""
    names = renamed or {}
    return lambda old: added | {names.get(name, name): value for name, value in old.items()}


class SnapshotFormat(Generic[T]):
    """Writes and reads a `root` dataclass, as (version, fields). An array is (type, shape, bytes).

    `subject` names the snapshot in errors.
    """

    def __init__(self, root: type[T], version: int, schema: Schema, subject: str) -> None:
        self.root, self.version, self.schema, self.subject = root, version, schema, subject
        for cls in _dataclasses_in(root, set()):
            names = {each.name for each in dataclasses.fields(cls)}
            if differing := names ^ (schema[cls].fields if cls in schema else frozenset()):
                raise TypeError(f"{cls.__name__} and its schema differ in {sorted(differing)}")

    def pack(self, state: T) -> bytes:
        return pack_fields(self.version, state)

    def unpack(self, snapshot: bytes) -> T:
        """Raises `RigwatchError` if it is damaged, or of a later version."""
        try:
            version, fields = msgspec.msgpack.decode(snapshot, type=tuple[int, Any])
            if version > self.version:
                raise RigwatchError(
                    f"{self.subject} was written by a newer rigwatch: upgrade this one"
                )
            current = self._migrated(fields, self._type, version)
            return msgspec.convert(current, self.root, dec_hook=_array)
        except (AttributeError, LookupError, TypeError, ValueError, msgspec.MsgspecError) as error:
            raise RigwatchError(f"{self.subject} is damaged: {error}") from None

    @cached_property
    def _type(self) -> inspect.Type:
        return inspect.type_info(self.root)

    def _migrated(self, value: Any, kind: inspect.Type, version: int) -> Any:
        """`value`, with each record in it brought up to date and checked against its schema."""
        match kind, value:
            case inspect.DataclassType(), dict():
                return self._record(value, kind, version)
            case inspect.UnionType(), _:
                for each in kind.types:
                    value = self._migrated(value, each, version)
            case inspect.DictType(), dict():
                return {k: self._migrated(v, kind.value_type, version) for k, v in value.items()}
            case ((inspect.ListType() | inspect.VarTupleType()), list()):
                return [self._migrated(each, kind.item_type, version) for each in value]
            case inspect.TupleType(), list():
                pairs = zip(value, kind.item_types, strict=True)
                return [self._migrated(*pair, version) for pair in pairs]
        return value

    def _record(self, fields: Fields, kind: inspect.DataclassType, version: int) -> Fields:
        cls = get_origin(kind.cls) or kind.cls
        schema = self.schema[cls]
        for since in sorted(schema.migrations):
            fields = schema.migrations[since](fields) if version <= since else fields
        for fault, names in (
            ("unknown", fields.keys() - schema.fields),
            ("missing", schema.fields - fields.keys()),
        ):
            if names:
                raise ValueError(f"{fault} field {', '.join(sorted(names))} in {cls.__name__}")
        return {f.name: self._migrated(fields[f.name], f.type, version) for f in kind.fields}


def pack_fields(version: int, fields: object) -> bytes:
    """A snapshot of any version, for a migration that moves fields into a snapshot of their own."""
    return msgspec.msgpack.encode((version, fields), enc_hook=_plain)


def _dataclasses_in(annotation: Any, seen: set[type]) -> Iterator[type]:
    cls, inner = get_origin(annotation) or annotation, list(get_args(annotation))
    if isinstance(cls, type) and dataclasses.is_dataclass(cls) and cls not in seen:
        seen.add(cls)
        yield cls
        inner += get_type_hints(cls).values()
        inner += (each for base in getattr(cls, "__orig_bases__", ()) for each in get_args(base))
    for each in inner:
        yield from _dataclasses_in(each, seen)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return value.item()


def _array(_: type, stored: Any) -> Any:
    kind, shape, data = stored
    return np.frombuffer(data, kind).reshape(shape).copy()
