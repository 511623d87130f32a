"""Salvages the undelivered counts of a corrupt outbox file, and moves the file aside."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from edge_tracker.protocol import topics
from edge_tracker.protocol.parsing import InvalidMessageError, parse_message
from edge_tracker.protocol.schema import Counts
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport.outbox_format import OPEN_BIN_TABLES, QUEUE_TABLES

DAMAGED_FILE_SUFFIX = ".damaged"


def salvage_counts(path: Path, *, includes_open_bins: bool) -> list[SerializedMessage]:
    """Return the valid undelivered counts messages that can still be read from the outbox file at `path`."""
    tables = QUEUE_TABLES + OPEN_BIN_TABLES if includes_open_bins else QUEUE_TABLES
    messages_by_id: dict[str, SerializedMessage] = {}
    for topic_bytes, payload in _read_counts_rows(path, tables):
        with contextlib.suppress(InvalidMessageError, UnicodeError):
            topic = topic_bytes.decode()
            counts = parse_message(topic, payload)
            assert isinstance(counts, Counts)
            messages_by_id[counts.id] = SerializedMessage(
                topics.COUNTS, topic, payload.decode(), stream=counts.stream, sequence=counts.sequence or 0
            )
    return list(messages_by_id.values())


def quarantine_file(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.replace(path.with_suffix(DAMAGED_FILE_SUFFIX))
        Path(f"{path}-wal").unlink()


def delete_quarantined_file(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.with_suffix(DAMAGED_FILE_SUFFIX).unlink()


def _read_counts_rows(path: Path, tables: Sequence[str]) -> Iterator[tuple[bytes, bytes]]:
    """Scan each table from both ends, as far as the damage."""
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path, timeout=0)) as connection:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.execute("PRAGMA writable_schema = ON")  # without it, SQLite reads nothing from a truncated file
        for table in tables:
            for order in ("ASC", "DESC"):
                query = (
                    f"SELECT CAST(topic AS BLOB), CAST(payload AS BLOB) FROM {table} "
                    f"WHERE topic GLOB ? AND payload NOT NULL ORDER BY rowid {order}"
                )
                with contextlib.suppress(sqlite3.Error):
                    yield from connection.execute(query, (f"*/{topics.COUNTS}",))
