"""All that a monitor remembers, as plain data, and its stored form."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from rigwatch.core.alerts import Ledger
from rigwatch.core.drift.findings import Finding
from rigwatch.core.drift.learner import Course
from rigwatch.core.drift.rate_change import BaselineAtRate
from rigwatch.core.drift.rules import Debounce
from rigwatch.core.drift.watch import Beliefs
from rigwatch.core.errors import RigwatchError
from rigwatch.core.events import BaselineEvent, WindowEvent
from rigwatch.core.samples import Array
from rigwatch.core.window.lens import Optics
from rigwatch.core.window.timeline import Timeline

# A field may be added, with a default. Any other change needs a new version and a migration.
VERSION = 1


@dataclass
class State:
    """`basis` holds the settings that the optics and the baseline depend on. `precisions` are the
    RVM's, for each link. `refusal` is the last hop at which calibration failed, and why.

    `used` is the last hop whose window was of use. `original` is the baseline as it was learnt,
    once it has been converted to another rate. While a baseline is learnt, `usual` holds each
    channel's spread and noise under the last one, `learning` counts the seconds spent, and
    `setback` says why learning last began again.
    """

    timeline: Timeline
    ledger: Ledger
    basis: dict[str, str]
    clock: int = 0
    unlearnable: int | None = None
    refusal: tuple[int, WindowEvent] | None = None
    optics: Optics | None = None
    precisions: list[Array] = field(default_factory=list)
    course: Course | None = None
    beliefs: Beliefs | None = None
    findings: list[Finding] = field(default_factory=list)
    limits: Debounce = field(default_factory=Debounce)
    channels: Debounce = field(default_factory=Debounce)
    latest: WindowEvent | None = None
    baseline: BaselineEvent | None = None
    used: int | None = None
    original: BaselineAtRate | None = None
    usual: dict[str, tuple[float, float]] = field(default_factory=dict)
    learning: float = 0.0
    setback: str = ""


def pack(state: State) -> bytes:
    """MessagePack of the version and the state. An array is its type, shape and bytes."""
    return msgspec.msgpack.encode((VERSION, state), enc_hook=_plain)


def unpack(stored: bytes) -> State:
    try:
        version, body = msgspec.msgpack.decode(stored, type=tuple[int, msgspec.Raw])
        if version > VERSION:
            raise RigwatchError("a rig's state was written by a newer rigwatch: upgrade this one")
        return msgspec.msgpack.decode(body, type=State, dec_hook=_array)
    except msgspec.MsgspecError as error:
        raise RigwatchError(f"a rig's stored state is damaged: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return value.item()


def _array(_: type, stored: Any) -> Any:
    kind, shape, data = stored
    return np.frombuffer(data, kind).reshape(shape).copy()
