"""Opens finite sources: video files, image directories and MOTChallenge sequences."""

from __future__ import annotations

import math
from collections.abc import Iterator

from edge_tracker.errors import UserError
from edge_tracker.vision.frame import Frame, Recording, Size, describe_oversized_frame, get_image_size
from edge_tracker.vision.resizing import resize_image
from edge_tracker.vision.sources.decode_ahead import DecodeAheadIterator
from edge_tracker.vision.sources.grabbed_frame import TimedFrame, retrieve_no_image
from edge_tracker.vision.sources.input_quality import InputQuality, InputQualityRecorder
from edge_tracker.vision.sources.mot_detections import MotDetectionSource
from edge_tracker.vision.sources.planned_frames import PlannedFrames
from edge_tracker.vision.sources.recording_plan import RecordingPlan, plan_recording
from edge_tracker.vision.sources.timeline import TimeLapseDetector, is_gap, validate_frame_interval


def is_recording(source: str) -> bool:
    """Return False for a URL, a V4L2 device number or a V4L2 device path, and True for any other path."""
    return not ("://" in source or source.isdigit() or source.startswith("/dev/v"))


def open_recording(
    source: str,
    fps: float | None = None,
    frame_stride: int = 1,
    *,
    skip_non_reference_frames: bool = False,
    default_class: str | None = None,
) -> Recording:
    """Open one file or directory for a use other than counting: see `plan_recording`."""
    plan = plan_recording([source], fps, start_time=0.0, default_class=default_class, is_for_counting=False)
    return open_planned_recording(plan, frame_stride=frame_stride, skip_non_reference_frames=skip_non_reference_frames)


def open_planned_recording(
    plan: RecordingPlan,
    *,
    seek_seconds: float = 0.0,
    frame_stride: int = 1,
    skip_non_reference_frames: bool = False,
    decode_ahead_seconds: float = 0.0,
) -> Recording:
    """Open a recording at the first frame at or after `seek_seconds`. Times are those of a read from the start.

    Args:
        frame_stride: only frames 1, 1 + frame_stride, ... are returned.
        skip_non_reference_frames: do not decode the B-frames that no other frame depends on, if the remaining frames
            are frequent enough for tracking.
        decode_ahead_seconds: the least time between two frames that the caller needs. If it is positive, a second
            thread decodes that much video while the caller processes a frame.
    """
    if not plan.has_pixels:
        source = MotDetectionSource(plan.parts[0].path, frame_stride, seek_seconds, plan.default_class)
        if plan.is_for_counting:
            source.require_classes()
        return source
    has_stride = frame_stride > 1
    return ImageRecording(
        plan,
        seek_seconds=seek_seconds,
        frame_stride=frame_stride,
        skip_non_reference_frames=skip_non_reference_frames and not has_stride,
        decode_ahead_seconds=0.0 if has_stride else decode_ahead_seconds,
    )


class ImageRecording:
    """A `Recording` with pixels. Every frame is resized to the size of the first."""

    has_pixels = True

    def __init__(
        self,
        plan: RecordingPlan,
        *,
        seek_seconds: float,
        frame_stride: int,
        skip_non_reference_frames: bool,
        decode_ahead_seconds: float,
    ) -> None:
        self.frame_count = 0
        self.duration_seconds = seek_seconds
        self._path = plan.parts[0].path
        self._frame_stride = frame_stride
        self._decode_ahead_seconds = decode_ahead_seconds
        self._earliest_due_time = -math.inf
        self._previous_time = seek_seconds
        self._gap_start: float | None = None  # of a gap that no returned frame has reported yet
        self._time_lapse_detector = TimeLapseDetector() if plan.is_for_counting and seek_seconds == 0 else None
        self._quality_recorder = InputQualityRecorder()
        if seek_seconds == 0:
            self._quality_recorder.totals = InputQuality(
                overlap_seconds=plan.duplicate_seconds, unreadable_file_count=plan.unreadable_file_count
            )
        self.input_quality = self._quality_recorder.totals

        self._source = PlannedFrames(
            plan, self._quality_recorder, seek_seconds, skip_non_reference_frames=skip_non_reference_frames
        )
        self._decoder = DecodeAheadIterator(self._source.frames) if decode_ahead_seconds > 0 else None
        self._frames: Iterator[TimedFrame] = self._decoder or self._source.frames

        self._size: Size | None = None
        self._first_frame = self._read_next_frame(-math.inf)
        if self._first_frame is None and seek_seconds == 0:
            if self.frame_count:
                raise UserError(f"{self._path}: every frame is damaged, or depends on a damaged key frame")
            raise UserError(f"{self._path}: not a video or image that can be decoded")
        self.size = self._size or self._source.size or (0, 0)
        self.total_frame_count = self._source.total_frame_count

    def read_frame(self, due_time: float) -> Frame | None:
        frame = self._first_frame or self._read_next_frame(max(due_time, self._earliest_due_time))
        self._first_frame = None
        self.input_quality = self._quality_recorder.totals
        if frame and self._decoder:
            self._earliest_due_time = frame.time + self._decode_ahead_seconds
            self._decoder.start_decoding(self._earliest_due_time)
        return frame

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()
        self._source.frames.close()

    def _read_next_frame(self, due_time: float) -> Frame | None:
        for time, duration_seconds, frame_index, retrieve_image, remaining_frame_count in self._frames:
            self.frame_count = frame_index + 1
            is_last = remaining_frame_count is not None and 0 <= remaining_frame_count < self._frame_stride
            image = None
            is_due = frame_index % self._frame_stride == 0 and (time >= due_time or is_last)
            if is_due or retrieve_image is retrieve_no_image:
                image = retrieve_image()
                if image is None:
                    self._quality_recorder.add_damaged_frames(1)
                    continue
            self._record_frame_time(time, duration_seconds)
            if image is None:
                continue

            size = self._size or self._select_size(get_image_size(image))
            if get_image_size(image) != size:
                image = resize_image(image, size)
            gap_start = self._gap_start
            self._gap_start = None
            return Frame(time, self.frame_count, size, image, gap_start, self._quality_recorder.totals)
        return None

    def _record_frame_time(self, time: float, duration_seconds: float) -> None:
        if self._time_lapse_detector and self._time_lapse_detector.add_frame(time):
            validate_frame_interval(self._path, time - self._previous_time)
        if is_gap(self._previous_time, time):
            gap_start = min(self.duration_seconds, time)
            self._quality_recorder.add_gap(time - gap_start)
            if self._gap_start is None:
                self._gap_start = gap_start
        self._previous_time = time
        self.duration_seconds = time + duration_seconds

    def _select_size(self, first_image_size: Size) -> Size:
        self._size = self._source.size or first_image_size
        size_error = describe_oversized_frame(self._size)
        if size_error:
            raise UserError(f"{self._path}: {size_error}")
        return self._size
