"""Speeds by line, labels, and what a track or an early crossing says."""

import pytest

from edge_tracker.analytics.camera_setup import compute_setup_digest
from tests.support.synthetic_tracks import (
    CALIBRATION_10_PIXELS_PER_METER,
    CAMERA_NAME,
    CURB_LINE,
    INTERSECTION,
    anonymize_outputs,
    generate_track_batches,
    make_aggregator,
    make_car,
    make_config,
    make_rectangle,
    run_scenario,
)

CALIBRATED_LINE = {"lines": CURB_LINE, "calibration": CALIBRATION_10_PIXELS_PER_METER}
LABELS = {
    "site": {"title": "High St / Mill Rd", "latlon": [51.5, -0.1], "traffic_side": "left"},
    "line_directions": {"curb": {"forward": "Southbound", "backward": "Northbound"}},
    "intersection": INTERSECTION | {"compass": {"z1": "south-west"}, "sumo_edges": {"z1": {"incoming": "-12#3"}}},
}


def make_southbound_car(speed_kmh, start_time=0):
    return make_car((start_time, 450, 100), (start_time + 80 * 3.6 / speed_kmh, 450, 900))


def test_line_speeds_are_measured_at_the_line_for_each_direction():
    decelerating_car = make_car((0, 550, 900), (1, 550, 700), (9, 550, 300), (10, 550, 100))
    [counts] = run_scenario(make_southbound_car(54), decelerating_car, **CALIBRATED_LINE).get_payloads("counts")
    speeds = [(row["name"], row["direction"], row["n"], row["mean_kmh"]) for row in counts["line_speeds"]]
    assert speeds == [("curb", "backward", 1, 18), ("curb", "forward", 1, 54)]


@pytest.mark.parametrize("field_name", ["speeds", "line_speeds"])
def test_histogram_with_a_bucket_below_min_count_is_omitted_and_the_percentile_stays_exact(field_name):
    cars = [make_southbound_car(speed_kmh) for speed_kmh in [32] * 10 + [51, 56, 61, 66, 71, 76]]
    [counts] = run_scenario(*cars, privacy={"min_count": 5}, **CALIBRATED_LINE).get_payloads("counts")
    [speeds] = counts[field_name]
    assert (speeds["n"], speeds["p85_kmh"], speeds["histogram"]) == (16, pytest.approx(64.8, abs=0.1), [])


@pytest.mark.parametrize("zone_width", [0.03, 0.002])
def test_car_that_passes_a_zone_between_two_frames_visits_it(zone_width):
    cars = [make_car((3 * index, 20 + 23 * index, 500), (3 * index + 1.6, 900 + 23 * index, 500)) for index in range(4)]
    published = run_scenario(*cars, zones={"loop": make_rectangle(0.5, 0.4, 0.5 + zone_width, 0.6)})
    assert published.get_totals("zone", "name") == {"loop": 4}


def test_crossing_is_published_within_three_seconds_while_the_track_continues():
    config = make_config(lines=CURB_LINE)
    aggregator = make_aggregator(config)
    car = make_car((0, 550, 700), (4, 550, 300), (60, 550, 100))  # crosses at 2 s
    outputs = [output for batch in generate_track_batches([car], 5) for output in aggregator.add_tracks(batch)]
    assert len(anonymize_outputs(config, outputs).get_events("crossing")) == 1


def test_track_names_its_movement_and_its_lines_in_order():
    lines = {"exit": [[0.8, 0.4], [0.8, 0.6]], "entry": [[0.4, 0.8], [0.6, 0.8]]}
    car = make_car((0, 550, 950), (4, 550, 550), (8, 950, 550))
    [track] = run_scenario(car, lines=lines, intersection=INTERSECTION).get_payloads("tracks")

    assert track["movement"] == {"from": "z1", "to": "z2", "turn": "right"}
    assert track["lines"] == [{"name": "entry", "direction": "backward"}, {"name": "exit", "direction": "backward"}]


def test_path_has_no_point_for_positions_outside_the_frame():
    car = make_car((0, -300, 100), (2, -100, 500), (8, 600, 500))
    [track] = run_scenario(car, privacy={"min_path_users": 0}).get_payloads("tracks")
    assert {y for _, y in track["path"]} == {0.5}


def test_labels_are_published_and_do_not_change_the_setup_digest():
    [counts] = run_scenario(duration_seconds=1, lines=CURB_LINE, **LABELS).get_payloads("counts")
    layout = counts["layout"]
    unlabeled_camera = make_config(lines=CURB_LINE, intersection=INTERSECTION).cameras[CAMERA_NAME]

    assert layout["site"] == {"title": "High St / Mill Rd", "lonlat": [-0.1, 51.5], "traffic_side": "left"}
    assert (layout["lines"][0]["forward_name"], layout["lines"][0]["backward_name"]) == ("Southbound", "Northbound")
    assert [layout["arms"][0][key] for key in ("compass", "sumo_in", "sumo_out")] == ["SW", "-12#3", None]
    assert counts["setup"] == compute_setup_digest(unlabeled_camera, None)


@pytest.mark.parametrize(
    ("settings", "expected_error"),
    [
        ({"line_directions": {"gate": {}}}, "'gate', which is not in `lines`"),
        ({"intersection": INTERSECTION | {"compass": {"c1": "N"}}}, "'c1', which is not in `arms`"),
        ({"intersection": INTERSECTION | {"compass": {"z1": "N", "z2": "north"}}}, "same `compass`"),
        ({"intersection": INTERSECTION | {"sumo_edges": {"z1": {"incoming": "a b"}}}}, "must not contain spaces"),
        ({"site": {"title": "two\nlines"}}, "one line"),
    ],
)
def test_invalid_label_is_refused(settings, expected_error):
    with pytest.raises(ValueError, match=expected_error):
        make_config(**settings)
