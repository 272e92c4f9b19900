"""From the broker to the journal. A message is acknowledged only once it is on the disk."""

import time
from collections.abc import Callable
from typing import NoReturn

from rigwatch.core.wire.sparkplug.rebirth import RebirthRequester
from rigwatch.core.wire.topics import DottedTopicRestorer, subscriptions
from rigwatch.daemon.backoff import Backoff
from rigwatch.daemon.journal import JournalWriter
from rigwatch.daemon.logs import log
from rigwatch.daemon.metrics import Metrics
from rigwatch.daemon.routing import TopicRouter
from rigwatch.daemon.shard_spec import ShardSpec
from rigwatch.io.mqtt import BrokerError, MqttConnection
from rigwatch.io.state.database import StateUnwritable
from rigwatch.io.state.store import ShardStore
from rigwatch.io.subscriptions import MqttSubscriptions, refusal, subscribed

QUIET_S = 1.0
# How often a refused filter is asked for again, in case the broker's rules have changed.
ASK_AGAIN_S = 60.0


class MqttIntake:
    """Keeps a shard subscribed to its rigs' topics, and stores the messages that arrive.

    `on_queued` is called with each rig that has new entries in its journal.
    """

    def __init__(
        self,
        spec: ShardSpec,
        store: ShardStore,
        router: TopicRouter,
        metrics: Metrics,
        on_queued: Callable[[str], None] = lambda rig: None,
    ) -> None:
        self._spec, self._store, self._router, self._metrics = spec, store, router, metrics
        self._journal = JournalWriter(spec, store, router, metrics, on_queued)
        self._dotted = DottedTopicRestorer(router.filters)
        self._rebirths = RebirthRequester(router.tables)
        self.problems: dict[str, str] = {}
        self.broker = Backoff("broker", "not subscribed yet")
        self.disk = Backoff("state")

    async def run(self) -> NoReturn:
        while True:
            try:
                await self._listen()
            except BrokerError as error:
                await self.broker.wait(error)
            except StateUnwritable as error:
                # We have disconnected, so messages wait at the broker and not in our memory.
                await self.disk.wait(error)

    async def receive(self, client: MqttConnection, timeout: float = QUIET_S) -> bool:
        """Store and acknowledge one group of messages. False if the broker had none."""
        if messages := await client.receive(timeout):
            for message in messages:
                if topic := self._dotted.restore(message.topic):
                    message.topic = topic.encode()
            await self._journal.write(messages)
            client.acknowledge(messages)
            heard = ((each.topic, bytes(each.payload)) for each in messages)
            for topic, payload in self._rebirths.requests(heard, time.time()):
                log.info("asking a Sparkplug node for a rebirth", topic=topic)
                client.send(topic, payload)
        return bool(messages)

    def check_session(self, client: MqttConnection) -> None:
        """Log and count it if the broker has lost the subscriptions that it once granted."""
        with self._store.transaction():
            if not client.resumed and self._store.subscriptions():
                self._metrics.lost_sessions.inc()
                log.error(
                    "the broker has lost our session, and any messages sent while we were away",
                    cure="turn on its persistence, and lengthen the expiry of its sessions",
                )
                self._store.note_subscriptions([])

    async def _listen(self) -> NoReturn:
        spec, wanted = self._spec, self._router.filters
        # This also checks the lease: connecting would disconnect the shard's present owner.
        with self._store.transaction():
            stale = self._store.subscriptions() - wanted
        # Some brokers will not end a subscription that this connection has not made.
        filters = wanted | stale
        async with subscribed(spec.config.mqtt, filters, spec.session, self.check_session) as held:
            await held.remove(stale)
            while True:
                causes = self._record(held)
                self.broker.clear()
                await self._receive_for(held.client, ASK_AGAIN_S, causes)
                while not held.refused:
                    await self._receive_for(held.client, ASK_AGAIN_S, {})
                await held.add(held.refused)

    async def _receive_for(
        self, client: MqttConnection, seconds: float, causes: dict[str, str]
    ) -> None:
        """Receive for `seconds`, and keep noting a loss for each rig in `causes`."""
        end, due = time.monotonic() + seconds, 0.0
        # A pause as long as a rig's `silence` would be taken for the end of its losses.
        every = min([QUIET_S, *(self._router.rigs[rig].silence / 4 for rig in causes)])
        while (now := time.monotonic()) < end:
            if causes and now >= due:
                self._journal.note_losses(causes)
                due = now + every
            await self.receive(client, every)
            self.disk.clear()

    def _record(self, held: MqttSubscriptions) -> dict[str, str]:
        """Store and log what the broker granted. Returns why each refused rig loses data."""
        with self._store.transaction():
            still_wanted = self._store.subscriptions() & self._router.filters
            self._store.note_subscriptions(still_wanted | held.granted.keys())
        self._metrics.unsafe.set(len(unsafe := held.at_qos_0))
        if unsafe:
            log.warning(
                "the broker granted only QoS 0, so messages sent while we are away are lost",
                filter=unsafe[0],
                filters=len(unsafe),
            )
        if not held.refused:
            self.problems.pop("subscriptions", None)
            return {}
        self.problems["subscriptions"] = why = refusal(held.refused, len(held.granted))
        log.error("some rigs get no messages", part="subscriptions", why=why)
        return {
            rig: refusal(refused, len(held.granted))
            for rig, settings in list(self._router.rigs.items())
            if (refused := held.refused.intersection(subscriptions(rig, settings)))
        }
