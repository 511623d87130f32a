"""Resamples a frame into the reference view.

The part of the view that the frame does not cover repeats the frame's border. A constant color would add a moving edge,
and the motion detector would spend the pixel budget on it.
"""

from __future__ import annotations

import cv2
import numpy as np

from edge_tracker.vision.frame import Size, get_image_size
from edge_tracker.vision.stabilization.transforms import IDENTITY, compute_max_difference, transform_points

WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def warp_to_reference(image: np.ndarray, reference_to_frame: np.ndarray | None) -> None:
    """Replace the pixels of `image` with the reference view. None stands for the identity."""
    if reference_to_frame is not None:
        np.copyto(image, warp_image(image, reference_to_frame))


def warp_image(image: np.ndarray, reference_to_frame: np.ndarray) -> np.ndarray:
    """Return `image` in the reference view, at the same size."""
    size = get_image_size(image)
    width, height = size
    if reference_to_frame[2, :2].any():
        return cv2.warpPerspective(image, reference_to_frame, size, flags=WARP_FLAGS, borderMode=cv2.BORDER_REPLICATE)
    x, y = reference_to_frame[:2, 2].round().astype(int).tolist()
    if abs(x) >= width or abs(y) >= height or not np.array_equal(reference_to_frame, _build_translation(x, y)):
        return cv2.warpAffine(image, reference_to_frame[:2], size, flags=WARP_FLAGS, borderMode=cv2.BORDER_REPLICATE)
    # A translation by whole pixels needs only a copy.
    overlap = image[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]
    return cv2.copyMakeBorder(overlap, max(-y, 0), max(y, 0), max(-x, 0), max(x, 0), cv2.BORDER_REPLICATE)


def simplify_transform(transform: np.ndarray, frame_size: Size, tolerance_pixels: float) -> np.ndarray | None:
    """Return a translation by whole pixels if one is within `tolerance_pixels`, since it needs no interpolation.

    Return None if that translation is zero, and `transform` if there is none.
    """
    center = np.divide([frame_size], 2)
    x, y = (transform_points(center, transform) - center)[0].round()
    translation = _build_translation(x, y)
    if compute_max_difference(transform, translation, frame_size) > tolerance_pixels:
        return transform
    return translation if x or y else None


def _build_translation(x: float, y: float) -> np.ndarray:
    translation = IDENTITY.copy()
    translation[:2, 2] = x, y
    return translation
