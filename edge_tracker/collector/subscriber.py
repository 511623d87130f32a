"""A reconnecting subscriber with a clean session, for `edge-tracker watch`."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

from edge_tracker.errors import UserError
from edge_tracker.protocol import topics
from edge_tracker.transport.connection import (
    BrokerConnector,
    MqttConnection,
    SubscriptionRejectedError,
    describe_error,
    generate_client_id,
)

POLL_TIMEOUT_SECONDS = 0.2
RECONNECT_DELAY_SECONDS = 1.0
RETAINED_IDLE_SECONDS = 0.5  # MQTT does not mark the last retained message


def receive_batches(
    connector: BrokerConnector,
    message_types: Sequence[str],
    should_stop: Callable[[], bool],
    report_error: Callable[[str], None],
) -> Iterator[list[tuple[str, bytes]]]:
    """Yield lists of (topic, payload) until `should_stop()`. A list is empty if a poll received nothing.

    The lists have the messages of `message_types`, and the collector's receipts if the broker permits it.
    The retained messages are always received completely, even if `should_stop()` is already true.

    Raise UserError if the first connection fails. Later failures are passed to `report_error` and retried.
    """
    topic_filters = [topics.build_topic_filter(message_type) for message_type in message_types]
    has_subscribed = False
    while not (has_subscribed and should_stop()):
        try:
            with contextlib.closing(connector.connect(generate_client_id())) as connection:
                connection.subscribe_topics(topic_filters)
                has_subscribed = True
                with contextlib.suppress(SubscriptionRejectedError):  # an older ACL does not cover receipts
                    connection.subscribe_topics([topics.build_receipt_topic("+")])
                retained_deadline = time.monotonic() + RETAINED_IDLE_SECONDS
                while time.monotonic() < retained_deadline or not should_stop():
                    connection.poll_network(POLL_TIMEOUT_SECONDS)
                    has_retained_message = any(message.retain for message in connection.received_messages)
                    yield _take_messages(connection)
                    if has_retained_message:
                        retained_deadline = time.monotonic() + RETAINED_IDLE_SECONDS
        except OSError as error:
            description = f"broker {connector.name}: {describe_error(error)}"
            if not has_subscribed:
                raise UserError(description) from None
            report_error(f"{description}; retrying")
            time.sleep(RECONNECT_DELAY_SECONDS)


def _take_messages(connection: MqttConnection) -> list[tuple[str, bytes]]:
    batch = []
    for message in connection.received_messages:
        connection.acknowledge_message(message)
        batch.append((message.topic, bytes(message.payload)))
    connection.received_messages.clear()
    return batch
