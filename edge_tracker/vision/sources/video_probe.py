"""Measures a video file without decoding all of it. The duration that a container declares is often wrong."""

from __future__ import annotations

from array import array
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from edge_tracker.vision.frame import Size
from edge_tracker.vision.sources.grabbed_frame import GrabbedFrame
from edge_tracker.vision.sources.input_quality import InputQualityRecorder
from edge_tracker.vision.sources.timeline import MIN_GAP_SECONDS, Timeline
from edge_tracker.vision.sources.video_file import UndecodableFileError, VideoFile

# A larger file is read to its end only if its declared duration contradicts the bit rate of this much of it.
SAMPLE_BYTES = 16_000_000
MAX_DECLARED_DURATION_ERROR = 0.3  # as a fraction of the duration that the bit rate predicts
MAX_REORDER_DISTANCE_STEPS = 8  # in median steps between packets; a longer step is a jump, and not reordering

THUMBNAIL_SIZE = (32, 24)
MIN_SAME_VIEW_CORRELATION = 0.5


@dataclass(frozen=True)
class VideoProbe:
    size: Size
    duration_seconds: float
    frame_count: int
    frame_interval_seconds: float
    is_seekable: bool  # False if finding a time requires decoding the file from its start


def probe_video(path: Path, fallback_fps: float | None) -> VideoProbe:
    """Raises UndecodableFileError if `path` has no frames."""
    with closing(VideoFile(path, fallback_fps, read_packets=True)) as video:
        declared_seconds = video.declared_duration_seconds
        if video.mp4_timing and declared_seconds:
            return VideoProbe(
                video.size,
                declared_seconds,
                video.mp4_timing.frame_count,
                video.frame_interval_seconds,
                is_seekable=True,
            )

        timestamps = array("d")
        byte_count = 0
        for packet in video.grab_frames(InputQualityRecorder()):
            expected_timestamp = timestamps[-1] + video.frame_interval_seconds if timestamps else 0.0
            timestamps.append(expected_timestamp if packet.timestamp is None else packet.timestamp)
            if declared_seconds is None or byte_count >= SAMPLE_BYTES:
                continue
            content = packet.retrieve_image()
            byte_count += 0 if content is None else content.size
            if byte_count >= SAMPLE_BYTES:
                sample = _measure_timestamps(np.array(timestamps), video)
                predicted_seconds = sample.duration_seconds * path.stat().st_size / byte_count
                if sample.is_seekable and abs(declared_seconds / predicted_seconds - 1) < MAX_DECLARED_DURATION_ERROR:
                    frame_count = round(declared_seconds / sample.frame_interval_seconds)
                    return replace(sample, duration_seconds=declared_seconds, frame_count=frame_count)
        if not timestamps:
            raise UndecodableFileError(f"{path}: not a video that can be decoded")
        return _measure_timestamps(np.array(timestamps), video)


def show_same_view(first_path: Path, second_path: Path) -> bool:
    """Return False if the first frames of two videos are too different to be from one camera."""
    first_thumbnail = _read_thumbnail(first_path)
    second_thumbnail = _read_thumbnail(second_path)
    if first_thumbnail.std() == 0 or second_thumbnail.std() == 0:
        return True
    return bool(np.corrcoef(first_thumbnail.ravel(), second_thumbnail.ravel())[0, 1] >= MIN_SAME_VIEW_CORRELATION)


def _read_thumbnail(path: Path) -> np.ndarray:
    """Return the first frame in grayscale, or a uniform image if it cannot be decoded."""
    with closing(VideoFile(path, fallback_fps=1)) as video:
        frame = next(video.grab_frames(InputQualityRecorder()), None)
        image = frame.retrieve_image() if frame else None
    if image is None:
        return np.zeros(THUMBNAIL_SIZE)
    return cv2.cvtColor(cv2.resize(image, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)


def _measure_timestamps(packet_timestamps: np.ndarray, video: VideoFile) -> VideoProbe:
    """Apply the timeline that decoding would apply, to timestamps in decoding order."""
    steps = abs(np.diff(packet_timestamps))
    max_reorder_seconds = max(MIN_GAP_SECONDS, MAX_REORDER_DISTANCE_STEPS * np.median(steps)) if len(steps) else 0
    runs = np.split(packet_timestamps, np.flatnonzero(steps > max_reorder_seconds) + 1)
    frames = (GrabbedFrame(float(timestamp), lambda: None) for run in runs for timestamp in np.sort(run))

    timeline = Timeline(InputQualityRecorder(), video.frame_interval_seconds)
    last_time = max(time for time, _ in timeline.assign_times(frames))
    interval_seconds = timeline.estimate_interval()
    is_seekable = video.has_timestamps and not timeline.has_discontinuity
    return VideoProbe(video.size, last_time + interval_seconds, len(packet_timestamps), interval_seconds, is_seekable)
