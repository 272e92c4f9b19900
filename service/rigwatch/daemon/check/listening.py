"""A configuration tried against its broker and devices, without touching any state."""

import difflib
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress

from paho.mqtt.client import MQTTMessage

from rigwatch.core.wire import Rejected, matches, rig_of, subscriptions
from rigwatch.core.wire.sparkplug.rebirth import RebirthRequester
from rigwatch.core.wire.topics import DottedTopicRestorer
from rigwatch.daemon.check.broker import (
    BrokerCheckReport,
    check_rig_names,
    check_sessions,
    subscribe_to_all,
)
from rigwatch.daemon.check.rig import MAX_VALUES_KEPT, RigCheck, RigCheckReport
from rigwatch.daemon.config import Config
from rigwatch.daemon.routing import TopicRouter
from rigwatch.io.mqtt import BrokerError, MqttConnection
from rigwatch.io.subscriptions import subscribed
from rigwatch.io.threads import task_group

BROWSE_S = 1.5
MAX_TOPICS = 1000
MAX_SUGGESTIONS = 20
_OWN_TOPICS = ("/equation", "/alerts", "/baseline")


class _InMemoryWildcardSlots:
    """The `WildcardSlotPool` of a wildcard table, in memory, since `check` must store nothing."""

    def __init__(self, _table: str, slots: int) -> None:
        self.names: set[str] = set()
        self._slots = slots

    def admit(self, rig: str) -> bool:
        if len(self.names) < self._slots:
            self.names.add(rig)
        return rig in self.names


async def listen(config: Config, seconds: float) -> tuple[list[RigCheckReport], BrokerCheckReport]:
    """What each rig sends in `seconds`, and what is amiss at the broker. Raises `BrokerError`."""
    router = TopicRouter(config, lambda rig: True, _InMemoryWildcardSlots)
    listeners = {rig: RigCheck(rig, settings) for rig, settings in router.rigs.items()}
    rejected: dict[str, str] = {}
    room = MAX_VALUES_KEPT
    found, dotted = BrokerCheckReport(), DottedTopicRestorer(router.filters)
    rebirths = RebirthRequester(router.tables)

    async def receive(client: MqttConnection) -> None:
        nonlocal room
        async for message in _messages(client, seconds):
            topic = dotted.restore(message.topic) or message.topic
            for request in rebirths.requests([(topic, bytes(message.payload))], time.time()):
                client.send(*request)
            try:
                for rig in router.route(topic):
                    if rig not in listeners:
                        listeners[rig] = RigCheck(rig, router.rigs[rig])
                    room = listeners[rig].receive(topic, bytes(message.payload), room)
            except Rejected as error:
                rejected.setdefault(str(error), topic)

    async with AsyncExitStack() as stack:
        clients = await subscribe_to_all(config.mqtt, router.filters, stack, found)
        async with task_group() as tasks:
            for client in clients:
                tasks.create_task(receive(client))
    await check_sessions(config.mqtt, found)
    await check_rig_names(config.mqtt, list(router.rigs), found)
    reports = [each.report(seconds) for each in listeners.values()]
    for table, settings in config.rigs.items():
        if settings.max_rigs:
            report = RigCheckReport(table, subscriptions(table, settings))
            report.problems = [
                f"{topic!r} was turned away: {why}"
                for why, topic in rejected.items()
                if rig_of(settings, topic)
            ]
            if not any(each is settings for each in router.rigs.values()):
                report.problems += [f"no rig spoke on {each}" for each in report.topics]
            reports += [report] if report.problems else []
    if seconds and (silent := [each for each in reports if not each.messages]):
        await _suggest_topics(config, router, silent)
    return reports, found


async def _messages(client: MqttConnection, seconds: float) -> AsyncIterator[MQTTMessage]:
    """Each message of the next `seconds`, acknowledged at once."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        client.acknowledge(group := await client.receive(left))
        for message in group:
            yield message


async def _suggest_topics(
    config: Config, router: TopicRouter, silent: list[RigCheckReport]
) -> None:
    """Add to each silent rig's report a topic in use that is spelt like its own."""
    others: set[str] = set()
    with suppress(BrokerError):  # Not every broker lets us hear everything.
        async with subscribed(config.mqtt, ["#"]) as held:
            async for message in _messages(held.client, BROWSE_S if held.granted else 0):
                if len(others) < MAX_TOPICS and not message.retain:
                    others.add(message.topic)
    ours = {topic for each in router.filters for topic in others if matches(each, topic)}
    unclaimed = [each for each in others - ours if not each.endswith(_OWN_TOPICS)]
    for report in silent[:MAX_SUGGESTIONS]:
        for close in difflib.get_close_matches(report.topics[0], unclaimed, 1):
            report.problems.append(f"but messages do come on {close!r}")
