"""A wait for the compiler is explained, and only a real one."""

import click
import numba
from click.testing import CliRunner

from rigwatch.cli.output import say_when_compiling
from rigwatch.io.compilation import COMPILING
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


def test_a_shard_says_so_for_as_long_as_it_lasts(tmp_path, mosquitto, capsys):
    with InlineShard(tmp_path, mosquitto, {"press": {}}) as shard:
        with numba.core.event.trigger_event("numba:compile"):
            wait_for(lambda: shard.ask("compiling"))
        assert not shard.ask("compiling")
    assert COMPILING in capsys.readouterr().err
