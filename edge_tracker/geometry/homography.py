"""Homography estimation by the normalized direct linear transform (DLT).

`cv2.findHomography` is not used: it would make the configuration import OpenCV, and it does not report degeneracy.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

_DEGREES_OF_FREEDOM = 8
_MIN_STANDARD_DEVIATION = 1e-9  # prevents division by zero when all points coincide


class HomographyEstimate(NamedTuple):
    matrix: np.ndarray  # (3, 3), with arbitrary scale and sign
    reciprocal_condition: float  # in [0, 1]; near 0 if the points determine no unique, invertible homography


def estimate_homography(source_points: np.ndarray, target_points: np.ndarray) -> HomographyEstimate:
    """Fit the homography from the (n, 2) `source_points` to the (n, 2) `target_points`, for n >= 4."""
    source_normalization = _compute_normalization_matrix(source_points)
    target_normalization = _compute_normalization_matrix(target_points)
    source = to_homogeneous(source_points) @ source_normalization.T
    target = to_homogeneous(target_points) @ target_normalization.T

    zeros = 0 * source
    equations = np.block(
        [
            [source, zeros, -target[:, :1] * source],
            [zeros, source, -target[:, 1:2] * source],
        ]
    )
    _, singular_values, right_singular_vectors = np.linalg.svd(equations)
    normalized_matrix = right_singular_vectors[-1].reshape(3, 3)

    # The solution is unique only if the equations have rank 8.
    singular_value_ratio = singular_values[_DEGREES_OF_FREEDOM - 1] / singular_values[0]
    return HomographyEstimate(
        matrix=np.linalg.inv(target_normalization) @ normalized_matrix @ source_normalization,
        reciprocal_condition=min(singular_value_ratio, 1 / np.linalg.cond(normalized_matrix)),
    )


def apply_homography(matrix: np.ndarray, points: np.ndarray, min_w: float) -> np.ndarray:
    """Transform the (n, 2) `points`. The result is NaN where the homogeneous coordinate w is at most `min_w`."""
    transformed = points @ matrix[:, :2].T + matrix[:, 2]
    w = transformed[:, 2:]
    return transformed[:, :2] / np.where(w > min_w, w, np.nan)


def to_homogeneous(points: np.ndarray) -> np.ndarray:
    """Append a column of ones to the (n, 2) `points`."""
    return np.concatenate([points, np.ones((len(points), 1))], axis=1)


def _compute_normalization_matrix(points: np.ndarray) -> np.ndarray:
    """Return the (3, 3) similarity transform that gives `points` zero mean and unit variance."""
    mean_x, mean_y = points.mean(axis=0)
    scale = 1 / max(math.sqrt(points.var(axis=0).mean()), _MIN_STANDARD_DEVIATION)
    return np.array(
        [
            [scale, 0, -scale * mean_x],
            [0, scale, -scale * mean_y],
            [0, 0, 1],
        ]
    )
