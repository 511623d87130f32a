"""What a receipt can and cannot cause, with a real outbox and simulated time."""

import contextlib
import json

import pytest

from edge_tracker.config.models import OutboxConfig
from edge_tracker.transport.counts_resender import CountsResender
from edge_tracker.transport.outbox import Outbox
from tests.support.outboxes import make_serialized_counts

TIMEOUT_SECONDS = 5


class ResenderHarness:
    def __init__(self, outbox):
        self.outbox = outbox
        self.resender = CountsResender(outbox)
        self.now = 0.0

    def deliver_counts(self, bin_count):
        """Store and acknowledge `bin_count` bins, and return them. The acknowledgements are not committed."""
        self.outbox.store_messages(make_serialized_counts(bin_count), checkpoint_bins=[])
        messages = self.outbox.read_pending(bin_count)
        for message in messages:
            self.outbox.mark_acknowledged(message)
            self.resender.record_acknowledgement(message, self.now)
        return messages

    def fill_history(self, bin_count):
        self.deliver_counts(bin_count)
        self.outbox.store_messages([], checkpoint_bins=[])
        self.now += TIMEOUT_SECONDS

    def receive_receipt(self, *stored_ranges):
        streams = [{"stream": self.outbox.stream_states[0].stream, "stored": stored_ranges}]
        self.resender.accept_receipt(json.dumps({"schema": 1, "streams": streams}).encode())

    def send_batch(self):
        """Return the sequence numbers that are sent again now."""
        messages = self.resender.select_batch(self.now)
        for message in messages:
            self.resender.record_acknowledgement(message, self.now)
        return [message.sequence for message in messages]


@pytest.fixture
def harness(tmp_path):
    with contextlib.closing(Outbox(tmp_path / "outbox.sqlite", "pole", OutboxConfig())) as outbox:
        yield ResenderHarness(outbox)


def test_only_gaps_and_missing_tail_are_sent_once_per_receipt(harness):
    harness.fill_history(10)
    assert harness.send_batch() == []

    harness.receive_receipt([2, 4], [6, 8])

    assert harness.resender.count_unconfirmed() == 4
    assert harness.send_batch() == [1, 5, 9, 10]
    harness.now += 3600
    assert harness.send_batch() == []


def test_message_in_transit_is_sent_again_only_after_the_timeout(harness):
    harness.deliver_counts(3)
    harness.receive_receipt([1, 2])

    assert harness.send_batch() == []
    assert harness.resender.is_awaiting_receipt(harness.now)
    harness.now += TIMEOUT_SECONDS
    assert harness.send_batch() == [3]
    harness.receive_receipt([1, 3])
    assert not harness.resender.is_awaiting_receipt(harness.now)


def test_next_batch_waits_for_confirmation_of_the_previous_one(harness):
    harness.fill_history(1200)
    harness.receive_receipt()
    assert harness.send_batch() == list(range(1, 501))

    harness.receive_receipt([1, 300])
    assert harness.send_batch() == []
    harness.receive_receipt([1, 500])
    assert harness.send_batch() == list(range(501, 1001))


def test_messages_that_are_never_confirmed_do_not_starve_later_ones(harness):
    harness.fill_history(600)
    sent_sequences = set()

    for _ in range(2):
        harness.receive_receipt()
        sent_sequences.update(harness.send_batch())
        harness.now += TIMEOUT_SECONDS

    assert sent_sequences == set(range(1, 601))


def test_flood_of_receipts_causes_a_bounded_number_of_messages(harness):
    harness.fill_history(100)

    for _ in range(100):
        harness.receive_receipt()
        harness.send_batch()
        harness.receive_receipt([1, 100])
        harness.send_batch()
        harness.now += TIMEOUT_SECONDS

    assert 800 <= harness.resender.resent_count <= 805  # three times the history and one batch, and the refill
    harness.now += 86_400
    harness.receive_receipt()
    assert len(harness.send_batch()) == 100


@pytest.mark.parametrize("payload", [b"", b"\xff", b"[]", b'{"streams": 1}', b"[" * 60_000])
def test_invalid_receipt_causes_nothing(harness, payload):
    harness.fill_history(3)

    harness.resender.accept_receipt(payload)

    assert harness.send_batch() == []
    assert harness.resender.count_unconfirmed() is None


def test_receipt_beyond_the_last_number_starts_one_new_stream(harness):
    """A restored backup would reuse numbers that the collector already holds."""
    streams = []
    for _ in range(3):
        [message] = harness.deliver_counts(1)
        streams.append(message.stream)
        harness.receive_receipt([1, 50])

    assert streams[0] != streams[1] == streams[2]
