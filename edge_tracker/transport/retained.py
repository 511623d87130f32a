"""Publishes retained messages that bypass the outbox, because each connection repeats them."""

from __future__ import annotations

import logging

from edge_tracker.transport.connection import MqttConnection

logger = logging.getLogger(__name__)


def publish_retained(connection: MqttConnection, topic: str, payload: str) -> bool:
    """Publish with the retain flag, and return whether the broker accepted the message."""
    if not connection.is_within_size_limit(topic, payload):
        logger.warning("%s: the message exceeds the broker's packet size limit, and was not sent", topic)
        return False
    reason_code = connection.publish_and_wait(topic, payload, retain=True)
    if reason_code.is_failure:
        logger.warning("%s: the broker rejected the retained message: %s", topic, reason_code)
    return not reason_code.is_failure
