"""Writing of blocks to a .csv or .npz file that reads back as the same samples."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.samples import Block

_CHUNK_ROWS = 16384


def write_recording(path: str | Path, blocks: Iterable[Block]) -> None:
    """Write `blocks` as .csv or .npz, with a `time` column and NaN for a missing sample.

    The file appears only once it is whole. A .csv is written block by block.
    """
    path = Path(path)
    writer = {".csv": _write_csv, ".npz": _write_npz}.get(path.suffix.lower())
    if writer is None:
        raise InputError(f"{path}: a recording is written as .csv or .npz")
    partial = path.with_name(f".{path.name}.partial")
    try:
        writer(partial, blocks)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        if partial.exists():
            partial.unlink()


def _write_csv(path: Path, blocks: Iterable[Block]) -> None:
    names: list[str] = []
    with path.open("w", encoding="utf-8", newline="") as file:
        for block in blocks:
            if not names:
                names = list(block.channels)
                file.write(",".join(["time", *names]) + "\n")
            columns = _columns(block, names)
            for first in range(0, len(block), _CHUNK_ROWS):
                # repr gives the shortest text that reads back as the same float.
                cells = (map(repr, each[first : first + _CHUNK_ROWS].tolist()) for each in columns)
                file.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


def _write_npz(path: Path, blocks: Iterable[Block]) -> None:
    blocks = list(blocks)
    names = list(dict.fromkeys(name for block in blocks for name in block.channels))
    columns = map(np.concatenate, zip(*(_columns(block, names) for block in blocks), strict=True))
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **dict(zip(["time", *names], columns, strict=False)))


def _columns(block: Block, names: list[str]) -> list[np.ndarray]:
    """The block's times and its channels `names`, with NaN for one that it lacks."""
    if new := [name for name in block.channels if name not in names]:
        raise InputError(f"{', '.join(new)} appears part-way; write this recording as .npz")
    missing = np.full(len(block), np.nan)
    return [block.time, *(block.channels.get(name, missing) for name in names)]
