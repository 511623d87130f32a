"""Reads what OpenCV does not expose from the header of an MP4 or QuickTime file (ISO/IEC 14496-12)."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

FIRST_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"free", b"skip", b"wide")
BOX_HEADER = struct.Struct(">I4s")
MAX_SIBLING_BOX_COUNT = 1000
MAX_BOX_READ_BYTES = 4_000_000  # further entries of a table are ignored
MAX_REORDER_SAMPLE_COUNT = 100_000  # the frames that are examined for runs of B-frames
SECONDS_FROM_1904_TO_1970 = 2_082_844_800
EMPTY_EDIT_MEDIA_TIME = -1


@dataclass(frozen=True)
class Mp4Timing:
    """The timing of a video track with a constant frame rate."""

    fps: float
    frame_count: int  # without the frames that the edit list hides
    # The largest number of frame intervals between two reference frames, as far as the frame order shows.
    reference_spacing: int


class Mp4Creation(NamedTuple):
    unix_time: int  # as stored: some cameras store their local time instead of UTC
    metadata: bytes  # the content of the boxes in which a camera identifies itself


class _Box(NamedTuple):
    file: BinaryIO
    start: int  # of the content
    end: int

    def find_children(self, box_type: bytes) -> Iterator[_Box]:
        position = self.start
        for _ in range(MAX_SIBLING_BOX_COUNT):
            if position + BOX_HEADER.size > self.end:
                return
            self.file.seek(position)
            size, child_type = BOX_HEADER.unpack(self.file.read(BOX_HEADER.size))
            if size == 1:
                size = int.from_bytes(self.file.read(8), "big")
            elif size == 0:
                size = self.end - position
            if size < BOX_HEADER.size:
                return
            if child_type == box_type:
                yield _Box(self.file, self.file.tell(), min(position + size, self.end))
            position += size

    def read_descendant(self, *box_types: bytes) -> bytes:
        """Return the content of the first box at this path, or no bytes if there is none."""
        if not box_types:
            self.file.seek(self.start)
            return self.file.read(min(max(self.end - self.start, 0), MAX_BOX_READ_BYTES))
        child = next(self.find_children(box_types[0]), None)
        return child.read_descendant(*box_types[1:]) if child else b""


def is_mp4(first_bytes: bytes) -> bool:
    return first_bytes[4:8] in FIRST_BOX_TYPES


def read_mp4_timing(path: Path) -> Mp4Timing | None:
    """Return None for another format, a damaged header, a fragmented file or a variable frame rate."""
    with path.open("rb") as file:
        movie = _find_movie_box(file)
        if movie is None or next(movie.find_children(b"mvex"), None):
            return None
        for track in movie.find_children(b"trak"):
            if track.read_descendant(b"mdia", b"hdlr")[8:12] == b"vide":
                try:
                    return _parse_timing(movie, track)
                except struct.error:
                    return None
    return None


def read_mp4_creation(path: Path) -> Mp4Creation | None:
    with path.open("rb") as file:
        movie = _find_movie_box(file)
        if movie is None:
            return None
        try:
            creation_time, _ = _parse_media_header(movie.read_descendant(b"mvhd"))
        except struct.error:
            return None
        metadata = movie.read_descendant(b"udta") + movie.read_descendant(b"meta")
    return Mp4Creation(creation_time - SECONDS_FROM_1904_TO_1970, metadata)


def _find_movie_box(file: BinaryIO) -> _Box | None:
    if not is_mp4(file.read(BOX_HEADER.size)):
        return None
    return next(_Box(file, 0, os.fstat(file.fileno()).st_size).find_children(b"moov"), None)


def _parse_media_header(content: bytes) -> tuple[int, int]:
    """Return the creation time and the ticks per second of an `mvhd` or `mdhd` box."""
    has_64_bit_times = content[:1] == b"\x01"
    creation_time, _, ticks_per_second = struct.unpack_from(">QQI" if has_64_bit_times else ">III", content, 4)
    return creation_time, ticks_per_second


def _parse_timing(movie: _Box, track: _Box) -> Mp4Timing | None:
    _, ticks_per_second = _parse_media_header(track.read_descendant(b"mdia", b"mdhd"))
    sample_counts, sample_durations = _read_sample_table(track, b"stts")
    if len(sample_counts) == 0 or ticks_per_second == 0:
        return None
    # The last sample's duration is often arbitrary.
    regular_durations = sample_durations[:-1] if len(sample_counts) > 1 and sample_counts[-1] == 1 else sample_durations
    frame_ticks = int(regular_durations[0])
    if frame_ticks <= 0 or (regular_durations != frame_ticks).any() or (sample_counts < 0).any():
        return None

    fps = ticks_per_second / frame_ticks
    frame_count = int(sample_counts.sum())
    edited_seconds = _read_edited_duration(movie, track)
    if edited_seconds:
        frame_count = min(frame_count, round(edited_seconds * fps))
    offset_counts, offset_ticks = _read_sample_table(track, b"ctts")
    offset_counts = offset_counts.clip(0, MAX_REORDER_SAMPLE_COUNT)
    is_examined = offset_counts.cumsum() <= MAX_REORDER_SAMPLE_COUNT
    offsets = np.repeat(offset_ticks[is_examined], offset_counts[is_examined]) / frame_ticks
    return Mp4Timing(fps, frame_count, _measure_reference_spacing(np.arange(len(offsets)) + offsets))


def _read_sample_table(track: _Box, box_type: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the run lengths and the values of an `stts` or `ctts` box."""
    entries = track.read_descendant(b"mdia", b"minf", b"stbl", box_type)[8:]
    table = np.frombuffer(entries, ">i4", count=len(entries) // 8 * 2).astype(np.int64)
    return table[0::2], table[1::2]


def _read_edited_duration(movie: _Box, track: _Box) -> float | None:
    """Return the seconds that the edit list shows. A file that was cut without re-encoding hides its first frames."""
    content = track.read_descendant(b"edts", b"elst")
    _, ticks_per_second = _parse_media_header(movie.read_descendant(b"mvhd"))
    if not content or ticks_per_second == 0:
        return None
    edits = struct.iter_unpack(">QqI" if content[:1] == b"\x01" else ">IiI", content[8:])
    return sum(ticks for ticks, media_time, _ in edits if media_time != EMPTY_EDIT_MEDIA_TIME) / ticks_per_second


def _measure_reference_spacing(display_indices: np.ndarray) -> int:
    """`display_indices` has the position of each frame in display order, listed in decoding order."""
    if len(display_indices) < 2:
        return 1
    latest_indices = np.maximum.accumulate(display_indices)
    anchor_spacing = max(round(np.diff(latest_indices).max()), 1)  # between I- and P-frames
    # B-frames are stored out of display order only if the middle one of a run is a reference for the others.
    has_b_pyramid = (np.diff(display_indices[display_indices < latest_indices]) < 0).any()
    return math.ceil(anchor_spacing / 2) if has_b_pyramid else anchor_spacing
