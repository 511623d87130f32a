"""Builds the quantized fields of tracks, events and activities, which describe individual road users."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from edge_tracker.analytics.activity_intervals import TICK_SECONDS
from edge_tracker.analytics.events import (
    ActivityInterval,
    Conflict,
    DeferredEvent,
    FinishedTrack,
    LineCrossing,
    TurningMovement,
    ZoneVisit,
)
from edge_tracker.config.privacy import PrivacyConfig
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.geometry.ground_plane import GroundPlane
from edge_tracker.geometry.polygons import PolygonVertices
from edge_tracker.privacy.aggregates import Fields, get_direction_name
from edge_tracker.privacy.coarsening import ResampledPath, quantize_path, quantize_points, quantize_time, resample_path
from edge_tracker.privacy.path_usage import PathUsage

MIN_CONFLICT_GRID_STEP = 0.05  # a fraction of the frame
LONLAT_DECIMALS = 5  # about 1 m
MAX_LATITUDE_DEGREES = 90
MIN_INTEGER_SPEED_KMH = 10  # a lower speed keeps one decimal


class IndividualQuantizer:
    """Applies the grid, trim radius and time step of `privacy`, and removes masked and unshared points."""

    def __init__(
        self,
        privacy: PrivacyConfig,
        masks: Sequence[PolygonVertices],
        ground_plane: GroundPlane | None,
        path_usage: PathUsage,
    ) -> None:
        self._privacy = privacy
        self._masks = masks
        self._ground_plane = ground_plane
        self._path_usage = path_usage

    def quantize_tracks(self, tracks: Sequence[tuple[FinishedTrack, float]]) -> list[Fields]:
        """Return the fields of each (track, UTC offset), and add the tracks to the path usage."""
        paths = [resample_path(track.times, track.points, self._privacy.grid) for track, _ in tracks]
        # All are recorded first, or the length of a path would reveal its order among `tracks`.
        if self._privacy.min_path_users:
            for (track, utc_offset), path in zip(tracks, paths, strict=True):
                self._path_usage.record_track(track, path, utc_offset)
        return [
            self._quantize_track(track, path, utc_offset)
            for (track, utc_offset), path in zip(tracks, paths, strict=True)
        ]

    def quantize_event(self, event: DeferredEvent | Conflict, utc_offset: float) -> Fields:
        time = quantize_time(event.time + utc_offset, self._privacy.time_step)
        fields: Fields = {"time": time, "class": CLASS_NAMES[event.class_id]}
        match event:
            case LineCrossing():
                fields.update(kind="crossing", name=event.line_name, direction=get_direction_name(event.is_forward))
            case ZoneVisit():
                dwell_seconds = self._quantize_duration(event.dwell_seconds)
                fields.update(kind="visit", name=event.zone_name, dwell_seconds=dwell_seconds)
            case TurningMovement():
                fields.update(kind="movement", from_=event.origin, to=event.destination, turn=event.turn)
            case Conflict():
                fields.update(self._quantize_conflict(event, utc_offset))
        return fields

    def quantize_activity(self, activity: ActivityInterval, utc_offset: float) -> Fields:
        # Segments are often shorter than a second, so they keep their resolution unless time_step was raised.
        step_seconds = TICK_SECONDS if self._privacy.time_step == 1 else self._privacy.time_step
        return {
            "label": activity.label,
            "start": quantize_time(activity.start + utc_offset, step_seconds),
            "seconds": round(activity.end - activity.start, 1),
            "confidence": round(activity.confidence, 2),
        }

    def _quantize_conflict(self, conflict: Conflict, utc_offset: float) -> Fields:
        grid_step = max(self._privacy.grid, MIN_CONFLICT_GRID_STEP)
        grid_points, is_unmasked = quantize_points(np.array([conflict.position]), grid_step, self._masks)
        min_user_count = self._privacy.min_path_users
        is_publishable = is_unmasked[0] and (
            min_user_count == 0 or self._path_usage.is_conflict_position_shared(conflict, utc_offset, min_user_count)
        )
        lonlat_points = self._convert_to_lonlat(grid_points) if is_publishable else None
        return {
            "kind": "conflict",
            "second_class": CLASS_NAMES[conflict.second_class_id],
            "pet_seconds": round(conflict.pet_seconds, 1),
            "place": grid_points[0].tolist() if is_publishable else None,
            "lonlat": lonlat_points[0] if lonlat_points else None,
        }

    def _quantize_track(self, track: FinishedTrack, path: ResampledPath, utc_offset: float) -> Fields:
        times, points = quantize_path(path, self._privacy.grid, self._privacy.trim, self._masks)
        if self._privacy.min_path_users:
            shared_indices = self._path_usage.select_shared_points(track, points, self._privacy.min_path_users)
            times = times[shared_indices]
            points = points[shared_indices]
        speed_kmh = track.speed_kmh
        if speed_kmh is not None:
            speed_kmh = round(speed_kmh, 1 if speed_kmh < MIN_INTEGER_SPEED_KMH else 0)
        movement = track.movement
        return {
            "class": CLASS_NAMES[track.class_id],
            **self._quantize_track_times(track, times, utc_offset),
            "path": points.tolist(),
            "path_lonlat": self._convert_to_lonlat(points),
            "speed_kmh": speed_kmh,
            "movement": movement and {"from": movement.origin, "to": movement.destination, "turn": movement.turn},
            "lines": [
                {"name": crossing.line_name, "direction": get_direction_name(crossing.is_forward)}
                for crossing in track.crossings
            ],
        }

    def _quantize_track_times(self, track: FinishedTrack, path_times: np.ndarray, utc_offset: float) -> Fields:
        time_step = self._privacy.time_step
        if time_step > 1:
            # Rounding both times would show that a short track spanned the boundary between two steps.
            end = quantize_time(track.time + utc_offset, time_step)
            return {"start": end - timedelta(seconds=self._quantize_duration(track.time - track.times[0])), "end": end}
        times = path_times if len(path_times) else track.times
        return {
            "start": quantize_time(times[0] + utc_offset, time_step),
            "end": quantize_time(times[-1] + utc_offset, time_step),
        }

    def _quantize_duration(self, seconds: float) -> int:
        return round(seconds / self._privacy.time_step) * self._privacy.time_step

    def _convert_to_lonlat(self, points: np.ndarray) -> list[list[float]] | None:
        """Return None without a geographic calibration. Points beyond the horizon, which map to NaN, are dropped."""
        if self._ground_plane is None or not self._ground_plane.is_geographic:
            return None
        lonlat_points = self._ground_plane.image_to_lonlat(points).round(LONLAT_DECIMALS)
        return lonlat_points[abs(lonlat_points[:, 1]) <= MAX_LATITUDE_DEGREES].tolist()
