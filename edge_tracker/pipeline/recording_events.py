"""The exact events of a recording, for local inspection. They never pass through the anonymizer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from edge_tracker.analytics.aggregator import TrackAggregator
from edge_tracker.analytics.events import IndividualEvent
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import Config
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.formats.track_file import RecordingInfo
from edge_tracker.pipeline.output_aggregation import aggregate_outputs
from edge_tracker.pipeline.outputs import PipelineOutput


def create_aggregator(config: Config, camera_name: str, info: RecordingInfo) -> TrackAggregator:
    return TrackAggregator(config, camera_name, model_digest=info.model_digest, utc_offset=info.start_time)


def generate_events(
    outputs: Iterable[PipelineOutput], config: Config, camera_name: str, info: RecordingInfo
) -> Iterator[Tracks | TimeInterval | IndividualEvent]:
    """Yield the tracks and observed intervals of a TrackSource's `outputs`, and the events that `run` counts."""
    aggregator = create_aggregator(config, camera_name, info)
    for output in outputs:
        if isinstance(output, Tracks | TimeInterval):
            yield output
        for result in aggregate_outputs(aggregator, [output]):
            yield from result.events
    for result in aggregator.finish_stream(0.0):  # The last batch of tracks has advanced it to the end.
        yield from result.events
