"""Damage in a write-ahead log. SQLite takes any bad frame for the log's end, and says nothing.

The format is in section 4 of SQLite's "Database File Format", and at the head of its `wal.c`.
A header of 32 bytes is followed by frames, each 24 bytes and a page. Both end their heading with
two salts and a checksum (s0, s1), which runs on from the one before over pairs of 32-bit words:

    s0 += x[i] + s1;  s1 += x[i + 1] + s0    (mod 2^32)
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PAGE_BYTES = 16384
_HEADER_BYTES, _FRAME_BYTES = 32, 24 + PAGE_BYTES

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
    count = (len(log) - _HEADER_BYTES) // _FRAME_BYTES
    if count < 1 or not any(log[:_HEADER_BYTES]):
        return 0
    # Checksums are stored big-endian. The magic number's last bit gives the summed words' order.
    stored, summed = (
        np.frombuffer(log, order, (_HEADER_BYTES + count * _FRAME_BYTES) // 4)
        for order in (">u4", ">u4" if log[3] & 1 else "<u4")
    )
    heads, frames = stored[8:].reshape(count, -1)[:, :6], summed[8:].reshape(count, -1)
    if (_weights(6) @ summed[:6] != stored[6:8]).any():
        return max(1, len(heads[(heads[:, 2:4] == heads[0, 2:4]).all(1) & (heads[:, 1] > 0)]))
    # The checksum before a frame weighs in as would two more words before it.
    weights = _weights(4 + PAGE_BYTES // 4)
    before = np.vstack([stored[6:8], heads[:-1, 4:]]).astype(np.uint32)
    before[:, 1] -= before[:, 0]
    errors = np.hstack([before, frames[:, :2], frames[:, 6:]]) @ weights.T - heads[:, 4:]
    is_ours = (heads[:, 2:4] == stored[4:6]).all(1)
    is_valid = is_ours & ~errors.any(1)
    if is_valid.all():
        return 0
    first = int(is_valid.argmin())
    commits = first + np.flatnonzero((is_ours & (heads[:, 1] > 0))[first:])
    # A commit is synced before the next is begun, so a power cut can tear only the last.
    was_synced = len(commits) > 1 and is_valid[commits[1:]].any()
    return max(1, len(commits)) if was_synced or _is_one_word(errors[first], weights) else 0


def _is_one_word(error: Words, weights: Words) -> bool:
    """Whether one wrong word explains a frame, as it does a torn one with a chance of 2^-20.

    A summed word that is wrong by e adds e times its weights. A wrong salt adds nothing, and a
    wrong word of the checksum itself leaves the other word right.
    """
    return not error.all() or bool((error[0] * weights[1] == error[1] * weights[0]).any())


@cache
def _weights(words: int) -> Words:
    """What each word adds to (s0, s1). They are Fibonacci numbers, counted from the last word."""
    numbers = [0, 1]
    while len(numbers) <= words:
        numbers.append((numbers[-1] + numbers[-2]) % 2**32)
    return np.array([numbers[-2::-1], numbers[:0:-1]], np.uint32)
