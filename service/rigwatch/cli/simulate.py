"""`rigwatch simulate`: a bundled rig, to a broker or a file."""

import json
import math
import shlex
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rigwatch.cli.output import progress
from rigwatch.cli.sending import (
    BROKER_HELP,
    SECONDS,
    FiniteFloatRange,
    speed_flag,
    start_flag,
    until_stopped,
)
from rigwatch.core.errors import InputError

if TYPE_CHECKING:
    from rigwatch.core.samples import Block
    from rigwatch_sim import Scenario, Simulation

MAX_FILE_SAMPLES = 200_000_000


@click.command("simulate")
@click.argument("name", metavar="SCENARIO", required=False)
@click.option("--list", "listing", is_flag=True, help="Show the scenarios.")
@click.option("--broker", metavar="URL", help=f"Publish to {BROKER_HELP}")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write .csv or .npz.")
@click.option("--rig", metavar="NAME", help="The rig's name on the broker.  [default: SCENARIO]")
@click.option(
    "--duration",
    type=SECONDS,
    metavar="S",
    help="Seconds of samples.  [default: the scenario's in a file, endless on a broker]",
)
@click.option("--fault", "faults", multiple=True, metavar="FAULT", help="Add a fault; repeatable.")
@click.option(
    "--excitation",
    type=click.Choice(["random", "sine", "sweep"]),
    help="In place of the random drive, at the same RMS.",
)
@click.option(
    "--noise", type=FiniteFloatRange(0, 10), metavar="SHARE", help="Sensor noise: 0.01 is 1%."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the drive and the noise.")
@speed_flag
@start_flag
def command(name: str | None, listing: bool, **flags: Any) -> None:
    """Run a simulated rig, to a broker or a file.

    \b
      rigwatch simulate --list
      rigwatch simulate duffing --out duffing.csv --duration 4
      rigwatch simulate stiffness --broker mqtt://127.0.0.1:1883 --speed 5

    A FAULT is one of these, then any of ,at=S ,ramp=S ,until=S in seconds from the start:

    \b
      x=-5%              a term, gap or exponent changes by a share (,link=2 in a chain)
      'sgn(v)=+3'        or by an amount, which is how a term appears
      force.gain=1.1     a channel is .stuck .clipped .spiking .noisy, or its .zero or .gain moves
      unseen=20          a force of this RMS that no sensor measures
      lost=0.2,every=5   samples are lost
    """
    from rigwatch_sim import SCENARIOS, SimulationError

    if listing:
        for each, scenario in SCENARIOS.items():
            outcome = f"at {scenario.faults[0].at:g} s: {scenario.alert}" if scenario.alert else ""
            click.echo(f"{each:20}{scenario.summary:48}{outcome}".rstrip())
        return
    if name is None or name.lower() not in SCENARIOS:
        problem = "name a scenario" if name is None else f"there is no scenario {name!r}"
        raise InputError(f"{problem}. Choose from {', '.join(SCENARIOS)}")
    if (flags["broker"] is None) == (flags["out"] is None):
        raise InputError("give either --broker URL or --out FILE")
    try:
        _run(name.lower(), SCENARIOS[name.lower()], flags)
    except SimulationError as error:
        raise InputError(str(error)) from None


def _run(name: str, scenario: "Scenario", flags: dict[str, Any]) -> None:
    from rigwatch_sim import Simulation
    from rigwatch_sim.notation import parse_fault

    rig = scenario.rig.under(flags["excitation"]) if flags["excitation"] else scenario.rig
    rig = rig if flags["noise"] is None else replace(rig, noise=flags["noise"])
    faults = [*scenario.faults, *map(parse_fault, flags["faults"])]
    seconds = flags["duration"] or (scenario.seconds if flags["out"] else math.inf)
    if seconds * rig.rate < 2:
        raise InputError(f"--duration: {seconds:g} s at {rig.rate:g} Hz is less than two samples")
    for fault in faults:
        if fault.at >= seconds:
            click.echo(f"Warning: the run ends before the fault at {fault.at:g} s.", err=True)
    simulation = Simulation(rig, faults, flags["seed"])
    if flags["out"]:
        _write(simulation, seconds, flags["out"], flags["start"] or 0.0)
        options = [
            f"--{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
            for key, value in scenario.settings.items()
        ]
        replay = shlex.join(["rigwatch", "replay", str(flags["out"]), *options])
        click.echo(f"Wrote {seconds:g} s of simulated samples. To watch them: {replay}", err=True)
    else:
        _send(simulation, seconds, name if flags["rig"] is None else flags["rig"], scenario, flags)


def _write(simulation: "Simulation", seconds: float, path: Path, start: float) -> None:
    from rigwatch.io.recordings import write_recording
    from rigwatch.io.simulated import simulated_blocks

    if seconds > (most := MAX_FILE_SAMPLES / simulation.rig.rate):
        raise InputError(f"--duration: a file of this rig holds at most {most:.0f} s")

    def blocks() -> Iterator["Block"]:
        block = None
        for block in filter(len, simulated_blocks(simulation, seconds, start)):
            show(simulation.time / seconds)
            yield block
        if block is None:
            raise InputError("every sample is lost, so there is nothing to write")

    with progress(f"Writing {path.name}") as show:
        write_recording(path, blocks())


def _send(
    simulation: "Simulation", seconds: float, rig: str, scenario: "Scenario", flags: dict[str, Any]
) -> None:
    import asyncio

    from rigwatch.config import MqttSettings, check_rig_name
    from rigwatch.io.publisher import publish
    from rigwatch.io.simulated import simulated_blocks

    broker = MqttSettings.from_url(flags["broker"])
    table = [f"[rigs.{json.dumps(check_rig_name(rig), ensure_ascii=False)}]"]
    table += [f"{key} = {json.dumps(value)}" for key, value in scenario.settings.items()]
    heading = f"Publishing to {broker.url}; Ctrl-C stops. The daemon's configuration needs:"
    click.echo("\n  ".join([heading, *table]), err=True)

    start = round(time.time()) if flags["start"] is None else flags["start"]
    blocks = simulated_blocks(simulation, seconds, start)
    bar = progress(f"Publishing {rig}") if seconds < math.inf else nullcontext(lambda _: None)
    with until_stopped(), bar as show:
        asyncio.run(
            publish(broker, rig, blocks, flags["speed"], lambda _: show(simulation.time / seconds))
        )
