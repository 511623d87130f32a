"""Records which sequence numbers have arrived from one sensor, and derives its receipt and its delivery gaps."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timezone
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct, field

from edge_tracker.protocol import parsing, schema, topics
from edge_tracker.protocol.receipts import StreamReceipt, build_stream_receipt

MAX_KNOWN_STREAMS = 64
MAX_INDIVIDUAL_RANGES = 50  # beyond it the oldest gaps are combined, which keeps their total


class DeliveryGap(NamedTuple):
    sensor: str
    message_type: str  # COUNTS, or TRACKS for tracks, events and activities together
    message_count: int
    is_permanent: bool
    start: datetime | None
    end: datetime | None

    def describe_gap(self) -> str:
        subject = "counts" if self.message_type == topics.COUNTS else "track, event or activity"
        verb = "message is" if self.message_count == 1 else "messages are"
        bounds = [
            f" {preposition} {bound:%Y-%m-%d %H:%M} UTC"
            for preposition, bound in (("after", self.start), ("before", self.end))
            if bound is not None
        ]
        resend_status = "cannot be sent again" if self.is_permanent else "will be sent again when the sensor connects"
        return f"{self.message_count:,} {subject} {verb} missing{' and'.join(bounds)}, and {resend_status}."


class _Range(Struct, array_like=True):
    """Consecutive sequence numbers, with the Unix times of the first and the last message."""

    first: int
    last: int
    first_time: float | None
    last_time: float | None
    missing_count: int = 0  # of the combined gaps within it


class _Gap(NamedTuple):
    first: int
    message_count: int
    start_time: float | None
    end_time: float | None


class _Series(Struct):
    ranges: list[_Range] = field(default_factory=list)  # ascending, and not adjacent
    last_sent: int = 0

    def add_number(self, number: int, unix_time: float | None) -> None:
        index = bisect_right(self.ranges, number, key=attrgetter("first"))
        if index and number <= self.ranges[index - 1].last:
            return
        self.ranges.insert(index, _Range(number, number, unix_time, unix_time))
        if index + 1 < len(self.ranges) and self.ranges[index + 1].first == number + 1:
            self.merge_with_next(index)
        if index and self.ranges[index - 1].last == number - 1:
            self.merge_with_next(index - 1)

    def merge_with_next(self, index: int) -> None:
        current = self.ranges[index]
        following = self.ranges.pop(index + 1)
        current.missing_count += following.missing_count + following.first - current.last - 1
        current.last = following.last
        current.last_time = following.last_time

    def iterate_gaps(self) -> Iterator[_Gap]:
        next_number = 1
        previous_time = None
        for stored in self.ranges:
            if stored.first > next_number:
                yield _Gap(next_number, stored.first - next_number, previous_time, stored.first_time)
            if stored.missing_count:
                yield _Gap(stored.first, stored.missing_count, stored.first_time, stored.last_time)
            next_number = stored.last + 1
            previous_time = stored.last_time
        if self.last_sent >= next_number:
            yield _Gap(next_number, self.last_sent - next_number + 1, previous_time, None)


class _Stream(Struct):
    device: str | None = None
    counts: _Series = field(default_factory=_Series)
    individual: _Series = field(default_factory=_Series)
    first_kept_counts: int = 1
    is_abandoned: bool = False  # its device no longer lists it


class SequenceLedger(Struct):
    streams: dict[str, _Stream] = field(default_factory=dict)  # by id, with the most recently used last

    def record_message(self, message: schema.NumberedMessage) -> None:
        if message.stream is None or message.sequence is None:
            return
        stream = self._get_or_create_stream(message.stream)
        unix_time = max((timestamp.timestamp() for timestamp in parsing.get_timestamps(message)), default=None)
        if isinstance(message, schema.Counts):
            stream.device = message.device or stream.device
            stream.counts.add_number(message.sequence, unix_time)
        else:
            stream.individual.add_number(message.sequence, unix_time)
            if len(stream.individual.ranges) > MAX_INDIVIDUAL_RANGES:
                stream.individual.merge_with_next(0)

    def record_health(self, health: schema.Health) -> None:
        if not health.streams:
            return  # this copy was sent ahead of a backlog
        for stream in self.streams.values():
            if stream.device == health.device:
                stream.is_abandoned = True
        for stream_state in health.streams:
            stream = self._get_or_create_stream(stream_state.stream)
            stream.device = health.device
            stream.is_abandoned = False
            stream.first_kept_counts = max(stream.first_kept_counts, stream_state.first_kept_counts)
            stream.counts.last_sent = max(stream.counts.last_sent, stream_state.last_counts)
            stream.individual.last_sent = max(stream.individual.last_sent, stream_state.last_individual)

    def record_receipt(self, stream_receipt: StreamReceipt) -> None:
        """Take the stored counts from the collector's receipt, for a subscriber that has no database."""
        ranges = [_Range(first, last, None, None) for first, last in stream_receipt.stored]
        self._get_or_create_stream(stream_receipt.stream).counts.ranges = ranges

    def build_stream_receipts(self) -> tuple[StreamReceipt, ...]:
        return tuple(
            build_stream_receipt(stream_id, [(stored.first, stored.last) for stored in stream.counts.ranges])
            for stream_id, stream in list(self.streams.items())[-schema.MAX_STREAMS :]
        )

    def list_gaps(self, sensor: str) -> list[DeliveryGap]:
        gaps = []
        for stream in self.streams.values():
            for gap in stream.counts.iterate_gaps():
                expired_count = min(max(stream.first_kept_counts - gap.first, 0), gap.message_count)
                lost_count = gap.message_count if stream.is_abandoned else expired_count
                gaps.append(_build_gap(sensor, topics.COUNTS, gap, lost_count, is_permanent=True))
                gaps.append(_build_gap(sensor, topics.COUNTS, gap, gap.message_count - lost_count, is_permanent=False))
            for gap in stream.individual.iterate_gaps():
                gaps.append(_build_gap(sensor, topics.TRACKS, gap, gap.message_count, is_permanent=True))
        return [gap for gap in gaps if gap.message_count]

    def count_missing_messages(self) -> MissingMessages:
        gaps = self.list_gaps(sensor="")  # only the totals are used
        counts_gaps = [gap for gap in gaps if gap.message_type == topics.COUNTS]
        return MissingMessages(
            pending_counts=sum(gap.message_count for gap in counts_gaps if not gap.is_permanent),
            lost_counts=sum(gap.message_count for gap in counts_gaps if gap.is_permanent),
            lost_individual=sum(gap.message_count for gap in gaps if gap.message_type == topics.TRACKS),
        )

    def _get_or_create_stream(self, stream_id: str) -> _Stream:
        """Mark the stream as the most recently used, and evict the least recently used beyond MAX_KNOWN_STREAMS."""
        stream = self.streams.pop(stream_id, None) or _Stream()
        self.streams[stream_id] = stream
        if len(self.streams) > MAX_KNOWN_STREAMS:
            del self.streams[next(iter(self.streams))]
        return stream


class MissingMessages(NamedTuple):
    pending_counts: int
    lost_counts: int
    lost_individual: int

    def list_warnings(self) -> list[str]:
        labels = ("counts messages awaiting resend", "counts messages lost", "track or event messages lost")
        return [f"{count:,} {label}" for count, label in zip(self, labels, strict=True) if count]


def _build_gap(sensor: str, message_type: str, gap: _Gap, message_count: int, *, is_permanent: bool) -> DeliveryGap:
    start, end = (
        None if unix_time is None else datetime.fromtimestamp(unix_time, timezone.utc)
        for unix_time in (gap.start_time, gap.end_time)
    )
    if start is not None and end is not None and start > end:
        start = end = None  # the neighbors are from recordings that were not counted in chronological order
    return DeliveryGap(sensor, message_type, message_count, is_permanent, start, end)
