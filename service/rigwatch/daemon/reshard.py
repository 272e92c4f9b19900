"""Changing the number of shards, with no message stranded and no baseline lost.

1. The new sessions subscribe, so the broker keeps for them whatever comes from now on.
2. The old sessions unsubscribe, and what the broker still holds for them goes into their journals.
3. Every rig's rows are copied to its new shard, and one commit makes the new layout live.
4. The old sessions and files are discarded.

A move that is cut short is carried on at the next start. A message that arrives between steps 1
and 2 is received twice, and its second copy is dropped like any other repeat.
"""

from contextlib import ExitStack, closing

from rigwatch.daemon.config import Config
from rigwatch.daemon.intake import MqttIntake
from rigwatch.daemon.logs import log
from rigwatch.daemon.metrics import Metrics
from rigwatch.daemon.shard_spec import ShardSpec
from rigwatch.io.mqtt import connect
from rigwatch.io.state.layout import LayoutStore, ShardLayout
from rigwatch.io.state.store import ShardStore
from rigwatch.io.subscriptions import subscribed
from rigwatch.io.threads import in_thread, task_group


async def ensure_layout(config: Config, layouts: LayoutStore, shards: int) -> ShardLayout:
    """Create or finish moving to a layout of `shards` shards, discard the others, and return it."""
    while True:
        live = layouts.live()
        others = [each for each in layouts.listed() if each != live]
        if not others:
            if live and live.shards == shards:
                return live
            layouts.add(shards)
        elif live is None:
            layouts.switch_to(others[0], [])
        elif others[0].number > live.number:
            await _move(config, layouts, live, others[0])
        else:
            await _discard(config, layouts, others[0])


async def _move(config: Config, layouts: LayoutStore, old: ShardLayout, new: ShardLayout) -> None:
    log.info("moving rigs to a new number of shards", old=old.shards, new=new.shards)
    with ExitStack() as stack:
        # Taking the leases shuts out any shard that an earlier supervisor left running.
        stores = [
            stack.enter_context(closing(await in_thread(ShardStore, old.folder_of(shard))))
            for shard in range(old.shards)
        ]
        for shard in range(new.shards):
            spec = ShardSpec(config, new, shard)
            async with subscribed(config.mqtt, spec.router().filters, spec.session):
                pass
        async with task_group() as tasks:
            for shard, store in enumerate(stores):
                tasks.create_task(_drain(ShardSpec(config, old, shard), store), name="drain")
        await in_thread(layouts.switch_to, new, stores)


async def _drain(spec: ShardSpec, store: ShardStore) -> None:
    """Unsubscribe an old shard's session, and store what the broker still holds for it."""
    intake = MqttIntake(spec, store, router := spec.router(), Metrics(spec.shard))
    with store.transaction():
        filters = store.subscriptions() | router.filters
    async with subscribed(spec.config.mqtt, filters, spec.session, intake.check_session) as held:
        client, allowed = held.client, [*held.granted, spec.session][:1]
        await held.remove(filters)
        while True:
            if not await intake.receive(client):
                # A round trip, so that a broker that is only slow is not taken for empty.
                await client.unsubscribe(allowed)
                if not await intake.receive(client, timeout=0):
                    return


async def _discard(config: Config, layouts: LayoutStore, layout: ShardLayout) -> None:
    """Have the broker forget a layout's sessions, and delete its files."""
    for shard in range(layout.shards):
        async with connect(config.mqtt, layout.session_of(shard)):
            pass
    layouts.forget(layout)
