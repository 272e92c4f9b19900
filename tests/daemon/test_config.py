"""The configuration file, and `check`."""

import json
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from rigwatch.config import RigConfig
from rigwatch.config.tables import MAX_RIGS
from rigwatch.core.samples import Block
from rigwatch.core.wire import encode
from rigwatch.daemon.check.rig import RigCheck
from rigwatch.daemon.config import load_config
from tests.command import printed, rigwatch
from tests.daemon.harness import Peer, payloads, toml
from tests.daemon.inline import Receiver, reply
from tests.servers import free_port

CLEAN = '# Prüfstand\nstate_dir = "Zustände"\n\n[rigs."Prüfstand 1"]\nwindow = 6.2\nkeep = ["1"]\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        pytest.param(("# A long preamble.\n" * 20_000 + CLEAN).encode(), id="long"),
        CLEAN.replace('["1"]', '"1"').replace("6.2", '"6.2"').encode(),
    ],
)
def test_a_file_saved_another_way_means_the_same(tmp_path, saved):
    (tmp_path / "clean.toml").write_text(CLEAN, "utf-8")
    (tmp_path / "saved.toml").write_bytes(saved)
    config = load_config(tmp_path / "saved.toml")
    assert config == load_config(tmp_path / "clean.toml")
    assert (config.state_dir, list(config.rigs)) == (tmp_path / "Zustände", ["Prüfstand 1"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "rigs: there are none"),
        ("[rigs.a]\nwindow = 6,2", "line 2"),
        ("[rigs.a]\nwindwo = 4", "rigs.a.windwo: unknown key; did you mean `window`?"),
        ("[rigs.a]\nwindow =\u00a04", "at a no-break space"),
        ("[rigs.a]\n[mqtt]\npassword = “hunter2”", "at a left double quotation mark"),
        ("```toml\n[rigs.a]\n```", "remove the ``` lines"),
        ('state_dir = "C:\\Users"\n[rigs.a]', "a backslash escapes"),
        ('state_dir = "C:\\data"\n[rigs.a]', "a backslash escapes"),
        ('state_dir = "C:\\temp"\n[rigs.a]', "state_dir: the path holds a control character"),
        ('state_dir = ""\n[rigs.a]', "state_dir: the path is empty"),
        ("[rigs.a]\nhop = -1", "rigs.a.hop"),
        ("[rigs.a]\nwindow = nan", "rigs.a.window"),
        ("[rigs.a]\nstate_dir = 'x'", "rigs.a.state_dir: this key belongs in another table"),
        ("[rigs.a]\nkeep = ['x3']", "rigs.a.keep: 'x3' is not a term"),
        ("[rigs.'a\\b']", "a rig's name cannot hold"),
        ("[rigs.'a/#']", "a rig's name cannot hold"),
        ("[rigs.a]\n[mqtt]\nurl = 'me:hunter2@host'", "mqtt.url"),
        ("[rigs.a]\n[mqtt]\npassword = {env = 'NOT_SET'}", "NOT_SET is not set"),
        ("[rigs.a]\n[mqtt]\nurl = 'mqtts://127.0.0.1'\nca_file = 'bad.toml'", "ca_file"),
        ("[rigs.a]\n[influxdb]\ntoken = 'hunter2'", "influxdb: give either"),
        ("[rigs.a]\n[[notify]]\nurl = 'nonesuch://hunter2'", "notify.0.url"),
        ("[rigs.a]\n[web]\ntoken = 'hunter2'", "web: token needs"),
        pytest.param("".join(f"[rigs.r{n}]\n" for n in range(MAX_RIGS + 1)), "20000", id="many"),
        pytest.param("a = " + "[" * 100_000, "not valid TOML", id="deep"),
        pytest.param("#" * 5_000_000, "larger than", id="large"),
    ],
)
def test_a_mistake_stops_start_up_and_names_the_key(tmp_path, text, words):
    (tmp_path / "bad.toml").write_text(text, "utf-8")
    message = rigwatch("run", tmp_path / "bad.toml", status=2).stderr
    assert words in message
    assert "hunter2" not in message
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("secret", ["a", "pässword", "é", "+AGE-x", "~{x~}", "密码", "Zm9v/+9=="])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_secret_in_a_file_is_read_exactly(tmp_path, secret, encoding):
    (tmp_path / "secret").write_bytes(f"{secret}\r\n".encode(encoding))
    login = {"username": "me", "password": {"file": "secret"}}
    (tmp_path / "c.toml").write_text(toml({"mqtt": login, "rigs": {"press": {}}}))
    assert load_config(tmp_path / "c.toml").mqtt.password.get_secret_value() == secret


def test_check_names_the_servers_that_are_down(tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    tables = {"mqtt": {"url": f"mqtt://{nowhere}"}, "rigs": {"press": {}}}
    tables["influxdb"] = {"url": f"http://{nowhere}", "database": "d"}
    (tmp_path / "c.toml").write_text(toml(tables))
    assert "not working: influxdb, mqtt" in rigwatch("check", tmp_path / "c.toml", status=1).stderr


def test_check_sends_receivers_a_test_message_only_when_asked(tmp_path, mosquitto):
    with Receiver(lambda _: reply(200)) as good, Receiver(lambda _: reply(500)) as bad:
        notify = [{"url": f"json://127.0.0.1:{each.port}/"} for each in (good, bad)]
        tables = {"mqtt": {"url": mosquitto.url}, "notify": notify, "rigs": {"press": {}}}
        (tmp_path / "c.toml").write_text(toml(tables))
        check = ("check", tmp_path / "c.toml", "--duration", 0)
        rigwatch(*check)
        assert not good.requests
        assert "not working: notify.1" in rigwatch(*check, "--notify", status=1).stderr
    assert [json.loads(each.body)["title"] for each in good.requests] == ["rigwatch: a test"]


def test_check_shows_what_each_rig_sends_or_why_nothing_was_decoded(tmp_path, mosquitto, damaged):
    def reversed_force(block):
        channels = {**block.channels, "force": np.negative(block.channels["force"])}
        return Block(block.start, block.rate, channels)

    good = payloads(damaged[:6])
    sent = {
        "rigwatch/good/samples": good,
        "hall/seven": good,
        "rigwatch/reversed/samples": payloads(map(reversed_force, damaged[:6])),
        "rigwatch/garbled/samples": [b"{"],
    }
    rigs = {name: {} for name in ("good", "reversed", "garbled", "misspelt")}
    layout = {"format": "json", "topic": "rigwatch/good/samples", "time": "t0", "rate": "rate"}
    channels = {"displacement": {}, "force": {}}
    rigs["typo"] = {"payload": layout, "channels": channels | {"force": {"field": "froce"}}}
    rigs["filtered"] = {"payload": layout | {"where": {"a": {"b": 7}}}, "channels": channels}
    rigs["slow"] = {"payload": layout | {"rate": "none"}, "rate": 2, "channels": channels}
    rigs["hall"] = {"max_rigs": 5, "payload": {"topic": "hall/{rig}"}}
    (tmp_path / "c.toml").write_text(toml({"mqtt": {"url": mosquitto.url}, "rigs": rigs}))
    done = threading.Event()

    def send():
        with Peer(mosquitto) as peer:
            while not done.wait(0.3):
                peer.publish((topic, each) for topic, some in sent.items() for each in some)
                peer.send("mispelt", [b"{}"])

    sender = threading.Thread(target=send)
    sender.start()
    try:
        lines = printed("check", tmp_path / "c.toml", "--duration", 2, status=1)
    finally:
        done.set()
        sender.join()
    found = {each["rig"]: each for each in lines if each["check"] == "rig"}
    assert {rig for rig, each in found.items() if each["ok"]} == {"good", "seven"}
    assert found["good"]["rate"] == damaged[0].rate
    assert set(found["good"]["channels"]) == set(damaged[0].channels)
    assert found["good"]["time"] == damaged[5].end and found["good"]["ranges"]["force"][1] > 100
    assert found["typo"]["problems"][0].startswith("force never had a value")
    assert 'one begins \'{"t0":' in found["filtered"]["problems"][0]
    assert "a rate is in hertz" in found["slow"]["problems"][0]
    assert "sign" in found["reversed"]["problems"][0]
    assert "malformed" in found["garbled"]["problems"][0]
    assert "rigwatch/mispelt/samples" in found["misspelt"]["problems"][-1]
    assert not (tmp_path / "state").exists()


def test_check_notices_stamps_read_in_too_short_a_unit(damaged):
    layout = {"format": "json", "time": "t0", "time_unit": "ms", "rate": "rate"}
    listener = RigCheck("a", RigConfig(payload=layout, channels={"displacement": {}, "force": {}}))
    listener.receive("rigwatch/a/samples", encode(replace(damaged[0], start=time.time())), 10**6)
    assert "`time_unit` were 1,000 times longer" in listener.report(1).problems[0]
