"""Decides which bins of one camera are replaced when several runs cover the same time.

1. Live bins add up, because a restart splits a bin into parts. So do bins without a `run`, from release 0.1.0.
2. Otherwise, a bin is replaced by any bin of a later run that covers some of the same time, whatever the geometry or
   the bin length. Consecutive recordings cover different times, so they add up, even within one bin.
3. A later run of the same recording with another start time corrects that time. It supersedes the earlier run, all
   of whose bins are replaced.
4. A replacement by different footage is a conflict, which callers must report.

Each decision concerns one pair of bins or runs and is final, so the result does not depend on the order of arrival.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from edge_tracker.protocol import schema

# Start times in file names are rounded, so consecutive recordings can appear to overlap by this much.
MAX_TOLERATED_OVERLAP_SECONDS = 5.0
MAX_TOLERATED_OVERLAP_FRACTION = 0.1  # of the shorter interval


class RunExtent(NamedTuple):
    """A `schema.Run` as one bin states it. Times are seconds since the Unix epoch."""

    id: str
    began: float
    is_live: bool
    recording: str | None
    start: float
    end: float


class BinExtent(NamedTuple):
    """The half-open interval of one `counts` message, in seconds since the Unix epoch."""

    id: str
    start: float
    end: float
    observed_seconds: float
    run: RunExtent | None

    @property
    def run_id(self) -> str | None:
        return self.run.id if self.run else None

    @property
    def is_recorded(self) -> bool:
        return self.run is not None and not self.run.is_live


class RunConflict(NamedTuple):
    """From `start` to `end`, one run replaced the counts of different footage."""

    kept_run_id: str
    replaced_run_id: str | None
    start: float
    end: float


class _Interval(NamedTuple):
    start: float
    end: float


@dataclass
class Precedence:
    replaced_ids: set[str] = field(default_factory=set)
    superseded_run_ids: set[str] = field(default_factory=set)
    conflicts: list[RunConflict] = field(default_factory=list)
    # By run id, in order of time: the start of each bin, and the bin.
    _starts_by_run: dict[str | None, list[float]] = field(default_factory=lambda: defaultdict(list))
    _bins_by_run: dict[str | None, list[BinExtent]] = field(default_factory=lambda: defaultdict(list))

    def is_replaced(self, run_id: str | None, timestamp: float) -> bool:
        """Return whether the bin of `run_id` that includes an item at `timestamp` is replaced.

        A rounded `timestamp` can precede the run's first bin, which then decides.
        """
        if run_id in self.superseded_run_ids:
            return True
        if run_id not in self._bins_by_run:
            return False
        starts = self._starts_by_run[run_id]
        end_index = max(bisect_right(starts, timestamp), 1)
        start_index = bisect_left(starts, starts[end_index - 1])
        parts = self._bins_by_run[run_id][start_index:end_index]
        if run_id is None and not parts[0].start <= timestamp < parts[0].end:
            return False
        return all(part.id in self.replaced_ids for part in parts)


def describe_bin(counts: schema.Counts) -> BinExtent:
    run_extent = None
    if run := counts.run:
        run_extent = RunExtent(
            id=run.id,
            began=run.began.timestamp(),
            is_live=run.source == "live",
            recording=run.recording,
            start=run.start.timestamp(),
            end=run.end.timestamp(),
        )
    start = counts.start.timestamp()
    return BinExtent(counts.id, start, start + counts.seconds, counts.observed_seconds, run_extent)


def find_superseded_run_ids(runs: Iterable[RunExtent]) -> set[str]:
    """Return the ids of the `runs` of one camera whose recording a later run counted with another start time."""
    recorded_runs = {run.id: run for run in runs if run.recording is not None}
    later_starts_by_recording: dict[str | None, set[float]] = defaultdict(set)
    superseded_ids = set()
    for run in sorted(recorded_runs.values(), key=attrgetter("began", "id"), reverse=True):
        starts = later_starts_by_recording[run.recording]
        starts.add(run.start)
        if len(starts) > 1:
            superseded_ids.add(run.id)
    return superseded_ids


def resolve_precedence(extents: Iterable[BinExtent], other_runs: Iterable[RunExtent] = ()) -> Precedence:
    """Apply the rules to the bins of one camera, which must have unique ids.

    `other_runs` adds the camera's runs that may have no bin in `extents`.
    """
    bins = list(extents)
    runs = chain(other_runs, (extent.run for extent in bins if extent.run))
    precedence = Precedence(superseded_run_ids=find_superseded_run_ids(runs))
    if not any(extent.is_recorded for extent in bins):
        return precedence
    bins.sort(key=attrgetter("start"))
    precedence.replaced_ids = {extent.id for extent in bins if extent.run_id in precedence.superseded_run_ids}

    conflicts: dict[tuple[str, str | None], _Interval] = {}
    for earlier, later in _iterate_competing_pairs(bins):
        assert later.run is not None
        if not _is_replaced_by(earlier, later, later.run):
            continue
        precedence.replaced_ids.add(earlier.id)
        if _is_conflict(earlier, later.run):
            interval = _get_covered_interval(earlier)
            key = (later.run.id, earlier.run_id)
            known_interval = conflicts.get(key, interval)
            conflicts[key] = _Interval(min(known_interval.start, interval.start), max(known_interval.end, interval.end))
    precedence.conflicts = [RunConflict(*key, *interval) for key, interval in conflicts.items()]

    for extent in bins:
        precedence._starts_by_run[extent.run_id].append(extent.start)
        precedence._bins_by_run[extent.run_id].append(extent)
    return precedence


def _iterate_competing_pairs(sorted_bins: list[BinExtent]) -> Iterator[tuple[BinExtent, BinExtent]]:
    """Yield (earlier run's bin, later run's bin) for the intersecting bins of which at least one is recorded."""
    open_bins: list[BinExtent] = []
    for extent in sorted_bins:
        open_bins = [other for other in open_bins if other.end > extent.start]
        for other in open_bins:
            if other.run_id != extent.run_id and (other.is_recorded or extent.is_recorded):
                yield (other, extent) if _get_run_order(other) < _get_run_order(extent) else (extent, other)
        open_bins.append(extent)


def _get_run_order(extent: BinExtent) -> tuple[float, str]:
    run = extent.run
    if run is None:
        return (float("-inf"), "")
    # A live run lasts for months, so each of its bins dates from when it was counted.
    return (max(run.began, extent.start) if run.is_live else run.began, run.id)


def _is_replaced_by(earlier: BinExtent, later: BinExtent, later_run: RunExtent) -> bool:
    if earlier.run is not None and _is_same_recording(earlier.run, later_run) and earlier.run.start == later_run.start:
        return True
    if earlier.observed_seconds and not later.observed_seconds:
        return False  # such as a bin between two files of the later recording
    earlier_interval = _get_covered_interval(earlier)
    if _measure_overlap(earlier_interval, _get_covered_interval(later)) <= 0:
        return False
    return _exceeds_tolerance(earlier_interval, _Interval(later_run.start, later_run.end))


def _is_conflict(earlier: BinExtent, later_run: RunExtent) -> bool:
    if not earlier.observed_seconds:
        return False
    if earlier.run is None:
        return True
    if _is_same_recording(earlier.run, later_run):
        return False
    return _exceeds_tolerance(_Interval(earlier.run.start, earlier.run.end), _Interval(later_run.start, later_run.end))


def _is_same_recording(first: RunExtent, second: RunExtent) -> bool:
    return first.recording is not None and first.recording == second.recording


def _get_covered_interval(extent: BinExtent) -> _Interval:
    """Return the part of the bin that lies within its run, or the whole bin if that part is unknown or empty."""
    if extent.run is not None:
        interval = _Interval(max(extent.start, extent.run.start), min(extent.end, extent.run.end))
        if interval.start < interval.end:
            return interval
    return _Interval(extent.start, extent.end)


def _measure_overlap(first: _Interval, second: _Interval) -> float:
    return min(first.end, second.end) - max(first.start, second.start)


def _exceeds_tolerance(first: _Interval, second: _Interval) -> bool:
    shorter_seconds = min(first.end - first.start, second.end - second.start)
    tolerance_seconds = min(MAX_TOLERATED_OVERLAP_SECONDS, MAX_TOLERATED_OVERLAP_FRACTION * shorter_seconds)
    return _measure_overlap(first, second) > tolerance_seconds
