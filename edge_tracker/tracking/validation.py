"""Validates the observations that callers pass to the tracker."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from edge_tracker.datatypes.classes import CLASS_NAMES, UNKNOWN_CLASS
from edge_tracker.datatypes.detections import MAX_DETECTIONS, Detections

MAX_CLASS_ID = len(CLASS_NAMES) - 1


def validate_detections(detections: Detections) -> None:
    """Raise ValueError for mismatched shapes, too many detections, or the first invalid box, score or class."""
    xyxy = detections.xyxy
    scores = detections.scores
    classes = detections.classes
    detection_count = len(scores)
    if xyxy.shape != (detection_count, 4) or len(classes) != detection_count:
        raise ValueError(
            "xyxy, scores and classes must have the shapes (n, 4), (n,) and (n,), "
            f"got {xyxy.shape}, {scores.shape} and {classes.shape}"
        )
    if detection_count > MAX_DETECTIONS:
        raise ValueError(f"an observation may have at most {MAX_DETECTIONS} detections, got {detection_count}")
    if not detection_count:
        return

    # This runs at every step, so the invalid row is located only after a check fails. A NaN fails every comparison.
    sides = xyxy[:, 2:] - xyxy[:, :2]
    if not (sides.min() > 0 and sides.max() < math.inf):
        index = ((sides > 0) & (sides < math.inf)).all(axis=1).argmin()
        raise ValueError(f"xyxy[{index}] must be finite with x2 > x1 and y2 > y1, got {xyxy[index].tolist()}")
    if not (scores.min() >= 0 and scores.max() <= 1):
        index = ((scores >= 0) & (scores <= 1)).argmin()
        raise ValueError(f"scores[{index}] must be in [0, 1], got {scores[index]}")
    if classes.min() < UNKNOWN_CLASS or classes.max() > MAX_CLASS_ID:
        index = ((classes >= UNKNOWN_CLASS) & (classes <= MAX_CLASS_ID)).argmin()
        raise ValueError(f"classes[{index}] must be in [{UNKNOWN_CLASS}, {MAX_CLASS_ID}], got {classes[index]}")


def convert_inspected_regions(inspected: ArrayLike | None) -> np.ndarray | None:
    """Return `Observation.inspected`, which may be a list, as a (k, 4) array. Raise ValueError for another shape."""
    if inspected is None:
        return None
    xyxy = np.asarray(inspected, float)
    if not xyxy.size:
        return np.empty((0, 4))
    if xyxy.shape[1:] != (4,):
        raise ValueError(f"inspected must have the shape (k, 4), with one xyxy box per row, got {xyxy.shape}")
    return xyxy
