"""Files that name the journal entries being fitted, so that a crash can be traced to one."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PREFIX = "fitting"
# An entry is set aside once the shard has died this many times while fitting it and no other.
MAX_CRASHES = 2


class JournalPosition(NamedTuple):
    """A rig, and the number of an entry in its journal."""

    rig: str
    entry: int


class FitInProgressMarker:
    """One thread's marker. It is only a hint, so it is not synced, and write errors are ignored."""

    def __init__(self, folder: Path, thread: int) -> None:
        self._file = (folder / f"{_PREFIX}-{thread}").open("wb", buffering=0)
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


def read_markers(folder: Path) -> list[JournalPosition]:
    """The entries that are being fitted, or that were when the shard's owner died."""
    positions = []
    for path in sorted(folder.glob(f"{_PREFIX}*")):
        with suppress(OSError, ValueError):
            entry, rig = path.read_bytes().partition(b"\n")[0].decode().split(" ", 1)
            positions.append(JournalPosition(rig, int(entry)))
    return positions


def take_markers(folder: Path) -> list[JournalPosition]:
    """Read the markers and remove them, since an owner that was only paused may write to them."""
    positions = read_markers(folder)
    for path in folder.glob(f"{_PREFIX}*"):
        path.unlink(missing_ok=True)
    return positions
