"""Keeps the retained health message current while older messages are still being sent."""

from __future__ import annotations

from collections.abc import Sequence

from edge_tracker.privacy.random_ids import generate_id
from edge_tracker.protocol import topics
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport.outbox import Outbox
from edge_tracker.transport.stream_table import add_payload_fields


class HealthPriority:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._handled_payload = ""  # of the last health message that was sent, or copied, while it was the latest
        self._is_copy_ahead = False  # whether the retained message is newer than the queued ones

    def build_early_copy(self, backlog_page: Sequence[SerializedMessage]) -> SerializedMessage | None:
        """Return a copy of the latest health message, if that is unsent and queued behind `backlog_page`.

        The copy has its own id, and no `streams`, which would announce numbers that are still queued.
        """
        health = self._outbox.latest_health
        if health is None or health.payload == self._handled_payload:
            return None
        if any(message.payload == health.payload for message in backlog_page):
            return None
        self._handled_payload = health.payload
        self._is_copy_ahead = True
        return add_payload_fields(health._replace(position=0), id=generate_id(), streams=[])

    def decide_retain(self, message: SerializedMessage, is_retry: bool) -> bool:
        """Return the retain flag for `message`, which is about to be sent."""
        if message.message_type != topics.HEALTH:
            return False
        if not message.position:  # an early copy
            return True
        health = self._outbox.latest_health
        if health is not None and message.payload == health.payload:
            self._handled_payload = health.payload
            self._is_copy_ahead = False
            return True
        return not (is_retry or self._is_copy_ahead)
