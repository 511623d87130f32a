"""Calibrates detector scores: 0.6 is a certain detection for one detector, and a false positive for another."""

from __future__ import annotations

import numpy as np

HISTOGRAM_BIN_COUNT = 50
MAX_HISTOGRAM_DETECTIONS = 200_000  # beyond this, older scores decay
WARM_UP_OBSERVATIONS = 8  # before this many, the calibration is updated at every observation
UPDATE_INTERVAL_OBSERVATIONS = 16

INITIAL_THRESHOLD = 0.5
MIN_THRESHOLD = 0.3
MAX_THRESHOLD = 0.65
# If a detector reports no false positives, Otsu's method splits its true positives. This limit keeps them.
MAX_THRESHOLD_TO_TOP_SCORE_RATIO = 0.82
OTSU_PLATEAU_FRACTION = 0.999  # the split is the mean of the bins that reach this fraction of the maximum

# The top score is the lowest one that calibrates to 1.
INITIAL_TOP_SCORE = 0.9
TOP_SCORE_QUANTILE = 0.9
MIN_TOP_SCORE_MARGIN = 0.1  # above the threshold

HIGH_CONFIDENCE_CALIBRATED_SCORE = 0.4

_BIN_CENTERS = (np.arange(HISTOGRAM_BIN_COUNT) + 0.5) / HISTOGRAM_BIN_COUNT
_EPSILON = 1e-9


class ScoreCalibrator:
    """Learns the `threshold` at which true and false positives are equally likely, unless `fixed_threshold` is set."""

    def __init__(self, fixed_threshold: float | None = None) -> None:
        self.histogram = np.zeros(HISTOGRAM_BIN_COUNT)
        self.threshold = fixed_threshold or INITIAL_THRESHOLD
        self._is_threshold_fixed = fixed_threshold is not None
        self._top_score = INITIAL_TOP_SCORE
        self._pending_scores: list[np.ndarray] = []
        self._observation_count = 0

    @property
    def high_confidence_score(self) -> float:
        """The detector score above which an object counts as real even if it never moves."""
        return self.threshold + HIGH_CONFIDENCE_CALIBRATED_SCORE * (self._top_score - self.threshold)

    def record_scores(self, scores: np.ndarray) -> None:
        """Learn from the detector scores of one observation."""
        if not len(scores):
            return
        self._pending_scores.append(scores)
        self._observation_count += 1
        is_warming_up = self._observation_count < WARM_UP_OBSERVATIONS
        if is_warming_up or len(self._pending_scores) >= UPDATE_INTERVAL_OBSERVATIONS:
            self._update_calibration()

    def calibrate_scores(self, scores: np.ndarray) -> np.ndarray:
        """Map `scores` to 0 at the threshold, 1 for a certain detection, and below 0 for a likely false positive."""
        return np.minimum((scores - self.threshold) / (self._top_score - self.threshold), 1.0)

    def _update_calibration(self) -> None:
        scores = np.concatenate(self._pending_scores)
        self._pending_scores.clear()
        bin_indices = np.minimum(scores * HISTOGRAM_BIN_COUNT, HISTOGRAM_BIN_COUNT - 1).astype(int)
        self.histogram += np.bincount(bin_indices, minlength=HISTOGRAM_BIN_COUNT)
        self.histogram *= min(1.0, MAX_HISTOGRAM_DETECTIONS / self.histogram.sum())

        cumulative_fractions = np.cumsum(self.histogram) / self.histogram.sum()
        top_score = float(_BIN_CENTERS[cumulative_fractions.searchsorted(TOP_SCORE_QUANTILE)])
        if not self._is_threshold_fixed:
            otsu_threshold = _compute_otsu_threshold(self.histogram, cumulative_fractions)
            upper_limit = min(MAX_THRESHOLD_TO_TOP_SCORE_RATIO * top_score, MAX_THRESHOLD)
            self.threshold = max(min(otsu_threshold, upper_limit), MIN_THRESHOLD)
        self._top_score = max(top_score, self.threshold + MIN_TOP_SCORE_MARGIN)


def _compute_otsu_threshold(histogram: np.ndarray, cumulative_fractions: np.ndarray) -> float:
    """Return the score that maximizes the between-class variance (Otsu's method)."""
    cumulative_means = np.cumsum(histogram * _BIN_CENTERS) / histogram.sum()
    squared_separations = (cumulative_means[-1] * cumulative_fractions - cumulative_means) ** 2
    variances = squared_separations / (cumulative_fractions * (1 - cumulative_fractions) + _EPSILON)
    is_maximal = variances >= OTSU_PLATEAU_FRACTION * variances.max()
    half_bin_width = 0.5 / HISTOGRAM_BIN_COUNT
    return float(_BIN_CENTERS[is_maximal].mean()) + half_bin_width
