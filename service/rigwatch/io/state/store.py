"""One shard's database: each rig's journal, checkpoint and history, and each sink's outbox."""

import shutil
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from rigwatch.core.events import AlertEvent, BaselineEvent
from rigwatch.history.protocol import History
from rigwatch.io.state.crash_marker import FitInProgressMarker, JournalPosition, take_markers
from rigwatch.io.state.database import StateUnwritable, damaged
from rigwatch.io.state.history import SqliteHistory
from rigwatch.io.state.lease import Lease
from rigwatch.io.state.records import BatchResult, Checkpoint, JournalEntry
from rigwatch.io.state.shard_schema import MIGRATIONS, TABLES_BY_RIG

KEPT_ALERTS = 1000
KEPT_REFUSALS = 1000
KEPT_CRASHES = 20


class ShardStore:
    """One shard's SQLite database. Opening it takes the shard's lease.

    Call its methods inside `transaction`. `interrupted` holds the entries that the previous owner
    was fitting when it died.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._histories: dict[str, SqliteHistory] = {}
        self._markers: list[FitInProgressMarker] = []
        with self._translating_errors():
            self._lease = Lease(folder)
            self._db = self._lease.take_database(MIGRATIONS)
            self.interrupted = take_markers(folder)

    def close(self) -> None:
        for marker in self._markers:
            marker.close()
        self._db.close()

    def new_marker(self) -> FitInProgressMarker:
        """A crash marker for one thread. It needs no transaction."""
        with self._translating_errors():
            self._markers.append(FitInProgressMarker(self.folder, len(self._markers)))
        return self._markers[-1]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """An atomic, durable transaction. Raises `LeaseLost` if the shard has another owner."""
        with self._translating_errors():
            self._lease.check()
            try:
                with self._db:
                    self._db.execute("BEGIN")
                    yield
            except BaseException:
                self._histories.clear()
                raise
            self._lease.check()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StateUnwritable(f"cannot write to {self.folder}: {error}") from None
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT:
                raise damaged(self.folder, error) from None
            raise

    # Intake

    def subscriptions(self) -> set[str]:
        return {each for (each,) in self._db.execute("SELECT filter FROM subscriptions")}

    def note_subscriptions(self, filters: Iterable[str]) -> None:
        self._db.execute("DELETE FROM subscriptions")
        self._db.executemany("INSERT INTO subscriptions VALUES (?)", ([each] for each in filters))

    def free_on_disk(self) -> int:
        """In bytes. It needs no transaction."""
        with self._translating_errors():
            return shutil.disk_usage(self.folder).free

    def room(self) -> int:
        """The bytes that are free on the disk, or within the database."""
        query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        return self.free_on_disk() + int(self._db.execute(query).fetchone()[0])

    def is_new(self, packet: int, topic: str, payload: bytes, is_redelivery: bool) -> bool:
        """Record a delivery. False if it is the broker's repeat of one that is already stored.

        Brokers reuse packet ids, so an equal message is a repeat only if it is flagged as one.
        """
        differs = self._db.execute(
            "INSERT INTO receipts VALUES (?, ?) "
            "ON CONFLICT (packet) DO UPDATE SET crc = excluded.crc WHERE crc != excluded.crc",
            (packet, zlib.crc32(payload, zlib.crc32(topic.encode()))),
        ).rowcount
        return bool(differs) or not is_redelivery

    def append(self, rig: str, entry: JournalEntry, most: float = float("inf")) -> bool:
        """Add an entry, unless `most` bytes already wait."""
        run = self._db.execute
        has_room = run(
            "INSERT INTO rigs VALUES (?1, 1, 0, ?2, 0) ON CONFLICT (rig) DO UPDATE "
            "SET head = head + 1, waiting = waiting + ?2 WHERE waiting < ?3",
            (rig, entry.size, most),
        ).rowcount
        if has_room:
            head = "SELECT head FROM rigs WHERE rig = ?1"
            run(f"INSERT INTO journal VALUES (?1, ({head}), ?2, ?3, ?4, ?5, 0)", (rig, *entry))
        return bool(has_room)

    def head(self, rig: str) -> int:
        """The number of the last entry of a rig that has had any."""
        return int(self._db.execute("SELECT head FROM rigs WHERE rig = ?", [rig]).fetchone()[0])

    def note_loss(self, rig: str, at: float, why: str) -> None:
        """Append a `lost` entry, unless the last that waits is one. So they cannot pile up."""
        last = self._db.execute(
            "SELECT kind FROM rigs JOIN journal USING (rig) "
            "WHERE rig = ? AND number = head AND head > done",
            [rig],
        )
        if last.fetchall() != [("lost",)]:
            self.append(rig, JournalEntry("lost", at, why))

    # Fitting

    def watched(self) -> set[str]:
        """The rigs that have a checkpoint, and were configured when it was made."""
        query = "SELECT rig FROM rigs JOIN checkpoints USING (rig) WHERE NOT withdrawn"
        return {rig for (rig,) in self._db.execute(query)}

    def settings_of(self, rig: str) -> str:
        """The settings in the checkpoint of a `watched` rig, as JSON."""
        query = "SELECT settings FROM checkpoints WHERE rig = ?"
        return str(self._db.execute(query, [rig]).fetchone()[0])

    def done(self, rig: str) -> int:
        """The number of the last entry whose events are stored."""
        query = "SELECT coalesce(max(done), 0) FROM rigs WHERE rig = ?"
        return int(self._db.execute(query, [rig]).fetchone()[0])

    def waiting_since(self) -> dict[str, float]:
        """When the oldest entry that waits was received, for each rig that has any."""
        query = (
            "SELECT rigs.rig, received FROM rigs CROSS JOIN journal "
            "ON journal.rig = rigs.rig AND number = done + 1"
        )
        return dict(self._db.execute(query))

    def count_crash(self, position: JournalPosition) -> int:
        """Count a crash of the shard against an entry, and return its total."""
        query = (
            "UPDATE journal SET deaths = deaths + 1 WHERE (rig, number) = (?, ?) RETURNING deaths"
        )
        return sum(deaths for (deaths,) in self._db.execute(query, position))

    def set_aside(self, position: JournalPosition, why: str) -> JournalEntry:
        """Move an entry to the table `refused`, and put a `lost` entry in its place."""
        run, this = self._db.execute, "WHERE (rig, number) = (?, ?)"
        [row] = run(f"SELECT kind, received, subject, payload FROM journal {this}", position)
        entry, loss = JournalEntry(*row), JournalEntry("lost", row[1], why)
        kept = (position.rig, f"crashed: {entry.kind} {entry.subject}", entry.payload)
        run("INSERT INTO refused VALUES (?, 'journal', ?, ?)", kept)
        self._keep_newest("refused", KEPT_CRASHES, "sink = 'journal'")
        run("REPLACE INTO journal VALUES (?, ?, ?, ?, ?, ?, 0)", (*position, *loss))
        run(
            "UPDATE rigs SET waiting = waiting + ? WHERE rig = ? AND done < ?",
            (loss.size - entry.size, *position),
        )
        return entry

    def waiting(self) -> dict[str, int]:
        """The bytes that wait to be fitted, for each rig that has any."""
        return dict(self._db.execute("SELECT rig, waiting FROM rigs WHERE head > done"))

    def next_entries(self, rig: str, size: int) -> dict[int, JournalEntry]:
        """The rig's next entries by number: at least one, and about `size` bytes at most."""
        entries, rows = {}, self._entries(rig, ">")
        for number, *fields in rows:
            entries[number] = entry = JournalEntry(*fields)
            if (size := size - entry.size) <= 0:
                break
        rows.close()
        return entries

    def load(self, rig: str) -> tuple[Checkpoint | None, list[JournalEntry]]:
        """The rig's checkpoint, and the entries since then whose events are already stored."""
        query = (
            "SELECT settings, decoder, monitor, pipeline, crc, first_part, stop_part "
            "FROM checkpoints WHERE rig = ?"
        )
        if not (row := self._db.execute(query, [rig]).fetchone()):
            return None, []
        checkpoint, (crc, first, stop) = Checkpoint(*row[:4]), row[4:]
        stored = self._db.execute(
            "SELECT data, crc FROM checkpoint_parts "
            "WHERE rig = ? AND number >= ? AND number < ? ORDER BY number",
            (rig, first, stop),
        )
        parts = [data for data, its_crc in stored if zlib.crc32(data) == its_crc]
        if checkpoint.crc != crc or len(parts) != stop - first:
            raise damaged(self.folder, f"the checkpoint of {rig} fails its checksum")
        checkpoint = checkpoint._replace(monitor=b"".join([*parts, checkpoint.monitor]))
        return checkpoint, [JournalEntry(*row[1:]) for row in self._entries(rig, "<=")]

    def next_part(self, rig: str) -> int:
        """The number that follows the parts of the rig's checkpoint."""
        query = "SELECT coalesce(max(stop_part), 0) FROM checkpoints WHERE rig = ?"
        return int(self._db.execute(query, [rig]).fetchone()[0])

    def add_part(self, rig: str, number: int, data: memoryview) -> None:
        """Store a part of the rig's next checkpoint. It is unused until `record` names it."""
        row = rig, number, data, zlib.crc32(data)
        self._db.execute("REPLACE INTO checkpoint_parts VALUES (?, ?, ?, ?)", row)

    def _entries(self, rig: str, to_done: Literal[">", "<="]) -> sqlite3.Cursor:
        return self._db.execute(
            "SELECT number, kind, received, subject, payload FROM journal WHERE rig = ?1 "
            f"AND number {to_done} (SELECT done FROM rigs WHERE rig = ?1) ORDER BY number",
            [rig],
        )

    def record(self, *results: BatchResult) -> None:
        """Store batches' results.

        A rig's events and its position in the journal are stored together, so no event is repeated.
        """
        self._db.executemany(
            "UPDATE rigs SET done = done + ?, waiting = waiting - ?, withdrawn = ? WHERE rig = ?",
            [(each.entries, each.size, each.withdrawn, each.rig) for each in results],
        )
        self._db.executemany(
            "INSERT INTO outbox VALUES (?, ?, ?, ?, ?)",
            [(each.rig, *item) for each in results for item in each.outbox_items],
        )
        for each in results:
            if each.loss or each.ended or each.checkpoint:
                self._record_the_rest(each)

    def _record_the_rest(self, result: BatchResult) -> None:
        rig, run = result.rig, self._db.execute
        if loss := result.loss:
            self.note_loss(rig, loss.received, loss.subject)
        for event in result.ended:
            kind = "alert" if isinstance(event, AlertEvent) else "baseline"
            packed = msgspec.msgpack.encode(event, enc_hook=float)
            run("INSERT INTO history VALUES (?, ?, ?)", (rig, kind, packed))
            self._keep_newest("history", KEPT_ALERTS, "rig = ? AND kind = 'alert'", rig)
        if checkpoint := result.checkpoint:
            parts = result.parts.start, result.parts.stop
            run(
                "REPLACE INTO checkpoints "
                "(rig, settings, decoder, monitor, pipeline, crc, first_part, stop_part) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (rig, *checkpoint, checkpoint.crc, *parts),
            )
            run(
                "DELETE FROM checkpoint_parts WHERE rig = ? AND (number < ? OR number >= ?)",
                (rig, *parts),
            )
            run(
                "DELETE FROM journal WHERE rig = :rig "
                "AND number <= (SELECT done FROM rigs WHERE rig = :rig)",
                {"rig": rig},
            )

    def history(self, rig: str, most_bytes: float = float("inf")) -> History:
        """The rig's past. Adding to it drops its finest old bands, to stay within `most_bytes`."""
        if not (history := self._histories.get(rig)):
            history = self._histories[rig] = SqliteHistory(self._db, rig)
        history.most_bytes = most_bytes
        return history

    def resolved_alerts(self, rig: str, most: int) -> list[AlertEvent]:
        rows = self._ended(rig, "alert", most)
        return [msgspec.msgpack.decode(each, type=AlertEvent) for each in rows]

    def retired_baselines(self, rig: str, most: int) -> list[BaselineEvent]:
        rows = self._ended(rig, "baseline", most)
        return [msgspec.msgpack.decode(each, type=BaselineEvent) for each in rows]

    def _ended(self, rig: str, kind: str, most: int) -> list[bytes]:
        query = "SELECT event FROM history WHERE rig = ? AND kind = ? ORDER BY rowid DESC LIMIT ?"
        return [event for (event,) in self._db.execute(query, (rig, kind, most))][::-1]

    # Delivery

    def depths(self) -> dict[str, int]:
        """How many events wait in each sink's outbox."""
        return dict(self._db.execute("SELECT sink, depth FROM depths"))

    def forward(self, address: str, sink: str) -> None:
        """Move the events for `address` to the outbox of the sink that has that address now."""
        query = "UPDATE outbox SET sink = :sink WHERE address = :address AND sink != :sink"
        self._db.execute(query, {"sink": sink, "address": address})

    def trim_outboxes(self, most: int) -> Counter[str]:
        """Cut each outbox to `most`, lowest priority and oldest first. Returns the losses."""
        excess = +Counter({sink: depth - most for sink, depth in self.depths().items()})
        self._db.executemany(
            "DELETE FROM outbox WHERE rowid IN "
            "(SELECT rowid FROM outbox WHERE sink = ? ORDER BY precious, rowid LIMIT ?)",
            excess.items(),
        )
        return excess

    def outgoing(self, sink: str, most: int) -> list[tuple[int, bytes]]:
        """The oldest events in a sink's outbox, each with its row number."""
        query = "SELECT rowid, body FROM outbox WHERE sink = ? ORDER BY rowid LIMIT ?"
        return self._db.execute(query, (sink, most)).fetchall()

    def remove_from_outbox(
        self, outbox_items: Sequence[tuple[int, bytes]], refusal: str | None = None
    ) -> None:
        """Remove events that were delivered or, with a `refusal`, set them aside."""
        # The body is matched too, because the number of a dropped event can be used again.
        these = "FROM outbox WHERE rowid = ? AND body = ?"
        if refusal:
            rows = [(refusal, *item) for item in outbox_items]
            self._db.executemany(f"INSERT INTO refused SELECT rig, sink, ?, body {these}", rows)
            self._keep_newest("refused", KEPT_REFUSALS, "sink != 'journal'")
        self._db.executemany(f"DELETE {these}", outbox_items)

    def _keep_newest(self, table: str, most: int, where: str, *values: str) -> None:
        self._db.execute(
            f"DELETE FROM {table} WHERE rowid IN "
            f"(SELECT rowid FROM {table} WHERE {where} ORDER BY rowid DESC LIMIT -1 OFFSET {most})",
            values,
        )

    # Moving to other shards

    def rows(self) -> Iterator[tuple[str, tuple[object, ...]]]:
        """Every row that belongs to a rig, with its table. The first column is the rig."""
        for table, order in TABLES_BY_RIG.items():
            for row in self._db.execute(f"SELECT * FROM {table} ORDER BY {order}"):
                yield table, row

    def adopt(self, table: str, row: tuple[object, ...]) -> None:
        """Insert one of another shard's `rows`."""
        self._db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
