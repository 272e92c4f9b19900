"""Starts and stops the whole daemon: the state folder's lock, the web app and the shards."""

import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing

from rigwatch.core.events import Event
from rigwatch.daemon.cluster import on_cluster
from rigwatch.daemon.config import Config, preflight
from rigwatch.daemon.fleet import ShardedFleet
from rigwatch.daemon.host import ShardHost, ShardUnreachable
from rigwatch.daemon.logs import log, start_logging
from rigwatch.daemon.processes import ProcessHost
from rigwatch.daemon.reshard import ensure_layout
from rigwatch.daemon.shard_spec import ShardSpec
from rigwatch.daemon.shard_supervisor import ShardSupervisor
from rigwatch.io.mqtt import BrokerError
from rigwatch.io.state.database import StateUnwritable
from rigwatch.io.state.layout import LayoutStore
from rigwatch.io.threads import task_group
from rigwatch.web.fleet import FaultInjector


@asynccontextmanager
async def running(
    config: Config,
    *,
    cluster: str | None = None,
    on_event: Callable[[Event], None] | None = None,
    faults: FaultInjector | None = None,
) -> AsyncIterator[ShardedFleet]:
    """Run the daemon for the length of the block, and then stop it in good order.

    `cluster` is the address of a Dask scheduler. `on_event` is told of each stored event.
    """
    # A shard's process imports this package too, and needs no web server.
    from rigwatch.daemon.serving import listen, serve

    preflight(config)
    start_logging(config.log)
    fleet = ShardedFleet(config)
    async with AsyncExitStack() as stack:
        layouts = stack.enter_context(closing(LayoutStore(config.state_dir)))
        port = stack.enter_context(listen(config.web))
        host = await stack.enter_async_context(on_cluster(cluster)) if cluster else ProcessHost()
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
    layouts: LayoutStore,
    host: ShardHost,
    fleet: ShardedFleet,
    on_event: Callable[[Event], None] | None,
) -> None:
    """Bring the layout to the wanted number of shards, and then supervise each of them."""
    while True:
        try:
            shards = config.shards or max(1, min(await host.capacity(), config.most_rigs))
            layout = await ensure_layout(config, layouts, shards)
            break
        except (
            ShardUnreachable,
            BrokerError,
            StateUnwritable,
            OSError,
            sqlite3.OperationalError,
        ) as error:
            await fleet.starting.wait(error)
    specs = [
        ShardSpec(config, layout, shard, on_event is not None) for shard in range(layout.shards)
    ]
    fleet.supervisors = [ShardSupervisor(host, spec, on_event) for spec in specs]
    fleet.starting.clear()
    async with task_group() as tasks:
        for supervisor in fleet.supervisors:
            tasks.create_task(supervisor.run(), name=f"shard {supervisor.spec.shard}")
        await fleet.ready()
        log.info("ready", shards=layout.shards, broker=config.mqtt.url)
