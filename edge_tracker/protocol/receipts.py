"""The receipt: a retained message in which the collector tells one sensor which counts messages it has stored.

It is the only message that a sensor reads. All that it can cause is that counts are sent again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import Field, model_validator

from edge_tracker.protocol.parsing import InvalidMessageError, decode_json, translate_validation_errors
from edge_tracker.protocol.schema import (
    MAX_EXACT_INTEGER,
    MAX_STREAMS,
    SCHEMA_VERSION,
    Count,
    Id,
    SequenceNumber,
    StrictModel,
)

MAX_RECEIPT_BYTES = 2**16
MAX_RECEIPT_RANGES = 100  # for each stream; with MAX_STREAMS, every valid receipt fits MAX_RECEIPT_BYTES

NumberRange = tuple[int, int]  # the first and the last sequence number, inclusive


class StreamReceipt(StrictModel):
    stream: Id
    stored: tuple[tuple[SequenceNumber, SequenceNumber], ...] = Field(
        max_length=MAX_RECEIPT_RANGES, description="Ascending, disjoint, inclusive ranges of sequence numbers"
    )

    @model_validator(mode="after")
    def _validate_ranges(self) -> StreamReceipt:
        previous_last = 0
        for first, last in self.stored:
            if not previous_last < first <= last:
                raise ValueError("the ranges must be ascending and disjoint")
            previous_last = last
        return self


class Receipt(StrictModel):
    """The collector lacks every counts message that is not listed, including all those of an unlisted stream."""

    schema_: Literal[1] = SCHEMA_VERSION
    streams: tuple[StreamReceipt, ...] = Field((), max_length=MAX_STREAMS)
    duplicate_sensor_id: bool = Field(False, description="Two devices are using this sensor id")
    missing_individual: Count = Field(0, description="Tracks, events and activities messages that the collector lacks")

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True)

    def get_stored_ranges(self, stream: str) -> tuple[NumberRange, ...]:
        return next((entry.stored for entry in self.streams if entry.stream == stream), ())

    def is_stored(self, stream: str, sequence_number: int) -> bool:
        return any(first <= sequence_number <= last for first, last in self.get_stored_ranges(stream))

    def iterate_missing_ranges(self, stream: str) -> Iterator[NumberRange]:
        """Yield the ranges that the collector lacks, in ascending order. The last one ends at MAX_EXACT_INTEGER."""
        next_number = 1
        for first, last in self.get_stored_ranges(stream):
            if first > next_number:
                yield next_number, first - 1
            next_number = last + 1
        if next_number <= MAX_EXACT_INTEGER:
            yield next_number, MAX_EXACT_INTEGER


def build_stream_receipt(stream: str, stored_ranges: Iterable[NumberRange]) -> StreamReceipt:
    """Merge `stored_ranges`, which may overlap and be in any order, into at most MAX_RECEIPT_RANGES ranges.

    Beyond that limit, the shortest ranges are omitted, which costs the fewest duplicates.
    """
    merged_ranges: list[NumberRange] = []
    for first, last in sorted(stored_ranges):
        if merged_ranges and first <= merged_ranges[-1][1] + 1:
            merged_ranges[-1] = (merged_ranges[-1][0], max(last, merged_ranges[-1][1]))
        else:
            merged_ranges.append((first, last))
    merged_ranges.sort(key=lambda number_range: number_range[1] - number_range[0], reverse=True)
    return StreamReceipt(stream=stream, stored=tuple(sorted(merged_ranges[:MAX_RECEIPT_RANGES])))


def parse_receipt(payload: bytes) -> Receipt:
    """Decode and validate `payload`, or raise InvalidMessageError."""
    if len(payload) > MAX_RECEIPT_BYTES:
        raise InvalidMessageError(f"payload exceeds the limit of {MAX_RECEIPT_BYTES} bytes")
    with translate_validation_errors():
        return Receipt.model_validate(decode_json(payload))
