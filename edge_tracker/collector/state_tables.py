"""The internal tables that hold one JSON document for each sensor."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

import msgspec

from edge_tracker.collector.database import Database
from edge_tracker.collector.sensor_state import SensorState
from edge_tracker.collector.sequence_ledger import SequenceLedger

State = TypeVar("State", SensorState, SequenceLedger)


class StateTable(Generic[State]):
    def __init__(self, table: str, state_type: type[State]) -> None:
        self._table = table
        self._state_type: type[State] = state_type
        self._decoder: msgspec.json.Decoder[State] = msgspec.json.Decoder(state_type)

    def load_all_states(self, database: Database) -> dict[str, State]:
        rows = database.execute(f"SELECT sensor, state FROM {self._table}")
        return {sensor: self._decoder.decode(text) for sensor, text in rows}

    def load_states(self, database: Database, sensors: Iterable[str]) -> dict[str, State]:
        """Return the state of each of `sensors`, which is the initial state for an unknown one."""
        states = {sensor: self._state_type() for sensor in sensors}
        rows = database.execute_for_values(f"SELECT sensor, state FROM {self._table} WHERE sensor IN :values", states)
        return states | {sensor: self._decoder.decode(text) for sensor, text in rows}

    def save_states(self, database: Database, states: Mapping[str, State]) -> None:
        rows = [{"sensor": sensor, "state": msgspec.json.encode(state).decode()} for sensor, state in states.items()]
        database.insert_rows(self._table, rows, on_conflict="(sensor) DO UPDATE SET state = excluded.state")


SENSOR_STATES = StateTable("sensor_states", SensorState)
SEQUENCE_LEDGERS = StateTable("sequence_ledgers", SequenceLedger)
