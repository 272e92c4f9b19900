"""The flags that stand for a rig's settings, in the commands that read recordings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rigwatch.cli.recording_flags import apply_recording_flags, recording_flags
from rigwatch.core.errors import InputError

if TYPE_CHECKING:
    from rigwatch.config import RigConfig

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(path_type=Path)

_FLAGS: dict[str, dict[str, Any]] = {
    "config": {"type": FILE, "help": "Take the settings from this configuration; flags win."},
    "rig": {"metavar": "NAME", "help": "The rig in --config, and the name in events."},
    "analysis": {"metavar": "equation|modal", "help": "By default the channels decide."},
    "window": {"metavar": "S", "help": "Seconds in each window.  [default: 4; modal: 600]"},
    "hop": {"metavar": "S", "help": "Seconds from one window to the next.  [default: 1]"},
    "baseline": {"metavar": "S", "help": "Seconds of healthy data to learn from.  [default: 60]"},
    "sensitivity": {"metavar": "X", "help": "2 halves the least change reported.  [default: 1]"},
    "mass": {
        "metavar": "M[,M...]",
        "multiple": True,
        "help": "Known masses, from the ground up; 0 if the motion is imposed. In the recording's "
        "units of force over acceleration, or in kg if it has no force or its units disagree. "
        "For identify --pool, once for each file if they differ.",
    },
    "library": {
        "metavar": "FAMILY,...",
        "help": "Any of default, gap, hysteresis, power and trig.  [default: all but trig]",
    },
    "keep": {"metavar": "TERM,...", "help": "Terms that are always in the equation, such as 1."},
    "terms": {"metavar": "TERM,...", "help": "Exactly these terms, such as 'a,v,sgn(v),1'."},
    "band": {"metavar": "LO,HI", "help": "The equation of the one mode between these hertz."},
    "method": {"metavar": "rvm|paper", "help": "'paper' is Fuentes et al. as published."},
}  # fmt: skip

cluster_flag = click.option(
    "--cluster", metavar="ADDRESS", help="Spread the files over this Dask scheduler's workers."
)
report_flag = click.option("--report", type=FILE, help="Write a page of plots to this .html file.")


def rig_flags(command: Command) -> Command:
    """Add the flags. The command passes the keywords that it does not name to `settings_from`."""
    flagged: Any = recording_flags(command)
    for name, settings in reversed(_FLAGS.items()):
        flagged = click.option(f"--{name}", **settings)(flagged)
    return flagged  # type: ignore[no-any-return]


def located(path: Path, cluster: str | None) -> Path:
    """The path as it is passed on: absolute for a cluster, whose workers run in other folders."""
    return path.absolute() if cluster else path


def settings_from(flags: Mapping[str, Any]) -> tuple[str | None, list["RigConfig"]]:
    """The rig's name, if it has one, and its settings: one set for each --mass."""
    from rigwatch.config import RigConfig, load_table, validated

    name, table = flags["rig"], {}
    if flags["config"]:
        rigs = load_table(flags["config"], "rigs").rigs
        name = name or (next(iter(rigs)) if len(rigs) == 1 else None)
        if name not in rigs:
            known = ", ".join(rigs) or "it has none"
            raise InputError(f"--rig must name one of the rigs in {flags['config']}: {known}")
        table = rigs[name].model_dump(exclude_unset=True)
    table |= {
        key: flags[key]
        for key in _FLAGS.keys() - {"config", "rig", "mass"}
        if flags[key] is not None
    }
    tables = [table | {"mass": mass} for mass in flags["mass"]] or [table]
    checked = (validated(RigConfig, each, "flags") for each in tables)
    return name, [apply_recording_flags(each, flags["recording"]) for each in checked]
