"""The flags that say how a file's columns become channels."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rigwatch.core.errors import InputError

if TYPE_CHECKING:
    from rigwatch.core.wire import SourceSettings

Result = TypeVar("Result")
Source = TypeVar("Source", bound="SourceSettings")

# Each flag that is given for one channel: its key in the configuration, its value, its help.
_FOR_A_CHANNEL = {
    "channel": ("column", "COLUMN", "Read a channel from a column: force=Load, or 'force=#3'."),
    "scale": ("scale", "FACTOR", "Multiply a channel's readings: displacement=0.001 for mm to m."),
    "offset": ("offset", "VALUE", "Add to a channel, after scaling it."),
    "unit": ("unit", "UNIT", "A channel's unit, after any scale: displacement=mm, force=kN."),
    "reference": ("reference", "base|ground", "What a displacement is measured from."),
    "channel_rate": ("rate", "HZ", "The rate of a force that the logger repeated or interpolated."),
    "delay": ("delay", "SECONDS", "How much a channel lags the others."),
}
_FOR_THE_FILE: dict[str, dict[str, Any]] = {
    "time_column": {
        "metavar": "COLUMN",
        "help": "The column that holds the time, or 'none' to go by --rate alone.",
    },
    "time_unit": {
        "type": click.Choice(["s", "ms", "us", "ns", "min", "h", "d"]),
        "help": "The unit of the time column.  [default: its header's, or else s]",
    },
    "date_order": {
        "type": click.Choice(["dmy", "mdy"]),
        "help": "Whether a date such as 01/02/2026 has the day or the month first.",
    },
    "rate": {"type": float, "metavar": "HZ", "help": "Samples a second, if the file has no times."},
    "from_s": {"type": float, "metavar": "S", "help": "Begin this many seconds into the file."},
    "to_s": {"type": float, "metavar": "S", "help": "End this many seconds into the file."},
}


def recording_flags(command: Callable[..., Result]) -> Callable[..., Result]:
    """Add the flags to a command, which receives them together as the keyword `recording`."""

    @functools.wraps(command)
    def gathered(*args: Any, **flags: Any) -> Result:
        recording = {name: flags.pop(name) for name in (*_FOR_A_CHANNEL, *_FOR_THE_FILE)}
        return command(*args, recording=recording, **flags)

    options = {
        name: {"multiple": True, "metavar": f"CHANNEL={value}", "help": f"{text} Repeatable."}
        for name, (_, value, text) in _FOR_A_CHANNEL.items()
    } | _FOR_THE_FILE
    for name, settings in reversed(options.items()):
        click.option(_flag(name), name, **settings)(gathered)
    return gathered


def _flag(key: str) -> str:
    return "--" + key.removesuffix("_s").replace("_", "-")


def apply_recording_flags(source: Source, flags: Mapping[str, Any]) -> Source:
    """`source` with the flags that were given laid over it."""
    from pydantic import ValidationError

    from rigwatch.core.samples import QUANTITIES, is_channel

    settings = source.model_dump(exclude_unset=True)
    settings |= {key: flags[key] for key in _FOR_THE_FILE if flags.get(key) is not None}
    for flag, (key, value_name, _) in _FOR_A_CHANNEL.items():
        given: dict[str, str] = {}
        pairs, flag = flags.get(flag) or (), flag.replace("_", "-")
        for pair in pairs:
            name, _, value = (part.strip() for part in pair.partition("="))
            name = name.lower()
            if not value or not is_channel(name):
                raise InputError(
                    f"--{flag} {pair}: write CHANNEL={value_name}, "
                    f"where CHANNEL is one of {', '.join(QUANTITIES)}"
                )
            if given.setdefault(name, value) != value:
                raise InputError(f"--{flag} is given twice for {name}")
            settings.setdefault("channels", {}).setdefault(name, {})[key] = value
    try:
        return type(source).model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in first["loc"]]
        where = _flag(".".join(path))
        if len(path) == 3:
            where = f"--{path[2].replace('rate', 'channel-rate')} {path[1]}"
        where = "flags" if path == ["channels"] else where
        raise InputError(f"{where if path else 'flags'}: {first['msg']}") from None
