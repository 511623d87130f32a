"""Runs all analytics of one camera view on batches of tracks.

The events of a track are deferred until it ends, or for MAX_DEFERRAL_SECONDS, so that they have the class that was
voted over the track. A line crossing is also announced as soon as its speed can be measured. Nothing is reported for a
pedestrian that has never moved.
"""

from __future__ import annotations

import math
from dataclasses import replace
from operator import attrgetter

from edge_tracker.analytics.conflicts import ConflictDetector
from edge_tracker.analytics.events import (
    ActiveMovement,
    Conflict,
    CountedEvent,
    CrossingAnnouncement,
    DeferredEvent,
    Event,
    FinishedTrack,
    LineCrossing,
    TurningMovement,
    ZoneVisit,
)
from edge_tracker.analytics.line_counter import LineCounter
from edge_tracker.analytics.movements import INCOMPLETE_TURN, MovementDetector
from edge_tracker.analytics.speed import SPOT_HALF_WINDOW_SECONDS, SpeedEstimator
from edge_tracker.analytics.trajectories import Trajectory, TrajectoryEvent, TrajectoryStore
from edge_tracker.analytics.zone_counter import ZoneCounter
from edge_tracker.config.geometry import GeometryConfig
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.geometry.complex_polygons import PolygonSet, to_frame_fractions
from edge_tracker.geometry.ground_plane import GroundPlane
from edge_tracker.geometry.polygons import PolygonVertices

MAX_DEFERRAL_SECONDS = 30.0
MAX_DEFERRED_EVENTS = 1000  # of a track that has not moved


class TrafficAnalyzer:
    def __init__(self, geometry: GeometryConfig, frame_size: tuple[int, int]) -> None:
        self.frame_size = frame_size
        self.ground_plane: GroundPlane | None = None
        self.movement_detector: MovementDetector | None = None
        self._geometry = GeometryConfig(view=geometry.view, near_miss_seconds=0)  # measures nothing
        self._line_counter: LineCounter | None = None
        self._zone_counter: ZoneCounter | None = None
        self._speed_estimator: SpeedEstimator | None = None
        self._conflict_detector: ConflictDetector | None = None
        self._polygons: PolygonSet | None = None  # all zones, arms and corners
        self._store = TrajectoryStore(geometry.view, frame_size)
        self._deferred_events: dict[Trajectory, list[DeferredEvent]] = {}
        self._section_start_times: dict[Trajectory, float] = {}  # speeds and conflicts are computed up to these
        self.set_geometry(geometry)

    def set_geometry(self, geometry: GeometryConfig) -> None:
        """Switch to `geometry`, which must have the same `view`. What is in progress on unchanged shapes continues."""
        previous = self._geometry
        self._geometry = geometry
        line_counter = LineCounter(geometry.lines, self.frame_size) if geometry.lines else None
        if line_counter and self._line_counter:
            line_counter.copy_states(self._line_counter)
        self._line_counter = line_counter
        zone_counter = ZoneCounter(geometry.zones, self.frame_size) if geometry.zones else None
        if zone_counter and self._zone_counter:
            zone_counter.copy_states(self._zone_counter)
        self._zone_counter = zone_counter
        has_new_regions = list_regions(geometry) != list_regions(previous)
        if has_new_regions:
            intersection = geometry.intersection
            self.movement_detector = MovementDetector(intersection, self.frame_size) if intersection else None
        polygons = [*geometry.zones.values(), *(polygon for _, _, polygon in list_regions(geometry))]
        self._polygons = PolygonSet(polygons, self.frame_size) if polygons else None

        if geometry.calibration != previous.calibration:
            width, height = self.frame_size
            self.ground_plane = geometry.calibration.fit_ground_plane(width / height) if geometry.calibration else None
            self._speed_estimator = SpeedEstimator(self.ground_plane, self.frame_size) if self.ground_plane else None
        if (geometry.calibration, geometry.near_miss_seconds) != (previous.calibration, previous.near_miss_seconds):
            self._conflict_detector = None
            if geometry.near_miss_seconds > 0:
                self._conflict_detector = ConflictDetector(
                    geometry.near_miss_seconds, self.ground_plane, self.frame_size
                )

        def has_unchanged_shape(event: DeferredEvent) -> bool:
            if isinstance(event, LineCrossing):
                return geometry.lines.get(event.line_name) == previous.lines[event.line_name]
            if isinstance(event, ZoneVisit):
                return geometry.zones.get(event.zone_name) == previous.zones[event.zone_name]
            return not has_new_regions

        for events in self._deferred_events.values():
            events[:] = filter(has_unchanged_shape, events)

    def process_tracks(self, tracks: Tracks) -> list[Event]:
        events = self._process_rows(tracks) if len(tracks.ids) else []
        for track_id in tracks.ended:
            trajectory = self._store.remove_trajectory(track_id)
            if trajectory is not None:
                events += self._end_trajectory(trajectory)
        events += self._announce_crossings(tracks.finalized_until)
        if self._conflict_detector:
            self._conflict_detector.evict_expired_sections(tracks.finalized_until)
        return events

    def end_all_tracks(self) -> list[Event]:
        return self.process_tracks(Tracks(-math.inf, ended=tuple(self._store.trajectories_by_id)))

    def peek_deferred_events(self) -> list[CountedEvent]:
        """Return what `flush_deferred_events` would, without removing it."""
        return [
            self._complete_event(event, trajectory)
            for trajectory in self._get_moved_trajectories()
            for event in self._deferred_events.get(trajectory, [])
        ]

    def flush_deferred_events(self) -> list[CountedEvent]:
        """Remove and return the deferred events of all tracks that have moved, with the classes voted so far."""
        return [
            event for trajectory in self._get_moved_trajectories() for event in self._pop_deferred_events(trajectory)
        ]

    def _process_rows(self, tracks: Tracks) -> list[Event]:
        batch = self._store.add_tracks(tracks, self._polygons)
        events: list[Event] = []
        trajectory_events: list[TrajectoryEvent] = []
        if self._line_counter:
            trajectory_events += self._line_counter.process_batch(batch)
        if self._zone_counter:
            visits, occupancy = self._zone_counter.process_batch(batch)
            trajectory_events += visits
            events.append(occupancy)
        if self.movement_detector:
            trajectory_events += self.movement_detector.process_batch(batch)
        events += self._defer_events(trajectory_events)

        for trajectory in batch.trajectories:
            if not trajectory.has_moved:
                if trajectory in self._deferred_events:
                    del self._deferred_events[trajectory][:-MAX_DEFERRED_EVENTS]
            elif trajectory.last_sample.time >= self._get_section_start_time(trajectory) + MAX_DEFERRAL_SECONDS:
                events += self._pop_deferred_events(trajectory)
                events += self._process_path_section(trajectory)
        return events

    def _end_trajectory(self, trajectory: Trajectory) -> list[Event]:
        events: list[Event] = []
        for detector in (self._line_counter, self._zone_counter, self.movement_detector):
            if detector:
                events += self._defer_events(detector.end_trajectory(trajectory))
        deferred_events = self._pop_deferred_events(trajectory)
        if not trajectory.is_road_user:
            return events

        if trajectory.has_moved:
            events += deferred_events
            events += self._process_path_section(trajectory)
            del self._section_start_times[trajectory]
        else:  # a parked vehicle visits zones, but its crossings and movements are box jitter
            events += [event for event in deferred_events if isinstance(event, ZoneVisit)]

        samples = trajectory.get_samples()
        finished_track = FinishedTrack(
            time=float(trajectory.last_sample.time),
            class_id=trajectory.class_id,
            times=samples.time,
            points=to_frame_fractions(samples.point, self.frame_size),
            has_moved=trajectory.has_moved,
            speed_kmh=self._speed_estimator.pop_speed_kmh(trajectory) if self._speed_estimator else None,
            track_id=trajectory.track_id,
            crossings=tuple(sorted(trajectory.crossings, key=attrgetter("time"))) if trajectory.has_moved else (),
            movement=trajectory.movement if trajectory.has_moved else None,
        )
        return [*events, finished_track]

    def _defer_events(self, trajectory_events: list[TrajectoryEvent]) -> list[ActiveMovement]:
        """Store the events that have a class, and return the others."""
        active_movements = []
        for trajectory, event in trajectory_events:
            if isinstance(event, ActiveMovement):
                active_movements.append(event)
            else:
                self._deferred_events.setdefault(trajectory, []).append(event)
        return active_movements

    def _pop_deferred_events(self, trajectory: Trajectory) -> list[DeferredEvent]:
        return [self._finalize_event(event, trajectory) for event in self._deferred_events.pop(trajectory, [])]

    def _announce_crossings(self, finalized_until: float) -> list[CrossingAnnouncement]:
        latest_time = finalized_until - SPOT_HALF_WINDOW_SECONDS if self._speed_estimator else math.inf
        announcements = []
        for trajectory, events in self._deferred_events.items():
            if not trajectory.has_moved:
                continue
            for index, event in enumerate(events):
                if isinstance(event, LineCrossing) and not event.was_announced and event.time <= latest_time:
                    crossing = replace(self._complete_crossing(event, trajectory), was_announced=True)
                    events[index] = crossing
                    announcements.append(CrossingAnnouncement(crossing))
        return announcements

    def _finalize_event(self, event: DeferredEvent, trajectory: Trajectory) -> DeferredEvent:
        """Return the completed `event`, and record it for the FinishedTrack of `trajectory`."""
        event = self._complete_event(event, trajectory)
        if isinstance(event, LineCrossing):
            trajectory.crossings.append(event)
        elif isinstance(event, TurningMovement):
            previous = trajectory.movement
            if previous is None or previous.turn == INCOMPLETE_TURN or event.turn != INCOMPLETE_TURN:
                trajectory.movement = event
        return event

    def _complete_event(self, event: DeferredEvent, trajectory: Trajectory) -> DeferredEvent:
        """Return `event` with the id and the voted class of `trajectory`."""
        if isinstance(event, LineCrossing) and not event.was_announced:
            return self._complete_crossing(event, trajectory)
        return replace(event, class_id=trajectory.class_id, track_id=trajectory.track_id)

    def _complete_crossing(self, crossing: LineCrossing, trajectory: Trajectory) -> LineCrossing:
        estimator = self._speed_estimator
        speed_kmh = estimator.measure_spot_speed_kmh(trajectory, crossing.time) if estimator else None
        return replace(crossing, class_id=trajectory.class_id, track_id=trajectory.track_id, speed_kmh=speed_kmh)

    def _process_path_section(self, trajectory: Trajectory) -> list[Conflict]:
        """Update the speed with the path since the previous section, and return the conflicts on it."""
        samples = trajectory.get_samples(since=self._get_section_start_time(trajectory))
        self._section_start_times[trajectory] = float(trajectory.last_sample.time)
        if self._speed_estimator:
            self._speed_estimator.add_samples(trajectory, samples)
        return self._conflict_detector.add_samples(trajectory, samples) if self._conflict_detector else []

    def _get_section_start_time(self, trajectory: Trajectory) -> float:
        return self._section_start_times.get(trajectory, float(trajectory.first_sample.time))

    def _get_moved_trajectories(self) -> list[Trajectory]:
        return [trajectory for trajectory in self._store.trajectories_by_id.values() if trajectory.has_moved]


def list_regions(geometry: GeometryConfig) -> list[tuple[bool, str, PolygonVertices]]:
    """Return (is arm, name, polygon) for each arm and corner. Their order determines the activity labels."""
    if geometry.intersection is None:
        return []
    arms = [(True, name, polygon) for name, polygon in geometry.intersection.arms.items()]
    return [*arms, *((False, name, polygon) for name, polygon in geometry.intersection.corners.items())]
