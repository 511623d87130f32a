import pytest

from edge_tracker.analytics.shift_history import MAX_INTERVAL_COUNT, ShiftHistory
from edge_tracker.analytics.time_interval import TimeInterval


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [(0, 9.9, False), (0, 10, True), (15, 15, True), (0, 30, True), (19.9, 30, True), (20, 30, False)],
)
def test_overlap_includes_the_start_of_a_shift_and_excludes_its_end(start, end, expected):
    assert ShiftHistory().begin_shift(10).end_shift(20).overlaps_interval(start, end) == expected


def test_beginning_a_shift_twice_keeps_the_earlier_start():
    assert ShiftHistory().begin_shift(10).begin_shift(15).end_shift(20).intervals == (TimeInterval(10, 20),)


def test_backdated_shift_merges_with_the_previous_one():
    history = ShiftHistory().begin_shift(10).end_shift(20).begin_shift(18).end_shift(40)
    assert history.intervals == (TimeInterval(10, 40),)


def test_history_is_bounded_and_still_covers_every_shift():
    start_times = range(0, 10_000, 100)
    history = ShiftHistory()
    for start_time in start_times:
        history = history.begin_shift(start_time).end_shift(start_time + 10)

    assert len(history.intervals) == MAX_INTERVAL_COUNT
    assert all(history.overlaps_interval(start_time + 5, start_time + 5) for start_time in start_times)
    assert not history.overlaps_interval(9850, 9860)
