"""Resizes images for the detector."""

from __future__ import annotations

import cv2
import numpy as np

from edge_tracker.vision.frame import Size

# Beyond this factor, one bilinear pass would skip most source pixels.
MAX_SINGLE_PASS_DOWNSCALE = 3


def resize_image(image: np.ndarray, size: Size, output: np.ndarray | None = None) -> np.ndarray:
    """Return `image` resized to `size` by bilinear interpolation. It is written to `output`, which may be a view."""
    width, height = size
    if image.shape[1] > MAX_SINGLE_PASS_DOWNSCALE * width:
        image = cv2.resize(image, (2 * width, 2 * height))
    return cv2.resize(image, size, output)
