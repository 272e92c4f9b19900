"""Which edits of a rig's settings need a new baseline, and which settings hold until then."""

from typing import Any

from pydantic import ValidationError

from rigwatch.config import RigConfig
from rigwatch.core.monitor import changed_basis
from rigwatch.core.wire import ChannelSettings

# These change what the same readings mean. The monitor never sees them.
CALIBRATION = ("scale", "offset", "delay", "reference")
# These may be valid only beside the window and the terms that they were written with.
DEPENDENT = ("hop", "baseline", "limits", "min_change")


def recalibrated(former: RigConfig, settings: RigConfig) -> dict[str, list[str]]:
    """For each channel whose calibration was edited, the keys of `CALIBRATION` that differ."""
    differing = {}
    for name in sorted(former.channels.keys() | settings.channels.keys()):
        old, new = (each.channels.get(name, ChannelSettings()) for each in (former, settings))
        differing[name] = [key for key in CALIBRATION if getattr(old, key) != getattr(new, key)]
        # A unit alone changes no reading, unless it has the channel converted.
        if _conversion(former, name) != _conversion(settings, name):
            differing[name].append("unit")
    return {name: keys for name, keys in differing.items() if keys}


def describe_edits(former: RigConfig, settings: RigConfig) -> str:
    """The edits that need a new baseline, such as `window and the scale of force`, if any."""
    channels = recalibrated(former, settings).items()
    calibrations = [f"the {key} of {name}" for name, keys in channels for key in keys]
    return " and ".join([*changed_basis(former, settings), *calibrations])


def settings_for_old_baseline(former: RigConfig, settings: RigConfig) -> RigConfig:
    """`settings`, without the edits that would invalidate a baseline learnt under `former`."""
    old, values = former.model_dump(), settings.model_dump()
    for key in changed_basis(former, settings):
        values.pop(key, None)  # A library that was left out is in neither.
        values |= {key: old[key]} if key in old else {}
    for name in recalibrated(former, settings):
        # A channel with a new source is another device, to which the new calibration applies.
        if _source(former, name) == _source(settings, name):
            channel = former.channels.get(name, ChannelSettings())
            kept = channel.model_dump(include=set(CALIBRATION))
            values["channels"][name] = values["channels"].get(name, {}) | kept
    if any("unit" in keys or "scale" in keys for keys in recalibrated(former, settings).values()):
        for name in values["channels"].keys() | former.channels.keys():
            if _source(former, name) == _source(settings, name):
                unit = former.channels.get(name, ChannelSettings()).unit
                values["channels"][name] = values["channels"].get(name, {}) | {"unit": unit}
    try:
        return RigConfig.model_validate(values)
    except ValidationError:
        return RigConfig.model_validate(values | {key: old[key] for key in DEPENDENT})


def _conversion(settings: RigConfig, name: str) -> tuple[float, float] | None:
    unit = settings.conversions().get(name)
    return (unit.factor, unit.offset) if unit else None


def _source(settings: RigConfig, name: str) -> tuple[Any, ...]:
    """The settings that say where in the messages a channel is read from."""
    channel = settings.channels.get(name, ChannelSettings())
    is_read = name in settings.channels or settings.payload.format == "rigwatch"
    layout = settings.payload.model_dump(include={"format", "topic", "values"})
    return is_read, layout, channel.topic, channel.where, channel.field
