"""Reads messages from a JSON Lines file or from the collector's store. Both inputs get the same validation."""

from __future__ import annotations

import codecs
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timezone
from typing import Any, BinaryIO

from msgspec import Raw
from msgspec.json import Decoder

from edge_tracker.errors import UserError
from edge_tracker.protocol import schema, topics
from edge_tracker.protocol.parsing import (
    InvalidMessageError,
    decode_json,
    translate_validation_errors,
    validate_message,
)
from edge_tracker.protocol.run_precedence import resolve_precedence
from edge_tracker.report.camera_data import CameraData
from edge_tracker.report.camera_messages import CameraMessages
from edge_tracker.report.message_source import DeliveryGap, MessageSource
from edge_tracker.report.period import ReportPeriod
from edge_tracker.report.row_cache import RowCache
from edge_tracker.report.speed_samples import SpeedSample, decode_speed_samples

REPORTED_MESSAGE_TYPES = (topics.COUNTS, topics.TRACKS, topics.EVENTS, topics.ACTIVITIES)
SUPPORTED_SCHEMA_VERSION = 1
# The margin keeps a truncated line above the payload limit after its byte order mark is removed.
MAX_LINE_BYTES = schema.MAX_PAYLOAD_BYTES + 16

_RAW_FIELDS_DECODER = Decoder(dict[str, Raw])  # leaves the values unparsed, so that unused ones cost nothing
_VALUE_DECODER = Decoder()


class MessageReader:
    """Buffers messages by camera, ignoring duplicates. Invalid messages are skipped and counted.

    `sensors` and `cameras`, unless empty, restrict the report to those names.
    """

    def __init__(
        self,
        period: ReportPeriod,
        sensors: Collection[str] = (),
        cameras: Collection[str] = (),
        comparison_period: ReportPeriod | None = None,
    ) -> None:
        self.period = period
        self.comparison_period = comparison_period
        self.delivery_warnings: dict[str, list[str]] = defaultdict(list)  # by sensor
        self._periods = [period, comparison_period] if comparison_period else [period]
        self._sensor_filter = sensors
        self._camera_filter = cameras
        self._cameras: dict[tuple[str, str], CameraMessages] = {}
        self._message_ids: set[str] = set()
        self._row_cache = RowCache()
        self._layouts_by_json: dict[bytes, schema.Layout] = {}
        self._error_count = 0
        self._first_error = ""

    @property
    def skipped_summary(self) -> str:
        """The number of invalid messages and the first error, or "" if all were valid."""
        if not self._error_count:
            return ""
        return f"{self._error_count:,} invalid and skipped; first error: {self._first_error}"

    def read_json_lines(self, file: BinaryIO) -> None:
        """Read lines of the form {"topic": ..., "payload": ...}, as `edge-tracker run` prints them."""
        for line_number, raw_line in enumerate(_read_bounded_lines(file), start=1):
            line = raw_line.removeprefix(codecs.BOM_UTF8).strip()
            if not line:
                continue
            try:
                topic, payload = _parse_envelope(line)
                self._add_message(topic, payload)
            except InvalidMessageError as error:
                self._record_error(f"line {line_number}: {error}")

    def read_store(self, store: MessageSource) -> None:
        """Read the messages of the periods, the cameras that have none there, and what the collector found missing."""
        sensors: Collection[str | None] = self._sensor_filter or [None]  # None selects all
        for period in self._periods:
            start = _convert_to_datetime(period.start)
            end = _convert_to_datetime(period.end)
            for sensor in sensors:
                for topic, payload in store.read_camera_messages(start, end, sensor):
                    try:
                        self._add_message(topic, payload)
                    except InvalidMessageError as error:
                        self._record_error(f"topic {topic}: {error}")
        for sensor_id, camera in list(store.database.stream_rows("SELECT DISTINCT sensor, camera FROM bins")):
            if self._is_selected(sensor_id, camera):
                messages = self._get_camera(sensor_id, camera)
                messages.has_counts = True
                messages.stored_runs = list(store.read_recorded_runs(sensor_id, camera))

        for gap in store.read_delivery_gaps(None):
            if any(_overlaps_period(gap, period) for period in self._periods):
                self.delivery_warnings[gap.sensor].append(gap.describe_gap())
        for sensor_id in store.read_duplicate_sensor_ids():
            self.delivery_warnings[sensor_id].append("Two devices have used this sensor_id, so their counts are mixed.")

    def finalize_cameras(self, input_name: str) -> list[CameraData]:
        """Return the cameras, sorted by sensor and camera name, with one common period.

        Raises a UserError that names `input_name` if a requested name has no counts, or if the period is undefined.
        """
        names = [name for name, messages in self._cameras.items() if messages.has_counts]
        unknown_options = [
            *(f"--sensor {name}" for name in self._sensor_filter if name not in {sensor for sensor, _ in names}),
            *(f"--camera {name}" for name in self._camera_filter if name not in {camera for _, camera in names}),
        ]
        cameras = self._select_cameras(self.period)
        if cameras and not unknown_options:
            return cameras
        error_message = f"{input_name}: contains no counts messages"
        if unknown_options:
            error_message += f" that match {' and '.join(unknown_options)}"
        elif self.period.is_bounded:
            error_message += " that match --from and --to"
        if self._error_count:
            error_message += f" ({self.skipped_summary})"
        raise UserError(error_message)

    def finalize_comparison(self, input_name: str) -> list[CameraData]:
        """Return the cameras of `finalize_cameras` in the comparison period, or [] if none was requested."""
        if self.comparison_period is None:
            return []
        cameras = self._select_cameras(self.comparison_period)
        if not any(data.bins for data in cameras):
            raise UserError(f"{input_name}: contains no counts messages that match --compare-from and --compare-to")
        return cameras

    def _select_cameras(self, period: ReportPeriod) -> list[CameraData]:
        cameras = [messages for _, messages in sorted(self._cameras.items()) if messages.has_counts]
        precedences = [resolve_precedence(messages.bin_extents, messages.stored_runs) for messages in cameras]
        bin_spans = [
            (extent.start, extent.end)
            for messages, precedence in zip(cameras, precedences, strict=True)
            for extent in messages.bin_extents
            if extent.id not in precedence.replaced_ids
        ]
        counted_period = period.align_to_bins(bin_spans)
        if counted_period is None:
            return []
        return [
            CameraData(messages, precedence, period, counted_period, self._row_cache)
            for messages, precedence in zip(cameras, precedences, strict=True)
        ]

    def _is_selected(self, sensor: str, camera: str) -> bool:
        is_sensor_selected = not self._sensor_filter or sensor in self._sensor_filter
        return is_sensor_selected and (not self._camera_filter or camera in self._camera_filter)

    def _get_camera(self, sensor: str, camera: str) -> CameraMessages:
        if (sensor, camera) not in self._cameras:
            self._cameras[sensor, camera] = CameraMessages(sensor, camera, self._periods)
        return self._cameras[sensor, camera]

    def _add_message(self, topic: str, payload: str | bytes | Raw) -> None:
        topic_parts = topics.parse_topic(topic)
        if topic_parts is None:
            return
        sensor, camera, message_type = topic_parts
        if camera is None or message_type not in REPORTED_MESSAGE_TYPES:
            return
        if not self._is_selected(sensor, camera):
            return

        row_indices: list[int] = []
        speed_samples: list[SpeedSample] = []
        if message_type == topics.COUNTS:
            fields, row_indices, speed_samples = self._decode_counts(payload)
        else:
            fields = decode_json(payload)
        message = validate_message(topic, fields)
        if message.id in self._message_ids:
            return
        self._message_ids.add(message.id)

        camera_messages = self._get_camera(sensor, camera)
        match message:
            case schema.Counts():
                camera_messages.add_counts(message, row_indices, speed_samples)
            case schema.Track():
                camera_messages.add_track(message)
            case schema.Events():
                camera_messages.add_events(message)
            case schema.Activities():
                camera_messages.add_activities(message)

    def _decode_counts(self, payload: str | bytes | Raw) -> tuple[dict[str, Any], list[int], list[SpeedSample]]:
        """Return the other fields of a `counts` payload, the indices of its rows in the row cache, and its speeds."""
        raw_fields = decode_json(payload, _RAW_FIELDS_DECODER)
        rows_json = bytes(raw_fields.pop("rows", b"[]"))
        speeds_json = raw_fields.pop("speeds", b"[]")
        line_speeds_json = raw_fields.pop("line_speeds", b"[]")
        layout_json = bytes(raw_fields.pop("layout", b"{}"))
        fields = {name: decode_json(raw_value, _VALUE_DECODER) for name, raw_value in raw_fields.items()}
        if fields.get("schema", SUPPORTED_SCHEMA_VERSION) != SUPPORTED_SCHEMA_VERSION:
            return fields, [], []  # Validation then reports the version, instead of a row of an unknown format.
        fields["layout"] = self._parse_layout(layout_json)
        return fields, self._row_cache.intern_rows(rows_json), decode_speed_samples(speeds_json, line_speeds_json)

    def _parse_layout(self, layout_json: bytes) -> schema.Layout:
        """Parse each distinct layout once. Its bins share the object."""
        if layout_json not in self._layouts_by_json:
            with translate_validation_errors():
                self._layouts_by_json[layout_json] = schema.Layout.model_validate(decode_json(layout_json))
        return self._layouts_by_json[layout_json]

    def _record_error(self, description: str) -> None:
        self._error_count += 1
        if not self._first_error:
            self._first_error = description


def _overlaps_period(gap: DeliveryGap, period: ReportPeriod) -> bool:
    ends_before = gap.end and period.start is not None and gap.end.timestamp() < period.start
    starts_after = gap.start and period.end is not None and gap.start.timestamp() >= period.end
    return not ends_before and not starts_after


def _convert_to_datetime(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp, timezone.utc)


def _parse_envelope(line: bytes) -> tuple[str, bytes | Raw]:
    """Return the topic and the unparsed payload of one line."""
    if not line.isascii():
        # Some programs save text in NFD, with accents as separate code points.
        text = line.decode(errors="surrogateescape")
        line = unicodedata.normalize("NFC", text).encode(errors="surrogateescape")
    envelope = decode_json(line, _RAW_FIELDS_DECODER)
    topic = decode_json(envelope.get("topic", b"null"), _VALUE_DECODER)
    if not isinstance(topic, str):
        raise InvalidMessageError('expected {"topic": ..., "payload": ...}')
    return topic, envelope.get("payload", b"null")


def _read_bounded_lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield each line, truncated to MAX_LINE_BYTES, which is long enough to be rejected as too large."""
    while chunk := file.readline(MAX_LINE_BYTES):
        yield chunk
        while len(chunk) == MAX_LINE_BYTES and not chunk.endswith(b"\n"):
            chunk = file.readline(MAX_LINE_BYTES)
