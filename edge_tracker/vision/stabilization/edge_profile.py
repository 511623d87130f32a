"""Recognizes the reference view where no corner matches: under new lighting, or in a view that has only straight edges.

A profile holds the edge strength per column in four horizontal bands of the view, and per row in four vertical bands.
It is averaged over minutes, which removes the traffic. It can confirm a transform, but is too coarse to estimate one.

A profile array has the shape PROFILE_SHAPE: (axis, band, position), where axis 0 is per column and axis 1 is per row.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

import cv2
import numpy as np

from edge_tracker.geometry.polygons import PolygonVertices
from edge_tracker.vision.stabilization.transforms import IDENTITY, rescale_transform, transform_boxes
from edge_tracker.vision.stabilization.warping import warp_image
from edge_tracker.vision.thumbnail import COARSE_SIDE_PIXELS, Thumbnail, build_valid_mask, scale_boxes_to_thumbnail

BAND_COUNT = 4
PROFILE_SHAPE = (2, BAND_COUNT, COARSE_SIDE_PIXELS)
HIGH_PASS_KERNEL_SIZE = (11, 1)
SMOOTHING_KERNEL_SIZE = (2, 1)

WARMUP_SAMPLE_COUNT = 3
WARMUP_SAMPLE_INTERVAL_SECONDS = 1.0
SAMPLE_INTERVAL_SECONDS = 10.0
REFERENCE_WINDOW_SAMPLES = 30  # the reference is a plain mean up to this count, and then an exponential one
RECENT_WINDOW_SAMPLES = 3

# Each sample has unit norm, so the norm of an average falls as the samples disagree.
MIN_NORM_PRODUCT = 0.4
MIN_PERSISTENCE = 0.3  # the correlation of the last two samples; noise has none
MIN_CORRELATION = 0.35
MAX_OFFSET_PIXELS = 1  # in the coarse thumbnail
MAX_OFFSET_PEAK_MARGIN = 0.05  # by which the correlation at a larger offset may exceed that within MAX_OFFSET_PIXELS

# Keys of the exported state. They are part of the stored view file's format.
REFERENCE_KEY = "home"
SAMPLE_COUNT_KEY = "age"
STATE_KEYS = (REFERENCE_KEY, SAMPLE_COUNT_KEY)


class ViewMatch(Enum):
    """Whether a frame shows the reference view."""

    MATCHED = auto()
    MISMATCHED = auto()
    UNKNOWN = auto()  # darkness, fog, bare asphalt or a crowd: there is nothing to compare


class EdgeProfile:
    """The profile of one camera's reference view. `state` is the result of `export_state`, or empty."""

    def __init__(self, masks: Sequence[PolygonVertices], state: Mapping[str, Any]) -> None:
        self._valid_mask = build_valid_mask(masks, COARSE_SIDE_PIXELS).astype(np.float32)
        self._reference = np.array(state.get(REFERENCE_KEY, np.zeros(PROFILE_SHAPE)))
        self._sample_count = int(state.get(SAMPLE_COUNT_KEY, 0))
        self._recent_samples: deque[np.ndarray] = deque(maxlen=RECENT_WINDOW_SAMPLES)
        self._next_sample_time = -math.inf

    @property
    def is_warming_up(self) -> bool:
        return self._sample_count < WARMUP_SAMPLE_COUNT

    @property
    def has_full_window(self) -> bool:
        """Whether the last result of `compare_view` was based on RECENT_WINDOW_SAMPLES frames."""
        return len(self._recent_samples) == RECENT_WINDOW_SAMPLES

    def clear_window(self) -> None:
        self._recent_samples.clear()

    def learn_view(self, thumbnail: Thumbnail, transform: np.ndarray, time: float) -> None:
        """Add a frame that is registered by `transform` to the reference, if a sample is due."""
        if time < self._next_sample_time:
            return
        self._sample_count += 1
        window_samples = min(self._sample_count, REFERENCE_WINDOW_SAMPLES)
        self._reference += (_compute_profile(thumbnail, transform, self._valid_mask) - self._reference) / window_samples
        interval_seconds = WARMUP_SAMPLE_INTERVAL_SECONDS if self.is_warming_up else SAMPLE_INTERVAL_SECONDS
        self._next_sample_time = time + interval_seconds

    def compare_view(self, thumbnail: Thumbnail, transform: np.ndarray, object_xyxy: np.ndarray) -> ViewMatch:
        """Add a frame to the recent window, and test whether `transform` registers the window to the reference.

        `object_xyxy`, in frame pixels, are left out: on bare asphalt, one parked car would dominate the profile.
        """
        valid_mask = self._valid_mask.copy()
        reference_xyxy = transform_boxes(object_xyxy, np.linalg.inv(transform))
        for left, top, right, bottom in scale_boxes_to_thumbnail(
            reference_xyxy, thumbnail.frame_size, COARSE_SIDE_PIXELS
        ):
            valid_mask[top:bottom, left:right] = 0
        sample = _compute_profile(thumbnail, transform, valid_mask)
        persistence = np.vdot(sample, self._recent_samples[-1]) if self._recent_samples else 1.0
        self._recent_samples.append(sample)
        recent = np.mean(self._recent_samples, axis=0)
        norm_product = np.linalg.norm(self._reference) * np.linalg.norm(recent)
        if norm_product < MIN_NORM_PRODUCT or persistence < MIN_PERSISTENCE:
            return ViewMatch.UNKNOWN
        is_correlated = np.vdot(self._reference, recent) >= MIN_CORRELATION * norm_product
        # Test each axis separately: a pan leaves the per-row profile, and so half of the correlation, unchanged.
        is_aligned = is_correlated and not any(map(_is_translated, self._reference, recent))
        return ViewMatch.MATCHED if is_aligned else ViewMatch.MISMATCHED

    def export_state(self) -> dict[str, Any]:
        return {REFERENCE_KEY: self._reference.copy(), SAMPLE_COUNT_KEY: self._sample_count}


def _compute_profile(thumbnail: Thumbnail, transform: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return the profile of `thumbnail` in the reference view, normalized to unit length."""
    image = thumbnail.coarse
    if transform is not IDENTITY:
        coarse_size = (COARSE_SIDE_PIXELS, COARSE_SIDE_PIXELS)
        image = warp_image(image, rescale_transform(transform, thumbnail.frame_size, coarse_size))
    image = image.astype(np.float32)
    profile = np.array([_compute_column_profile(image, valid_mask), _compute_column_profile(image.T, valid_mask.T)])
    return profile / (np.linalg.norm(profile) + 1e-9)


def _compute_column_profile(image: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return the (band, column) mean of the high-pass filtered horizontal edge strength."""
    edge_strength = np.sqrt(abs(np.gradient(image, axis=1))) * valid_mask
    valid_fraction = cv2.blur(valid_mask, HIGH_PASS_KERNEL_SIZE)
    local_mean = cv2.blur(edge_strength, HIGH_PASS_KERNEL_SIZE) / (valid_fraction + 1e-6)
    edge_strength -= local_mean * valid_mask
    band_means = edge_strength.reshape(BAND_COUNT, -1, COARSE_SIDE_PIXELS).mean(axis=1)
    return cv2.blur(band_means, SMOOTHING_KERNEL_SIZE)


def _is_translated(reference: np.ndarray, recent: np.ndarray) -> bool:
    """Return whether the (band, position) profiles of one axis match better at an offset than without one."""
    band_pairs = zip(reference, recent, strict=True)
    cross_correlation = sum(np.correlate(first, second, mode="same") for first, second in band_pairs)
    cross_correlation = cross_correlation / (np.linalg.norm(reference) * np.linalg.norm(recent) + 1e-12)
    zero_index = COARSE_SIDE_PIXELS // 2
    aligned_peak = cross_correlation[zero_index - MAX_OFFSET_PIXELS : zero_index + MAX_OFFSET_PIXELS + 1].max()
    return bool(cross_correlation.max() > max(aligned_peak + MAX_OFFSET_PEAK_MARGIN, MIN_CORRELATION))
