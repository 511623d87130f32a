"""Turns analytics output into messages, and decides what may be published.

`counts` messages are always published. Everything else describes individual road users, and is withheld:

- at the privacy level `counts`, and `live` messages also at the level `tracks` or with a `time_step` above 1;
- for a camera with masks, while it is shifted, because the masks then do not cover what they were drawn on;
- for a camera with masks, if it was recorded during a shift, however much later it is flushed.

It is delayed until its time step has ended and, for a camera with masks, until a suspected shift is dismissed.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from edge_tracker.analytics.events import ActivityInterval, FinishedTrack, IndividualEvent, LineCrossing, ZoneVisit
from edge_tracker.analytics.output import AnalyticsOutput, BinReport
from edge_tracker.analytics.shift_history import ShiftHistory
from edge_tracker.config import Config
from edge_tracker.privacy import aggregates
from edge_tracker.privacy.aggregates import Fields
from edge_tracker.privacy.coarsening import quantize_time
from edge_tracker.privacy.individuals import IndividualQuantizer
from edge_tracker.privacy.live_positions import LivePositionQuantizer
from edge_tracker.privacy.path_usage import PathUsage
from edge_tracker.privacy.random_ids import generate_id
from edge_tracker.privacy.release_queue import HeldRecord, ReleaseQueue
from edge_tracker.privacy.run_identity import RunIdentity
from edge_tracker.protocol import schema
from edge_tracker.protocol.schema import MAX_ITEMS, Message

LIVE_TIME_STEP_SECONDS = 0.1
VERSION_PREFIX_PATTERN = r"\d{1,4}(\.\d{1,4}){0,3}"

MessageT = TypeVar("MessageT", bound=Message)


def build_health_message(sensor_id: str, *, time: float, **fields: Any) -> schema.Health:
    """`fields` are those of schema.Health. Versions are cut to their leading numbers, as a suffix is free text."""
    for field_name in ("version", "runtime_version"):
        match = re.match(VERSION_PREFIX_PATTERN, fields[field_name] or "")
        fields[field_name] = match[0] if match else None
    header = {"id": generate_id(), "sensor": sensor_id, "time": quantize_time(time, step_seconds=1)}
    return schema.Health.model_validate({**header, **fields})


class Anonymizer:
    """Builds the messages of one camera. `learned_state` is the result of `export_state` in an earlier run."""

    def __init__(
        self,
        config: Config,
        camera_name: str,
        run: RunIdentity | None = None,
        learned_state: Mapping[str, Any] | None = None,
    ) -> None:
        self._sensor_id = config.sensor_id
        self._camera_name = camera_name
        self._camera = config.cameras[camera_name]
        self._privacy = config.privacy
        self._run = run
        self._open_bin_ids: dict[int, str] = defaultdict(generate_id)  # by the UTC start of the bin
        self._live_quantizer = LivePositionQuantizer(self._camera, self._privacy.grid)
        self._release_queue = ReleaseQueue(self._privacy.time_step)
        self._path_usage = PathUsage(self._privacy.grid)
        self._path_usage.restore_state(learned_state or {})
        self._shift_history = ShiftHistory()

    @property
    def publishes_live_positions(self) -> bool:
        return self._privacy.level == "live" and self._privacy.time_step == 1

    def build_messages(self, outputs: Iterable[AnalyticsOutput]) -> list[Message]:
        messages: list[Message] = []
        for output in outputs:
            if output.shift_history != self._shift_history:
                self._shift_history = output.shift_history
                self._path_usage = PathUsage(self._privacy.grid)  # it describes another view
            if self._allows_individual_data():
                messages += self._build_individual_messages(self._release_records(output), output)
                messages += self._build_live_messages(output)
            else:
                self._release_queue.clear_records()
            for report in output.closed_bins:
                messages.append(self._build_counts_message(report))
                del self._open_bin_ids[report.count_bin.start_utc]
        return messages

    def build_checkpoints(self, open_bins: Iterable[BinReport]) -> list[schema.Counts]:
        """Return a message for each open bin, with the id that it will have when it closes."""
        return [self._build_counts_message(report) for report in open_bins]

    def reconfigure(self, config: Config) -> None:
        """Apply the privacy settings and masks of `config` to everything that has not been published yet."""
        camera = config.cameras[self._camera_name]
        if (camera, config.privacy) == (self._camera, self._privacy):
            return
        if config.privacy.grid != self._privacy.grid or camera.view != self._camera.view:
            self._path_usage = PathUsage(config.privacy.grid)
        self._camera = camera
        self._privacy = config.privacy
        self._live_quantizer = LivePositionQuantizer(camera, config.privacy.grid)
        self._release_queue.set_time_step(config.privacy.time_step)

    def export_state(self) -> dict[str, Any]:
        """Return the path statistics that should survive a restart."""
        if self._privacy.level == "counts":
            return {}
        return self._path_usage.export_state(self._privacy.min_path_users)

    def _allows_individual_data(self) -> bool:
        if self._privacy.level == "counts":
            return False
        return not (self._camera.masks and self._shift_history.is_shifted)

    def _allows_interval(self, start: float, end: float) -> bool:
        return not (self._camera.masks and self._shift_history.overlaps_interval(start, end))

    def _get_unverified_start_time(self, output: AnalyticsOutput) -> float:
        """Return the time after which the masks may not have covered their areas."""
        if self._camera.masks and output.shift_suspected_since is not None:
            return output.shift_suspected_since
        return math.inf

    def _release_records(self, output: AnalyticsOutput) -> list[HeldRecord]:
        """Queue the records of `output`, and return all queued records that may be published now."""
        for record in _generate_records(output):
            self._release_queue.add_record(record)
        records = self._release_queue.pop_due_records(output.time, self._get_unverified_start_time(output))
        return [record for record in records if self._allows_interval(record.start, record.end)]

    def _build_individual_messages(self, records: list[HeldRecord], output: AnalyticsOutput) -> list[Message]:
        if not records:
            return []
        quantizer = IndividualQuantizer(self._privacy, self._camera.masks, output.ground_plane, self._path_usage)
        finished_tracks = []
        exact_events = []
        segments: list[Fields] = []
        clips: list[Fields] = []
        for record in records:
            content = record.content
            if isinstance(content, FinishedTrack):
                finished_tracks.append((content, record.utc_offset))
            elif isinstance(content, ActivityInterval):
                activities = clips if record.is_clip else segments
                activities.append(quantizer.quantize_activity(content, record.utc_offset))
            else:
                exact_events.append((content, record.utc_offset))

        # Tracks come first, because they add to the path usage that decides whether a conflict has a position.
        tracks = [
            self._build_individual_message(schema.Track, **fields)
            for fields in quantizer.quantize_tracks(finished_tracks)
        ]
        events = [quantizer.quantize_event(event, utc_offset) for event, utc_offset in exact_events]

        # The order of arrival would link the events of a road user, and reveal who came first within a time step.
        if self._privacy.time_step > 1:
            tracks.sort(key=lambda track: track.id)  # a random order
        events.sort(key=lambda fields: (fields["time"], fields["kind"], _format_values(fields, "time")))
        for activities in (segments, clips):
            activities.sort(key=lambda fields: (fields["start"], _format_values(fields, "start")))

        messages: list[Message] = [*tracks]
        for start in range(0, len(events), MAX_ITEMS):
            messages.append(self._build_individual_message(schema.Events, events=events[start : start + MAX_ITEMS]))
        for start in range(0, max(len(segments), len(clips)), MAX_ITEMS):
            items = slice(start, start + MAX_ITEMS)
            messages.append(
                self._build_individual_message(schema.Activities, segments=segments[items], clips=clips[items])
            )
        return messages

    def _build_live_messages(self, output: AnalyticsOutput) -> list[Message]:
        snapshot = output.live_snapshot
        if snapshot is None or not self.publishes_live_positions:
            return []
        is_unverified = snapshot.time > self._get_unverified_start_time(output)
        if is_unverified or not self._allows_interval(snapshot.time, snapshot.time):
            return []
        timestamp = quantize_time(snapshot.time + output.utc_offset, LIVE_TIME_STEP_SECONDS)
        positions = self._live_quantizer.quantize_positions(snapshot)
        return [self._build_message(schema.Live, time=timestamp, positions=positions[:MAX_ITEMS])]

    def _build_counts_message(self, report: BinReport) -> schema.Counts:
        fields = aggregates.build_counts_fields(report, self._privacy, self._run)
        return self._build_message(schema.Counts, id=self._open_bin_ids[report.count_bin.start_utc], **fields)

    def _build_individual_message(self, model: type[MessageT], **fields: Any) -> MessageT:
        run_id = self._run.id if self._run else None
        return self._build_message(model, run_id=run_id, time_step=self._privacy.time_step, **fields)

    def _build_message(self, model: type[MessageT], **fields: Any) -> MessageT:
        header = {"id": generate_id(), "sensor": self._sensor_id, "camera": self._camera_name}
        return model.model_validate({**header, **fields})


def _generate_records(output: AnalyticsOutput) -> Iterator[HeldRecord]:
    for crossing in output.announced_crossings:
        yield HeldRecord(crossing, crossing.time, crossing.time, output.utc_offset)
    for event in output.events:
        if not (isinstance(event, LineCrossing) and event.was_announced):
            yield HeldRecord(event, _get_start_time(event), event.time, output.utc_offset)
    for segment in output.activity_segments:
        yield HeldRecord(segment, segment.start, segment.end, output.utc_offset)
    for clip in output.activity_clips:
        yield HeldRecord(clip, clip.start, clip.end, output.utc_offset, is_clip=True)


def _get_start_time(event: IndividualEvent) -> float:
    """Return the earliest time that `event` describes. The latest is `event.time`."""
    if isinstance(event, FinishedTrack):
        return float(event.times[0])
    if isinstance(event, ZoneVisit):
        return event.time - event.dwell_seconds
    return event.time


def _format_values(fields: Fields, time_key: str) -> list[str]:
    """Return a sort key of all `fields` but `time_key`. It is text, because a value can be None."""
    return [str(value) for key, value in fields.items() if key != time_key]
