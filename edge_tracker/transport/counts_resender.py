"""Selects the acknowledged counts messages that the collector's receipt lacks. It owns no thread and reads no clock.

A receipt is untrusted input, so its effect is bounded:

- Each receipt releases at most one batch of MAX_BATCH_MESSAGES, which fits the default queue of common brokers. The
  next batch waits until this one is confirmed, or for CONFIRMATION_TIMEOUT_SECONDS.
- A token bucket limits the total to MAX_DAILY_RESENDS_PER_MESSAGE times the kept messages, plus one batch, per day.
- Batches continue where the previous one ended, so messages that are never confirmed do not starve the others.
"""

from __future__ import annotations

import logging
import math
from collections import OrderedDict
from collections.abc import Iterator

from edge_tracker.config.models import SECONDS_PER_DAY
from edge_tracker.protocol import topics
from edge_tracker.protocol.parsing import InvalidMessageError
from edge_tracker.protocol.receipts import Receipt, parse_receipt
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport.outbox import Outbox

MAX_BATCH_MESSAGES = 500
MAX_DAILY_RESENDS_PER_MESSAGE = 3
CONFIRMATION_TIMEOUT_SECONDS = 5.0  # until then, an acknowledged message may still be on its way to the collector

MessageKey = tuple[str, int]  # the stream and the sequence number

logger = logging.getLogger(__name__)


class CountsResender:
    """Arguments named `now` are monotonic times in seconds."""

    def __init__(self, outbox: Outbox) -> None:
        self.receipt: Receipt | None = None
        self.resent_count = 0
        self._outbox = outbox
        self._is_batch_due = False
        self._acknowledgement_times: OrderedDict[MessageKey, float] = OrderedDict()  # within the timeout, oldest first
        self._batch_keys: list[MessageKey] = []
        self._cursor: MessageKey = ("", 0)  # the last message of the previous batch
        self._spent_tokens = 0.0
        self._refill_time = -math.inf
        self._has_retired_stream = False

    def accept_receipt(self, payload: bytes) -> None:
        if not payload:  # the retained receipt was deleted
            return
        try:
            self.receipt = parse_receipt(payload)
        except InvalidMessageError as error:
            logger.warning("ignoring an invalid receipt: %s", error)
            return
        self._is_batch_due = True
        self._retire_reused_stream(self.receipt)

    def record_acknowledgement(self, message: SerializedMessage, now: float) -> None:
        if message.message_type == topics.COUNTS and message.stream:
            key = _get_key(message)
            self._acknowledgement_times[key] = now
            self._acknowledgement_times.move_to_end(key)
            self._expire_acknowledgements(now)

    def count_unconfirmed(self) -> int | None:
        """Return the number of kept counts messages that the receipt lacks, or None without one. Thread-safe."""
        receipt = self.receipt
        if receipt is None:
            return None
        return sum(last - first + 1 for _, first, last in self._iterate_missing_ranges(receipt))

    def is_awaiting_receipt(self, now: float) -> bool:
        """Return whether a receipt may yet confirm, or release a batch of, the messages that the latest one lacks."""
        return bool(self.count_unconfirmed()) and (self._is_batch_due or bool(self._find_recent_unconfirmed(now)))

    def select_batch(self, now: float) -> list[SerializedMessage] | None:
        """Return the messages to send again, or None while the outbox is locked. Nothing may be in flight."""
        if self.receipt is None or not self._is_batch_due:
            return []
        recent_keys = self._find_recent_unconfirmed(now)
        if not recent_keys.isdisjoint(self._batch_keys):
            return []
        missing_messages = self._read_missing(self.receipt, min(MAX_BATCH_MESSAGES, self._refill_tokens(now)))
        if missing_messages is None:
            return None
        batch = [message for message in missing_messages if _get_key(message) not in recent_keys]
        if not batch:
            self._is_batch_due = bool(missing_messages)
            return []
        self._is_batch_due = False
        self._batch_keys = [_get_key(message) for message in batch]
        self._cursor = self._batch_keys[-1]
        self._spent_tokens += len(batch)
        self.resent_count += len(batch)
        logger.info("sending %d counts messages again, because the collector lacks them", len(batch))
        return batch

    def _find_recent_unconfirmed(self, now: float) -> set[MessageKey]:
        self._expire_acknowledgements(now)
        receipt = self.receipt or Receipt()
        return {key for key in self._acknowledgement_times if not receipt.is_stored(*key)}

    def _expire_acknowledgements(self, now: float) -> None:
        times = self._acknowledgement_times
        while times and now - next(iter(times.values())) >= CONFIRMATION_TIMEOUT_SECONDS:
            times.popitem(last=False)

    def _refill_tokens(self, now: float) -> int:
        """Return the number of messages that may be sent again now."""
        kept_count = sum(state.last_counts - state.first_kept_counts + 1 for state in self._outbox.stream_states)
        capacity = MAX_DAILY_RESENDS_PER_MESSAGE * kept_count + MAX_BATCH_MESSAGES
        self._spent_tokens = max(self._spent_tokens - capacity * (now - self._refill_time) / SECONDS_PER_DAY, 0)
        self._refill_time = now
        return max(int(capacity - self._spent_tokens), 0)

    def _iterate_missing_ranges(self, receipt: Receipt) -> Iterator[tuple[str, int, int]]:
        """Yield the stream and the first and last number of each range that is kept here and missing there."""
        for state in self._outbox.stream_states:
            for missing_first, missing_last in receipt.iterate_missing_ranges(state.stream):
                first = max(missing_first, state.first_kept_counts)
                last = min(missing_last, state.last_counts)
                if first <= last:
                    yield state.stream, first, last

    def _read_missing(self, receipt: Receipt, max_count: int) -> list[SerializedMessage] | None:
        """Read up to `max_count` missing messages: those after the cursor, and then those up to it."""
        cursor_stream, cursor_sequence = self._cursor
        ranges = []
        for stream, first, last in self._iterate_missing_ranges(receipt):
            if stream == cursor_stream and first <= cursor_sequence < last:
                ranges += [(stream, first, cursor_sequence), (stream, cursor_sequence + 1, last)]
            else:
                ranges.append((stream, first, last))
        ranges.sort(key=lambda number_range: (number_range[:2] <= self._cursor, number_range))

        messages: list[SerializedMessage] = []
        for stream, first, last in ranges:
            if len(messages) == max_count:
                break
            range_messages = self._outbox.read_acknowledged_counts(stream, first, last, max_count - len(messages))
            if range_messages is None:
                return None
            messages += range_messages
        return messages

    def _retire_reused_stream(self, receipt: Receipt) -> None:
        """Start a new stream if the collector has numbers that were never assigned here, as after a restored backup.

        The receipt would otherwise confirm the next messages whether or not they arrive.
        """
        if self._has_retired_stream:
            return
        for state in self._outbox.stream_states:
            if any(last > state.last_counts for _, last in receipt.get_stored_ranges(state.stream)):
                logger.warning("the outbox is older than the collector's receipt; starting a new stream")
                self._outbox.retire_stream(state.stream)
                self._has_retired_stream = True
                return


def _get_key(message: SerializedMessage) -> MessageKey:
    return message.stream or "", message.sequence
