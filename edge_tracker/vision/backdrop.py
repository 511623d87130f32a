"""Renders the static background of a live camera, which the setup page shows in place of a frame.

Four steps keep people and license plates out of the result:

1. Each frame is immediately downscaled to a grayscale thumbnail.
2. The box of every road user, moving or stationary, is excluded from the thumbnail.
3. The remaining pixels are reduced to their temporal median.
4. A spatial median filter removes all detail. Only long, straight strokes are restored, such as solid or dashed lane
   markings, curbs and poles. This removes a face or a plate that is stationary and that the detector missed.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from edge_tracker.vision.frame import Frame, Size

THUMBNAIL_LONG_SIDE_PIXELS = 640
MIN_SAMPLE_COUNT = 4
MAX_SAMPLE_COUNT = 16
INITIAL_SAMPLE_INTERVAL_SECONDS = 0.5
MAX_SAMPLE_INTERVAL_SECONDS = 30
# Added to xyxy in the thumbnail: 4 pixels on each side, and 1 more where truncation to int shrinks the box.
BOX_MARGINS_PIXELS = (-4, -4, 5, 5)
EXCLUDED_VALUE = 256  # sorts after every 8-bit level
INPAINT_RADIUS_PIXELS = 2

MIN_STROKE_PIXELS = 25  # also the width of the median filter, so it must be odd
MIN_DASHED_LINE_PIXELS = 61
DASH_CLOSING_PIXELS = 13  # bridges the gaps of a dashed line
STROKE_ORIENTATION_COUNT = 64
STROKE_GAIN = 1.5  # An opening lowers a stroke to its faintest pixel.
JPEG_QUALITY = 85


class BackdropRenderer:
    """Accumulates thumbnails of one camera view."""

    def __init__(self, frame_size: Size) -> None:
        self._scale = THUMBNAIL_LONG_SIDE_PIXELS / max(frame_size)
        width, height = (max(1, round(side * self._scale)) for side in frame_size)
        self._thumbnail_size = (width, height)
        self._samples: list[np.ndarray] = []  # each (height, width) uint16
        self._sample_interval_seconds = INITIAL_SAMPLE_INTERVAL_SECONDS
        self._next_sample_time = -math.inf

    def add_frame(self, frame: Frame, road_user_xyxy: np.ndarray) -> bool:
        """Sample `frame` if it has pixels and a sample is due, and return whether it was sampled.

        The privacy masks must already be applied. `road_user_xyxy` is (n, 4), in frame pixels.
        """
        if not frame.has_pixels or frame.time < self._next_sample_time:
            return False
        resized = cv2.resize(frame.image, self._thumbnail_size, interpolation=cv2.INTER_AREA)
        thumbnail = cv2.cvtColor(resized, cv2.COLOR_BGR2GRAY).astype(np.uint16)
        excluded_xyxy = np.maximum(road_user_xyxy * self._scale + BOX_MARGINS_PIXELS, 0).astype(int)
        for left, top, right, bottom in excluded_xyxy:
            thumbnail[top:bottom, left:right] = EXCLUDED_VALUE
        self._samples.append(thumbnail)
        if len(self._samples) == MAX_SAMPLE_COUNT:
            # Decimate, so that a bounded number of samples spans a growing period.
            self._samples = self._samples[1::2]
            self._sample_interval_seconds = min(2 * self._sample_interval_seconds, MAX_SAMPLE_INTERVAL_SECONDS)
        self._next_sample_time = frame.time + self._sample_interval_seconds
        return True

    def render_jpeg(self) -> bytes | None:
        """Return the backdrop, or None until MIN_SAMPLE_COUNT frames have been sampled."""
        if len(self._samples) < MIN_SAMPLE_COUNT:
            return None
        image = _remove_detail(_compute_background(self._samples))
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
        return jpeg.tobytes()


def _compute_background(samples: list[np.ndarray]) -> np.ndarray:
    """Return the (height, width) uint8 median of the pixels that are not excluded.

    A pixel that is excluded from most samples is inpainted, since the other samples may be missed detections.
    """
    sorted_samples = np.stack(samples, axis=-1)
    sorted_samples.sort()
    valid_counts = (sorted_samples < EXCLUDED_VALUE).sum(axis=-1, keepdims=True)
    median = np.take_along_axis(sorted_samples, np.maximum(valid_counts - 1, 0) // 2, axis=-1)[..., 0]
    is_occluded = valid_counts[..., 0] < len(samples) / 2
    median[is_occluded] = 0
    return cv2.inpaint(median.astype(np.uint8), is_occluded.astype(np.uint8), INPAINT_RADIUS_PIXELS, cv2.INPAINT_NS)


def _remove_detail(image: np.ndarray) -> np.ndarray:
    """Return the median-filtered `image`, plus those strokes of the residual that are long and straight."""
    smoothed = cv2.medianBlur(image, MIN_STROKE_PIXELS)
    bright_residual = cv2.subtract(image, smoothed)
    dark_residual = cv2.subtract(smoothed, image)
    bright_strokes = np.zeros_like(image)
    dark_strokes = np.zeros_like(image)
    for index in range(STROKE_ORIENTATION_COUNT):
        angle = math.pi * index / STROKE_ORIENTATION_COUNT
        joined_dashes = _filter_along_line(bright_residual, cv2.MORPH_CLOSE, DASH_CLOSING_PIXELS, angle)
        dashed_lines = _filter_along_line(joined_dashes, cv2.MORPH_OPEN, MIN_DASHED_LINE_PIXELS, angle)
        solid_lines = _filter_along_line(bright_residual, cv2.MORPH_OPEN, MIN_STROKE_PIXELS, angle)
        dark_lines = _filter_along_line(dark_residual, cv2.MORPH_OPEN, MIN_STROKE_PIXELS, angle)
        bright_strokes = np.maximum(bright_strokes, np.maximum(solid_lines, dashed_lines))
        dark_strokes = np.maximum(dark_strokes, dark_lines)
    strokes = bright_strokes.astype(np.float32) - dark_strokes
    return (smoothed + STROKE_GAIN * strokes).clip(0, 255).astype(np.uint8)


def _filter_along_line(image: np.ndarray, operation: int, length_pixels: int, angle: float) -> np.ndarray:
    """Apply a morphological `operation` whose structuring element is a line segment at `angle`, in radians."""
    radius = length_pixels // 2
    offsets = np.arange(-radius, radius + 1)
    rows = radius + np.rint(offsets * math.sin(angle)).astype(int)
    columns = radius + np.rint(offsets * math.cos(angle)).astype(int)
    kernel = np.zeros((length_pixels, length_pixels), np.uint8)
    kernel[rows, columns] = 1
    # The default border would count as part of a stroke, and so keep shorter ones along the image's edges.
    return cv2.morphologyEx(image, operation, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
