"""Blocks of samples onto MQTT, in rigwatch's own payload, at the pace of a live rig or faster."""

import asyncio
import errno
import logging
import math
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import chain
from typing import Any

import aiomqtt

from rigwatch.config import MqttSettings, check_rig_name
from rigwatch.core.samples import Block
from rigwatch.core.wire import encode
from rigwatch.io.mqtt import (
    KEEPALIVE_S,
    NO_LOGIN,
    TIMEOUT_S,
    BrokerError,
    address_of,
    new_client_id,
)
from rigwatch.io.tls import tls_context

RECONNECT_S = 60.0
RETRY_S = 0.5
LOGIN_GRACE_S = 1.0
# At 25 bytes or less for each value, a message stays under a megabyte.
MAX_VALUES = 40_000
# And with this many, under the 128 KB of AWS IoT Core.
FEWER_VALUES = 4_000

# Every failure also arrives as an exception, which is reported once, with its context.
_SILENT_LOGGER = logging.Logger("mqtt", logging.CRITICAL)


async def publish(
    broker: MqttSettings,
    rig: str,
    blocks: Iterable[Block],
    speed: float = 1.0,
    on_sent: Callable[[Block], None] = lambda _: None,
) -> None:
    """Send `blocks` at `speed` times real time; at speed 0, as fast as the broker takes them.

    Each message waits for the broker's acknowledgement. A broker that goes away is retried for
    `RECONNECT_S`, and gets the unacknowledged message again: in parts, if it may have been too
    large. `blocks` is read off the event loop, and an empty one only marks time.
    """
    topic, speed = f"rigwatch/{check_rig_name(rig)}/samples", speed or math.inf
    asyncio.get_running_loop().set_exception_handler(_ignore_closed_socket)
    # Four messages a second keep a page lively; longer ones spare the broker's queue.
    seconds = min(1.0, speed / 4)
    messages = _cut(blocks, seconds, MAX_VALUES)
    block = await asyncio.to_thread(next, messages, None)
    if block is None:
        return
    origin, began, seq, give_up = block.start, time.monotonic(), 0, -math.inf
    while block is not None:
        logged_in = False
        try:
            async with _session(broker) as client:
                logged_in = True
                while block is not None:
                    await _sleep(began + (block.end - origin) / speed - time.monotonic())
                    if len(block):
                        await _send(client, topic, encode(block, seq))
                        seq, give_up = seq + 1, math.inf
                    on_sent(block)
                    block = await asyncio.to_thread(next, messages, None)
        except aiomqtt.MqttError as error:
            await _sleep(0)
            if block is None:
                return
            if logged_in and len(block) * len(block.channels) > FEWER_VALUES:
                messages = _cut(chain([block], messages), seconds, FEWER_VALUES)
                block = next(messages)
                continue
            give_up = min(give_up, time.monotonic() + RECONNECT_S)
            if time.monotonic() > give_up:
                hint = f"; {NO_LOGIN}" if "timed out" in str(error) and not logged_in else ""
                raise BrokerError(f"the broker at {broker.url}: {error}{hint}") from None
            await _sleep(RETRY_S)


def _ignore_closed_socket(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """aiomqtt starts to watch a socket one turn of the loop after it has something to write.

    After a pause of the process, that same turn finds the connection lost and closes the socket.
    The loss is also raised, and we reconnect, so only asyncio's traceback is left out.
    """
    is_closed = getattr(context.get("exception"), "errno", None) == errno.EBADF
    if not (is_closed and "add_writer" in context["message"]):
        loop.default_exception_handler(context)


@asynccontextmanager
async def _session(broker: MqttSettings) -> AsyncIterator[aiomqtt.Client]:
    """A login that is cancelled half way leaves aiomqtt's socket open, so it is let finish."""
    async with AsyncExitStack() as stack:
        login = asyncio.ensure_future(stack.enter_async_context(_client(broker)))
        try:
            client = await asyncio.shield(login)
        except asyncio.CancelledError:
            with suppress(aiomqtt.MqttError, TimeoutError):
                await asyncio.wait_for(login, LOGIN_GRACE_S)
            raise
        yield client


def _client(broker: MqttSettings) -> aiomqtt.Client:
    return aiomqtt.Client(
        *address_of(broker),
        username=broker.username,
        password=broker.password.get_secret_value() if broker.password else None,
        tls_context=tls_context(broker) if broker.uses_tls else None,
        identifier=new_client_id(),
        keepalive=KEEPALIVE_S,
        timeout=TIMEOUT_S,
        logger=_SILENT_LOGGER,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )


async def _send(client: aiomqtt.Client, topic: str, payload: bytes) -> None:
    """Publish one message, and fail as soon as the connection is lost.

    aiomqtt's `publish` goes on waiting after a disconnection, but its `messages` iterator ends.
    """

    async def hang_up() -> None:
        with suppress(aiomqtt.MqttError):
            async for _ in client.messages:
                pass

    sent = asyncio.create_task(client.publish(topic, payload, qos=1))
    lost = asyncio.create_task(hang_up())
    try:
        await asyncio.wait([sent, lost], return_when=asyncio.FIRST_COMPLETED)
        if not sent.done():
            raise aiomqtt.MqttError(
                f"it hung up at a message on {topic!r}; does it allow that topic and size?"
            )
        sent.result()
    finally:
        sent.cancel()
        lost.cancel()


async def _sleep(seconds: float) -> None:
    # Python 3.11's wait_for, inside the client, loses a cancellation that comes with the answer.
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    await asyncio.sleep(seconds)


def _cut(blocks: Iterable[Block], seconds: float, values: int) -> Iterator[Block]:
    for block in blocks:
        size = max(1, min(round(seconds * block.rate), values // len(block.channels)))
        for first in range(0, len(block) or 1, size):
            yield block.cut(first, first + size)
