"""The operations on a Sample. Each returns a new one, or raises UserError."""

from __future__ import annotations

import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.classes import ClassName
from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification.intervals import shuffle_intervals, split_observed_time
from edge_tracker.formats.verification import CountTarget, Sample, SampleInterval, TallyMark

SAMPLE_ID_BYTES = 8
MAX_SAMPLE_SIZE = 1000
MAX_MARK_COUNT = 50_000  # keeps the verification file within its size limit
MARK_TIME_DECIMALS = 2
DEFAULT_SAMPLE_SIZE = 12
INTERVAL_CHOICES_SECONDS = (10, 15, 30, 60)


def choose_interval_seconds(observed_seconds: float) -> int:
    """Return the longest of INTERVAL_CHOICES_SECONDS that fits DEFAULT_SAMPLE_SIZE times, or else the shortest."""
    fitting_choices = (
        seconds for seconds in INTERVAL_CHOICES_SECONDS if seconds * DEFAULT_SAMPLE_SIZE <= observed_seconds
    )
    return max(fitting_choices, default=INTERVAL_CHOICES_SECONDS[0])


def draw_sample(
    observed_intervals: Sequence[TimeInterval],
    *,
    size: int,
    interval_seconds: int,
    seed: int,
    targets: Sequence[CountTarget],
    classes: Sequence[ClassName],
) -> Sample:
    """Draw `size` intervals, or all if there are fewer."""
    empty_sample = Sample(
        secrets.token_hex(SAMPLE_ID_BYTES), seed, interval_seconds, tuple(targets), tuple(classes), ()
    )
    sample = extend_sample(empty_sample, observed_intervals, size)
    if not sample.intervals:
        raise UserError("No part of the recording was observed, so there is nothing to verify.")
    return sample


def extend_sample(sample: Sample, observed_intervals: Sequence[TimeInterval], size: int) -> Sample:
    """Continue the draw until the sample has `size` intervals, MAX_SAMPLE_SIZE, or all that there are."""
    intervals = list(sample.intervals)
    for candidate in shuffle_intervals(split_observed_time(observed_intervals, sample.interval_seconds), sample.seed):
        if len(intervals) >= min(size, MAX_SAMPLE_SIZE):
            break
        if all(candidate.end <= drawn.start_seconds or drawn.end_seconds <= candidate.start for drawn in intervals):
            intervals.append(SampleInterval(candidate.start, candidate.end))
    return replace(sample, intervals=tuple(intervals))


def add_mark(sample: Sample, interval_index: int, mark: TallyMark) -> Sample:
    """Add `mark`, unless one with its id exists."""
    interval = _get_interval(sample, interval_index)
    if any(existing_mark.id == mark.id for existing_mark in interval.marks):
        return sample
    _require_unfinished(interval, interval_index)
    if mark.target not in sample.targets or mark.class_name not in sample.classes:
        raise UserError(f"The sample does not include this target, or the class {mark.class_name}.")
    if sum(len(other.marks) for other in sample.intervals) >= MAX_MARK_COUNT:
        raise UserError(f"The sample has reached the limit of {MAX_MARK_COUNT:,} marks.")
    time_seconds = min(max(round(mark.time_seconds, MARK_TIME_DECIMALS), interval.start_seconds), interval.end_seconds)
    marks = (*interval.marks, replace(mark, time_seconds=time_seconds))
    return _replace_interval(sample, interval_index, replace(interval, marks=marks))


def remove_mark(sample: Sample, interval_index: int, mark_id: str) -> Sample:
    """Remove the mark with `mark_id`, if it exists."""
    interval = _get_interval(sample, interval_index)
    marks = tuple(mark for mark in interval.marks if mark.id != mark_id)
    if len(marks) < len(interval.marks):
        _require_unfinished(interval, interval_index)
    return _replace_interval(sample, interval_index, replace(interval, marks=marks))


def finish_interval(sample: Sample, interval_index: int, expected_mark_count: int, setup: str) -> Sample:
    """`expected_mark_count` is the number of marks that the user saw when finishing."""
    interval = _get_interval(sample, interval_index)
    if len(interval.marks) != expected_mark_count:
        raise UserError(
            f"Interval {interval_index + 1} was changed in another tab. Check its counts, and finish again."
        )
    return _replace_interval(sample, interval_index, replace(interval, finished_setup=interval.finished_setup or setup))


def reopen_interval(sample: Sample, interval_index: int) -> Sample:
    interval = _get_interval(sample, interval_index)
    if interval.finished_setup is None:
        return sample
    return _replace_interval(sample, interval_index, replace(interval, finished_setup=None, is_revised=True))


def _get_interval(sample: Sample, interval_index: int) -> SampleInterval:
    if not 0 <= interval_index < len(sample.intervals):
        raise UserError(f"The sample has no interval {interval_index + 1}.")
    return sample.intervals[interval_index]


def _require_unfinished(interval: SampleInterval, interval_index: int) -> None:
    if interval.finished_setup is not None:
        raise UserError(f"Interval {interval_index + 1} is already finished. Reopen it to change its tally.")


def _replace_interval(sample: Sample, interval_index: int, interval: SampleInterval) -> Sample:
    intervals = list(sample.intervals)
    intervals[interval_index] = interval
    return replace(sample, intervals=tuple(intervals))
