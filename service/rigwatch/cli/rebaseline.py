"""`rigwatch rebaseline`"""

from pathlib import Path

import click

from rigwatch.cli.output import print_json
from rigwatch.cli.remote import connect, daemon_flags


@click.command("rebaseline")
@click.argument("rig")
@daemon_flags
def command(rig: str, url: str | None, config: Path | None, as_json: bool) -> None:
    """Accept a rig as it is now, after a repair or a refit.

    Resolves the alerts on its structure, and learns a new baseline from the samples that follow.
    Alerts on a stuck or dead sensor, on silence and on unusable messages keep firing. The old
    baseline stays on record. If the daemon has a token, set RIGWATCH_TOKEN.
    """
    daemon = connect(url, config)
    daemon.change("rebaseline", rig=rig)
    summary = daemon.rig(rig)
    if as_json:
        print_json(summary)
        return
    click.echo(
        f"The structure of {rig} is accepted as it is. A new baseline is learnt from the samples "
        "to come, and the old one stays on record."
    )
    for alert in summary["alerts"]:
        click.echo(f"Still firing: {alert['message']}")
