"""From the broker to the journal. A message is acknowledged only once it is on the disk."""

import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from paho.mqtt.client import MQTTMessage

from rigwatch.core.wire.limits import Rejected, check_size
from rigwatch.daemon.health import Trouble
from rigwatch.daemon.logs import log
from rigwatch.daemon.metrics import Metrics
from rigwatch.daemon.plan import Plan
from rigwatch.daemon.routing import Router
from rigwatch.io.mqtt import BrokerError, Connection, connect
from rigwatch.io.state.database import Unwritable
from rigwatch.io.state.store import Entry, Store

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
        self._on_queued = on_queued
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
            self._keep(messages)
            client.acknowledge(messages)
        return bool(messages)

    def _keep(self, messages: Sequence[MQTTMessage]) -> None:
        store, now = self._store, time.time()
        room = self._plan.config.limits.queue_mb * 1e6
        queued: list[tuple[str, bool]] = []
        with store.transaction():
            for message in messages:
                entry = Entry("message", now, message.topic, bytes(message.payload))
                rigs = self._rigs_of(entry)
                if rigs and (not message.qos or store.is_new(message.mid, *entry[2:])):
                    queued += [(rig, bool(store.append(rig, entry, room))) for rig in rigs]
        for rig, had_room in queued:
            self._metrics.messages.labels(rig).inc()
            if had_room:
                self._on_queued(rig)
            else:
                self._metrics.overflow.labels(rig).inc()
                log.warning("dropping messages, because the rig's queue is full", rig=rig)

    def _rigs_of(self, entry: Entry) -> list[str]:
        """None for a message that is not worth the disk."""
        rigs = [""]
        try:
            rigs = self._router.route(entry.subject)
            check_size(entry.payload)
        except Rejected as error:
            for rig in rigs:
                self._metrics.messages.labels(rig).inc()
                self._metrics.reject(rig, entry.subject, error.reason, str(error))
            return []
        return rigs
