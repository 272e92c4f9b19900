"""A shard in a thread of the test, as on a Dask worker. It starts at once, and can be patched."""

import asyncio
import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rigwatch.daemon import reshard
from rigwatch.daemon.config import Config
from rigwatch.daemon.shard_runner import ShardRunner
from rigwatch.daemon.shard_spec import ShardSpec
from rigwatch.io.state.layout import LayoutStore
from tests.servers import wait_for


def config_of(folder, broker, rigs, **tables):
    settings = {"state_dir": folder / "state", "mqtt": {"url": broker.url}, "lease": 3600}
    return Config.model_validate(settings | {"rigs": rigs} | tables)


def settle(config, shards):
    with closing(LayoutStore(config.state_dir)) as layouts:
        return asyncio.run(reshard.ensure_layout(config, layouts, shards))


class InlineShard:
    """Shard number `shard` of the live layout, which has one shard if it is new."""

    def __init__(self, folder, broker, rigs, shard=0, **tables):
        config = config_of(folder, broker, rigs, **tables)
        with closing(LayoutStore(config.state_dir)) as layouts:
            if not layouts.live():
                layouts.add(1)
                layouts.switch_to(layouts.listed()[0], [])
            self.spec = ShardSpec(config, layouts.live(), shard, forwards_events=True)
        self._runner = ShardRunner(self.spec)
        self._thread = threading.Thread(target=self._runner.run, daemon=True)
        self._events = []

    def __enter__(self):
        self._thread.start()
        try:
            wait_for(lambda: not self.problems(), every=0.01)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._runner.stop()
        self._thread.join()

    def ask(self, question, *arguments):
        return self._runner.ask(question, arguments).result(120)

    def problems(self):
        problems, events = self.ask("heartbeat")
        self._events += [json.loads(json.dumps(each.to_json())) for each in events]
        return problems

    def events(self, rig, kind=None):
        """The rig's events since this start, as JSON."""
        self.problems()
        return [e for e in self._events if e["rig"] == rig and kind in (None, e["event"])]

    def metric(self, name, **labels):
        return sum(
            each.value
            for family in self.ask("metrics")
            for each in family.samples
            if each.name == f"rigwatch_{name}" and labels.items() <= each.labels.items()
        )

    def wait_until_fitted(self, messages):
        wait_for(lambda: self.metric("messages_total") >= messages)
        wait_for(lambda: not self.metric("queue_bytes"), 200)

    def wait_until_delivered(self, messages):
        self.wait_until_fitted(messages)
        wait_for(lambda: not self.metric("outbox_events"))


def reply(status, body=b"", headers=None):
    return status, headers or {}, body


class Receiver:
    """A web server on loopback, which keeps each request. `answer(request)` gives the `reply`."""

    def __init__(self, answer=lambda request: reply(204), tls=None):
        self.answer, self.requests = answer, []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.requests.append(self)
                status, headers, body = receiver.answer(self)
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
