"""Builds the positions of `live` messages, under a random pseudonym for each track."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edge_tracker.analytics.output import LiveSnapshot
from edge_tracker.analytics.trajectories import MIN_DISPLACEMENT_BOX_SIZES, get_ground_points
from edge_tracker.config import CameraConfig
from edge_tracker.datatypes.classes import CLASS_NAMES, PEDESTRIAN
from edge_tracker.geometry import boxes
from edge_tracker.privacy.aggregates import Fields
from edge_tracker.privacy.coarsening import quantize_points
from edge_tracker.privacy.random_ids import generate_id

MAX_SECONDS_SINCE_DETECTION = 2.5


@dataclass
class _LiveTrack:
    pseudonym: str
    initial_center: np.ndarray  # (2,) pixels
    has_moved: bool = False

    def update_has_moved(self, center: np.ndarray, width: float, height: float) -> None:
        if not self.has_moved:
            squared_displacement = ((center - self.initial_center) ** 2).sum()
            self.has_moved = squared_displacement > MIN_DISPLACEMENT_BOX_SIZES**2 * width * height


class LivePositionQuantizer:
    def __init__(self, camera: CameraConfig, grid_step: float) -> None:
        self._camera = camera
        self._grid_step = grid_step
        self._view_index: int | None = None
        self._tracks: dict[int, _LiveTrack] = {}  # of the previous snapshot, by prediction key

    def quantize_positions(self, snapshot: LiveSnapshot) -> list[Fields]:
        """Return the confirmed, recently detected road users that are in the frame and outside the masks."""
        predictions = snapshot.predictions
        points = get_ground_points(predictions.xyxy, self._camera.view) / snapshot.frame_size
        grid_points, is_unmasked = quantize_points(points, self._grid_step, self._camera.masks)
        is_in_frame = ((points >= 0) & (points <= 1)).all(axis=1)
        is_recent = predictions.seconds_since_detection <= MAX_SECONDS_SINCE_DETECTION
        publishable_flags = is_unmasked & is_in_frame & is_recent & predictions.is_confirmed

        previous_tracks = self._tracks if snapshot.view_index == self._view_index else {}
        self._view_index = snapshot.view_index
        self._tracks = {}
        positions = []
        for key, class_id, cxcywh, grid_point, is_publishable in zip(
            predictions.keys.tolist(),
            np.maximum(predictions.classes, PEDESTRIAN).tolist(),  # UNKNOWN_CLASS counts as a pedestrian
            boxes.xyxy_to_cxcywh(predictions.xyxy),
            grid_points.tolist(),
            publishable_flags.tolist(),
            strict=True,
        ):
            center = cxcywh[:2]
            track = previous_tracks.get(key) or _LiveTrack(generate_id(), center)
            track.update_has_moved(center, width=cxcywh[2], height=cxcywh[3])
            self._tracks[key] = track
            # A pedestrian that has never moved may be a poster or a mannequin.
            if is_publishable and (track.has_moved or class_id != PEDESTRIAN):
                positions.append({"track": track.pseudonym, "class": CLASS_NAMES[class_id], "point": grid_point})
        return positions
