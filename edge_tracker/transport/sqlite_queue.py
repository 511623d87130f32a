"""A size-limited message queue in SQLite, in a file or in memory. `outbox_format` describes the tables."""

from __future__ import annotations

import contextlib
import math
import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_tracker.protocol import topics
from edge_tracker.protocol.schema import StreamState
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport.counts_history import CountsHistory
from edge_tracker.transport.device_id import derive_device_id
from edge_tracker.transport.outbox_format import begin_migration
from edge_tracker.transport.stream_table import StreamTable, add_payload_fields, merge_stream_states

# A full queue drops these types, in this order, before any counts.
EVICTION_ORDER = (*topics.INDIVIDUAL_MESSAGE_TYPES, topics.HEALTH)
EVICTION_BATCH_DIVISOR = 50  # each eviction step drops 1/50 of the messages of one type
HISTORY_EVICTION_BATCH_MESSAGES = 16
RESERVED_HISTORY_FRACTION = 0.25  # of the size limit; only queued counts can displace this much history
# Deleted rows stay readable in the write-ahead log until it is truncated, which costs additional writes.
WAL_TRUNCATION_INTERVAL_SECONDS = 30.0
MAX_POSITION = 2**63 - 1

_SELECT_MESSAGES_SQL = "SELECT message_type, topic, payload, position, stream, coalesce(sequence, 0) FROM messages"


@dataclass(frozen=True)
class QueueSettings:
    sensor_id: str
    max_bytes: int
    history_seconds: float


@dataclass(frozen=True)
class QueueChanges:
    new_messages: Sequence[SerializedMessage] = ()
    open_bins: Sequence[SerializedMessage] = ()  # replaces the previous checkpoint
    history_messages: Sequence[SerializedMessage] = ()  # moved from another queue's history
    other_stream_states: Sequence[StreamState] = ()  # of another queue, for health messages
    retired_stream: str | None = None
    deleted_types: Sequence[str] = ()  # stored messages of these types are deleted


class SqliteQueue:
    """A FIFO queue that keeps each message until it is acknowledged. Every method may raise `sqlite3.Error`.

    New messages get positions above `last_position`. Checkpointed bins that an earlier process left behind are
    recovered: the first commit appends them to the queue. `device_id` defaults to the id derived from the token.
    """

    def __init__(self, path: Path | str, settings: QueueSettings, last_position: int, device_id: str | None) -> None:
        self._settings = settings
        self.latest_health: SerializedMessage | None = None  # as stored by this process
        self._read_cursor = 0  # the position of the last message read
        self._acknowledged_messages: dict[int, SerializedMessage] = {}  # by position, until the next commit
        self._open_bins: Sequence[SerializedMessage] = ()
        # Since the last truncation of the log. It starts as True, because an earlier process may have deleted some.
        self._has_deleted_individuals = True
        self._wal_truncation_time = -math.inf
        self._connection = sqlite3.connect(path, check_same_thread=False, timeout=0)
        try:
            with self._connection:
                is_migrated = begin_migration(self._connection, path)
                self.token = str(self._query_scalar("SELECT token FROM identity"))
                self.device_id = device_id or derive_device_id(self.token)
                self._streams = StreamTable(self._connection, owner=derive_device_id(self.token))
                self.history = CountsHistory(self._connection, settings.history_seconds)
                if is_migrated:
                    self._copy_unnumbered_counts_to_history()
            last_stored_position = self._query_scalar("SELECT coalesce(max(position), 0) FROM messages")
            self.last_position: int = max(last_position, last_stored_position)
            count_rows = self._connection.execute("SELECT message_type, count(*) FROM messages GROUP BY message_type")
            self._stored_counts: Counter[str] = Counter(dict(count_rows))
            bin_rows = self._connection.execute("SELECT message_type, topic, payload FROM open_bins")
            self.recovered_bins = [SerializedMessage(*row) for row in bin_rows]
            self.stream_states = self._streams.read_states(settings.sensor_id)
            self.size_bytes = self._measure_used_bytes()
        except Exception:
            self.close()
            raise

    @property
    def depth(self) -> int:
        """The number of unacknowledged messages."""
        return max(self._stored_counts.total() + len(self.recovered_bins) - len(self._acknowledged_messages), 0)

    def read_pending(self, max_count: int) -> list[SerializedMessage]:
        """Return the oldest unacknowledged messages after the read cursor, and advance the cursor."""
        messages = self.read_positions(self._read_cursor + 1, MAX_POSITION, max_count)
        if messages:
            self._read_cursor = messages[-1].position
        return messages

    def read_positions(self, first: int, last: int, max_count: int) -> list[SerializedMessage]:
        """Return the oldest unacknowledged messages with positions from `first` to `last`."""
        query = f"{_SELECT_MESSAGES_SQL} WHERE position BETWEEN ? AND ? ORDER BY position LIMIT ?"
        while page := [SerializedMessage(*row) for row in self._connection.execute(query, (first, last, max_count))]:
            messages = [message for message in page if message.position not in self._acknowledged_messages]
            if messages:
                return messages
            first = page[-1].position + 1
        return []

    def read_acknowledged_counts(self, stream: str, first: int, last: int, max_count: int) -> list[SerializedMessage]:
        """Return acknowledged counts with sequence numbers from `first` to `last`, including the first `max_count`."""
        messages = self.history.read_range(stream, first, last, max_count)
        uncommitted_positions = [
            position
            for position, message in self._acknowledged_messages.items()
            if message.message_type == topics.COUNTS and message.stream == stream and first <= message.sequence <= last
        ]
        for position in sorted(uncommitted_positions)[:max_count]:
            if message := self._read_message(position):
                messages.append(message._replace(position=0))
        return messages

    def mark_acknowledged(self, message: SerializedMessage) -> None:
        """Mark `message` for removal by the next commit."""
        # Without its payload, because acknowledgements accumulate for as long as the disk is full.
        self._acknowledged_messages[message.position] = message._replace(payload="")

    def commit_changes(self, changes: QueueChanges) -> Counter[str]:
        """In one transaction, remove the acknowledged messages and apply `changes`.

        Return the number of messages of each type that were dropped to stay within the size limit.
        """
        # The attributes change only after the transaction has succeeded.
        position = self.last_position
        latest_health = self.latest_health
        with self._connection:
            if changes.retired_stream:
                self._streams.retire_stream(changes.retired_stream)
            for message in changes.history_messages:
                self.history.add_message(self._streams.number_message(message, self.device_id))
            removed_counts = self._remove_acknowledged() + self._delete_types(changes.deleted_types)
            stored_counts = self._stored_counts - removed_counts
            for message in (*self.recovered_bins, *changes.new_messages):
                position += 1
                stored_counts[message.message_type] += 1
                stamped_message = self._stamp_message(message, changes)
                self._insert_message(stamped_message, position)
                if message.message_type == topics.HEALTH:
                    latest_health = stamped_message
            if self.recovered_bins or changes.open_bins != self._open_bins:
                self._replace_checkpoint(changes.open_bins)
            self.history.delete_expired()
            dropped_counts = self._evict_messages(stored_counts)
            stream_states = self._streams.read_states(self._settings.sensor_id)
            size_bytes = self._measure_used_bytes()

        self._stored_counts = stored_counts - dropped_counts
        self._acknowledged_messages = {}
        self.recovered_bins = []
        self._open_bins = changes.open_bins
        self.last_position = position
        self.latest_health = latest_health
        self.stream_states = stream_states
        self.size_bytes = size_bytes
        self._erase_deleted_individuals(removed_counts + dropped_counts)
        return dropped_counts

    def close(self) -> None:
        self._connection.close()

    def _copy_unnumbered_counts_to_history(self) -> None:
        """Make the counts of a format 1 file recoverable. The queued originals are delivered unchanged."""
        for row in self._connection.execute(f"{_SELECT_MESSAGES_SQL} WHERE message_type = ?", (topics.COUNTS,)):
            self.history.add_message(self._streams.number_message(SerializedMessage(*row), self.device_id))

    def _stamp_message(self, message: SerializedMessage, changes: QueueChanges) -> SerializedMessage:
        if message.message_type != topics.HEALTH:
            return self._streams.number_message(message, self.device_id)
        if message.position:  # moved from another queue, which has stamped it
            return message
        states = merge_stream_states(
            [*self._streams.read_states(self._settings.sensor_id), *changes.other_stream_states]
        )
        return add_payload_fields(message, device=self.device_id, streams=[state.model_dump() for state in states])

    def _insert_message(self, message: SerializedMessage, position: int) -> None:
        row = (position, message.message_type, message.topic, message.payload, message.stream, message.sequence)
        self._connection.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", row)

    def _read_message(self, position: int) -> SerializedMessage | None:
        """Return the message at `position`, or None if it has been evicted."""
        row = self._connection.execute(f"{_SELECT_MESSAGES_SQL} WHERE position = ?", (position,)).fetchone()
        return SerializedMessage(*row) if row else None

    def _remove_acknowledged(self) -> Counter[str]:
        removed_counts: Counter[str] = Counter()
        for position, message in self._acknowledged_messages.items():
            is_kept = message.message_type == topics.COUNTS and message.stream
            if is_kept and (stored_message := self._read_message(position)):
                self.history.add_message(stored_message)
            deletion = self._connection.execute("DELETE FROM messages WHERE position = ?", (position,))
            removed_counts[message.message_type] += deletion.rowcount
        return removed_counts

    def _delete_types(self, message_types: Sequence[str]) -> Counter[str]:
        return Counter(
            {
                message_type: self._delete_oldest(message_type, self._stored_counts[message_type])
                for message_type in message_types
                if self._stored_counts[message_type]
            }
        )

    def _replace_checkpoint(self, open_bins: Sequence[SerializedMessage]) -> None:
        rows = [(message.message_type, message.topic, message.payload) for message in open_bins]
        self._connection.execute("DELETE FROM open_bins")
        self._connection.executemany("INSERT INTO open_bins VALUES (?, ?, ?)", rows)

    def _evict_messages(self, stored_counts: Counter[str]) -> Counter[str]:
        """Delete the least valuable data until the size limit is met. Return the numbers of dropped queued messages."""
        dropped_counts: Counter[str] = Counter()
        self._evict_history(reserved_length=RESERVED_HISTORY_FRACTION * self._settings.max_bytes)
        for message_type in EVICTION_ORDER:
            dropped_counts[message_type] = self._evict_type(message_type, stored_counts[message_type])
        self._evict_history(reserved_length=0)
        dropped_counts[topics.COUNTS] = self._evict_type(topics.COUNTS, stored_counts[topics.COUNTS])
        return Counter({message_type: count for message_type, count in dropped_counts.items() if count})

    def _evict_history(self, reserved_length: float) -> None:
        while self._is_over_limit() and self.history.get_total_length() > reserved_length:
            if not self.history.delete_oldest(HISTORY_EVICTION_BATCH_MESSAGES):
                break

    def _evict_type(self, message_type: str, stored_count: int) -> int:
        remaining_count = stored_count
        while remaining_count > 0 and self._is_over_limit():
            deleted_count = self._delete_oldest(message_type, remaining_count // EVICTION_BATCH_DIVISOR + 1)
            if deleted_count == 0:  # `stored_count` was too high, and no message of this type remains
                return stored_count
            remaining_count -= deleted_count
        return stored_count - remaining_count

    def _delete_oldest(self, message_type: str, max_count: int) -> int:
        oldest_query = "SELECT position FROM messages WHERE message_type = ? ORDER BY position LIMIT ?"
        query = f"DELETE FROM messages WHERE position IN ({oldest_query})"
        return self._connection.execute(query, (message_type, max_count)).rowcount

    def _erase_deleted_individuals(self, deleted_counts: Counter[str]) -> None:
        """Truncate the log: at once if no individual message remains queued, and otherwise at intervals."""
        self._has_deleted_individuals |= _includes_individuals(deleted_counts)
        now = time.monotonic()
        is_due = now - self._wal_truncation_time >= WAL_TRUNCATION_INTERVAL_SECONDS
        if self._has_deleted_individuals and (is_due or not _includes_individuals(self._stored_counts)):
            # The commit has succeeded, so an error must not propagate. The next commit tries again.
            with contextlib.suppress(sqlite3.Error):
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                self._has_deleted_individuals = False
                self._wal_truncation_time = now

    def _is_over_limit(self) -> bool:
        return self._measure_used_bytes() > self._settings.max_bytes

    def _measure_used_bytes(self) -> int:
        used_page_count = self._query_scalar("PRAGMA page_count") - self._query_scalar("PRAGMA freelist_count")
        return used_page_count * self._query_scalar("PRAGMA page_size")

    def _query_scalar(self, query: str) -> Any:
        return self._connection.execute(query).fetchone()[0]


def _includes_individuals(counts_by_type: Counter[str]) -> bool:
    return any(counts_by_type[message_type] for message_type in topics.INDIVIDUAL_MESSAGE_TYPES)
