"""What a caller passes, as settings and blocks."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from rigwatch.config import RigConfig, validated
from rigwatch.core.arguments import named_arrays, numbers
from rigwatch.core.errors import InputError
from rigwatch.core.samples import Block
from rigwatch.io.recordings import ReadingNotes, blocks_from_arrays, read_recording
from rigwatch.offline import LoadedRecording

Data = Mapping[str, ArrayLike] | str | PathLike[str]
Mass = float | Sequence[float]

_THREADS = ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """The matrices are small, and on a busy machine BLAS's threads only wait for each other."""
    return _THREADS.limit(limits=1)  # type: ignore[no-any-return]


def settings_of(table: Mapping[str, Any]) -> RigConfig:
    """None stands for a setting's default, and NumPy's numbers for Python's."""
    plain = {
        key: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for key, value in table.items()
        if value is not None
    }
    return validated(RigConfig, plain, "settings")


def blocks_of(data: Any, settings: RigConfig, log: ReadingNotes | None = None) -> list[Block]:
    if isinstance(data, str | PathLike):
        return read_recording(Path(data), settings, log)
    if (named := named_arrays(data)) is None:
        raise InputError(
            "a recording is a path, or arrays by channel name: "
            '{"time": t, "displacement": x, "force": f}'
        )
    masked = {name: numbers(a, name) for name, a in named.items() if np.ma.isMaskedArray(a)}
    return blocks_from_arrays(named | masked, settings, log)


def samples_of(data: Any, settings: RigConfig) -> LoadedRecording:
    return LoadedRecording(blocks_of(data, settings, log := ReadingNotes()), log, settings)
