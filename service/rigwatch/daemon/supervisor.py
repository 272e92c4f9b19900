"""The daemon as a whole."""

import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing

from rigwatch.core.events import Event
from rigwatch.daemon.cluster import on_cluster
from rigwatch.daemon.config import Config, preflight
from rigwatch.daemon.fleet import Shards
from rigwatch.daemon.host import Host, Lost
from rigwatch.daemon.keeper import Keeper
from rigwatch.daemon.logs import log, start_logging
from rigwatch.daemon.plan import Plan
from rigwatch.daemon.processes import Processes
from rigwatch.daemon.reshard import settle
from rigwatch.io.mqtt import BrokerError
from rigwatch.io.state.database import Unwritable
from rigwatch.io.state.layout import Layouts
from rigwatch.io.threads import task_group
from rigwatch.web.fleet import Faults


@asynccontextmanager
async def running(
    config: Config,
    *,
    cluster: str | None = None,
    on_event: Callable[[Event], None] | None = None,
    faults: Faults | None = None,
) -> AsyncIterator[Shards]:
    """Run the daemon for the length of the block, and then stop it in good order.

    `cluster` is the address of a Dask scheduler. `on_event` is told of each stored event.
    """
    # A shard's process imports this package too, and needs no web server.
    from rigwatch.daemon.serving import listen, serve

    preflight(config)
    start_logging(config.log)
    fleet = Shards(config)
    async with AsyncExitStack() as stack:
        layouts = stack.enter_context(closing(Layouts(config.state_dir)))
        port = stack.enter_context(listen(config.web))
        host = await stack.enter_async_context(on_cluster(cluster)) if cluster else Processes()
        tasks = await stack.enter_async_context(task_group())
        parts = [
            tasks.create_task(_supervise(config, layouts, host, fleet, on_event), name="shards"),
            tasks.create_task(serve(port, fleet, config.web, faults), name="web"),
            tasks.create_task(fleet.watch(), name="watch"),
        ]
        log.info("started", page=config.web.url, state_dir=str(config.state_dir))
        yield fleet
        for part in parts:
            part.cancel()


async def _supervise(
    config: Config,
    layouts: Layouts,
    host: Host,
    fleet: Shards,
    on_event: Callable[[Event], None] | None,
) -> None:
    while True:
        try:
            shards = config.shards or max(1, min(await host.capacity(), config.most_rigs))
            layout = await settle(config, layouts, shards)
            break
        except (Lost, BrokerError, Unwritable, OSError, sqlite3.OperationalError) as error:
            await fleet.starting.back_off(error)
    plans = [Plan(config, layout, shard, on_event is not None) for shard in range(layout.shards)]
    fleet.keepers = [Keeper(host, plan, on_event) for plan in plans]
    fleet.starting.clear()
    async with task_group() as tasks:
        for keeper in fleet.keepers:
            tasks.create_task(keeper.keep(), name=f"shard {keeper.plan.shard}")
        await fleet.ready()
        log.info("ready", shards=layout.shards, broker=config.mqtt.url)
