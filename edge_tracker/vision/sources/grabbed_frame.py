"""Frames that have been decoded, but not yet converted to an image. Most are skipped, so the conversion is deferred."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Returns the BGR image, or None if it cannot be decoded. Valid only until the next frame is grabbed.
ImageRetriever = Callable[[], np.ndarray | None]


def retrieve_no_image() -> None:
    """The `ImageRetriever` of a frame that has a time, but no usable image."""


class GrabbedFrame(NamedTuple):
    """A frame as its source delivers it."""

    timestamp: float | None  # seconds on the source's clock; None if the source gives none
    retrieve_image: ImageRetriever
    frame_index: int = 0  # counts damaged frames too

    def detach_image(self) -> GrabbedFrame:
        """Return a copy that holds its image, and so stays valid after the next frame is grabbed."""
        image = self.retrieve_image()
        return self._replace(retrieve_image=retrieve_no_image if image is None else lambda: image)


class TimedFrame(NamedTuple):
    """A frame on the timeline of a recording."""

    time: float
    duration_seconds: float  # the usual time to the next frame
    frame_index: int
    retrieve_image: ImageRetriever
    remaining_frame_count: int | None  # an estimate of the frames after this one; None if unknown
