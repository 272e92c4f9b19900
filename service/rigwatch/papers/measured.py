"""The measured benchmarks. They belong to their authors, so the user supplies the files."""

from pathlib import Path
from typing import Any

from rigwatch.config import RigConfig
from rigwatch.core.errors import InputError
from rigwatch.core.samples import Block
from rigwatch.io.recordings import read_recording

DEEPEST = 3
# EMPS records the motor's command in volts, and this is its gain in newtons a volt.
_EMPS = {"displacement": {"column": "qm"}, "force": {"column": "vir", "scale": 35.15065}}
_SILVERBOX = {"displacement": {"column": "V2"}, "force": {"column": "V1"}}
# Each public file: how to read it, its samples, and the name of a copy in rigwatch's own columns.
FILES: dict[str, tuple[dict[str, Any], int, str]] = {
    "SNLS80mV.mat": ({"channels": _SILVERBOX, "rate": 1e7 / 2**14}, 131072, "silverbox.csv"),
    "DATA_EMPS.mat": ({"channels": _EMPS}, 24841, "emps_train.csv"),
    "DATA_EMPS_PULSES.mat": ({"channels": _EMPS}, 24841, "emps_pulses.csv"),
}


class MissingDataFile(Exception):
    """A file is not there. The message says where to get it."""


def load(folder: Path | None, name: str) -> Block:
    """One public file, from `folder` or a folder within it."""
    mapping, samples, copy = FILES[name]
    for wanted, settings in ((copy, {}), (name, mapping)):
        if path := _find(folder, wanted):
            first, *more = read_recording(path, RigConfig.model_validate(settings))
            if more or len(first) != samples or {"displacement", "force"} - set(first.channels):
                raise InputError(
                    f"{path}: this is not the benchmark's record, which has {samples} unbroken "
                    "samples of displacement and force"
                )
            return first
    where = f"is not in {folder}" if folder else "is not bundled"
    raise MissingDataFile(
        f"{name} {where}. Download its data set from https://www.nonlinearbenchmark.org, "
        "unpack it, and give the folder with --data."
    )


def _find(folder: Path | None, name: str) -> Path | None:
    for depth in range(DEEPEST):
        if folder and (found := sorted(folder.glob("*/" * depth + name))):
            return found[0]
    return None
