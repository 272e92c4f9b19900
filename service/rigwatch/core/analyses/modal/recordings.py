"""The modes of whole recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rigwatch.core.analyses.modal.identification import ModalResult, identify_modes
from rigwatch.core.analyses.modal.response import (
    MAX_VALUES,
    NO_MOTION,
    motion_channels,
    require_within_limit,
)
from rigwatch.core.analyses.modal.windows import frequency_channels
from rigwatch.core.errors import CannotTell, InputError
from rigwatch.core.models.modes import Mode
from rigwatch.core.samples import Array, Block

# The missing samples that stand for a pause too long to keep.
_PAUSE = 64


def modes_of_recordings(
    recordings: Sequence[Sequence[Block]], with_diagram: bool = False
) -> ModalResult:
    """One set of modes for one or more recordings, each given as its blocks in order of time."""
    blocks = [block for each in recordings for block in each]
    if not (names := motion_channels(blocks[0].channels)):
        given = frequency_channels(blocks[0].channels)
        raise InputError(
            "it holds frequencies already: track them with replay" if given else NO_MOTION
        )
    if any(motion_channels(block.channels) != names for block in blocks):
        raise InputError("recordings can be pooled only if they have the same channels")
    if not np.allclose([block.rate for block in blocks], blocks[0].rate, rtol=1e-3, atol=0):
        raise InputError("modes are found at one rate, and these samples have several")
    require_within_limit(len(names), sum(map(len, blocks)))
    try:
        found = identify_modes(_joined(blocks, names), blocks[0].rate, with_diagram)
    except CannotTell as reason:
        return ModalResult(reason=str(reason))
    return replace(found, warnings=tuple(_warnings(found.modes, names)))


def _warnings(modes: Sequence[Mode], names: Sequence[str]) -> Iterator[str]:
    for name in names:
        if modes and name not in modes[0].shape:
            yield f"{name} is constant or mostly missing, and is left out"
    for number, mode in enumerate(modes, 1):
        if 2 * (mode.damping_std or 0) > (mode.damping or 0):
            yield (
                f"the record is too short to give the damping of mode {number}, or to tell it"
                " from a tone"
            )


def quick_part(blocks: Sequence[Block]) -> list[Block]:
    """As much of the start of a recording as is quick to analyse."""
    room, kept = MAX_VALUES // 10 // len(blocks[0].channels), []
    for block in blocks:
        if room > 0:
            kept.append(block.cut(0, room))
            room -= len(block)
    return kept


def _joined(blocks: Sequence[Block], names: Sequence[str]) -> dict[str, Array]:
    """A hole keeps its length, and so a tone its phase, unless it is longer than the last block."""
    if len(blocks) == 1:
        return {name: blocks[0].channels[name] for name in names}
    holes = [0]
    for before, block in pairwise(blocks):
        missing = round((block.start - before.end) * block.rate)
        holes.append(missing if 0 <= missing <= len(before) else _PAUSE)
    return {
        name: np.concatenate(
            [
                part
                for hole, block in zip(holes, blocks, strict=True)
                for part in (np.full(hole, np.nan), block.channels[name])
            ]
        )
        for name in names
    }
