"""Writes this release's state folder, from simulated rigs: `python -m tests.daemon.released`.

Run it once for each release, or with a name after another change of format, and keep every earlier
archive. The folder holds something in every store: baselines in use and retired, alerts firing and
resolved, a rig still learning, a checkpoint in parts, a wildcard's member, evidence, events not yet
delivered, and messages not yet fitted.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from rigwatch.daemon import recorder
from rigwatch.io.state.records import JournalEntry
from rigwatch.io.state.store import ShardStore
from rigwatch_sim import Change, rigs
from tests.daemon.harness import Peer, binary, binary_rig, blocks_of, payloads
from tests.daemon.inline import InlineShard, Receiver, reply
from tests.servers import Mosquitto

ARCHIVES = Path(__file__).parent / "states"


def write(folder):
    faults = [Change("x", 0.9, at=24, until=200), Change("x", 0.9, at=60, until=74)]
    blocks = blocks_of(96, faults, rig=replace(rigs.LINEAR, rate=256.0, substeps=16))
    messages = [binary(each) for each in blocks]
    tables = {
        "press": binary_rig(blocks[0]) | {"baseline": 16, "silence": 3600},
        "hall": {"max_rigs": 2, "silence": 3600, "payload": {"topic": "hall/{rig}"}},
    }
    with (
        Mosquitto(folder / "mosquitto") as broker,
        Receiver(lambda request: reply(503)) as database,
        Peer(broker) as peer,
        InlineShard(
            folder, broker, tables, influxdb={"url": database.url, "database": "d"}
        ) as shard,
    ):
        peer.send("press", messages[:36])
        shard.wait_until_fitted(36)
        shard.ask("rebaseline", "press")
        peer.send("press", messages[36:72])
        peer.publish(("hall/slide", each) for each in payloads(blocks[:6]))
        shard.wait_until_fitted(78)
        (alert,) = shard.ask("detail", "press").summary.firing
        shard.ask("acknowledge", "press", alert.id)
        detail, learner = shard.ask("detail", "press"), shard.ask("detail", "slide").summary
        contents = {
            "rigs": tables,
            "baseline": detail.baseline.to_json(),
            "retired": [each.to_json() for each in detail.retired],
            "resolved": [each.id for each in detail.alerts],
            "firing": alert.id,
            "undelivered": [e["time"] for e in shard.events("press", "window")],
            "unfitted": [each.end for each in blocks[72:]],
            "progress": learner.progress,
        }
    with closing(ShardStore(shard.spec.folder)) as store, store.transaction():
        for each in messages[72:]:
            store.append("press", JournalEntry("message", 0.0, "rigwatch/press/samples", each))
    shutil.rmtree(broker.folder)
    (folder / "contents.json").write_text(json.dumps(contents, indent=1))


def _ownerless(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    (name,) = sys.argv[1:] or [version("rigwatch")]
    recorder.PART_BYTES = 2**16
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        with tarfile.open(ARCHIVES / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(scratch, ".", filter=_ownerless)
