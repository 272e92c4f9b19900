"""`rigwatch status`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from rigwatch.cli.output import moment, print_json
from rigwatch.cli.remote import connect, daemon_flags

_STYLES: dict[str, dict[str, Any]] = {
    "healthy": {"fg": "green"},
    "changed": {"fg": "red"},
    "not_watched": {"fg": "red", "bold": True, "reverse": True},
    "bad_data": {"fg": "yellow"},
    "no_data": {"fg": "yellow"},
}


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
    if fleet.get("compiling"):
        click.echo("The daemon is compiling its numerical code, as it does once.", err=True)
    if not fleet["rigs"]:
        click.echo("The daemon has no rigs. `rigwatch init FILE` suggests one.", err=True)
    for each in [daemon.rig(rig)] if rig else fleet["rigs"]:
        if as_json:
            print_json(each)
        else:
            click.echo("\n  ".join(_lines(each, is_ready=not fleet["problems"])))


def _lines(rig: dict[str, Any], is_ready: bool) -> Iterator[str]:
    conditions = rig.get("conditions", [rig["state"]])  # An older daemon sends none, nor a notice.
    state = ", ".join(
        click.style(each.replace("_", " "), **_STYLES.get(each, {})) for each in conditions
    )
    if rig["state"] == "healthy" and not is_ready:
        state = "unknown (the daemon is not ready)"
    progress = f" ({rig['progress']:.0%})" if rig["state"] == "learning" else ""
    yield f"{click.style(rig['rig'], bold=True)}: {state}{progress}"
    if notice := rig.get("notice"):
        yield notice
    has_stopped = any(map(_stops_windows, rig["alerts"]))
    if rig["reason"] and not has_stopped:
        yield rig["reason"]
    age = (
        f"last seen {moment(rig['time'])} (sample time): "
        if has_stopped and rig["equations"]
        else ""
    )
    for location, equation in rig["equations"].items():
        where = f"{location}: " if len(rig["equations"]) > 1 else ""
        yield f"{age}{where}{equation['text']}"
    if rig.get("modes") and not rig["equations"]:
        frequencies = ", ".join(f"{mode['frequency']:.4g}" for mode in rig["modes"])
        yield f"{age}modes at {frequencies} Hz"
    for alert in rig["alerts"]:
        seen = ", acknowledged" if alert["acknowledged"] else ""
        yield f"{alert['severity']}{seen}: {alert['message']}"
        clock = {"rig": " (sample time)", "daemon": " (daemon's clock)"}.get(alert.get("clock"), "")
        yield f"  since {moment(alert['since'])}{clock}, id {alert['id']}"


def _stops_windows(alert: dict[str, Any]) -> bool:
    """Windows still come when it is a location's baseline that is too poor to judge by."""
    return alert["kind"] in ("no_data", "not_watched") and "location" not in alert
