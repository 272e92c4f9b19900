"""A file that names the journal entry being fitted, so that a crash can be traced to it."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_NAME = "fitting"
# An entry is set aside once the shard has died this many times while fitting it.
MAX_CRASHES = 2


class JournalPosition(NamedTuple):
    """A rig, and the number of an entry in its journal."""

    rig: str
    entry: int


class FitInProgressMarker:
    """Writes the marker. It is only a hint, so it is not synced, and write errors are ignored.

    `inherited` is the entry that the shard's previous owner was fitting when it died, if any.
    """

    def __init__(self, folder: Path) -> None:
        self.inherited = read_marker(folder)
        # A file of our own: an owner that was only paused may still write to the old one.
        (folder / _NAME).unlink(missing_ok=True)
        self._file = (folder / _NAME).open("wb", buffering=0)
        self.set(None)

    def set(self, position: JournalPosition | None) -> None:
        with suppress(OSError, ValueError):
            self._file.seek(0)
            self._file.write(f"{position.entry} {position.rig}\n".encode() if position else b"\n")

    def leave(self) -> None:
        """Freeze the marker, so that the next owner inherits it even after an orderly stop."""
        self._file.close()

    def close(self) -> None:
        """Clear the marker, since an orderly stop is no entry's fault."""
        self.set(None)
        self._file.close()


def read_marker(folder: Path) -> JournalPosition | None:
    with suppress(OSError, ValueError):
        entry, rig = (folder / _NAME).read_bytes().partition(b"\n")[0].decode().split(" ", 1)
        return JournalPosition(rig, int(entry))
    return None
