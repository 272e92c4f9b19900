"""From the broker to the journal. A message is acknowledged only once it is on the disk."""

from collections.abc import Callable
from typing import NoReturn

from rigwatch.daemon.health import Trouble
from rigwatch.daemon.journal import Journal
from rigwatch.daemon.metrics import Metrics
from rigwatch.daemon.plan import Plan
from rigwatch.daemon.routing import Router
from rigwatch.io.mqtt import BrokerError, Connection, connect
from rigwatch.io.state.database import Unwritable
from rigwatch.io.state.store import Store

QUIET_S = 1.0


class Intake:
    """`on_queued` is told of each rig that has something new in its journal."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        router: Router,
        metrics: Metrics,
        on_queued: Callable[[str], None] = lambda rig: None,
    ) -> None:
        self._plan, self._store, self._router, self._metrics = plan, store, router, metrics
        self._journal = Journal(plan, store, router, metrics, on_queued)
        self.problems: dict[str, str] = {}
        self.broker = Trouble("broker", "not subscribed yet")
        self.disk = Trouble("state")

    async def run(self) -> NoReturn:
        while True:
            try:
                await self._listen()
            except BrokerError as error:
                await self.broker.back_off(error)
            except Unwritable as error:
                # We have hung up, so messages wait at the broker and not in our memory.
                await self.disk.back_off(error)

    async def _listen(self) -> NoReturn:
        store, wanted = self._store, self._router.filters
        # This also checks the lease: connecting would throw the present owner off the session.
        with store.transaction():
            stale = store.subscriptions() - wanted
            store.note_subscriptions(wanted | stale)
        async with connect(self._plan.config.mqtt, self._plan.session, resume=True) as client:
            # Some brokers will not end a subscription that this connection has not made.
            await client.listen_to(wanted | stale)
            if stale:
                await client.stop_listening_to(stale)
                with store.transaction():
                    store.note_subscriptions(wanted)
            self.broker.clear()
            while True:
                await self.take(client)
                self.disk.clear()

    async def take(self, client: Connection, patience: float = QUIET_S) -> bool:
        """Store and acknowledge one group of messages. False if the broker had none."""
        if messages := await client.receive(patience):
            await self._journal.keep(messages)
            client.acknowledge(messages)
        return bool(messages)
