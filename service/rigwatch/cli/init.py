"""`rigwatch init`."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rigwatch.cli.flags import FILE, rig_flags, settings_from
from rigwatch.cli.output import json_flag, print_json, say_when_compiling
from rigwatch.core.errors import InputError

if TYPE_CHECKING:
    from rigwatch.config import RigConfig
    from rigwatch.offline import LoadedRecording

# The start of a long recording says enough about it.
MOST_SAMPLES = 1 << 21

# The channels, what the recording shows, and the value of each key with the reason for it.
_Suggestion = tuple[list[str], list[str], dict[str, tuple[float, str]]]

_HEAD = """\
# Suggested by `rigwatch init`. Try it: rigwatch check THIS_FILE, then rigwatch run THIS_FILE

state_dir = "state"             # baselines, alerts and undelivered events

[mqtt]
url = "mqtt://127.0.0.1:1883"

# [influxdb]                    # on 2.x and 3: org, bucket and token in place of database
# url = "http://127.0.0.1:8086"
# database = "rigwatch"

[web]
listen = "127.0.0.1:8750"
"""


@click.command()
@click.argument("file", type=FILE)
@click.option("--out", type=FILE, help="Write to this new file, not to standard output.")
@rig_flags
@json_flag
def command(file: Path, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Suggest a commented configuration, from a recording of the healthy rig.

    \b
    rigwatch init rig.csv > rigwatch.toml
    """
    from rigwatch.config import check_rig_name

    say_when_compiling()
    name, (settings, *_) = settings_from(flags)
    try:
        name = check_rig_name(name or re.sub(r"[^\w.-]+", "-", file.stem).strip("-.")[:60] or "rig")
    except ValueError as error:
        raise InputError(f"--rig: {error}") from None
    text = "\n".join([_HEAD, *_rig_table(file, name, settings)]) + "\n"
    if out:
        try:
            with out.open("x", encoding="utf-8") as created:
                created.write(text)
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from None
        click.echo(f"Wrote {out}", err=True)
    if as_json:
        print_json({"file": str(file), "rig": name, "config": text})
    elif not out:
        click.echo(text, nl=False)


def _rig_table(file: Path, name: str, settings: "RigConfig") -> Iterator[str]:
    from rigwatch.core.analyses.registry import analysis_for
    from rigwatch.core.errors import CannotTell
    from rigwatch.offline import start_of

    samples = start_of(file, settings, MOST_SAMPLES)
    first, with_units = samples.blocks[0], settings.with_units(samples.log.stated_units)
    given = with_units.model_dump(exclude_unset=True, exclude_none=True, exclude={"from_s", "to_s"})
    is_modal = analysis_for(first.channels, settings) == "modal"
    try:
        suggest = _for_modes if is_modal else _for_equations
        channels, findings, suggested = suggest(replace(samples, name=None))
    except (CannotTell, InputError) as reason:
        raise InputError(f"{file}: {reason}") from None
    yield f"# The recording has {', '.join(channels)} at {first.rate:.6g} Hz."
    yield from (f"# {each}" for each in findings)
    yield f"# Send its samples to the topic rigwatch/{name}/samples."
    yield f"[rigs.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else _toml(name)}]"
    if is_modal:
        yield f"analysis = {_toml(given.pop('analysis', 'modal'))}"
    for key, (value, why) in suggested.items():
        value, why = (given.pop(key), "seconds") if key in given else (value, why)
        yield f"{key} = {_toml(value)}".ljust(31) + f" # {why}"
    mappings = given.pop("channels", {})
    yield from (f"{key} = {_toml(value)}" for key, value in given.items())
    yield "\n# A channel takes column (files), field (messages), scale, offset, unit and delay."
    for channel in dict.fromkeys([*channels, *mappings]):
        mapping = mappings.get(channel)
        yield f"{'' if mapping else '# '}channels.{channel} = {_toml(mapping or {'scale': 1.0})}"


def _for_equations(samples: "LoadedRecording") -> _Suggestion:
    from rigwatch.core.analyses.equation.selection.suggestion import timing_for
    from rigwatch.offline import identify_samples

    recording, settings = samples.recordings()[0], samples.settings
    timing, found = timing_for(recording), identify_samples([samples])
    findings = [f"At {each.link.location}: {each.equation}" for each in found.links]
    findings += [f"Warning: {each}." for each in (found.reason, *found.warnings) if each]
    window = _fitting(timing.window, settings)
    suggested = {
        "window": (window, f"seconds: {timing.why}" if window == timing.window else "seconds"),
        "hop": (min(timing.hop, window), "seconds from one equation to the next"),
        "baseline": (max(timing.baseline, window), "seconds of healthy running to learn from"),
    }
    return list(recording.model.names), findings, suggested


def _for_modes(samples: "LoadedRecording") -> _Suggestion:
    from rigwatch.core.analyses.modal.identification import ModalResult
    from rigwatch.core.analyses.modal.recordings import quick_part
    from rigwatch.core.analyses.modal.suggestion import suggested_timing
    from rigwatch.core.analyses.modal.windows import frequency_channels
    from rigwatch.offline import modes_in

    blocks, settings = samples.blocks, samples.settings
    channels, found = list(blocks[0].channels), ModalResult()
    if not frequency_channels(channels):
        found = modes_in([replace(samples, blocks=quick_part(blocks))], with_diagram=False)
    findings = [f"Mode {number}: {mode}" for number, mode in enumerate(found.modes, 1)]
    findings += [f"Warning: {each}." for each in (found.reason, *found.warnings) if each]
    if "temperature" not in channels:
        findings.append("Warning: with no temperature channel, a season may be taken for damage.")
    suggested = suggested_timing(blocks, found.modes)
    if (window := _fitting(suggested["window"][0], settings)) != suggested["window"][0]:
        suggested["window"], suggested["hop"] = (window, "seconds"), (window, suggested["hop"][1])
        suggested["baseline"] = max(suggested["baseline"][0], 30 * window), "seconds"
    return channels, findings, suggested


def _fitting(window: float, settings: "RigConfig") -> float:
    """The window that was given, or the nearest to this one that a given hop and baseline allow."""
    given = settings.model_dump(include={"window", "hop", "baseline"}, exclude_unset=True)
    fitting = min(max(window, given.get("hop", 0.0)), given.get("baseline", math.inf))
    return float(given.get("window", fitting))


def _toml(value: object) -> str:
    """JSON's numbers, strings and booleans are TOML's too."""
    if isinstance(value, dict):
        pairs = (f"{k if k.isidentifier() else _toml(k)} = {_toml(v)}" for k, v in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
