"""The interface that hides the differences between SQLite and PostgreSQL."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from edge_tracker.errors import UserError

DATABASE_TIMEOUT_SECONDS = 60

TableRow = dict[str, Any]  # values by column name, with every column in the table's order


class DatabaseError(UserError):
    """A database operation failed. The text never contains the password."""


class Database(ABC):
    """One connection, for one thread at a time. SQL parameters are written `:name`.

    `name` identifies the database in messages. `driver_errors` are the exceptions to convert to DatabaseError.
    """

    TEXT_MEMBERSHIP_SQL: ClassVar[str]  # tests for membership of the JSON array :array
    INTEGER_MEMBERSHIP_SQL: ClassVar[str]
    PAYLOAD_FIELD_TEMPLATE: ClassVar[str]  # the top-level field {name} of the JSON in `payload`, as text

    def __init__(self, name: str, driver_errors: tuple[type[Exception], ...]) -> None:
        self.name = name
        self._driver_errors = driver_errors

    @abstractmethod
    def execute(self, sql: str, **parameters: Any) -> list[Any]:
        """Execute one statement and return all of its rows."""

    @abstractmethod
    def stream_rows(self, sql: str, **parameters: Any) -> Iterator[Any]:
        """Yield the rows of a query, holding only a few in memory."""

    @abstractmethod
    def insert_rows(self, table: str, rows: Sequence[TableRow], on_conflict: str = "DO NOTHING") -> None:
        """Insert `rows` into `table`. `on_conflict` is the SQL that follows ON CONFLICT."""

    @abstractmethod
    def list_tables(self) -> set[str]:
        """Return the names of the tables."""

    @abstractmethod
    def configure_for_writing(self) -> None:
        """Ensure that readers can run during writes, and that a commit survives a power failure."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection, even if it is already broken."""

    @abstractmethod
    def _begin_transaction(self, exclusive: bool) -> None:
        """Start the transaction for `open_transaction`."""

    def execute_for_values(self, sql: str, values: Iterable[str] | Iterable[int], **parameters: Any) -> list[Any]:
        """Execute a statement that contains `IN :values`. Without any values, return no rows."""
        array = list(values)
        if not array:
            return []
        membership_sql = self.TEXT_MEMBERSHIP_SQL if isinstance(array[0], str) else self.INTEGER_MEMBERSHIP_SQL
        return self.execute(sql.replace("IN :values", membership_sql), array=json.dumps(array), **parameters)

    @contextmanager
    def open_transaction(self, *, exclusive: bool = False) -> Iterator[None]:
        """Commit when the block ends. At most one `exclusive` transaction runs at a time.

        An exception does not roll back, so the caller must then close the connection.
        """
        self._begin_transaction(exclusive)
        yield
        self.execute("COMMIT")

    @contextmanager
    def suspend_timeout(self) -> Iterator[None]:
        """Let the statements of the block run for longer than DATABASE_TIMEOUT_SECONDS."""
        yield

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except self._driver_errors as error:
            raise DatabaseError(f"{self.name}: {self._describe_error(error)}") from None

    def _describe_error(self, error: Exception) -> str:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror
        return str(cause)
