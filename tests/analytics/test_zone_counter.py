import pytest

from tests.support.synthetic_tracks import CENTER_ZONE, make_car, make_pedestrian, make_rectangle, run_scenario


def test_zone_row_has_visit_count_dwell_and_occupancy():
    passing_car = make_car((0, 100, 500), (16, 900, 500))
    stopping_car = make_car((2, 100, 450), (10, 500, 450), (30, 500, 450), (34, 900, 450))
    published = run_scenario(passing_car, stopping_car, zones=CENTER_ZONE)

    [row] = published.get_rows("zone")
    assert row["count"] == 2
    assert row["peak"] == 2
    assert row["dwell_seconds"] == pytest.approx(4 + 23, abs=0.5)
    assert row["occupied_seconds"] == pytest.approx(row["dwell_seconds"], abs=0.11)
    assert [visit["dwell_seconds"] for visit in published.get_events("visit")] == [4, 23]


def test_car_parked_on_the_boundary_is_one_visit_and_no_moving_track():
    parked_car = make_car((0, 400, 500), (300, 400, 500), jitter_pixels=4)
    published = run_scenario(parked_car, zones=CENTER_ZONE, bin_seconds=60)

    rows = published.get_rows("zone")
    assert [row["count"] for row in rows] == [0, 0, 0, 0, 0, 1]
    assert [row["occupied_seconds"] for row in rows[:5]] == pytest.approx([60] * 5, abs=1)
    assert len(published.get_payloads("tracks")) == 1
    assert published.get_rows("track") == []


def test_fast_car_does_not_skip_a_thin_zone():
    zones = {"strip": make_rectangle(0.52, 0, 0.55, 1)}
    published = run_scenario(make_car((0, 100, 500), (2, 900, 500)), fps=3, zones=zones)
    assert published.get_totals("zone", "name") == {"strip": 1}


def test_dwell_includes_the_time_before_a_pedestrian_first_moves():
    pedestrian = make_pedestrian((0, 500, 500), (50, 500, 500), (60, 700, 500))
    [visit] = run_scenario(pedestrian, zones=CENTER_ZONE).get_events("visit")
    assert visit["dwell_seconds"] == 55
