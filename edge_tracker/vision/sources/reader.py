"""Blocking frame reads with one interface for live cameras and recordings."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from edge_tracker.config.camera import SourceConfig
from edge_tracker.vision.frame import Frame
from edge_tracker.vision.sources.live_camera import LiveCamera
from edge_tracker.vision.sources.recordings import is_recording, open_recording

# Takes a due time, and returns the next frame at or after it. None means the end of a recording or a camera timeout.
FrameReader = Callable[[float], Frame | None]

READ_TIMEOUT_FACTOR = 2  # times the camera's `timeout`


def is_live_source(source_config: SourceConfig) -> bool:
    """Return True for a stream, a device or a command, and False for a recording or a missing source."""
    if source_config.source is None:
        return bool(source_config.command)
    return not is_recording(source_config.source)


@contextlib.contextmanager
def open_frame_reader(name: str, source_config: SourceConfig) -> Iterator[FrameReader]:
    """Open the source of the camera `name`, and close it on exit."""
    if not is_live_source(source_config):
        recording = open_recording(
            source_config.source or "",
            source_config.fps,
            skip_non_reference_frames=True,
            default_class=source_config.default_class,
        )
        with contextlib.closing(recording):
            yield recording.read_frame
        return

    frame_ready = threading.Event()
    timeout_seconds = READ_TIMEOUT_FACTOR * source_config.timeout
    with contextlib.closing(LiveCamera(name, source_config, frame_ready)) as camera:

        def read_frame(due_time: float) -> Frame | None:
            camera.request_frame(due_time)
            frame = camera.take_frame()
            while frame is None and frame_ready.wait(timeout_seconds):
                frame_ready.clear()
                frame = camera.take_frame()
            return frame

        yield read_frame
