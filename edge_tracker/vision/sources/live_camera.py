"""A live camera: a thread that drains the stream, keeps the newest requested frame, and reconnects indefinitely."""

from __future__ import annotations

import contextlib
import math
import random
import threading
import time
from collections.abc import Generator

import cv2
import numpy as np

from edge_tracker.config.camera import SourceConfig
from edge_tracker.vision.frame import Frame, get_image_size
from edge_tracker.vision.sources.capture import CaptureStream, FiniteSourceError, StreamError, is_buffered_stream
from edge_tracker.vision.sources.grabbed_frame import GrabbedFrame, retrieve_no_image
from edge_tracker.vision.sources.input_quality import InputQuality, InputQualityRecorder
from edge_tracker.vision.sources.subprocess_capture import grab_subprocess_frames
from edge_tracker.vision.sources.timeline import LOW_FRAME_RATE_ERROR, TimeLapseDetector, Timeline, is_gap
from edge_tracker.vision.sources.timestamps import TimestampMapper

RECONNECT_INTERVAL_SECONDS = 1.0  # between the starts of two attempts, before jitter
RECONNECT_JITTER_RANGE = (0.5, 1.0)
# A pending frame is replaced at this age. With a lower one, an overloaded device would convert every frame to BGR.
MAX_PENDING_AGE_SECONDS = 0.1
LOOKAHEAD_FRAME_COUNT = 2  # each delays the first frame after an irregular timestamp


class LiveCamera:
    """Starts capturing on construction. `frame_ready` is set whenever `take_frame` has a frame to return.

    Attributes:
        frame_count: frames received, including those that were skipped.
        dropped_frame_count: requested frames that were replaced by a newer one before they were taken.
        reconnect_count: connections that failed to open or have ended.
        last_frame_time: the monotonic time at which the last frame arrived.
        last_error: the reason to report if no frames are arriving. It never includes the camera's address.
    """

    def __init__(self, name: str, source_config: SourceConfig, frame_ready: threading.Event) -> None:
        self.frame_count = 0
        self.dropped_frame_count = 0
        self.reconnect_count = 0
        self.last_frame_time = -math.inf
        self.last_error = "no frame received yet"
        self._source_config = source_config
        self._address = source_config.resolve_source(name)
        self._frame_ready = frame_ready
        self._stop_requested = threading.Event()
        self._quality_recorder = InputQualityRecorder()
        self._capture_stream = CaptureStream(
            source_config, self._address or "", self._quality_recorder, self._stop_requested
        )
        is_buffered = not source_config.command and is_buffered_stream(self._address or "")
        self._timestamp_mapper = TimestampMapper(is_buffered=is_buffered)
        self._previous_frame_time: float | None = None
        self._lock = threading.Lock()  # guards writes to the next three attributes
        self._gap_start: float | None = None  # of a gap that no taken frame has reported yet
        self._due_time = -math.inf
        self._pending_frame: Frame | None = None
        self._thread = threading.Thread(target=self._run_reconnect_loop, name=f"camera {name}", daemon=True)
        self._thread.start()

    @property
    def input_quality(self) -> InputQuality:
        return self._quality_recorder.totals

    def request_frame(self, due_time: float) -> None:
        """Request a frame whose time is `due_time` or later."""
        with self._lock:
            self._due_time = due_time
            if self._pending_frame and self._pending_frame.time < due_time:
                self._pending_frame = None

    def take_frame(self) -> Frame | None:
        """Return the requested frame, or None if it has not arrived.

        After a frame is returned, no other is converted until the next `request_frame`.
        """
        with self._lock:
            frame = self._pending_frame
            self._pending_frame = None
            if frame:
                self._due_time = math.inf
            if frame and frame.gap_start is not None:
                self._gap_start = None
        return frame

    def request_stop(self) -> None:
        """Tell the capture thread to exit, without waiting for it."""
        self._stop_requested.set()

    def close(self, timeout_seconds: float | None = None) -> bool:
        """Stop the capture thread. Return False if it is still blocked on the camera after `timeout_seconds`."""
        self.request_stop()
        self._thread.join(timeout_seconds)
        return not self._thread.is_alive()

    def _run_reconnect_loop(self) -> None:
        while not self._stop_requested.is_set():
            start_time = time.monotonic()
            try:
                self._drain_stream()
            except FiniteSourceError as error:
                self.last_error = str(error)
                self.reconnect_count += 1
                return
            except (StreamError, cv2.error) as error:
                self.last_error = str(error) if isinstance(error, StreamError) else "the stream cannot be decoded"
                self.reconnect_count += 1
            retry_time = start_time + RECONNECT_INTERVAL_SECONDS * random.uniform(*RECONNECT_JITTER_RANGE)
            self._stop_requested.wait(retry_time - time.monotonic())

    def _open_stream(self) -> Generator[GrabbedFrame, None, None]:
        if self._source_config.command:
            return grab_subprocess_frames(self._source_config, self._address)
        return self._capture_stream.grab_frames()

    def _drain_stream(self) -> None:
        """Read one connection until it fails or a stop is requested."""
        timeline = Timeline(self._quality_recorder, lookahead_frame_count=LOOKAHEAD_FRAME_COUNT)
        time_lapse_detector = TimeLapseDetector()
        self._timestamp_mapper.start_connection()
        with contextlib.closing(self._open_stream()) as grabbed_frames:
            for stream_time, grabbed_frame in timeline.assign_times(grabbed_frames):
                now = time.monotonic()
                camera_time = None if grabbed_frame.timestamp is None else stream_time
                frame_time, release_time = self._timestamp_mapper.map_timestamp(camera_time, now)
                if release_time > now:
                    self._stop_requested.wait(release_time - now)
                if self._stop_requested.is_set():
                    return
                self.frame_count += 1
                if grabbed_frame.retrieve_image is retrieve_no_image:
                    self._quality_recorder.add_damaged_frames(1)
                    self.last_error = "the stream is damaged until its next key frame"
                    continue
                self._record_any_gap(frame_time)
                # The camera's own times are used, because a connection starts with a burst of frames.
                source_time = frame_time if camera_time is None else camera_time
                if time_lapse_detector.add_frame(source_time):
                    self.last_error = LOW_FRAME_RATE_ERROR
                    continue
                self.last_frame_time = time.monotonic()
                self.last_error = "the stream stalled"  # applies if this frame is the last
                self._offer_frame(frame_time, grabbed_frame)

    def _record_any_gap(self, frame_time: float) -> None:
        previous_time = self._previous_frame_time
        self._previous_frame_time = frame_time
        if previous_time is None or not is_gap(previous_time, frame_time):
            return
        self._quality_recorder.add_gap(frame_time - previous_time)
        with self._lock:
            self._pending_frame = None  # it is from before the gap
            if self._gap_start is None:
                self._gap_start = previous_time

    def _offer_frame(self, frame_time: float, grabbed_frame: GrabbedFrame) -> None:
        if not self._is_frame_needed(frame_time):
            return
        image = grabbed_frame.retrieve_image()
        if image is None:
            self._quality_recorder.add_damaged_frames(1)
        else:
            self._set_pending_frame(frame_time, image)

    def _is_frame_needed(self, frame_time: float) -> bool:
        pending_frame = self._pending_frame  # read once, since the consumer's thread can clear it
        if pending_frame:
            return frame_time >= pending_frame.time + MAX_PENDING_AGE_SECONDS
        return frame_time >= self._due_time

    def _set_pending_frame(self, frame_time: float, image: np.ndarray) -> None:
        with self._lock:
            if self._pending_frame:
                self.dropped_frame_count += 1
            self._pending_frame = Frame(
                frame_time, self.frame_count, get_image_size(image), image, self._gap_start, self.input_quality
            )
        self._frame_ready.set()
