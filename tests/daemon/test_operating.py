"""A real daemon, as its operator meets it: commands, metrics, a full disk."""

import json
import sys

import psutil
import pytest
import yaml

from tests.command import printed, rigwatch
from tests.daemon.harness import Daemon, Peer, payloads, points_of, replayed, stored
from tests.manual.page import Page
from tests.servers import Prometheus, wait_for

RIG = {"baseline": 16}


def test_an_alert_is_seen_acknowledged_exported_and_accepted(tmp_path, mosquitto, damaged):
    with (
        Peer(mosquitto, listen=True) as peer,
        Daemon(tmp_path, mosquitto, {"press 1": RIG}) as daemon,
    ):
        config = ("--config", daemon.config)
        peer.send("press 1", payloads(damaged[:42]))
        daemon.wait_until_idle(42)
        (status,) = printed("status", *config)
        (alert,) = status["alerts"]
        assert (status["state"], alert["term"]) == ("changed", "x")
        assert "another rigwatch is using" in rigwatch("run", daemon.config, status=1).stderr

        rigwatch("ack", "press 1", alert["id"], *config)
        refusal = daemon.http.post("/api/ack", json={"rig": "press 1", "alert": "nonesuch"})
        assert refusal.status_code == 404
        daemon.wait_until_idle(42)
        baseline = daemon.rig("press 1")["baseline"]
        daemon.kill()

        assert [each["id"] for each in printed("export", *config)] == [alert["id"]]
        export = "export", "press 1", "--out", tmp_path / "alert.csv", *config
        assert "from before the change" in rigwatch(*export).stderr
        rigwatch(*export, "--changed")
        (found,) = printed("identify", tmp_path / "alert.csv")
        assert abs(found["equations"]["0-1"]["terms"]["x"]["value"] - alert["value"]) < 50
        missing = rigwatch("export", "other", "--out", tmp_path / "x.csv", *config, status=2)
        assert "holds no samples" in missing.stderr

        daemon.start()
        assert daemon.rig("press 1")["alerts"][0]["acknowledged"]
        rigwatch("rebaseline", "press 1", *config)
        now = daemon.rig("press 1")
        assert (now["state"], now["alerts"], now["baseline"]) == ("learning", [], None)
        assert [each["equations"] for each in now["retired"]] == [baseline["equations"]]
        assert [each["id"] for each in now["resolved"]] == [alert["id"]]
        shards = daemon.shards()
        assert daemon.stop() == 0
        assert not any(each.is_running() for each in shards)
        wait_for(lambda: peer.alerts("press 1")[-1]["state"] == "resolved")
    steps = [(each["state"], each["acknowledged"]) for each in peer.alerts("press 1")]
    assert steps.count(("firing", False)) == steps.count(("resolved", True)) == 1
    assert ("updated", True) in steps


def test_prometheus_scrapes_the_right_counts_from_every_shard(tmp_path, mosquitto, damaged):
    rigs = {"press": RIG, "slide": RIG, "frame": {"silence": 0.1}}
    daemon = Daemon(tmp_path, mosquitto, rigs, shards=2, log={"format": "json"})
    windows = [e for e in replayed("press", RIG, damaged[:42]) if e["event"] == "window"]
    with Prometheus(tmp_path / "prometheus", f"127.0.0.1:{daemon.port}") as prometheus, daemon:
        wait_for(lambda: prometheus.value("sum(rigwatch_shard_up)") == 2)
        with Peer(mosquitto) as peer:
            peer.send("press", payloads(damaged[:42]))
            good = payloads(damaged[:4])
            peer.send("slide", [b"\xff\xfe", good[0][:100], b"", *good, good[-1]])
        daemon.wait_until_idle(50)
        wanted = {
            "up": 1,
            "sum(rigwatch_shard_up)": 2,
            'rigwatch_messages_total{rig="press"}': 42,
            'sum(rigwatch_rejected_messages_total{rig="slide"})': 3,
            'sum(rigwatch_rejected_messages_total{reason="empty"})': 1,
            'rigwatch_dropped_samples_total{rig="slide",reason="repeated"}': len(damaged[0]),
            'sum(rigwatch_windows_total{rig="slide"})': 1,
            'sum(rigwatch_windows_total{rig="press"})': len(windows),
            'rigwatch_windows_total{status="healthy"}': sum(
                each["status"] == "healthy" for each in windows
            ),
            'rigwatch_fit_seconds_count{rig="press"}': 42,
            "sum(rigwatch_message_lag_seconds_count)": 49,
            "count(rigwatch_lag_seconds > 0)": 2,
            "sum(rigwatch_alerts_firing)": 2,
            'rigwatch_alerting{rig="press",condition="changed"}': 1,
            'rigwatch_alerting{rig="press",condition="not_watched"}': 0,
            'rigwatch_alerting{rig="frame",condition="no_data"}': 1,
            'rigwatch_rejected_messages_total{rig="press",reason="crashed"}': 0,
            'rigwatch_dropped_samples_total{rig="press",reason="late"}': 0,
            'rigwatch_dropped_messages_total{rig="press"}': 0,
            'rigwatch_fit_failures_total{rig="press"}': 0,
            'sum(rigwatch_shard_rejected_messages_total{reason="malformed"})': 2,
            "count(rigwatch_dropped_events_total + rigwatch_refused_events_total == 0)": 2,
            "sum(rigwatch_outbox_events)": 0,
        }
        (rules,) = yaml.safe_load(*Page("docs/operations.md").blocks("yaml"))["groups"]
        firing = {"RigNotWatched": 1, "RigChanged": 1, "MessagesLost": 2}
        for rule in rules["rules"]:
            wanted[f"count({rule['expr']}) or vector(0)"] = firing.get(rule["alert"], 0)
        seen = {}
        try:
            wait_for(
                lambda: seen.update({q: prometheus.value(q) for q in wanted}) or seen == wanted
            )
        finally:
            assert seen == wanted
    complaints = [json.loads(line) for line in daemon.log.splitlines() if "rejected" in line]
    assert sorted(each["reason"] for each in complaints) == ["empty", "malformed"]


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
def test_a_full_disk_is_reported_and_nothing_is_lost(tmp_path, mosquitto, influx, damaged):
    with Daemon(tmp_path, mosquitto, {"press": RIG}, influx) as daemon, Peer(mosquitto) as peer:
        peer.send("press", payloads(damaged[:30]))
        wait_for(lambda: daemon.metric("messages_total") >= 30)
        (shard,) = daemon.shards()
        _, most = before = shard.rlimit(psutil.RLIMIT_FSIZE)
        shard.rlimit(psutil.RLIMIT_FSIZE, (16_000, most))
        peer.send("press", payloads(damaged[30:]))
        assert "cannot write" in wait_for(lambda: daemon.problems().get("state"))
        assert daemon.http.get("/readyz").status_code == 503
        assert daemon.http.get("/healthz").status_code == 200
        shard.rlimit(psutil.RLIMIT_FSIZE, before)
        daemon.wait_until_idle(len(damaged))
        daemon.wait_until_ready()
        assert daemon.shards() == [shard]
    assert stored(influx, "press") == points_of(replayed("press", RIG, damaged))
    assert "Traceback" not in daemon.log
