"""The whole tracker on synthetic street scenarios."""

import numpy as np
import pytest

from edge_tracker.datatypes.classes import BICYCLE, BUS, CAR, MOTORCYCLE, PEDESTRIAN, TRUCK
from edge_tracker.tracking import Tracker
from edge_tracker.tracking.solvers import SOLVERS
from tests.support.synthetic_detections import (
    FRAME_SIZE,
    SyntheticObject,
    generate_observations,
    make_car,
    track_objects,
    track_observations,
)

EASTBOUND_ROUTE = [(0, 100, 400), (20, 1100, 400)]
TWO_WHEELER_SIZE_PIXELS = (80, 55)
SECONDS_PER_WEEK = 7 * 86400


def get_endpoints(tracks):
    """Return the sorted (first x, last x) of the tracks, to the nearest 100 pixels."""
    return sorted((round(track.x[0], -2), round(track.x[-1], -2)) for track in tracks)


@pytest.mark.parametrize("solver", SOLVERS)
def test_tracker_interpolates_across_occlusion(solver):
    pedestrian = SyntheticObject(EASTBOUND_ROUTE, hidden_intervals=[(9, 11.5)])
    [track] = track_objects([pedestrian], tracker=Tracker(FRAME_SIZE, solver=solver))
    assert np.diff(track.times).max() < 0.21
    assert abs(track.x - (100 + 50 * track.times)).max() < 5


def test_tracker_keeps_stationary_car_occluded_for_twenty_seconds():
    car = make_car([(0, 100, 300), (4, 600, 300), (40, 600, 300), (44, 1200, 300)], hidden_intervals=[(12, 32)])
    bus = make_car([(8, 0, 330), (12, 600, 330), (32, 600, 330), (36, 1300, 330)], size=(400, 160), class_id=BUS)
    tracks = track_objects([car, bus])
    assert [track.classes[-1] for track in tracks] == [CAR, BUS]
    assert get_endpoints(tracks) == [(0, 1300), (100, 1200)]


@pytest.mark.parametrize("make_object", [make_car, SyntheticObject], ids=["car", "pedestrian"])
def test_tracker_keeps_id_during_two_minute_stop(make_object):
    route = [(0, 100, 300), (6, 600, 300), (136, 600, 300), (142, 1200, 300)]
    [track] = track_objects([make_object(route)], miss_rate=0.1)
    assert track.times[-1] - track.times[0] > 141


def test_tracker_keeps_id_of_parked_car_with_periodically_low_score():
    car = make_car([(0, 600, 300), (600, 600, 300)], score=lambda time: 0.2 if time % 20 > 14 else 0.7)
    assert len(track_objects([car], fps=1)) == 1


def test_tracker_keeps_id_of_car_parked_for_an_hour_at_large_timestamps():
    times = SECONDS_PER_WEEK + np.arange(0, 3600, 2.0)
    car = make_car([(times[0], 600, 300), (times[-1], 600, 300)])
    [track] = track_observations(generate_observations([car], times, miss_rate=0.05))
    assert track.times[-1] - track.times[0] > 3590


def test_tracker_ignores_brief_false_positives():
    rng = np.random.default_rng(0)
    false_positives = [
        SyntheticObject([(time, x, y), (time + 0.19, x, y)], score=0.5)
        for time, x, y in rng.uniform(0, (30, *FRAME_SIZE), (60, 3))
    ]
    pedestrian = SyntheticObject([(0, 100, 400), (30, 1100, 400)])
    assert get_endpoints(track_objects([pedestrian, *false_positives])) == [(100, 1100)]


def test_tracker_stops_reporting_person_who_never_moves():
    poster = SyntheticObject([(0, 600, 300), (400, 600, 300)])
    [track] = track_objects([poster], fps=1)
    assert track.times[-1] <= 120


def test_tracker_reports_unmoving_vehicle_only_with_high_score():
    manhole_cover = make_car([(0, 300, 500), (30, 300, 500)], score=0.52)
    parked_car = make_car([(0, 900, 300), (30, 900, 300)])
    assert get_endpoints(track_objects([manhole_cover, parked_car])) == [(900, 900)]


def test_tracker_does_not_report_parked_bicycle():
    bicycle = SyntheticObject([(0, 600, 300), (20, 600, 300)], size=(70, 50), class_id=BICYCLE)
    assert track_objects([bicycle]) == []


@pytest.mark.parametrize("distance_range_m", [(60, 8), (8, 60)], ids=["approaching", "receding"])
def test_tracker_follows_cars_under_strong_perspective(distance_range_m):
    def make_projected_car(start_time, lateral_offset_m):
        times = start_time + np.linspace(0, 3.5, 50)
        distances_m = np.linspace(*distance_range_m, 50)
        route = np.column_stack([times, 640 + 1000 * lateral_offset_m / distances_m, 5000 / distances_m])
        return make_car(route, size=lambda time: np.array([1900, 1700]) / np.interp(time, times, distances_m))

    cars = [make_projected_car(1.3 * index, 2.5 if index % 2 else -1) for index in range(8)]
    tracks = track_objects(cars, fps=3)
    assert len(tracks) == 8
    assert min(len(track.times) for track in tracks) >= 10  # each car is in 10 or 11 observations


def test_tracker_rejects_box_too_large_for_its_position():
    pedestrians = [
        SyntheticObject([(2 * index, 0, y), (2 * index + 12, 1280, y)], size=(y / 10, y / 4))
        for index, y in enumerate([200, 500, 300, 600, 400] * 6)
    ]
    reflection = SyntheticObject([(60, 400, 150), (66, 700, 150)], size=(70, 180))
    assert len(track_objects([*pedestrians, reflection])) == len(pedestrians)


def test_tracker_keeps_id_when_a_third_of_detections_are_missed():
    tracks = track_objects([SyntheticObject(EASTBOUND_ROUTE)], miss_rate=0.33, seed=1)
    assert get_endpoints(tracks) == [(100, 1100)]


def test_tracker_keeps_ids_when_two_people_share_one_box():
    eastbound = SyntheticObject(EASTBOUND_ROUTE, hidden_intervals=[(9.5, 10.5)])
    westbound = SyntheticObject([(0, 1100, 405), (20, 100, 405)], hidden_intervals=[(9.5, 10.5)])
    merged_box = SyntheticObject([(9.5, 600, 402), (10.5, 600, 402)], size=(70, 85))
    assert get_endpoints(track_objects([eastbound, westbound, merged_box])) == [(100, 1100), (1100, 100)]


def test_tracker_ignores_duplicate_box_on_one_person():
    upper_body = SyntheticObject([(5, 350, 380), (12, 700, 380)], size=(28, 40), score=0.6)
    assert get_endpoints(track_objects([SyntheticObject(EASTBOUND_ROUTE), upper_body])) == [(100, 1100)]


@pytest.mark.parametrize(("class_id", "rider_count"), [(BICYCLE, 1), (MOTORCYCLE, 2)])
def test_tracker_fuses_riders_with_two_wheeler_although_either_is_missed(class_id, rider_count):
    two_wheeler = SyntheticObject(
        [(0, 100, 430), (10, 1100, 430)], TWO_WHEELER_SIZE_PIXELS, class_id, hidden_intervals=[(3, 4.5)]
    )
    riders = [
        SyntheticObject([(0, 100 - 15 * index, 400), (10, 1100 - 15 * index, 400)], hidden_intervals=[(7, 8)])
        for index in range(rider_count)
    ]
    [track] = track_objects([two_wheeler, *riders])
    assert track.classes[-1] == class_id
    assert get_endpoints([track]) == [(100, 1100)]


def test_tracker_does_not_fuse_pedestrian_with_parked_bicycles():
    bicycles = [SyntheticObject([(0, x, 430), (20, x, 430)], TWO_WHEELER_SIZE_PIXELS, BICYCLE) for x in (500, 600, 700)]
    tracks = track_objects([SyntheticObject(EASTBOUND_ROUTE), *bicycles])
    [moving_track] = [track for track in tracks if np.ptp(track.x) > 40]
    assert (moving_track.classes == PEDESTRIAN).all()
    assert get_endpoints([moving_track]) == [(100, 1100)]


def test_tracker_does_not_fuse_pedestrian_with_unstable_boxes_in_bicycle_rack():
    rack = SyntheticObject([(0, 600, 425), (20, 600, 425)], size=(300, 65), class_id=BICYCLE)
    unstable_box = SyntheticObject([(7.5, 475, 430), (12.5, 725, 430)], size=(70, 55), class_id=BICYCLE, score=0.36)
    [track] = track_objects([SyntheticObject(EASTBOUND_ROUTE), rack, unstable_box])
    assert (track.classes == PEDESTRIAN).all()
    assert get_endpoints([track]) == [(100, 1100)]


def test_tracker_keeps_stopped_cyclist_as_one_track():
    def make_route(y):
        return [(0, 100, y), (4, 600, y), (34, 600, y), (38, 1100, y)]

    bicycle = SyntheticObject(make_route(430), TWO_WHEELER_SIZE_PIXELS, BICYCLE)
    [track] = track_objects([bicycle, SyntheticObject(make_route(400))])
    assert track.classes[-1] == BICYCLE


def test_tracker_reports_majority_class_when_label_alternates():
    car = make_car([(0, 100, 300), (10, 1200, 300)], class_id=lambda time: TRUCK if round(time * 5) % 3 == 0 else CAR)
    [track] = track_objects([car])
    assert (track.classes == CAR).all()


@pytest.mark.parametrize("fps", [3, 5, 10])
def test_tracker_follows_cars_that_move_more_than_their_length_per_frame(fps):
    crossing_seconds = 1200 / (45 * fps)  # 45 pixels per frame
    cars = [
        make_car([(3 * index, 0, y), (3 * index + crossing_seconds, 1200, y)], size=(30, 18))
        for index, y in enumerate([300, 360] * 5)
    ]
    assert [round(np.ptp(track.x), -2) for track in track_objects(cars, fps)] == [1200] * 10


def test_tracker_handles_uneven_time_steps():
    times = np.cumsum(np.random.default_rng(0).choice([0.03, 0.1, 0.7], 60))
    cars = [make_car([(0, 100, 300), (times[-1], 1200, 300)]), make_car([(0, 1200, 380), (times[-1], 100, 380)])]
    assert get_endpoints(track_observations(generate_observations(cars, times))) == [(100, 1200), (1200, 100)]


def test_tracker_uses_color_when_motion_is_ambiguous():
    """Two people meet while occluded, and both turn back."""
    in_red = SyntheticObject(
        [(0, 300, 400), (9.7, 590, 400), (10.3, 590, 400), (20, 300, 400)],
        hidden_intervals=[(9, 11)],
        color=(3, 5, -2, 1, 0, 0),
    )
    in_blue = SyntheticObject(
        [(0, 900, 400), (9.7, 610, 400), (10.3, 610, 400), (20, 900, 400)],
        hidden_intervals=[(9, 11)],
        color=(2, -1, 5, 4, 0, 0),
    )
    assert get_endpoints(track_objects([in_red, in_blue])) == [(300, 300), (900, 900)]


@pytest.mark.parametrize("seed", range(5))
def test_tracker_follows_tiny_noisy_box_through_sharp_turns(seed):
    pedestrian = SyntheticObject([(0, 300, 300), (6, 420, 300), (12, 420, 420), (18, 300, 420)], size=(14, 14))
    assert len(track_objects([pedestrian], noise=0.14, miss_rate=0.1, seed=seed)) == 1
