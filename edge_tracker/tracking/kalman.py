"""Kalman filters over real elapsed time, vectorized over all tracks.

The motion model is constant velocity on the ground, not in the image: an object that grows is approaching the camera,
and its image velocity increases accordingly.

The four coordinates of a log box have independent errors, so each has its own two-state (value, velocity) filter.
Noise is given in box sizes, so that one setting fits near and far objects.
"""

from __future__ import annotations

import numpy as np

from edge_tracker.tracking.log_boxes import CENTER, CENTER_X, CENTER_Y, LOG_HEIGHT, LOG_SIZE, LOG_WIDTH, compute_areas
from edge_tracker.tracking.row_views import define_row_view

# Standard deviations of one measurement. The term in pixels dominates for tiny boxes.
CENTER_NOISE_BOX_SIZES = 0.055
LOG_SIZE_NOISE = 0.1
MEASUREMENT_NOISE_PIXELS = 1.5

# Process noise is the variance added per second. Each MANEUVER term is multiplied by the squared speed in box sizes
# per second: fast objects turn, brake and change perspective quickly, and only a moving object can approach.
VELOCITY_BASE_PROCESS_NOISE = 0.012
VELOCITY_MANEUVER_PROCESS_NOISE = 0.06
LOG_SIZE_PROCESS_NOISE = 0.02
GROWTH_BASE_PROCESS_NOISE = 0.002  # "growth" is the velocity of the log size
GROWTH_MANEUVER_PROCESS_NOISE = 0.03
GROWTH_BASE_INITIAL_VARIANCE = 0.02
GROWTH_MANEUVER_INITIAL_VARIANCE = 0.01

MAX_DEPTH_CHANGE_FRACTION = 0.4  # of the distance from the camera, in one prediction

FILTER_SHAPE = (5, 4)  # two state variables and three covariance terms, for each of four box coordinates


class KalmanFilters:
    """n filters in an `array` of shape (5, 4, n), updated in place. Each view is (4, n) unless another is given."""

    log_boxes: np.ndarray = define_row_view(0)
    velocities: np.ndarray = define_row_view(1)
    box_variances: np.ndarray = define_row_view(2)
    covariances: np.ndarray = define_row_view(3)  # between each box coordinate and its velocity
    velocity_variances: np.ndarray = define_row_view(4)

    center_velocities: np.ndarray = define_row_view((1, CENTER))  # (2, n), pixels per second
    growth_rates: np.ndarray = define_row_view((1, LOG_SIZE))  # (2, n), log size per second

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def initialize_states(self, log_boxes: np.ndarray, velocities: np.ndarray, velocity_variances: np.ndarray) -> None:
        """Start each filter from a measurement and the (2, n) mean and variance of a prior on its center's velocity."""
        self.array.fill(0)
        self.log_boxes = log_boxes
        self.box_variances = compute_measurement_variances(log_boxes)
        self.center_velocities = velocities
        self.velocity_variances[CENTER] = velocity_variances
        mean_squared_speeds = (velocities**2 + velocity_variances).sum(axis=0)
        maneuver_variances = GROWTH_MANEUVER_INITIAL_VARIANCE * mean_squared_speeds / compute_areas(log_boxes)
        self.velocity_variances[LOG_SIZE] = GROWTH_BASE_INITIAL_VARIANCE + maneuver_variances

    def predict_states(self, seconds: float) -> None:
        """The prediction step: advance every filter by `seconds`."""
        log_boxes, velocities, box_variances, covariances, velocity_variances = self.array
        areas = compute_areas(log_boxes)
        squared_speeds = velocities[CENTER_X] ** 2 + velocities[CENTER_Y] ** 2
        process_noise = np.empty(log_boxes.shape)
        process_noise[CENTER] = compute_velocity_process_noise(areas, squared_speeds)
        process_noise[LOG_SIZE] = GROWTH_BASE_PROCESS_NOISE + GROWTH_MANEUVER_PROCESS_NOISE * squared_speeds / areas
        process_noise *= seconds

        displacements, magnifications = _compute_displacements(velocities, seconds)
        log_boxes += displacements
        velocities[CENTER] *= magnifications**2

        # P = F P F' + Q, with Q of the continuous white-noise acceleration model.
        box_variances += seconds * (2 * covariances + seconds * (velocity_variances + process_noise / 3))
        box_variances[LOG_SIZE] += LOG_SIZE_PROCESS_NOISE * seconds
        covariances += seconds * (velocity_variances + process_noise / 2)
        velocity_variances += process_noise

    def update_states(self, measured_log_boxes: np.ndarray, measurement_variances: np.ndarray) -> None:
        """The update step: correct every filter with one (4, n) measurement."""
        states = self.array[:2]  # x: log_boxes and velocities
        cross_covariances = self.array[2:4]  # P H': box_variances and covariances
        gains = cross_covariances / (self.box_variances + measurement_variances)
        box_gains = gains[0]
        velocity_gains = gains[1]
        states += gains * (measured_log_boxes - self.log_boxes)
        velocity_variances = self.velocity_variances
        velocity_variances -= velocity_gains * self.covariances
        cross_covariances *= 1 - box_gains

    def extrapolate_boxes(self, seconds: float) -> np.ndarray:
        """Return the log boxes after `seconds`, without changing the filters."""
        displacements, _ = _compute_displacements(self.velocities, seconds)
        return self.log_boxes + displacements


def compute_measurement_variances(log_boxes: np.ndarray) -> np.ndarray:
    """Return the (4, n) variances of measurements of `log_boxes`."""
    variances = np.empty(log_boxes.shape)
    areas = compute_areas(log_boxes)
    variances[CENTER] = CENTER_NOISE_BOX_SIZES**2 * areas + MEASUREMENT_NOISE_PIXELS**2
    variances[LOG_SIZE] = LOG_SIZE_NOISE**2 + MEASUREMENT_NOISE_PIXELS**2 / areas
    return variances


def compute_velocity_process_noise(areas: np.ndarray, squared_speeds: np.ndarray) -> np.ndarray:
    """Return the (n,) variance that a center's velocity gains per second. The arguments and result are in pixels."""
    return VELOCITY_BASE_PROCESS_NOISE * areas + VELOCITY_MANEUVER_PROCESS_NOISE * squared_speeds


def _compute_displacements(velocities: np.ndarray, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (4, n) change of the log boxes, and the (n,) ratio of the old camera distance to the new one."""
    depth_changes = (velocities[LOG_WIDTH] + velocities[LOG_HEIGHT]) * (seconds / 2)
    # On small arrays, np.minimum and np.maximum are faster than np.clip.
    depth_changes = np.minimum(np.maximum(depth_changes, -MAX_DEPTH_CHANGE_FRACTION), MAX_DEPTH_CHANGE_FRACTION)
    magnifications = 1 / (1 - depth_changes)
    return velocities * (seconds * magnifications), magnifications
