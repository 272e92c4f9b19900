"""What a shard's database holds: journal entries, checkpoints and events for the sinks."""

import zlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rigwatch.core.events import AlertEvent, BaselineEvent

# What a row costs beyond its payload, so that empty messages fill a queue too.
_ROW_BYTES = 64

JournalEntryKind = Literal["message", "silence", "acknowledge", "rebaseline", "lost"]


class JournalEntry(NamedTuple):
    """One input to a rig: a message, a silence, an operator's action, or a loss of messages.

    `subject` is the message's topic, the seconds of silence, the id of the acknowledged alert, or
    why the messages were lost.
    """

    kind: JournalEntryKind
    received: float
    subject: str = ""
    payload: bytes = b""

    @property
    def size(self) -> int:
        return len(self.payload) + len(self.subject) + _ROW_BYTES


class Checkpoint(NamedTuple):
    """A rig's saved state, as it was before the first entry in its journal. `settings` is JSON."""

    settings: str
    decoder: bytes
    monitor: bytes
    pipeline: bytes = b""

    @property
    def crc(self) -> int:
        return zlib.crc32(self.pipeline, zlib.crc32(self.monitor, zlib.crc32(self.decoder)))


class OutboxItem(NamedTuple):
    """An event as one sink will send it. A full outbox drops the lowest `priority` first."""

    sink: str
    priority: int
    body: bytes
    address: str | None


@dataclass(slots=True)
class BatchResult:
    """What must be stored after a rig's next `entries`, which take up `size` bytes, are applied.

    `ended` holds resolved alerts and retired baselines. `loss` says why an entry could not be used.
    A rig that is `withdrawn` is no longer configured. `parts` numbers the stored parts that come
    before `checkpoint.monitor`.
    """

    rig: str
    entries: int = 0
    size: int = 0
    outbox_items: list[OutboxItem] = field(default_factory=list)
    ended: list[AlertEvent | BaselineEvent] = field(default_factory=list)
    checkpoint: Checkpoint | None = None
    parts: range = range(0)
    loss: JournalEntry | None = None
    withdrawn: bool = False
