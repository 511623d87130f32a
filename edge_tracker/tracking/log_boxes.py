"""The tracker's box format.

`log_boxes` is a (4, n) array with one column per box and the rows center x, center y, log width and log height, in
pixels. The *size* of a box is the square root of its area. Distances and speeds that are given in box sizes
apply to near and far objects alike.
"""

from __future__ import annotations

import numpy as np

from edge_tracker.geometry import boxes

CENTER = slice(0, 2)
LOG_SIZE = slice(2, 4)
CENTER_X = 0
CENTER_Y = 1
LOG_WIDTH = 2
LOG_HEIGHT = 3


def xyxy_to_log_boxes(xyxy: np.ndarray) -> np.ndarray:
    """Convert (n, 4) corners to (4, n) log boxes."""
    log_boxes = np.ascontiguousarray(boxes.xyxy_to_cxcywh(xyxy).T)
    sizes = log_boxes[LOG_SIZE]
    np.log(sizes, out=sizes)
    return log_boxes


def log_boxes_to_xyxy(log_boxes: np.ndarray) -> np.ndarray:
    """Convert (4, n) log boxes to (n, 4) corners."""
    centers = log_boxes[CENTER]
    half_sides = np.exp(log_boxes[LOG_SIZE]) / 2
    return np.concatenate([centers - half_sides, centers + half_sides]).T


def compute_areas(log_boxes: np.ndarray) -> np.ndarray:
    """Return the (n,) areas in pixels, which are also the squared box sizes."""
    return np.exp(log_boxes[LOG_WIDTH] + log_boxes[LOG_HEIGHT])


def compute_squared_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the squared length of each column of the (k, n) `vectors`."""
    return (vectors**2).sum(axis=0)
