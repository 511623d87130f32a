"""What a source skipped or assumed, as the count bins record it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class InputFaults:
    """The faults that were found at `time`, since the previous record."""

    time: float
    damaged_frame_count: int = 0
    stray_timestamp_count: int = 0
    skipped_file_count: int = 0
    assumed_fps: float | None = None  # applies from `time` on
