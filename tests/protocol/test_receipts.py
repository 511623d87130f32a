import json
import random

import pytest

from edge_tracker.protocol.parsing import InvalidMessageError
from edge_tracker.protocol.receipts import MAX_RECEIPT_RANGES, Receipt, build_stream_receipt, parse_receipt
from edge_tracker.protocol.schema import MAX_EXACT_INTEGER, MAX_STREAMS

STREAM = "a" * 32


@pytest.mark.parametrize("seed", range(10))
def test_receipt_partitions_numbers_into_stored_and_missing(seed):
    rng = random.Random(seed)
    stored_ranges = [(first, first + rng.randrange(8)) for first in rng.choices(range(1, 90), k=12)]
    expected_stored = {number for first, last in stored_ranges for number in range(first, last + 1)}

    receipt = parse_receipt(Receipt(streams=[build_stream_receipt(STREAM, stored_ranges)]).to_json().encode())

    missing_ranges = list(receipt.iterate_missing_ranges(STREAM))
    missing = {number for first, last in missing_ranges for number in range(first, min(last, 100) + 1)}
    assert {number for number in range(1, 101) if receipt.is_stored(STREAM, number)} == expected_stored
    assert missing == set(range(1, 101)) - expected_stored


def test_unlisted_stream_is_entirely_missing():
    assert list(Receipt().iterate_missing_ranges(STREAM)) == [(1, MAX_EXACT_INTEGER)]


def test_fragmented_receipt_keeps_longest_ranges_and_fits_size_limit():
    longest_range = (MAX_EXACT_INTEGER - 100, MAX_EXACT_INTEGER)
    ranges = [(number, number) for number in range(MAX_EXACT_INTEGER - 1000, MAX_EXACT_INTEGER - 200, 2)]
    streams = [build_stream_receipt(f"{index:032x}", [*ranges, longest_range]) for index in range(MAX_STREAMS)]

    receipt = parse_receipt(Receipt(streams=streams).to_json().encode())

    assert len(receipt.streams[0].stored) == MAX_RECEIPT_RANGES
    assert receipt.streams[0].stored[-1] == longest_range


@pytest.mark.parametrize(
    "fields",
    [
        {"schema": 2},
        {"command": "reboot"},
        {"streams": [{"stream": "north", "stored": []}]},
        {"streams": [{"stream": STREAM, "stored": [[0, 1]]}]},
        {"streams": [{"stream": STREAM, "stored": [[5, 4]]}]},
        {"streams": [{"stream": STREAM, "stored": [[1, 5], [3, 8]]}]},
        {"streams": [{"stream": STREAM, "stored": [[1, 2**64]]}]},
        {"streams": [{"stream": STREAM, "stored": []}] * 10_000},
    ],
)
def test_invalid_receipt_is_rejected(fields):
    with pytest.raises(InvalidMessageError):
        parse_receipt(json.dumps(fields).encode())
