"""The frame type that every source produces, and the interface of a recording."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from edge_tracker.datatypes.detections import Detections
from edge_tracker.vision.sources.input_quality import InputQuality

Size = tuple[int, int]  # (width, height) in pixels

PIXELS_PER_MEGAPIXEL = 1e6
MAX_FRAME_SIZE = (8192, 4320)
MAX_FRAME_PIXELS = MAX_FRAME_SIZE[0] * MAX_FRAME_SIZE[1]


def format_size(size: Size) -> str:
    """Return `size` as WIDTHxHEIGHT."""
    return f"{size[0]}x{size[1]}"


def get_image_size(image: np.ndarray) -> Size:
    """Return the (width, height) of a (height, width, ...) array."""
    return image.shape[1], image.shape[0]


def describe_oversized_frame(size: Size) -> str | None:
    """Return an error message if a frame of `size` has more than MAX_FRAME_PIXELS, and None otherwise."""
    if size[0] * size[1] <= MAX_FRAME_PIXELS:
        return None
    return f"the frame size {format_size(size)} is larger than the limit of {format_size(MAX_FRAME_SIZE)}"


@dataclass(frozen=True)
class Frame:
    """One frame of a source. Only the `vision` package reads `content`, `image` or `detections`."""

    time: float  # seconds, strictly increasing: from 0 for a recording, on the monotonic clock for a live camera
    number: int  # 1-based
    size: Size  # constant for a recording; a live camera's resolution can change
    content: np.ndarray | Detections = field(repr=False)  # an image, or the detections that were recorded for it
    gap_start: float | None = None  # on the first frame after a gap: the time at which the video before it ended
    input_quality: InputQuality = field(default_factory=InputQuality)  # the source's totals up to this frame

    @property
    def has_pixels(self) -> bool:
        """False for a frame of recorded detections."""
        return isinstance(self.content, np.ndarray)

    @property
    def image(self) -> np.ndarray:
        """The (height, width, 3) uint8 BGR image. Requires `has_pixels`."""
        assert isinstance(self.content, np.ndarray)
        return self.content

    @property
    def detections(self) -> Detections:
        """The recorded detections. Requires that `has_pixels` is false."""
        assert isinstance(self.content, Detections)
        return self.content


class Recording(Protocol):
    """A finite frame source, read at the caller's speed."""

    has_pixels: bool
    size: Size
    total_frame_count: int | None  # None if unknown
    frame_count: int  # frames returned or skipped so far
    duration_seconds: float  # the end time of the last of those frames
    input_quality: InputQuality  # the totals so far; complete once `read_frame` has returned None

    def read_frame(self, due_time: float) -> Frame | None:
        """Return the next frame at or after `due_time`, or None at the end of the recording.

        A recording with pixels returns its last frame even before `due_time`. Skipped frames are not converted to BGR.
        """

    def close(self) -> None:
        """Release the decoder and any buffers."""
