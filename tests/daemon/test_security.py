"""TLS and logins against the real servers. No secret may be shown, whatever goes wrong."""

import ssl
from types import SimpleNamespace

import pytest
import trustme

from tests.command import printed, rigwatch
from tests.daemon.harness import Daemon, Peer, payloads, points_of, replayed, stored, toml
from tests.daemon.inline import Receiver
from tests.servers import Influx, Mosquitto, wait_for

PASSWORD, WRONG = "right-hunter2", "wrong-hunter2"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """The paths of an authority, of what it signed, and of a stranger's."""
    folder = tmp_path_factory.mktemp("pem")
    ours, theirs = trustme.CA(), trustme.CA()
    blobs = {
        "ca": ours.cert_pem,
        "server": ours.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
        "client": ours.issue_cert("rigwatch").private_key_and_cert_chain_pem,
        "other_ca": theirs.cert_pem,
        "other_client": theirs.issue_cert("rigwatch").private_key_and_cert_chain_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return SimpleNamespace(**{name: str(folder / name) for name in blobs})


@pytest.fixture(scope="module")
def servers(tmp_path_factory, pem):
    """A broker and a database that demand TLS and a login, and the tables that satisfy them."""
    folder = tmp_path_factory.mktemp("secured")
    tls = f"cafile {pem.ca}\ncertfile {pem.server}\nkeyfile {pem.server}\nrequire_certificate true"
    https = f'auth-enabled = true\nhttps-enabled = true\nhttps-certificate = "{pem.server}"'
    client = {"verify": ssl.create_default_context(cafile=pem.ca), "auth": ("me", PASSWORD)}
    with (
        Mosquitto(folder / "mosquitto", tls, {"me": PASSWORD}) as broker,
        Influx(folder / "influx", https, "https", **client) as influx,
    ):
        influx.query(f"CREATE USER me WITH PASSWORD '{PASSWORD}' WITH ALL PRIVILEGES")
        login = {"username": "me", "password": PASSWORD, "ca_file": pem.ca}
        tables = {
            "mqtt": login | {"url": f"mqtts://127.0.0.1:{broker.port}", "cert_file": pem.client},
            "influxdb": login | {"url": influx.url, "database": "rigwatch"},
        }
        yield SimpleNamespace(broker=broker, influx=influx, tables=tables)


@pytest.mark.parametrize(
    ("table", "key", "value", "words"),
    [
        ("mqtt", "password", WRONG, "Not authorized"),
        ("mqtt", "ca_file", "other_ca", "certificate verify failed"),
        ("mqtt", "ca_file", None, "certificate verify failed"),
        ("mqtt", "cert_file", "other_client", "client certificate"),
        ("mqtt", "cert_file", None, "client certificate"),
        ("influxdb", "password", WRONG, "401"),
        ("influxdb", "ca_file", "other_ca", "certificate verify failed"),
        ("influxdb", "ca_file", None, "certificate verify failed"),
    ],
)
def test_wrong_credentials_and_untrusted_certificates_are_refused(
    tmp_path, servers, pem, table, key, value, words
):
    changed = servers.tables[table] | {key: vars(pem).get(value, value)}
    changed = {name: each for name, each in changed.items() if each}
    config = tmp_path / "rigwatch.toml"
    config.write_text(toml(servers.tables | {table: changed, "rigs": {"press": {}}}))
    lines = printed("check", config, "--duration", 0, status=1)
    (failure,) = [each for each in lines if not each["ok"]]
    assert failure["check"] == table
    assert words in failure["problems"][0]
    assert "hunter2" not in str(lines)


def test_a_daemon_works_over_tls_with_secrets_from_a_file_and_the_environment(
    tmp_path, servers, pem, damaged
):
    def log_in(client):
        client.tls_set(pem.ca, pem.client)
        client.username_pw_set("me", PASSWORD)

    (tmp_path / "password").write_text(PASSWORD + "\n")
    tables = {
        "mqtt": servers.tables["mqtt"] | {"password": {"env": "BROKER_PASSWORD"}},
        "influxdb": servers.tables["influxdb"] | {"password": {"file": "../password"}},
    }
    daemon = Daemon(tmp_path, servers.broker, {"press": {}}, **tables)
    daemon.env["BROKER_PASSWORD"] = PASSWORD
    with daemon, Peer(servers.broker, prepare=log_in) as peer:
        peer.send("press", payloads(damaged[:8]))
        daemon.wait_until_idle(8)
        assert stored(servers.influx, "press") == points_of(replayed("press", {}, damaged[:8]))
        daemon.stop()
        daemon.env["BROKER_PASSWORD"] = WRONG
        daemon.start(ready=False)
        wait_for(lambda: "Not authorized" in daemon.problems().get("broker", ""))
        shown = [daemon.http.get(path).text for path in ("/readyz", "/api/rigs", "/metrics")]
    kept = [each.read_bytes() for each in daemon.folder.glob("state/**/*.sqlite*")]
    assert "hunter2" not in str([daemon.log, shown, kept])


@pytest.mark.parametrize(("authority", "status"), [("ca", 0), ("other_ca", 1)])
def test_version_2_checks_the_certificate(tmp_path, servers, pem, authority, status):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem.server)
    with Receiver(tls=context) as server:
        table = {"url": server.url, "bucket": "b", "token": "t", "ca_file": vars(pem)[authority]}
        config = tmp_path / "rigwatch.toml"
        config.write_text(toml(servers.tables | {"influxdb": table, "rigs": {"press": {}}}))
        rigwatch("check", config, "--duration", 0, status=status)
    assert len(server.requests) == 1 - status


def test_a_broker_that_admits_only_ids_beginning_with_rigwatch_takes_our_messages(tmp_path):
    with Mosquitto(tmp_path / "mosquitto", "clientid_prefixes rigwatch") as broker:
        rigwatch("simulate", "linear", "--duration", 1, "--speed", 0, "--broker", broker.url)
        config = tmp_path / "rigwatch.toml"
        config.write_text(toml({"mqtt": {"url": broker.url}, "rigs": {"press": {}}}))
        assert all(each["ok"] for each in printed("check", config, "--duration", 0))
