"""`rigwatch replay`."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rigwatch.cli.flags import FILE, cluster_flag, located, report_flag, rig_flags, settings_from
from rigwatch.cli.output import describe, json_flag, print_json, progress, write_page
from rigwatch.core.errors import InputError

if TYPE_CHECKING:
    from rigwatch.core.events import Event


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@rig_flags
@report_flag
@cluster_flag
@json_flag
def command(
    files: tuple[Path, ...], report: Path | None, cluster: str | None, as_json: bool, **flags: Any
) -> None:
    """Watch a recording as the daemon would, at full speed.

    The first seconds are taken as healthy; then each change raises an alert. Each file is
    watched on its own.

    \b
    rigwatch simulate stiffness --out rig.csv
    rigwatch replay rig.csv --report rig.html
    """
    from rigwatch.io.cluster import spread
    from rigwatch.io.recordings import ReadLog
    from rigwatch.offline import replay_file, replay_whole

    name, (settings, *others) = settings_from(flags)
    if others or (report and len(files) > 1):
        raise InputError("replay takes --mass once, and --report with one file only")
    jobs = [(located(path, cluster), name or path.stem, settings) for path in files]
    remote = spread(replay_whole, jobs, cluster)
    for path, job in zip(files, jobs, strict=True):
        with progress(path.name) as on_progress:
            log = ReadLog()
            events: Iterable[Event]
            events, log = next(remote) if cluster else (replay_file(*job, on_progress, log), log)
            if report:
                events = kept = list(events)
            lines = [] if as_json else [str(path), *timeline(events)]
            for event in events if as_json else ():
                print_json(event.to_json())
        for warning in log.warnings:
            click.echo(f"Warning: {path}: {warning}.", err=True)
        if lines:
            click.echo("\n".join(lines))
        if report:
            from rigwatch.report.replay import replay_page

            write_page(report, replay_page(path.name, kept))


def timeline(events: Iterable["Event"]) -> list[str]:
    """A line for each thing that happened, and a summary."""
    from rigwatch.core.events import AlertEvent, WindowEvent

    lines, statuses, alerts, last = [], Counter[str](), 0, None
    for event in events:
        if isinstance(event, WindowEvent):
            statuses[event.status] += 1
            news, last = not last or last.status != event.status, event
            if not news:
                continue
        alerts += isinstance(event, AlertEvent) and event.state == "firing"
        when = _when(event.time)
        lines.append(f"{when}  {describe(event)}".replace("\n", "\n" + " " * len(when)))
    shares = ", ".join(f"{count} {status}" for status, count in statuses.items())
    lines.append(
        f"{statuses.total()} windows ({shares}); {alerts or 'no'} alert{'s' * (alerts != 1)}."
    )
    if not statuses.keys() & {"healthy", "changed"}:
        short = "the usable samples ended first. Try a shorter --baseline"
        lines.append(f"Nothing was judged: {short if statuses['learning'] else 'see why above'}.")
    return lines


def _when(time: float) -> str:
    from rigwatch.core.samples import is_date

    if is_date(time):
        return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}Z"
    return f"{time:8.6g} s"
