"""Maps image points to meters on flat ground: radial lens undistortion, followed by a homography.

Image points are (x, y) fractions of the frame. The lens follows the one-parameter division model: a point at a
radius of r half-diagonals from the image center is undistorted to r / (1 + k r²), where k is `distortion`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_tracker.geometry.homography import apply_homography, estimate_homography, to_homogeneous
from edge_tracker.geometry.tangent_plane import LocalTangentPlane

MIN_DISTORTION = -0.8
MAX_DISTORTION = 0.5
MIN_POINTS_TO_FIT_DISTORTION = 6
DISTORTION_SEARCH_STEPS = (0.1, 0.01, 0.001)  # of a coarse-to-fine grid search
DISTORTION_SEARCH_RADIUS_STEPS = 8
MIN_UNDISTORTION_DIVISOR = 0.1  # 1 + k r² can reach 0 outside the frame

# Below this, the calibration points are degenerate: they determine no unique homography.
MIN_RECIPROCAL_CONDITION = 0.005
# A larger RMS error, as a fraction of the points' RMS distance from their mean, indicates a mistyped or swapped point.
MAX_RELATIVE_ERROR = 0.1
# Near the horizon a pixel covers many meters, so depth is limited to this multiple of the farthest calibration point's.
MAX_DEPTH_RATIO = 20.0
MIN_INVERSE_DEPTH = 1e-12


@dataclass(frozen=True)
class _PlaneFit:
    """The best homography for one value of the distortion coefficient."""

    matrix: np.ndarray  # (3, 3) from undistorted points to meters; the resulting w is proportional to 1 / depth
    min_inverse_depth: float
    rms_error_m: float
    reciprocal_condition: float


class GroundPlane:
    """The mapping between the image and the ground, fitted to calibration points.

    Args:
        image_points: (n, 2) fractions of the frame.
        world_points: (n, 2) meters, or (latitude, longitude) if `is_geographic`.
        is_geographic: If True, ground coordinates are meters east and north of the first point.
        aspect_ratio: The frame's width divided by its height.
        distortion: The lens coefficient k, or None to fit it.

    Attributes:
        rms_error_m: The root mean square error at the calibration points.

    Raises:
        ValueError: The points are degenerate, or no plane fits them.
    """

    def __init__(
        self,
        image_points: Sequence[Sequence[float]],
        world_points: Sequence[Sequence[float]],
        *,
        is_geographic: bool,
        aspect_ratio: float,
        distortion: float | None,
    ) -> None:
        self.is_geographic = is_geographic
        self._half_diagonals_per_frame = np.array([aspect_ratio, 1]) * 2 / math.hypot(aspect_ratio, 1)
        image_array = np.array(image_points, float)
        if is_geographic:
            lonlat = np.array(world_points, float)[:, ::-1]
            self._tangent_plane = LocalTangentPlane(origin_lonlat=lonlat[0])
            ground_points_m = self._tangent_plane.lonlat_to_meters(lonlat)
        else:
            ground_points_m = np.array(world_points, float)

        self.distortion = self._fit_distortion(image_array, ground_points_m) if distortion is None else distortion
        self._fit = self._fit_plane(image_array, ground_points_m, self.distortion)
        _validate_fit(self._fit, ground_points_m)
        self.rms_error_m = self._fit.rms_error_m

    def image_to_ground(self, image_points: np.ndarray) -> np.ndarray:
        """Convert (n, 2) fractions of the frame to (n, 2) meters. The result is NaN near and above the horizon."""
        undistorted = self._undistort_points(image_points, self.distortion)
        return apply_homography(self._fit.matrix, undistorted, min_w=self._fit.min_inverse_depth)

    def ground_to_image(self, ground_points_m: np.ndarray) -> np.ndarray:
        """The inverse of `image_to_ground`. The result is NaN behind the camera."""
        undistorted = apply_homography(np.linalg.inv(self._fit.matrix), ground_points_m, min_w=0)
        # Inverting the division model gives a quadratic equation in the distorted radius.
        discriminant = 1 - 4 * self.distortion * (undistorted**2).sum(axis=1, keepdims=True)
        distorted = 2 * undistorted / (1 + np.sqrt(np.where(discriminant >= 0, discriminant, np.nan)))
        return distorted / self._half_diagonals_per_frame + 0.5

    def image_to_lonlat(self, image_points: np.ndarray) -> np.ndarray:
        """Convert (n, 2) fractions of the frame to (n, 2) longitude and latitude. Requires `is_geographic`."""
        return self._tangent_plane.meters_to_lonlat(self.image_to_ground(image_points))

    def _undistort_points(self, image_points: np.ndarray, distortion: float) -> np.ndarray:
        """Return (n, 2) undistorted offsets from the image center, in half-diagonals."""
        centered = (image_points - 0.5) * self._half_diagonals_per_frame
        if distortion == 0:
            return centered
        radius_squared = (centered**2).sum(axis=1, keepdims=True)
        return centered / np.maximum(1 + distortion * radius_squared, MIN_UNDISTORTION_DIVISOR)

    def _fit_distortion(self, image_points: np.ndarray, ground_points_m: np.ndarray) -> float:
        """Return the distortion coefficient that gives the smallest RMS error."""
        if len(image_points) < MIN_POINTS_TO_FIT_DISTORTION:
            raise ValueError(
                f"fitting the distortion requires at least {MIN_POINTS_TO_FIT_DISTORTION} points, "
                f"got {len(image_points)}"
            )
        step_offsets = np.arange(-DISTORTION_SEARCH_RADIUS_STEPS, DISTORTION_SEARCH_RADIUS_STEPS + 1)
        best_distortion = 0.0
        for step in DISTORTION_SEARCH_STEPS:
            candidates = np.clip(best_distortion + step * step_offsets, MIN_DISTORTION, MAX_DISTORTION)
            errors_m = [self._fit_plane(image_points, ground_points_m, value).rms_error_m for value in candidates]
            best_distortion = float(candidates[np.argmin(errors_m)])
        return best_distortion

    def _fit_plane(self, image_points: np.ndarray, ground_points_m: np.ndarray, distortion: float) -> _PlaneFit:
        undistorted = self._undistort_points(image_points, distortion)
        matrix, reciprocal_condition = estimate_homography(undistorted, ground_points_m)

        # Choose the sign that makes w positive in front of the camera.
        homogeneous = to_homogeneous(undistorted)
        matrix = matrix * np.sign(homogeneous[0] @ matrix[2])
        inverse_depths = homogeneous @ matrix[2]
        min_inverse_depth = max(inverse_depths.min() / MAX_DEPTH_RATIO, MIN_INVERSE_DEPTH)

        residuals_m = apply_homography(matrix, undistorted, min_w=min_inverse_depth) - ground_points_m
        rms_error_m = math.sqrt((residuals_m**2).sum(axis=1).mean())
        if math.isnan(rms_error_m):  # a calibration point is above the horizon
            rms_error_m = math.inf
        return _PlaneFit(matrix, min_inverse_depth, rms_error_m, reciprocal_condition)


def _validate_fit(fit: _PlaneFit, ground_points_m: np.ndarray) -> None:
    if fit.reciprocal_condition < MIN_RECIPROCAL_CONDITION:
        raise ValueError("the points are degenerate: four must be well separated, with no three of them on one line")
    spread_m = math.sqrt(ground_points_m.var(axis=0).sum())
    if not fit.rms_error_m <= MAX_RELATIVE_ERROR * spread_m:
        raise ValueError("no ground plane fits the points: check for a mistyped point or two swapped points")
