"""The upgrade of a database that release 0.1.0 wrote, and reading one without the right to write."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from edge_tracker.collector import migrations
from edge_tracker.collector.database import DatabaseError
from edge_tracker.collector.message_store import MessageStore, open_database
from tests.collector.support import store_messages
from tests.compatibility.scenarios import RELEASE_DIRECTORY
from tests.support.message_factory import make_counts_message

RELEASED_TABLES = ["messages", "bins", "counts", "sensors", "rejects", "sessions"]
NOBODY_USER_ID = 65_534


@pytest.fixture
def released_url(database_url, tmp_path):
    """The released SQLite file, or its schema and rows in PostgreSQL."""
    sqlite_path = tmp_path / "collector.sqlite"
    shutil.copy(RELEASE_DIRECTORY / "collector.sqlite", sqlite_path)
    if "://" in database_url:
        with (
            contextlib.closing(sqlite3.connect(sqlite_path)) as source,
            contextlib.closing(open_database(database_url)) as database,
        ):
            source.row_factory = sqlite3.Row
            for (statement,) in source.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"):
                database.execute(statement)
            for table in ["edge_tracker", *RELEASED_TABLES]:
                database.insert_rows(table, [dict(row) for row in source.execute(f"SELECT * FROM {table}")])
    return database_url


def read_tables(database_url):
    with contextlib.closing(open_database(database_url)) as database:
        return {table: database.execute(f"SELECT * FROM {table} ORDER BY 1, 2") for table in RELEASED_TABLES}


def test_upgrade_keeps_every_row_and_fills_in_flags(released_url):
    released_rows = read_tables(released_url)

    with contextlib.closing(MessageStore(released_url, create=True)) as store:
        assert store.read_retention_days() is None
        assert store.database.execute("SELECT camera FROM cameras")
        flags = store.database.execute(
            "SELECT partial, camera_turned, setup, payload FROM bins JOIN messages USING (id)"
        )

    for table, rows in read_tables(released_url).items():
        column_count = len(released_rows[table][0])
        assert [tuple(row[:column_count]) for row in rows] == list(map(tuple, released_rows[table])), table
    assert any(partial for partial, *_ in flags)
    for partial, camera_turned, setup, payload in flags:
        assert (partial, camera_turned) == ('"partial":true' in payload, '"camera_turned":true' in payload)
        assert f'"setup":"{setup}"' in payload


def test_failed_upgrade_leaves_a_readable_format_1(released_url, monkeypatch):
    def fail_backfill(_database):
        raise DatabaseError("disk full")

    released_rows = read_tables(released_url)
    monkeypatch.setattr(migrations, "_backfill_hourly_volumes", fail_backfill)
    with pytest.raises(DatabaseError):
        MessageStore(released_url, create=True)

    with contextlib.closing(MessageStore(released_url)) as store:
        assert list(store.read_camera_messages(None, None, None))
        assert (store.read_delivery_gaps(), store.read_duplicate_sensor_ids()) == ([], [])
    assert read_tables(released_url) == released_rows


def test_new_database_expires_individual_messages_after_30_days(store):
    assert store.read_retention_days() == 30


def test_store_reads_sqlite_file_in_read_only_directory():
    code = f"""
import os, sys, urllib.request  # before the standard library may become unreadable
from edge_tracker.collector.message_store import MessageStore
if os.geteuid() == 0:  # root ignores permissions
    os.setuid({NOBODY_USER_ID})
print(len(list(MessageStore(sys.argv[1]).read_camera_messages(None, None, None))))
"""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "archive.sqlite")
        with contextlib.closing(MessageStore(str(path), create=True)) as store:
            store_messages(store, [make_counts_message()])
        path.chmod(0o444)
        path.parent.chmod(0o555)

        result = subprocess.run([sys.executable, "-c", code, os.fspath(path)], capture_output=True, text=True)

    assert result.stdout == "1\n", result.stderr
