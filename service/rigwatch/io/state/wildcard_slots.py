"""The rigs that a wildcard table has admitted. Each slot is a file, which all shards see."""

import hashlib
import secrets
import zlib
from contextlib import suppress
from pathlib import Path

from rigwatch.config import check_rig_name
from rigwatch.io.state.damage import damage_reports, quarantine
from rigwatch.io.state.lease import sync


class WildcardSlots:
    """The `max_rigs` slots of one wildcard table under `[rigs]`.

    A slot's file holds a rig's name, and then a line with its checksum. Release 0.1.0 wrote no
    checksum, and gave a slot to any name on which a message came: those rigs are `unverified`.
    """

    def __init__(self, state_dir: Path, table: str, slots: int) -> None:
        self._state_dir, self._table, self._slots = state_dir, table, slots
        self._folder = state_dir / "members" / hashlib.sha256(table.encode()).hexdigest()[:16]
        self._owner = f"members-{self._folder.name}"
        self.names: set[str] = set()
        self.unverified: dict[str, Path] = {}
        self._free = self._free_slots()
        for slot in set(range(slots)).difference(self._free):
            if not self._read(slot):
                self._free.append(slot)

    @property
    def was_damaged(self) -> bool:
        return any(owner == self._owner for owner, _ in damage_reports(self._state_dir))

    def admit(self, rig: str) -> bool:
        """Give `rig` a slot if it has none and one is free. Returns whether it has one."""
        if rig not in self.names and not self._free:
            self._free = self._free_slots()  # Another shard may have given one up.
        if rig not in self.names and self._free:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = self._folder / f"draft-{secrets.token_hex(8)}"
            try:
                draft.write_bytes(_content(rig))
                sync(draft)
                while rig not in self.names and self._free:
                    with suppress(FileExistsError):
                        (self._folder / str(self._free[-1])).hardlink_to(draft)
                    if self._read(self._free[-1]):
                        self._free.pop()
            finally:
                draft.unlink(missing_ok=True)
        return rig in self.names

    def release(self, rig: str) -> None:
        """Free the slot of one of the `unverified` rigs."""
        self.unverified.pop(rig).unlink(missing_ok=True)
        self.names.remove(rig)

    def _free_slots(self) -> list[int]:
        taken = {each.name for each in self._folder.glob("*")}
        return [slot for slot in reversed(range(self._slots)) if str(slot) not in taken]

    def _read(self, slot: int) -> bool:
        """Read which rig has `slot`. False if it is free, as after a damaged file is moved."""
        path = self._folder / str(slot)
        try:
            content = path.read_bytes()
            rig = check_rig_name(content.partition(b"\n")[0].decode())
            if content == rig.encode():
                self.unverified[rig] = path
            elif content != _content(rig):
                raise ValueError("it fails its checksum")
        except FileNotFoundError:
            return path.is_symlink()
        except ValueError:
            report = (
                f"A file that named a rig of [rigs.{self._table}] was damaged. Rigs that have "
                "stored state were given their slots again, and no baseline or alert was lost."
            )
            quarantine(self._state_dir, self._owner, path.name, content, report)
            path.unlink(missing_ok=True)
            return False
        self.names.add(rig)
        return True


def _content(rig: str) -> bytes:
    return f"{rig}\n{zlib.crc32(rig.encode()):08x}\n".encode()
