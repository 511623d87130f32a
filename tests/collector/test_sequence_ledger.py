import random
from datetime import timedelta

from edge_tracker.collector.sequence_ledger import MAX_INDIVIDUAL_RANGES
from tests.collector.support import DEVICE_ID, STREAM_ID, make_health_message, store_messages
from tests.support.message_factory import START_TIME, make_counts_message, make_track_message


def make_numbered_bins(numbers):
    return [make_counts_message(number, stream=STREAM_ID, sequence=number, device=DEVICE_ID) for number in numbers]


def make_stream_health(last_counts=0, first_kept_counts=1, last_individual=0, stream=STREAM_ID):
    numbers = {"last_counts": last_counts, "first_kept_counts": first_kept_counts, "last_individual": last_individual}
    return make_health_message(streams=[{"stream": stream, **numbers}])


def summarize_gaps(store):
    return [(gap.message_type, gap.message_count, gap.is_permanent) for gap in store.read_delivery_gaps()]


def test_receipt_lists_stored_numbers_in_any_arrival_order(store):
    numbers = [*range(1, 20), *range(25, 40), 7, 7]
    random.Random(0).shuffle(numbers)

    result = store_messages(store, make_numbered_bins(numbers))

    assert result.receipt_sensors == {"pole"}
    assert store.build_receipts(["pole"])["pole"].get_stored_ranges(STREAM_ID) == ((1, 19), (25, 39))
    [gap] = store.read_delivery_gaps("pole")
    assert (gap.start, gap.end) == (START_TIME + timedelta(minutes=15 * 19), START_TIME + timedelta(minutes=15 * 25))
    assert gap.describe_gap().startswith("5 counts messages are missing after 2026-03-28 04:45 UTC and before")


def test_number_of_a_duplicate_message_is_recorded(sqlite_store):
    topic, payload = make_counts_message()
    store_messages(sqlite_store, [(topic, payload)])
    store_messages(sqlite_store, [(topic, payload | {"stream": STREAM_ID, "sequence": 1})])
    assert sqlite_store.build_receipts(["pole"])["pole"].is_stored(STREAM_ID, 1)


def test_health_reveals_missing_tail_and_what_cannot_be_sent_again(sqlite_store):
    store_messages(sqlite_store, [*make_numbered_bins([1]), make_stream_health(10, 4, last_individual=6)])
    assert summarize_gaps(sqlite_store) == [("counts", 2, True), ("counts", 7, False), ("tracks", 6, True)]
    assert sqlite_store.build_receipts(["pole"])["pole"].missing_individual == 6

    store_messages(sqlite_store, [*make_numbered_bins(range(4, 10)), make_health_message(streams=[])])
    assert summarize_gaps(sqlite_store) == [("counts", 2, True), ("counts", 1, False), ("tracks", 6, True)]

    store_messages(sqlite_store, [make_stream_health(stream="6" * 32)])  # the outbox was replaced
    assert summarize_gaps(sqlite_store) == [("counts", 2, True), ("counts", 1, True), ("tracks", 6, True)]


def test_many_track_gaps_keep_their_total_in_bounded_space(sqlite_store):
    store_messages(sqlite_store, [make_track_message(stream=STREAM_ID, sequence=2 * index + 1) for index in range(501)])
    gaps = sqlite_store.read_delivery_gaps()
    assert sum(gap.message_count for gap in gaps) == 500
    assert len(gaps) <= MAX_INDIVIDUAL_RANGES
