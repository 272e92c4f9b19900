"""Changing the number of shards, while messages wait at the broker."""

import asyncio
from contextlib import ExitStack

import pytest

from rigwatch.daemon import reshard
from rigwatch.io.mqtt import connect
from rigwatch.io.state.layout import LayoutStore
from tests.daemon.harness import Peer, payloads, replayed
from tests.daemon.inline import InlineShard, config_of, settle
from tests.servers import wait_for

RIG = {"baseline": 16}
RIGS = {"press": RIG, "hall": RIG | {"max_rigs": 5, "payload": {"topic": "hall/{rig}"}}}
TOPICS = {"press": "rigwatch/press/samples", "slide": "hall/slide", "frame": "hall/frame"}


@pytest.mark.parametrize("cut_short_in", [None, (LayoutStore, "switch_to"), (reshard, "_discard")])
def test_no_message_is_stranded_and_no_baseline_lost(
    tmp_path, mosquitto, damaged, monkeypatch, cut_short_in
):
    config, events = config_of(tmp_path, mosquitto, RIGS), {rig: [] for rig in TOPICS}

    def send(first, stop):
        with Peer(mosquitto) as peer:
            some = payloads(damaged[first:stop])
            peer.publish((topic, each) for each in some for topic in TOPICS.values())

    def watch(layout, first, stop):
        with ExitStack() as stack:
            numbers = range(layout.shards)
            shards = [
                stack.enter_context(InlineShard(tmp_path, mosquitto, RIGS, n)) for n in numbers
            ]
            send(first, stop)
            for rig in TOPICS:
                owner, end = shards[layout.shard_of(rig)], damaged[stop - 1].end
                wait_for(lambda o=owner, r=rig, t=end: t in [e["time"] for e in o.events(r)])
                events[rig] += owner.events(rig)

    old = settle(config, 2)
    watch(old, 0, 22)
    send(22, 32)
    if cut_short_in:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(*cut_short_in, lambda *_: 1 / 0)
            settle(config, 3)
        send(32, 36)
    new = settle(config, 3)
    watch(new, 36 if cut_short_in else 32, 40)

    assert any(old.shard_of(rig) != new.shard_of(rig) for rig in TOPICS)
    assert events == {rig: replayed(rig, RIG, damaged[:40]) for rig in TOPICS}
    assert list(config.state_dir.glob("layout-*")) == [new.folder]

    async def left_at_the_broker():
        async with connect(config.mqtt, old.session_of(0), resume=True) as client:
            return await client.receive(0.1)

    assert not asyncio.run(left_at_the_broker())
