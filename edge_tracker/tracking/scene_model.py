"""Statistics learned from a fixed camera: velocity and size by position, and where tracks begin and end.

Every statistic is a sum in an array of fixed shape. Once a sum holds its maximum sample count, older samples decay.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from edge_tracker.datatypes.classes import CLASS_GROUPS
from edge_tracker.tracking.log_boxes import CENTER, LOG_HEIGHT, LOG_SIZE, compute_areas, compute_squared_norms
from edge_tracker.tracking.score_calibration import ScoreCalibrator

GRID_COLUMNS = 16
GRID_ROWS = 12
GRID_CELL_COUNT = GRID_ROWS * GRID_COLUMNS
MAX_NORMALIZED_COORDINATE = 0.999  # keeps a point on or past the right or bottom edge in the last cell
MAX_SAMPLES_PER_CELL = 500.0
MOVING_SQUARED_SPEED = 0.04  # (box sizes per second) squared; slower tracks are not sampled

# The velocity prior. Speeds are in box sizes per second. A weight in samples says how many samples count as much as
# the default that they replace.
DEFAULT_SPEED_DEVIATION_BY_GROUP = np.array([1.3, 3.0, 5.0, 3.5])  # person, two-wheeler, vehicle, unknown
DEFAULT_SPEED_WEIGHT_SAMPLES = 10.0
FRAME_SPEED_WEIGHT_SAMPLES = 2.0  # the statistics of the whole frame are the default for each cell
MIN_SPEED_DEVIATION = 0.3
RELATIVE_SPEED_DEVIATION = 0.3
NEIGHBOR_CELL_WEIGHT = 0.4  # a sample also counts in the four adjacent cells

# The probability that a track begins or ends in a cell. The defaults are also the lower limits.
DEFAULT_INTERIOR_ENDPOINT_PROBABILITY = 0.03
DEFAULT_EDGE_ENDPOINT_PROBABILITY = 0.3
MAX_ENDPOINT_PROBABILITY = 0.6
DEFAULT_ENDPOINT_WEIGHT_SAMPLES = 10.0
EDGE_MARGIN_BOX_SIDES = 0.75

# The height model. For objects on a plane, box height is linear in the image position of the bottom of the box.
MIN_HEIGHT_SAMPLES = 30
MAX_HEIGHT_SAMPLES = 10_000.0
HEIGHT_RIDGE_REGULARIZATION = 1e-3
MIN_RELATIVE_HEIGHT_DEVIATION = 0.15
MIN_HEIGHT_RATIO = 0.05

# The first axis of SceneModel._velocity_moments.
_SAMPLE_COUNT = 0
_VELOCITY_SUMS = slice(1, 3)
_SQUARED_VELOCITY_SUMS = slice(3, 5)
# The first axis of SceneModel._track_counts.
_PASSING_COUNT = 0
_ENTRY_COUNT = 1
_EXIT_COUNT = 2
# The last two axes of SceneModel._height_moments.
_HEIGHT_FEATURES = slice(0, 3)
_HEIGHT_TARGET = 3


def _list_neighborhoods() -> np.ndarray:
    """Return (5, GRID_CELL_COUNT) cell indices: each cell, then its four neighbors. Edge cells neighbor themselves."""
    padded = np.pad(np.arange(GRID_CELL_COUNT).reshape(GRID_ROWS, GRID_COLUMNS), 1, "edge")
    shifted_grids = [padded[1:-1, 1:-1], padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]
    return np.array([grid.ravel() for grid in shifted_grids])


_NEIGHBORHOODS = _list_neighborhoods()
_NEIGHBORHOOD_WEIGHTS = np.array([1] + [NEIGHBOR_CELL_WEIGHT] * 4)[:, None]
_GRID_SIZE = np.array([[GRID_COLUMNS], [GRID_ROWS]])


class SceneModel:
    """In all methods, `log_boxes` is (4, n), `velocities` is (2, n) in pixels per second, and `classes` is (n,)."""

    def __init__(self, frame_size: tuple[int, int], score_threshold: float | None = None) -> None:
        self.frame_size = frame_size
        self.score_calibrator = ScoreCalibrator(score_threshold)
        self._frame_extent = np.array(frame_size, float)[:, None]
        # By class group and cell: the sample count, and the sums of vx, vy, vx**2 and vy**2 in box sizes per second.
        self._velocity_moments = np.zeros((5, len(DEFAULT_SPEED_DEVIATION_BY_GROUP), GRID_CELL_COUNT))
        # By cell: the tracks that passed, began and ended.
        self._track_counts = np.zeros((3, GRID_CELL_COUNT))
        # By class: the sum of the outer products of the rows of _build_height_samples.
        self._height_moments = np.zeros((len(CLASS_GROUPS), 4, 4))

    def get_state_arrays(self) -> dict[str, np.ndarray]:
        """Return the learned arrays, not copies. The keys and shapes are part of the view file's format."""
        return {
            "motion": self._velocity_moments,
            "traffic": self._track_counts,
            "heights": self._height_moments,
            "scores": self.score_calibrator.histogram,
        }

    def can_restore_state(self, saved_state: Mapping[str, Any]) -> bool:
        """Return whether `saved_state` has every array of `get_state_arrays`, with the same shape."""
        return all(
            key in saved_state and np.shape(saved_state[key]) == array.shape
            for key, array in self.get_state_arrays().items()
        )

    def restore_state(self, saved_state: Mapping[str, np.ndarray]) -> None:
        for key, array in self.get_state_arrays().items():
            array[...] = saved_state[key]

    def get_velocity_prior(self, log_boxes: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (2, n) mean and variance of the velocity of new objects, in pixels per second."""
        groups = CLASS_GROUPS[classes]
        frame_moments = self._velocity_moments.sum(axis=2)[:, groups]
        default_square_sums = DEFAULT_SPEED_WEIGHT_SAMPLES * DEFAULT_SPEED_DEVIATION_BY_GROUP[groups] ** 2
        frame_weights = frame_moments[_SAMPLE_COUNT] + DEFAULT_SPEED_WEIGHT_SAMPLES
        frame_mean_squares = (frame_moments[_SQUARED_VELOCITY_SUMS] + default_square_sums) / frame_weights

        cell_moments = self._velocity_moments[:, groups, self._find_cells(log_boxes)]
        cell_weights = cell_moments[_SAMPLE_COUNT] + FRAME_SPEED_WEIGHT_SAMPLES
        means = cell_moments[_VELOCITY_SUMS] / cell_weights
        square_sums = cell_moments[_SQUARED_VELOCITY_SUMS] + FRAME_SPEED_WEIGHT_SAMPLES * frame_mean_squares
        variances = square_sums / cell_weights - means**2
        variances += MIN_SPEED_DEVIATION**2 + RELATIVE_SPEED_DEVIATION**2 * compute_squared_norms(means)

        areas = compute_areas(log_boxes)
        return means * np.sqrt(areas), variances * areas

    def compute_entry_costs(self, log_boxes: np.ndarray) -> np.ndarray:
        """Return the negative log-probability that a track begins at each box."""
        return self._compute_endpoint_costs(log_boxes, self._track_counts[_ENTRY_COUNT])

    def compute_exit_costs(self, log_boxes: np.ndarray) -> np.ndarray:
        """Return the negative log-probability that a track ends at each box."""
        return self._compute_endpoint_costs(log_boxes, self._track_counts[_EXIT_COUNT])

    def compute_height_z_scores(self, log_boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return by how many standard deviations each height differs from the one expected at that position.

        The result is 0 for a class that has too few samples.
        """
        # A ridge regression for each class, from its normal equations.
        gram_matrices = self._height_moments[:, _HEIGHT_FEATURES, _HEIGHT_FEATURES]
        target_products = self._height_moments[:, _HEIGHT_FEATURES, _HEIGHT_TARGET]
        regularized_matrices = gram_matrices + HEIGHT_RIDGE_REGULARIZATION * np.eye(3)
        coefficients = np.linalg.solve(regularized_matrices, target_products[:, :, None])[classes, :, 0]

        sample_counts = self._height_moments[classes, _HEIGHT_TARGET, _HEIGHT_TARGET]
        explained_fractions = (coefficients * target_products[classes]).sum(axis=1) / np.maximum(sample_counts, 1)
        deviations = np.sqrt(np.maximum(1 - explained_fractions, MIN_RELATIVE_HEIGHT_DEVIATION**2))
        features = self._build_height_samples(log_boxes)[:, _HEIGHT_FEATURES]
        expected_to_actual_ratios = np.maximum((coefficients * features).sum(axis=1), MIN_HEIGHT_RATIO)
        return np.where(sample_counts >= MIN_HEIGHT_SAMPLES, abs(np.log(expected_to_actual_ratios)) / deviations, 0)

    def record_motion(self, log_boxes: np.ndarray, velocities: np.ndarray, classes: np.ndarray) -> None:
        """Learn from one sample of each track. Pass only the tracks that `is_moving` selects."""
        cells = self._find_cells(log_boxes)
        normalized_velocities = velocities / np.sqrt(compute_areas(log_boxes))
        moments = np.concatenate([np.ones((1, len(cells))), normalized_velocities, normalized_velocities**2])
        neighborhood_index: Any = (slice(None), CLASS_GROUPS[classes], _NEIGHBORHOODS[:, cells])
        np.add.at(self._velocity_moments, neighborhood_index, moments[:, None] * _NEIGHBORHOOD_WEIGHTS)
        np.add.at(self._track_counts[_PASSING_COUNT], cells, 1)
        height_samples = self._build_height_samples(log_boxes)
        np.add.at(self._height_moments, classes, height_samples[:, :, None] * height_samples[:, None])

        height_sample_counts = self._height_moments[:, _HEIGHT_TARGET, _HEIGHT_TARGET, None, None]
        _limit_sample_counts(self._velocity_moments, self._velocity_moments[_SAMPLE_COUNT], MAX_SAMPLES_PER_CELL)
        _limit_sample_counts(self._track_counts, self._track_counts.max(axis=0), MAX_SAMPLES_PER_CELL)
        _limit_sample_counts(self._height_moments, height_sample_counts, MAX_HEIGHT_SAMPLES)

    def record_endpoints(self, first_log_boxes: np.ndarray, last_log_boxes: np.ndarray) -> None:
        """Learn from the first and last boxes of tracks that have ended."""
        np.add.at(self._track_counts[_ENTRY_COUNT], self._find_cells(first_log_boxes), 1)
        np.add.at(self._track_counts[_EXIT_COUNT], self._find_cells(last_log_boxes), 1)

    def _compute_endpoint_costs(self, log_boxes: np.ndarray, endpoint_counts: np.ndarray) -> np.ndarray:
        centers = log_boxes[CENTER]
        margins = EDGE_MARGIN_BOX_SIDES * np.exp(log_boxes[LOG_SIZE])
        is_at_edge = ((centers < margins) | (centers > self._frame_extent - margins)).any(axis=0)
        defaults = np.where(is_at_edge, DEFAULT_EDGE_ENDPOINT_PROBABILITY, DEFAULT_INTERIOR_ENDPOINT_PROBABILITY)
        cells = self._find_cells(log_boxes)
        weights = self._track_counts[_PASSING_COUNT][cells] + DEFAULT_ENDPOINT_WEIGHT_SAMPLES
        probabilities = (endpoint_counts[cells] + DEFAULT_ENDPOINT_WEIGHT_SAMPLES * defaults) / weights
        return -np.log(probabilities.clip(defaults, MAX_ENDPOINT_PROBABILITY))

    def _find_cells(self, log_boxes: np.ndarray) -> np.ndarray:
        """Return the index of the grid cell that holds each center."""
        positions = np.minimum(np.maximum(log_boxes[CENTER] / self._frame_extent, 0), MAX_NORMALIZED_COORDINATE)
        columns, rows = (positions * _GRID_SIZE).astype(int)
        return rows * GRID_COLUMNS + columns

    def _build_height_samples(self, log_boxes: np.ndarray) -> np.ndarray:
        """Return (n, 4) regression rows (1, x, bottom y, height) / height, in fractions of the frame.

        The division makes the residuals relative, and the target 1, so its second moment is the sample count.
        """
        _, frame_height = self.frame_size
        heights = np.exp(log_boxes[LOG_HEIGHT]) / frame_height
        x, y = log_boxes[CENTER] / self._frame_extent
        return (np.stack([np.ones_like(x), x, y + heights / 2, heights]) / heights).T


def is_moving(log_boxes: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """Return which tracks are fast enough for `SceneModel.record_motion`."""
    return compute_squared_norms(velocities) > MOVING_SQUARED_SPEED * compute_areas(log_boxes)


def _limit_sample_counts(sums: np.ndarray, sample_counts: np.ndarray, max_sample_count: float) -> None:
    """Scale `sums` down in place wherever `sample_counts` exceeds `max_sample_count`."""
    sums *= max_sample_count / np.maximum(sample_counts, max_sample_count)
