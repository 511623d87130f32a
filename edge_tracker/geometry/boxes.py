"""Operations on (..., 4) arrays of bounding boxes.

`xyxy` is (left, top, right, bottom), and `cxcywh` is (center x, center y, width, height).
"""

from __future__ import annotations

import numpy as np

# Each conversion is linear, so it takes a single NumPy call.
_XYXY_TO_CXCYWH = np.array(
    [
        [0.5, 0, -1, 0],
        [0, 0.5, 0, -1],
        [0.5, 0, 1, 0],
        [0, 0.5, 0, 1],
    ]
)
_CXCYWH_TO_XYXY = np.linalg.inv(_XYXY_TO_CXCYWH)

_AREA_EPSILON = 1e-9  # prevents division by zero for empty boxes


def xyxy_to_cxcywh(xyxy: np.ndarray) -> np.ndarray:
    return xyxy @ _XYXY_TO_CXCYWH


def cxcywh_to_xyxy(cxcywh: np.ndarray) -> np.ndarray:
    return cxcywh @ _CXCYWH_TO_XYXY


def xyxy_to_xywh(xyxy: np.ndarray) -> np.ndarray:
    """Convert (n, 4) boxes to (left, top, width, height), the format of OpenCV."""
    return np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], axis=1)


def compute_centers(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def compute_area(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def expand_boxes(xyxy: np.ndarray, margins: np.ndarray | float) -> np.ndarray:
    """Move each side of the (n, 4) boxes outward by `margins`, which must broadcast to (n, 2) x and y margins."""
    return np.concatenate([xyxy[:, :2] - margins, xyxy[:, 2:] + margins], axis=1)


def compute_intersection_area(xyxy_a: np.ndarray, xyxy_b: np.ndarray) -> np.ndarray:
    """Return the overlapping area, elementwise. Pass `xyxy_a[:, None]` to get the (n, m) matrix of all pairs."""
    width = np.minimum(xyxy_a[..., 2], xyxy_b[..., 2]) - np.maximum(xyxy_a[..., 0], xyxy_b[..., 0])
    height = np.minimum(xyxy_a[..., 3], xyxy_b[..., 3]) - np.maximum(xyxy_a[..., 1], xyxy_b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_iou(xyxy_a: np.ndarray, xyxy_b: np.ndarray) -> np.ndarray:
    """Return the intersection over union. The arguments broadcast as in `compute_intersection_area`."""
    intersection_area = compute_intersection_area(xyxy_a, xyxy_b)
    union_area = compute_area(xyxy_a) + compute_area(xyxy_b) - intersection_area
    return intersection_area / (union_area + _AREA_EPSILON)
