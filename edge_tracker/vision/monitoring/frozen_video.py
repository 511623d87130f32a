"""Distinguishes a frozen stream from a live one of an empty street.

A frozen image is not repeated exactly: a clock may be drawn on it, and an encoder quantizes it differently in I, P and
B frames. A live image can be: an encoder may skip all sensor noise until its next key frame. The stream is therefore
live only on this evidence:

- Motion: a strong change under a moving track, however small, or in more of the image than a clock covers.
- Continuous noise: consecutive frames that each differ, in most of the image, from every recent frame. Quantization
  alone converges, and then cycles through a few images.
- Key frame noise: many pixels take new values, repeatedly. An encoder's rate control alone causes that less each time.

Without evidence, the stream is frozen after a timeout, starting from the last evidence.
"""

from __future__ import annotations

import math
from enum import Enum, auto

import cv2
import numpy as np

from edge_tracker.vision.frame import Size
from edge_tracker.vision.thumbnail import (
    COARSE_SIDE_PIXELS,
    OVERLAY_HEIGHT_FRACTION,
    Thumbnail,
    build_valid_mask,
    scale_boxes_to_thumbnail,
)

FROZEN_TIMEOUT_SECONDS = 11.0  # longer than the usual key frame intervals, which are up to 10 s
# If a track was moving when the image stopped, the street was not empty, so the timeout is shorter.
FROZEN_DURING_MOTION_TIMEOUT_SECONDS = 2.5
ENCODER_CONVERGENCE_SECONDS = 60.0  # after such a stop, only strong continuous noise is evidence for this long

MIN_MOTION_LEVELS = 20  # above quantization noise, in the coarse thumbnail
MIN_FINE_MOTION_LEVELS = 25
MIN_FAST_MOTION_STREAK = 2  # a track that jitters on a static object is fast for a single frame
MIN_FAST_TRACK_STREAK = 4
MOTION_GRID_SIDE_CELLS = 16
MAX_CLOCK_CELL_COUNT = 14
OVERLAY_CELL_ROW_COUNT = math.ceil(OVERLAY_HEIGHT_FRACTION * MOTION_GRID_SIDE_CELLS)
INNER_CELL_ROWS = slice(OVERLAY_CELL_ROW_COUNT, -OVERLAY_CELL_ROW_COUNT)
CELL_SIDE_PIXELS = COARSE_SIDE_PIXELS // MOTION_GRID_SIDE_CELLS
IS_OVERLAY_PIXEL = build_valid_mask((), COARSE_SIDE_PIXELS) == 0

NOISE_SAMPLE_STRIDE_PIXELS = 4  # in the fine thumbnail
NOISE_BAND_COUNT = 8
IGNORED_BAND_COUNT = 3  # those that changed most, since they may hold overlays
HISTORY_LENGTH = 16  # distinct frames
MIN_NOISE_FRACTION = 0.01  # of a band's samples
MIN_NOISE_FRACTION_WHILE_CONVERGING = 0.1
MIN_KEY_FRAME_NOISE_FRACTION = 0.3
MIN_SUSTAINED_NOISE_RATIO = 0.75  # of the previous key frame's noise
MIN_NOISY_FRAME_STREAK = 6
MIN_KEY_FRAME_STREAK = 2


class Liveness(Enum):
    LIVE = auto()  # from the last evidence up to this frame
    UNDECIDED = auto()
    FROZEN = auto()  # from the last evidence up to this frame


class FrozenVideoDetector:
    """Assesses the frames of one camera. Times are in seconds on the clock of the frames."""

    def __init__(self) -> None:
        self._is_frozen = False
        self._last_live_thumbnail: Thumbnail | None = None
        self._fast_motion_streak = 0  # consecutive frames with both motion and a fast track
        self._fast_track_streak = 0  # consecutive frames with a fast track
        self._history: list[np.ndarray] = []  # each is (band, sample)
        # The cells that have changed since the last evidence.
        self._changed_cells = np.zeros((MOTION_GRID_SIDE_CELLS, MOTION_GRID_SIDE_CELLS), bool)
        self._is_clock_pixel = IS_OVERLAY_PIXEL  # in the coarse thumbnail
        self._deadline = math.inf
        self._motion_stop_time = -math.inf
        self._noisy_frame_streak = 0
        self._key_frame_streak = 0
        self._key_frame_noise_fraction = 0.0
        self._noisy_frame_surplus = 0  # noisy minus repeated frames, since the last evidence

    @property
    def is_probably_live(self) -> bool:
        """Whether the UNDECIDED frames count as live, if no more frames follow."""
        has_noise = self._noisy_frame_surplus > 0 or self._key_frame_streak >= MIN_KEY_FRAME_STREAK
        return has_noise and not self._is_frozen

    def restart_timeout(self, time: float) -> None:
        """Begin a new undecided interval at `time`, after an interruption. A frozen stream stays frozen."""
        if not self._is_frozen:
            self._deadline = time + FROZEN_TIMEOUT_SECONDS
            self._noisy_frame_surplus = 0

    def assess_frame(
        self, thumbnail: Thumbnail, time: float, moving_xyxy: np.ndarray, fast_xyxy: np.ndarray
    ) -> Liveness:
        """The boxes are in frame pixels: of all moving tracks, and of those too fast to stop between two frames."""
        self._fast_track_streak = self._fast_track_streak + 1 if len(fast_xyxy) else 0
        # A small object does not show in the coarse thumbnail, but no static image keeps a track fast for this long.
        has_small_motion = self._fast_track_streak >= MIN_FAST_TRACK_STREAK
        if self._has_motion(thumbnail, moving_xyxy) or (
            has_small_motion and self._has_changed_in_boxes(thumbnail, fast_xyxy)
        ):
            self._noisy_frame_streak = 0
            self._history = [_sample_pixels(thumbnail)]
            self._fast_motion_streak = self._fast_motion_streak + 1 if len(fast_xyxy) else 0
            return self._confirm_live(thumbnail, time)
        expects_motion = self._fast_motion_streak >= MIN_FAST_MOTION_STREAK and len(fast_xyxy) > 0
        if expects_motion and not self._has_changed_in_boxes(thumbnail, fast_xyxy):
            self._motion_stop_time = time
            self._key_frame_streak = 0
            self._deadline = time + FROZEN_DURING_MOTION_TIMEOUT_SECONDS
        self._fast_motion_streak = 0

        is_converging = time < self._motion_stop_time + ENCODER_CONVERGENCE_SECONDS
        noise_fraction = self._measure_noise(thumbnail)
        is_noisy = noise_fraction >= (MIN_NOISE_FRACTION_WHILE_CONVERGING if is_converging else MIN_NOISE_FRACTION)
        self._noisy_frame_streak = self._noisy_frame_streak + 1 if is_noisy else 0
        self._noisy_frame_surplus += 1 if is_noisy else -1
        if self._noisy_frame_streak >= MIN_NOISY_FRAME_STREAK:
            return self._confirm_live(thumbnail, time)
        if noise_fraction >= MIN_KEY_FRAME_NOISE_FRACTION and not is_converging:
            if self._key_frame_streak and noise_fraction < MIN_SUSTAINED_NOISE_RATIO * self._key_frame_noise_fraction:
                self._key_frame_streak = 1
            else:
                self._key_frame_streak += 1
                self._deadline = time + FROZEN_TIMEOUT_SECONDS
            self._key_frame_noise_fraction = noise_fraction
            if self._key_frame_streak >= MIN_KEY_FRAME_STREAK:
                return self._confirm_live(thumbnail, time)

        if time > self._deadline:
            self._key_frame_streak = 0
            if self.is_probably_live:
                return self._confirm_live(thumbnail, time)
            self._is_frozen = True
        return Liveness.FROZEN if self._is_frozen else Liveness.UNDECIDED

    def _confirm_live(self, thumbnail: Thumbnail, time: float) -> Liveness:
        self._is_frozen = False
        self._last_live_thumbnail = thumbnail
        self._changed_cells[:] = False
        self._is_clock_pixel = IS_OVERLAY_PIXEL
        self._motion_stop_time = -math.inf
        self.restart_timeout(time)
        return Liveness.LIVE

    def _has_motion(self, thumbnail: Thumbnail, moving_xyxy: np.ndarray) -> bool:
        if self._last_live_thumbnail is None:
            return True
        is_changed = cv2.absdiff(thumbnail.coarse, self._last_live_thumbnail.coarse) > MIN_MOTION_LEVELS
        # A false track can lie on a clock. So ignore the overlay rows, and cells that have changed without a track.
        is_newly_changed = is_changed & ~self._is_clock_pixel
        if _is_any_set_in_boxes(is_newly_changed, moving_xyxy, thumbnail.frame_size):
            return True

        rows, columns = np.divmod(np.flatnonzero(is_changed), COARSE_SIDE_PIXELS)
        changed_cells = np.zeros_like(self._changed_cells)
        changed_cells[rows // CELL_SIDE_PIXELS, columns // CELL_SIDE_PIXELS] = True
        if not self._is_frozen:
            self._changed_cells |= changed_cells
            is_in_changed_cell = self._changed_cells.repeat(CELL_SIDE_PIXELS, axis=1).repeat(CELL_SIDE_PIXELS, axis=0)
            self._is_clock_pixel = IS_OVERLAY_PIXEL | is_in_changed_cell
            return bool(np.count_nonzero(self._changed_cells[INNER_CELL_ROWS]) > MAX_CLOCK_CELL_COUNT)
        # No track exists to show motion, but the rows of an overlaid clock are known from `_changed_cells`.
        is_clock_row = np.convolve(self._changed_cells.any(axis=1), np.ones(3), mode="same") > 0
        cell_counts = changed_cells[INNER_CELL_ROWS].sum(axis=1)
        return bool(cell_counts.sum() > MAX_CLOCK_CELL_COUNT or cell_counts[~is_clock_row[INNER_CELL_ROWS]].sum() > 1)

    def _has_changed_in_boxes(self, thumbnail: Thumbnail, xyxy: np.ndarray) -> bool:
        """Compare the fine thumbnails, which also show an object that is too small for `_has_motion`."""
        assert self._last_live_thumbnail
        is_changed = cv2.absdiff(thumbnail.fine, self._last_live_thumbnail.fine) > MIN_FINE_MOTION_LEVELS
        return _is_any_set_in_boxes(is_changed, xyxy, thumbnail.frame_size)

    def _measure_noise(self, thumbnail: Thumbnail) -> float:
        """Return the fraction of pixels that differ from the most similar recent frame, outside any overlay."""
        samples = _sample_pixels(thumbnail)
        is_different = np.array(self._history) != samples
        row_counts = cv2.reduce(
            is_different.view(np.uint8).reshape(-1, samples.shape[1]), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S
        )
        band_counts = row_counts.reshape(-1, NOISE_BAND_COUNT)
        band_counts.sort(axis=1)
        noise_fraction = float(band_counts[:, -1 - IGNORED_BAND_COUNT].min() / samples.shape[1])
        if noise_fraction >= MIN_NOISE_FRACTION:
            self._history = [*self._history[1 - HISTORY_LENGTH :], samples]
        return noise_fraction


def _sample_pixels(thumbnail: Thumbnail) -> np.ndarray:
    """Return a (band, sample) array of unfiltered pixels."""
    return thumbnail.fine[::NOISE_SAMPLE_STRIDE_PIXELS, ::NOISE_SAMPLE_STRIDE_PIXELS].reshape(NOISE_BAND_COUNT, -1)


def _is_any_set_in_boxes(is_set: np.ndarray, xyxy: np.ndarray, frame_size: Size) -> bool:
    """Return whether a square bool thumbnail has a true pixel in any of the boxes, which are in frame pixels."""
    bounds = scale_boxes_to_thumbnail(xyxy, frame_size, len(is_set))
    return any(is_set[top:bottom, left:right].any() for left, top, right, bottom in bounds)
