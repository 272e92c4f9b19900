"""Servers that a test starts on 127.0.0.1, each in a folder of its own."""

import getpass
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import httpx

from tests.servers.programs import obtain, program

_given = set()


def free_port():
    """A port that is free now, and that this process has not handed out before."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _given:
            _given.add(port)
            return port


def wait_for(condition, seconds=60, every=0.05):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} was not true within {seconds} s")
        time.sleep(every)
    return value


class Server:
    """A process that is up once `port` is open. It can be stopped, and started again."""

    start_seconds = 60

    def __init__(self, folder, command=(), port=None, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = command
        self.port = port or free_port()
        self.env = env
        self.process = None

    @property
    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    def start(self):
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in self.command],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_for(self._is_up, self.start_seconds)
        except BaseException:
            self.kill()
            raise
        return self

    def _is_up(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command[0]} ended:\n{self.log[-3000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        """An orderly stop. Returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(40)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Mosquitto(Server):
    """A persistent broker. `extra` is more lines of configuration, and `users` needs a login."""

    def __init__(self, folder, extra="", users=None):
        super().__init__(folder)
        self.url = f"mqtt://127.0.0.1:{self.port}"
        login = "allow_anonymous true"
        if users:
            passwords = self.folder / "passwords"
            passwords.write_text("".join(f"{name}:{word}\n" for name, word in users.items()))
            passwords.chmod(0o600)
            subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
            login = f"password_file {passwords}"
        (self.folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nmax_queued_messages 100000\nset_tcp_nodelay true\n"
            f"persistence true\npersistence_location {self.folder}/\n"
            f"listener {self.port} 127.0.0.1\n{login}\n{extra}\n"
        )
        self.command = [program("mosquitto"), "-c", "mosquitto.conf"]


class Nats(Server):
    """NATS, whose MQTT needs JetStream and a name. `extra` is more lines of configuration."""

    def __init__(self, folder, extra=""):
        super().__init__(folder)
        self.url = f"mqtt://127.0.0.1:{self.port}"
        (self.folder / "nats.conf").write_text(
            f"listen: 127.0.0.1:{free_port()}\nserver_name: test\njetstream {{ store_dir: data }}\n"
            f"mqtt {{ listen: 127.0.0.1:{self.port} }}\n{extra}\n"
        )
        self.command = [program("nats-server"), "-c", "nats.conf"]


class RabbitMq(Server):
    """RabbitMQ with its MQTT plugin. `extra` is more lines of configuration."""

    start_seconds = 300

    def __init__(self, folder, extra=""):
        super().__init__(folder, [obtain("rabbitmq-server")])
        self.url = f"mqtt://127.0.0.1:{self.port}"
        (self.folder / "plugins").write_text("[rabbitmq_mqtt].\n")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            f"distribution.listener.interface = 127.0.0.1\n{extra}\n"
        )
        # Erlang's port mapper. Left to RabbitMQ, it would outlive us.
        self._mapper = mapper = Server(self.folder / "epmd")
        mapper.command = [obtain("epmd"), "-address", "127.0.0.1", "-port", mapper.port]
        self.env = os.environ | {
            "HOME": str(self.folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(mapper.port),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
        }

    def start(self):
        self._mapper.start()
        return super().start()

    def kill(self):
        super().kill()
        self._mapper.kill()


class Influx(Server):
    """InfluxDB 1.x. `extra` is more lines of `[http]`, and `client` is options for `query`."""

    def __init__(self, folder, extra="", scheme="http", **client):
        super().__init__(folder)
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.client = httpx.Client(trust_env=False, timeout=60, **client)
        (self.folder / "influxdb.conf").write_text(
            "reporting-enabled = false\nreporting-disabled = true\n"
            f'bind-address = "127.0.0.1:{free_port()}"\n'
            '[meta]\ndir = "meta"\n[monitor]\nstore-enabled = false\n'
            '[data]\ndir = "data"\nwal-dir = "wal"\nquery-log-enabled = false\n'
            f'[http]\nbind-address = "127.0.0.1:{self.port}"\nlog-enabled = false\n{extra}\n'
        )
        self.command = [program("influxd"), "-config", "influxdb.conf"]

    def query(self, statement, database="rigwatch"):
        """The rows of an InfluxQL statement, as dicts with their tags. Times are nanoseconds."""
        form = {"q": statement, "db": database, "epoch": "ns"}
        reply = self.client.post(f"{self.url}/query", data=form)
        (result,) = reply.raise_for_status().json()["results"]
        if "error" in result and "database not found" not in result["error"]:
            raise RuntimeError(result["error"])
        return [
            series.get("tags", {}) | dict(zip(series["columns"], row, strict=True))
            for series in result.get("series", ())
            for row in series.get("values", ())
        ]


class Prometheus(Server):
    """Scrapes `target`, a `host:port`, twice a second."""

    def __init__(self, folder, target):
        super().__init__(folder)
        job = {"job_name": "rigwatch", "static_configs": [{"targets": [target]}]}
        settings = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
        (self.folder / "prometheus.yml").write_text(json.dumps(settings))
        self.command = [program("prometheus"), "--web.listen-address", f"127.0.0.1:{self.port}"]

    def value(self, query):
        """The one value of a PromQL query, or None."""
        url = f"http://127.0.0.1:{self.port}/api/v1/query"
        reply = httpx.get(url, params={"query": query}, trust_env=False)
        results = reply.json()["data"]["result"] if reply.is_success else []
        return float(results[0]["value"][1]) if len(results) == 1 else None
