"""Measured samples in over MQTT; equations and one alert out in InfluxDB."""

import statistics

import numpy as np
import pytest

from rigwatch.core.events import STRUCTURAL
from rigwatch.core.samples import Block
from rigwatch.io.recordings import write_recording
from tests.command import printed
from tests.daemon.harness import START, Daemon, Peer, payloads, points_of, stored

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
