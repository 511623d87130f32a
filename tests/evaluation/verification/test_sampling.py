from collections import Counter

import pytest

from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification import sampling
from edge_tracker.evaluation.verification.intervals import split_observed_time
from edge_tracker.formats.verification import LineDirection, TallyMark

TARGET = LineDirection("path", "forward")
OBSERVED_INTERVALS = [TimeInterval(0, 310), TimeInterval(580, 900)]
MARK = TallyMark("first", 0, TARGET, "car")


def draw_sample(size, seed=1, observed_intervals=OBSERVED_INTERVALS):
    return sampling.draw_sample(
        observed_intervals, size=size, interval_seconds=60, seed=seed, targets=[TARGET], classes=["car"]
    )


def test_population_partitions_the_observed_time():
    observed_intervals = [TimeInterval(0, 130), TimeInterval(230, 340), TimeInterval(400, 405)]
    population = split_observed_time(observed_intervals, 60)

    expected_edges = [(0, 60), (60, 130), (230, 300), (300, 340), (400, 405)]
    assert [(interval.start, interval.end) for interval in population] == expected_edges


def test_seed_determines_the_sample_and_its_extension():
    assert draw_sample(4).intervals == draw_sample(4).intervals
    assert draw_sample(4).intervals != draw_sample(4, seed=2).intervals
    assert sampling.extend_sample(draw_sample(4), OBSERVED_INTERVALS, 7).intervals == draw_sample(7).intervals
    assert len(draw_sample(100).intervals) == 10


def test_every_interval_is_equally_likely():
    draw_counts = Counter(interval for seed in range(1000) for interval in draw_sample(3, seed).intervals)

    assert list(draw_counts.values()) == pytest.approx([300] * 10, abs=50)


def test_recording_without_observed_time_is_refused():
    with pytest.raises(UserError, match="nothing to verify"):
        draw_sample(3, observed_intervals=[])


def test_repeated_requests_change_the_marks_once():
    sample = sampling.add_mark(sampling.add_mark(draw_sample(2), 1, MARK), 1, MARK)
    assert [len(interval.marks) for interval in sample.intervals] == [0, 1]

    sample = sampling.remove_mark(sampling.remove_mark(sample, 1, MARK.id), 1, MARK.id)
    assert sample.intervals[1].marks == ()


def test_finished_interval_changes_only_after_reopening():
    sample = sampling.finish_interval(draw_sample(2), 0, expected_mark_count=0, setup="setup")
    with pytest.raises(UserError, match="Interval 1 is already finished"):
        sampling.add_mark(sample, 0, MARK)

    sample = sampling.add_mark(sampling.reopen_interval(sample, 0), 0, MARK)

    assert sample.intervals[0].is_revised
    with pytest.raises(UserError, match="changed in another tab"):
        sampling.finish_interval(sample, 0, expected_mark_count=0, setup="setup")
