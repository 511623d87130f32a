"""The grayscale thumbnails of a frame, computed once per pass for all monitoring and registration.

They are square whatever the frame's aspect ratio, are taken before the privacy masks are drawn, and are never stored.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from edge_tracker.geometry.polygons import PolygonVertices
from edge_tracker.vision.frame import Size, get_image_size
from edge_tracker.vision.masking import fill_masks

FINE_SIDE_PIXELS = 256
COARSE_SIDE_PIXELS = FINE_SIDE_PIXELS // 2

OVERLAY_HEIGHT_FRACTION = 1 / 9  # cameras overlay their name and the time on the top and bottom rows
MIN_UNMASKED_FRACTION = 0.1  # of the rows in between; with less, the overlay rows are used too
MASK_MARGIN_FRACTION = 1 / 32  # of the side


@dataclass(frozen=True)
class Thumbnail:
    fine: np.ndarray  # uint8, FINE_SIDE_PIXELS square; subsampled without filtering, so it keeps the sensor noise
    coarse: np.ndarray  # uint8, COARSE_SIDE_PIXELS square; low-pass filtered
    frame_size: Size

    @classmethod
    def from_image(cls, image: np.ndarray) -> Thumbnail:
        """Create the thumbnails of a BGR `image`."""
        samples = cv2.resize(image, (FINE_SIDE_PIXELS, FINE_SIDE_PIXELS), interpolation=cv2.INTER_NEAREST)
        fine = cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY)
        return cls(fine, cv2.pyrDown(fine), get_image_size(image))


def build_valid_mask(
    masks: Iterable[PolygonVertices], side_pixels: int, reference_to_thumbnail: np.ndarray | None = None
) -> np.ndarray:
    """Return a square uint8 array that is 0 on and near the privacy `masks` and on the overlay rows, and else 1."""
    masked_pixels = np.zeros((side_pixels, side_pixels), np.uint8)
    fill_masks(masked_pixels, masks, reference_to_thumbnail)
    kernel_side = 2 * round(MASK_MARGIN_FRACTION * side_pixels) + 1
    valid_mask = (cv2.dilate(masked_pixels, np.ones((kernel_side, kernel_side), np.uint8)) == 0).astype(np.uint8)
    overlay_row_count = math.floor(OVERLAY_HEIGHT_FRACTION * side_pixels)
    if valid_mask[overlay_row_count:-overlay_row_count].mean() > MIN_UNMASKED_FRACTION:
        valid_mask[:overlay_row_count] = 0
        valid_mask[-overlay_row_count:] = 0
    return valid_mask


def scale_boxes_to_thumbnail(xyxy: np.ndarray, frame_size: Size, side_pixels: int) -> list[list[int]]:
    """Return the (left, top, right, bottom) slice bounds that cover the (n, 4) boxes, which are in frame pixels."""
    scaled_xyxy = xyxy * side_pixels / (*frame_size, *frame_size) + (0, 0, 1, 1)
    return np.maximum(scaled_xyxy, 0).astype(int).tolist()
