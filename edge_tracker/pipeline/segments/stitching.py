"""Joins the outputs of overlapping segments into those of one recording.

Each segment contributes the time within its interval. A track continues across a boundary if both segments have a
track with nearly the same boxes where they overlap.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edge_tracker.analytics.input_faults import InputFaults
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.indexing import find_runs
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.geometry import boxes
from edge_tracker.pipeline.outputs import PipelineOutput, ShiftSuspicion, TrackerReset, ViewTransform, get_track_batches
from edge_tracker.pipeline.skipped_time import SkippedInterval

MATCH_RADIUS_SECONDS = 4.0  # around a boundary
MATCH_STEP_SECONDS = 0.1
MIN_MEAN_IOU = 0.3


class Segment:
    """The `outputs` of one worker, which begin before `interval` and end after it."""

    def __init__(self, interval: TimeInterval, outputs: Sequence[PipelineOutput]) -> None:
        self.interval = interval
        self.outputs = outputs
        self.tracks = Tracks.concatenate_batches(get_track_batches(outputs), interval.end)
        self._resets = [output for output in outputs if isinstance(output, TrackerReset)]

    def get_initial_reset(self) -> TrackerReset | None:
        """Return the reset that is in effect at the start of the interval, or None if there are no frames."""
        if not self._resets:
            return None
        earlier_resets = [reset for reset in self._resets if reset.time <= self.interval.start]
        return earlier_resets[-1] if earlier_resets else self._resets[0]

    def get_final_reset(self) -> TrackerReset | None:
        """Return the reset that is in effect at the end of the interval, or None if there are no frames."""
        later_resets = [reset for reset in self._resets if self.is_later_reset(reset)]
        return later_resets[-1] if later_resets else self.get_initial_reset()

    def is_later_reset(self, reset: TrackerReset) -> bool:
        return reset is not self._resets[0] and self.interval.start < reset.time < self.interval.end

    def is_consistent_with(self, previous: Segment) -> bool:
        """Return whether both segments agree on whether the camera is shifted at their boundary."""
        initial_reset = self.get_initial_reset()
        previous_reset = previous.get_final_reset()
        return initial_reset is None or previous_reset is None or initial_reset.is_shifted == previous_reset.is_shifted


class SegmentStitcher:
    def __init__(self) -> None:
        self._id_offset = 0
        self._continued_ids: dict[int, int] = {}  # from the ids of the next segment to the stitched ids
        self._is_shifted: bool | None = None

    def stitch_segment(self, segment: Segment, next_segment: Segment | None) -> list[PipelineOutput]:
        """Return the outputs within the interval of `segment`. Segments must be passed in order."""
        local_ids = set(segment.tracks.ids.tolist())
        stitched_ids = {track_id: track_id + self._id_offset for track_id in local_ids} | self._continued_ids
        self._id_offset += max(local_ids, default=0)
        matches = match_tracks(segment.tracks, next_segment.tracks, segment.interval.end) if next_segment else {}
        self._continued_ids = {next_id: stitched_ids[track_id] for track_id, next_id in matches.items()}

        outputs = list(self._generate_initial_outputs(segment))
        for output in segment.outputs:
            if isinstance(output, Tracks):
                outputs.append(_clip_tracks(output, segment.interval, stitched_ids, continued_ids=matches))
            elif clipped_output := _clip_output(output, segment):
                outputs.append(clipped_output)
                if isinstance(output, TrackerReset):
                    self._is_shifted = output.is_shifted
        if next_segment:
            outputs.append(ShiftSuspicion(None))  # A worker continues until a suspicion in its interval is resolved.
        return outputs

    def _generate_initial_outputs(self, segment: Segment) -> Iterator[PipelineOutput]:
        start = segment.interval.start
        reset = segment.get_initial_reset()
        if reset and reset.is_shifted != self._is_shifted:
            self._is_shifted = reset.is_shifted
            yield replace(reset, time=start)
        if start > 0:
            matrices = [
                output.reference_to_frame
                for output in segment.outputs
                if isinstance(output, ViewTransform) and output.time < start
            ]
            yield ViewTransform(start, matrices[-1] if matrices else None)


def match_tracks(earlier: Tracks, later: Tracks, boundary_time: float) -> dict[int, int]:
    """Map the id of each track of `earlier` that continues in `later` to its id there. Both are sorted by id."""
    times = boundary_time + np.arange(-MATCH_RADIUS_SECONDS, MATCH_RADIUS_SECONDS, MATCH_STEP_SECONDS)
    later_boxes = _interpolate_boxes(later, times)
    candidates = []
    for earlier_id, earlier_xyxy in _interpolate_boxes(earlier, times).items():
        for later_id, later_xyxy in later_boxes.items():
            is_common = ~np.isnan(earlier_xyxy[:, 0] + later_xyxy[:, 0])
            ious = boxes.compute_iou(earlier_xyxy[is_common], later_xyxy[is_common])
            if len(ious) and ious.mean() >= MIN_MEAN_IOU:
                # Where the two trackers swapped identities, the boxes at the boundary decide.
                weights = np.exp(-abs(times[is_common] - boundary_time))
                candidates.append((float(ious @ weights), earlier_id, later_id))
    matches: dict[int, int] = {}
    for _, earlier_id, later_id in sorted(candidates, reverse=True):
        if earlier_id not in matches and later_id not in matches.values():
            matches[earlier_id] = later_id
    return matches


def _interpolate_boxes(tracks: Tracks, times: np.ndarray) -> dict[int, np.ndarray]:
    """Return the (n, 4) boxes at the (n,) `times` of each track that exists at any of them, with NaN where not."""
    if not len(tracks.ids):
        return {}
    boxes_by_id = {}
    for first_row, last_row in zip(*find_runs(tracks.ids), strict=True):
        if tracks.times[first_row] <= times[-1] and tracks.times[last_row] >= times[0]:
            rows = slice(first_row, last_row + 1)
            columns = [np.interp(times, tracks.times[rows], x, math.nan, math.nan) for x in tracks.xyxy[rows].T]
            boxes_by_id[int(tracks.ids[first_row])] = np.column_stack(columns)
    return boxes_by_id


def _clip_tracks(
    tracks: Tracks, interval: TimeInterval, stitched_ids: dict[int, int], continued_ids: dict[int, int]
) -> Tracks:
    tracks = tracks.select_rows((tracks.times >= interval.start) & (tracks.times < interval.end))
    ids = np.array([stitched_ids[track_id] for track_id in tracks.ids.tolist()], int)
    ended_ids = tuple(
        stitched_ids[track_id]
        for track_id in tracks.ended
        if track_id in stitched_ids and track_id not in continued_ids
    )
    finalized_until = min(max(tracks.finalized_until, interval.start), interval.end)
    stitched_tracks = replace(tracks, finalized_until=finalized_until, ids=ids, ended=ended_ids)
    return stitched_tracks.select_rows(ids.argsort(kind="stable"))


def _clip_output(output: PipelineOutput, segment: Segment) -> PipelineOutput | None:
    interval = segment.interval
    match output:
        case TimeInterval() | SkippedInterval():
            clipped = replace(output, start=max(output.start, interval.start), end=min(output.end, interval.end))
            return clipped if clipped.start < clipped.end else None
        case InputFaults() | ViewTransform():
            return output if interval.start <= output.time < interval.end else None
        case TrackerReset():
            return output if segment.is_later_reset(output) else None
    return output
