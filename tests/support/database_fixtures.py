"""A pytest plugin with the fixtures for tests that need a collector database."""

import pytest

from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """The path or URL of an empty database. The test runs once with SQLite and once with PostgreSQL."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").create_database()
    return str(tmp_path / "collector.sqlite")
