"""Selects the messages of one camera that count in one period, and merges them by bin."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import compress

from edge_tracker.protocol import schema
from edge_tracker.protocol.run_precedence import Precedence
from edge_tracker.report.camera_messages import BinPart, CameraMessages, RunItems, RunOrigin, Value
from edge_tracker.report.period import ReportPeriod
from edge_tracker.report.row_cache import RowCache
from edge_tracker.report.speed_samples import SpeedKey, SpeedSample


@dataclass(slots=True)
class MergedBin:
    """One count bin, merged from its parts. Each daemon run within the bin publishes a separate part.

    A bin of a shifted camera is excluded: its time is unobserved, and its rows are kept apart.
    """

    start: int
    seconds: int
    layout: schema.Layout
    observed_seconds: float = 0.0
    excluded_seconds: float = 0.0
    part_count: int = 0
    is_partial: bool = False
    is_clock_stepped: bool = False
    is_clock_unsynced: bool = False
    is_camera_shifted: bool = False
    setups: list[str] = field(default_factory=list)
    row_indices: list[int] = field(default_factory=list)  # into RowCache.rows
    excluded_row_indices: list[int] = field(default_factory=list)

    def add_part(self, part: BinPart) -> None:
        counts = part.header
        self.part_count += 1
        self.is_partial |= counts.partial
        self.is_clock_stepped |= counts.clock_stepped
        self.is_clock_unsynced |= counts.clock_synced is False  # None denotes a recording
        self.is_camera_shifted |= counts.camera_turned
        if counts.setup not in self.setups:
            self.setups.append(counts.setup)
        self.observed_seconds += counts.observed_seconds
        self.row_indices += part.row_indices
        if counts.observed_seconds:
            self.layout = counts.layout

    def exclude_counts(self) -> None:
        self.excluded_seconds = self.observed_seconds
        self.excluded_row_indices = self.row_indices
        self.observed_seconds = 0.0
        self.row_indices = []


class CameraData:
    """The data of one camera from `start` to `end`, without the runs that later runs replaced. `bins` may be empty."""

    def __init__(
        self,
        messages: CameraMessages,
        precedence: Precedence,
        period: ReportPeriod,
        counted_period: ReportPeriod,
        row_cache: RowCache,
    ) -> None:
        """`period` selects the bins by their start. `counted_period` is bounded, and aligned to those bins."""
        assert counted_period.start is not None and counted_period.end is not None
        self.sensor = messages.sensor
        self.camera = messages.camera
        self.period = counted_period
        self.start = counted_period.start
        self.end = counted_period.end
        self.row_cache = row_cache
        self._precedence = precedence

        parts = [part for part in messages.bin_parts if period.contains_timestamp(part.start)]
        kept_parts = [part for part in parts if part.header.id not in precedence.replaced_ids]
        self.replaced_bin_count = len(parts) - len(kept_parts)
        self.run_conflicts = [item for item in precedence.conflicts if item.start < self.end and item.end > self.start]
        self.headers = [part.header for part in kept_parts]
        self.bins = _merge_parts(kept_parts, row_cache)  # sorted by start
        observed_layouts = (count_bin.layout for count_bin in reversed(self.bins) if count_bin.observed_seconds)
        self.layout = next(observed_layouts, self.bins[-1].layout if self.bins else messages.last_layout)
        self.suppressed_below = max((header.suppressed_below for header in self.headers), default=0)

        self.speed_samples: dict[SpeedKey, list[SpeedSample]] = defaultdict(list)
        self.bin_count_by_cycle_seconds: Counter[int] = Counter()
        shifted_starts = {count_bin.start for count_bin in self.bins if count_bin.is_camera_shifted}
        for part in kept_parts:
            if part.start in shifted_starts:
                continue
            for sample in part.speed_samples:
                self.speed_samples[sample.key].append(sample)
            if part.header.cycle and part.header.cycle.period_seconds:
                self.bin_count_by_cycle_seconds[round(part.header.cycle.period_seconds)] += 1

        self.path_count = sum(map(self._is_selected, messages.path_origins))
        self.sampled_tracks = [
            track
            for track in messages.track_sample.items
            if self._is_selected(RunOrigin(track.run_id, track.start.timestamp()))
        ]
        self.geojson_features = self._select_values(messages.geojson_features)
        self.conflicts = sorted(self._select_values(messages.conflicts), key=lambda conflict: conflict.time)
        self.activity_segments = sorted(self._select_values(messages.activity_segments))
        self.activity_clips = sorted(self._select_values(messages.activity_clips))

    @property
    def name(self) -> str:
        return f"{self.sensor}/{self.camera}"

    @property
    def title(self) -> str:
        return self.layout.site.title or self.sensor

    def describe_position(self) -> str:
        """Return the site's latitude and longitude, or "" if they are not configured."""
        if self.layout.site.lonlat is None:
            return ""
        longitude, latitude = self.layout.site.lonlat
        latitude_text = f"{abs(latitude):.5f}° {'S' if latitude < 0 else 'N'}"
        longitude_text = f"{abs(longitude):.5f}° {'W' if longitude < 0 else 'E'}"
        return f"{latitude_text}, {longitude_text}"

    def _is_selected(self, item: RunOrigin) -> bool:
        return self.start <= item.timestamp < self.end and not self._precedence.is_replaced(*item)

    def _select_values(self, items: RunItems[Value]) -> list[Value]:
        return list(compress(items.values, map(self._is_selected, items.origins)))


def _merge_parts(parts: list[BinPart], row_cache: RowCache) -> list[MergedBin]:
    bins_by_interval: dict[tuple[int, int], MergedBin] = {}
    for part in parts:
        interval = (part.start, part.header.seconds)
        if interval not in bins_by_interval:
            bins_by_interval[interval] = MergedBin(*interval, part.header.layout)
        bins_by_interval[interval].add_part(part)
    bins = [bins_by_interval[interval] for interval in sorted(bins_by_interval)]
    for count_bin in bins:
        if count_bin.part_count > 1:
            count_bin.row_indices = row_cache.merge_rows(count_bin.row_indices)
        if count_bin.is_camera_shifted:
            count_bin.exclude_counts()
    return bins
