"""The interface between vision and tracking: detections in one direction, track predictions in the other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

COLOR_FEATURE_COUNT = 6  # per detection
MAX_DETECTIONS = 10_000  # per observation


@dataclass(frozen=True)
class Detections:
    """The n detections of one frame. `xyxy`, `scores` and `classes` may be lists or arrays of any numeric dtype.

    Attributes:
        xyxy: (n, 4) box corners in pixels.
        scores: (n,) confidence scores in [0, 1].
        classes: (n,) indices into CLASS_NAMES, or UNKNOWN_CLASS.
        colors: (n, COLOR_FEATURE_COUNT) quantized color features, or None.
    """

    xyxy: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    colors: np.ndarray | None = None

    def __post_init__(self) -> None:
        xyxy = np.asarray(self.xyxy, float) if len(self.xyxy) else np.empty((0, 4))
        # The dataclass is frozen, so plain assignment would raise.
        object.__setattr__(self, "xyxy", xyxy)
        object.__setattr__(self, "scores", np.asarray(self.scores, float))
        object.__setattr__(self, "classes", np.asarray(self.classes, int))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: np.ndarray | slice) -> Detections:
        """Select detections by boolean mask, index array or slice."""
        colors = None if self.colors is None else self.colors[index]
        return Detections(self.xyxy[index], self.scores[index], self.classes[index], colors)


EMPTY_DETECTIONS = Detections(np.empty((0, 4)), np.empty(0), np.empty(0, int))


@dataclass(frozen=True)
class Observation:
    """The result of one inference pass.

    Attributes:
        time: The frame's timestamp, in seconds on the source's clock.
        detections: The detections in the inspected regions.
        inspected: (k, 4) xyxy of the regions that the detector ran on, or None for the whole frame.
    """

    time: float
    detections: Detections
    inspected: np.ndarray | None = None


@dataclass(frozen=True)
class TrackPredictions:
    """The predicted state of n active tracks. This is the only feedback from tracking to vision.

    Attributes:
        keys: (n,) the tracker's internal identifiers, which differ from `Tracks.ids`.
        xyxy: (n, 4) predicted box corners in pixels.
        velocity: (n, 2) pixels per second.
        classes: (n,) class ids.
        seconds_since_detection: (n,) time since the track was last matched to a detection.
        is_confirmed: (n,) True for a confirmed track, False for a tentative one.
    """

    keys: np.ndarray
    xyxy: np.ndarray
    velocity: np.ndarray
    classes: np.ndarray
    seconds_since_detection: np.ndarray
    is_confirmed: np.ndarray
