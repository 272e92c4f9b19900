"""`rigwatch export`: the raw samples from around an alert, as a recording."""

from pathlib import Path

import click

from rigwatch.cli.output import describe, json_flag, print_json
from rigwatch.core.errors import InputError


@click.command("export")
@click.argument("rig", required=False)
@click.argument("alert_id", metavar="[ALERT_ID]", required=False)
@click.option(
    "--config",
    required=True,
    type=click.Path(path_type=Path),
    help="The daemon's configuration, to find its state_dir.",
)
@click.option("--out", type=click.Path(path_type=Path), help="The .csv or .npz file to write.")
@click.option("--changed", is_flag=True, help="Only the samples since the change began.")
@json_flag
def command(
    rig: str | None,
    alert_id: str | None,
    config: Path,
    out: Path | None,
    changed: bool,
    as_json: bool,
) -> None:
    """Save the samples behind an alert, as a recording that `identify` reads.

    Without --out, lists the alerts whose samples are kept. Without ALERT_ID, takes the rig's
    latest. The daemon may be running or not.
    """
    from rigwatch.config import load_table
    from rigwatch.io.recordings import write_recording
    from rigwatch.io.state.evidence import AlertSamplesStore

    if out and not rig:
        raise InputError("name the rig whose samples are to be saved")
    state_dir = load_table(config, "state_dir").state_dir
    evidence = AlertSamplesStore(state_dir)
    alerts = [a for a in evidence.alerts() if rig in (None, a.rig) and alert_id in (None, a.id)]
    if out:
        alerts = alerts[-1:]
        if not (samples := alerts and evidence.samples(alerts[0].rig, alerts[0].id)):
            which = f"the alert {alert_id!r}" if alert_id else "any alert"
            raise InputError(f"{state_dir} holds no samples for {which} of {rig!r}")
        before = int((samples.time[:-1] < alerts[0].since).sum())
        samples = samples.cut(before, len(samples)) if changed else samples
        write_recording(out, [samples])
        told = f"Wrote {samples.end - samples.start:.3g} s of samples to {out}."
        if before and not changed:
            told += f" The first {before / samples.rate:.3g} s are from before the change."
        click.echo(told, err=True)
    elif not alerts:
        click.echo(f"{state_dir} holds no samples of such an alert.", err=True)
    for alert in alerts:
        if as_json:
            print_json(alert.to_json())
        else:
            click.echo(f"{alert.rig}  {alert.id}  {describe(alert).removeprefix('firing ')}")
