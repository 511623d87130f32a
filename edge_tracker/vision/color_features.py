"""Appearance features that cannot identify a person: two coarsely quantized mean colors for each box."""

from __future__ import annotations

import numpy as np

from edge_tracker.datatypes.detections import COLOR_FEATURE_COUNT

# Two horizontal bands of sample points, in fractions of the box. Both lie below the head, and only means are kept.
BAND_X_RANGE = (0.32, 0.68)
UPPER_BAND_Y_RANGE = (0.25, 0.48)
LOWER_BAND_Y_RANGE = (0.55, 0.8)
SAMPLES_PER_BAND_SIDE = 5

# Rows are blue, green and red. Columns are lightness in 8 levels, then red-green and blue-yellow in steps of 16 values.
_BGR_TO_LEVELS = np.array(
    [
        [1 / 96, 0, 1 / 16],
        [1 / 96, -1 / 16, -1 / 32],
        [1 / 96, 1 / 16, -1 / 32],
    ]
)

_ROW_Y_FRACTIONS = np.concatenate(
    [np.linspace(*UPPER_BAND_Y_RANGE, SAMPLES_PER_BAND_SIDE), np.linspace(*LOWER_BAND_Y_RANGE, SAMPLES_PER_BAND_SIDE)]
)
_SAMPLE_X_FRACTIONS = np.tile(np.linspace(*BAND_X_RANGE, SAMPLES_PER_BAND_SIDE), len(_ROW_Y_FRACTIONS))
_SAMPLE_Y_FRACTIONS = _ROW_Y_FRACTIONS.repeat(SAMPLES_PER_BAND_SIDE)


def extract_color_features(image: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    """Return the (n, COLOR_FEATURE_COUNT) features of the (n, 4) boxes in a BGR `image`."""
    height, width, channel_count = image.shape
    left, top, right, bottom = xyxy.T[:, :, None]
    x = (left + _SAMPLE_X_FRACTIONS * (right - left)).astype(int).clip(0, width - 1)
    y = (top + _SAMPLE_Y_FRACTIONS * (bottom - top)).astype(int).clip(0, height - 1)
    band_means = image[y, x].reshape(-1, SAMPLES_PER_BAND_SIDE**2, channel_count).mean(axis=1)
    return (band_means @ _BGR_TO_LEVELS).round().reshape(-1, COLOR_FEATURE_COUNT)
