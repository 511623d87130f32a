"""The local contrast of a thumbnail, and its corners. Unlike brightness, they change little with the lighting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from edge_tracker.geometry.polygons import PolygonVertices
from edge_tracker.vision.masking import fill_masks
from edge_tracker.vision.stabilization.transforms import rescale_transform
from edge_tracker.vision.thumbnail import FINE_SIDE_PIXELS, Thumbnail, build_valid_mask, scale_boxes_to_thumbnail

FINE_SIZE = (FINE_SIDE_PIXELS, FINE_SIDE_PIXELS)
DENOISE_KERNEL_SIZE = (3, 3)
LOCAL_KERNEL_SIZE = (15, 15)
CONTRAST_FLOOR_LEVELS = 3  # keeps the noise of a flat area from being amplified
CONTRAST_GAIN = 40  # output gray levels per local mean deviation
NEUTRAL_LEVEL = 128

MAX_CORNER_COUNT = 240
MIN_CORNER_QUALITY = 0.03  # relative to the strongest corner
MIN_CORNER_DISTANCE_PIXELS = 7
CORNER_BLOCK_PIXELS = 5
MIN_CORNER_DEVIATION_LEVELS = 2
BORDER_PIXELS = 8


class ContrastImage:
    """`pixels` is the fine thumbnail minus its local mean, divided by its local deviation, as uint8."""

    def __init__(self, thumbnail: Thumbnail) -> None:
        self._thumbnail = thumbnail
        self.frame_size = thumbnail.frame_size
        self.thumbnail_to_frame = np.divide(thumbnail.frame_size, FINE_SIDE_PIXELS)  # x and y factors
        denoised = cv2.GaussianBlur(thumbnail.fine, DENOISE_KERNEL_SIZE, 0)
        local_mean = cv2.blur(denoised, LOCAL_KERNEL_SIZE)
        self._deviation = cv2.blur(cv2.absdiff(denoised, local_mean), LOCAL_KERNEL_SIZE)
        difference = cv2.subtract(denoised, local_mean, dtype=cv2.CV_16S)
        divisor = self._deviation.astype(np.int16) + CONTRAST_FLOOR_LEVELS
        contrast = cv2.divide(difference, divisor, scale=CONTRAST_GAIN)
        self.pixels = cv2.convertScaleAbs(contrast, beta=NEUTRAL_LEVEL)

    def apply_masks(self, masks: Sequence[PolygonVertices], transform: np.ndarray) -> ContrastImage:
        """Return the image of the masked thumbnail, so that nothing under `masks` affects what is stored."""
        if not masks:
            return self
        fine = self._thumbnail.fine.copy()
        fill_masks(fine, masks, rescale_transform(transform, self.frame_size, FINE_SIZE))
        return ContrastImage(replace(self._thumbnail, fine=fine))

    def find_corners(
        self, masks: Sequence[PolygonVertices], transform: np.ndarray, object_xyxy: np.ndarray
    ) -> np.ndarray:
        """Return the (n, 2) corners outside `masks` and `object_xyxy`, in thumbnail pixels, strongest first."""
        valid_mask = build_valid_mask(masks, FINE_SIDE_PIXELS, rescale_transform(transform, self.frame_size, FINE_SIZE))
        valid_mask[self._deviation < MIN_CORNER_DEVIATION_LEVELS] = 0
        valid_mask[:, :BORDER_PIXELS] = 0
        valid_mask[:, -BORDER_PIXELS:] = 0
        valid_mask[:BORDER_PIXELS] = 0
        valid_mask[-BORDER_PIXELS:] = 0
        for left, top, right, bottom in scale_boxes_to_thumbnail(object_xyxy, self.frame_size, FINE_SIDE_PIXELS):
            valid_mask[top:bottom, left:right] = 0
        corners = cv2.goodFeaturesToTrack(
            self.pixels,
            MAX_CORNER_COUNT,
            MIN_CORNER_QUALITY,
            MIN_CORNER_DISTANCE_PIXELS,
            mask=valid_mask,
            blockSize=CORNER_BLOCK_PIXELS,
        )
        return np.empty((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)
