"""The values that a TrackingPipeline returns. Consumers must apply them in order."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edge_tracker.analytics.input_faults import InputFaults
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.detections import Observation
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.pipeline.skipped_time import SkippedInterval
from edge_tracker.vision.frame import Size


@dataclass(frozen=True)
class InferencePass:
    """The tracker was updated with a frame. Blank and frozen frames are skipped, and produce none."""

    frame_number: int
    observation: Observation  # In the pixels of the reference view, like all tracks.
    reference_to_frame: np.ndarray | None = None  # A (3, 3) homography in pixels, or None for the identity.


@dataclass(frozen=True)
class TrackerReset:
    """A new tracker starts: on the first frame, on a new frame size, or when the camera shifts or shifts back."""

    frame_size: Size
    time: float  # For the start of a shift, the earliest time that it may have begun; otherwise the frame's time.
    is_shifted: bool
    final_tracks: tuple[Tracks, ...]  # The last batches of the previous tracker.


@dataclass(frozen=True)
class ShiftSuspicion:
    """The camera may have shifted after the time `since`. None ends the suspicion."""

    since: float | None


@dataclass(frozen=True)
class ViewTransform:
    """The transform of the frames from `time` on. See `InferencePass.reference_to_frame`."""

    time: float
    reference_to_frame: np.ndarray | None


# A TimeInterval is time that the camera observed. It is always followed by a Tracks batch.
# The last three types are added by OutputAnnotator.
PipelineOutput = (
    Tracks
    | TimeInterval
    | SkippedInterval
    | InferencePass
    | TrackerReset
    | InputFaults
    | ShiftSuspicion
    | ViewTransform
)


def get_track_batches(outputs: Iterable[PipelineOutput]) -> list[Tracks]:
    """Return every batch of finalized tracks in `outputs`, in order."""
    batches: list[Tracks] = []
    for output in outputs:
        if isinstance(output, Tracks):
            batches.append(output)
        elif isinstance(output, TrackerReset):
            batches.extend(output.final_tracks)
    return batches
