"""The transactional outbox: keeps messages until the broker acknowledges them, on disk or else in memory.

- A message is stored before it is sent, in one transaction with a checkpoint of the open bins. A bin is therefore
  published either complete or, after a crash, as of its last checkpoint, and never both ways.
- A message leaves the queue only after it is acknowledged, unless the outbox is full. Counts then enter the history.
- A disk error never raises: messages are buffered in memory, in a stream of their own, until the disk recovers.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import sqlite3
import threading
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path

import msgspec
from pydantic import ValidationError

from edge_tracker.config.models import SECONDS_PER_DAY, OutboxConfig
from edge_tracker.protocol import topics
from edge_tracker.protocol.schema import StreamState
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport.damaged_outbox import delete_quarantined_file, quarantine_file, salvage_counts
from edge_tracker.transport.sqlite_queue import MAX_POSITION, QueueChanges, QueueSettings, SqliteQueue
from edge_tracker.transport.stream_table import merge_stream_states

OUTBOX_FILE_NAME = "outbox.sqlite"
BYTES_PER_MEGABYTE = 1e6
MAX_MEMORY_QUEUE_BYTES = 16_000_000
MEMORY_POSITION_OFFSET = 2**62  # positions above this belong to the memory queue
TRANSFER_BATCH_MESSAGES = 1000  # moved from memory to disk in one transaction

_DISK_ERRORS = (sqlite3.Error, msgspec.DecodeError, ValidationError)  # the last two mean corrupt stored values

logger = logging.getLogger(__name__)


class Outbox:
    """Shared by two threads.

    The writer calls `store_messages`. The publisher calls the other methods, none of which waits for the writer:
    those that read return None while it holds the lock.

    While `allows_individuals` is false, each `store_messages` erases all messages about individual road users.
    """

    def __init__(self, path: Path, sensor_id: str, config: OutboxConfig, *, allows_individuals: bool = True) -> None:
        self.allows_individuals = allows_individuals
        self.disk_ok = True
        self.dropped_counts: Counter[str] = Counter()  # by message type
        self.reset_count = 0
        self.stream_states: tuple[StreamState, ...] = ()
        self.latest_health: SerializedMessage | None = None
        self._path = path
        max_bytes = round(config.megabytes * BYTES_PER_MEGABYTE)
        self._settings = QueueSettings(sensor_id, max_bytes, config.history_days * SECONDS_PER_DAY)
        self._last_quarantined_position = 0  # the last position in a quarantined file
        self._salvaged_messages: list[SerializedMessage] = []
        self._lock = threading.Lock()
        self._is_closed = False
        # The publisher sets these two without the lock; the next holder of the lock applies them.
        self._acknowledged_messages: deque[SerializedMessage] = deque()
        self._retired_stream: str | None = None

        self._disk_queue = self._open_disk_queue_at_start()
        memory_settings = dataclasses.replace(self._settings, max_bytes=min(max_bytes, MAX_MEMORY_QUEUE_BYTES))
        device_id = self._disk_queue.device_id if self._disk_queue else None
        self._memory_queue = SqliteQueue(":memory:", memory_settings, MEMORY_POSITION_OFFSET, device_id)
        self.token = (self._disk_queue or self._memory_queue).token
        self.store_messages([], checkpoint_bins=[])  # recovers the checkpoint of a crashed run

    @property
    def depth(self) -> int:
        """The number of unacknowledged messages."""
        stored_count = sum(queue.depth for queue in self._queues) + len(self._salvaged_messages)
        return max(stored_count - len(self._acknowledged_messages), 0)

    @property
    def memory_depth(self) -> int:
        """The number of messages that are held only in memory."""
        return self._memory_queue.depth

    @property
    def size_bytes(self) -> int:
        return (self._disk_queue or self._memory_queue).size_bytes

    def is_allowed(self, message: SerializedMessage) -> bool:
        return self.allows_individuals or message.message_type not in topics.INDIVIDUAL_MESSAGE_TYPES

    def store_messages(self, messages: list[SerializedMessage], checkpoint_bins: list[SerializedMessage]) -> None:
        """Append `messages`, replace the checkpoint of the open bins, and remove the acknowledged messages."""
        with self._lock:
            self._apply_acknowledgements()
            deleted_types = () if self.allows_individuals else topics.INDIVIDUAL_MESSAGE_TYPES
            cleanup = QueueChanges(deleted_types=deleted_types, retired_stream=self._retired_stream)
            messages = [*self._salvaged_messages, *filter(self.is_allowed, messages)]
            self._salvaged_messages = []
            self._commit_to_memory(cleanup)
            # The memory queue moves first, to keep the order: the last health message sent is the retained one.
            changes = dataclasses.replace(cleanup, open_bins=checkpoint_bins)
            is_on_disk = self._move_memory_to_disk(changes) and self._commit_to_disk(
                dataclasses.replace(changes, new_messages=messages)
            )
            # Commit even with nothing to append, since that deletes the moved messages.
            self._commit_to_memory(QueueChanges([] if is_on_disk else messages))
            self.stream_states = merge_stream_states(state for queue in self._queues for state in queue.stream_states)
            if any(message.message_type == topics.HEALTH for message in messages):
                target_queue = self._disk_queue if is_on_disk and self._disk_queue else self._memory_queue
                self.latest_health = target_queue.latest_health
            if deleted_types:
                delete_quarantined_file(self._path)

    def read_pending(self, max_count: int) -> list[SerializedMessage] | None:
        """Return the next messages that have not been read before."""
        return self._read_queues(lambda queue: queue.read_pending(max_count))

    def read_positions(self, first: int, last: int, max_count: int) -> list[SerializedMessage] | None:
        """Return the oldest unacknowledged messages with positions from `first` to `last`."""
        return self._read_queues(lambda queue: queue.read_positions(first, last, max_count))

    def read_acknowledged_counts(
        self, stream: str, first: int, last: int, max_count: int
    ) -> list[SerializedMessage] | None:
        """Return up to `max_count` acknowledged counts with sequence numbers from `first` to `last`, in order."""
        messages = self._read_queues(lambda queue: queue.read_acknowledged_counts(stream, first, last, max_count))
        if messages is None:
            return None
        return sorted(messages, key=lambda message: message.sequence)[:max_count]

    def mark_acknowledged(self, message: SerializedMessage) -> None:
        """Mark `message` for removal by the next `store_messages`."""
        self._acknowledged_messages.append(message)

    def retire_stream(self, stream: str) -> None:
        """Make the next `store_messages` start a new stream, if `stream` is the current one."""
        self._retired_stream = stream

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for queue in self._queues:
                queue.close()

    @property
    def _queues(self) -> list[SqliteQueue]:
        return [queue for queue in (self._disk_queue, self._memory_queue) if queue is not None]

    def _open_disk_queue_at_start(self) -> SqliteQueue | None:
        self._disk_queue = None
        with contextlib.suppress(OSError):
            if self._path.stat().st_size == 0:  # SQLite would treat it as a new database
                self.reset_count += 1
                logger.error("%s: the file is empty, so its messages are lost; creating a new outbox", self._path)
        try:
            return SqliteQueue(self._path, self._settings, last_position=0, device_id=None)
        except _DISK_ERRORS as error:
            self._handle_disk_error(error)
        with contextlib.suppress(*_DISK_ERRORS):  # succeeds if a corrupt file has been moved aside
            disk_queue = SqliteQueue(self._path, self._settings, last_position=0, device_id=None)
            self.disk_ok = True
            return disk_queue
        return None

    def _apply_acknowledgements(self) -> None:
        while self._acknowledged_messages:
            message = self._acknowledged_messages.popleft()
            if message.position > MEMORY_POSITION_OFFSET:
                self._memory_queue.mark_acknowledged(message)
            elif self._disk_queue is not None:
                self._disk_queue.mark_acknowledged(message)

    def _read_queues(self, read: Callable[[SqliteQueue], list[SerializedMessage]]) -> list[SerializedMessage] | None:
        """Return the result of `read` for the disk queue, or if that is empty, for the memory queue."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            if self._is_closed:  # the publisher thread can outlive a shutdown timeout
                return None
            self._apply_acknowledgements()
            try:
                messages = read(self._disk_queue) if self._disk_queue else []
            except sqlite3.Error as error:
                self._handle_disk_error(error)
                messages = []
            return messages or read(self._memory_queue)
        finally:
            self._lock.release()

    def _commit_to_memory(self, changes: QueueChanges) -> None:
        disk_states = self._disk_queue.stream_states if self._disk_queue else ()
        changes = dataclasses.replace(changes, other_stream_states=disk_states)
        self._record_dropped(self._memory_queue.commit_changes(changes))

    def _commit_to_disk(self, changes: QueueChanges) -> bool:
        """Commit to the disk queue, opening it if necessary, and return whether that succeeded."""
        changes = dataclasses.replace(changes, other_stream_states=self._memory_queue.stream_states)
        try:
            if self._disk_queue is None:
                device_id = self._memory_queue.device_id
                self._disk_queue = SqliteQueue(self._path, self._settings, self._last_quarantined_position, device_id)
            self._record_dropped(self._disk_queue.commit_changes(changes))
        except _DISK_ERRORS as error:
            self._handle_disk_error(error)
            return False
        if changes.new_messages or changes.open_bins:  # an empty commit succeeds even on a full disk
            self.disk_ok = True
        return True

    def _move_memory_to_disk(self, changes: QueueChanges) -> bool:
        """Move the memory queue's history and messages, each with `changes`. Return whether all were moved."""
        history = self._memory_queue.history
        while history_messages := history.read_oldest(TRANSFER_BATCH_MESSAGES):
            if not self._commit_to_disk(dataclasses.replace(changes, history_messages=history_messages)):
                return False
            history.delete_oldest(len(history_messages))
        while messages := self._memory_queue.read_positions(0, MAX_POSITION, TRANSFER_BATCH_MESSAGES):
            if not self._commit_to_disk(dataclasses.replace(changes, new_messages=messages)):
                return False
            for message in messages:
                self._memory_queue.mark_acknowledged(message._replace(stream=None))  # keeps it out of the history
        return True

    def _handle_disk_error(self, error: Exception) -> None:
        """Log `error`. If the file is corrupt, salvage its counts and move it aside."""
        self.disk_ok = False
        # OperationalError means a full, read-only or failing disk, except that sqlite3 also raises it for stored text
        # that it cannot decode and for a missing table. Those, like every other error, mean a corrupt file.
        is_corrupt = type(error) is not sqlite3.OperationalError or "decode" in str(error) or "no such" in str(error)
        if not is_corrupt:
            logger.warning("%s: %s; buffering messages in memory", self._path, error)
            return
        old_queue = self._disk_queue
        self._disk_queue = None
        if old_queue is not None:
            old_queue.close()
            # The new file continues the positions, so that a late acknowledgement cannot delete a new message.
            self._last_quarantined_position = old_queue.last_position
            self._salvaged_messages += old_queue.recovered_bins
        # The checkpoint of a bin that this process will close must not be sent, since it has the closed bin's id.
        self._salvaged_messages += salvage_counts(self._path, includes_open_bins=old_queue is None)
        quarantine_file(self._path)
        self.reset_count += 1
        logger.error(
            "%s: %s; salvaged %d counts messages, renamed the file to .damaged, and will create a new outbox",
            self._path,
            error,
            len(self._salvaged_messages),
        )

    def _record_dropped(self, dropped_counts: Counter[str]) -> None:
        self.dropped_counts += dropped_counts
        for message_type, count in dropped_counts.items():
            logger.warning("%s: the outbox is full; dropped the oldest %d messages", message_type, count)
