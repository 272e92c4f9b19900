"""`rigwatch run`: the daemon."""

from pathlib import Path

import click

from rigwatch.cli.sending import until_stopped


@click.command("run")
@click.argument("config", metavar="CONFIG.toml", type=click.Path(path_type=Path))
@click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Run the shards on the workers of this Dask scheduler, such as tcp://scheduler:8786.",
)
def command(config: Path, cluster: str | None) -> None:
    """Watch the rigs in CONFIG.toml, until Ctrl-C or SIGTERM.

    Reads samples from MQTT, and sends equations and alerts to MQTT, InfluxDB and your receivers.
    `rigwatch init` writes a first configuration, and `rigwatch check` tries one out.
    """
    with until_stopped():
        import asyncio

        from rigwatch.daemon import running
        from rigwatch.daemon.config import load_config

        settings = load_config(config)

        async def watch() -> None:
            async with running(settings, cluster=cluster):
                await asyncio.Future()

        # The MQTT client needs a selector, which is not the default on Windows.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(watch())
