"""Suppresses motion where inference repeatedly detects nothing, such as in foliage or a flag."""

from __future__ import annotations

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.vision.attention.grid import GRID_CELL_COUNT, find_grid_cells
from edge_tracker.vision.frame import Size

MAX_EMPTY_INFERENCE_COUNT = 4
SUPPRESSION_SECONDS = 1.0


class FalseMotionFilter:
    """Counts the consecutive passes in which each grid cell had motion but no detection. Boxes are (n, 4) xyxy."""

    def __init__(self, frame_size: Size) -> None:
        self._frame_size = frame_size
        self._empty_inference_counts = np.zeros(GRID_CELL_COUNT, int)
        self._suppressed_until = np.zeros(GRID_CELL_COUNT)

    def filter_regions(self, motion_xyxy: np.ndarray, time: float) -> np.ndarray:
        """Return the motion regions that are not suppressed at `time`."""
        return motion_xyxy[self._suppressed_until[find_grid_cells(motion_xyxy, self._frame_size)] <= time]

    def record_inference(self, motion_xyxy: np.ndarray, detection_xyxy: np.ndarray, time: float) -> None:
        """Record the motion regions that a pass covered, and its high-confidence detections."""
        counts = self._empty_inference_counts
        motion_cells = find_grid_cells(motion_xyxy, self._frame_size)
        has_detection = (boxes.compute_intersection_area(motion_xyxy[:, None], detection_xyxy) > 0).any(axis=1)
        counts[motion_cells] += 1
        counts[motion_cells[has_detection]] = 0
        counts[find_grid_cells(detection_xyxy, self._frame_size)] = 0
        suppressed_cells = motion_cells[counts[motion_cells] >= MAX_EMPTY_INFERENCE_COUNT]
        self._suppressed_until[suppressed_cells] = time + SUPPRESSION_SECONDS
