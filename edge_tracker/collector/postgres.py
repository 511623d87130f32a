"""The PostgreSQL implementation of Database."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from edge_tracker.collector.database import DATABASE_TIMEOUT_SECONDS, Database, TableRow
from edge_tracker.config.credentials import split_credentials
from edge_tracker.errors import ConfigError
from edge_tracker.transport.tls import create_tls_context

URL_PREFIXES = ("postgresql://", "postgres://")
URL_OPTIONS = {"sslmode", "sslrootcert"}
DEFAULT_PORT = 5432
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")  # TLS is off by default for these only
FETCH_BATCH_ROWS = 500

_INVALID_URL_MESSAGE = "expected postgresql://USER@HOST[:PORT]/DATABASE, with no options but sslmode and sslrootcert"
_ERROR_MESSAGE_FIELD = "M"  # in the server's ErrorResponse


def is_postgres_url(database_url: str) -> bool:
    return database_url.startswith(URL_PREFIXES)


class PostgresDatabase(Database):
    """Connects to `url`. The password comes from the URL, or else from PGPASSWORD."""

    # Unlike IN with a subquery, ANY with an array becomes an index condition.
    TEXT_MEMBERSHIP_SQL = "= ANY (ARRAY(SELECT json_array_elements_text(:array)))"
    INTEGER_MEMBERSHIP_SQL = "= ANY (ARRAY(SELECT CAST(json_array_elements_text(:array) AS BIGINT)))"
    PAYLOAD_FIELD_TEMPLATE = "(CAST(payload AS json) ->> '{name}')"

    def __init__(self, url: str) -> None:
        import pg8000.native  # an optional dependency

        name = split_credentials(url).url.partition("?")[0]
        super().__init__(name, (pg8000.native.Error, OSError))
        with self._translate_errors():
            self._connection = pg8000.native.Connection(**_build_connection_options(url))

    def execute(self, sql: str, **parameters: Any) -> list[Any]:
        with self._translate_errors():
            return self._connection.run(sql, **parameters) or []

    def stream_rows(self, sql: str, **parameters: Any) -> Iterator[Any]:
        with self.open_transaction():
            self.execute(f"DECLARE row_stream NO SCROLL CURSOR FOR {sql}", **parameters)
            while rows := self.execute(f"FETCH {FETCH_BATCH_ROWS} FROM row_stream"):
                yield from rows

    def insert_rows(self, table: str, rows: Sequence[TableRow], on_conflict: str = "DO NOTHING") -> None:
        if not rows:
            return
        # All rows go in one JSON parameter, because pg8000 would otherwise make a round trip for each.
        source_query = f"SELECT * FROM json_populate_recordset(NULL::{table}, :rows)"
        self.execute(f"INSERT INTO {table} {source_query} ON CONFLICT {on_conflict}", rows=json.dumps(rows))

    def list_tables(self) -> set[str]:
        rows = self.execute("SELECT tablename FROM pg_tables WHERE schemaname = ANY (current_schemas(false))")
        return {name for (name,) in rows}

    def configure_for_writing(self) -> None:
        """Do nothing: PostgreSQL's defaults give concurrent reads and durable commits."""

    def close(self) -> None:
        with contextlib.suppress(*self._driver_errors):
            self._connection.close()

    @contextlib.contextmanager
    def suspend_timeout(self) -> Iterator[None]:
        server_socket = self._connection._usock  # pg8000 has no public way to change the timeout
        server_socket.settimeout(None)
        yield
        server_socket.settimeout(DATABASE_TIMEOUT_SECONDS)

    def _begin_transaction(self, exclusive: bool) -> None:
        self.execute("BEGIN")
        if exclusive:
            self.execute("SELECT pg_advisory_xact_lock(hashtext('edge-tracker'))")

    def _describe_error(self, error: Exception) -> str:
        # pg8000 passes an error from the server as a dict of its fields.
        error_fields = error.args[0] if error.args else None
        if isinstance(error_fields, dict) and error_fields.get(_ERROR_MESSAGE_FIELD):
            return error_fields[_ERROR_MESSAGE_FIELD]
        return super()._describe_error(error)


def _build_connection_options(url: str) -> dict[str, Any]:
    """Return the keyword arguments of `pg8000.native.Connection` for `url`."""
    url_without_credentials, username, password = split_credentials(url)
    try:
        url_parts = urlsplit(url_without_credentials)
        port = url_parts.port or DEFAULT_PORT
        options = {key: values[-1] for key, values in parse_qs(url_parts.query).items()}
    except ValueError:
        raise ConfigError(_INVALID_URL_MESSAGE) from None
    if not username or not url_parts.hostname or options.keys() - URL_OPTIONS:
        raise ConfigError(_INVALID_URL_MESSAGE)

    ssl_mode = options.get("sslmode", "disable" if url_parts.hostname in LOOPBACK_HOSTS else "verify-full")
    if ssl_mode not in ("disable", "verify-full"):
        raise ConfigError("sslmode must be verify-full or disable")
    uses_tls = ssl_mode == "verify-full"
    return {
        "user": username,
        "host": url_parts.hostname,
        "port": port,
        "database": unquote(url_parts.path.removeprefix("/")) or None,
        "password": password or os.environ.get("PGPASSWORD"),
        # False disables TLS; None would make pg8000 try it without verification.
        "ssl_context": create_tls_context(options.get("sslrootcert")) if uses_tls else False,
        "timeout": DATABASE_TIMEOUT_SECONDS,
        "application_name": "edge-tracker",
    }
