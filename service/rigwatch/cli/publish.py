"""`rigwatch publish`: recordings onto MQTT, as a live rig would send them."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rigwatch.cli.output import progress
from rigwatch.cli.recording_flags import apply_recording_flags, recording_flags
from rigwatch.cli.sending import BROKER_HELP, speed_flag, start_flag

if TYPE_CHECKING:
    from rigwatch.core.samples import Block
    from rigwatch.core.wire import SourceSettings

PAUSE_S = 2.0
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("publish")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_FILE)
@click.option(
    "--rig", required=True, metavar="NAME", help="As named in the daemon's configuration."
)
@click.option("--broker", required=True, metavar="URL", help=BROKER_HELP)
@speed_flag
@start_flag
@recording_flags
def command(
    files: tuple[Path, ...],
    rig: str,
    broker: str,
    speed: float,
    start: float | None,
    recording: dict[str, Any],
) -> None:
    """Send recordings to a broker, as a live rig would.

    They go to rigwatch/NAME/samples in order, 2 s apart in sample time, with every digit kept.

    \b
      rigwatch publish before.csv after.csv --rig press --broker mqtt://127.0.0.1 --speed 10
    """
    import asyncio

    from rigwatch.config import MqttSettings, check_rig_name
    from rigwatch.core.wire import SourceSettings
    from rigwatch.io.publisher import publish

    check_rig_name(rig)
    settings = MqttSettings.from_url(broker)
    source = apply_recording_flags(SourceSettings.model_validate({}), recording)
    start = round(time.time()) if start is None else start
    with progress("Reading") as show:
        # A fault in the last row must not leave a daemon with half of the samples.
        spans: list[tuple[float, float]] = []
        for path in files:
            spans.append(_span(path, source, lambda done: show((len(spans) + done) / len(files))))
    seconds = sum(end - first + PAUSE_S for first, end in spans) - PAUSE_S
    blocks = _in_sequence(files, spans, source, start)
    with progress(f"Publishing {rig}") as show:
        asyncio.run(
            publish(settings, rig, blocks, speed, lambda b: show((b.end - start) / seconds))
        )
    click.echo(f"Published sample times {start:.3f} to {start + seconds:.3f}.", err=True)


def _span(
    path: Path, source: "SourceSettings", show: Callable[[float], None]
) -> tuple[float, float]:
    """The times at which a recording starts and ends."""
    from rigwatch.io.recordings import ReadingNotes, read_blocks

    log = ReadingNotes()
    spans = [(block.start, block.end) for block in read_blocks(path, source, show, log)]
    if log.units != log.stated_units:
        keys = (f'channels.{n}.unit = "{u.text}"' for n, u in log.stated_units.items() if u)
        log.warnings.append(f"it is sent in its own units, so the rig needs {', '.join(keys)}")
    for warning in log.warnings:
        click.echo(f"Warning: {path}: {warning}.", err=True)
    return spans[0][0], spans[-1][1]


def _in_sequence(
    files: Sequence[Path],
    spans: Sequence[tuple[float, float]],
    source: "SourceSettings",
    start: float,
) -> Iterator["Block"]:
    from rigwatch.io.recordings import read_blocks

    for path, (first, end) in zip(files, spans, strict=True):
        for block in read_blocks(path, source, convert=False):
            yield replace(block, start=start + (block.start - first))
        start += end - first + PAUSE_S
