"""The tables of a shard's database, as the scripts that made them."""

# To change the format, append a script. A released script is never edited.
MIGRATIONS = (
    """
    CREATE TABLE rigs (
        rig TEXT PRIMARY KEY,
        head INTEGER NOT NULL DEFAULT 0,     -- the last entry in the journal
        done INTEGER NOT NULL DEFAULT 0,     -- the last entry whose events are stored
        waiting INTEGER NOT NULL DEFAULT 0); -- bytes between the two
    CREATE TABLE journal (
        rig TEXT, number INTEGER, kind TEXT, received REAL, subject TEXT, payload BLOB,
        PRIMARY KEY (rig, number));
    CREATE TABLE checkpoints (
        rig TEXT PRIMARY KEY, settings TEXT, decoder BLOB, monitor BLOB, crc INTEGER);
    CREATE TABLE history (rig TEXT, kind TEXT, event BLOB);
    CREATE INDEX history_by_rig ON history (rig, kind);
    CREATE TABLE outbox (rig TEXT, sink TEXT, precious INTEGER, body BLOB, address TEXT);
    CREATE INDEX outbox_by_age ON outbox (sink);
    CREATE INDEX outbox_by_worth ON outbox (sink, precious);
    CREATE INDEX outbox_by_address ON outbox (address) WHERE address IS NOT NULL;
    CREATE TABLE depths (sink TEXT PRIMARY KEY, depth INTEGER);
    CREATE TRIGGER outbox_grows AFTER INSERT ON outbox BEGIN
        INSERT INTO depths VALUES (new.sink, 1) ON CONFLICT (sink) DO UPDATE SET depth = depth + 1;
    END;
    CREATE TRIGGER outbox_shrinks AFTER DELETE ON outbox BEGIN
        UPDATE depths SET depth = depth - 1 WHERE sink = old.sink;
    END;
    CREATE TRIGGER outbox_moves AFTER UPDATE OF sink ON outbox BEGIN
        UPDATE depths SET depth = depth - 1 WHERE sink = old.sink;
        INSERT INTO depths VALUES (new.sink, 1) ON CONFLICT (sink) DO UPDATE SET depth = depth + 1;
    END;
    CREATE TABLE refused (rig TEXT, sink TEXT, why TEXT, body BLOB);
    CREATE TABLE receipts (packet INTEGER PRIMARY KEY, crc INTEGER);
    CREATE TABLE subscriptions (filter TEXT PRIMARY KEY)
    """,
    "ALTER TABLE checkpoints ADD COLUMN pipeline BLOB NOT NULL DEFAULT x''",
    """
    ALTER TABLE rigs ADD COLUMN withdrawn INTEGER NOT NULL DEFAULT 0; -- no longer configured
    ALTER TABLE journal ADD COLUMN deaths INTEGER NOT NULL DEFAULT 0; -- of shards, in its fit
    """,
    """
    CREATE TABLE series (
        rig TEXT, number INTEGER, kind TEXT, name TEXT, location TEXT, parameter TEXT,
        PRIMARY KEY (rig, number)) WITHOUT ROWID;
    CREATE TABLE bands (
        rig TEXT, level INTEGER,
        first INTEGER, stop INTEGER,         -- its windows, numbered in order of arrival
        sample_time REAL,                    -- at level 0, by the rig's own clock
        start REAL, end REAL, records BLOB,
        PRIMARY KEY (rig, level, first)) WITHOUT ROWID;
    CREATE TABLE periods (
        rig TEXT, key TEXT, start REAL, end REAL, event BLOB, acknowledged REAL);
    CREATE INDEX periods_by_rig ON periods (rig, key)
    """,
    """
    CREATE TABLE checkpoint_parts (          -- the start of a monitor's snapshot, if that is large
        rig TEXT, number INTEGER, data BLOB, crc INTEGER, PRIMARY KEY (rig, number));
    ALTER TABLE checkpoints ADD COLUMN first_part INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE checkpoints ADD COLUMN stop_part INTEGER NOT NULL DEFAULT 0
    """,
)
# Each table whose rows belong to a rig, with the order in which they are copied to another shard.
TABLES_BY_RIG = dict.fromkeys(
    (
        "rigs",
        "journal",
        "checkpoints",
        "checkpoint_parts",
        "history",
        "outbox",
        "refused",
        "periods",
    ),
    "rowid",
) | {"series": "rig, number", "bands": "rig, level, first"}
