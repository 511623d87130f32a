"""Flow control and retries, with a real outbox, a fake connection and simulated time."""

import contextlib
import itertools
import json

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from edge_tracker.config.models import OutboxConfig
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport.connection import PublishAck
from edge_tracker.transport.counts_resender import CountsResender
from edge_tracker.transport.outbox import Outbox
from edge_tracker.transport.outbox_sender import DeliveryStats, OutboxSender

MAX_PAYLOAD_CHARS = 200


class FakeConnection:
    max_in_flight = 3

    def __init__(self):
        self.publish_acks = []
        self.unacknowledged_payloads = {}  # by packet id
        self.retained_payloads = []
        self._packet_ids = itertools.count(1)

    def is_within_size_limit(self, topic, payload):
        return len(payload) <= MAX_PAYLOAD_CHARS

    def publish_message(self, topic, payload, retain):
        packet_id = next(self._packet_ids)
        self.unacknowledged_payloads[packet_id] = payload
        if retain:
            self.retained_payloads.append(payload)
        return packet_id


class SenderHarness:
    """Drives an OutboxSender as the publisher thread does. Messages are identified by their payloads."""

    def __init__(self, outbox):
        self.outbox = outbox
        self.stats = DeliveryStats()
        self.now = 0.0
        self.is_drained = False
        self._sender = OutboxSender(outbox, CountsResender(outbox), self.stats)
        self._connection = FakeConnection()

    def store_payloads(self, *payloads, message_type="counts"):
        messages = [SerializedMessage(message_type, "test/topic", payload) for payload in payloads]
        self.outbox.store_messages(messages, checkpoint_bins=[])

    def send_pending(self):
        """Return the payloads that are in flight afterward."""
        self.is_drained = self._sender.send_pending(self._connection, self.now)
        return list(self._connection.unacknowledged_payloads.values())

    def respond_to_all(self, rejected_payloads=()):
        """Send a PUBACK for each message in flight, then let the sender continue, and return what it sends."""
        for packet_id, payload in self._connection.unacknowledged_payloads.items():
            reason = "Not authorized" if payload in rejected_payloads else "Success"
            self._connection.publish_acks.append(PublishAck(packet_id, ReasonCode(PacketTypes.PUBACK, reason)))
        self._connection.unacknowledged_payloads.clear()
        self._sender.process_acks(self._connection, self.now)
        return self.send_pending()

    def drop_connection(self):
        """Disconnect and reconnect, and return what the sender then sends."""
        self._sender.requeue_in_flight(self.now)
        self._connection = FakeConnection()
        return self.send_pending()

    def expect_retry(self, delay_seconds, expected_payloads):
        """Assert that `expected_payloads` are resent after `delay_seconds`, and not a second earlier."""
        self.now += delay_seconds - 1
        assert self.send_pending() == []
        self.now += 1
        assert self.send_pending() == expected_payloads

    def store_health(self, uptime_seconds):
        self.store_payloads(json.dumps({"id": "", "uptime_seconds": uptime_seconds}), message_type="health")

    def get_retained_uptimes(self):
        return [json.loads(payload)["uptime_seconds"] for payload in self._connection.retained_payloads]

    def reject_new_message(self, payload):
        self.store_payloads(payload)
        assert self.send_pending() == [payload]
        self.respond_to_all(rejected_payloads=[payload])


@pytest.fixture
def harness(tmp_path):
    with contextlib.closing(Outbox(tmp_path / "outbox.sqlite", "pole", OutboxConfig())) as outbox:
        yield SenderHarness(outbox)


def test_sender_limits_messages_in_flight(harness):
    harness.store_payloads("a", "b", "c", "d")

    assert harness.send_pending() == ["a", "b", "c"]
    assert harness.respond_to_all() == ["d"]
    assert not harness.is_drained
    assert harness.respond_to_all() == []
    assert harness.is_drained
    assert harness.outbox.depth == 0


def test_rejected_message_stays_queued_and_does_not_block_others(harness):
    harness.store_payloads("a", "b", "c", "d")
    harness.send_pending()

    assert harness.respond_to_all(rejected_payloads=["a"]) == ["d"]
    harness.respond_to_all()

    assert harness.is_drained
    assert harness.outbox.depth == 1
    assert harness.stats.rejected_count == 1
    assert harness.stats.last_error == "message rejected: Not authorized"
    harness.expect_retry(60, ["a"])


def test_retry_delay_doubles_up_to_six_hours(harness):
    harness.reject_new_message("a")

    for delay_minutes in (1, 2, 4, 8, 16, 32, 64, 128, 256, 360, 360):
        harness.expect_retry(60 * delay_minutes, ["a"])
        harness.respond_to_all(rejected_payloads=["a"])


def test_retry_delay_resets_after_successful_retry(harness):
    harness.reject_new_message("a")
    harness.expect_retry(60, ["a"])
    harness.respond_to_all(rejected_payloads=["a"])
    harness.expect_retry(120, ["a"])
    harness.respond_to_all()

    harness.reject_new_message("b")

    harness.expect_retry(60, ["b"])


def test_retry_delay_keeps_growing_while_other_messages_are_accepted(harness):
    harness.reject_new_message("a")

    for delay_seconds in (60, 120, 240):
        harness.store_payloads("accepted")
        assert harness.send_pending() == ["accepted"]
        harness.respond_to_all()
        harness.expect_retry(delay_seconds, ["a"])
        harness.respond_to_all(rejected_payloads=["a"])


def test_permanently_rejected_message_does_not_delay_the_retry_of_another(harness):
    harness.reject_new_message("permanent")
    for delay_minutes in (1, 2, 4, 8, 16, 32, 64, 128, 256, 360):
        harness.expect_retry(60 * delay_minutes, ["permanent"])
        harness.respond_to_all(rejected_payloads=["permanent"])

    harness.reject_new_message("temporary")

    harness.expect_retry(60, ["temporary"])
    harness.respond_to_all()
    harness.expect_retry(60 * 359, ["permanent"])


def test_backlog_of_a_denied_topic_is_retried_with_backoff(harness):
    for minute in range(24 * 60):
        harness.now = 60.0 * minute
        harness.store_payloads(str(minute))
        payloads = harness.send_pending()
        while payloads:
            payloads = harness.respond_to_all(rejected_payloads=payloads)

    # A message has 10 attempts in its first 8.5 hours, and then one every 6 hours.
    assert 24 * 60 * 9 < harness.stats.rejected_count < 24 * 60 * 13


def test_disconnect_resends_messages_in_order_one_at_a_time(harness):
    harness.store_payloads("a", "b", "c", "d", "e")
    harness.send_pending()

    assert harness.drop_connection() == ["a"]
    assert harness.respond_to_all() == ["b"]
    assert harness.respond_to_all() == ["c"]
    assert harness.respond_to_all() == ["d", "e"]
    assert harness.stats.rejected_count == 0


def test_message_counts_as_rejected_after_three_disconnects(harness):
    harness.store_payloads("a", "b")
    harness.send_pending()
    assert harness.drop_connection() == ["a"]  # two were in flight, so this disconnect is not attributed to either

    assert harness.drop_connection() == ["a"]
    assert harness.drop_connection() == ["a"]
    assert harness.drop_connection() == ["b"]

    assert harness.stats.rejected_count == 1
    harness.respond_to_all()
    harness.expect_retry(60, ["a"])


def test_acknowledgement_resets_disconnect_count(harness):
    for payload in ("a", "b"):
        harness.store_payloads(payload)
        harness.send_pending()
        assert harness.drop_connection() == [payload]
        assert harness.drop_connection() == [payload]
        harness.respond_to_all()

    assert harness.stats.rejected_count == 0


def test_repeated_periods_of_disconnects_do_not_increase_retry_delay(harness):
    for payload in ("a", "b", "c"):
        harness.store_payloads(payload)
        harness.send_pending()
        for _ in range(3):
            harness.drop_connection()
        harness.expect_retry(60, [payload])
        harness.respond_to_all()

    assert harness.outbox.depth == 0


def test_oversized_message_is_rejected_without_being_sent(harness):
    harness.store_payloads("x" * (MAX_PAYLOAD_CHARS + 1), "b")

    assert harness.send_pending() == ["b"]
    assert harness.stats.last_error == "message rejected: Packet too large"
    assert harness.outbox.depth == 2


def test_disallowed_message_type_is_deleted_without_being_sent(harness):
    harness.store_payloads("a", message_type="tracks")
    harness.outbox.allows_individuals = False

    assert harness.send_pending() == []
    harness.store_payloads()
    assert harness.outbox.depth == 0


def test_latest_health_overtakes_backlog_and_stays_retained(harness):
    harness.store_health(uptime_seconds=1)
    harness.store_payloads(*map(str, range(1000)))
    harness.store_health(uptime_seconds=2)

    assert json.loads(harness.send_pending()[0])["uptime_seconds"] == 2
    while harness.respond_to_all():
        pass

    assert harness.get_retained_uptimes() == [2, 2]
    assert harness.outbox.depth == 0


def test_retried_health_does_not_replace_a_newer_retained_one(harness):
    harness.store_health(uptime_seconds=1)
    rejected_payloads = harness.send_pending()
    harness.respond_to_all(rejected_payloads)
    harness.store_health(uptime_seconds=2)
    harness.send_pending()
    harness.respond_to_all()

    harness.expect_retry(60, rejected_payloads)

    assert harness.get_retained_uptimes() == [1, 2]
