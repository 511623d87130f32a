"""A time interval on the source clock."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class TimeInterval:
    start: float  # seconds
    end: float
