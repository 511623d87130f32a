"""Schedules the retries of rejected messages, with exponential backoff. It reads no clock.

Messages that are first rejected within one initial delay form a batch with its own backoff, so a message that is
rejected permanently does not delay later ones. A batch is a range of outbox positions, and all batches that reach the
maximum delay merge, so memory use does not grow with the number of messages.
"""

from __future__ import annotations

from dataclasses import dataclass

INITIAL_RETRY_DELAY_SECONDS = 60.0
MAX_RETRY_DELAY_SECONDS = 6 * 3600.0
RETRY_BACKOFF_FACTOR = 2


@dataclass
class RetryBatch:
    first_position: int
    last_position: int
    delay_seconds: float
    retry_time: float


class RetrySchedule:
    def __init__(self) -> None:
        self._batches: list[RetryBatch] = []

    def add_rejection(self, position: int, retried_batch: RetryBatch | None, now: float) -> None:
        """Schedule the message at `position`. `retried_batch` is None if this was the first attempt to send it."""
        delay_seconds = INITIAL_RETRY_DELAY_SECONDS
        if retried_batch is not None:
            delay_seconds = min(RETRY_BACKOFF_FACTOR * retried_batch.delay_seconds, MAX_RETRY_DELAY_SECONDS)
        for batch in reversed(self._batches):
            is_recent = batch.retry_time > now + delay_seconds - INITIAL_RETRY_DELAY_SECONDS
            if batch.delay_seconds == delay_seconds and (is_recent or delay_seconds == MAX_RETRY_DELAY_SECONDS):
                batch.first_position = min(batch.first_position, position)
                batch.last_position = max(batch.last_position, position)
                return
        self._batches.append(RetryBatch(position, position, delay_seconds, retry_time=now + delay_seconds))

    def pop_due_batch(self, now: float) -> RetryBatch | None:
        batch = next((batch for batch in self._batches if batch.retry_time <= now), None)
        if batch is not None:
            self._batches.remove(batch)
        return batch
