import contextlib

import pytest

from edge_tracker.collector.message_store import MessageStore


@pytest.fixture
def store(database_url):
    """An empty store. The test runs once with SQLite and once with PostgreSQL."""
    with contextlib.closing(MessageStore(database_url, create=True)) as message_store:
        yield message_store


@pytest.fixture
def sqlite_store(tmp_path):
    with contextlib.closing(MessageStore(str(tmp_path / "collector.sqlite"), create=True)) as message_store:
        yield message_store
