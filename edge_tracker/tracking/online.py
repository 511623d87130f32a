"""The first stage: a Kalman filter and Hungarian assignment associate each observation's detections immediately.

Every detection that is kept becomes a measurement of a track. After a miss or an ambiguous match the track continues,
but with a new tracklet, so that the sliding window can revise that association.
"""

from __future__ import annotations

import math

import numpy as np

from edge_tracker.datatypes.classes import CLASS_GROUPS, PEDESTRIAN, TWO_WHEELER_GROUP
from edge_tracker.datatypes.detections import Detections, TrackPredictions
from edge_tracker.tracking.association import Matches, associate_measurements
from edge_tracker.tracking.duplicates import find_originals, is_still_duplicate
from edge_tracker.tracking.frame_edges import find_truncated_sides
from edge_tracker.tracking.kalman import compute_measurement_variances
from edge_tracker.tracking.log_boxes import LOG_SIZE, compute_areas, compute_squared_norms, log_boxes_to_xyxy
from edge_tracker.tracking.masks import is_all_true, is_any_true
from edge_tracker.tracking.measurements import Measurements
from edge_tracker.tracking.rider_fusion import MAX_RIDER_ONLY_SECONDS, RIDER_ONLY_VARIANCE_FACTORS, fuse_riders
from edge_tracker.tracking.scene_model import SceneModel
from edge_tracker.tracking.track_state import NO_ORIGINAL_KEY, TrackStates

FIRST_TIME_STEP_SECONDS = 0.1  # assumed for the first observation

# A detection above the score threshold can start a track. One above this fraction of it can continue a track.
LOW_SCORE_THRESHOLD_FRACTION = 0.6
LOW_SCORE_EXTRA_VARIANCE = 2.0  # relative variance that is added at a calibrated score of 0 or less

# A measurement adds its calibrated score times LOG_ODDS_RATE * time_step**LOG_ODDS_TIME_EXPONENT to the track's
# log-odds. Observations in quick succession repeat each other's errors, so each of them counts for less.
LOG_ODDS_RATE = 6.0
LOG_ODDS_TIME_EXPONENT = 0.5
MAX_LOG_ODDS_TIME_STEP_SECONDS = 0.5
NEGATIVE_SCORE_WEIGHT = 0.6
MAX_LOG_ODDS = 5.0
MIN_LOG_ODDS = -5.0  # a track is deleted at this value

MAX_CONFIRMED_MISSED_SECONDS = 1.5
MAX_TENTATIVE_MISSED_SECONDS = 0.3
MAX_SECONDS_WITHOUT_MEASUREMENT = 12.0  # including the time in which the track's position was not inspected
NEW_TRACKLET_MISSED_SECONDS = 0.15

# The growth rate of a missed track decays, or its box would expand over the whole frame.
GROWTH_DECAY_SECONDS = 0.7
TRUNCATED_LOG_SIZE_PROCESS_NOISE = 0.5  # variance per second, while an object enters or leaves the frame
COLOR_UPDATE_WEIGHT = 0.3  # of the exponential moving average
MOVING_SQUARED_SPEED = 0.1  # (box sizes per second) squared
MIN_STATIONARY_SECONDS = 1
PARKED_FROM_START_TOLERANCE_SECONDS = 1


class OnlineTracker:
    """Other classes may read `tracks`, which is sorted by track key, but only this class modifies it."""

    def __init__(self, scene_model: SceneModel, has_clipped_boxes: bool = False) -> None:
        self._has_clipped_boxes = has_clipped_boxes
        self.tracks = TrackStates.create_zeros(0)
        self._scene_model = scene_model
        self._time: float | None = None
        self._last_key = 0

    def update_tracks(self, time: float, detections: Detections, inspected_xyxy: np.ndarray | None) -> Measurements:
        """Process one observation. Return the measurements of continued tracks, followed by those of new tracks.

        `inspected_xyxy` (k, 4) are the regions that the detector searched, or None for the whole frame.
        """
        time_step = FIRST_TIME_STEP_SECONDS if self._time is None else time - self._time
        self._time = time
        if time_step > MAX_SECONDS_WITHOUT_MEASUREMENT:
            self.delete_all_tracks()
        tracks = self.tracks
        filters = tracks.filters
        if self._has_clipped_boxes:
            self._relax_truncated_tracks(time_step)
        filters.predict_states(time_step)

        measurements, calibrated_scores = self._create_measurements(detections, time, time_step)
        variances = compute_measurement_variances(measurements.log_boxes) / measurements.weights
        has_colors = detections.colors is not None
        matches = associate_measurements(tracks, measurements, calibrated_scores, variances, has_colors)

        missed_seconds = tracks.missed_seconds
        missed_seconds += time_step * self._was_inspected(inspected_xyxy)
        matched_measurements = self._update_matched_tracks(matches, measurements, variances, time, time_step)
        growth_rates = filters.growth_rates
        growth_decay = math.exp(-time_step / GROWTH_DECAY_SECONDS)
        np.multiply(growth_rates, growth_decay, out=growth_rates, where=missed_seconds > 0)
        self._delete_lost_tracks(time)

        starts_track = measurements.scores > self._scene_model.score_calibrator.threshold
        starts_track[matches.measurement_indices] = False
        if not is_any_true(starts_track):
            return matched_measurements
        new_measurements = measurements.filter_columns(starts_track)
        self._start_tracks(new_measurements)
        return Measurements.concatenate_tables([matched_measurements, new_measurements])

    def predict_tracks(self, time: float) -> TrackPredictions:
        """Extrapolate the tracks to `time`, without changing them."""
        tracks = self.tracks
        filters = tracks.filters
        seconds_ahead = 0 if self._time is None else time - self._time
        return TrackPredictions(
            keys=tracks.track_keys.astype(int),
            xyxy=log_boxes_to_xyxy(filters.extrapolate_boxes(seconds_ahead)),
            velocity=filters.center_velocities.T.copy(),
            classes=tracks.classes.astype(int),
            seconds_since_detection=time - tracks.last_measurement_times,
            is_confirmed=tracks.is_confirmed,
        )

    def delete_all_tracks(self) -> None:
        self.tracks = TrackStates.create_zeros(0)

    def _relax_truncated_tracks(self, time_step: float) -> None:
        """Let the boxes on the frame's edge change size freely. That change does not show an approach to the camera."""
        filters = self.tracks.filters
        is_axis_truncated = np.logical_or(*find_truncated_sides(filters.log_boxes, self._scene_model.frame_size))
        if is_any_true(is_axis_truncated):
            is_truncated = is_axis_truncated.any(axis=0)
            filters.growth_rates[:, is_truncated] = 0
            filters.covariances[LOG_SIZE, is_truncated] = 0
            filters.box_variances[LOG_SIZE] += is_axis_truncated * (TRUNCATED_LOG_SIZE_PROCESS_NOISE * time_step)

    def _create_measurements(
        self, detections: Detections, time: float, time_step: float
    ) -> tuple[Measurements, np.ndarray]:
        """Return the usable `detections` as measurements, and their calibrated scores."""
        if is_any_true(CLASS_GROUPS[detections.classes] == TWO_WHEELER_GROUP):
            stationary_xyxy, parked_xyxy = self._find_stationary_two_wheelers(time)
            detections = fuse_riders(detections, stationary_xyxy, parked_xyxy)

        calibrator = self._scene_model.score_calibrator
        calibrator.record_scores(detections.scores)
        is_usable = detections.scores > LOW_SCORE_THRESHOLD_FRACTION * calibrator.threshold
        if not is_all_true(is_usable):
            detections = detections[is_usable]
        calibrated_scores = calibrator.calibrate_scores(detections.scores)

        measurements = Measurements.from_detections(time, detections)
        log_odds_scale = LOG_ODDS_RATE * min(time_step, MAX_LOG_ODDS_TIME_STEP_SECONDS) ** LOG_ODDS_TIME_EXPONENT
        weighted_scores = np.maximum(calibrated_scores, NEGATIVE_SCORE_WEIGHT * calibrated_scores)
        measurements.log_odds = weighted_scores * log_odds_scale
        measurements.weights = 1 / (1 + LOW_SCORE_EXTRA_VARIANCE * (1 - np.maximum(calibrated_scores, 0)) ** 2)
        return measurements, calibrated_scores

    def _find_stationary_two_wheelers(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the xyxy of the two-wheelers that are stationary now, and of those that never moved."""
        tracks = self.tracks
        is_two_wheeler = CLASS_GROUPS[tracks.classes.astype(int)] == TWO_WHEELER_GROUP
        is_stationary = time - tracks.last_motion_times > MIN_STATIONARY_SECONDS
        stationary = tracks.filter_columns(is_two_wheeler & is_stationary)
        xyxy = log_boxes_to_xyxy(stationary.log_boxes)
        is_parked = stationary.last_motion_times < stationary.start_times + PARKED_FROM_START_TOLERANCE_SECONDS
        return xyxy, xyxy[is_parked]

    def _was_inspected(self, inspected_xyxy: np.ndarray | None) -> np.ndarray | bool:
        """Return whether the detector searched for each track. A track outside the frame counts as searched for."""
        if inspected_xyxy is None:
            return True
        centers = self.tracks.centers.T[:, None]  # (n, 1, 2)
        is_outside_frame = ((centers < 0) | (centers > self._scene_model.frame_size)).any(axis=(1, 2))
        is_in_region: np.ndarray = (centers >= inspected_xyxy[:, :2]) & (centers <= inspected_xyxy[:, 2:])
        return is_outside_frame | is_in_region.all(axis=2).any(axis=1)

    def _update_matched_tracks(
        self, matches: Matches, measurements: Measurements, variances: np.ndarray, time: float, time_step: float
    ) -> Measurements:
        """Update each matched track. Return the matched measurements, with their track and tracklet keys set."""
        tracks = self.tracks.take_columns(matches.track_indices)
        measurements = measurements.take_columns(matches.measurement_indices)
        variances = variances.take(matches.measurement_indices, 1)

        # A pedestrian box on a two-wheeler's track is the rider, and does not change the class.
        is_two_wheeler = CLASS_GROUPS[tracks.classes.astype(int)] == TWO_WHEELER_GROUP
        if is_any_true(is_two_wheeler):
            is_rider_only = is_two_wheeler & (measurements.classes == PEDESTRIAN)
            is_rider_only &= time < tracks.last_class_times + MAX_RIDER_ONLY_SECONDS
            variances[:, is_rider_only] *= RIDER_ONLY_VARIANCE_FACTORS
            np.copyto(tracks.classes, measurements.classes, where=~is_rider_only)
            tracks.last_class_times[~is_rider_only] = time
        else:
            tracks.classes = measurements.classes
            tracks.last_class_times.fill(time)

        filters = tracks.filters
        filters.update_states(measurements.log_boxes, variances)
        squared_speeds = compute_squared_norms(filters.center_velocities)
        is_moving = squared_speeds > MOVING_SQUARED_SPEED * compute_areas(tracks.log_boxes)
        tracks.last_motion_times[is_moving] = time

        was_missed = tracks.missed_seconds > time_step + NEW_TRACKLET_MISSED_SECONDS
        split_indices = (matches.is_ambiguous | was_missed).nonzero()[0]
        if len(split_indices):
            tracks.tracklet_keys[split_indices] = self._allocate_keys(len(split_indices))

        duplicate_indices = tracks.original_keys.nonzero()[0]
        if len(duplicate_indices):
            original_keys = tracks.original_keys[duplicate_indices]
            is_duplicate = is_still_duplicate(measurements.log_boxes[:, duplicate_indices], original_keys, self.tracks)
            tracks.original_keys[duplicate_indices[~is_duplicate]] = NO_ORIGINAL_KEY
            measurements.log_odds[duplicate_indices[is_duplicate]] = 0

        tracks.log_odds = np.minimum(tracks.log_odds + measurements.log_odds, MAX_LOG_ODDS)
        colors = tracks.colors
        colors += COLOR_UPDATE_WEIGHT * (measurements.colors - colors)
        tracks.scores = measurements.scores
        tracks.last_measurement_times.fill(time)
        tracks.missed_seconds.fill(0)
        self.tracks.put_columns(matches.track_indices, tracks)

        measurements.track_keys = tracks.track_keys
        measurements.tracklet_keys = tracks.tracklet_keys
        return measurements

    def _delete_lost_tracks(self, time: float) -> None:
        tracks = self.tracks
        max_missed_seconds = np.where(tracks.is_tentative, MAX_TENTATIVE_MISSED_SECONDS, MAX_CONFIRMED_MISSED_SECONDS)
        is_kept = tracks.missed_seconds <= max_missed_seconds
        is_kept &= tracks.last_measurement_times > time - MAX_SECONDS_WITHOUT_MEASUREMENT
        is_kept &= tracks.log_odds > MIN_LOG_ODDS
        if not is_all_true(is_kept):
            self.tracks = tracks.filter_columns(is_kept)

    def _start_tracks(self, measurements: Measurements) -> None:
        """Start a track from each of `measurements`, and set their keys."""
        log_boxes = measurements.log_boxes
        duplicate_indices, original_keys = find_originals(log_boxes, self.tracks)
        measurements.log_odds[duplicate_indices] = 0
        keys = self._allocate_keys(len(measurements))
        measurements.track_keys = keys
        measurements.tracklet_keys = keys

        tracks = TrackStates.create_zeros(len(measurements))
        velocities, variances = self._scene_model.get_velocity_prior(log_boxes, measurements.classes.astype(int))
        tracks.filters.initialize_states(log_boxes, velocities, variances)
        tracks.track_keys = keys
        tracks.tracklet_keys = keys
        tracks.classes = measurements.classes
        tracks.scores = measurements.scores
        tracks.log_odds = measurements.log_odds
        tracks.colors = measurements.colors
        times = measurements.times
        tracks.start_times = times
        tracks.last_measurement_times = times
        tracks.last_motion_times = times
        tracks.last_class_times = times
        tracks.original_keys[duplicate_indices] = original_keys
        self.tracks.append_columns(tracks)

    def _allocate_keys(self, key_count: int) -> np.ndarray:
        """Return increasing, unused keys. Tracks and tracklets share one sequence."""
        first_key = self._last_key + 1
        self._last_key += key_count
        return np.arange(first_key, first_key + key_count)
