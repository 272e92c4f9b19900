"""Measured samples in over MQTT; equations and one alert out in InfluxDB."""

import re
import statistics

import numpy as np
import pytest

from rigwatch.core.events import STRUCTURAL
from rigwatch.core.samples import Block
from rigwatch.io.recordings import read_recording, write_recording
from tests.command import printed, rigwatch
from tests.daemon.harness import START, Daemon, Peer, payloads, points_of, stored
from tests.servers import wait_for

EMPS = {"window": 6.2, "hop": 1, "baseline": 25, "keep": ["1"]}


def measured_runs(shared_data):
    """The record three times over, the last with 3 N added to the force."""
    table = np.genfromtxt(shared_data / "emps" / "emps_train.csv", delimiter=",", names=True)
    starts = [START + run * (len(table) / 1000 + 2) for run in range(3)]
    return [
        Block(start, 1000.0, {"displacement": table["displacement"], "force": table["force"] + add})
        for start, add in zip(starts, (0, 0, 3), strict=True)
    ]


def in_blocks(runs):
    return [run.cut(first, first + 500) for run in runs for first in range(0, len(run), 500)]


def test_a_measured_axis_gives_its_mass_and_one_offset_alert(
    tmp_path, mosquitto, influx, shared_data
):
    runs = measured_runs(shared_data)
    blocks = in_blocks(runs)

    with (
        Peer(mosquitto, listen=True) as peer,
        Daemon(tmp_path, mosquitto, {"emps": EMPS | {"silence": 3600}}, influx) as daemon,
    ):
        assert daemon.http.get("/healthz").status_code == 200
        peer.send("emps", payloads(blocks))
        daemon.wait_until_idle(len(blocks))
        assert daemon.stop() == 0

    write_recording(tmp_path / "emps.npz", runs)
    expected = printed("replay", tmp_path / "emps.npz", "--config", daemon.config)
    masses = influx.query("SELECT value FROM coefficient WHERE term = 'a'")
    assert statistics.median(row["value"] for row in masses) == pytest.approx(95.1, rel=0.02)
    (alert,) = [row for row in influx.query("SELECT * FROM alert") if row["state"] == "firing"]
    assert alert["kind"] in STRUCTURAL
    assert alert["term"] == "1"
    assert 0 < alert["time"] / 1e9 - runs[2].start <= 16
    assert peer.alerts("emps")[0]["id"] == alert["id"]
    assert peer.events["emps"] == expected
    assert stored(influx, "emps") == points_of(expected)
    assert "Traceback" not in daemon.log


def test_a_measured_damper_s_loss_of_tension_is_one_alert_despite_a_kill(
    tmp_path, mosquitto, influx, shared_data
):
    tight, loose = (
        read_recording(shared_data / "friction-damper" / f"sine_0.5Hz_tension{pounds}lb.csv")[0]
        for pounds in (35, 20)
    )
    runs = [
        Block(START + 20 * i, each.rate, each.channels)
        for i, each in enumerate([tight] * 3 + [loose] * 2)
    ]
    # The daemon is killed after the change, and before its diagnosis.
    parts = [*runs[:3], runs[3].cut(0, 10 * 1024)], [runs[3].cut(10 * 1024, None), runs[4]]
    settings = {"mass": 0, "window": 8, "baseline": 20, "silence": 3600}

    def publish(part):
        write_recording(path := tmp_path / "part.npz", part)
        flags = "--rig", "damper", "--broker", mosquitto.url, "--speed", 0, "--start", part[0].start
        assert rigwatch("publish", path, *flags).exit_code == 0

    with Daemon(tmp_path, mosquitto, {"damper": settings}, influx) as daemon:
        publish(parts[0])
        wait_for(lambda: (daemon.rig("damper")["time"] or 0) >= START + 69, 200)
        daemon.kill()
        publish(parts[1])
        daemon.start()
        write_recording(tmp_path / "damper.npz", runs)
        expected = printed("replay", tmp_path / "damper.npz", "--config", daemon.config)
        wait_for(lambda: stored(influx, "damper") == points_of(expected), 200)

    (alert,) = influx.query("SELECT * FROM alert")
    assert (alert["state"], alert["kind"]) == ("firing", "coefficient_drift")
    assert 0 < alert["time"] / 1e9 - runs[3].start <= 16
    assert float(re.search(r"sliding force fell ([\d.]+)%", alert["message"])[1]) == pytest.approx(
        54, abs=5
    )
