"""What a source has skipped or assumed, so that it can be published with the counts."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class InputQuality:
    """Totals since a source was opened."""

    damaged_frame_count: int = 0  # frames that could not be decoded, or that a truncated file lacks
    repaired_timestamp_count: int = 0  # stray, repeated, wrapped or backward timestamps
    gap_count: int = 0
    gap_seconds: float = 0.0
    overlap_seconds: float = 0.0  # video that was skipped, because an earlier file covers the same time
    unreadable_file_count: int = 0
    is_frame_rate_assumed: bool = False  # the times come from the camera's `fps`, not from the source

    def subtract(self, earlier: InputQuality) -> InputQuality:
        """Return the increase of each total since `earlier`."""
        return replace(
            self,
            damaged_frame_count=self.damaged_frame_count - earlier.damaged_frame_count,
            repaired_timestamp_count=self.repaired_timestamp_count - earlier.repaired_timestamp_count,
            gap_count=self.gap_count - earlier.gap_count,
            gap_seconds=self.gap_seconds - earlier.gap_seconds,
            overlap_seconds=self.overlap_seconds - earlier.overlap_seconds,
            unreadable_file_count=self.unreadable_file_count - earlier.unreadable_file_count,
        )


class InputQualityRecorder:
    """Accumulates an `InputQuality`. Each change replaces `totals`, so that another thread can read it."""

    def __init__(self) -> None:
        self.totals = InputQuality()

    def add_damaged_frames(self, frame_count: int) -> None:
        self.totals = replace(self.totals, damaged_frame_count=self.totals.damaged_frame_count + frame_count)

    def add_repaired_timestamp(self) -> None:
        self.totals = replace(self.totals, repaired_timestamp_count=self.totals.repaired_timestamp_count + 1)

    def add_gap(self, seconds: float) -> None:
        totals = self.totals
        self.totals = replace(totals, gap_count=totals.gap_count + 1, gap_seconds=totals.gap_seconds + seconds)

    def add_overlap(self, seconds: float) -> None:
        self.totals = replace(self.totals, overlap_seconds=self.totals.overlap_seconds + seconds)

    def add_unreadable_file(self) -> None:
        self.totals = replace(self.totals, unreadable_file_count=self.totals.unreadable_file_count + 1)

    def mark_frame_rate_assumed(self) -> None:
        self.totals = replace(self.totals, is_frame_rate_assumed=True)
