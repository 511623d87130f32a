import cmath
import math

import pytest

from edge_tracker.datatypes.classes import BICYCLE, CAR
from tests.support.synthetic_tracks import SyntheticTrack, make_car, make_pedestrian, make_rectangle, run_scenario

EASTBOUND_CAR = make_car((0, 100, 500), (8, 900, 500))  # its rear clears the crossing lane at 4.4 s
UNSHARED_PATHS = {"min_path_users": 0}


def make_northbound_car(delay_seconds, class_id=CAR):
    """Its front reaches the eastbound lane at 3.6 s plus `delay_seconds`."""
    return make_car((delay_seconds, 500, 900), (delay_seconds + 8, 500, 100), class_id=class_id)


def make_diagonal_car(start_time, heading_degrees):
    """A car of 45 by 18 pixels at 40 pixels per second. It obstructs a crossing car for 0.79 s around the center."""
    heading = cmath.rect(1, math.radians(heading_degrees))
    waypoints = (
        (start_time, 500 - 200 * heading.real, 500 - 200 * heading.imag),
        (start_time + 10, 500 + 200 * heading.real, 500 + 200 * heading.imag),
    )
    box_width = 45 * abs(heading.real) + 18 * abs(heading.imag)
    box_height = 45 * abs(heading.imag) + 18 * abs(heading.real)
    return SyntheticTrack(waypoints, CAR, (box_width, box_height))


def test_pet_is_the_time_from_first_clearing_to_second_arriving():
    published = run_scenario(EASTBOUND_CAR, make_northbound_car(1.8, class_id=BICYCLE), privacy=UNSHARED_PATHS)

    [conflict] = published.get_events("conflict")
    assert conflict["class"] == "car"
    assert conflict["second_class"] == "bicycle"
    assert conflict["place"] == [0.5, 0.5]
    assert conflict["pet_seconds"] == 1.0
    assert published.get_totals("conflict", "class", "second_class") == {("car", "bicycle"): 1}


@pytest.mark.parametrize("heading_degrees", [0, 20, 45, 70])
def test_pet_is_independent_of_street_orientation(heading_degrees):
    cars = [make_diagonal_car(0, heading_degrees), make_diagonal_car(2.575, heading_degrees + 90)]
    [conflict] = run_scenario(*cars).get_events("conflict")
    assert conflict["pet_seconds"] == 1.0


def test_conflict_is_detected_when_the_first_car_then_parks():
    parking_car = make_car(*EASTBOUND_CAR.waypoints, (200, 900, 500))
    [conflict] = run_scenario(parking_car, make_northbound_car(1.8)).get_events("conflict")
    assert conflict["pet_seconds"] == 1.0


def test_conflict_is_detected_for_a_car_passing_behind_a_pedestrian():
    pedestrian = make_pedestrian((0, 500, 560), (10, 500, 420))
    [conflict] = run_scenario(pedestrian, make_car((3.4, 100, 500), (11.4, 900, 500))).get_events("conflict")
    assert conflict["class"] == "pedestrian"
    assert conflict["pet_seconds"] == 1.0


NON_CONFLICT_CASES = {
    "long PET": [EASTBOUND_CAR, make_northbound_car(4)],
    "following": [
        make_car(*EASTBOUND_CAR.waypoints, jitter_pixels=4),
        make_car((0.8, 100, 500), (8.8, 900, 500), jitter_pixels=4),
    ],
    "changing lanes": [EASTBOUND_CAR, make_car((1, 100, 540), (9, 900, 460))],
    "swerving behind": [EASTBOUND_CAR, make_car((1, 100, 525), (5, 480, 525), (5.5, 520, 475), (9, 900, 475))],
    "oncoming": [EASTBOUND_CAR, make_car((0, 900, 520), (8, 100, 480))],
    "yielding": [EASTBOUND_CAR, make_car((0, 500, 900), (3, 500, 560), (20, 500, 560), (25, 500, 100))],
    "parked": [EASTBOUND_CAR, make_car((0, 500, 503), (9, 500, 503), jitter_pixels=4)],
    "two pedestrians": [make_pedestrian((0, 400, 500), (9, 600, 500)), make_pedestrian((1, 500, 400), (10, 500, 600))],
    "self-intersection": [make_car((0, 400, 500), (1.5, 550, 500), (2, 500, 450), (3, 500, 600))],
}


@pytest.mark.parametrize("tracks", NON_CONFLICT_CASES.values(), ids=NON_CONFLICT_CASES)
def test_no_conflict_is_reported(tracks):
    assert run_scenario(*tracks).get_events("conflict") == []


def test_conflict_position_is_withheld_in_a_mask():
    masks = [make_rectangle(0.48, 0.48, 0.52, 0.52)]
    published = run_scenario(EASTBOUND_CAR, make_northbound_car(1.8), masks=masks, privacy=UNSHARED_PATHS)
    [conflict] = published.get_events("conflict")
    assert conflict["place"] is None
