"""The part of the collector's `MessageStore` that the report reads. The report may not import the collector."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Protocol

from edge_tracker.protocol.run_precedence import RunExtent


class DeliveryGap(Protocol):
    @property
    def sensor(self) -> str: ...

    @property
    def start(self) -> datetime | None: ...

    @property
    def end(self) -> datetime | None: ...

    def describe_gap(self) -> str: ...


class Database(Protocol):
    @property
    def name(self) -> str: ...

    def stream_rows(self, query: str, /) -> Iterable[Sequence[Any]]: ...


class MessageSource(Protocol):
    @property
    def database(self) -> Database: ...

    def read_camera_messages(
        self, start: datetime | None, end: datetime | None, sensor: str | None
    ) -> Iterable[tuple[str, str]]: ...

    def read_recorded_runs(self, sensor: str, camera: str) -> Iterable[RunExtent]: ...

    def read_delivery_gaps(self, sensor: str | None) -> Iterable[DeliveryGap]: ...

    def read_duplicate_sensor_ids(self) -> Iterable[str]: ...
