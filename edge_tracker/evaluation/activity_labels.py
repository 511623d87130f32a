"""Activity segments in the format of the ATARS dataset, from CSV tables or from published messages.

A label such as `13v+` consists of the origin, the destination, `v` (vehicle) or `p` (pedestrian), and `+` for a group.
"""

from __future__ import annotations

import csv
import gzip
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from edge_tracker.errors import UserError

FPS = 30  # of the frame numbers in the labels
MAX_FRAME_COUNT = 10_000_000  # summed over all videos
REQUIRED_COLUMNS = ("video", "class", "start_frame", "end_frame_exclusive")
LABEL_PATTERN = r"[1-8]{2}[vp]\+?"


class ActivitySegment(NamedTuple):
    video: str
    label: str
    start_frame: int
    end_frame: int  # exclusive
    confidence: float = 1.0


def read_activity_table(path: Path) -> list[ActivitySegment]:
    """Read a CSV file, which may be gzipped, with REQUIRED_COLUMNS and an optional `confidence` column."""
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open_file(path, "rt", encoding="utf-8-sig", newline="") as file:
            return _parse_table(file, path)
    except (UnicodeError, csv.Error, gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path}: not a CSV table in UTF-8") from None


def convert_published_activities(
    records: Iterable[tuple[float, float, str, float]], video: str, origin_time: float
) -> list[ActivitySegment]:
    """Convert (start time, seconds, label, confidence) records to segments whose frame 0 is at `origin_time`."""
    segments = []
    for start_time, duration_seconds, label, confidence in records:
        start_frame = round((start_time - origin_time) * FPS)
        end_frame = round((start_time + duration_seconds - origin_time) * FPS)
        segments.append(ActivitySegment(video, label, start_frame, end_frame, confidence))
    return segments


def _parse_table(lines: Iterable[str], path: Path) -> list[ActivitySegment]:
    reader = csv.reader(lines, skipinitialspace=True)
    stripped_rows = ([cell.strip() for cell in row] for row in reader)
    rows = (row for row in stripped_rows if any(row))

    header = [column_name.lower() for column_name in next(rows, [])]
    missing_columns = [column_name for column_name in REQUIRED_COLUMNS if column_name not in header]
    if missing_columns:
        raise UserError(
            f"{path}: the first line must be a comma-separated header; missing: {', '.join(missing_columns)}"
        )

    segments = []
    for row in rows:
        try:
            segments.append(_parse_segment(dict(zip(header, row, strict=False))))
        except KeyError as error:
            raise UserError(f"{path}: line {reader.line_num}: no value in column {error}") from None
        except ValueError as error:
            raise UserError(f"{path}: line {reader.line_num}: {error}") from None
    return segments


def _parse_segment(row: dict[str, str]) -> ActivitySegment:
    label = row["class"]
    try:
        start_frame = int(row["start_frame"])
        end_frame = int(row["end_frame_exclusive"])
        confidence = float(row.get("confidence") or 1)
    except ValueError:
        raise ValueError("start_frame and end_frame_exclusive must be integers, and confidence a number") from None

    if not re.fullmatch(LABEL_PATTERN, label):
        raise ValueError(f"class must be a label such as 13v+, got {label!r}")
    if not 0 <= start_frame <= end_frame <= MAX_FRAME_COUNT:
        raise ValueError(
            f"expected 0 <= start_frame <= end_frame_exclusive <= {MAX_FRAME_COUNT}, got {start_frame} and {end_frame}"
        )
    if not 0 <= confidence <= 1:
        raise ValueError(f"confidence must be in [0, 1], got {confidence}")
    return ActivitySegment(row["video"], label, start_frame, end_frame, confidence)
