import numpy as np
import pytest
from numpy.testing import assert_allclose

from edge_tracker.tracking import Detections
from edge_tracker.tracking.log_boxes import CENTER_X
from edge_tracker.tracking.measurements import Measurements
from edge_tracker.tracking.smoothing import interpolate_boxes, smooth_boxes


def make_track(times, x):
    """Return the measurements of a 40 by 80 pixel box whose center is at `x`."""
    xyxy = [(center_x - 20, 260, center_x + 20, 340) for center_x in x]
    measurements = Measurements.from_detections(0, Detections(xyxy, np.ones(len(x)), np.zeros(len(x))))
    measurements.times = times
    measurements.weights = 1
    return measurements


def smooth_track(measurements):
    return smooth_boxes(measurements, np.array([0]), np.array([len(measurements) - 1]))


def test_smoothing_preserves_constant_velocity_with_uneven_time_steps():
    times = np.cumsum(np.random.default_rng(0).choice([0.03, 0.1, 0.7], 30))
    track = make_track(times, 100 + 50 * times)
    assert_allclose(smooth_track(track), track.log_boxes)


def test_smoothing_reduces_noise():
    times = np.arange(0, 20, 0.2)
    true_x = 100 + 20 * times
    noise = np.random.default_rng(0).normal(0, 4, len(times))
    errors = smooth_track(make_track(times, true_x + noise))[CENTER_X] - true_x
    assert errors.std() < 0.7 * noise.std()


def test_smoothing_treats_tracks_independently():
    times = np.arange(0, 4, 0.2)
    rng = np.random.default_rng(0)
    tracks = [make_track(times, rng.normal(mean_x, 4, len(times))) for mean_x in (100, 900)]
    smoothed = smooth_boxes(Measurements.concatenate_tables(tracks), np.array([0, 20]), np.array([19, 39]))
    assert_allclose(smoothed, np.hstack([smooth_track(track) for track in tracks]))


def test_smoothing_gives_low_weight_outlier_less_influence():
    track = make_track(np.arange(11) * 0.2, [100] * 5 + [130] + [100] * 5)
    full_weight_error = smooth_track(track)[CENTER_X, 5] - 100
    track.weights[5] = 1 / 3
    low_weight_error = smooth_track(track)[CENTER_X, 5] - 100
    assert 0 < low_weight_error < full_weight_error / 2


@pytest.mark.parametrize("x", [[], [100], [100, 150]])
def test_smoothing_leaves_fewer_than_three_measurements_unchanged(x):
    track = make_track(np.arange(len(x)), x)
    assert np.array_equal(smooth_track(track), track.log_boxes)


def test_interpolation_fills_only_short_gaps_within_a_track():
    first_track = make_track([1, 3, 8], [100, 140, 500])
    second_track = make_track([9, 10], [700, 710])
    measurements = Measurements.concatenate_tables([first_track, second_track])
    result = interpolate_boxes(measurements.log_boxes, measurements.times, np.array([2, 4]), np.arange(0, 12, 0.5))
    assert result.times.tolist() == [1, 1.5, 2, 2.5, 3, 8, 9, 9.5, 10]
    assert result.log_boxes[CENTER_X].tolist() == [100, 110, 120, 130, 140, 500, 700, 705, 710]
    assert result.measurement_indices.tolist() == [0, 0, 0, 0, 1, 2, 3, 3, 4]
