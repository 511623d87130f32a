"""Buffers the messages of one camera until all are read, because any later message may replace an earlier run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from edge_tracker.protocol import schema
from edge_tracker.protocol.run_precedence import BinExtent, RunExtent, describe_bin
from edge_tracker.report.exports import geojson
from edge_tracker.report.period import ReportPeriod
from edge_tracker.report.reservoir import ReservoirSample
from edge_tracker.report.speed_samples import SpeedSample

MAX_SAMPLED_TRACKS = 1200  # drawn as desire lines

Value = TypeVar("Value")


class ActivityRecord(NamedTuple):
    start: float
    seconds: float
    label: str
    confidence: float


class RunOrigin(NamedTuple):
    """The origin of a track, event or activity, which determines whether a later run replaces it."""

    run_id: str | None
    timestamp: float


class RunItems(Generic[Value]):
    def __init__(self) -> None:
        self.origins: list[RunOrigin] = []
        self.values: list[Value] = []

    def add_item(self, origin: RunOrigin, value: Value) -> None:
        self.origins.append(origin)
        self.values.append(value)


class BinPart(NamedTuple):
    """One `counts` message in compact form."""

    start: int
    header: schema.Counts  # without rows and speeds
    row_indices: list[int]  # into RowCache.rows
    speed_samples: list[SpeedSample]


class CameraMessages:
    """Accepts messages in any order. Bins are kept for all `periods`, and tracks only for the first."""

    def __init__(self, sensor: str, camera: str, periods: Sequence[ReportPeriod]) -> None:
        self.sensor = sensor
        self.camera = camera
        self._periods = periods
        self.has_counts = False  # at any time
        self.bin_extents: list[BinExtent] = []  # of all bins, also outside the periods
        self.stored_runs: list[RunExtent] = []  # from a store, of which only the periods' bins are read
        self.bin_parts: list[BinPart] = []
        self.last_layout = schema.Layout()  # describes a camera that has no bin in a period
        self.path_origins: list[RunOrigin] = []
        self.track_sample: ReservoirSample[schema.Track] = ReservoirSample(MAX_SAMPLED_TRACKS)
        self.geojson_features: RunItems[str] = RunItems()  # serialized on arrival: text is smaller than the messages
        self.conflicts: RunItems[schema.ConflictEvent] = RunItems()
        self.activity_segments: RunItems[ActivityRecord] = RunItems()
        self.activity_clips: RunItems[ActivityRecord] = RunItems()

    def add_counts(self, counts: schema.Counts, row_indices: list[int], speed_samples: list[SpeedSample]) -> None:
        """Add a `counts` message, whose rows are at `row_indices` in the row cache and whose speeds are separate."""
        self.bin_extents.append(describe_bin(counts))
        self.has_counts = True
        self.last_layout = counts.layout
        start = round(counts.start.timestamp())
        if any(period.contains_timestamp(start) for period in self._periods):
            self.bin_parts.append(BinPart(start, counts, row_indices, speed_samples))

    def add_track(self, track: schema.Track) -> None:
        period = self._periods[0]
        origin = RunOrigin(track.run_id, track.start.timestamp())
        if not period.contains_timestamp(origin.timestamp):
            return
        if len(track.path) > 1:
            self.path_origins.append(origin)
            self.track_sample.add_item(track)
        if track.path_lonlat and len(track.path_lonlat) > 1:
            feature = geojson.serialize_track(track, period.format_iso_time(origin.timestamp))
            self.geojson_features.add_item(origin, feature)

    def add_events(self, message: schema.Events) -> None:
        """Add the conflicts of `message`. The count rows already include the other events."""
        for event in message.events:
            if not isinstance(event, schema.ConflictEvent):
                continue
            origin = RunOrigin(message.run_id, event.time.timestamp())
            self.conflicts.add_item(origin, event)
            if event.lonlat:
                iso_time = self._periods[0].format_iso_time(origin.timestamp)
                self.geojson_features.add_item(origin, geojson.serialize_conflict(message, event, iso_time))

    def add_activities(self, message: schema.Activities) -> None:
        for activities, records in ((message.segments, self.activity_segments), (message.clips, self.activity_clips)):
            for activity in activities:
                record = ActivityRecord(
                    activity.start.timestamp(), activity.seconds, activity.label, activity.confidence
                )
                records.add_item(RunOrigin(message.run_id, record.start), record)
