"""Messages that end or hang the process that fits them. The deaths are real."""

import os
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest

from rigwatch.core.samples import Block
from rigwatch.io.state.crash_marker import read_markers
from tests.command import rigwatch
from tests.daemon.harness import START, Daemon, Peer, payloads, points_of, replayed, stored
from tests.daemon.inline import InlineShard
from tests.modal.structures import named, response
from tests.servers import wait_for

# Python runs this as each process starts. What the deadly message does is in the file `doom`.
DOOM = """
import os, pathlib, sys, time

from rigwatch.daemon import backoff, shard_supervisor

backoff.FIRST_WAIT_S, shard_supervisor.SUSPEND_AFTER = 0.01, 2
if "-c" in sys.argv:
    from rigwatch.daemon import batch, fit_thread, fitting
    from rigwatch.daemon.pipeline import Pipeline

    batch.JOURNAL_TO_CHECKPOINT = batch.MAX_REPLAY_S = 1e9
    fitting.warm_up = lambda: None

    def apply(pipeline, entry, apply=Pipeline.apply):
        if pipeline.rig == "tower":  # Its fit is still going on at the first crash.
            time.sleep(600 if not pathlib.Path("deaths").read_text() else 1)
        if entry.payload.endswith(b" ") and (doom := pathlib.Path("doom").read_text()):
            with open("deaths", "a") as deaths:
                deaths.write("x")
            if doom == "crash":
                os._exit(139)
            if doom == "hang":
                fit_thread.HUNG_S = 0
            time.sleep(600)
        return apply(pipeline, entry)

    Pipeline.apply = apply
"""


def deadly(payload):
    return payload + b" "


@pytest.fixture
def daemon(tmp_path, mosquitto, influx):
    daemon = Daemon(tmp_path, mosquitto, {"press": {}, "victim": {"lateness": 0}}, influx)
    (tmp_path / "sitecustomize.py").write_text(DOOM)
    daemon.env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    (daemon.folder / "deaths").touch()
    return daemon


def deaths(daemon):
    return len((daemon.folder / "deaths").read_text())


def set_aside(daemon):
    (path,) = daemon.folder.glob("state/layout-*/shard-0/state-*.sqlite")
    with closing(sqlite3.connect(path)) as db:
        return [body for (body,) in db.execute("SELECT body FROM refused WHERE sink = 'journal'")]


def test_a_message_that_is_fatal_twice_is_set_aside_and_every_rig_goes_on(
    daemon, mosquitto, influx, damaged
):
    def reaches(second):
        wait_for(
            lambda: daemon.http.get("/api/rig?rig=victim").json().get("time") == START + second
        )

    doom, sent = daemon.folder / "doom", payloads(damaged[:16])
    first, second = deadly(sent[5]), deadly(sent[11])
    # It stalls until the whole daemon is killed, and then crashes the next daemon's shard.
    doom.write_text("stall")
    with daemon, Peer(mosquitto, listen=True) as peer:
        peer.send("victim", [*sent[:5], first, *sent[6:11]])
        peer.send("press", sent[:8])
        wait_for(lambda: deaths(daemon) == 1)
        daemon.kill()
        doom.write_text("crash")
        daemon.start()
        reaches(11)
        assert deaths(daemon) == 2
        assert daemon.metric("rejected_messages_total", rig="victim", reason="crashed") == 1

        # This one is harmless at first, and hangs each time that the journal is replayed.
        doom.write_text("")
        peer.send("victim", [second])
        reaches(12)
        doom.write_text("hang")
        daemon.shards()[0].kill()
        peer.send("victim", sent[12:])
        peer.send("press", sent[8:])
        reaches(16)
        assert deaths(daemon) == 4
        expected = points_of(replayed("press", {}, damaged[:16]))
        wait_for(lambda: stored(influx, "press").items() >= expected.items())
    assert set_aside(daemon) == [first, second]
    assert daemon.log.count("reason=crashed") == 2


def test_a_message_that_is_only_being_fitted_during_a_crash_is_not_blamed(
    daemon, mosquitto, damaged
):
    (daemon.folder / "doom").write_text("crash")
    daemon.settings["rigs"]["tower"] = {"analysis": "modal"}
    sent = payloads(damaged[:8])
    sway = Block(START, 50.0, named(response(np.random.default_rng(0), 10, rate=50.0)))
    with daemon, Peer(mosquitto) as peer:
        peer.send("tower", payloads([sway]))
        (folder,) = daemon.folder.glob("state/layout-*/shard-0")
        wait_for(lambda: read_markers(folder))
        peer.send("victim", [deadly(sent[0]), *sent[1:]])
        wait_for(lambda: deaths(daemon) == 3, 200)
        wait_for(
            lambda: daemon.http.get("/api/rig?rig=victim").json().get("time") == START + 8, 200
        )
        wait_for(lambda: not daemon.metric("queue_bytes"))
    # The first crash could have been either's, so it counted against neither.
    assert (deaths(daemon), set_aside(daemon)) == (3, [deadly(sent[0])])


def test_a_rig_whose_every_message_is_fatal_is_suspended_and_not_watched(
    daemon, mosquitto, influx, damaged
):
    (daemon.folder / "doom").write_text("crash")
    sent = payloads(damaged[:8])
    with daemon, Peer(mosquitto) as peer:
        peer.send("victim", map(deadly, sent))
        peer.send("press", sent)
        wait_for(lambda: list(daemon.problems()) == ["rig victim"], 200)
        expected = points_of(replayed("press", {}, damaged[:8]))
        wait_for(lambda: stored(influx, "press").items() >= expected.items())
        wait_for(lambda: any("suspended" in a["message"] for a in daemon.rig("victim")["alerts"]))
        refusal = rigwatch("rebaseline", "victim", "--config", daemon.config, status=1)
        assert "is suspended" in refusal.stderr
    assert len(set_aside(daemon)) == 2
    with InlineShard(daemon.folder, mosquitto, {"victim": {}}) as shard:
        shard.wait_until_fitted(0)
        assert shard.metric("fit_seconds_count", rig="victim") == len(sent) - 2
