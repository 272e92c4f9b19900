"""Subscribing to many filters at a broker that may refuse some of them."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from rigwatch.config import MqttSettings
from rigwatch.io.mqtt import BrokerDisconnected, MqttConnection, connect

# AWS IoT Core takes no more in one packet, and by default no more in one session.
FILTERS_AT_ONCE = 8
FILTERS_IN_AN_AWS_SESSION = 50
# A filter counts as refused after this many disconnections, since one may be chance.
HANG_UPS = 2


@dataclass(slots=True)
class MqttSubscriptions:
    """A `client`, with the QoS that each filter was `granted`, and those that were `refused`.

    `hang_ups` counts the connections that ended at each filter, asked for alone. It is 0 for
    one that was only among several.
    """

    client: MqttConnection
    hang_ups: Counter[str]
    granted: dict[str, int] = field(default_factory=dict)
    refused: set[str] = field(default_factory=set)

    @property
    def at_qos_0(self) -> list[str]:
        return sorted(each for each, qos in self.granted.items() if not qos)

    async def add(self, filters: Iterable[str]) -> None:
        for batch in _in_batches(filters):
            try:
                answers = await self.client.subscribe(batch)
                # RabbitMQ also fails the filters after a refused one, and then hangs up.
                for each in [each for each, qos in answers.items() if qos is None]:
                    answers |= await self.client.subscribe([each])
            except BrokerDisconnected:
                self.hang_ups.update(dict.fromkeys(batch, int(len(batch) == 1)))
                raise
            for each, qos in answers.items():
                if qos is None:
                    self.refused.add(each)
                else:
                    self.granted[each] = qos
                    self.refused.discard(each)

    async def remove(self, filters: Collection[str]) -> None:
        for batch in _in_batches(each for each in filters if self.hang_ups[each] < HANG_UPS):
            await self.client.unsubscribe(batch)
        for each in filters:
            self.granted.pop(each, None)
            self.refused.discard(each)


@asynccontextmanager
async def subscribed(
    broker: MqttSettings,
    filters: Collection[str],
    session: str | None = None,
    on_connect: Callable[[MqttConnection], None] = lambda _: None,
) -> AsyncIterator[MqttSubscriptions]:
    """A client that has every filter that the broker allows. A `session` is resumed.

    A filter at which the broker keeps hanging up counts as refused. Raises `BrokerError`.
    """
    hang_ups = Counter[str]()
    while True:
        async with connect(broker, session, resume=session is not None) as client:
            on_connect(client)
            refused = {each for each, count in hang_ups.items() if count >= HANG_UPS}
            held, suspects = MqttSubscriptions(client, hang_ups, refused=refused), set(hang_ups)
            try:
                await held.add(set(filters) - suspects)
                for each in sorted(suspects - refused):
                    await held.add([each])
            except BrokerDisconnected:
                continue
            yield held
            return


def refusal(filters: Iterable[str], granted: int) -> str:
    """A message that names the refused `filters` and the cure. `granted` counts the others."""
    first, *others = sorted(filters)
    more = f" and {len(others):,} more" if others else ""
    cure = "Allow it in the broker's access rules, or change the topic."
    if granted >= FILTERS_IN_AN_AWS_SESSION:
        cure += " If the broker limits the filters of a session, raise `shards`."
    if any(set(each) & set(" .") for each in (first, *others)):
        cure += " NATS takes no space in a topic, and its older versions no dot."
    return f"The broker refused the subscription to {first!r}{more}. {cure}"


def _in_batches(filters: Iterable[str]) -> list[list[str]]:
    ordered = sorted(filters)
    return [ordered[at : at + FILTERS_AT_ONCE] for at in range(0, len(ordered), FILTERS_AT_ONCE)]
