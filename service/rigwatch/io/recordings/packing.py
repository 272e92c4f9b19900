"""The limit on how far a compressed file may unpack."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from rigwatch.core.errors import InputError

MAX_RATIO = 100
"""Measured samples compress by less than 20 to 1."""
ALWAYS_ALLOWED = 128_000_000
"""Bytes that a file may unpack to, however small it is."""


def check_unpacked_size(size: int, path: Path, always_allowed: int = ALWAYS_ALLOWED) -> None:
    """Raise if `size` bytes are more than the file at `path` may unpack to."""
    if size > (limit := max(always_allowed, MAX_RATIO * path.stat().st_size)):
        raise InputError(
            f"it unpacks to more than {limit / 1e6:,.0f} MB, which is the limit for a file of its "
            "size; save only the recording's own columns, or save it without compression"
        )


def check_mat_file(path: Path) -> None:
    """Raise if a MAT file of version 5 to 7 unpacks past the limit. Nothing is kept in memory."""
    total = 0
    for size in _mat_unpacked_sizes(path):
        check_unpacked_size(total := total + size, path)


def _mat_unpacked_sizes(path: Path) -> Iterator[int]:
    """After 128 bytes of header, each variable has its type (15 if compressed) and its size."""
    with path.open("rb") as file:
        is_little = file.read(128).endswith(b"IM")
        while len(tag := file.read(8)) == 8:
            kind, size = (
                int.from_bytes(part, "little" if is_little else "big")
                for part in (tag[:4], tag[4:])
            )
            end, stream = file.tell() + size, zlib.decompressobj()
            while kind == 15 and (packed := file.read(min(2**14, end - file.tell()))):
                yield len(stream.decompress(packed))
            file.seek(end)
