"""Connections to the broker. Whatever reaches into aiomqtt's private parts is in this file."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiomqtt
from paho.mqtt.client import Client, MQTTMessage

from rigwatch.config import MqttSettings
from rigwatch.core.errors import RigwatchError
from rigwatch.io.tls import tls_context

TIMEOUT_S = 10
KEEPALIVE_S = 15
FILTERS_AT_ONCE = 100
# By default, Mosquitto sends no more than this until it has an acknowledgement.
GROUP = 20
GROUP_WAIT_S = 0.05

Answer = TypeVar("Answer")

# Every failure also arrives as an exception, which is reported once, with its context.
_UNHEARD = logging.Logger("mqtt", logging.CRITICAL)


class BrokerError(RigwatchError):
    """The broker could not be reached, refused us, or went away."""


class Connection(aiomqtt.Client):
    """A client that hands messages over in groups, and acknowledges them only when told to."""

    def __init__(self, broker: MqttSettings, session: str | None, resume: bool) -> None:
        address = urlsplit(broker.url)
        super().__init__(
            address.hostname or "",
            address.port or (8883 if broker.uses_tls else 1883),
            username=broker.username,
            password=broker.password.get_secret_value() if broker.password else None,
            tls_context=tls_context(broker) if broker.uses_tls else None,
            # A broker may admit clients by the start of their ids.
            identifier=session or f"rigwatch{secrets.token_hex(7)}",
            clean_session=not resume,
            keepalive=KEEPALIVE_S,
            logger=_UNHEARD,
            # Acknowledgements are tiny, and the broker sends nothing more until it has them.
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        self._inbox: list[MQTTMessage] = []
        self._stirred = asyncio.Event()
        self._dialled: asyncio.Future[None] = self._loop.create_future()
        self._client.manual_ack_set(True)
        self._client.on_message = lambda _client, _data, message: self._take(message)
        self._disconnected.add_done_callback(self._hang_up)

    async def listen_to(self, filters: Iterable[str]) -> None:
        """Subscribe at QoS 1. A filter that the broker refuses is an error."""
        for some in _in_batches(filters):
            codes = await self.subscribe([(each, 1) for each in some])
            for each, code in zip(some, codes, strict=False):
                if code not in (0, 1):
                    raise aiomqtt.MqttError(f"the subscription to {each} was refused")

    async def stop_listening_to(self, filters: Iterable[str]) -> None:
        for some in _in_batches(filters):
            await self.unsubscribe(some)

    async def receive(self, patience: float) -> list[MQTTMessage]:
        """The next group of messages, which is empty if none comes in `patience` seconds."""
        if await self._gather(1, patience):
            await self._gather(GROUP, GROUP_WAIT_S)
        group, self._inbox = self._inbox, []
        return group

    async def receive_for(self, seconds: float) -> AsyncIterator[MQTTMessage]:
        """Each message of the next `seconds`, acknowledged at once."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.acknowledge(group := await self.receive(left))
            for message in group:
                yield message

    def acknowledge(self, messages: Iterable[MQTTMessage]) -> None:
        """Let the broker forget `messages`. MQTT wants this done in order of arrival."""
        for message in messages:
            self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        """Close the socket, which aiomqtt leaves open after a failed or cancelled login."""
        if self._dialled.done():
            self._client._sock_close()
        else:
            self._dialled.add_done_callback(lambda _: self.close())

    async def _gather(self, count: int, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while len(self._inbox) < count:
                    if self._disconnected.done():
                        raise aiomqtt.MqttError("the connection was lost")
                    self._stirred.clear()
                    await self._stirred.wait()
        return bool(self._inbox)

    def _take(self, message: MQTTMessage) -> None:
        self._inbox.append(message)
        if len(self._inbox) == 1 or len(self._inbox) >= GROUP:
            self._stirred.set()

    def _hang_up(self, disconnected: asyncio.Future[None]) -> None:
        disconnected.exception()  # Or asyncio would print it.
        self._stirred.set()

    def _client_connect(self) -> None:
        """This runs in a thread, which goes on to open the socket even if we are cancelled."""
        try:
            super()._client_connect()
        finally:
            self._loop.call_soon_threadsafe(self._dialled.set_result, None)

    async def _wait_for(self, fut: Awaitable[Answer], timeout: float | None) -> Answer:
        """aiomqtt's own waits on after the connection is lost, and can lose a cancellation."""
        answer = asyncio.ensure_future(fut)
        try:
            either = (answer, self._disconnected)
            await asyncio.wait(either, timeout=TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
        finally:
            if answer is not self._disconnected:
                answer.cancel()
        if self._disconnected.done():
            raise aiomqtt.MqttError(f"the connection was lost ({self._disconnected.exception()})")
        raise aiomqtt.MqttError(f"no answer in {TIMEOUT_S} s")

    def _on_socket_register_write(self, client: Client, userdata: object, sock: Any) -> None:
        """aiomqtt's own watches the descriptor even if the socket has been closed meanwhile."""

        def write() -> None:
            try:
                client.loop_write()
            except Exception as error:
                if not self._disconnected.done():
                    self._disconnected.set_exception(error)

        def watch() -> None:
            if sock.fileno() >= 0:
                self._loop.add_writer(sock.fileno(), write)

        self._loop.call_soon_threadsafe(watch)

    def _on_disconnect(self, *details: object) -> None:
        # aiomqtt overlooks a broker that hangs up before the login is answered.
        if not self._connected.done():
            why = "it hung up; does it want TLS, or a client certificate?"
            self._connected.set_exception(aiomqtt.MqttError(why))
        super()._on_disconnect(*details)  # type: ignore[arg-type]


@asynccontextmanager
async def connect(
    broker: MqttSettings, session: str | None = None, *, resume: bool = False
) -> AsyncIterator[Connection]:
    """A connected client. Any MQTT failure, also inside the block, becomes a `BrokerError`.

    With `resume`, the broker keeps the `session` while we are away, and each message until it is
    acknowledged. Without, whatever it kept for the `session` is discarded.
    """
    client = Connection(broker, session, resume)
    try:
        await client.__aenter__()
        try:
            yield client
        finally:
            # A failed goodbye must not hide what ended the block, least of all a cancellation.
            with suppress(aiomqtt.MqttError):
                await client.__aexit__(None, None, None)
    except aiomqtt.MqttError as error:
        raise BrokerError(f"the broker at {broker.url}: {error}") from None
    finally:
        client.close()


def _in_batches(filters: Iterable[str]) -> list[list[str]]:
    ordered = sorted(filters)
    return [ordered[at : at + FILTERS_AT_ONCE] for at in range(0, len(ordered), FILTERS_AT_ONCE)]
