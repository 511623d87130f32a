"""The .tracks file: a recording's tracks and observed intervals, from which it can be counted again.

The file is a signature line, a JSON line with the format version and the RecordingInfo, and a gzip stream of records.
A record is a kind byte, a 32-bit length and a payload: either a batch of tracks or a JSON object.
"""

from __future__ import annotations

import gzip
import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.errors import UserError

SUFFIX = ".tracks"
SIGNATURE = b"edge-tracker tracks\n"
FORMAT_VERSION = 1
STEPS_PER_PIXEL = 16
MAX_SCORE_STEP = 255
COLUMN_COUNT = 7  # id, class, score and four box coordinates
COLUMN_BYTES = 4
COMPRESSION_LEVEL = 4
MAX_RECORD_BYTES = 2**28
READ_BLOCK_BYTES = 2**20

TRACKS_KIND = b"T"
JSON_KIND = b"J"
RECORD_HEADER = struct.Struct("<cI")  # kind, payload length
TRACKS_HEADER = struct.Struct("<dII")  # finalized_until, row count, ended count

Record = Tracks | dict[str, Any]
Polygons = list[list[list[float]]]


@dataclass(frozen=True)
class RecordingInfo:
    start_time: float  # the Unix time of recording time 0
    start_time_source: str  # a schema.StartTimeSource
    recording_id: str  # a hash of the video
    model_digest: str | None  # None for recorded detections
    duration_seconds: float
    source_paths: tuple[str, ...]  # absolute
    fps: float | None
    timezone: str | None  # None for the system's
    excluded_polygons: Polygons  # the camera's `masks` and `exclude` at the time of tracking


def is_track_file(source: str) -> bool:
    return Path(source).suffix.lower() == SUFFIX and "://" not in source and not Path(source).is_dir()


def round_tracks(tracks: Tracks) -> Tracks:
    """Return `tracks` with the precision of the file, so that counting before and after saving gives equal results."""
    return replace(
        tracks,
        xyxy=np.rint(tracks.xyxy * STEPS_PER_PIXEL) / STEPS_PER_PIXEL,
        scores=np.rint(tracks.scores * MAX_SCORE_STEP) / MAX_SCORE_STEP,
    )


class TrackFileWriter:
    """Writes a temporary file that only its owner can read. It replaces `path` in `commit_file`."""

    def __init__(self, path: Path, info: RecordingInfo) -> None:
        self._path = path
        self._temporary_path = path.with_name(f"{path.name}.partial")
        self._file = os.fdopen(os.open(self._temporary_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")
        self._file.write(SIGNATURE + json.dumps({"version": FORMAT_VERSION, "info": asdict(info)}).encode() + b"\n")
        self._stream = gzip.GzipFile("", "wb", COMPRESSION_LEVEL, self._file, mtime=0)

    def write_record(self, record: Record) -> None:
        if isinstance(record, Tracks):
            kind, payload = TRACKS_KIND, _encode_tracks(record)
        else:
            kind, payload = JSON_KIND, json.dumps(record).encode()
        self._stream.write(RECORD_HEADER.pack(kind, len(payload)) + payload)

    def commit_file(self) -> None:
        self._stream.close()
        self._file.flush()
        os.fsync(self._file.fileno())
        self._temporary_path.replace(self._path)

    def close(self) -> None:
        """Delete the file, unless it was committed."""
        self._temporary_path.unlink(missing_ok=True)
        with self._file:
            self._stream.close()


def verify_track_file(path: Path) -> RecordingInfo:
    """Return the file's information, or raise UserError if any part of the file is damaged or missing."""
    with _open_track_file(path) as (info, stream):
        if not stream.read(1):
            raise EOFError
        while stream.read(READ_BLOCK_BYTES):  # gzip verifies its checksum at the end
            pass
    return info


def read_records(path: Path) -> Iterator[Record]:
    with _open_track_file(path) as (_, stream):
        while header := stream.read(RECORD_HEADER.size):
            kind, length = RECORD_HEADER.unpack(header)
            payload = stream.read(min(length, MAX_RECORD_BYTES))
            yield _decode_tracks(payload) if kind == TRACKS_KIND else json.loads(payload)


@contextmanager
def _open_track_file(path: Path) -> Iterator[tuple[RecordingInfo, gzip.GzipFile]]:
    with path.open("rb") as file:
        if file.read(len(SIGNATURE)) != SIGNATURE:
            raise UserError(f"{path}: not a track file written by `run --save-tracks`")
        try:
            info = _read_info(path, file)
            with gzip.GzipFile(fileobj=file) as stream:
                yield info, stream
        except (EOFError, ValueError, KeyError, TypeError, gzip.BadGzipFile, zlib.error, struct.error):
            raise UserError(f"{path}: damaged or truncated; write it again with `run --save-tracks`") from None


def _read_info(path: Path, file: IO[bytes]) -> RecordingInfo:
    header = json.loads(file.readline(MAX_RECORD_BYTES))
    if header["version"] > FORMAT_VERSION:
        raise UserError(f"{path}: written by a newer edge-tracker (format {header['version']}); upgrade to read it")
    info = RecordingInfo(**header["info"])
    return replace(info, source_paths=tuple(info.source_paths))


def _encode_tracks(tracks: Tracks) -> bytes:
    # The differences between consecutive rows are small. Grouping their bytes by significance makes them compress.
    columns = np.column_stack(
        [tracks.ids, tracks.classes, tracks.scores * MAX_SCORE_STEP, tracks.xyxy * STEPS_PER_PIXEL]
    )
    differences = np.diff(np.rint(columns).astype("<i4"), axis=0, prepend=np.zeros((1, COLUMN_COUNT), "<i4"))
    byte_planes = np.ascontiguousarray(differences, "<i4").view(np.uint8).T
    header = TRACKS_HEADER.pack(tracks.finalized_until, len(tracks.ids), len(tracks.ended))
    ended_ids = np.array(tracks.ended, "<i4")
    return header + tracks.times.astype("<f8").tobytes() + ended_ids.tobytes() + byte_planes.tobytes()


def _decode_tracks(payload: bytes) -> Tracks:
    finalized_until, row_count, ended_count = TRACKS_HEADER.unpack_from(payload)
    times = np.frombuffer(payload, "<f8", row_count, TRACKS_HEADER.size)
    ended_ids = np.frombuffer(payload, "<i4", ended_count, TRACKS_HEADER.size + times.nbytes)
    byte_planes = np.frombuffer(payload[TRACKS_HEADER.size + times.nbytes + ended_ids.nbytes :], np.uint8)
    differences = np.ascontiguousarray(byte_planes.reshape(COLUMN_COUNT * COLUMN_BYTES, row_count).T).view("<i4")
    columns = differences.cumsum(axis=0, dtype=int)
    return Tracks(
        finalized_until,
        ids=columns[:, 0],
        times=times.copy(),
        xyxy=columns[:, 3:] / STEPS_PER_PIXEL,
        scores=columns[:, 2] / MAX_SCORE_STEP,
        classes=columns[:, 1],
        ended=tuple(ended_ids.tolist()),
    )
