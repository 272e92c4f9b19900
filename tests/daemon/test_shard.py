"""One shard against a real broker: bad input, floods, restarts and changes of settings."""

import json
import threading
import time

import pytest

from rigwatch.core.monitor import Monitor
from rigwatch.core.samples import Block
from rigwatch.core.wire import encode
from rigwatch.core.wire.limits import MAX_BYTES
from rigwatch.daemon import batch, fit_worker, fitting
from rigwatch.daemon.pipeline import Pipeline
from rigwatch.io.mqtt import MqttConnection
from rigwatch.io.state.evidence import AlertSamplesStore
from rigwatch_sim import Change
from tests.daemon.harness import START, Peer, blocks_of, payloads, replayed
from tests.daemon.inline import InlineShard
from tests.servers import wait_for

RIG = {"baseline": 16}
PRESS = {"press": RIG}


@pytest.fixture
def peer(mosquitto):
    with Peer(mosquitto) as peer:
        yield peer


def test_pauses_serve_a_calibration_and_a_baseline_s_checkpoint(
    tmp_path, mosquitto, peer, monkeypatch
):
    def recording(owner, name, what):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda x: done.append(what(x)) or real(x))

    done, messages = [], payloads(blocks_of(16))
    recording(Monitor, "prepare", lambda monitor: ("prepared", monitor.progress))
    recording(Pipeline, "checkpoint", lambda pipeline: ("saved", bool(pipeline.monitor.baseline)))
    monkeypatch.setattr(batch, "MAX_REPLAY_S", 3600)
    with InlineShard(tmp_path, mosquitto, PRESS):
        peer.send("press", messages[:12])
        wait_for(lambda: ("prepared", 0.75) in done, 200)
        peer.send("press", messages[12:])
        wait_for(lambda: ("saved", True) in done, 200)


def test_stiffness_up_and_down_both_alert_with_the_right_sign(tmp_path, mosquitto, peer):
    factors = {"rose": 1.05, "fell": 0.95}
    with InlineShard(tmp_path, mosquitto, dict.fromkeys(factors, RIG)) as shard:
        for rig, factor in factors.items():
            peer.send(rig, payloads(blocks_of(42, [Change("x", factor, at=30)])))
        shard.wait_until_fitted(84)
        for rig, factor in factors.items():
            (alert,) = [each for each in shard.events(rig, "alert") if each["state"] == "firing"]
            assert alert["message"].startswith(f"Stiffness {rig}")
            assert alert["value"] / alert["baseline"] == pytest.approx(factor, abs=0.01)


def test_three_bad_payloads_are_counted_and_the_next_block_is_used(
    tmp_path, mosquitto, peer, damaged
):
    good = payloads(damaged[:4])
    with InlineShard(tmp_path, mosquitto, PRESS) as shard:
        peer.send("press", [*good[:3], b"\xff\xfe", good[3][:100], b"", good[3]])
        shard.wait_until_fitted(7)
        assert shard.metric("rejected_messages_total", rig="press") == 3
        assert [each["time"] for each in shard.events("press")] == [START + 4]


def test_data_resumes_after_the_broker_restarts_without_its_sessions(
    tmp_path, mosquitto, peer, damaged
):
    with InlineShard(tmp_path, mosquitto, PRESS) as shard:
        peer.send("press", payloads(damaged[:6]))
        shard.wait_until_delivered(6)
        mosquitto.kill()
        assert "broker" in wait_for(shard.problems)
        mosquitto.start()
        wait_for(lambda: not shard.problems())
        peer.send("press", payloads(damaged[6:12]))
        shard.wait_until_delivered(12)
        assert shard.events("press") == replayed("press", RIG, damaged[:12])


def test_a_restart_while_an_alert_fires_keeps_the_baseline_and_resolves_it_once(
    tmp_path, mosquitto, peer, damaged
):
    with InlineShard(tmp_path, mosquitto, PRESS) as shard:
        peer.send("press", payloads(damaged[:42]))
        shard.wait_until_fitted(42)
        before, baseline = shard.events("press"), shard.ask("detail", "press").baseline
        assert shard.ask("summaries")[0].firing
    peer.send("press", payloads(damaged[42:]))
    # Adding a rig disturbs no other.
    with InlineShard(tmp_path, mosquitto, PRESS | {"new": {}}) as shard:
        shard.wait_until_fitted(len(damaged) - 42)
        events = before + shard.events("press")
        assert shard.ask("detail", "press").baseline == baseline
    assert events == replayed("press", RIG, damaged)
    states = [each["state"] for each in events if each["event"] == "alert"]
    assert (states.count("firing"), states.count("resolved")) == (1, 1)


def test_a_message_that_was_stored_but_not_acknowledged_is_used_once(
    tmp_path, mosquitto, peer, damaged, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(MqttConnection, "acknowledge", lambda *_: None)
        with InlineShard(tmp_path, mosquitto, PRESS) as shard:
            peer.send("press", payloads(damaged[:5]))
            shard.wait_until_fitted(5)
    with InlineShard(tmp_path, mosquitto, PRESS) as shard:
        peer.send("press", payloads(damaged[5:6]))
        wait_for(lambda: shard.events("press"))
        assert shard.metric("messages_total") == 1
        assert shard.metric("dropped_samples_total") == 0


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"sensitivity": 0.8, "silence": 99}, None),
        ({"window": 5}, "window"),
        ({"channels": {"force": {"scale": 2.0}}}, "scale"),
    ],
)
def test_new_settings_keep_the_baseline_and_say_if_they_must_wait(
    tmp_path, mosquitto, peer, damaged, change, why
):
    with InlineShard(tmp_path, mosquitto, PRESS) as shard:
        peer.send("press", payloads(damaged[:24]))
        shard.wait_until_fitted(24)
        baseline = shard.ask("detail", "press").baseline
        assert baseline
    with InlineShard(tmp_path, mosquitto, {"press": RIG | change}) as shard:
        detail = shard.ask("detail", "press")
    assert (detail.baseline, detail.retired) == (baseline, [])
    assert why in detail.summary.notice if why else not detail.summary.notice


def test_a_rig_that_never_speaks_or_sends_only_rubbish_raises_no_data_once(
    tmp_path, mosquitto, peer, damaged
):
    rigs = {"mute": {"silence": 0.5}, "babbling": {"silence": 0.5}}
    began = time.time()
    with InlineShard(tmp_path, mosquitto, rigs) as shard:
        wait_for(lambda: peer.send("babbling", [b"{"]) or len(shard.events("babbling")) == 2)
        assert {each["kind"] for each in shard.events("babbling")} == {"no_data", "not_watched"}
        (alert,) = wait_for(lambda: shard.events("mute"))
        assert (alert["kind"], alert["state"]) == ("no_data", "firing")
        assert began + 0.5 <= alert["time"] <= time.time()
    with InlineShard(tmp_path, mosquitto, rigs | {"mute": {"silence": 60}}) as shard:
        peer.send("mute", payloads(damaged[:1]))
        (resolved,) = wait_for(lambda: shard.events("mute"))
        assert (resolved["id"], resolved["state"]) == (alert["id"], "resolved")
        assert not shard.events("babbling")


def test_a_repeated_block_does_not_end_a_silence(tmp_path, mosquitto, peer, damaged):
    def states():
        return [each["state"] for each in shard.events("press", "alert")]

    with InlineShard(tmp_path, mosquitto, {"press": {"silence": 1}}) as shard:
        peer.send("press", payloads(damaged[:6]))
        shard.wait_until_fitted(6)
        wait_for(lambda: states()[-1:] == ["firing"])
        before = states()
        peer.send("press", payloads(damaged[5:6]))
        shard.wait_until_fitted(7)
        assert states() == before
        peer.send("press", payloads(damaged[6:7]))
        wait_for(lambda: states()[len(before) :][:1] == ["resolved"])
    assert not list(AlertSamplesStore(tmp_path / "state").alerts())


def test_a_flood_is_dropped_past_its_queue_and_other_rigs_are_served(
    tmp_path, mosquitto, peer, damaged, monkeypatch
):
    feed, relief = Monitor.feed, threading.Event()

    def slow_feed(monitor, block):
        relief.wait(0.2 if monitor.rig == "flood" else 0)
        return feed(monitor, block)

    monkeypatch.setattr(Monitor, "feed", slow_feed)
    flood, size = payloads(damaged), len(encode(damaged[0]))
    limits = {"queue_mb": 30 * size / 1e6}
    with InlineShard(tmp_path, mosquitto, PRESS | {"flood": {}}, limits=limits) as shard:
        peer.send("flood", flood)
        peer.send("press", payloads(damaged[:5]))
        wait_for(lambda: shard.events("press") == replayed("press", RIG, damaged[:5]))
        assert 0 < shard.metric("queue_bytes", rig="flood") < 32 * size
        relief.set()
        shard.wait_until_fitted(len(flood) + 5)
        dropped = shard.metric("dropped_messages_total", rig="flood")
        assert dropped > 0
        assert dropped + shard.metric("fit_seconds_count", rig="flood") == len(flood)
        assert shard.metric("dropped_messages_total", rig="press") == 0


def test_a_crowd_of_rigs_falls_behind_says_so_and_catches_up(
    tmp_path, mosquitto, peer, damaged, monkeypatch, capsys
):
    monkeypatch.setattr("rigwatch.daemon.recorder.BEHIND_S", fit_worker.ROUND_S)
    monkeypatch.setattr("rigwatch.daemon.logs.QUIET_S", 3600)
    feed = Monitor.feed
    monkeypatch.setattr(Monitor, "feed", lambda m, b: time.sleep(0.01) or feed(m, b))
    rigs, sent = (
        {f"rig {number}": RIG for number in range(fitting.WARM_UP_RIGS)},
        payloads(damaged[:6]),
    )
    with InlineShard(tmp_path, mosquitto, rigs) as shard:
        peer.publish((f"rigwatch/{rig}/samples", each) for each in sent for rig in rigs)
        shard.wait_until_fitted(len(rigs) * len(sent))
        events = {rig: shard.events(rig) for rig in rigs}
    assert events == {rig: replayed(rig, RIG, damaged[:6]) for rig in rigs}
    assert capsys.readouterr().err.count("fitting is behind") == 1


def test_a_fit_that_fails_is_counted_and_harms_no_other_rig(
    tmp_path, mosquitto, peer, damaged, monkeypatch, capsys
):
    feed = Monitor.feed
    monkeypatch.setattr(Monitor, "feed", lambda m, b: 1 / 0 if m.rig == "cursed" else feed(m, b))
    with InlineShard(tmp_path, mosquitto, PRESS | {"cursed": {}}) as shard:
        for rig in ("cursed", "press"):
            peer.send(rig, payloads(damaged[:8]))
        shard.wait_until_fitted(16)
        assert shard.metric("fit_failures_total", rig="cursed") == 8
        assert shard.events("press") == replayed("press", RIG, damaged[:8])
    assert capsys.readouterr().err.count("ZeroDivisionError") == 1


def test_wild_timestamps_and_clock_jumps_wedge_no_rig(tmp_path, mosquitto, peer, damaged):
    def shifted(blocks, seconds):
        return [Block(each.start + seconds, each.rate, each.channels) for each in blocks]

    wild = [*damaged[:6], *shifted(damaged[6:7], 1e9), *damaged[6:10]]
    blocks = [*wild, *shifted(damaged[10:22], 86400), *shifted(damaged[22:34], -86400)]
    with InlineShard(tmp_path, mosquitto, PRESS) as shard:
        peer.send("press", payloads(blocks))
        shard.wait_until_fitted(len(blocks))
        times = [each["time"] - START for each in shard.events("press", "window")]
    assert {10, 22 + 86400, 34 - 86400} <= set(times)
    assert max(times) < 1e6


def test_input_past_each_limit_is_counted_by_reason(tmp_path, mosquitto, peer, damaged):
    head = {"t0": START, "rate": 2048}
    past = {
        "too_large": b" " * (MAX_BYTES + 1),
        "too_deep": b"[" * 100_000,
        "too_many_samples": json.dumps(head | {"force": [0] * 100_001}),
        "bad_rate": json.dumps(head | {"rate": 1e9, "force": [0]}),
        "bad_time": json.dumps(head | {"t0": 1e18, "force": [0]}),
    }
    with InlineShard(tmp_path, mosquitto, PRESS) as shard:
        late = payloads(damaged[1:2])
        peer.send("press", [*past.values(), *payloads(damaged[:1] + damaged[2:12]), *late])
        shard.wait_until_fitted(len(past) + 12)
        for reason in past:
            assert shard.metric("rejected_messages_total", rig="press", reason=reason) == 1
        assert shard.metric("dropped_samples_total", reason="late") == len(damaged[1])
        assert shard.events("press")[-1]["time"] == START + 12


def test_a_wildcard_admits_rigs_up_to_its_limit_and_remembers_them(
    tmp_path, mosquitto, peer, damaged
):
    rigs = {"hall": {"max_rigs": 2, "payload": {"topic": "hall/{rig}/x"}}, "taken": {}}
    names = ["a b,c=d", "back\\slash", "taken", "second", "third"]
    with InlineShard(tmp_path, mosquitto, rigs) as shard:
        peer.publish((f"hall/{name}/x", each) for name in names for each in payloads(damaged[:4]))
        shard.wait_until_fitted(20)
        assert shard.metric("rejected_messages_total", reason="bad_name") == 8
        assert shard.metric("rejected_messages_total", reason="too_many_rigs") == 4
    with InlineShard(tmp_path, mosquitto, rigs) as shard:
        reached = {each.name: each.latest and each.latest.time for each in shard.ask("summaries")}
    assert reached == {"a b,c=d": START + 4, "second": START + 4, "taken": None}


def test_a_removed_rig_is_unsubscribed(tmp_path, mosquitto, peer, damaged, monkeypatch):
    with InlineShard(tmp_path, mosquitto, PRESS | {"gone": {}}):
        pass
    topics, acknowledge = [], MqttConnection.acknowledge

    def note(client, messages):
        topics.extend(each.topic for each in messages)
        acknowledge(client, messages)

    monkeypatch.setattr(MqttConnection, "acknowledge", note)
    with InlineShard(tmp_path, mosquitto, PRESS):
        for rig in ("gone", "press"):
            peer.send(rig, payloads(damaged[:1]))
        assert wait_for(lambda: topics) == ["rigwatch/press/samples"]
