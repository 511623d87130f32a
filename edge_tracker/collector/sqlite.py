"""The SQLite implementation of Database."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from edge_tracker.collector.database import DATABASE_TIMEOUT_SECONDS, Database, DatabaseError, TableRow

SQLITE_HEADER = b"SQLite format 3\0"
FILE_MODE = 0o640


def is_sqlite_header(first_bytes: bytes) -> bool:
    """Return whether a file that starts with `first_bytes` is a SQLite database."""
    return first_bytes.startswith(SQLITE_HEADER)


def _requires_immutable_mode(path: Path) -> bool:
    """Return whether a reader needs a write-ahead log that does not exist, and that it may not create.

    The log is absent only after a clean close, so the main file is then complete.
    """
    real_path = path.resolve()
    return not Path(f"{real_path}-wal").exists() and not os.access(real_path.parent, os.W_OK)


class SqliteDatabase(Database):
    """Opens `path` read-only, unless `create` is set, which also creates a missing file."""

    TEXT_MEMBERSHIP_SQL = "IN (SELECT value FROM json_each(:array))"
    INTEGER_MEMBERSHIP_SQL = TEXT_MEMBERSHIP_SQL
    PAYLOAD_FIELD_TEMPLATE = "CAST(json_extract(payload, '$.{name}') AS TEXT)"

    def __init__(self, path: str, *, create: bool = False) -> None:
        super().__init__(path, (sqlite3.Error, OSError))
        file_path = Path(path)
        self._path = file_path
        self._immutable_mtime_ns: int | None = None
        with self._translate_errors():
            if create and not file_path.exists():
                file_path.parent.mkdir(parents=True, exist_ok=True)
                file_path.touch(FILE_MODE)
            mode = "rw" if create else "ro"
            uri = f"{file_path.absolute().as_uri()}?mode={mode}"
            if not create and _requires_immutable_mode(file_path):
                self._immutable_mtime_ns = file_path.stat().st_mtime_ns
                uri += "&immutable=1"
            self._connection = sqlite3.connect(uri, timeout=DATABASE_TIMEOUT_SECONDS, isolation_level=None, uri=True)

    def execute(self, sql: str, **parameters: Any) -> list[Any]:
        with self._translate_errors():
            return self._connection.execute(sql, parameters).fetchall()

    def stream_rows(self, sql: str, **parameters: Any) -> Iterator[Any]:
        with self._translate_errors():
            yield from self._connection.execute(sql, parameters)
            # Immutable mode takes no lock, so it does not exclude a collector that starts in the meantime.
            if self._immutable_mtime_ns not in (None, self._path.stat().st_mtime_ns):
                raise DatabaseError(f"{self.name}: the file changed while it was being read; try again")

    def insert_rows(self, table: str, rows: Sequence[TableRow], on_conflict: str = "DO NOTHING") -> None:
        if not rows:
            return
        placeholders = ", ".join(f":{column}" for column in rows[0])
        with self._translate_errors():
            self._connection.executemany(f"INSERT INTO {table} VALUES ({placeholders}) ON CONFLICT {on_conflict}", rows)

    def list_tables(self) -> set[str]:
        return {name for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def configure_for_writing(self) -> None:
        self.execute("PRAGMA journal_mode = WAL")
        self.execute("PRAGMA synchronous = FULL")
        self.execute("PRAGMA secure_delete = ON")

    def close(self) -> None:
        with contextlib.suppress(*self._driver_errors):
            self._connection.close()

    def _begin_transaction(self, exclusive: bool) -> None:
        self.execute("BEGIN IMMEDIATE")  # SQLite has a single writer, so every transaction is exclusive
