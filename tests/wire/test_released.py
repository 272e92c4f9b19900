"""A decoder carries on from a snapshot that the first release wrote."""

import msgspec
import pytest

from rigwatch.core.wire import Decoder, encode
from tests.wire.devices import START
from tests.wire.released import STOP, STORED, streams

STREAMS = {name: case for name, *case in streams()}


@pytest.mark.parametrize("name", STREAMS)
def test_it_gives_the_blocks_of_one_that_never_stopped(name):
    settings, messages = STREAMS[name]
    restored = Decoder.restore("own", settings, msgspec.msgpack.decode(STORED.read_bytes())[name])
    steady, fresh = Decoder("own", settings), Decoder("own", settings)
    for message in messages[:STOP]:
        steady.feed(*message, START)
    found, expected, forgetful = (
        [encode(block) for message in messages[STOP:] for block in each.feed(*message, START)]
        for each in (restored, steady, fresh)
    )
    assert found == expected != forgetful
