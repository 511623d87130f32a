"""Detects motion as the difference between a frame and the last inspected state of each part of the frame.

There is no background model to calibrate, so a busy street cannot stall it, and slow motion accumulates until it
exceeds the threshold.
"""

from __future__ import annotations

import cv2
import numpy as np

from edge_tracker.vision.frame import Size

MAX_THUMBNAIL_SIDE_PIXELS = 480
MIN_DOWNSCALE_FACTOR = 4
BLUR_KERNEL_SIZE = (2, 2)

# Noise, rain and lighting changes raise the difference everywhere, so the threshold rises with the noise level.
BASE_THRESHOLD_GRAY_LEVELS = 14
NOISE_THRESHOLD_FACTOR = 3
NOISE_SAMPLE_STRIDE_PIXELS = 8

MIN_REGION_AREA_THUMBNAIL_PIXELS = 3
MAX_REGION_COUNT = 200

_DILATION_KERNEL = np.ones((3, 3), np.uint8)
_UNDO_DILATION_XYWH = (1, 1, -2, -2)
_INCLUDE_LAST_PIXEL_XYXY = (0, 0, 1, 1)


class MotionDetector:
    """Works on grayscale thumbnails. All boxes that it takes and returns are (n, 4) xyxy in frame pixels."""

    def __init__(self, frame_size: Size) -> None:
        frame_width, frame_height = frame_size
        downscale_factor = max(max(frame_size) / MAX_THUMBNAIL_SIDE_PIXELS, MIN_DOWNSCALE_FACTOR)
        width = max(round(frame_width / downscale_factor), 1)
        height = max(round(frame_height / downscale_factor), 1)
        self._thumbnail_size = (width, height)
        self._thumbnail_to_frame = np.tile(np.divide(frame_size, self._thumbnail_size), 2)  # a factor for each of xyxy
        self._thumbnail: np.ndarray = np.empty((0, 0), np.uint8)
        self._reference: np.ndarray = np.empty((0, 0), np.uint8)
        self._motion_integral: np.ndarray = np.empty((0, 0), np.int32)  # integral image of the motion mask

    def detect_motion(self, image: np.ndarray, ignored_xyxy: np.ndarray) -> np.ndarray:
        """Return boxes around the motion in a BGR `image` outside `ignored_xyxy`, largest first."""
        gray_thumbnail = cv2.cvtColor(cv2.resize(image, self._thumbnail_size), cv2.COLOR_BGR2GRAY)
        self._thumbnail = cv2.blur(gray_thumbnail, BLUR_KERNEL_SIZE)
        if not self._reference.size:
            self._reference = self._thumbnail.copy()
        difference = cv2.absdiff(self._thumbnail, self._reference)
        threshold = BASE_THRESHOLD_GRAY_LEVELS + NOISE_THRESHOLD_FACTOR * _estimate_noise_level(difference)
        _, motion_mask = cv2.threshold(difference, threshold, 1, cv2.THRESH_BINARY)
        self._motion_integral = cv2.integral(motion_mask)
        for left, top, right, bottom in self._convert_to_thumbnail(ignored_xyxy):
            motion_mask[top:bottom, left:right] = 0
        return _find_regions(motion_mask) * self._thumbnail_to_frame

    def measure_motion_fractions(self, xyxy: np.ndarray) -> np.ndarray:
        """Return the fraction of each box that had motion in the last image, including ignored motion."""
        width, height = self._thumbnail_size
        thumbnail_xyxy = (xyxy / self._thumbnail_to_frame).round().clip(0, (width, height, width, height))
        left, top, right, bottom = thumbnail_xyxy.astype(int).T
        integral = self._motion_integral
        motion_areas = integral[bottom, right] - integral[top, right] - integral[bottom, left] + integral[top, left]
        return motion_areas / np.maximum((right - left) * (bottom - top), 1)

    def update_reference(self, xyxy: np.ndarray) -> None:
        """Make these boxes of the last image the reference for later motion."""
        for left, top, right, bottom in self._convert_to_thumbnail(xyxy):
            self._reference[top:bottom, left:right] = self._thumbnail[top:bottom, left:right]

    def _convert_to_thumbnail(self, xyxy: np.ndarray) -> list[list[int]]:
        return np.maximum(xyxy / self._thumbnail_to_frame + _INCLUDE_LAST_PIXEL_XYXY, 0).astype(int).tolist()


def _estimate_noise_level(difference: np.ndarray) -> int:
    """Return the lower tercile of a sample of the pixels."""
    sample = difference[::NOISE_SAMPLE_STRIDE_PIXELS, ::NOISE_SAMPLE_STRIDE_PIXELS].ravel()
    tercile_index = len(sample) // 3
    return int(np.partition(sample, tercile_index)[tercile_index])


def _find_regions(motion_mask: np.ndarray) -> np.ndarray:
    """Return the (n, 4) xyxy of the mask's connected components, largest first. Dilation joins close components."""
    if cv2.countNonZero(motion_mask) < MIN_REGION_AREA_THUMBNAIL_PIXELS:
        return np.empty((0, 4))
    dilated_mask = cv2.dilate(motion_mask, _DILATION_KERNEL)
    contours, _ = cv2.findContours(dilated_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    xywh = np.array([cv2.boundingRect(contour) for contour in contours]) + _UNDO_DILATION_XYWH
    areas = xywh[:, 2:].clip(0).prod(axis=1)
    region_count = min((areas >= MIN_REGION_AREA_THUMBNAIL_PIXELS).sum(), MAX_REGION_COUNT)
    xywh = xywh[np.argsort(-areas, kind="stable")[:region_count]]
    return np.concatenate([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], axis=1)
