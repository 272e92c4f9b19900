"""A decoder carries on from a snapshot that the first release wrote, and refuses an altered one."""

import msgspec
import pytest

from rigwatch.core.errors import RigwatchError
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


def records_in(value):
    """Every table that has fields, as opposed to channels, streams or reasons for its keys."""
    if isinstance(value, dict) and value.keys() & {"rate", "wait", "shift", "level", "stop"}:
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from records_in(each)


@pytest.mark.parametrize("is_released", [True, False])
@pytest.mark.parametrize("name", STREAMS)
def test_an_unknown_or_a_missing_field_is_refused(name, is_released):
    settings, snapshot = STREAMS[name][0], msgspec.msgpack.decode(STORED.read_bytes())[name]
    if not is_released:
        snapshot = Decoder.restore("own", settings, snapshot).snapshot()
    *head, body = msgspec.msgpack.decode(snapshot)
    state = msgspec.msgpack.decode(body)

    def restore():
        Decoder.restore(
            "own", settings, msgspec.msgpack.encode([*head, msgspec.msgpack.encode(state)])
        )

    kinds = {frozenset(record): record for record in records_in(state)}
    assert len(kinds) >= 4
    for record in kinds.values():
        for key in list(record):
            value = record.pop(key)
            with pytest.raises(RigwatchError, match="missing field"):
                restore()
            record[key] = value
        record["surplus"] = 1
        with pytest.raises(RigwatchError, match="unknown field surplus"):
            restore()
        del record["surplus"]
    restore()
