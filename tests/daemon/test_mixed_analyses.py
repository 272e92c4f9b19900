"""A structure's modes and a rig's equation in one shard: neither waits or answers for the other."""

import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

from rigwatch.core.analyses.modal.analysis import ModalAnalysis
from rigwatch.core.samples import Block
from rigwatch.daemon import fit_thread, recorder
from rigwatch.daemon.host import ShardUnreachable
from rigwatch.daemon.pipeline import Pipeline
from rigwatch.io.state.crash_marker import JournalPosition, read_markers
from rigwatch.io.state.database import StateUnusable, StateUnwritable
from rigwatch.io.state.store import ShardStore
from tests.daemon.harness import START, Peer, payloads, replayed
from tests.daemon.inline import InlineShard, config_of, settle
from tests.modal.structures import RATE, named, response
from tests.servers import wait_for

PRESS, TOWER = {"baseline": 16}, {"window": 100, "hop": 100, "baseline": 2000, "silence": 3600}
RIGS = {"press": PRESS, "tower": TOWER}


@pytest.fixture
def peer(mosquitto):
    with Peer(mosquitto) as peer:
        yield peer


@pytest.fixture(scope="module")
def swaying():
    """Four windows of a simulated structure, in two blocks each."""
    whole = Block(START // 100 * 100, RATE, named(response(np.random.default_rng(0), 400)))
    size = round(50 * RATE)
    return [whole.cut(first, first + size) for first in range(0, len(whole), size)]


@pytest.fixture
def modal_window(monkeypatch):
    """Two events: a modal window has begun, and it may end."""
    began, may_end, learn = threading.Event(), threading.Event(), ModalAnalysis.learn
    monkeypatch.setattr(
        ModalAnalysis, "learn", lambda *given: (began.set(), may_end.wait(200), learn(*given))[-1]
    )
    yield began, may_end
    may_end.set()


def expected(blocks):
    events = replayed("tower", TOWER | {"analysis": "modal"}, blocks)
    assert len(events) == len(blocks) // 2 and all(each["modes"] for each in events)
    return events


def parts_in(folder):
    (path,) = folder.glob("state-*.sqlite")
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT number FROM checkpoint_parts WHERE rig = 'tower' ORDER BY number"
        return [number for (number,) in db.execute(query)]


def test_a_rig_is_fitted_and_shown_during_a_modal_window(
    tmp_path, mosquitto, peer, damaged, swaying, modal_window
):
    began, may_end = modal_window
    with InlineShard(tmp_path, mosquitto, RIGS) as shard:
        # Only its samples show that the tower needs the modal analysis, and these end no window.
        peer.send("tower", payloads(swaying[:1]))
        shard.wait_until_fitted(1)
        peer.send("tower", payloads(swaying[1:]))
        assert began.wait(60)
        peer.send("press", payloads(damaged[:42]))
        wait_for(lambda: shard.events("press") == replayed("press", PRESS, damaged[:42]), 100)
        assert shard.events("press", "alert") and shard.ask("detail", "press").signals
        assert not shard.events("tower")
        may_end.set()
        shard.wait_until_fitted(42 + len(swaying))
        assert shard.events("tower") == expected(swaying)


def test_a_hang_is_blamed_on_the_entry_that_hangs_alone(
    tmp_path, mosquitto, peer, damaged, swaying, modal_window, monkeypatch
):
    began, may_end = modal_window
    apply, clock = Pipeline.apply, [0.0]
    monkeypatch.setattr(fit_thread, "running_time", lambda: clock[0])
    monkeypatch.setattr(
        Pipeline, "apply", lambda p, e: (p.rig == "press" and may_end.wait(200), apply(p, e))[-1]
    )
    with InlineShard(tmp_path, mosquitto, RIGS | {"tower": TOWER | {"analysis": "modal"}}) as shard:
        peer.send("tower", payloads(swaying[:2]))
        assert began.wait(60)
        clock[0] = 0.75 * fit_thread.HUNG_S
        peer.send("press", payloads(damaged[:1]))
        wait_for(lambda: len(read_markers(shard.spec.folder)) == 2)
        clock[0] *= 2
        with pytest.raises(ShardUnreachable, match="hung"):
            shard.problems()
        may_end.set()
    assert read_markers(shard.spec.folder) == [JournalPosition("tower", 2)]


def test_a_large_checkpoint_is_stored_in_parts_and_outlives_a_failed_write_and_a_new_layout(
    tmp_path, mosquitto, peer, swaying, monkeypatch
):
    monkeypatch.setattr(recorder, "PART_BYTES", 20_000)
    monkeypatch.setattr("rigwatch.daemon.batch.MAX_REPLAY_S", 0)
    monkeypatch.setattr("rigwatch.daemon.shard.LAST_FITS_S", 0.1)
    with InlineShard(tmp_path, mosquitto, RIGS) as shard:
        peer.send("tower", payloads(swaying[:3]))
        shard.wait_until_fitted(3)
        events = shard.events("tower")
    assert len(parts_in(shard.spec.folder)) > 2

    def add_all_but_the_third(store, rig, number, data, add=ShardStore.add_part):
        if number == store.next_part(rig) + 2:
            raise StateUnwritable("the disk is full")
        add(store, rig, number, data)

    with monkeypatch.context() as patch, InlineShard(tmp_path, mosquitto, RIGS) as shard:
        patch.setattr(ShardStore, "add_part", add_all_but_the_third)
        patch.setattr("rigwatch.daemon.shard.LAST_SAVES_S", 0.1)
        peer.send("tower", payloads(swaying[3:4]))
        wait_for(lambda: "state" in shard.problems())
        assert not shard.events("tower")

    layout = settle(config_of(tmp_path, mosquitto, RIGS), 2)
    with InlineShard(tmp_path, mosquitto, RIGS, layout.shard_of("tower")) as shard:
        peer.send("tower", payloads(swaying[4:]))
        shard.wait_until_fitted(4)
        assert events + shard.events("tower") == expected(swaying)
    with closing(ShardStore(shard.spec.folder)) as store:
        size, stop = len(store.load("tower")[0].monitor), store.next_part("tower")
    assert parts_in(shard.spec.folder) == list(range(stop - size // recorder.PART_BYTES, stop))


@pytest.mark.parametrize(
    "harm", ["DELETE FROM checkpoint_parts", "UPDATE checkpoint_parts SET data = x'00'"]
)
def test_a_missing_or_altered_part_is_named(tmp_path, mosquitto, peer, swaying, monkeypatch, harm):
    monkeypatch.setattr(recorder, "PART_BYTES", 20_000)
    with InlineShard(tmp_path, mosquitto, RIGS) as shard:
        peer.send("tower", payloads(swaying[:1]))
        shard.wait_until_fitted(1)
    (path,) = shard.spec.folder.glob("state-*.sqlite")
    last = parts_in(shard.spec.folder)[-1]
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"{harm} WHERE number = {last}")
    with (
        closing(ShardStore(shard.spec.folder)) as store,
        pytest.raises(StateUnusable, match="checkpoint of tower fails its checksum"),
    ):
        store.load("tower")
