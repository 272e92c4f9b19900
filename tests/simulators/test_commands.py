"""`simulate` and `publish`, to files and through a real Mosquitto."""

import json
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import paho.mqtt.client as paho
import pytest

from rigwatch.io import publisher
from rigwatch_sim import SCENARIOS, Change, LostSamples, Sweep, rigs, simulate
from tests.command import attempt
from tests.servers.local import free_port, wait_for


@pytest.fixture
def heard(mosquitto):
    """The topic and payload of each message, through a session that outlives a broker restart."""
    messages, subscribed = [], threading.Event()
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "listener", clean_session=False)
    client.on_message = lambda _, __, m: messages.append(
        {"topic": m.topic, "qos": m.qos, **json.loads(m.payload)}
    )
    client.on_subscribe = lambda *_: subscribed.set()
    client.connect("127.0.0.1", mosquitto.port)
    client.subscribe("rigwatch/#", qos=1)
    client.loop_start()
    assert subscribed.wait(30)
    yield messages
    client.disconnect()
    client.loop_stop()


def received(messages, count):
    """The times and forces of `count` samples, with repeated messages dropped."""

    def unique():
        return {m["seq"]: m for m in list(messages)}.values()

    wait_for(lambda: sum(len(m["force"]) for m in unique()) >= count, 30)
    times = [m["t0"] + np.arange(len(m["force"])) / m["rate"] for m in unique()]
    return np.concatenate(times), np.concatenate([m["force"] for m in unique()])


@pytest.mark.parametrize("name", ["run.csv", "run.npz"])
def test_a_file_holds_exactly_what_the_flags_ask_for(tmp_path, name):
    result = attempt(
        "simulate", "duffing", "--out", tmp_path / name, "--duration", 3.5, "--seed", 4,
        "--excitation", "sweep", "--noise", 0.02, "--start", 50,
        "--fault", "x=-5%,at=1", "--fault", "lost,at=1.75,until=3.25",
    )  # fmt: skip
    assert (result.exit_code, result.stdout) == (0, "")
    rig = replace(rigs.DUFFING, excitation=Sweep(70 * 2**0.5, 0.5, 50), noise=0.02)
    truth = simulate(rig, 3.5, [Change("x", 0.95, at=1), LostSamples(at=1.75, until=3.25)], 4)
    truth["time"] += 50
    path = tmp_path / name
    found = np.load(path) if "npz" in name else np.genfromtxt(path, delimiter=",", names=True)
    assert len(found["time"]) == 2 * 2048
    for channel, values in truth.items():
        assert np.array_equal(found[channel], values[np.isfinite(truth["force"])])


def test_the_list_has_a_line_for_each_scenario():
    lines = attempt("simulate", "--list").stdout.splitlines()
    assert [line.split()[0] for line in lines] == list(SCENARIOS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--out a.csv", "name a scenario"),
        ("dufing --out a.csv", "Choose from linear"),
        ("linear", "either --broker"),
        ("linear --out a.txt", ".csv or .npz"),
        ("linear --out missing/a.csv", "cannot be written"),
        ("linear --out a.csv --duration nan", "not finite"),
        ("linear --out a.csv --duration 1e-9", "two samples"),
        ("linear --out a.npz --duration 1e9", "at most"),
        ("linear --out a.csv --duration 1 --fault lost", "nothing to write"),
        ("linear --out a.csv --fault x^3=-1e9,at=1", "without bound"),
        ("emps --out a.csv --excitation sine", "no random excitation"),
        ("linear --broker 127.0.0.1", "mqtt://host"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_file(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    result = attempt("simulate", *arguments.split())
    assert result.exit_code == 2
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_an_absent_broker_is_a_failure_that_names_it():
    url = f"mqtt://127.0.0.1:{free_port()}"
    result = attempt("simulate", "linear", "--broker", url)
    assert result.exit_code == 1
    assert f"the broker at {url}" in result.stderr


def test_recordings_arrive_whole_and_two_seconds_apart(tmp_path, mosquitto, heard):
    first, second = simulate(rigs.EMPS, 2.5, seed=1), simulate(rigs.EMPS, 1.5, seed=2)
    np.savez(tmp_path / "first.npz", **first)
    np.savez(tmp_path / "second.npz", **second | {"time": second["time"] + 77})
    result = attempt(
        "publish", tmp_path / "first.npz", tmp_path / "second.npz",
        "--rig", "axis 1", "--broker", mosquitto.url, "--speed", 0, "--start", 1.7e9,
    )  # fmt: skip
    assert result.exit_code == 0
    times, force = received(heard, 4000)
    assert np.array_equal(force, np.r_[first["force"], second["force"]])
    assert times - 1.7e9 == pytest.approx(np.r_[first["time"], second["time"] + 4.5], abs=1e-6)
    assert {(m["topic"], m["qos"]) for m in heard} == {("rigwatch/axis 1/samples", 1)}


def test_nothing_is_sent_unless_all_is_in_order(tmp_path, mosquitto, heard):
    good = tmp_path / "good.npz"
    np.savez(good, **simulate(rigs.EMPS, 1))
    flags = "--broker", mosquitto.url, "--speed", 0
    result = attempt("publish", good, tmp_path / "absent.csv", "--rig", "a", *flags)
    assert (result.exit_code, "absent.csv" in result.stderr) == (2, True)
    assert attempt("publish", good, "--rig", "a/b", *flags).exit_code == 2
    assert attempt("publish", good, "--rig", "last", *flags).exit_code == 0
    received(heard, 1000)
    assert {m["topic"] for m in heard} == {"rigwatch/last/samples"}


def test_samples_keep_their_pace_and_outlast_a_broker_restart(mosquitto, heard):
    def restart():
        wait_for(lambda: heard)
        mosquitto.stop()
        mosquitto.start()

    thread, began = threading.Thread(target=restart), time.time()
    thread.start()
    result = attempt("simulate", "emps", "--broker", mosquitto.url, "--duration", 4, "--speed", 2)
    assert time.time() - began >= 2
    thread.join()
    assert result.exit_code == 0
    assert "window = 6.2" in result.stderr
    times, force = received(heard, 4000)
    assert np.array_equal(force, simulate(rigs.EMPS, 4)["force"])
    assert began - 1 < times[0] < time.time()


def test_a_broker_that_stays_away_ends_the_run(mosquitto, heard, monkeypatch):
    monkeypatch.setattr(publisher, "RECONNECT_S", 0.2)
    thread = threading.Thread(target=lambda: (wait_for(lambda: heard), mosquitto.stop()))
    thread.start()
    assert attempt("simulate", "emps", "--broker", mosquitto.url).exit_code == 1
    thread.join()


def test_an_endless_run_stops_cleanly_even_while_it_has_nothing_to_send(mosquitto, heard):
    command = [sys.executable, "-m", "rigwatch", "simulate", "emps", "--broker", mosquitto.url]
    with subprocess.Popen([*command, "--fault", "lost,at=1", "--speed", "5"]) as process:
        try:
            wait_for(lambda: heard)
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()
