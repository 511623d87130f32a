"""Draws a camera's privacy masks."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np

from edge_tracker.geometry.polygons import PolygonVertices
from edge_tracker.vision.detection.model_adapter import PADDING_COLOR
from edge_tracker.vision.frame import get_image_size

MASK_COLOR_BGR = PADDING_COLOR


def fill_masks(
    image: np.ndarray, masks: Iterable[PolygonVertices], reference_to_image: np.ndarray | None = None
) -> None:
    """Fill `masks`, whose vertices are fractions of the reference view, with gray, in place.

    `reference_to_image` is a (3, 3) homography in the pixels of `image`, or None if `image` is in the reference view.
    """
    # One call per polygon: given several, fillPoly leaves their overlap unfilled.
    for mask in masks:
        vertices = np.array(mask, float) * get_image_size(image)
        if reference_to_image is not None:
            vertices = cv2.perspectiveTransform(vertices[None], reference_to_image)[0]
        cv2.fillPoly(image, [vertices.round().astype(np.int32)], MASK_COLOR_BGR)
