"""The outage alerts that are yet to be resolved, so that a restarted daemon can resolve them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

_BYTES_FOR_RIG = 128


class OutageRecord:
    """`outages.json`. It is padded and overwritten in place, which works on a full disk."""

    def __init__(self, state_dir: Path, rigs: int) -> None:
        self._path, self._size = state_dir / "outages.json", _BYTES_FOR_RIG * (rigs + 1)
        self._written: bytes | None = None

    def read(self) -> list[tuple[str, float]]:
        """Each outage's rig, and when it began."""
        with suppress(OSError, ValueError, msgspec.DecodeError):
            return msgspec.json.decode(self._path.read_bytes(), type=list[tuple[str, float]])
        return []

    def write(self, outages: Iterable[tuple[str, float]]) -> None:
        """Store each outage's rig and start. Errors are ignored: the disk may be the cause."""
        if (text := msgspec.json.encode(list(outages))) != self._written:
            with suppress(OSError):
                self._path.touch()
                with self._path.open("r+b") as file:
                    file.write(text.ljust(max(self._size, self._path.stat().st_size)))
                    file.flush()
                    os.fsync(file.fileno())
                self._written = text
