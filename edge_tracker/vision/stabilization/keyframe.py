"""Precise registration: optical flow from the corners of a recent registered thumbnail, which is kept in memory."""

from __future__ import annotations

import cv2
import numpy as np

from edge_tracker.vision.stabilization.features import ContrastImage
from edge_tracker.vision.stabilization.motion_fit import Correspondences, compute_hull_area
from edge_tracker.vision.stabilization.transforms import compute_distances, transform_points

GRID_CELL_PIXELS = 24  # in the thumbnail; one corner per cell is tracked, so that no single object has many inliers
FLOW_WINDOW_SIZE = (11, 11)
FLOW_PYRAMID_LEVELS = 2
FLOW_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)
MAX_FLOW_ERROR_LEVELS = 18  # the mean absolute difference of the two windows
MAX_STATIC_DISPLACEMENT_PIXELS = 1.0  # in the thumbnail


class Keyframe:
    """`corners` are in thumbnail pixels, strongest first, and `transform` is the registration of `image`."""

    def __init__(self, image: ContrastImage, corners: np.ndarray, transform: np.ndarray, time: float) -> None:
        self.time = time
        self._image = image
        self._transform = transform
        corner_by_cell = {(x // GRID_CELL_PIXELS, y // GRID_CELL_PIXELS): (x, y) for x, y in corners[::-1].tolist()}
        self._corners = np.array(list(corner_by_cell.values()), np.float32)  # the strongest of each cell
        self.reference_points = transform_points(self._corners * image.thumbnail_to_frame, np.linalg.inv(transform))
        self._hull_area = compute_hull_area(self.reference_points)

    def track_corners(self, image: ContrastImage, initial_transform: np.ndarray) -> Correspondences:
        """Search `image` for the corners, starting where `initial_transform` puts them."""
        initial_points = transform_points(self.reference_points, initial_transform) / image.thumbnail_to_frame
        points, is_found = _compute_flow(self._image, image, self._corners, initial_points)
        frame_points = points[is_found] * image.thumbnail_to_frame
        return Correspondences(self.reference_points[is_found], frame_points, self._hull_area)

    def select_static_corners(self, image: ContrastImage, corners: np.ndarray, transform: np.ndarray) -> np.ndarray:
        """Return the `corners` of a later `image`, registered by `transform`, that this keyframe also has."""
        if len(corners) == 0:
            return corners
        frame_to_keyframe = self._transform @ np.linalg.inv(transform)
        scale = image.thumbnail_to_frame
        expected_points = transform_points(corners * scale, frame_to_keyframe) / scale
        points, is_found = _compute_flow(image, self._image, corners, expected_points)
        return corners[is_found & (compute_distances(points, expected_points) < MAX_STATIC_DISPLACEMENT_PIXELS)]


def _compute_flow(
    source: ContrastImage, target: ContrastImage, source_points: np.ndarray, initial_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of `source_points` in `target`, and whether each was found."""
    points, status, errors = cv2.calcOpticalFlowPyrLK(
        source.pixels,
        target.pixels,
        source_points,
        initial_points.astype(np.float32),
        winSize=FLOW_WINDOW_SIZE,
        maxLevel=FLOW_PYRAMID_LEVELS,
        criteria=FLOW_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return points.reshape(-1, 2), (status.ravel() == 1) & (errors.ravel() < MAX_FLOW_ERROR_LEVELS)
