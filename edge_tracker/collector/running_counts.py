"""The counts that `edge-tracker watch` shows for one camera."""

from __future__ import annotations

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from edge_tracker.protocol import schema
from edge_tracker.protocol.run_precedence import BinExtent, describe_bin, resolve_precedence

MAX_RECORDED_BINS = 20_000  # older ones can no longer be replaced
TRACKS_LABEL = "in the view"
CONFLICTS_LABEL = "near misses"


class CountKey(NamedTuple):
    label: str  # identifies the table row: a line and direction, a zone, a movement, tracks or conflicts
    class_name: str


class _ProvisionalKey(NamedTuple):
    time: datetime
    count_key: CountKey


class RunningCounts:
    """An event or track is counted provisionally, until the bin that includes it arrives.

    A later run over a recording replaces the earlier one, as it does in the collector.
    """

    def __init__(self) -> None:
        self.has_run_conflict = False
        self._final_counts: Counter[CountKey] = Counter()
        self._recorded_counts: dict[BinExtent, Counter[CountKey]] = {}
        self._provisional_counts: Counter[_ProvisionalKey] = Counter()

    def add_message(self, message: schema.CameraMessage) -> None:
        if isinstance(message, schema.Track) and message.path:
            count_key = CountKey(TRACKS_LABEL, message.class_)
            self._provisional_counts[_ProvisionalKey(message.end, count_key)] += 1
        elif isinstance(message, schema.Events):
            for event in message.events:
                self._provisional_counts[_ProvisionalKey(event.time, _build_count_key(event))] += 1
        elif isinstance(message, schema.Counts):
            self._add_bin(message)

    def compute_totals(self) -> Counter[CountKey]:
        precedence = resolve_precedence(self._recorded_counts)
        self.has_run_conflict = bool(precedence.conflicts)
        totals = self._final_counts.copy()
        for extent, bin_counts in self._recorded_counts.items():
            if extent.id not in precedence.replaced_ids:
                totals.update(bin_counts)
        for key, count in self._provisional_counts.items():
            totals[key.count_key] += count
        return totals

    def _add_bin(self, counts: schema.Counts) -> None:
        bin_end = counts.start + timedelta(seconds=counts.seconds)
        self._provisional_counts = Counter(
            {key: count for key, count in self._provisional_counts.items() if key.time >= bin_end}
        )
        bin_counts: Counter[CountKey] = Counter()
        for row in counts.rows:
            bin_counts[_build_count_key(row)] += row.count
        extent = describe_bin(counts)
        if not extent.is_recorded:
            self._final_counts.update(bin_counts)
            return
        self._recorded_counts[extent] = bin_counts
        if len(self._recorded_counts) > MAX_RECORDED_BINS:
            self._finalize_oldest_bins()

    def _finalize_oldest_bins(self) -> None:
        replaced_ids = resolve_precedence(self._recorded_counts).replaced_ids
        for extent in list(self._recorded_counts)[: MAX_RECORDED_BINS // 2]:
            bin_counts = self._recorded_counts.pop(extent)
            if extent.id not in replaced_ids:
                self._final_counts.update(bin_counts)


def _build_count_key(item: schema.Row | schema.Event) -> CountKey:
    """Return the same key for an event as for the counts row that includes it."""
    if isinstance(item, schema.LineRow | schema.CrossingEvent):
        label = f"{item.name} {item.direction}"
    elif isinstance(item, schema.ZoneRow | schema.VisitEvent):
        label = f"{item.name} visits"
    elif isinstance(item, schema.MovementRow | schema.MovementEvent):
        label = f"{item.from_ or '?'} to {item.to or '?'} ({item.turn})"
    elif isinstance(item, schema.TrackRow):
        label = TRACKS_LABEL
    else:
        label = CONFLICTS_LABEL
    return CountKey(label, item.class_)
