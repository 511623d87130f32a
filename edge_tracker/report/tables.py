"""A table with typed columns, which the page and the workbook both display."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

# A "time" is a timestamp, a "duration" is in seconds, and a "percentage" or "change" is a fraction.
ColumnType = Literal["text", "count", "total", "decimal", "factor", "percentage", "change", "time", "duration"]
Cell = str | float | None  # None is an unknown or unobserved value


class Column(NamedTuple):
    title: str
    type: ColumnType = "text"


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]

    def __bool__(self) -> bool:
        return bool(self.rows)
