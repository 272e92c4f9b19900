"""Events as JSON on `rigwatch/<rig>/…`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import msgspec

from rigwatch.config import MqttSettings
from rigwatch.core.events import AlertEvent, BaselineEvent, Event, WindowEvent
from rigwatch.io.mqtt import connect
from rigwatch.io.sinks.base import Send
from rigwatch.io.tls import tls_context

_LEAVES = {WindowEvent: "equation", AlertEvent: "alerts", BaselineEvent: "baseline"}


class MqttSink:
    name = "mqtt"
    address: str | None = None
    batch = 100
    longest_wait = 5.0

    def __init__(self, broker: MqttSettings) -> None:
        self._broker = broker
        if broker.uses_tls:
            tls_context(broker)

    def render(self, event: Event) -> bytes:
        topic = f"rigwatch/{event.rig}/{_LEAVES[type(event)]}"
        return topic.encode() + b"\n" + msgspec.json.encode(event.to_json(), enc_hook=float)

    async def rehearse(self, aloud: bool) -> None:
        """The broker is tried by listening to it."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Send]:
        async with connect(self._broker) as client:

            async def publish(body: bytes) -> None:
                topic, _, payload = body.partition(b"\n")
                retain = not topic.endswith(b"/alerts")
                await client.publish(topic.decode(), payload, qos=1, retain=retain)

            async def send(bodies: Sequence[bytes]) -> None:
                for failure in await asyncio.gather(*map(publish, bodies), return_exceptions=True):
                    if failure:
                        raise failure

            yield send
