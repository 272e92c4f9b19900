"""A wait for the compiler is explained, and only a real one."""

import threading

import click
import numba
from click.testing import CliRunner

from rigwatch.cli.output import say_when_compiling
from rigwatch.core.monitor import Monitor
from rigwatch.io.compilation import COMPILING
from tests.daemon.harness import Peer, blocks_of, payloads
from tests.daemon.inline import InlineShard
from tests.servers import wait_for


def test_a_command_says_so_once_and_not_when_the_code_is_ready():
    loops = [numba.njit(lambda: 1), numba.njit(lambda: 2)]

    @click.command()
    def command():
        say_when_compiling()
        click.echo(sum(loop() for loop in loops))

    first, second = (CliRunner().invoke(command) for _ in range(2))
    assert (first.stdout, first.stderr) == ("3\n", f"{COMPILING}\n")
    assert (second.stdout, second.stderr) == ("3\n", "")


def test_a_shard_says_so_and_still_shows_its_rigs(tmp_path, mosquitto, monkeypatch, capsys):
    compiled = threading.Event()

    def feed(monitor, block):
        with numba.core.event.trigger_event("numba:compile"):
            compiled.wait(120)
        return []

    monkeypatch.setattr(Monitor, "feed", feed)
    monkeypatch.setattr("rigwatch.daemon.shard.SIGNALS_S", 0.01)
    messages = payloads(blocks_of(1))
    with InlineShard(tmp_path, mosquitto, {"press": {}}) as shard, Peer(mosquitto) as peer:
        peer.send("press", messages)
        wait_for(lambda: shard.ask("compiling"))
        assert shard.ask("detail", "press").summary.name == "press" and shard.ask("compiling")
        compiled.set()
        wait_for(lambda: not shard.ask("compiling"))
    assert COMPILING in capsys.readouterr().err
