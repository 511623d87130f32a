"""Updates each sensor's state and sequence ledger, and the public tables `sensors` and `cameras`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from edge_tracker.collector.database import Database
from edge_tracker.collector.message_rows import StatusMessage
from edge_tracker.collector.sensor_state import SensorState
from edge_tracker.collector.state_tables import SENSOR_STATES, SEQUENCE_LEDGERS
from edge_tracker.collector.tables import format_unix_time
from edge_tracker.protocol import schema, topics


def update_states(database: Database, messages: Sequence[schema.Message | StatusMessage], received_time: float) -> None:
    """Apply `messages` in order. They must not include duplicates, such as a retained health that is already stored."""
    messages = [message for message in messages if not isinstance(message, schema.IndividualMessage)]
    states = SENSOR_STATES.load_states(database, {message.sensor for message in messages})
    for message in messages:
        state = states[message.sensor]
        if isinstance(message, StatusMessage):
            state.apply_status(message.status, received_time)
        elif isinstance(message, schema.Health):
            state.apply_health(message, received_time)
        elif isinstance(message, schema.Counts):
            state.apply_counts(message, received_time)
    SENSOR_STATES.save_states(database, states)
    sensor_rows = [{"sensor": sensor, "status": state.status} for sensor, state in states.items() if state.heard_time]
    database.insert_rows("sensors", sensor_rows, on_conflict="(sensor) DO UPDATE SET status = excluded.status")
    _write_cameras(database, states)


def update_ledgers(database: Database, messages: Sequence[schema.Message | StatusMessage]) -> set[str]:
    """Record the sequence numbers in `messages`, duplicates included. Return the sensors that need a receipt."""
    ledgers = SEQUENCE_LEDGERS.load_states(database, {message.sensor for message in messages})
    receipt_sensors = set()
    for message in messages:
        ledger = ledgers[message.sensor]
        if isinstance(message, schema.NumberedMessage):
            ledger.record_message(message)
            needs_receipt = isinstance(message, schema.Counts) and message.sequence is not None
        elif isinstance(message, schema.Health):
            ledger.record_health(message)
            needs_receipt = message.device is not None
        else:
            needs_receipt = isinstance(message, StatusMessage) and message.status == topics.STATUS_ONLINE
        if needs_receipt:
            receipt_sensors.add(message.sensor)
    SEQUENCE_LEDGERS.save_states(database, {sensor: ledger for sensor, ledger in ledgers.items() if ledger.streams})
    return receipt_sensors


def _write_cameras(database: Database, states: Mapping[str, SensorState]) -> None:
    database.execute_for_values("DELETE FROM cameras WHERE sensor IN :values", states)
    rows = [
        {
            "sensor": sensor,
            "camera": camera.name,
            "state": camera.state,
            "turned": camera.turned,
            "frames_per_second": camera.frames_per_second,
            "last_heard": format_unix_time(state.health.received_time),
        }
        for sensor, state in states.items()
        if state.health is not None and not state.is_retired
        for camera in state.health.cameras
    ]
    database.insert_rows("cameras", rows)
