"""Damage in a write-ahead log. SQLite takes any bad frame for the log's end, and says nothing.

The format is in section 4 of SQLite's "Database File Format", and at the head of its `wal.c`.
A header of 32 bytes is followed by frames, each 24 bytes and a page. Both end their heading with
two salts and a checksum (s0, s1), which runs on from the one before over pairs of 32-bit words:

    s0 += x[i] + s1;  s1 += x[i + 1] + s0    (mod 2^32)
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

PAGE_BYTES = 16384
_HEADER_BYTES, _FRAME_BYTES = 32, 24 + PAGE_BYTES
_SUMMED_WORDS = 4 + PAGE_BYTES // 4

Words = NDArray[np.uint32]


def log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


def read_log(database: Path) -> bytes:
    try:
        return log_of(database).read_bytes()
    except FileNotFoundError:
        return b""


def lost_commits(log: bytes) -> int:
    """How many commits SQLite will drop because of damage. A last write that was torn is none."""
    if len(log) < _HEADER_BYTES + _FRAME_BYTES or not any(log[:_HEADER_BYTES]):
        return 0
    frames = _SqliteWalFrames.of(log)
    if not frames.has_valid_header:
        return max(1, len(frames.commits))
    if frames.is_valid.all():
        return 0
    first = int(frames.is_valid.argmin())
    commits = frames.commits[frames.commits >= first]
    # A commit is synced before the next is begun, so a power cut can tear only the last.
    was_synced = len(commits) > 1 and frames.is_valid[commits[1:]].any()
    return max(1, len(commits)) if was_synced or _is_one_word(frames.errors[first]) else 0


def is_checkpointed(log: bytes, database: Path) -> bool:
    """Whether `database` already holds the last version of every page that is intact in `log`.

    A log stays as it is from a checkpoint until the next write. If it is damaged then, SQLite lays
    its first frames over their own later versions, which corrupts a database that was whole.
    """
    frames = _SqliteWalFrames.of(log)
    committed = np.flatnonzero(frames.is_current[: frames.commits.max(initial=-1) + 1])
    latest = {int(frames.pages[frame]): int(frame) for frame in committed}
    intact = {page: frame for page, frame in latest.items() if frames.is_valid[frame]}
    with database.open("rb") as file:
        for page, frame in intact.items():
            file.seek((page - 1) * PAGE_BYTES)
            end = _HEADER_BYTES + (frame + 1) * _FRAME_BYTES
            if file.read(PAGE_BYTES) != log[end - PAGE_BYTES : end]:
                return False
    return bool(intact)


class _SqliteWalFrames(NamedTuple):
    """A log's frames. One that `is_current` has its salts, and is not left from an earlier log.

    `commits` indexes those that end a commit, and `errors` is by how much each checksum is wrong.
    """

    has_valid_header: bool
    pages: Words
    is_current: NDArray[np.bool_]
    is_valid: NDArray[np.bool_]
    commits: NDArray[np.intp]
    errors: Words

    @classmethod
    def of(cls, log: bytes) -> Self:
        count = (len(log) - _HEADER_BYTES) // _FRAME_BYTES
        # Checksums are big-endian. The magic number's last bit gives the summed words' order.
        stored, summed = (
            np.frombuffer(log, order, (_HEADER_BYTES + count * _FRAME_BYTES) // 4)
            for order in (">u4", ">u4" if log[3] & 1 else "<u4")
        )
        heads, frames = stored[8:].reshape(count, -1)[:, :6], summed[8:].reshape(count, -1)
        has_valid_header = bool((_weights(6) @ summed[:6] == stored[6:8]).all())
        # The checksum before a frame weighs in as would two more words before it.
        before = np.vstack([stored[6:8], heads[:-1, 4:]]).astype(np.uint32)
        before[:, 1] -= before[:, 0]
        words = np.hstack([before, frames[:, :2], frames[:, 6:]])
        errors = words @ _weights(_SUMMED_WORDS).T - heads[:, 4:]
        is_current = (heads[:, 2:4] == (stored[4:6] if has_valid_header else heads[0, 2:4])).all(1)
        is_valid = is_current & ~errors.any(1)
        commits = np.flatnonzero(is_current & (heads[:, 1] > 0))
        return cls(has_valid_header, heads[:, 0], is_current, is_valid, commits, errors)


def _is_one_word(error: Words) -> bool:
    """Whether one wrong word explains a frame, as it does a torn one with a chance of 2^-20.

    A summed word that is wrong by e adds e times its weights. A wrong salt adds nothing, and a
    wrong word of the checksum itself leaves the other word right.
    """
    weights = _weights(_SUMMED_WORDS)
    return not error.all() or bool((error[0] * weights[1] == error[1] * weights[0]).any())


@cache
def _weights(words: int) -> Words:
    """What each word adds to (s0, s1). They are Fibonacci numbers, counted from the last word."""
    numbers = [0, 1]
    while len(numbers) <= words:
        numbers.append((numbers[-1] + numbers[-2]) % 2**32)
    return np.array([numbers[-2::-1], numbers[:0:-1]], np.uint32)
