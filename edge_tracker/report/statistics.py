"""The count series, totals and coverage of one camera."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.protocol import schema
from edge_tracker.report.camera_data import CameraData
from edge_tracker.report.junction import Movement
from edge_tracker.report.row_cache import CountRow
from edge_tracker.report.time_units import HOURS_PER_DAY, SECONDS_PER_HOUR

SERIES_ROW_KINDS = ("movement", "line", "track")

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class CountSeries:
    """Counts over time at one location: the intersection, one line, or the whole view.

    Series are never added together, since a road user may pass several locations.
    """

    row_kind: str  # "movement", "line" or "track"
    name: str | None  # of the line
    counts: np.ndarray  # (bin_count, class_count)
    observed_seconds: np.ndarray  # (bin_count,); 0 in bins whose layout does not include the location

    @property
    def location(self) -> str:
        descriptions = {"movement": "through the junction", "line": f"across {self.name}", "track": "in the view"}
        return descriptions[self.row_kind]


class CoverageGap(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


class CameraStatistics:
    """Array views of a `CameraData`. Attributes that start with `bin_`, and `observed_seconds`, are (bin_count,)."""

    def __init__(self, data: CameraData) -> None:
        self.data = data
        self.period = data.period
        self.start = data.start
        self.end = data.end
        self.layout = data.layout
        bins = data.bins
        self.bin_starts = np.array([count_bin.start for count_bin in bins], int)
        self.bin_seconds = np.array([count_bin.seconds for count_bin in bins], int)
        self.observed_seconds = np.minimum([count_bin.observed_seconds for count_bin in bins], self.bin_seconds)
        self._bin_ends = self.bin_starts + self.bin_seconds

        # Bins share layout objects, so grouping by identity evaluates each layout once.
        layouts_by_id = {id(layout): layout for layout in [data.layout, *(count_bin.layout for count_bin in bins)]}
        layout_indices = {layout_id: index for index, layout_id in enumerate(layouts_by_id)}
        self.layouts = list(layouts_by_id.values())
        self.bin_layout_indices = np.array([layout_indices[id(count_bin.layout)] for count_bin in bins], int)

        # An entry is one occurrence of a distinct row in a bin.
        entry_cache_indices = np.fromiter(itertools.chain.from_iterable(item.row_indices for item in bins), int)
        cache_occurrence_counts = np.bincount(entry_cache_indices)
        distinct_cache_indices = np.flatnonzero(cache_occurrence_counts)
        self._rows = [data.row_cache.rows[index] for index in distinct_cache_indices.tolist()]
        self._row_occurrence_counts = cache_occurrence_counts[distinct_cache_indices].tolist()
        self._entry_row_indices = ((cache_occurrence_counts > 0).cumsum() - 1)[entry_cache_indices]
        self._entry_bin_indices = np.arange(len(bins)).repeat([len(count_bin.row_indices) for count_bin in bins])

        # The intersection if there is one, then the lines by descending volume, then the whole view.
        self.series = self._build_all_series()
        self.line_series = [series for series in self.series if series.row_kind == "line"]
        self.whole_view_series = self.series[-1]
        self.primary_series = next((series for series in self.series if series.counts.any()), self.series[0])

    @property
    def is_observed(self) -> bool:
        return bool(self.observed_seconds.any() or self._rows)

    @property
    def has_junction(self) -> bool:
        return self.series[0].row_kind == "movement"

    @property
    def duration_seconds(self) -> float:
        return self.end - self.start

    @property
    def observed_fraction(self) -> float:
        return min(float(self.observed_seconds.sum()) / self.duration_seconds, 1)

    def iterate_rows(self, row_kind: str) -> Iterator[tuple[CountRow, int]]:
        """Yield each distinct row of `row_kind`, with the number of times that it occurs in the bins."""
        for row, occurrence_count in zip(self._rows, self._row_occurrence_counts, strict=True):
            if row.kind == row_kind:
                yield row, occurrence_count

    def sum_counts(self, row_kind: str, get_key: Callable[[CountRow], Key]) -> Counter[Key]:
        """Sum the counts of `row_kind` over the period, grouped by `get_key(row)`."""
        totals: Counter[Key] = Counter()
        for row, occurrence_count in self.iterate_rows(row_kind):
            totals[get_key(row)] += occurrence_count * row.road_user_count
        return totals

    def sum_movements(self) -> Counter[tuple[Movement, str]]:
        """Sum the turning counts over the period, grouped by movement and class name."""
        return self.sum_counts(
            "movement", lambda row: (Movement(row.origin, row.destination, row.turn), row.class_name)
        )

    def scatter_counts(
        self,
        keys: Sequence[Key],
        get_key: Callable[[CountRow], Key | None],
        bin_group_indices: np.ndarray,
        group_count: int,
    ) -> np.ndarray:
        """Sum the rows whose key is in `keys` into (group_count, key_count, class_count), by the group of their bin."""
        key_indices: dict[Key | None, int] = {key: index for index, key in enumerate(keys)}
        row_key_indices = np.array([key_indices.get(get_key(row), -1) for row in self._rows], int)
        row_class_ids = np.array([CLASS_NAMES.index(row.class_name) for row in self._rows], int)
        row_counts = np.array([row.road_user_count for row in self._rows], float)
        row_cell_indices = row_key_indices * len(CLASS_NAMES) + row_class_ids
        cell_count = len(keys) * len(CLASS_NAMES)

        is_selected = (row_key_indices >= 0)[self._entry_row_indices]
        row_indices = self._entry_row_indices[is_selected]
        group_indices = bin_group_indices[self._entry_bin_indices[is_selected]]
        flat_indices = group_indices * cell_count + row_cell_indices[row_indices]
        counts = np.bincount(flat_indices, weights=row_counts[row_indices], minlength=group_count * cell_count)
        return counts.astype(np.int64).reshape(group_count, len(keys), len(CLASS_NAMES))

    def sum_by_interval(self, edges: np.ndarray, bin_values: np.ndarray) -> np.ndarray:
        """Sum `bin_values` (bin_count, ...) into (len(edges) - 1, ...). A bin belongs to the interval of its start."""
        leading_zeros = np.zeros((1, *bin_values.shape[1:]))
        cumulative_values = np.concatenate([leading_zeros, bin_values.cumsum(axis=0)])
        return np.diff(cumulative_values[np.searchsorted(self.bin_starts, edges)], axis=0)

    def find_gaps(self) -> list[CoverageGap]:
        """Return the intervals between bins with observed time."""
        is_observed = self.observed_seconds > 0
        starts = np.r_[self.start, np.maximum.accumulate(self._bin_ends[is_observed])]
        ends = np.r_[self.bin_starts[is_observed], self.end]
        gaps = map(CoverageGap, starts.tolist(), ends.tolist())
        return [gap for gap in gaps if gap.end > gap.start]

    def compute_average_day(self) -> tuple[np.ndarray, np.ndarray]:
        """Group the primary series by local hour of the day.

        Returns the counts per observed hour (24, class_count) and the observed seconds (24,).
        """
        series = self.primary_series
        hours = np.array([self.period.get_local_time(start).hour for start in self.bin_starts.tolist()], int)
        observed_seconds = np.bincount(hours, weights=series.observed_seconds, minlength=HOURS_PER_DAY)
        class_counts = [np.bincount(hours, weights=column, minlength=HOURS_PER_DAY) for column in series.counts.T]
        hourly_rates = np.stack(class_counts, axis=1) * SECONDS_PER_HOUR / np.maximum(observed_seconds, 1)[:, None]
        return hourly_rates, observed_seconds

    def _build_all_series(self) -> list[CountSeries]:
        """Return a series for each location that a layout configures or that has a row."""
        layout_locations = [_list_locations(layout) for layout in self.layouts]
        row_locations = {(row.kind, row.name) for row in self._rows if row.kind in SERIES_ROW_KINDS}
        locations = sorted(row_locations.union(*layout_locations), key=str)
        bin_count = len(self.bin_starts)
        counts = self.scatter_counts(locations, lambda row: (row.kind, row.name), np.arange(bin_count), bin_count)

        all_series = []
        for location_index, location in enumerate(locations):
            location_counts = counts[:, location_index]
            is_configured = np.array([location in configured for configured in layout_locations])
            has_location = is_configured[self.bin_layout_indices] | location_counts.any(axis=1)
            all_series.append(CountSeries(*location, location_counts, self.observed_seconds * has_location))
        return sorted(all_series, key=lambda series: (SERIES_ROW_KINDS.index(series.row_kind), -series.counts.sum()))


def _list_locations(layout: schema.Layout) -> set[tuple[str, str | None]]:
    """Return the row kind and the name of each series that `layout` observes."""
    locations: set[tuple[str, str | None]] = {("line", line.name) for line in layout.lines}
    locations.add(("track", None))
    if layout.arms:
        locations.add(("movement", None))
    return locations
