"""The display of `edge-tracker watch`: each sensor's status and faults, and its counts since the command started."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass, field

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from edge_tracker.collector.faults import SENSOR_SILENT, Faults, find_faults
from edge_tracker.collector.message_rows import StatusMessage, parse_received_message
from edge_tracker.collector.running_counts import CountKey, RunningCounts
from edge_tracker.collector.sensor_state import OFFLINE_STATUSES, SensorState
from edge_tracker.collector.sequence_ledger import SequenceLedger
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.protocol import parsing, schema, topics
from edge_tracker.protocol.receipts import Receipt, parse_receipt

DISPLAYED_MESSAGE_TYPES = (topics.STATUS, topics.HEALTH, topics.COUNTS, topics.EVENTS, topics.TRACKS)
MAX_RECENT_IDS = 100_000  # kept for deduplication; at this limit, the older half is evicted
STATUS_STYLES = {topics.STATUS_ONLINE: "green", topics.STATUS_STOPPED: "yellow", topics.STATUS_OFFLINE: "bold red"}


@dataclass
class _WatchedSensor:
    state: SensorState = field(default_factory=SensorState)
    ledger: SequenceLedger = field(default_factory=SequenceLedger)  # what the collector has, according to `receipt`
    receipt: Receipt | None = None
    faults: Faults = field(default_factory=dict)
    counts_by_camera: dict[str, RunningCounts] = field(default_factory=lambda: defaultdict(RunningCounts))

    def add_health(self, health: schema.Health, now: float) -> None:
        # The first health is usually the retained one, whose age only its own timestamp shows.
        is_first = self.state.health is None and health.clock_synced is not False
        self.state.apply_health(health, min(now, health.time.timestamp()) if is_first else now)
        self.ledger.record_health(health)

    def add_receipt(self, receipt: Receipt, now: float) -> None:
        self.receipt = receipt
        for stream_receipt in receipt.streams:
            self.ledger.record_receipt(stream_receipt)
        if receipt.duplicate_sensor_id:
            self.state.duplicate_id_time = now

    def update_faults(self, now: float) -> None:
        self.faults = find_faults(self.state, self.faults, now, listening_time=0.0)

    def list_warnings(self) -> list[str]:
        warnings = [
            f"{key.camera}: {description}" if key.camera else description
            for key, description in self.faults.items()
            if not (key.fault == SENSOR_SILENT and self.state.status in OFFLINE_STATUSES)  # shown as the status
        ]
        if self.state.health:
            warnings += self.state.health.list_warnings()
        if self.receipt:
            missing_messages = self.ledger.count_missing_messages()
            warnings += missing_messages._replace(lost_individual=self.receipt.missing_individual).list_warnings()
        for camera, counts in self.counts_by_camera.items():
            if counts.has_run_conflict:
                warnings.append(f"{camera}: a different recording of the same time was replaced")
        return warnings


class StatusTable:
    """Accumulates received messages. It is a rich renderable."""

    def __init__(self) -> None:
        self._sensors: dict[str, _WatchedSensor] = defaultdict(_WatchedSensor)
        self._recent_ids: dict[str, None] = {}  # an insertion-ordered set
        self._invalid_message_count = 0

    def add_message(self, topic: str, payload: bytes) -> None:
        now = time.time()
        root, _, receipt_sensor = topic.partition("/")
        try:
            if root == topics.RECEIPT_TOPIC_ROOT:
                if payload:
                    self._sensors[receipt_sensor].add_receipt(parse_receipt(payload), now)
                return
            message = parse_received_message(topic, payload)
        except parsing.InvalidMessageError:
            self._invalid_message_count += 1
            return
        if isinstance(message, StatusMessage):
            state = self._sensors[message.sensor].state
            state.apply_status(message.status, now)
            state.status_time = 0.0  # a display needs no grace period
        elif message is not None and self._record_new_message_id(message.id):
            self._add_sensor_message(self._sensors[message.sensor], message, now)

    def get_faults_by_sensor(self) -> dict[str, Faults]:
        """Return the current faults of every known sensor."""
        return {name: sensor.faults for name, sensor in self._update_known_sensors().items()}

    def __rich__(self) -> Group:
        sensors = self._update_known_sensors()
        counts_table = _render_counts(sensors)  # first: compute_totals sets has_run_conflict, which the warnings use
        sections = [_render_sensors(sensors), "", counts_table]
        if self._invalid_message_count:
            sections.append(Text(f"{self._invalid_message_count} invalid messages", "yellow"))
        return Group(*sections)

    def _record_new_message_id(self, message_id: str) -> bool:
        """Record `message_id`, and return False if it is a duplicate."""
        if message_id in self._recent_ids:
            return False
        self._recent_ids[message_id] = None
        if len(self._recent_ids) > MAX_RECENT_IDS:
            self._recent_ids = dict.fromkeys(list(self._recent_ids)[MAX_RECENT_IDS // 2 :])
        return True

    def _add_sensor_message(self, sensor: _WatchedSensor, message: schema.Message, now: float) -> None:
        if isinstance(message, schema.Health):
            sensor.add_health(message, now)
        elif isinstance(message, schema.CameraMessage):
            sensor.state.heard_time = now
            if isinstance(message, schema.Counts):
                sensor.state.apply_counts(message, now)
            sensor.counts_by_camera[message.camera].add_message(message)

    def _update_known_sensors(self) -> dict[str, _WatchedSensor]:
        """Return the sensors by name, without those that are retired or have only a receipt."""
        now = time.time()
        sensors = {
            name: sensor
            for name, sensor in sorted(self._sensors.items())
            if sensor.state.heard_time and not sensor.state.is_retired
        }
        for sensor in sensors.values():
            sensor.update_faults(now)
        return sensors


def _render_sensors(sensors: dict[str, _WatchedSensor]) -> RenderableType:
    if not sensors:
        return "No message has been received from any sensor."
    table = Table("Sensor", "Status", "Cameras", "CPU", "Outbox", "Warnings", box=None, header_style="bold")
    # Sensors with faults come first. Cells are Text, so that names are not parsed as markup.
    for name in sorted(sensors, key=lambda name: not sensors[name].faults):
        state = sensors[name].state
        cells = ["", "", ""]
        if health := state.health:
            camera_states = ", ".join(f"{camera.name} {camera.state}" for camera in health.cameras)
            cells = [camera_states, f"{health.cpu_percent:.0f}%", str(health.outbox_depth)]
        cells.append("; ".join(sensors[name].list_warnings()))
        table.add_row(Text(name), Text(state.status, STATUS_STYLES[state.status]), *map(Text, cells))
    return table


def _render_counts(sensors: dict[str, _WatchedSensor]) -> RenderableType:
    totals_by_camera = {
        (name, camera): counts.compute_totals()
        for name, sensor in sensors.items()
        for camera, counts in sorted(sensor.counts_by_camera.items())
    }
    counted_classes = {key.class_name for totals in totals_by_camera.values() for key in totals}
    class_names = [class_name for class_name in CLASS_NAMES if class_name in counted_classes]
    if not class_names:
        return ""
    table = Table("Sensor", "Camera", "Counted", box=None, header_style="bold")
    for class_name in class_names:
        table.add_column(class_name, justify="right")
    for (name, camera), totals in totals_by_camera.items():
        for label in sorted({key.label for key in totals}):
            count_cells = [str(totals[CountKey(label, class_name)]) for class_name in class_names]
            table.add_row(Text(name), Text(camera), Text(label), *count_cells)
    return table
