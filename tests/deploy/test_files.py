"""The compose file, the secrets, the broker's settings and the systemd unit."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import aiomqtt
import pytest

from rigwatch.core.wire.limits import MAX_BYTES
from rigwatch.daemon.config import load_config
from tests.deploy.files import DEPLOY, DOCKER, compose, dockerfile, moved, stack_broker
from tests.deploy.grafana import FOLDER, provisioned
from tests.servers import program


@pytest.fixture(scope="module")
def services():
    return compose()["services"]


def mounted(service, path):
    """The volume or the file of the repository that a service finds at `path`."""
    (mount,) = (each for each in service["volumes"] if Path(path).is_relative_to(each["target"]))
    return Path(mount["source"], Path(path).relative_to(mount["target"]))


def test_images_are_pinned_and_ports_are_on_loopback(services):
    images = [each["image"] for each in services.values() if "build" not in each]
    images += [next(value for word, value in dockerfile() if word == "FROM")]
    assert all(re.search(r":\d+\.\d+\.\d+", image) for image in images)
    ports = [port for each in services.values() for port in each.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4


def test_each_service_finds_its_files_and_keeps_its_data(services):
    (provider,), grafana = provisioned("dashboards")["providers"], services["grafana"]
    assert mounted(grafana, provider["options"]["path"]) == FOLDER / "dashboards"
    assert mounted(grafana, "/etc/grafana/provisioning") == FOLDER / "provisioning"
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert mounted(grafana, home).is_file()
    for name, path in {
        "grafana": "/var/lib/grafana",
        "influxdb": "/var/lib/influxdb2",
        "mosquitto": "/mosquitto/data",
        "rigwatch": dict(dockerfile())["VOLUME"],
    }.items():
        assert mounted(services[name], path) == Path(name)
    for service in services.values():
        for mount in service.get("volumes", ()):
            assert mount["type"] == "volume" or Path(mount["source"]).exists()


def test_every_secret_is_made_at_random_and_only_once(services, tmp_path):
    def make():
        subprocess.run(["sh", DOCKER / "make-secrets.sh", tmp_path], check=True)
        return {path.name: path.read_text() for path in tmp_path.iterdir()}

    secrets = make()
    assert make() == secrets
    assert len({each for each in secrets.values() if len(each) == 48}) == len(secrets)
    users = [services, (DOCKER / "rigwatch.toml").read_text(), provisioned("datasources")]
    assert set(re.findall(r"/secrets/([\w-]+)", str(users))) == set(secrets)
    for service in services.values():
        for name in service.get("environment", ()):
            assert name.endswith("_FILE") or not re.search("PASSWORD|TOKEN", name)


def test_the_broker_keeps_a_backlog_of_any_length_through_a_restart():
    sent = [b"%d" % number for number in range(1500)] + [bytes(MAX_BYTES)]

    def daemon():
        return aiomqtt.Client("127.0.0.1", broker.port, identifier="away", clean_session=False)

    async def leave_a_backlog():
        async with daemon() as client:
            await client.subscribe("samples", qos=1)
        async with aiomqtt.Client("127.0.0.1", broker.port) as rig:
            for payload in sent:
                await rig.publish("samples", payload, qos=1)

    async def collect():
        async with asyncio.timeout(30), daemon() as client:
            return [(await anext(client.messages)).payload for _ in sent]

    with stack_broker() as broker:
        asyncio.run(leave_a_backlog())
        broker.stop()
        broker.start()
        assert asyncio.run(collect()) == sent


def test_systemd_finds_nothing_to_say_of_the_unit(tmp_path):
    unit = tmp_path / "rigwatch.service"
    text = moved(
        (DEPLOY / unit.name).read_text(), {"/opt/rigwatch/bin": Path(sys.executable).parent}
    )

    def verify(text):
        unit.write_text(text)
        command = [program("systemd-analyze"), "verify", "--recursive-errors=no", unit]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, [line for line in done.stderr.splitlines() if unit.name in line]

    assert verify(text) == (0, [])
    assert verify(moved(text, {"ProtectHome": "ProtectHouse"}))[1]


def test_the_example_suits_the_unit_with_every_option_switched_on(tmp_path, monkeypatch):
    text = re.sub(r"^#(?=[\w[])", "", (DEPLOY / "rigwatch.toml").read_text(), flags=re.MULTILINE)
    for name in re.findall(r'env = "(\w+)"', text):
        monkeypatch.setenv(name, "json://127.0.0.1/a-secret")
    (tmp_path / "rigwatch.toml").write_text(text)
    config = load_config(tmp_path / "rigwatch.toml")
    assert config.web.token and config.notify and config.rigs["press"].limits
    (state,) = re.findall(r"StateDirectory=(.*)", (DEPLOY / "rigwatch.service").read_text())
    assert config.state_dir == Path("/var/lib", state)
