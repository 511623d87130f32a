"""The second stage: buffers a few seconds of measurements, relinks their tracklets, and finalizes the oldest part.

A tracklet is finalized when its first measurement is. It then joins its track permanently and takes the track's key,
which is the key of the track's first tracklet. Links to later tracklets fill gaps in the meantime, but are solved
again in every batch.
"""

from __future__ import annotations

import numpy as np

from edge_tracker.datatypes.indexing import expand_ranges, find_runs
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.tracking.endpoints import MAX_MOVING_GAP_SECONDS, fit_endpoints
from edge_tracker.tracking.false_positives import FalsePositiveMap
from edge_tracker.tracking.frame_edges import TimedBoxes, complete_truncated_boxes, extend_tracks
from edge_tracker.tracking.graph import NO_PATH
from edge_tracker.tracking.graph_builder import build_tracklet_graph
from edge_tracker.tracking.log_boxes import CENTER, log_boxes_to_xyxy
from edge_tracker.tracking.measurements import Measurements
from edge_tracker.tracking.scene_model import SceneModel, is_moving
from edge_tracker.tracking.smoothing import interpolate_boxes, smooth_boxes
from edge_tracker.tracking.solvers import Solver
from edge_tracker.tracking.track_registry import TrackRegistry

BATCHES_PER_DELAY = 3
# Smoothing and endpoint fits use this much of a track on either side of the finalized interval.
CONTEXT_SECONDS = 0.7
MIN_CONTEXT_MEASUREMENTS = 4
MIN_VELOCITY_BASELINE_SECONDS = 1e-3


class SlidingWindowLinker:
    """Finalizes each observation at most `delay_seconds` after it, in BATCHES_PER_DELAY batches per delay."""

    def __init__(self, scene_model: SceneModel, delay_seconds: float, solver: Solver, extend_past_edges: bool) -> None:
        self._extend_past_edges = extend_past_edges
        self._scene_model = scene_model
        self._delay_seconds = delay_seconds
        self._solver = solver
        self._registry = TrackRegistry(scene_model)
        self._false_positive_map = FalsePositiveMap()
        self._measurements = Measurements.create_empty()  # sorted by tracklet key, then by time
        self._new_measurements: list[Measurements] = []  # since the last batch
        self._pending_times: list[float] = []  # of the observations that are not finalized
        self._track_key_by_tracklet: dict[float, float] = {}  # for finalized tracklets that may still grow
        self._finalized_until = -np.inf
        self._previous_observation_times = np.empty(0)  # the last finalized one, if any

    def add_measurements(self, time: float, measurements: Measurements) -> Tracks:
        """Buffer the measurements of one observation. Return the tracks that are newly finalized, often none."""
        self._pending_times.append(time)
        self._new_measurements.append(measurements)
        if time - self._pending_times[0] < self._delay_seconds:
            return Tracks(self._finalized_until)
        cutoff_time = time - self._delay_seconds * (1 - 1 / BATCHES_PER_DELAY)
        return self._finalize_batch(cutoff_time, end_all_tracks=False)

    def finish_tracks(self) -> Tracks:
        """Finalize every buffered observation, and end every track."""
        cutoff_time = self._pending_times[-1] if self._pending_times else self._finalized_until
        return self._finalize_batch(cutoff_time, end_all_tracks=True)

    def _finalize_batch(self, cutoff_time: float, *, end_all_tracks: bool) -> Tracks:
        """Finalize the observations up to `cutoff_time`."""
        latest_time = max(self._pending_times, default=cutoff_time)
        observation_times = np.array([time for time in self._pending_times if time <= cutoff_time])
        del self._pending_times[: len(observation_times)]
        # A track that starts at the next observation may be extended back to the last one of this batch.
        start_limit = min(self._pending_times, default=cutoff_time) if self._extend_past_edges else cutoff_time

        # Link the tracklets into paths. Each tracklet is a node of the graph.
        measurements = self._merge_new_measurements()
        first_indices, last_indices = find_runs(measurements.tracklet_keys)
        node_keys = measurements.tracklet_keys[first_indices]
        is_finalized = np.isin(node_keys, self._registry.keys)
        graph = build_tracklet_graph(
            measurements, first_indices, last_indices, is_finalized, latest_time, self._scene_model
        )
        roots = graph.find_path_roots(self._solver(graph))

        # Select the nodes of the paths that start by the cutoff, sorted by path and then by time.
        nodes = ((roots != NO_PATH) & (graph.start_times[roots] <= start_limit)).nonzero()[0]
        nodes = nodes[np.lexsort((graph.start_times[nodes], roots[nodes]))]
        node_track_keys = node_keys[roots[nodes]]
        new_roots = nodes[(roots[nodes] == nodes) & ~is_finalized[nodes]]
        self._registry.register_tracks(node_keys[new_roots], measurements.take_columns(first_indices[new_roots]))

        # Expand those nodes to their measurements.
        node_numbers, indices = expand_ranges(first_indices[nodes], last_indices[nodes] + 1)
        track_keys = node_track_keys[node_numbers]
        times = measurements.times[indices]
        # A measurement votes in every batch until it is finalized, so all measurements vote equally often.
        is_pending = times > self._finalized_until
        pending_indices = indices[is_pending]
        classes = measurements.classes[pending_indices].astype(int)
        self._registry.add_class_votes(track_keys[is_pending], classes, measurements.scores[pending_indices])
        path_measurements = measurements.take_columns_without_colors(indices)
        if self._extend_past_edges:
            complete_truncated_boxes(
                TimedBoxes(path_measurements.log_boxes, times), track_keys, self._scene_model.frame_size
            )
            # A completed box is kept once it is final, because the whole box that gave its size is evicted first.
            is_final = times <= cutoff_time
            measurements.log_boxes[:, indices[is_final]] = path_measurements.log_boxes[:, is_final]
        # A track that is about to move, such as a vehicle in a queue, is a road user already.
        _, newest_indices = find_runs(track_keys)
        self._registry.record_displacements(track_keys[newest_indices], path_measurements.log_boxes[:, newest_indices])
        is_needed = times <= start_limit + CONTEXT_SECONDS
        is_needed[MIN_CONTEXT_MEASUREMENTS:] |= times[:-MIN_CONTEXT_MEASUREMENTS] <= start_limit
        path_measurements = path_measurements.filter_columns(is_needed)
        columns = self._build_output_columns(path_measurements, track_keys[is_needed], observation_times, cutoff_time)

        # Each tracklet that starts by the cutoff takes the key of its track.
        joins_track = (graph.start_times[nodes] <= cutoff_time) & (node_keys[nodes] != node_track_keys)
        joined_keys = node_keys[nodes[joins_track]].tolist()
        self._track_key_by_tracklet.update(zip(joined_keys, node_track_keys[joins_track].tolist(), strict=True))
        is_joined = joins_track[node_numbers]
        measurements.tracklet_keys[indices[is_joined]] = track_keys[is_joined]

        self._finalized_until = cutoff_time
        ended_ids = self._evict_expired(measurements, np.inf if end_all_tracks else cutoff_time)
        return Tracks(cutoff_time, observation_times, **columns, ended=ended_ids)

    def _merge_new_measurements(self) -> Measurements:
        """Return all buffered measurements, sorted by tracklet. Those of finalized tracklets have the track's key."""
        new_measurements = Measurements.concatenate_tables([Measurements.create_empty(), *self._new_measurements])
        self._new_measurements.clear()
        unique_keys, key_indices = np.unique(new_measurements.tracklet_keys, return_inverse=True)
        mapped_keys = np.array([self._track_key_by_tracklet.get(key, key) for key in unique_keys.tolist()])
        new_measurements.tracklet_keys = mapped_keys[key_indices]
        measurements = Measurements.concatenate_tables([self._measurements, new_measurements])
        return measurements.take_columns(measurements.tracklet_keys.argsort(kind="stable"))

    def _build_output_columns(
        self, measurements: Measurements, track_keys: np.ndarray, observation_times: np.ndarray, cutoff_time: float
    ) -> dict[str, np.ndarray]:
        """Return the array fields of `Tracks` at `observation_times`, and update the registry and the scene model.

        `measurements` is sorted by track and then by time, and `track_keys` has the track of each measurement.
        """
        first_indices, last_indices = find_runs(track_keys)
        smoothed = TimedBoxes(smooth_boxes(measurements, first_indices, last_indices), measurements.times)
        source_indices = np.arange(len(track_keys))
        if self._extend_past_edges and len(observation_times):
            known_times = np.concatenate([self._previous_observation_times, observation_times, self._pending_times[:1]])
            self._previous_observation_times = observation_times[-1:]
            is_first = measurements.times[first_indices] == self._registry.get_start_times(track_keys[first_indices])
            smoothed, source_indices = extend_tracks(
                smoothed, first_indices, last_indices, is_first, known_times, self._scene_model.frame_size
            )
            _, last_indices = find_runs(track_keys[source_indices])
        log_boxes, times, indices = interpolate_boxes(*smoothed, last_indices, observation_times)
        indices = source_indices[indices]

        first_rows, last_rows = find_runs(track_keys[indices])
        last_boxes = log_boxes[:, last_rows]
        labels = self._registry.update_positions(track_keys[indices[last_rows]], last_boxes, cutoff_time)

        durations = np.maximum(times[last_rows] - times[first_rows], MIN_VELOCITY_BASELINE_SECONDS)
        velocities = (last_boxes[CENTER] - log_boxes[CENTER, first_rows]) / durations
        is_sampled = is_moving(last_boxes, velocities)
        middle_rows = (first_rows + last_rows)[is_sampled] // 2
        self._scene_model.record_motion(
            log_boxes[:, middle_rows], velocities[:, is_sampled], labels.classes[is_sampled]
        )

        xyxy = log_boxes_to_xyxy(log_boxes)
        is_road_user = labels.is_road_user.copy()
        is_static = is_road_user & ~labels.has_moved
        if is_static.any():
            is_false_positive = np.zeros_like(is_static)
            is_false_positive[is_static] = self._false_positive_map.is_false_positive(xyxy[last_rows[is_static]])
            is_static &= ~is_false_positive
            is_road_user &= ~is_false_positive
            is_passing = is_sampled & labels.has_moved
            track_numbers, rows = expand_ranges(first_rows[is_passing], last_rows[is_passing] + 1)
            self._false_positive_map.record_traversals(
                labels.ids[is_static], xyxy[last_rows[is_static]], labels.ids[is_passing][track_numbers], xyxy[rows]
            )
        track_numbers, rows = expand_ranges(first_rows[is_road_user], last_rows[is_road_user] + 1)
        return {
            "ids": labels.ids[is_road_user][track_numbers],
            "times": times[rows],
            "xyxy": xyxy[rows],
            "scores": measurements.scores[indices[rows]],
            "classes": labels.classes[is_road_user][track_numbers],
        }

    def _evict_expired(self, measurements: Measurements, cutoff_time: float) -> tuple[int, ...]:
        """End the tracks that no tracklet can continue, and keep only the `measurements` that are still needed.

        Return the ids of the ended tracks.
        """
        order = _sort_by_tracklet_and_time(measurements)
        times = measurements.times[order]
        tracklet_keys = measurements.tracklet_keys[order]
        first_indices, last_indices = find_runs(tracklet_keys)
        track_runs = tracklet_keys[first_indices].searchsorted(self._registry.keys)
        track_starts = first_indices[track_runs]
        track_ends = last_indices[track_runs]
        end_times = times[track_ends]

        # Only a track that exceeds the shorter gap limit needs an endpoint fit to find its own limit.
        is_ending = end_times < cutoff_time - MAX_MOVING_GAP_SECONDS
        if is_ending.any():
            lost_ends = track_ends[is_ending]
            sorted_measurements = measurements.take_columns(order)
            endpoints = fit_endpoints(
                sorted_measurements, track_starts[is_ending], lost_ends, lost_ends, self._scene_model
            )
            is_ending[is_ending] = times[lost_ends] < cutoff_time - endpoints.compute_max_gap_seconds()

        # An unregistered tracklet keeps its measurements after the cutoff. A track also keeps its context.
        keep_from_times = np.full(len(first_indices), np.nextafter(cutoff_time, np.inf))
        context_times = np.minimum(
            np.minimum(end_times, cutoff_time) - CONTEXT_SECONDS,
            times[np.maximum(track_ends + 1 - MIN_CONTEXT_MEASUREMENTS, track_starts)],
        )
        keep_from_times[track_runs] = np.where(is_ending, np.inf, context_times)
        is_kept = times >= keep_from_times.repeat(last_indices - first_indices + 1)
        self._measurements = measurements.take_columns(order[is_kept])

        ended_ids = self._registry.end_tracks(is_ending)
        self._false_positive_map.delete_tracks(ended_ids)
        self._evict_tracklet_mappings()
        return ended_ids

    def _evict_tracklet_mappings(self) -> None:
        """Keep only the newest tracklet of each registered track, since no other can receive measurements."""
        track_keys = set(self._registry.keys.tolist())
        newest_tracklet_by_track = {
            track_key: tracklet_key
            for tracklet_key, track_key in sorted(self._track_key_by_tracklet.items())
            if track_key in track_keys
        }
        self._track_key_by_tracklet = {
            tracklet_key: track_key for track_key, tracklet_key in newest_tracklet_by_track.items()
        }


def _sort_by_tracklet_and_time(measurements: Measurements) -> np.ndarray:
    """Return the same indices as np.lexsort((times, tracklet_keys)), but faster for nearly sorted measurements.

    NumPy sorts complex numbers by their real part and then by their imaginary part. That needs one pass, which
    benefits from the existing order, whereas lexsort first sorts everything by time.
    """
    sort_keys = np.empty(len(measurements), complex)
    sort_keys.real = measurements.tracklet_keys
    sort_keys.imag = measurements.times
    return sort_keys.argsort(kind="stable")
