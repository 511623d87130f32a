import numpy as np
import pytest
from numpy.testing import assert_allclose

from edge_tracker.tracking import kalman
from edge_tracker.tracking.log_boxes import CENTER, CENTER_X, compute_areas, log_boxes_to_xyxy, xyxy_to_log_boxes

LOG_BOXES = xyxy_to_log_boxes(np.array([[100.0, 200.0, 140.0, 290.0]]))


def make_filter(velocity=(0.0, 0.0)):
    filters = kalman.KalmanFilters(np.empty((*kalman.FILTER_SHAPE, 1)))
    filters.initialize_states(LOG_BOXES, np.reshape(velocity, (2, 1)), np.full((2, 1), 50.0**2))
    return filters


def get_state_and_covariance(filters, coordinate):
    """Return one coordinate's filter in matrix form."""
    value, velocity, variance, covariance, velocity_variance = filters.array[:, coordinate, 0]
    return np.array([value, velocity]), np.array([[variance, covariance], [covariance, velocity_variance]])


def test_log_boxes_hold_center_and_log_sides():
    assert_allclose(LOG_BOXES[:, 0], [120, 245, np.log(40), np.log(90)])
    assert_allclose(compute_areas(LOG_BOXES), [3600])
    assert_allclose(log_boxes_to_xyxy(LOG_BOXES), [[100, 200, 140, 290]])


def test_predict_matches_matrix_equations():
    seconds = 0.4
    filters = make_filter(velocity=(30.0, -40.0))
    filters.predict_states(0.2)  # makes the covariance between position and velocity nonzero
    state, covariance = get_state_and_covariance(filters, CENTER_X)
    transition = np.array([[1, seconds], [0, 1]])
    noise_density = kalman.VELOCITY_BASE_PROCESS_NOISE * 3600 + kalman.VELOCITY_MANEUVER_PROCESS_NOISE * 50**2
    process_noise = noise_density * np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]])

    filters.predict_states(seconds)
    new_state, new_covariance = get_state_and_covariance(filters, CENTER_X)
    assert_allclose(new_state, transition @ state)
    assert_allclose(new_covariance, transition @ covariance @ transition.T + process_noise)


@pytest.mark.parametrize("coordinate", range(4))
def test_update_matches_matrix_equations(coordinate):
    filters = make_filter(velocity=(30.0, -40.0))
    filters.predict_states(0.4)
    measurement = xyxy_to_log_boxes(np.array([[118.0, 180.0, 163.0, 275.0]]))
    variances = kalman.compute_measurement_variances(measurement)
    state, covariance = get_state_and_covariance(filters, coordinate)
    gain = covariance[:, 0] / (covariance[0, 0] + variances[coordinate, 0])

    filters.update_states(measurement, variances)
    new_state, new_covariance = get_state_and_covariance(filters, coordinate)
    assert_allclose(new_state, state + gain * (measurement[coordinate, 0] - state[0]))
    assert_allclose(new_covariance, covariance - np.outer(gain, covariance[0]))


def test_filter_converges_to_true_velocity_with_uneven_time_steps():
    true_velocity = np.array([[80.0], [-20.0]])
    filters = make_filter()
    measurement = LOG_BOXES.copy()
    for seconds in np.random.default_rng(0).choice([0.03, 0.1, 0.7], 30):
        measurement[CENTER] += true_velocity * seconds
        filters.predict_states(seconds)
        filters.update_states(measurement, kalman.compute_measurement_variances(measurement))
    assert_allclose(filters.center_velocities, true_velocity, atol=0.1)


def test_predict_follows_perspective_of_approaching_object():
    """An object 5 m off the optical axis approaches from 20 m at 4 m/s, so its image x is 1000 * 5 / distance."""
    filters = make_filter(velocity=(1000 * 5 * 4 / 20**2, 0.0))
    filters.growth_rates = 4 / 20
    filters.predict_states(1.0)
    assert filters.log_boxes[CENTER_X, 0] - LOG_BOXES[CENTER_X, 0] == pytest.approx(5000 / 16 - 5000 / 20)
    assert filters.velocities[CENTER_X, 0] == pytest.approx(1000 * 5 * 4 / 16**2)


@pytest.mark.parametrize(("growth_rate", "expected_magnification"), [(1.0, 1 / 0.6), (-1.0, 1 / 1.4)])
def test_predict_limits_depth_change(growth_rate, expected_magnification):
    filters = make_filter(velocity=(10.0, 0.0))
    filters.growth_rates = growth_rate
    filters.predict_states(1.0)  # an unlimited approach would reach the camera
    assert filters.velocities[CENTER_X, 0] == pytest.approx(10 * expected_magnification**2)


def test_extrapolate_matches_predict_without_changing_filters():
    filters = make_filter(velocity=(30.0, -40.0))
    original_array = filters.array.copy()
    log_boxes = filters.extrapolate_boxes(0.5)
    assert np.array_equal(filters.array, original_array)
    filters.predict_states(0.5)
    assert np.array_equal(filters.log_boxes, log_boxes)
