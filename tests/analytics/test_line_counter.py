"""The line runs from (200, 500) to (800, 500). Forward is down the image."""

import pytest

from edge_tracker.datatypes.classes import CAR, TRUCK
from tests.support.synthetic_tracks import CENTER_ZONE, CURB_LINE, make_car, make_pedestrian, run_scenario

DOWNWARD_WAYPOINTS = ((0, 500, 300), (4, 500, 700))
STOP_ON_LINE_WAYPOINTS = ((0, 500, 300), (2, 500, 500), (60, 500, 500))

CROSSING_CASES = {
    "down the image": (make_car(*DOWNWARD_WAYPOINTS), {"forward": 1}),
    "up the image": (make_car((0, 500, 700), (4, 500, 300)), {"backward": 1}),
    "across and back": (make_car(*DOWNWARD_WAYPOINTS, (8, 500, 300)), {"forward": 1, "backward": 1}),
    "one sample across, within the margin": (
        make_car((0, 500, 400), (2, 500, 495), (2.2, 500, 506), (2.4, 500, 495), (4, 500, 400)),
        {},
    ),
    "stops on the line": (make_car(*STOP_ON_LINE_WAYPOINTS, (62, 500, 700), jitter_pixels=6), {"forward": 1}),
    "stops and reverses": (make_car(*STOP_ON_LINE_WAYPOINTS, (62, 500, 300), jitter_pixels=6), {}),
    "parked on the line": (make_car((0, 500, 500), (200, 500, 500), jitter_pixels=7), {}),
    "beyond an endpoint": (make_car((0, 850, 300), (4, 850, 700)), {}),
    "around an endpoint": (make_car((0, 700, 400), (2, 900, 450), (4, 900, 550), (6, 700, 600)), {}),
    "along the line": (make_car((0, 250, 500), (9, 750, 500), jitter_pixels=3), {}),
    "ten box sizes per sample": (make_car((0, 500, 100), (0.4, 500, 900)), {"forward": 1}),
    "ends just after the line": (make_car((0, 500, 300), (2, 500, 506)), {"forward": 1}),
    "starts just before the line": (make_car((0, 500, 494), (2, 500, 700)), {"forward": 1}),
}


@pytest.mark.parametrize("batch_seconds", [0.2, 1.2, 20])
@pytest.mark.parametrize(("track", "expected_counts"), CROSSING_CASES.values(), ids=CROSSING_CASES)
def test_line_counts_by_direction(track, expected_counts, batch_seconds):
    published = run_scenario(track, lines=CURB_LINE, batch_seconds=batch_seconds)
    assert published.get_totals("line", "direction") == expected_counts
    assert len(published.get_events("crossing")) == sum(expected_counts.values())


def test_line_row_has_the_documented_fields():
    rows = run_scenario(make_car(*DOWNWARD_WAYPOINTS), lines=CURB_LINE).get_rows("line")
    assert rows == [{"kind": "line", "name": "curb", "direction": "forward", "class": "car", "count": 1}]


def test_crossing_is_counted_with_the_class_voted_over_the_whole_track():
    vehicle = make_car(*DOWNWARD_WAYPOINTS, (12, 500, 900), class_id=lambda time: CAR if time < 8 else TRUCK)
    published = run_scenario(vehicle, lines=CURB_LINE)

    assert published.get_totals("line", "class") == {"truck": 1}
    assert [event["class"] for event in published.get_events("crossing")] == ["car"]  # sent before the vote changed
    assert published.get_payloads("tracks")[0]["class"] == "truck"


def test_pedestrian_that_never_moves_is_not_reported():
    poster = make_pedestrian((0, 500, 500), (100, 500, 500), jitter_pixels=2)
    published = run_scenario(poster, lines=CURB_LINE, zones=CENTER_ZONE)

    assert published.get_message_types() == ["counts"]
    assert published.get_payloads("counts")[0]["rows"] == []


def test_adjacent_rows_of_two_tracks_are_not_a_crossing():
    cars = [make_car((0, 300, 400), (5, 700, 400)), make_car((0, 700, 600), (5, 300, 600))]
    assert run_scenario(*cars, lines=CURB_LINE).get_rows("line") == []
