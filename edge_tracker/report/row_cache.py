"""The rows of `counts` messages as one flat type, and a cache that parses each distinct row once."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Raw
from msgspec.json import Decoder
from pydantic import TypeAdapter

from edge_tracker.protocol import schema
from edge_tracker.protocol.parsing import InvalidMessageError, decode_json, translate_validation_errors

SECONDS_DECIMALS = 3

_ROW_ADAPTER: TypeAdapter[schema.Row] = TypeAdapter(schema.Row)
_RAW_LIST_DECODER = Decoder(list[Raw])


class CountRow(NamedTuple):
    """A `schema.Row` of any kind. Fields that the kind does not have are None."""

    kind: str
    class_name: str
    road_user_count: int
    name: str | None = None  # of the line or zone
    direction: str | None = None
    origin: str | None = None
    destination: str | None = None
    turn: str | None = None
    second_class_name: str | None = None
    dwell_seconds: float | None = None
    occupied_seconds: float | None = None
    peak_occupancy: int | None = None

    @property
    def key(self) -> tuple[str | None, ...]:
        """The fields that identify what is counted."""
        return (
            self.kind,
            self.name,
            self.direction,
            self.origin,
            self.destination,
            self.turn,
            self.class_name,
            self.second_class_name,
        )


class RowCache:
    """Interns count rows by their JSON text. A year of bins contains millions of rows, but few distinct ones."""

    def __init__(self) -> None:
        self.rows: list[CountRow] = []
        self._index_by_json: dict[bytes, int] = {}

    def intern_rows(self, rows_json: bytes) -> list[int]:
        """Return the index in `rows` of each element of the JSON array `rows_json`."""
        raw_rows = decode_json(rows_json, _RAW_LIST_DECODER)
        if len(raw_rows) > schema.MAX_ROWS:
            raise InvalidMessageError(f"rows: expected at most {schema.MAX_ROWS} items, got {len(raw_rows)}")
        try:
            return list(map(self._index_by_json.__getitem__, map(bytes, raw_rows)))
        except KeyError:
            return [self._intern_row(bytes(raw_row)) for raw_row in raw_rows]

    def merge_rows(self, row_indices: list[int]) -> list[int]:
        """Add up the rows at `row_indices` that have equal keys, and return the indices of the results."""
        merged_rows: dict[tuple[str | None, ...], CountRow] = {}
        for row_index in row_indices:
            row = self.rows[row_index]
            key = row.key
            merged_rows[key] = _add_rows(merged_rows[key], row) if key in merged_rows else row
        return [self._append_row(row) for row in merged_rows.values()]

    def _intern_row(self, row_json: bytes) -> int:
        if row_json not in self._index_by_json:
            self._index_by_json[row_json] = self._append_row(_parse_row(row_json))
        return self._index_by_json[row_json]

    def _append_row(self, row: CountRow) -> int:
        self.rows.append(row)
        return len(self.rows) - 1


def _parse_row(row_json: bytes) -> CountRow:
    with translate_validation_errors():
        row = _ROW_ADAPTER.validate_python(decode_json(row_json))
    common_fields = (row.kind, row.class_, row.count)
    match row:
        case schema.LineRow():
            return CountRow(*common_fields, name=row.name, direction=row.direction)
        case schema.ZoneRow():
            return CountRow(
                *common_fields,
                name=row.name,
                dwell_seconds=row.dwell_seconds,
                occupied_seconds=row.occupied_seconds,
                peak_occupancy=row.peak,
            )
        case schema.MovementRow():
            return CountRow(*common_fields, origin=row.from_, destination=row.to, turn=row.turn)
        case schema.ConflictRow():
            return CountRow(*common_fields, second_class_name=row.second_class)
        case schema.TrackRow():
            return CountRow(*common_fields)


def _add_rows(first: CountRow, second: CountRow) -> CountRow:
    peak_occupancy = None
    if first.peak_occupancy is not None and second.peak_occupancy is not None:
        peak_occupancy = max(first.peak_occupancy, second.peak_occupancy)
    return second._replace(
        road_user_count=first.road_user_count + second.road_user_count,
        dwell_seconds=_add_durations(first.dwell_seconds, second.dwell_seconds),
        occupied_seconds=_add_durations(first.occupied_seconds, second.occupied_seconds),
        peak_occupancy=peak_occupancy,
    )


def _add_durations(first_seconds: float | None, second_seconds: float | None) -> float | None:
    """Return the sum, which is unknown (None) if either duration is."""
    if first_seconds is None or second_seconds is None:
        return None
    return round(first_seconds + second_seconds, SECONDS_DECIMALS)
