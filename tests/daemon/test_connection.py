"""A connection to a real broker that ends at an awkward moment leaves nothing behind."""

import ast
import asyncio
import gc
import inspect
import socket
import threading
from types import SimpleNamespace

import pytest
from paho.mqtt.client import Client

from rigwatch.config import MqttSettings
from rigwatch.io import mqtt, publisher
from rigwatch.io.mqtt import BrokerError, connect
from tests.daemon.fussy import PUBLISH, Fussy
from tests.servers import Mosquitto


def tracebacks_of(work):
    """What asyncio would print while `work` runs."""

    async def watch():
        caught = []
        asyncio.get_running_loop().set_exception_handler(lambda _, error: caught.append(error))
        await work()
        await asyncio.sleep(0)
        return caught

    return asyncio.run(watch())


def test_a_connection_lost_just_before_a_write(mosquitto):
    async def lose():
        with pytest.raises(BrokerError):
            async with connect(MqttSettings(url=mosquitto.url)) as client:
                client.acknowledge([SimpleNamespace(mid=1, qos=1)])
                client._client.socket().shutdown(socket.SHUT_RD)
                client._client.loop_read()
                await client.receive(60)

    assert tracebacks_of(lose) == []


@pytest.mark.parametrize("opens_first", [False, True])
def test_a_connection_cancelled_while_its_socket_is_being_opened(
    mosquitto, monkeypatch, opens_first
):
    began, may_open, sockets = threading.Event(), threading.Event(), []
    opened, reconnect = threading.Event(), Client.reconnect

    def held_back(client):
        began.set()
        may_open.wait()
        reconnect(client)
        sockets.append(client.socket())
        opened.set()

    async def listen():
        async with connect(MqttSettings(url=mosquitto.url)):
            await asyncio.Future()

    async def cancel():
        listening = asyncio.create_task(listen())
        await asyncio.to_thread(began.wait)
        listening.cancel()
        if not opens_first:
            await asyncio.wait([listening])
        may_open.set()
        opened.wait()
        await asyncio.wait([listening])
        await asyncio.get_running_loop().shutdown_default_executor()

    monkeypatch.setattr(Client, "reconnect", held_back)
    assert tracebacks_of(cancel) == []
    assert [each.fileno() for each in sockets] == [-1]


def test_no_private_name_of_an_mqtt_library_is_used():
    for module in (mqtt, publisher):
        tree = ast.parse(inspect.getsource(module))
        reached = [each for each in ast.walk(tree) if isinstance(each, ast.Attribute)]
        private = {ast.unparse(each.value) for each in reached if each.attr.startswith("_")}
        assert private <= {"self"}
    assert mqtt.MqttConnection.__bases__ == (object,)


@pytest.mark.parametrize(
    ("login", "refuses", "words"),
    [("", None, "Not authorized"), ("me:word@", PUBLISH, "rigwatch/a/samples")],
)
def test_the_publisher_says_why_it_is_refused(tmp_path, damaged, login, refuses, words):
    async def refused():
        settings = MqttSettings.from_url(broker.url.replace("//", f"//{login}"))
        with pytest.raises(BrokerError, match=words):
            await publisher.publish(settings, "a", damaged[:1], speed=0)
        gc.collect()

    with (
        Mosquitto(tmp_path, users={"me": "word"}) as real,
        Fussy(real, lambda kind, *_: kind == refuses) as broker,
    ):
        assert tracebacks_of(refused) == []


def test_a_socket_that_closes_before_it_is_watched_leaves_no_traceback(caplog):
    async def after_publishing():
        await publisher.publish(MqttSettings(), "press", [])
        loop = asyncio.get_running_loop()
        with socket.socket() as closed:
            loop.call_soon(loop.add_writer, closed.fileno(), list)
        loop.call_soon(int, "another fault")
        await asyncio.sleep(0)

    asyncio.run(after_publishing())
    assert [type(each.exc_info[1]) for each in caplog.records] == [ValueError]
