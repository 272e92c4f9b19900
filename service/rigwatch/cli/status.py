"""`rigwatch status`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from rigwatch.cli.output import moment, print_json
from rigwatch.cli.remote import connect, daemon_flags

_COLOURS = {"healthy": "green", "changed": "red", "bad_data": "yellow", "no_data": "yellow"}


@click.command("status")
@click.argument("rig", required=False)
@daemon_flags
def command(rig: str | None, url: str | None, config: Path | None, as_json: bool) -> None:
    """Show each rig's state, equation and firing alerts.

    Asks a running daemon, and lists the worst rigs first. Name a RIG to see that one alone.
    """
    daemon = connect(url, config)
    fleet = daemon.fleet()
    for part, why in fleet["problems"].items():
        click.echo(f"The daemon is not ready. {part}: {why}", err=True)
    if not fleet["rigs"]:
        click.echo("The daemon has no rigs. `rigwatch init FILE` suggests one.", err=True)
    for each in [daemon.rig(rig)] if rig else fleet["rigs"]:
        if as_json:
            print_json(each)
        else:
            click.echo("\n  ".join(_lines(each)))


def _lines(rig: dict[str, Any]) -> Iterator[str]:
    state = click.style(rig["state"].replace("_", " "), fg=_COLOURS.get(rig["state"]))
    progress = f" ({rig['progress']:.0%})" if rig["state"] == "learning" else ""
    yield f"{click.style(rig['rig'], bold=True)}: {state}{progress}"
    if rig["reason"]:
        yield rig["reason"]
    for location, equation in rig["equations"].items():
        yield f"{location}: {equation['text']}" if len(rig["equations"]) > 1 else equation["text"]
    for alert in rig["alerts"]:
        seen = ", acknowledged" if alert["acknowledged"] else ""
        yield f"{alert['severity']}{seen}: {alert['message']}"
        yield f"  since {moment(alert['since'])}, id {alert['id']}"
