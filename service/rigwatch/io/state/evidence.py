"""Raw samples from around alerts. They are files, so they can be read while the daemon runs."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from rigwatch.core.events import AlertEvent
from rigwatch.core.samples import Block
from rigwatch.io.state.database import StateUnusable
from rigwatch.io.state.lease import sync


class _AlertSamplesHeader(msgspec.Struct):
    """A file's first line. Each channel follows in turn, as little-endian doubles."""

    alert: AlertEvent
    start: float
    rate: float
    channels: list[str]


class AlertSamplesStore:
    """The folder of raw samples from around alerts, which all shards share."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "evidence"

    def keep(self, alert: AlertEvent, samples: Block, budget: float) -> None:
        """Save `samples`, then drop the oldest evidence until the rest fits in `budget` bytes."""
        header = _AlertSamplesHeader(
            alert, float(samples.start), float(samples.rate), list(samples.channels)
        )
        values = np.array(list(samples.channels.values()), "<f8")
        self._folder.mkdir(exist_ok=True)
        # Watching needs the disk more than evidence does.
        held = sum(size for _, size in self._files())
        budget = min(budget, (held + shutil.disk_usage(self._folder).free) / 2)
        if values.nbytes > budget:
            return
        path = self._path(alert.rig, alert.id)
        draft = path.with_suffix(".draft")
        try:
            draft.write_bytes(msgspec.json.encode(header, enc_hook=float) + b"\n" + bytes(values))
            sync(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        for each, size in reversed(self._files()):
            if (budget := budget - size) < 0:
                each.unlink(missing_ok=True)

    def alerts(self) -> Iterator[AlertEvent]:
        """The alerts that have evidence, oldest first."""
        for path, _ in self._files():
            with suppress(FileNotFoundError, msgspec.DecodeError), path.open("rb") as file:
                yield msgspec.json.decode(file.readline(), type=_AlertSamplesHeader).alert

    def samples(self, rig: str, alert_id: str) -> Block | None:
        path = self._path(rig, alert_id)
        try:
            line, _, data = path.read_bytes().partition(b"\n")
            header = msgspec.json.decode(line, type=_AlertSamplesHeader)
            values = np.frombuffer(data, "<f8").reshape(len(header.channels), -1)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise StateUnusable(f"cannot read the evidence in {path.name}: {error}") from None
        return Block(header.start, header.rate, dict(zip(header.channels, values, strict=True)))

    def _path(self, rig: str, alert_id: str) -> Path:
        name = hashlib.sha256(msgspec.json.encode([rig, alert_id])).hexdigest()[:32]
        return self._folder / f"{name}.samples"

    def _files(self) -> list[tuple[Path, int]]:
        files = []
        for path in self._folder.glob("*.samples"):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, path, status.st_size))
        return [(path, size) for _, path, size in sorted(files)]
