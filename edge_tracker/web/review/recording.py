"""Everything that the review page knows about a recording, collected in one pass over its tracks."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from zoneinfo import ZoneInfo

from edge_tracker.analytics.camera_setup import compute_setup_digest
from edge_tracker.analytics.events import Conflict
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import Config
from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification.accuracy import CountedRecording
from edge_tracker.evaluation.verification.automatic_counts import AutomaticCounts
from edge_tracker.evaluation.verification.intervals import append_interval
from edge_tracker.evaluation.verification.tally_import.times import RecordingClock
from edge_tracker.evaluation.verification.targets import TargetCatalog
from edge_tracker.formats.track_file import RecordingInfo
from edge_tracker.formats.verification import Verification
from edge_tracker.pipeline.outputs import PipelineOutput, TrackerReset, ViewTransform, get_track_batches
from edge_tracker.pipeline.recording_events import generate_events
from edge_tracker.vision.playback import RecordingPlayer, TransformHistory
from edge_tracker.vision.sources.recording_plan import RecordingPlan
from edge_tracker.web.review.box_index import BoxIndex
from edge_tracker.web.review.event_index import ListedEvent, build_event_filters
from edge_tracker.web.server import JsonObject

OBSERVED_TOLERANCE_SECONDS = 0.5  # the last frame ends slightly before the recording does


class ReviewedRecording:
    """`config` has one camera. `video_plan` is None if there is no video to play. Call `close` when done."""

    def __init__(
        self, config: Config, info: RecordingInfo, outputs: Iterable[PipelineOutput], video_plan: RecordingPlan | None
    ) -> None:
        ((camera_name, self.camera),) = config.cameras.items()
        self.title = self.camera.site.title or f"{config.sensor_id}: {camera_name}"
        self.source_name = _describe_sources(info.source_paths)
        self.recording_id = info.recording_id
        self.frame_size = (0, 0)
        self.boxes = BoxIndex()
        self._transforms = TransformHistory()

        events: list[ListedEvent] = []
        observed_intervals: list[TimeInterval] = []
        for item in generate_events(self._index_outputs(outputs), config, camera_name, info):
            if isinstance(item, TimeInterval):
                append_interval(observed_intervals, item)
            elif isinstance(item, ListedEvent):
                events.append(item)
        self.boxes.finish_writing()
        if not all(self.frame_size):
            raise UserError(f"{self.source_name}: the recording has no frame")

        duration_seconds = max([info.duration_seconds, *(interval.end for interval in observed_intervals[-1:])])
        time_zone = ZoneInfo(info.timezone) if info.timezone else None
        self.clock = RecordingClock(info.start_time, duration_seconds, time_zone)
        catalog = TargetCatalog(self.camera, self.frame_size)
        counts = AutomaticCounts(event for event in events if not isinstance(event, Conflict))
        setup = compute_setup_digest(self.camera, info.model_digest)
        self.counted = CountedRecording(catalog, counts, observed_intervals, setup)
        self.event_filters = build_event_filters(events, catalog)
        counters = (event_filter for event_filter in self.event_filters if event_filter.has_counter)
        self.counters = sorted(counters, key=lambda counter: counter.target_index is None)
        self.player = RecordingPlayer(video_plan, self.camera.masks, self._transforms) if video_plan else None
        self.empty_verification = Verification(
            sensor=config.sensor_id,
            camera=camera_name,
            setup=setup,
            recording_id=info.recording_id,
            start_time=info.start_time,
            end_time=info.start_time + duration_seconds,
        )

    def is_observed(self, time: float) -> bool:
        intervals = self.counted.observed_intervals
        index = bisect_right(intervals, time + OBSERVED_TOLERANCE_SECONDS, key=attrgetter("start")) - 1
        return index >= 0 and time <= intervals[index].end + OBSERVED_TOLERANCE_SECONDS

    def describe_interval(self, start: float, end: float) -> JsonObject:
        return {
            "start": start,
            "end": end,
            "start_local_time": self.clock.format_local_time(start),
            "end_local_time": self.clock.format_local_time(end),
        }

    def close(self) -> None:
        self.boxes.close()
        if self.player:
            self.player.close()

    def _index_outputs(self, outputs: Iterable[PipelineOutput]) -> Iterator[PipelineOutput]:
        """Pass `outputs` through, and keep their boxes, the frame size and the stabilizer's transforms."""
        for output in outputs:
            for tracks in get_track_batches([output]):
                self.boxes.add_tracks(tracks)
            if isinstance(output, TrackerReset):
                self.frame_size = output.frame_size
            elif isinstance(output, ViewTransform):
                self._transforms.add_transform(output.time, output.reference_to_frame)
            yield output


def _describe_sources(source_paths: Iterable[str]) -> str:
    first_name, *other_names = (Path(path).name for path in source_paths)
    return f"{first_name} and {len(other_names)} more" if other_names else first_name
