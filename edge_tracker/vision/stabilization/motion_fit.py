"""Estimates the camera's transform from point correspondences, of which most may lie on traffic.

Vehicles in a queue, or the side of a bus, also move rigidly, and can outnumber the background. Three rules reject them:
a point inside a tracked object is no inlier of a new transform; the inliers must be spread over the view; and enough
static outliers reject a new transform even if they are a minority, since every point moves when the camera does.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from edge_tracker.vision.stabilization.transforms import IDENTITY, compute_distances, transform_points

STEADY_MAJORITY_FRACTION = 0.7  # of the correspondences; RANSAC is skipped if these have not moved
MIN_STATIC_TO_MOVED_RATIO = 0.25  # above the share of a logo or of dirt on the lens, which move with the camera
MIN_SPREAD_FRACTION = 0.35  # the area of the inliers' convex hull, relative to that of all reference points
MIN_STATIC_SPREAD_FRACTION = 0.1  # more than an overlaid line of text covers
RANSAC_ITERATION_COUNT = 300
REFINEMENT_COUNT = 2
# A similarity has 4 parameters and extrapolates safely. A wide lens that has turned by degrees needs all 8.
MIN_HOMOGRAPHY_INLIER_GAIN = 1.2
MIN_HOMOGRAPHY_INLIER_COUNT = 25
MIN_HOMOGRAPHY_DISPLACEMENT_TOLERANCES = 5
DEAD_BAND_QUANTILE = 0.9


@dataclass(frozen=True)
class Correspondences:
    reference_points: np.ndarray
    frame_points: np.ndarray
    reference_hull_area: float  # of all points that were searched for, including those that were not found


@dataclass(frozen=True)
class FitLimits:
    inlier_tolerance_pixels: float
    dead_band_pixels: float  # a smaller change of the transform is ignored
    min_inlier_count: int


@dataclass(frozen=True)
class MotionFit:
    transform: np.ndarray  # the previous transform or IDENTITY, as the same object, if it is within the dead band
    inlier_points: np.ndarray  # in frame pixels


def fit_camera_motion(
    matches: Correspondences, previous_transform: np.ndarray, object_xyxy: np.ndarray, limits: FitLimits
) -> MotionFit | None:
    """Return None if no transform has enough support. `object_xyxy` are the tracked objects, in frame pixels."""
    reference_points = matches.reference_points
    frame_points = matches.frame_points
    if len(frame_points) < limits.min_inlier_count:
        return None
    displacements = compute_distances(transform_points(reference_points, previous_transform), frame_points)
    is_static = displacements < limits.inlier_tolerance_pixels
    static_fit = None
    if np.count_nonzero(is_static) >= limits.min_inlier_count and _is_spread_over_view(matches, is_static):
        static_fit = MotionFit(previous_transform, frame_points[is_static])
        if np.mean(displacements < limits.dead_band_pixels) >= STEADY_MAJORITY_FRACTION:
            return static_fit

    is_background = ~is_inside_any_box(frame_points, object_xyxy)
    transform = _estimate_transform(reference_points[is_background], frame_points[is_background], limits)
    if transform is None:
        return static_fit
    mapped_points = transform_points(reference_points, transform)
    is_consistent = compute_distances(mapped_points, frame_points) < limits.inlier_tolerance_pixels
    is_inlier = is_consistent & is_background
    inlier_count = np.count_nonzero(is_inlier)
    if inlier_count < limits.min_inlier_count or not _is_spread_over_view(matches, is_consistent):
        return static_fit
    static_outlier_count = np.count_nonzero(is_static & ~is_consistent)
    has_static_outliers = static_outlier_count >= max(MIN_STATIC_TO_MOVED_RATIO * inlier_count, limits.min_inlier_count)
    if has_static_outliers and _is_spread_over_view(matches, is_static, MIN_STATIC_SPREAD_FRACTION):
        return MotionFit(previous_transform, frame_points[is_static])

    for known_transform in (IDENTITY, previous_transform):
        distances = compute_distances(transform_points(reference_points, known_transform), mapped_points)[is_inlier]
        if np.sort(distances)[int(DEAD_BAND_QUANTILE * inlier_count)] < limits.dead_band_pixels:
            return MotionFit(known_transform, frame_points[is_inlier])
    return MotionFit(transform, frame_points[is_inlier])


def is_inside_any_box(points: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    is_inside = (points[:, None] >= xyxy[:, :2]) & (points[:, None] <= xyxy[:, 2:])
    return np.asarray(is_inside.all(axis=2).any(axis=1))


def compute_hull_area(points: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(points.astype(np.float32))) if len(points) else 0.0


def _is_spread_over_view(
    matches: Correspondences, is_selected: np.ndarray, min_fraction: float = MIN_SPREAD_FRACTION
) -> bool:
    return compute_hull_area(matches.reference_points[is_selected]) >= min_fraction * matches.reference_hull_area


def _estimate_transform(reference_points: np.ndarray, frame_points: np.ndarray, limits: FitLimits) -> np.ndarray | None:
    """Fit a similarity by RANSAC, or a homography if that explains clearly more points."""
    if len(frame_points) < limits.min_inlier_count:
        return None
    tolerance_pixels = limits.inlier_tolerance_pixels
    affine_matrix, _ = cv2.estimateAffinePartial2D(
        reference_points, frame_points, ransacReprojThreshold=tolerance_pixels, maxIters=RANSAC_ITERATION_COUNT
    )
    if affine_matrix is None:
        return None
    # OpenCV selects the inliers by a model of two points, which favors those near the two.
    similarity = np.vstack([affine_matrix, IDENTITY[2]])
    for _ in range(REFINEMENT_COUNT):
        is_inlier = compute_distances(transform_points(reference_points, similarity), frame_points) < tolerance_pixels
        inlier_count = np.count_nonzero(is_inlier)
        if inlier_count < limits.min_inlier_count:
            return None
        similarity = _fit_similarity(reference_points[is_inlier], frame_points[is_inlier])
    required_count = max(MIN_HOMOGRAPHY_INLIER_GAIN * inlier_count, MIN_HOMOGRAPHY_INLIER_COUNT)
    if len(frame_points) < required_count:
        return similarity
    mean_displacement = compute_distances(reference_points, frame_points)[is_inlier].mean()
    if mean_displacement < MIN_HOMOGRAPHY_DISPLACEMENT_TOLERANCES * tolerance_pixels:
        return similarity
    homography, inlier_flags = cv2.findHomography(
        reference_points, frame_points, cv2.RANSAC, tolerance_pixels, maxIters=RANSAC_ITERATION_COUNT
    )
    return homography if homography is not None and np.count_nonzero(inlier_flags) >= required_count else similarity


def _fit_similarity(reference_points: np.ndarray, frame_points: np.ndarray) -> np.ndarray:
    """Return the least-squares similarity. For points as complex numbers, it is a linear regression."""
    source = reference_points @ (1, 1j)
    target = frame_points @ (1, 1j)
    centered_source = source - source.mean()
    factor = np.vdot(centered_source, target) / np.vdot(centered_source, centered_source)
    offset = target.mean() - factor * source.mean()
    return np.array([[factor.real, -factor.imag, offset.real], [factor.imag, factor.real, offset.imag], IDENTITY[2]])
