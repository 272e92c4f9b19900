"""A disk that is smaller than the backlog, or full."""

import json
import threading
import time

from rigwatch.core.monitor import Monitor
from rigwatch.daemon import journal
from tests.command import printed
from tests.daemon.harness import Peer, payloads, points_of, replayed, stored
from tests.daemon.inline import InlineShard, Receiver
from tests.daemon.small_disk import DaemonOnSmallDisk
from tests.servers import wait_for

RIG = {"baseline": 16}


def test_a_backlog_twice_the_size_of_the_disk_is_worked_through(
    tmp_path, mosquitto, influx, damaged
):
    rigs = dict.fromkeys(["press", "bulky"], RIG | {"silence": 600})
    blocks = damaged[:40]
    daemon = DaemonOnSmallDisk(tmp_path, mosquitto, rigs, influx, megabytes=64, lease=600)
    with daemon, Peer(mosquitto) as peer:
        (shard,) = daemon.shards()
        shard.suspend()
        try:
            for each in payloads(blocks):
                peer.send("bulky", [each.ljust(3_000_000)])
                peer.send("press", [each])
        finally:
            shard.resume()
        daemon.wait_until_idle(2 * len(blocks))
        assert daemon.shards() == [shard]
    for rig in rigs:
        assert stored(influx, rig) == points_of(replayed(rig, RIG, blocks))


def test_short_of_room_messages_wait_at_the_broker_and_silence_is_not_held_against_a_rig(
    tmp_path, mosquitto, damaged, monkeypatch
):
    feed, relief, sent = Monitor.feed, threading.Event(), payloads(damaged[:12])
    monkeypatch.setattr(Monitor, "feed", lambda m, b: relief.wait(60) and feed(m, b))
    monkeypatch.setattr(journal, "RESERVE_BYTES", float("inf"))
    monkeypatch.setattr(journal, "SHORT_QUEUE_BYTES", most := 3.5 * len(sent[0]))
    monkeypatch.setattr(journal, "LONGEST_HOLD_S", 1)
    rigs = {"press": RIG, "mute": {"silence": 3}}
    with InlineShard(tmp_path, mosquitto, rigs) as shard, Peer(mosquitto) as peer:
        peer.send("press", sent)
        assert "nearly full" in wait_for(lambda: shard.problems().get("state"))
        assert 0 < shard.metric("queue_bytes") < most
        assert "wait at the broker" in dict(shard.ask("unwatched_causes"))["press"]
        relieved = time.time()
        shard.problems()
        relief.set()
        shard.wait_until_fitted(len(sent))
        assert shard.events("press") == replayed("press", RIG, damaged[:12])
        assert shard.metric("messages_total") == len(sent)
        wait_for(lambda: dict(shard.ask("unwatched_causes")) == dict.fromkeys(rigs))
        assert wait_for(lambda: shard.events("mute", "alert"))[0]["since"] > relieved - 0.5


def test_a_full_disk_is_shown_and_sent_and_so_is_its_end(tmp_path, mosquitto, influx, damaged):
    def told():
        return [json.loads(each.body)["message"] for each in receiver.requests]

    def outage():
        return [each for each in peer.alerts("press") if "cannot write" in each["message"]]

    sent = payloads(damaged[:30])
    with Receiver() as receiver, Peer(mosquitto, listen=True) as peer:
        notify = [{"url": f"json://127.0.0.1:{receiver.port}/"}]
        with DaemonOnSmallDisk(
            tmp_path, mosquitto, {"press": RIG}, influx, megabytes=32, lease=2, notify=notify
        ) as daemon:
            peer.send("press", sent[:24])
            wait_for(lambda: daemon.metric("windows_total", status="healthy"), 200)
            wait_for(lambda: daemon.rig("press")["state"] == "healthy")
            with daemon.full_disk():
                peer.send("press", sent[24:])

                (firing,) = wait_for(outage)
                assert (firing["kind"], firing["state"]) == ("not_watched", "firing")
                wait_for(lambda: any(firing["id"] in each for each in told()))
                assert daemon.http.get("/readyz").status_code == 503
                assert daemon.metric("alerting", rig="press", condition="not_watched") == 1
                assert daemon.metric("shard_up") == 0
                (status,) = printed("status", "--config", daemon.config)
                assert status["state"] == daemon.rig("press")["state"] != "healthy"
                assert [each["id"] for each in status["alerts"]] == [firing["id"]]
                assert "press" in (daemon.state_dir / "outages.json").read_text()

            wait_for(lambda: sum(firing["id"] in each for each in told()) == 2)
            wait_for(lambda: [each["state"] for each in outage()] == ["firing", "resolved"])
            assert daemon.rig("press")["state"] == "healthy"
            expected = points_of(replayed("press", RIG, damaged[:30]))
            wait_for(lambda: stored(influx, "press").items() >= expected.items())
    assert "Traceback" not in daemon.log
