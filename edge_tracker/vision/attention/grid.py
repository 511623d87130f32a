"""The coarse grid over the frame on which the scheduler keeps its statistics."""

from __future__ import annotations

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.vision.frame import Size

GRID_COLUMNS = 16
GRID_ROWS = 12
GRID_CELL_COUNT = GRID_COLUMNS * GRID_ROWS
MAX_NORMALIZED_COORDINATE = 0.999  # keeps a point on the right or bottom edge in the last cell


def find_grid_cells(xyxy: np.ndarray, frame_size: Size) -> np.ndarray:
    """Return the index of the cell that holds the center of each of the (n, 4) boxes."""
    centers = np.minimum(boxes.compute_centers(xyxy) / frame_size, MAX_NORMALIZED_COORDINATE)
    columns, rows = (centers * (GRID_COLUMNS, GRID_ROWS)).astype(int).T
    return rows * GRID_COLUMNS + columns
