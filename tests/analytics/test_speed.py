import pytest

from tests.support.synthetic_tracks import CALIBRATION_10_PIXELS_PER_METER, make_car, run_scenario


def measure_speed_kmh(track, **settings):
    [payload] = run_scenario(track, calibration=CALIBRATION_10_PIXELS_PER_METER, **settings).get_payloads("tracks")
    return payload["speed_kmh"]


@pytest.mark.parametrize("fps", [3, 5, 30])
def test_speed_is_independent_of_the_observation_rate(fps):
    assert measure_speed_kmh(make_car((0, 100, 500), (8, 900, 500), jitter_pixels=2), fps=fps) == 36


def test_speed_excludes_stopped_time():
    stopping_car = make_car((0, 100, 500), (4, 500, 500), (90, 500, 500), (94, 900, 500), jitter_pixels=1)
    assert measure_speed_kmh(stopping_car) == pytest.approx(36, rel=0.1)


def test_speed_is_absent_without_calibration():
    published = run_scenario(make_car((0, 100, 500), (8, 900, 500)))
    assert published.get_payloads("tracks")[0]["speed_kmh"] is None
    assert published.get_payloads("counts")[0]["speeds"] == []


def test_counts_message_has_speed_histogram_mean_and_85th_percentile():
    distance_m = 80
    cars = [
        make_car((0, 100, 40 * lane), (distance_m * 3.6 / speed_kmh, 900, 40 * lane))
        for lane, speed_kmh in enumerate(range(31, 52, 2), start=2)
    ]
    [speeds] = run_scenario(*cars, calibration=CALIBRATION_10_PIXELS_PER_METER).get_payloads("counts")[0]["speeds"]

    assert speeds["n"] == 11
    assert speeds["mean_kmh"] == 41
    assert speeds["p85_kmh"] == 48
    assert speeds["histogram"] == [0, 0, 0, 0, 0, 0, 2, 3, 2, 3, 1]
