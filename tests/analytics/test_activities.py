"""Cars are 40 pixels long and move 100 pixels per second. The intersection spans pixels 400 to 600."""

import pytest

from tests.support.synthetic_tracks import INTERSECTION, make_car, make_pedestrian, run_scenario


def make_through_car(start_time, x=550):
    return make_car((start_time, x, 920), (start_time + 9, x, 20))


def assert_activities(tracks, expected, field_name="segments", tolerance_seconds=0.11):
    """Each element of `expected` is (label, start, end)."""
    activities = run_scenario(*tracks, intersection=INTERSECTION).get_activities(field_name)
    assert activities == [
        (label, pytest.approx(start, abs=tolerance_seconds), pytest.approx(end, abs=tolerance_seconds))
        for label, start, end in expected
    ]


def test_segment_lasts_from_front_entering_until_rear_leaving():
    assert_activities([make_through_car(0)], [("13v", 3.0, 5.4)])


def test_overlapping_vehicles_form_a_short_group_segment():
    tracks = [make_through_car(0), make_through_car(2.2, x=520)]
    assert_activities(tracks, [("13v", 3.0, 5.2), ("13v+", 5.2, 5.4), ("13v", 5.4, 7.6)])


def test_segment_is_not_split_at_a_finalization_window_boundary():
    assert_activities([make_through_car(26), make_through_car(200)], [("13v", 29.0, 31.4), ("13v", 203.0, 205.4)])


def test_segments_exclude_stopped_time():
    blocked_car = make_car((0, 550, 920), (4.2, 550, 500), (24.2, 550, 500), (29, 550, 20), jitter_pixels=1)
    assert_activities([blocked_car], [("13v", 3.0, 4.2), ("13v", 24.2, 25.4)], tolerance_seconds=0.45)


def test_segments_exclude_turning_vehicle_before_it_waits():
    turning_car = make_car((0, 520, 920), (4, 520, 520), (104, 520, 520), (109, 20, 480))
    assert_activities([turning_car], [("14v", 104, 105.4)], tolerance_seconds=0.45)


def test_pedestrian_groups_are_labeled_in_clips_but_not_in_segments():
    pedestrians = [make_pedestrian((0, 380, 640), (12, 620, 640)), make_pedestrian((6, 380, 660), (18, 620, 660))]
    assert_activities(pedestrians, [("12p", 1, 17)])

    clip_starts = [("12p", 0), ("12p", 3), ("12p", 6), ("12p+", 6), ("12p", 9), ("12p+", 9), ("12p", 12), ("12p", 15)]
    assert_activities(pedestrians, [(label, start, start + 3) for label, start in clip_starts], "clips")


@pytest.mark.parametrize(("start_time", "clip_starts"), [(0.9, [3]), (1.2, [3, 6])])
def test_clip_requires_half_a_second_of_activity(start_time, clip_starts):
    assert_activities([make_through_car(start_time)], [("13v", start, start + 3) for start in clip_starts], "clips")


def test_incomplete_movement_has_no_activity():
    assert_activities([make_car((0, 550, 920), (5, 550, 450))], [])
