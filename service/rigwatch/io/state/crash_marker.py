"""A note of the fit in progress, which outlives a process that the fit brings down."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_NAME = "fitting"
# An entry in whose fit this many shards have died is set aside.
MAX_CRASHES = 2


class JournalPosition(NamedTuple):
    """A rig, and the number of an entry in its journal."""

    rig: str
    entry: int


class CrashMarker:
    """It is only a hint, so it is never synced, and a failure to write it is no failure.

    `inherited` is the fit that the shard's last owner was in when it ended, if any.
    """

    def __init__(self, folder: Path) -> None:
        self.inherited = read_marker(folder)
        # A file of our own: an owner that was only paused may still write to the last.
        (folder / _NAME).unlink(missing_ok=True)
        self._file = (folder / _NAME).open("wb", buffering=0)
        self.set(None)

    def set(self, position: JournalPosition | None) -> None:
        with suppress(OSError, ValueError):
            self._file.seek(0)
            self._file.write(f"{position.entry} {position.rig}\n".encode() if position else b"\n")

    def leave(self) -> None:
        """Let the present mark stand for the next owner, however this one ends."""
        self._file.close()

    def close(self) -> None:
        """A fit that is cut short by an orderly stop is not to blame."""
        self.set(None)
        self._file.close()


def read_marker(folder: Path) -> JournalPosition | None:
    with suppress(OSError, ValueError):
        entry, rig = (folder / _NAME).read_bytes().partition(b"\n")[0].decode().split(" ", 1)
        return JournalPosition(rig, int(entry))
    return None
