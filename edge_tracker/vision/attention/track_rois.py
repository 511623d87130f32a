"""Derives regions of interest (ROIs) from the tracker's predictions, and decides which tracks are due for inference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edge_tracker.datatypes.detections import TrackPredictions
from edge_tracker.geometry import boxes
from edge_tracker.vision.attention.regions import CandidateRois, compute_object_sizes

MOVING_SPEED_BOX_SIZES_PER_SECOND = 0.1
STATIONARY_REVISIT_SECONDS = 2.0

# The margin around a predicted box: a part for its size, and a part for its displacement since the last detection.
MARGIN_OBJECT_SIZES = 0.3
MARGIN_DISPLACEMENT_FRACTION = 0.5
MAX_DISPLACEMENT_SECONDS = 0.6
MOTION_TRAIL_SECONDS = 0.2  # a track also explains the motion at the position that it has just left


@dataclass(frozen=True)
class TrackRois:
    rois: CandidateRois  # one per track
    is_due: np.ndarray  # (n,) whether the track is moving, tentative, or has not been detected for a while
    explained_motion_xyxy: np.ndarray  # (due track count, 4) where motion is attributed to a due track
    confirmed_due_speeds: np.ndarray  # box sizes per second
    has_moving_tracks: bool  # among the confirmed tracks


def build_track_rois(predictions: TrackPredictions) -> TrackRois:
    velocities = predictions.velocity
    sizes = compute_object_sizes(predictions.xyxy)
    speeds = np.hypot(*velocities.T) / sizes
    is_moving = speeds > MOVING_SPEED_BOX_SIZES_PER_SECOND
    is_stale = predictions.seconds_since_detection >= STATIONARY_REVISIT_SECONDS
    is_due = is_moving | ~predictions.is_confirmed | is_stale

    displacements = abs(velocities) * np.minimum(predictions.seconds_since_detection, MAX_DISPLACEMENT_SECONDS)[:, None]
    margins = MARGIN_OBJECT_SIZES * sizes[:, None] + MARGIN_DISPLACEMENT_FRACTION * displacements
    xyxy = boxes.expand_boxes(predictions.xyxy, margins)
    # Extend only the trailing sides: left and top for a positive velocity, right and bottom for a negative one.
    trailing_velocities = np.concatenate([np.maximum(velocities, 0), np.minimum(velocities, 0)], axis=1)
    trail_xyxy = xyxy - trailing_velocities * MOTION_TRAIL_SECONDS
    return TrackRois(
        rois=CandidateRois(xyxy, sizes),
        is_due=is_due,
        explained_motion_xyxy=trail_xyxy[is_due],
        confirmed_due_speeds=speeds[is_due & predictions.is_confirmed],
        has_moving_tracks=bool((predictions.is_confirmed & is_moving).any()),
    )
