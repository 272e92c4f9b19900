"""`rigwatch check`: try a configuration before running it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rigwatch.cli.output import json_flag, moment, print_json
from rigwatch.cli.sending import FiniteFloatRange
from rigwatch.core.errors import InputError, RigwatchError

if TYPE_CHECKING:
    from rigwatch.daemon.check.rig import RigCheckReport
    from rigwatch.daemon.config import Config


@click.command("check")
@click.argument("config", metavar="CONFIG.toml", type=click.Path(path_type=Path))
@click.option(
    "--duration",
    type=FiniteFloatRange(min=0, max=3600),
    default=5.0,
    metavar="S",
    help="Seconds to listen for each rig's messages; 0 tries only the servers.  [default: 5]",
)
@click.option(
    "--notify", is_flag=True, help="Also send a test message to each [[notify]] receiver."
)
@json_flag
def command(config: Path, duration: float, notify: bool, as_json: bool) -> None:
    """Validate CONFIG.toml, try its servers, and show what each rig sends.

    Safe beside a running daemon. The exit status is 2 for a mistake in the file, and 1 if a server
    cannot be used, or a rig's messages or channels cannot be decoded. A silent rig is only
    reported.
    """
    import asyncio

    from rigwatch.daemon.config import load_config, preflight

    settings = load_config(config)
    preflight(settings)
    if notify and not settings.notify:
        raise InputError(f"--notify: {config} has no [[notify]] table")
    _show_part("config", str(config), None, as_json)
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        if failed := runner.run(_try(settings, duration, notify, as_json)):
            raise RigwatchError(f"not working: {', '.join(failed[:10])}")


async def _try(config: "Config", duration: float, notify: bool, as_json: bool) -> list[str]:
    """Returns the names of what failed."""
    from dataclasses import asdict

    from rigwatch.daemon.check.listening import listen
    from rigwatch.io.mqtt import BrokerError

    failed = []
    for sink in config.sinks():
        try:
            if tried := await sink.check(send_test=notify):
                _show_part(sink.name, tried, None, as_json)
        except RigwatchError as error:
            _show_part(sink.name, "", str(error), as_json)
            failed.append(sink.name)
    if duration:
        click.echo(f"Listening for {duration:g} s.", err=True)
    try:
        reports, found = await listen(config, duration)
    except BrokerError as error:
        _show_part("mqtt", config.mqtt.url, str(error), as_json)
        return [*failed, "mqtt"]
    _show_part("mqtt", config.mqtt.url, " ".join(found.failures), as_json, found.warnings)
    failed += ["mqtt"] if found.failures else []
    for each in reports if duration else ():
        if as_json:
            print_json({"check": "rig", "ok": not each.problems, **asdict(each)})
        else:
            click.echo(_described(each))
    return failed + [each.rig for each in reports if each.failed]


def _show_part(
    part: str, where: str, why: str | None, as_json: bool, warnings: Sequence[str] = ()
) -> None:
    problems = [why, *warnings] if why else list(warnings)
    if as_json:
        print_json({"check": part, "ok": not problems, "problems": problems})
    else:
        verdict = "FAIL" if why else "warn" if warnings else "ok"
        click.echo("\n        ".join([f"{verdict:6}{part}: {why or where}", *warnings]))


def _described(report: "RigCheckReport") -> str:
    heard = f"nothing decoded from {report.messages:,} messages"
    if report.samples:
        heard = (
            f"{', '.join(report.channels)} at {report.rate:g} Hz "
            f"({report.samples:,} samples in {report.messages:,} messages)"
        )
    verdict = "FAIL" if report.failed else "warn"
    first = f"{verdict if report.problems else 'ok':6}rig {report.rig}: {heard}"
    seen = [f"{name} {low:.3g} to {high:.3g}" for name, (low, high) in report.ranges.items()]
    latest = [f"at {moment(report.time)}: {', '.join(seen)}"] if report.time is not None else []
    return "\n        ".join([first, *latest, *report.problems])
