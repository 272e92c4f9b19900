"""The kinds of fault. Each strikes while the rigs send their next `STEP_S` seconds of samples."""

import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import paho.mqtt.client as mqtt
import psutil

from rigwatch.core.events import STRUCTURAL
from tests.daemon import damaged_rig
from tests.daemon.damaged_rig import NAME as DAMAGED
from tests.daemon.harness import START, payloads
from tests.daemon.test_footprint import message as declared_at_200_khz
from tests.servers import wait_for

STEP_S = 6
BLOCK_S = 0.5
# This steady rig has its place from a wildcard, which has one more place.
MEMBER = "frame"
GARBAGE = (b"\xff\xfe", b'{"t0": 1767607200, "rate": 20', b"", b"[]", b'{"t0": 1, "rate": 0}')
# Wall-clock seconds, on a machine that may be very busy.
PATIENCE_S = 120
# Samples that outlast the three windows which `not_watched` allows.
BLINDING_S = 20
# Good samples after which the rig must be judged again, or say that it is not.
RECOVERY_S = 30


def topic_of(rig):
    return f"hall/{rig}" if rig == MEMBER else f"rigwatch/{rig}/samples"


class Bench:
    """A daemon, its servers, and the rigs that send to it.

    `records` holds the blocks of each steady rig, and `delivered` those that the broker was given
    and did not forget. `unannounced` names each fault or loss that the daemon did not tell of.
    """

    def __init__(self, daemon, broker, influx, peer, records, rng):
        self.daemon, self.broker, self.influx, self.peer = daemon, broker, influx, peer
        self.records, self.rng, self.logger = records, rng, damaged_rig.Logger(rng)
        self.delivered = {rig: [] for rig in records}
        self.unannounced, self.rolled_back, self._sent = [], 0, 0

    def begin(self):
        """The damaged rig learns its baseline, and a restart moves that out of SQLite's log."""
        self._send_damaged(self.logger.messages(damaged_rig.HEALTHY_S))
        self.peer.publish(self._messages(damaged=[]))
        wait_for(lambda: self._shown(DAMAGED).get("state") == "healthy", PATIENCE_S, 0.2)
        self._catch_up()
        self.daemon.stop()
        self.daemon.start()

    def end(self):
        """The damaged rig must be judged as changed, and the wildcard's last place still free."""
        if self.influx.process.poll() is not None:
            self.influx.start()
        self._send_damaged(self.logger.messages(2 * RECOVERY_S))
        self.peer.publish(("hall/newcomer", x) for x in payloads(self.records[MEMBER][:10]))
        self._catch_up()
        self._expect("the damage, at the end", lambda: self._is_judged() and self._shows_damage())
        self._expect("a new rig under the wildcard", lambda: self._shown("newcomer").get("time"))

    # Processes and servers

    def kill_everything(self):
        with self._sending():
            self.daemon.kill()
            self.daemon.start(ready=False)

    def kill_a_shard(self):
        with self._sending(), suppress(psutil.NoSuchProcess):
            self.rng.choice(wait_for(self.daemon.shards)).kill()

    def kill_the_supervisor(self):
        with self._sending():
            self.daemon.process.kill()
            self.daemon.process.wait()
            self.daemon.start(ready=False)

    def pause(self):
        """A long pause outlasts a shard's lease, or else the broker's patience too."""
        self._catch_up()
        everything, long = self.rng.random() < 0.5, self.rng.random() < 0.3
        paused = self.daemon.processes() if everything else self.daemon.shards()[:1]
        with self._sending():
            for each in paused:
                each.suspend()
            time.sleep((35 if everything else 12) if long else 3)
            for each in paused:
                with suppress(psutil.NoSuchProcess):
                    each.resume()

    def restart_the_broker(self):
        with self._sending():
            self.broker.stop()
            self.broker.start()

    def stop_or_start_the_database(self):
        with self._sending():
            self.influx.stop() if self.influx.process.poll() is None else self.influx.start()

    def lost_session(self):
        """The broker forgets the daemon while it is away, and with it a step's messages."""
        self._catch_up()
        self.daemon.kill()
        self.peer.publish(self._messages(are_lost=True))
        for session in self.daemon.sessions(self.broker):
            client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, session, clean_session=True)
            client.connect("127.0.0.1", self.broker.port)
            wait_for(lambda client=client: client.loop(0.05) or client.is_connected(), every=0)
            client.disconnect()
        self.daemon.start()
        shards = self.daemon.settings["shards"]
        self._expect("a lost session", lambda: self.daemon.metric("lost_sessions_total") == shards)

    # Messages

    def duplicates(self):
        self.peer.publish(self._messages(lambda some: self._among(some, lambda at: some[:at])))

    def garbage(self):
        self.peer.publish(self._messages(lambda some: self._among(some, lambda _: GARBAGE)))

    def reordering(self):
        self.peer.publish(self._messages(lambda x: [*x[:2], *self.rng.sample(x[2:8], 6), *x[8:]]))

    def oversized_message(self):
        rig = self.rng.choice(list(self.records))
        choices = {"too_many_samples": declared_at_200_khz(297), "too_large": bytes(2**22 + 1)}
        reason, payload = self.rng.choice(list(choices.items()))
        self._expect_rejected([(topic_of(rig), payload)], rig=rig, reason=reason)

    def garbage_names(self):
        names = [f"junk{self.rng.randrange(10**6)}" for _ in range(8)]
        self._expect_rejected([(f"hall/{x}", self.rng.choice(GARBAGE)) for x in names], rig="")

    # State

    def corrupt_member(self):
        self._catch_up()
        with self._sending():
            self.daemon.kill()
            (path,) = self.daemon.state_dir.glob("members/*/[0-9]")
            whole = path.read_bytes()
            choices = [b"", bytes(len(whole)), self._flipped(whole)]
            path.write_bytes(content := self.rng.choice(choices))
            self.daemon.start()
        self._expect_kept(content)

    def flipped_byte_in_the_log(self):
        """The loggers then send again what was lost, so the outcome must still be replay's."""
        self.peer.publish(self._messages())
        self._catch_up()
        self.daemon.kill()
        log = self.rng.choice(sorted(self.daemon.state_dir.glob("layout-*/*/*-wal")))
        log.write_bytes(content := self._flipped(log.read_bytes()))
        self.daemon.start()
        # Entries that were journaled and not yet fitted are not lost.
        wait_for(lambda: not self.daemon.metric("queue_bytes"), PATIENCE_S, 0.2)
        lost = [
            (topic_of(rig), payload)
            for rig, blocks in self.delivered.items()
            for reached in [self._shown(rig).get("time") or START]
            for payload in payloads(each for each in blocks if each.end > reached)
        ]
        self.peer.publish(lost)
        self.rolled_back += bool(lost)
        if lost or (self.daemon.state_dir / "damaged").exists():
            self._expect_kept(content)

    def full_disk(self):
        def is_told():
            rigs = self.daemon.http.get("/api/rigs").json()["rigs"]
            is_shown = all("not_watched" in each["conditions"] for each in rigs)
            return is_shown and self.daemon.http.get("/readyz").status_code == 503

        self._catch_up()
        with self._sending(), self.daemon.full_disk():
            self._expect("a full disk", is_told)
            time.sleep(self.rng.uniform(0, 2))

    # The damaged rig

    def clock_jumps_ahead_and_back(self):
        jump = self.rng.choice([5, 3600, 3e8, round(10 ** self.rng.uniform(0, 8))])
        self.logger.clock += jump
        ahead = self.logger.messages(self.rng.randint(1, 12))
        self.logger.clock -= jump
        self._upset(ahead)

    def clock_jumps_back(self):
        self.logger.clock -= round(10 ** self.rng.uniform(0, 7))
        self._upset([])

    def clock_stops(self):
        self._blind(lambda: self.logger.messages(BLINDING_S, clock_runs=False))
        self.logger.clock += self.rng.choice([1, BLINDING_S])

    def run_of_garbage(self):
        self._blind(lambda: [each[:-1] for each in self.logger.messages(BLINDING_S)])

    def rate_changes(self):
        self.logger.set_rate(
            self.rng.choice([x for x in damaged_rig.RATES if x != self.logger.rate])
        )
        self._upset([])

    def settings_are_edited(self):
        edited = damaged_rig.SETTINGS | self.rng.choice(damaged_rig.EDITS)
        with self._sending():
            self.daemon.stop()
            self.daemon.settings["rigs"][DAMAGED] = edited
            self.daemon.start(ready=False)

    def rig_is_removed_and_returns(self):
        def are_resolved():
            told = self.peer.alerts(DAMAGED)
            return firing <= {each["id"] for each in told if each["state"] == "resolved"}

        self._catch_up()
        rigs = self.daemon.settings["rigs"]
        firing = {each["id"] for each in self._alerts() if each["kind"] in STRUCTURAL}
        self.daemon.stop()
        settings = rigs.pop(DAMAGED)
        self.daemon.start()
        self._expect("the end of a removed rig's alerts", are_resolved)
        self.daemon.stop()
        rigs[DAMAGED] = settings
        self.daemon.start()
        self._upset([])

    def _upset(self, messages):
        """Half of the time, the next fault comes before the rig can have recovered."""
        if self.rng.random() < 0.5:
            self.peer.publish(self._messages(damaged=messages + self.logger.messages(STEP_S)))
            return
        self.peer.publish(self._messages(damaged=messages + self.logger.messages(RECOVERY_S)))
        self._catch_up()
        self._expect(
            "the damage, or not_watched",
            lambda: (self._is_judged() and self._shows_damage()) or self._shows("not_watched"),
        )

    def _blind(self, useless):
        self.peer.publish(self._messages(damaged=self.logger.messages(STEP_S) + useless()))
        self._catch_up()
        self._expect("not_watched", lambda: self._shows("not_watched"))

    def _is_judged(self):
        """Whether its windows have reached its clock, but for any hole that is waited for."""
        return 0 <= self.logger.clock - (self._shown(DAMAGED).get("time") or 0) <= STEP_S

    def _shows_damage(self):
        return self._shows(*STRUCTURAL)

    def _shows(self, *kinds):
        return any(each["kind"] in kinds for each in self._alerts())

    def _alerts(self):
        return self._shown(DAMAGED).get("alerts", ())

    # Sending

    def _messages(self, spoil=lambda some: some, damaged=None, are_lost=False):
        """The next step's messages. `spoil` alters each steady rig's, and `damaged` are its own."""
        first, self._sent = self._sent, self._sent + round(STEP_S / BLOCK_S)
        streams = []
        for rig, record in self.records.items():
            blocks = record[first : self._sent]
            self.delivered[rig] += [] if are_lost else blocks
            streams.append([(topic_of(rig), each) for each in spoil(payloads(blocks))])
        damaged = self.logger.messages(STEP_S) if damaged is None else damaged
        steady = [message for together in zip(*streams, strict=True) for message in together]
        return [*((topic_of(DAMAGED), each) for each in damaged), *steady]

    @contextmanager
    def _sending(self):
        with ThreadPoolExecutor(1) as sender:
            sending = sender.submit(self.peer.publish, self._messages())
            time.sleep(self.rng.uniform(0, 0.25))
            yield
            sending.result()

    def _send_damaged(self, messages):
        self.peer.send(DAMAGED, messages)

    def _among(self, some, choices):
        for _ in range(4):
            at = self.rng.randrange(1, len(some))
            some.insert(at, self.rng.choice(choices(at)))
        return some

    def _flipped(self, content):
        at = self.rng.randrange(len(content))
        return content[:at] + bytes([content[at] ^ self.rng.randrange(1, 256)]) + content[at + 1 :]

    # Checking

    def _shown(self, rig):
        rigs = self.daemon.http.get("/api/rigs").json()["rigs"]
        return next((each for each in rigs if each["rig"] == rig), {})

    def _catch_up(self):
        """Until every shard answers, and has fitted all that the steady rigs have sent."""

        def has_caught_up():
            total = self.daemon.metrics()
            if total("shard_up") < self.daemon.settings["shards"] or total("queue_bytes"):
                return False
            return all(self._shown(x).get("time") == y[-1].end for x, y in self.delivered.items())

        wait_for(has_caught_up, 2 * PATIENCE_S, 0.3)

    def _expect(self, what, is_told):
        try:
            wait_for(is_told, PATIENCE_S, 0.3)
        except TimeoutError:
            self.unannounced.append(what)
            sys.stderr.write(f"never shown: {what}\n{json.dumps(self._shown(DAMAGED))}\n")

    def _expect_rejected(self, messages, **labels):
        def rejected():
            return self.daemon.metric("rejected_messages_total", **labels)

        self._catch_up()
        wanted, step = rejected() + len(messages), self._messages()
        at = self.rng.randrange(len(step))
        self.peer.publish([*step[:at], *messages, *step[at:]])
        self._expect(f"rejected messages of {labels}", lambda: rejected() >= wanted)

    def _expect_kept(self, content):
        """Then the operator empties the folder, as the notice asks."""
        folder = self.daemon.state_dir / "damaged"

        def is_told():
            is_kept = any(each.read_bytes() == content for each in folder.glob("*"))
            return is_kept and self.daemon.metric("damaged_files")

        self._expect("a damaged file", is_told)
        shutil.rmtree(folder, ignore_errors=True)
        wait_for(lambda: not self.daemon.metric("damaged_files"), PATIENCE_S, 0.2)


_KILLS = (Bench.kill_everything, Bench.kill_a_shard, Bench.kill_the_supervisor)
_RESTARTS = (
    Bench.lost_session, Bench.corrupt_member, Bench.flipped_byte_in_the_log,
    Bench.settings_are_edited, Bench.rig_is_removed_and_returns,
)  # fmt: skip
_LIVE = (
    Bench.restart_the_broker, Bench.stop_or_start_the_database, Bench.duplicates, Bench.reordering,
    Bench.garbage, Bench.oversized_message, Bench.garbage_names, Bench.clock_jumps_ahead_and_back,
    Bench.clock_jumps_back, Bench.clock_stops, Bench.run_of_garbage, Bench.rate_changes,
)  # fmt: skip
QUICK = (*_KILLS, *_LIVE)
# A round of 50. Starting the daemon takes most of a run's time, so the other kinds come thrice.
ALL = (*_KILLS, *_RESTARTS, *3 * (*_LIVE, Bench.pause, Bench.full_disk))
