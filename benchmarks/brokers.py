"""The main job through real brokers, each restarted in the middle. Is the outcome replay's?

uv run python -m benchmarks.brokers [--only nats] [--data ../shared/data]

RabbitMQ is fetched from conda-forge into `.tools/`.
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from rigwatch.io.recordings import write_recording
from tests.command import printed, rigwatch
from tests.conftest import ROOT
from tests.daemon.harness import Daemon, Peer, payloads, points_of, stored
from tests.daemon.test_main_job import EMPS, in_blocks, measured_runs
from tests.servers import Influx, Mosquitto, Nats, RabbitMq, wait_for
from tests.servers.programs import obtain

BROKERS = {"mosquitto": Mosquitto, "nats": Nats, "rabbitmq": RabbitMq}
VERSION = r"(?:mosquitto version|Version: +|RabbitMQ) ?(\d+\.\d+\.\d+)"
AWKWARD = ("a b", "a.b")


def main_job(folder, broker, runs):
    """A third is sent live, a third waits at the broker while it restarts, and a third follows."""
    messages = payloads(in_blocks(runs))
    third = len(messages) // 3
    with (
        Influx(folder / "influx") as influx,
        Daemon(folder, broker, {"emps": EMPS | {"silence": 3600}}, influx) as daemon,
    ):

        def send(some):
            with Peer(broker) as peer:
                peer.send("emps", some)

        send(messages[:third])
        # Under a running daemon, with its work in hand.
        broker.stop()
        broker.start()
        daemon.wait_until_ready()
        daemon.wait_until_idle(third, 600)
        lost = daemon.metric("lost_sessions_total") + daemon.metric("refused_events_total")
        daemon.stop()
        send(messages[third : 2 * third])
        broker.stop()
        broker.start()
        daemon.start()
        send(messages[2 * third :])
        daemon.wait_until_idle(len(messages) - third, 600)
        lost += daemon.metric("lost_sessions_total") + daemon.metric("refused_events_total")
        points = stored(influx, "emps")
        alerts = influx.query("SELECT * FROM alert WHERE state = 'firing'")
        masses = influx.query("SELECT value FROM coefficient WHERE term = 'a'")
    write_recording(folder / "emps.npz", runs)
    expected = points_of(printed("replay", folder / "emps.npz", "--config", daemon.config))
    differences = sum(points.get(key) != expected.get(key) for key in points | expected)
    print(f"  {len(messages)} messages, {len(points)} points, {differences} unlike replay's")
    print(f"  {lost:.0f} sessions or events lost, {daemon.log.count('Traceback')} tracebacks")
    print(f"  mass {statistics.median(row['value'] for row in masses):.1f} kg")
    for each in alerts:
        print(f"  alert: {each['message']}")
    is_right = [each["term"] for each in alerts] == ["1"] and not differences
    return is_right and not lost and "Traceback" not in daemon.log


def awkward_name(folder, broker, name, runs):
    """The rig must be watched, or else be named by /readyz and by `check`."""
    daemon = Daemon(folder, broker, {name: EMPS}).start(ready=False)
    try:
        wait_for(lambda: daemon.problems().keys() <= {"subscriptions"})
        refused = daemon.problems().get("subscriptions")
        if not refused:
            with Peer(broker) as peer:
                peer.send(name, payloads(in_blocks(runs)[:20]))
            wait_for(lambda: daemon.metric("windows_total", rig=name))
        said = rigwatch("check", daemon.config, "--duration", 0, status=int(bool(refused))).stdout
    finally:
        daemon.stop()
    verdict = re.search(r"(\w+) +mqtt", said)[1]
    print(f"  a rig named {name!r}: {'refused' if refused else 'watched'}; check says {verdict}")
    return not refused or (name in refused and name in said)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=BROKERS)
parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
flags = parser.parse_args()

for program in ("influxd", "mosquitto", "nats-server"):
    obtain(program)
runs, outcomes = measured_runs(flags.data), []
for kind in [flags.only] if flags.only else BROKERS:
    with tempfile.TemporaryDirectory() as scratch, BROKERS[kind](Path(scratch, kind)) as broker:
        print(kind, wait_for(lambda: re.search(VERSION, broker.log))[1], flush=True)
        outcomes.append(main_job(Path(scratch), broker, runs))
        for number, name in enumerate(AWKWARD):
            outcomes.append(awkward_name(Path(scratch, str(number)), broker, name, runs))
sys.exit(not all(outcomes))
