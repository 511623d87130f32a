"""Keeps counts messages after the broker has acknowledged them, because a broker may still discard them."""

from __future__ import annotations

import sqlite3
import time

from edge_tracker.protocol import topics
from edge_tracker.protocol.serialization import SerializedMessage

MIN_PLAUSIBLE_UNIX_TIME = 1_735_689_600  # 2025-01-01; a device without a clock starts in 1970

_SELECT_SQL = "SELECT topic, payload, stream, sequence FROM history"


class CountsHistory:
    """The `history` table. The caller owns the transaction."""

    def __init__(self, connection: sqlite3.Connection, retention_seconds: float) -> None:
        self._connection = connection
        self._retention_seconds = retention_seconds

    def add_message(self, message: SerializedMessage) -> None:
        row = (message.stream, message.sequence, int(time.time()), message.topic, message.payload)
        self._connection.execute("INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?)", row)

    def read_range(self, stream: str, first: int, last: int, max_count: int) -> list[SerializedMessage]:
        """Return the first `max_count` messages with sequence numbers from `first` to `last`."""
        query = f"{_SELECT_SQL} WHERE stream = ? AND sequence BETWEEN ? AND ? ORDER BY sequence LIMIT ?"
        return self._select_messages(query, (stream, first, last, max_count))

    def read_oldest(self, max_count: int) -> list[SerializedMessage]:
        return self._select_messages(f"{_SELECT_SQL} ORDER BY rowid LIMIT ?", (max_count,))

    def get_total_length(self) -> int:
        """Return the sum of the payload lengths, in characters."""
        return self._connection.execute("SELECT total_length FROM history_size").fetchone()[0]

    def delete_expired(self) -> None:
        """Delete the messages older than the retention. For one added before the clock was set, it starts now."""
        now = int(time.time())
        if now >= MIN_PLAUSIBLE_UNIX_TIME:
            update_sql = "UPDATE history SET acknowledged_time = ? WHERE acknowledged_time < ?"
            self._connection.execute(update_sql, (now, MIN_PLAUSIBLE_UNIX_TIME))
        self._connection.execute("DELETE FROM history WHERE acknowledged_time <= ?", (now - self._retention_seconds,))

    def delete_oldest(self, max_count: int) -> int:
        """Return the number of deleted messages."""
        query = "DELETE FROM history WHERE rowid IN (SELECT rowid FROM history ORDER BY rowid LIMIT ?)"
        return self._connection.execute(query, (max_count,)).rowcount

    def _select_messages(self, query: str, parameters: tuple[object, ...]) -> list[SerializedMessage]:
        return [
            SerializedMessage(topics.COUNTS, topic, payload, stream=stream, sequence=sequence)
            for topic, payload, stream, sequence in self._connection.execute(query, parameters)
        ]
