"""Applies the outputs of a TrackingPipeline to a TrackAggregator."""

from __future__ import annotations

from collections.abc import Iterable

from edge_tracker.analytics.aggregator import TrackAggregator
from edge_tracker.analytics.input_faults import InputFaults
from edge_tracker.analytics.output import AnalyticsOutput
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.pipeline.outputs import PipelineOutput, ShiftSuspicion, TrackerReset
from edge_tracker.pipeline.skipped_time import SkippedInterval


def aggregate_outputs(aggregator: TrackAggregator, outputs: Iterable[PipelineOutput]) -> list[AnalyticsOutput]:
    results: list[AnalyticsOutput] = []
    for output in outputs:
        if isinstance(output, Tracks):
            results += aggregator.add_tracks(output)
        elif isinstance(output, TimeInterval):
            aggregator.add_observed_interval(output)
        elif isinstance(output, SkippedInterval):
            aggregator.add_skipped_interval(TimeInterval(output.start, output.end), output.cause.value)
        elif isinstance(output, InputFaults):
            aggregator.add_input_faults(output)
        elif isinstance(output, ShiftSuspicion):
            aggregator.set_shift_suspicion(output.since)
        elif isinstance(output, TrackerReset):
            results += aggregator.start_view(
                output.frame_size,
                time=output.time,
                is_camera_shifted=output.is_shifted,
                final_tracks=output.final_tracks,
            )
    return results
