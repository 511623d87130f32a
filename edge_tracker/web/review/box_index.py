"""Finds the boxes of a recording at any time. They are kept in a temporary file, since a day has millions."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.pipeline.tracking_pipeline import MAX_FRAME_GAP_SECONDS

ROW_DTYPE = np.dtype([("time", "f8"), ("id", "i8"), ("xyxy", "f4", 4), ("class_id", "i1")])
MIN_ROWS_PER_CHUNK = 2000
TIME_TOLERANCE_SECONDS = 1e-3


class TrackBox(NamedTuple):
    track_id: int
    class_id: int
    xyxy: np.ndarray  # (4,) pixels


class BoxIndex:
    """Call `add_tracks` for every batch, then `finish_writing`, and then the other methods."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._pending_batches: list[Tracks] = []
        self._pending_row_count = 0
        self._chunk_offsets = [0]  # in bytes, with the end of the file last
        self._chunk_spans: list[tuple[float, float]] = []  # the first and last time of each chunk
        self._chunk_span_array = np.empty((0, 2))

    def add_tracks(self, tracks: Tracks) -> None:
        if len(tracks.ids):
            self._pending_batches.append(tracks)
            self._pending_row_count += len(tracks.ids)
        if self._pending_row_count >= MIN_ROWS_PER_CHUNK:
            self._write_chunk()

    def finish_writing(self) -> None:
        if self._pending_batches:
            self._write_chunk()
        self._chunk_span_array = np.array(self._chunk_spans).reshape(-1, 2)

    def interpolate_boxes(self, time: float) -> Iterator[TrackBox]:
        """Yield the box of each track that exists at `time`, interpolated between its observations."""
        rows = self.read_rows(time - MAX_FRAME_GAP_SECONDS, time + MAX_FRAME_GAP_SECONDS)
        track_ids, first_indices = np.unique(rows["id"], return_index=True)
        for track_id, track_rows in zip(track_ids.tolist(), np.split(rows, first_indices[1:]), strict=False):
            times = track_rows["time"]
            if times[0] - TIME_TOLERANCE_SECONDS <= time <= times[-1] + TIME_TOLERANCE_SECONDS:
                xyxy = np.array([np.interp(time, times, coordinates) for coordinates in track_rows["xyxy"].T])
                yield TrackBox(track_id, int(track_rows["class_id"][-1]), xyxy)

    def read_rows(self, start: float, end: float) -> np.ndarray:
        """Return the ROW_DTYPE rows from `start` to `end`, sorted by id and then by time."""
        first_times, last_times = self._chunk_span_array.T
        chunks = [np.empty(0, ROW_DTYPE)]
        for index in np.flatnonzero((first_times <= end) & (last_times >= start)):
            self._file.seek(self._chunk_offsets[index])
            content = self._file.read(self._chunk_offsets[index + 1] - self._chunk_offsets[index])
            chunks.append(np.frombuffer(content, ROW_DTYPE))
        rows = np.concatenate(chunks)
        rows = rows[(rows["time"] >= start) & (rows["time"] <= end)]
        return rows[np.lexsort((rows["time"], rows["id"]))]

    def close(self) -> None:
        self._file.close()

    def _write_chunk(self) -> None:
        tracks = Tracks.concatenate_batches(self._pending_batches, self._pending_batches[-1].finalized_until)
        rows = np.empty(len(tracks.ids), ROW_DTYPE)
        rows["time"] = tracks.times
        rows["id"] = tracks.ids
        rows["xyxy"] = tracks.xyxy
        rows["class_id"] = tracks.classes
        self._file.write(rows.tobytes())
        self._chunk_offsets.append(self._chunk_offsets[-1] + rows.nbytes)
        self._chunk_spans.append((tracks.times.min(), tracks.times.max()))
        self._pending_batches = []
        self._pending_row_count = 0
