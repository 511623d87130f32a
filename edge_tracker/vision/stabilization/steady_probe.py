"""Tests in microseconds that the camera has not moved, so that a steady camera skips registration on most passes."""

from __future__ import annotations

import numpy as np

from edge_tracker.vision.thumbnail import FINE_SIDE_PIXELS, Thumbnail

SEARCH_RADIUS_PIXELS = 3  # around a corner, for its steepest pixel
MIN_TOLERANCE_LEVELS = 2
MIN_UNCHANGED_FRACTION = 0.6  # of the pixels of each axis; the others may be occluded

_OFFSETS = np.arange(-SEARCH_RADIUS_PIXELS, SEARCH_RADIUS_PIXELS + 1)
_NEIGHBOR_INDEX_OFFSETS = (_OFFSETS[:, None] * FINE_SIDE_PIXELS + _OFFSETS).ravel()
_AXIS_STRIDES = np.array([1, FINE_SIDE_PIXELS])[:, None, None]


class SteadyProbe:
    """Stores, for x and for y, the pixel with the steepest gradient near each of the background's `frame_points`.

    A displacement changes each by its gradient times the distance. A change of lighting only causes a registration.
    """

    def __init__(self, thumbnail: Thumbnail, frame_points: np.ndarray, dead_band_pixels: float) -> None:
        frame_to_thumbnail = FINE_SIDE_PIXELS / np.array(thumbnail.frame_size)
        margin = SEARCH_RADIUS_PIXELS + 1
        x, y = (frame_points * frame_to_thumbnail).round().astype(int).clip(margin, FINE_SIDE_PIXELS - 1 - margin).T
        indices = (y * FINE_SIDE_PIXELS + x)[:, None] + _NEIGHBOR_INDEX_OFFSETS  # (point, neighbor)
        pixels = thumbnail.fine.ravel()
        differences = pixels[indices + _AXIS_STRIDES].astype(np.int16) - pixels[indices - _AXIS_STRIDES]
        gradients = abs(differences) / 2  # (axis, point, neighbor)
        self._indices = indices[np.arange(len(indices)), gradients.argmax(axis=2)]  # (axis, point)
        self._values = pixels[self._indices].astype(np.float32)
        tolerances = gradients.max(axis=2) * np.minimum(dead_band_pixels * frame_to_thumbnail, 0.5)[:, None]
        self._tolerances = np.maximum(tolerances, MIN_TOLERANCE_LEVELS).astype(np.float32)
        self._min_unchanged_count = MIN_UNCHANGED_FRACTION * len(indices)

    def is_unchanged(self, thumbnail: Thumbnail) -> bool:
        is_within_tolerance = abs(thumbnail.fine.take(self._indices) - self._values) <= self._tolerances
        unchanged_count = min(np.count_nonzero(is_within_tolerance[0]), np.count_nonzero(is_within_tolerance[1]))
        return bool(unchanged_count >= self._min_unchanged_count)
