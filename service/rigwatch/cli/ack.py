"""`rigwatch ack`"""

from pathlib import Path

import click

from rigwatch.cli.output import print_json
from rigwatch.cli.remote import connect, daemon_flags
from rigwatch.core.errors import InputError


@click.command("ack")
@click.argument("rig")
@click.argument("alert_ids", metavar="[ALERT_ID]...", nargs=-1)
@daemon_flags
def command(
    rig: str, alert_ids: tuple[str, ...], url: str | None, config: Path | None, as_json: bool
) -> None:
    """Mark a rig's firing alerts as seen.

    With no ALERT_ID, marks them all; `rigwatch status` shows the ids. An alert keeps firing until
    its cause is gone or, for a change in the structure, until the rig is rebaselined. If the
    daemon has a token, set RIGWATCH_TOKEN.
    """
    daemon = connect(url, config)
    firing = {alert["id"]: alert for alert in daemon.rig(rig)["alerts"]}
    if unknown := [each for each in alert_ids if each not in firing]:
        known = ", ".join(firing) or "none"
        raise InputError(f"No alert {unknown[0]!r} is firing on {rig!r}. Firing: {known}")
    if not firing:
        click.echo(f"No alert is firing on {rig}.", err=True)
    for each in dict.fromkeys(alert_ids or firing):
        daemon.change("ack", rig=rig, alert=each)
        if as_json:
            print_json(firing[each] | {"state": "updated", "acknowledged": True})
        else:
            click.echo(f"Acknowledged: {firing[each]['message']}")
