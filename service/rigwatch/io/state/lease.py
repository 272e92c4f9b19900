"""One owner for each shard, even when the last owner is only paused.

A new owner renames `lease-N` to `lease-N+1`, and only then takes the database. An owner looks for
its lease after each commit, before it acknowledges or delivers anything. So whatever an owner has
acted on is in the database that its successor takes.

A paused owner keeps its lock, perhaps in the middle of a write. Its successor then carries on in a
copy, and the paused owner can write only to a file that nobody will read.
"""

import filecmp
import os
import shutil
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from rigwatch.core.errors import RigwatchError
from rigwatch.io.state.damage import quarantine
from rigwatch.io.state.database import DatabaseInUse, StateUnusable, damaged, open_database
from rigwatch.io.state.wal import is_checkpointed, log_of, lost_commits, read_log


class LeaseLost(RigwatchError):
    """The shard has another owner now."""


def create_shard(folder: Path, migrations: Sequence[str]) -> None:
    """An empty database, and a lease that nobody holds."""
    folder.mkdir(parents=True)
    (folder / "lease-0").touch()
    open_database(folder / "state-0.sqlite", migrations, create=True).close()
    for each in (folder, *folder.parents[:2]):
        sync(each)


class Lease:
    """A fencing token for one shard. Creating one takes the shard from its previous owner."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        last = _highest(folder, "lease-*")
        self._number = last + 1
        self._path = folder / f"lease-{self._number}"
        try:
            (folder / f"lease-{last}").rename(self._path)
        except FileNotFoundError:
            raise LeaseLost(f"another worker took {folder} first") from None

    def check(self) -> None:
        """Raise `LeaseLost` unless the shard is still ours."""
        try:
            # Opened, because a network file system may answer a stat from its cache.
            os.close(os.open(self._path, os.O_RDONLY))
        except FileNotFoundError:
            raise LeaseLost(f"{self._folder} has another owner now") from None

    def take_database(self, migrations: Sequence[str]) -> sqlite3.Connection:
        """Open the previous owner's database, renamed or copied to this lease's number."""
        theirs = self._folder / f"state-{_highest(self._folder, 'state-*.sqlite')}.sqlite"
        ours = self._folder / f"state-{self._number}.sqlite"
        self.check()
        _quarantine_if_damaged(theirs)
        try:
            open_database(theirs, migrations).close()
            # Closing folds the log into the database, unless the disk is full.
            if log_of(theirs).exists():
                raise OSError(f"cannot finish writing {theirs}")
            theirs.rename(ours)
        except DatabaseInUse:
            _copy(theirs, ours)
            _quarantine_if_damaged(ours)
        except StateUnusable:
            if theirs.exists():
                raise
            raise LeaseLost(f"another worker took {self._folder} at the same moment") from None
        sync(self._folder)
        db = open_database(ours, migrations)
        for each in self._folder.glob("state-*"):
            if _number_of(each) < self._number:
                each.unlink(missing_ok=True)
        return db


def _copy(source: Path, target: Path) -> None:
    partial = target.with_suffix(".partial")
    pairs = [(source, partial), (log_of(source), log_of(target))]
    # If the owner wakes meanwhile, it can finish one write and close. Then we copy again.
    while True:
        for original, copy in pairs:
            copy.unlink(missing_ok=True)
            if original.exists():
                shutil.copyfile(original, copy)
                sync(copy)
        filecmp.clear_cache()
        if all(
            filecmp.cmp(original, copy, shallow=False) if original.exists() else not copy.exists()
            for original, copy in pairs
        ):
            partial.rename(target)
            return


def _quarantine_if_damaged(database: Path) -> None:
    """Copy a damaged log, before SQLite cuts it short. Remove it if the database needs none."""
    log = read_log(database)
    # One that differs on a second reading is being written, and is judged in its copy.
    if not (lost := lost_commits(log)) or log != read_log(database):
        return
    shard, is_needless = database.parent.name, is_checkpointed(log, database)
    outcome = (
        "but the database already held all of it, so nothing was lost."
        if is_needless
        else f"and its last {lost:,} commits were lost. The shard's rigs went on from before them, "
        "without the samples, alerts, acknowledgements and baselines that came after."
    )
    report = f"SQLite's log of {shard} was damaged, {outcome}"
    sync(quarantine(database.parents[2], shard, "sqlite-wal", log, report))
    if is_needless:
        log_of(database).unlink()


def _number_of(path: Path) -> int:
    number = path.stem.partition("-")[2]
    return int(number) if number.isdecimal() else -1


def _highest(folder: Path, pattern: str) -> int:
    number = max(map(_number_of, folder.glob(pattern)), default=-1)
    if number < 0:
        raise damaged(folder, f"it holds no {pattern}; in a cluster, every worker must see it")
    return number


def sync(path: Path) -> None:
    """Put a file, or a folder's list of names, on the disk."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
