"""Determines what the sources of a recording are, and when each of its files starts."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from edge_tracker.errors import UserError
from edge_tracker.formats.mot_reader import SEQUENCE_INFO_FILENAME, read_sequence_info
from edge_tracker.vision.sources.file_placement import Placement, place_single_source, place_videos
from edge_tracker.vision.sources.mot_detections import DETECTIONS_FILE
from edge_tracker.vision.sources.source_files import (
    IMAGE_SUFFIXES,
    compute_content_digest,
    list_images,
    list_videos,
    order_videos,
)
from edge_tracker.vision.sources.timeline import is_gap, validate_frame_interval
from edge_tracker.vision.sources.video_probe import VideoProbe, probe_video

DEFAULT_IMAGE_FPS = 10.0
FINGERPRINT_HEX_LENGTH = 16
MAX_FINGERPRINT_IMAGE_COUNT = 16

logger = logging.getLogger(__name__)


class RecordingKind(Enum):
    VIDEO = "video"
    IMAGES = "images"
    DETECTIONS = "detections"


class _FrameSequence(NamedTuple):
    """The fields of a `RecordingPlan` that describe a directory of images or detections."""

    kind: RecordingKind
    fps: float
    image_paths: tuple[Path, ...] = ()
    is_frame_rate_assumed: bool = False


@dataclass(frozen=True)
class RecordingPlan(Placement):
    """Everything that is needed to open a recording at any time. It can be pickled."""

    kind: RecordingKind = RecordingKind.VIDEO
    fps: float | None = None  # for video, only a fallback
    is_frame_rate_assumed: bool = False  # of images
    image_paths: tuple[Path, ...] = ()
    default_class: str | None = None  # of detections
    is_for_counting: bool = True

    @property
    def has_pixels(self) -> bool:
        return self.kind is not RecordingKind.DETECTIONS

    @cached_property
    def video_probes(self) -> list[VideoProbe]:
        """One for each part of a video recording."""
        return [part.probe or probe_video(part.path, self.fps) for part in self.parts]

    def list_spans(self) -> list[tuple[float, float]]:
        """Return the start and end, in seconds, of each run of files without a gap between them."""
        if self.kind is not RecordingKind.VIDEO:
            assert self.fps
            frame_count = len(self.image_paths) or read_sequence_info(self.parts[0].path).frame_count
            return [(0.0, frame_count / self.fps)]
        spans: list[tuple[float, float]] = []
        for part, probe in zip(self.parts, self.video_probes, strict=True):
            start = part.offset_seconds
            end = start + probe.duration_seconds
            if spans and not is_gap(spans[-1][1], start):
                start, previous_end = spans.pop()
                end = max(end, previous_end)
            spans.append((start, end))
        return spans

    def measure_duration_seconds(self) -> float:
        """Return the time from the start of the first file to the end of the last, including gaps."""
        return self.list_spans()[-1][1]

    def compute_fingerprint(self) -> str:
        """Return a hash of the content, which stays the same when the files are copied or renamed."""
        paths = [part.path for part in self.parts]
        if self.kind is RecordingKind.DETECTIONS:
            paths = [paths[0] / DETECTIONS_FILE]
        elif self.kind is RecordingKind.IMAGES:
            paths = list(self.image_paths[:: len(self.image_paths) // MAX_FINGERPRINT_IMAGE_COUNT + 1])
        content = b"".join(map(compute_content_digest, paths)) + str(len(self.image_paths)).encode()
        return hashlib.sha256(content).hexdigest()[:FINGERPRINT_HEX_LENGTH]


def plan_recording(
    sources: Sequence[str],
    fps: float | None = None,
    *,
    start_time: float | None = None,
    timezone: tzinfo | None = None,
    default_class: str | None = None,
    is_for_counting: bool = True,
) -> RecordingPlan:
    """Plan video files and directories of them, or one directory of images, or one MOTChallenge sequence.

    Args:
        fps: applies only to a source that states no frame rate.
        start_time: the Unix time of the first frame. It overrides the times that the files state.
        timezone: that of the times that the files state; by default the system's.
        default_class: the class of recorded detections that have none.
        is_for_counting: refuse a frame rate that is unknown or too low, and detections without a class.
    """
    paths = [Path(source) for source in sources]
    for source, path in zip(sources, paths, strict=True):
        if not path.exists():
            raise UserError(f"{source}: no such file or directory")
        if not path.is_file() and not path.is_dir():
            raise UserError(f"{source}: not a file or a directory; read a pipe through the camera's `command`")
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir():
            raise UserError(f"{source}: not a video, but an image; pass the directory that holds the images")

    frame_sequence = _find_frame_sequence(paths[0], fps, is_for_counting) if len(paths) == 1 else None
    if frame_sequence:
        if is_for_counting:
            validate_frame_interval(paths[0], 1 / frame_sequence.fps)
        return RecordingPlan(
            **vars(place_single_source(paths[0], fps, start_time, timezone)),
            **frame_sequence._asdict(),
            default_class=default_class,
            is_for_counting=is_for_counting,
        )

    video_paths = _expand_video_paths(paths)
    if len(video_paths) == 1:
        placement = place_single_source(video_paths[0], fps, start_time, timezone)
    else:
        placement = place_videos(video_paths, fps, start_time, timezone)
    for part in placement.parts:
        if part.probe and is_for_counting:
            validate_frame_interval(part.path, part.probe.frame_interval_seconds)
    return RecordingPlan(**vars(placement), fps=fps, is_for_counting=is_for_counting)


def _expand_video_paths(paths: Sequence[Path]) -> list[Path]:
    video_paths = []
    for path in paths:
        found_paths = list_videos(path) if path.is_dir() else [path]
        if not found_paths:
            alternatives = f", images or {DETECTIONS_FILE}" if len(paths) == 1 else ""
            raise UserError(f"{path}: contains no videos{alternatives}")
        video_paths += found_paths
    return order_videos(video_paths)


def _find_frame_sequence(path: Path, fps: float | None, is_for_counting: bool) -> _FrameSequence | None:
    """Return None if `path` is a video, or a directory whose images are only a camera's thumbnails and photos."""
    if not path.is_dir():
        return None
    if (path / DETECTIONS_FILE).exists():
        return _FrameSequence(RecordingKind.DETECTIONS, read_sequence_info(path).fps)
    if (path / SEQUENCE_INFO_FILENAME).exists():
        sequence_info = read_sequence_info(path)
        image_paths = list_images(sequence_info.image_directory) if sequence_info.image_directory.is_dir() else []
        return _FrameSequence(RecordingKind.IMAGES, sequence_info.fps, tuple(image_paths)) if image_paths else None

    image_paths = list_images(path)
    if not image_paths:
        return None
    video_count = len(list_videos(path))
    if video_count and (fps is None or len(image_paths) <= video_count):
        return None
    if fps is None:
        if is_for_counting:
            raise UserError(f"{path}: images have no timestamps; set the camera's `fps`")
        logger.warning(
            "%s: images have no timestamps; assuming %g fps (set the camera's `fps`)", path, DEFAULT_IMAGE_FPS
        )
    return _FrameSequence(
        RecordingKind.IMAGES, fps or DEFAULT_IMAGE_FPS, tuple(image_paths), is_frame_rate_assumed=True
    )
