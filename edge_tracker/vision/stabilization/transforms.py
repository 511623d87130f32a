"""Applies and compares transforms."""

from __future__ import annotations

import numpy as np

from edge_tracker.geometry.homography import apply_homography
from edge_tracker.vision.frame import Size

IDENTITY = np.eye(3)
IDENTITY.flags.writeable = False

_UNIT_SQUARE_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)


def transform_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return apply_homography(matrix, points, min_w=0)


def transform_boxes(xyxy: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply `matrix` to the midpoint of each side of the (n, 4) boxes. Their corners would grow under rotation."""
    left, top, right, bottom = xyxy.T
    center_x = (left + right) / 2
    center_y = (top + bottom) / 2
    midpoints = np.column_stack([left, center_y, center_x, top, right, center_y, center_x, bottom]).reshape(-1, 2)
    mapped_midpoints = transform_points(midpoints, matrix).reshape(-1, 4, 2)
    return mapped_midpoints[:, [0, 1, 2, 3], [0, 1, 0, 1]]


def rescale_transform(matrix: np.ndarray, old_size: Size, new_size: Size) -> np.ndarray:
    """Return the equivalent of `matrix` for images that are resized from `old_size` to `new_size`."""
    factors = np.array([new_size[0] / old_size[0], new_size[1] / old_size[1], 1])
    return matrix * factors[:, None] / factors


def compute_distances(first_points: np.ndarray, second_points: np.ndarray) -> np.ndarray:
    return np.hypot(*(first_points - second_points).T)


def compute_max_difference(first: np.ndarray, second: np.ndarray, frame_size: Size) -> float:
    """Return the largest distance in pixels between the images of a frame corner under two transforms."""
    corners = _UNIT_SQUARE_CORNERS * frame_size
    distances = compute_distances(transform_points(corners, first), transform_points(corners, second))
    return float(np.nan_to_num(distances.max(), nan=np.inf))  # NaN: a corner is mapped beyond the horizon
