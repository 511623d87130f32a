"""Decides from the registration of each frame whether a camera is shifted from its reference view.

Rules:

1. A frame that is OUT_OF_RANGE or UNRECOGNIZED starts a suspicion, and a frame that is IN_RANGE ends it.
2. The suspicion is confirmed after CONFIRMATION_SECONDS of such frames. Frames without evidence do not count, and end
   the suspicion after DISMISSAL_SECONDS.
3. A shift ends after RETURN_SECONDS of frames that are IN_RANGE.
"""

from __future__ import annotations

import math
from enum import Enum, auto


class ViewEvidence(Enum):
    IN_RANGE = auto()
    OUT_OF_RANGE = auto()  # registered, but displaced too far
    UNRECOGNIZED = auto()  # has structure, but not that of the reference view
    NONE = auto()


CONFIRMATION_SECONDS = {
    ViewEvidence.OUT_OF_RANGE: 3.0,
    ViewEvidence.UNRECOGNIZED: 10.0,  # longer than a passing bus blocks the view
}
DISMISSAL_SECONDS = 10.0
RETURN_SECONDS = 3.0
MAX_SECONDS_PER_FRAME = 1.0  # the time of a gap is not evidence
MIN_FINAL_CONFIRMATION_FRACTION = 0.4  # at the end of a stream, a suspicion this far advanced is confirmed

IS_SHIFTED_KEY = "turned"  # of the exported state; part of the stored view file's format


class CameraShiftDetector:
    """Times are in seconds on the clock of the frames.

    Attributes:
        is_shifted: whether a shift is confirmed.
        earliest_shift_time: the time of the last frame before the current suspicion or shift; -inf if there is none.
    """

    def __init__(self, is_shifted: bool = False) -> None:
        self.is_shifted = is_shifted
        self.earliest_shift_time = -math.inf
        self._is_suspected = False
        self._progress_fraction = 0.0  # toward the next change of `is_shifted`
        self._last_frame_time = math.inf
        self._last_mismatch_time = -math.inf

    @property
    def suspected_since(self) -> float | None:
        """`earliest_shift_time` during a suspicion, and otherwise None."""
        return self.earliest_shift_time if self._is_suspected else None

    def record_evidence(self, evidence: ViewEvidence, time: float) -> None:
        elapsed_seconds = min(max(time - self._last_frame_time, 0), MAX_SECONDS_PER_FRAME)
        self._last_frame_time = time
        if self.is_shifted:
            if evidence is ViewEvidence.IN_RANGE:
                self._progress_fraction += elapsed_seconds / RETURN_SECONDS
            elif evidence is not ViewEvidence.NONE:
                self._progress_fraction = 0.0
        elif evidence in CONFIRMATION_SECONDS:
            self._is_suspected = True
            self._last_mismatch_time = time
            self._progress_fraction += elapsed_seconds / CONFIRMATION_SECONDS[evidence]
        elif evidence is ViewEvidence.IN_RANGE or time > self._last_mismatch_time + DISMISSAL_SECONDS:
            self._is_suspected = False
            self._last_mismatch_time = -math.inf
            self._progress_fraction = 0.0
            self.earliest_shift_time = time
        if self._progress_fraction >= 1:
            self._toggle_shift(time)

    def finish_stream(self) -> None:
        """Confirm a suspicion that has lasted long enough, since no later frame can dismiss it."""
        if self._is_suspected and self._progress_fraction >= MIN_FINAL_CONFIRMATION_FRACTION:
            self._toggle_shift(self._last_frame_time)

    def _toggle_shift(self, time: float) -> None:
        self.is_shifted = not self.is_shifted
        self._is_suspected = False
        self._progress_fraction = 0.0
        if not self.is_shifted:
            self.earliest_shift_time = time
