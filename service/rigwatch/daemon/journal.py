"""Messages into the journals of the rigs that they are for."""

import time
from collections.abc import Callable, Mapping, Sequence

from paho.mqtt.client import MQTTMessage

from rigwatch.core.wire.limits import Rejected, check_size
from rigwatch.daemon.logs import log
from rigwatch.daemon.metrics import Metrics
from rigwatch.daemon.plan import Plan
from rigwatch.daemon.routing import Router
from rigwatch.io.state.store import Entry, Store


class Journal:
    """`on_queued` is told of each rig that has something new in its journal."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        router: Router,
        metrics: Metrics,
        on_queued: Callable[[str], None],
    ) -> None:
        self._plan, self._store, self._router, self._metrics = plan, store, router, metrics
        self._on_queued = on_queued

    def note_losses(self, causes: Mapping[str, str]) -> None:
        """Tell each of these rigs why its messages are not reaching it."""
        with self._store.transaction():
            for rig, why in causes.items():
                self._store.append(rig, Entry("lost", time.time(), why))
        for rig in causes:
            self._on_queued(rig)

    def keep(self, messages: Sequence[MQTTMessage]) -> None:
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
