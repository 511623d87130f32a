"""The output stage for a delay of 0: reports the online tracker's tracks as they are, without relinking."""

from __future__ import annotations

import math

import numpy as np

from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.tracking.log_boxes import log_boxes_to_xyxy
from edge_tracker.tracking.masks import is_any_true
from edge_tracker.tracking.measurements import Measurements
from edge_tracker.tracking.online import OnlineTracker
from edge_tracker.tracking.scene_model import SceneModel, is_moving
from edge_tracker.tracking.track_registry import TrackRegistry
from edge_tracker.tracking.track_state import TrackStates

# Hysteresis: a track is registered at the first value, and then reported while it stays above the second.
REGISTRATION_LOG_ODDS = 1.0
MIN_REPORTED_LOG_ODDS = 0.0
MAX_COASTING_SECONDS = 0.25  # for how long a track without a measurement is reported at its predicted position
MOTION_SAMPLE_INTERVAL_SECONDS = 1


class ImmediateOutput:
    """Has the same methods as SlidingWindowLinker. It reads the tracks of `online_tracker`, and never changes them."""

    def __init__(self, scene_model: SceneModel, online_tracker: OnlineTracker) -> None:
        self._scene_model = scene_model
        self._online_tracker = online_tracker
        self._registry = TrackRegistry(scene_model)
        self._finalized_until = -math.inf
        self._motion_sample_time = -math.inf

    def add_measurements(self, time: float, measurements: Measurements) -> Tracks:
        """Return the tracks at `time`. `measurements` is the result of the online tracker's update at that time."""
        self._finalized_until = time
        tracks = self._online_tracker.tracks
        ended_ids, is_registered = self._update_registry(tracks, measurements, time)

        has_recent_measurement = tracks.last_measurement_times >= time - MAX_COASTING_SECONDS
        tracks = tracks.filter_columns(
            is_registered & has_recent_measurement & (tracks.log_odds > MIN_REPORTED_LOG_ODDS)
        )
        keys = tracks.track_keys
        log_boxes = tracks.log_boxes
        scores = tracks.scores
        self._registry.add_class_votes(keys, tracks.classes.astype(int), scores)
        ids, classes, is_road_user, _ = self._registry.update_positions(keys, log_boxes, time)

        if time >= self._motion_sample_time + MOTION_SAMPLE_INTERVAL_SECONDS:
            self._motion_sample_time = time
            velocities = tracks.filters.center_velocities
            is_sampled = is_moving(log_boxes, velocities)
            self._scene_model.record_motion(log_boxes[:, is_sampled], velocities[:, is_sampled], classes[is_sampled])

        order = ids.argsort()
        order = order[is_road_user[order]]
        observation_times = np.array([time])
        return Tracks(
            finalized_until=time,
            observation_times=observation_times,
            ids=ids[order],
            times=observation_times.repeat(len(order)),
            xyxy=log_boxes_to_xyxy(log_boxes).take(order, 0),
            scores=scores[order],
            classes=classes[order],
            ended=ended_ids,
        )

    def finish_tracks(self) -> Tracks:
        """End every track."""
        is_ending = np.ones(len(self._registry.keys), bool)
        return Tracks(self._finalized_until, ended=self._registry.end_tracks(is_ending))

    def _update_registry(
        self, tracks: TrackStates, measurements: Measurements, time: float
    ) -> tuple[tuple[int, ...], np.ndarray]:
        """End the tracks that the online tracker has deleted, and register those that now qualify.

        Return the ids of the ended tracks, and a mask of the `tracks` that are registered.
        """
        keys = tracks.track_keys
        registered_keys = self._registry.keys
        indices = keys.searchsorted(registered_keys)
        is_alive = keys.take(indices, mode="clip") == registered_keys if len(keys) else np.zeros(len(indices), bool)
        ended_ids = self._registry.end_tracks(~is_alive)
        is_registered = np.zeros(len(keys), bool)
        is_registered[indices[is_alive]] = True

        is_new = (tracks.log_odds >= REGISTRATION_LOG_ODDS) & ~is_registered & (tracks.last_measurement_times == time)
        if is_any_true(is_new):
            # The tracks and the measurements are both in ascending order of track key.
            new_keys = keys[is_new]
            first_measurements = measurements.filter_columns(np.isin(measurements.track_keys, new_keys))
            self._registry.register_tracks(new_keys, first_measurements)
            is_registered |= is_new
        return ended_ids, is_registered
