"""Reads the frames of a planned recording, file after file, on one timeline."""

from __future__ import annotations

import logging
import math
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edge_tracker.vision.frame import Size
from edge_tracker.vision.sources.grabbed_frame import TimedFrame
from edge_tracker.vision.sources.input_quality import InputQualityRecorder
from edge_tracker.vision.sources.recording_plan import RecordingKind, RecordingPlan
from edge_tracker.vision.sources.timeline import MAX_FRAME_INTERVAL_SECONDS, validate_frame_interval
from edge_tracker.vision.sources.video_file import VideoFile

# Rounding gives a frame the same time, and so the same inference passes, however the video is divided into files.
TIME_DECIMAL_COUNT = 6
TIME_TOLERANCE_SECONDS = 10**-TIME_DECIMAL_COUNT

logger = logging.getLogger(__name__)


class PlannedFrames:
    """`frames` yields those at or after `seek_seconds`, and must be closed.

    Attributes, which are valid once the first frame has been yielded:
        size: the frame size with square pixels. None for images, which state no size before they are decoded.
        total_frame_count: an estimate for the whole recording, or None.
    """

    def __init__(
        self,
        plan: RecordingPlan,
        quality_recorder: InputQualityRecorder,
        seek_seconds: float,
        *,
        skip_non_reference_frames: bool,
    ) -> None:
        self.size: Size | None = None
        self.total_frame_count: int | None = None
        self._plan = plan
        self._quality_recorder = quality_recorder
        self._seek_seconds = seek_seconds
        self._skip_non_reference_frames = skip_non_reference_frames
        self.frames = self._read_images() if plan.kind is RecordingKind.IMAGES else self._read_videos()

    def _read_images(self) -> Generator[TimedFrame, None, None]:
        paths = self._plan.image_paths
        fps = self._plan.fps
        assert fps
        self.total_frame_count = len(paths)
        if self._plan.is_frame_rate_assumed:
            self._quality_recorder.mark_frame_rate_assumed()
        first_index = max(math.ceil((self._seek_seconds - TIME_TOLERANCE_SECONDS) * fps), 0)
        for index in range(first_index, len(paths)):
            if paths[index].stat().st_size == 0:
                logger.warning("%s: skipped, because it is empty", paths[index])
                self._quality_recorder.add_damaged_frames(1)
                continue
            yield TimedFrame(index / fps, 1 / fps, index, partial(_read_image, paths[index]), len(paths) - index - 1)

    def _read_videos(self) -> Generator[TimedFrame, None, None]:
        plan = self._plan
        is_probed = len(plan.parts) > 1 or self._seek_seconds > 0
        probes = plan.video_probes if is_probed else [None]
        if is_probed:
            self.size = plan.video_probes[0].size
            self.total_frame_count = sum(probe.frame_count for probe in plan.video_probes)

        end_time = self._seek_seconds  # earlier frames are not yielded
        first_frame_index = 0
        has_read_part = False
        for part, probe in zip(plan.parts, probes, strict=True):
            offset_seconds = part.offset_seconds
            skipped_seconds = end_time - offset_seconds
            if has_read_part and part.adjoins_previous:
                offset_seconds = max(offset_seconds, end_time)  # the previous file may be longer than it declares
                skipped_seconds = 0.0
            elif probe and has_read_part and skipped_seconds > 0:
                self._quality_recorder.add_overlap(min(skipped_seconds, probe.duration_seconds))
            if probe and skipped_seconds >= probe.duration_seconds - TIME_TOLERANCE_SECONDS:
                first_frame_index += probe.frame_count
                continue

            has_read_part = True
            min_time = end_time - TIME_TOLERANCE_SECONDS
            seek_seconds = skipped_seconds if probe and probe.is_seekable else 0.0
            is_last_part = part is plan.parts[-1]
            frame_index = first_frame_index - 1
            with closing(self._open_video(part.path)) as video:
                for frame in video.read_frames(self._quality_recorder, seek_seconds):
                    time = offset_seconds + frame.time
                    if time < min_time:
                        continue
                    end_time = time + frame.duration_seconds
                    frame_index = first_frame_index + frame.frame_index
                    remaining_count = frame.remaining_frame_count if is_last_part else None
                    time = round(time, TIME_DECIMAL_COUNT)
                    yield TimedFrame(time, frame.duration_seconds, frame_index, frame.retrieve_image, remaining_count)
            first_frame_index = frame_index + 1

    def _open_video(self, path: Path) -> VideoFile:
        video = VideoFile(path, self._plan.fps, skip_non_reference_frames=self._skip_non_reference_frames)
        if self.size is None:
            self.size = video.size
            self.total_frame_count = video.declared_frame_count
        # A gap lowers the average frame rate too, so only the timestamps can tell whether it is a time-lapse.
        is_rate_unchecked = self._plan.is_for_counting and len(self._plan.parts) == 1
        if is_rate_unchecked and video.average_interval_seconds > MAX_FRAME_INTERVAL_SECONDS:
            validate_frame_interval(path, self._plan.video_probes[0].frame_interval_seconds)
        return video


def _read_image(path: Path) -> np.ndarray | None:
    # cv2.imread crashes on a name that is not valid UTF-8.
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        logger.warning("%s: skipped, because it cannot be decoded", path)
    return image
