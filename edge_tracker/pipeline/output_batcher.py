"""Converts a recording's outputs to the form that is both counted and saved, so that a recount is identical."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from edge_tracker.analytics.aggregator import BATCH_INTERVAL_SECONDS
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.formats.track_file import round_tracks
from edge_tracker.pipeline.outputs import InferencePass, PipelineOutput, ShiftSuspicion, TrackerReset

# Analytics cost far more per batch than per row, and the latency of events is irrelevant in a long recording.
MIN_LONG_RECORDING_SECONDS = 1800.0
LONG_BATCH_INTERVAL_SECONDS = 20.0


class OutputBatcher:
    """Merges tracks and observed intervals into batches, rounds the boxes, and makes track ids unique.

    It drops each InferencePass, and returns the `final_tracks` of a TrackerReset as a batch before it.
    """

    def __init__(self, recording_seconds: float) -> None:
        is_long = recording_seconds >= MIN_LONG_RECORDING_SECONDS
        self._interval_seconds = LONG_BATCH_INTERVAL_SECONDS if is_long else BATCH_INTERVAL_SECONDS
        self._batches: list[Tracks] = []
        self._observed_intervals: list[TimeInterval] = []
        self._flushed_until = 0.0
        self._id_offset = 0
        self._max_id = 0

    def add_outputs(self, outputs: Iterable[PipelineOutput]) -> list[PipelineOutput]:
        results: list[PipelineOutput] = []
        for output in outputs:
            match output:
                case InferencePass():
                    pass
                case Tracks():
                    self._batches.append(output)
                    if output.finalized_until >= self._flushed_until + self._interval_seconds:
                        results += self.flush_batch()
                case TimeInterval():
                    self._add_observed_interval(output)
                case TrackerReset():
                    self._batches += output.final_tracks
                    results += [*self.flush_batch(), replace(output, final_tracks=())]
                    self._id_offset = self._max_id
                case ShiftSuspicion():
                    results += [*self.flush_batch(), output]
                case _:
                    results.append(output)
        return results

    def flush_batch(self) -> list[PipelineOutput]:
        if not self._batches:
            return []
        self._flushed_until = max(self._flushed_until, *(batch.finalized_until for batch in self._batches))
        tracks = round_tracks(Tracks.concatenate_batches(self._batches, self._flushed_until))
        ended_ids = tuple(int(track_id) + self._id_offset for track_id in tracks.ended)
        tracks = replace(tracks, ids=tracks.ids + self._id_offset, ended=ended_ids)
        self._max_id = int(tracks.ids.max(initial=self._max_id))
        outputs: list[PipelineOutput] = [*self._observed_intervals, tracks]
        self._batches = []
        self._observed_intervals = []
        return outputs

    def _add_observed_interval(self, interval: TimeInterval) -> None:
        if self._observed_intervals and interval.start <= self._observed_intervals[-1].end:
            interval = TimeInterval(self._observed_intervals.pop().start, interval.end)
        self._observed_intervals.append(interval)
