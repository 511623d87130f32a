"""The outbox file format and its migration.

- `messages`: the queue, in the order of `position`. `stream` and `sequence` repeat the payload's fields.
- `open_bins`: the latest checkpoint of each open bin.
- `history`: counts messages that the broker has acknowledged. `history_size` is the total length of their payloads.
- `streams`: the last sequence numbers of each stream. `owner` is the id of the device that may continue it.
- `identity`: one random `token`, from which the MQTT client id and the device id are derived.

Format 1 has only `identity`, `letters` (now `messages`) and `drafts` (now `open_bins`).
"""

from __future__ import annotations

import sqlite3
from pathlib import Path

from edge_tracker.errors import UserError

FORMAT_VERSION = 2
# Table names in every format version. All these tables have the columns `topic` and `payload`.
QUEUE_TABLES = ("messages", "letters")
OPEN_BIN_TABLES = ("open_bins", "drafts")

_PRAGMAS_SQL = """
    PRAGMA page_size = 1024;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 2000000;
    PRAGMA cache_size = -512;
"""
# Element i converts format version i to i + 1. Version 0 is an empty file.
_MIGRATIONS_SQL = (
    """
    CREATE TABLE letters (number INTEGER PRIMARY KEY, kind TEXT NOT NULL, topic TEXT NOT NULL, payload TEXT NOT NULL);
    CREATE TABLE drafts (kind TEXT NOT NULL, topic TEXT NOT NULL, payload TEXT NOT NULL);
    CREATE TABLE identity AS SELECT lower(hex(randomblob(16))) AS token;
    """,
    """
    ALTER TABLE letters RENAME TO messages;
    ALTER TABLE messages RENAME number TO position;
    ALTER TABLE messages RENAME kind TO message_type;
    ALTER TABLE messages ADD stream TEXT;
    ALTER TABLE messages ADD sequence INTEGER;
    CREATE INDEX queued_counts ON messages (stream, sequence) WHERE message_type = 'counts';

    ALTER TABLE drafts RENAME TO open_bins;
    ALTER TABLE open_bins RENAME kind TO message_type;
    INSERT INTO messages (message_type, topic, payload) SELECT * FROM open_bins;
    DELETE FROM open_bins;

    CREATE TABLE streams (
        stream TEXT PRIMARY KEY,
        sensor TEXT NOT NULL,
        owner TEXT,
        last_counts INTEGER NOT NULL DEFAULT 0,
        last_individual INTEGER NOT NULL DEFAULT 0
    );

    CREATE TABLE history (
        stream TEXT NOT NULL,
        sequence INTEGER NOT NULL,
        acknowledged_time INTEGER NOT NULL,
        topic TEXT NOT NULL,
        payload TEXT NOT NULL,
        UNIQUE (stream, sequence)
    );
    CREATE INDEX history_by_time ON history (acknowledged_time);
    CREATE TABLE history_size AS SELECT 0 AS total_length;
    CREATE TRIGGER history_inserted AFTER INSERT ON history
        BEGIN UPDATE history_size SET total_length = total_length + length(new.payload); END;
    CREATE TRIGGER history_deleted AFTER DELETE ON history
        BEGIN UPDATE history_size SET total_length = total_length - length(old.payload); END;
    """,
)


def begin_migration(connection: sqlite3.Connection, path: Path | str) -> bool:
    """Configure `connection`. If the format is old, migrate it and return True; the caller must then commit."""
    # In exclusive mode, WAL needs no shared-memory file, which could not be created on a full disk.
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    [format_version] = connection.execute("PRAGMA user_version").fetchone()
    if format_version > FORMAT_VERSION:
        raise UserError(f"{path}: written by a newer edge-tracker (format {format_version}); upgrade, or move the file")
    connection.executescript(_PRAGMAS_SQL)
    if format_version == FORMAT_VERSION:
        return False
    migrations_sql = "".join(_MIGRATIONS_SQL[format_version:])
    connection.executescript(f"BEGIN; {migrations_sql} PRAGMA user_version = {FORMAT_VERSION};")
    return True
