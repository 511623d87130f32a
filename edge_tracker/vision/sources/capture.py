"""Connects to a network stream or a V4L2 (USB) camera through OpenCV.

No error message includes the address, because it can contain a password.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Generator, Iterator, Sequence

import cv2
import numpy as np

from edge_tracker.config.camera import SourceConfig, is_playlist_url
from edge_tracker.vision.frame import Size, describe_oversized_frame
from edge_tracker.vision.resizing import resize_image
from edge_tracker.vision.sources import ffmpeg, ffmpeg_log
from edge_tracker.vision.sources.corruption import CorruptionFilter, Damage
from edge_tracker.vision.sources.grabbed_frame import GrabbedFrame, retrieve_no_image
from edge_tracker.vision.sources.input_quality import InputQualityRecorder

MJPEG_FOURCC = cv2.VideoWriter.fourcc(*"MJPG")
MICROSECONDS_PER_SECOND = 1_000_000
HTTP_SCHEMES = ("http", "https")
RTSP_SCHEMES = ("rtsp", "rtsps")
TLS_SCHEMES = ("https", "rtsps", "rtmps")

# A decoder returns nothing before a key frame, and some cameras send none when a client connects.
KEY_FRAME_TIMEOUT_SECONDS = 45.0
KEY_FRAME_PROBE_BYTES = 50_000_000
MAX_CONSECUTIVE_GRAB_FAILURES = 250  # OpenCV fails alike for a damaged packet and at the end of the stream
HLS_SEGMENT_TIMEOUT_SECONDS = 20.0  # added to the camera's `timeout`
MAX_HLS_REPLAY_SECONDS = 120.0  # a playlist that starts earlier than this has restarted its clock
MAX_FINITE_FRAME_COUNT_ERROR = 3


class StreamError(Exception):
    """A camera cannot be opened, or has stopped delivering frames."""


class FiniteSourceError(StreamError):
    """The address is that of a file, which has ended. Reconnecting would count it again."""


class CaptureStream:
    """The successive connections to the URL or device `address`."""

    def __init__(
        self,
        source_config: SourceConfig,
        address: str,
        quality_recorder: InputQualityRecorder,
        stop_requested: threading.Event,
    ) -> None:
        self._source_config = source_config
        self._address = address
        self._quality_recorder = quality_recorder
        self._stop_requested = stop_requested
        self._latest_playlist_time = -math.inf
        self._is_resuming = False

    def grab_frames(self) -> Generator[GrabbedFrame, None, None]:
        """Connect, and yield frames until a stop is requested. Raises StreamError when the stream ends."""
        with open_capture(self._source_config, self._address) as capture:
            declared_frame_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
            frame_count = 0
            try:
                for frame in self._grab_connected_frames(capture):
                    frame_count += 1
                    yield frame
            except StreamError:
                is_complete = abs(frame_count - declared_frame_count) <= MAX_FINITE_FRAME_COUNT_ERROR
                if (
                    is_buffered_stream(self._address)
                    and is_complete
                    and declared_frame_count > 2 * MAX_FINITE_FRAME_COUNT_ERROR
                ):
                    raise FiniteSourceError("the URL is a file that has ended, not a live stream") from None
                raise

    def _grab_connected_frames(self, capture: cv2.VideoCapture) -> Iterator[GrabbedFrame]:
        display_size = ffmpeg.get_display_size(capture)
        has_square_pixels = display_size == ffmpeg.get_capture_size(capture)

        def retrieve_image() -> np.ndarray | None:
            image = ffmpeg.retrieve_image(capture)
            return image if has_square_pixels or image is None else resize_image(image, display_size)

        # Motion JPEG over HTTP or TCP has no timestamps, and FFmpeg synthesizes them at 25 fps.
        is_motion_jpeg = capture.get(cv2.CAP_PROP_FOURCC) == MJPEG_FOURCC
        has_timestamps = not is_motion_jpeg or _get_scheme(self._address) in ("", *RTSP_SCHEMES)
        is_inter_coded = bool(_get_scheme(self._address)) and not is_motion_jpeg
        corruption_filter = CorruptionFilter(capture)
        is_playlist = is_playlist_url(self._address)
        self._is_resuming = True
        timeout_seconds = _get_read_timeout(self._source_config, self._address)
        first_timeout_seconds = max(timeout_seconds, KEY_FRAME_TIMEOUT_SECONDS)
        failure_counts = grab_until_timeout(capture, first_timeout_seconds, timeout_seconds, self._stop_requested)
        for frame_index, failure_count in enumerate(failure_counts):
            events = ffmpeg_log.take_events()
            follows_damage = failure_count > 0 and frame_index > 0
            if follows_damage:
                self._quality_recorder.add_damaged_frames(failure_count)
            if is_playlist and self._is_replayed(capture):
                continue
            timestamp = ffmpeg.get_timestamp_seconds(capture, is_first_frame=frame_index == 0)
            damage = Damage.PREDICTED_FRAME if follows_damage else Damage.NONE
            is_corrupt = is_inter_coded and corruption_filter.is_frame_corrupt(timestamp, damage, events)
            yield GrabbedFrame(
                timestamp if has_timestamps else None, retrieve_no_image if is_corrupt else retrieve_image
            )

    def _is_replayed(self, capture: cv2.VideoCapture) -> bool:
        """Return whether an earlier connection delivered this frame. A new one starts three segments back."""
        playlist_time = capture.get(cv2.CAP_PROP_PTS) / capture.get(cv2.CAP_PROP_FPS)
        if self._is_resuming and 0 <= self._latest_playlist_time - playlist_time < MAX_HLS_REPLAY_SECONDS:
            return True
        self._is_resuming = False
        self._latest_playlist_time = playlist_time
        return False


def is_buffered_stream(address: str) -> bool:
    """Return whether the server may send video faster than real time."""
    return _get_scheme(address) in HTTP_SCHEMES


def grab_until_timeout(
    capture: cv2.VideoCapture, first_timeout_seconds: float, timeout_seconds: float, stop_requested: threading.Event
) -> Iterator[int]:
    """After each successful grab, yield the number of failures before it. Raises StreamError when the stream ends."""
    deadline = time.monotonic() + first_timeout_seconds
    failure_count = 0
    while not stop_requested.is_set():
        if capture.grab():
            yield failure_count
            failure_count = 0
            deadline = time.monotonic() + timeout_seconds
            continue
        failure_count += 1
        if time.monotonic() >= deadline or failure_count > MAX_CONSECUTIVE_GRAB_FAILURES:
            raise StreamError("the stream ended")


@contextlib.contextmanager
def open_capture(
    source_config: SourceConfig, address: str, stream_parameters: Sequence[int] = ()
) -> Iterator[cv2.VideoCapture]:
    """Open a URL, a device path or a device number, or raise StreamError.

    `stream_parameters` are additional `cv2.VideoCapture` parameters for a URL: alternating property ids and values.
    """
    if _get_scheme(address):
        capture = _open_network_stream(source_config, address, stream_parameters)
    else:
        capture = _open_v4l2_device(address, source_config.size)
    try:
        if not capture.isOpened():
            raise StreamError("the source cannot be opened")
        size_error = describe_oversized_frame(ffmpeg.get_display_size(capture))
        if size_error:
            raise StreamError(size_error)
        yield capture
    finally:
        capture.release()


def _get_scheme(address: str) -> str:
    """Return an empty string for a device."""
    scheme, separator, _ = address.partition("://")
    return scheme.lower() if separator else ""


def _get_read_timeout(source_config: SourceConfig, address: str) -> float:
    return source_config.timeout + (HLS_SEGMENT_TIMEOUT_SECONDS if is_playlist_url(address) else 0)


def _open_network_stream(source_config: SourceConfig, url: str, stream_parameters: Sequence[int]) -> cv2.VideoCapture:
    # The timeouts take effect only as constructor parameters. A silent server is detected by the socket's timeout.
    parameters = [
        *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, round(1000 * max(source_config.timeout, KEY_FRAME_TIMEOUT_SECONDS))),
        *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(1000 * _get_read_timeout(source_config, url))),
        *stream_parameters,
    ]
    options = _build_stream_options(source_config, url)
    capture = ffmpeg.open_ffmpeg_capture(url, options, parameters)
    if capture.isOpened() and 0 in ffmpeg.get_capture_size(capture):
        # The size is stated with a key frame, and none arrived. A long probe is not the default, because FFmpeg
        # would also wait that long for a silent audio track.
        capture.release()
        options["analyzeduration"] = round(KEY_FRAME_TIMEOUT_SECONDS * MICROSECONDS_PER_SECOND)
        options["probesize"] = KEY_FRAME_PROBE_BYTES
        capture = ffmpeg.open_ffmpeg_capture(url, options, parameters)
    return capture


def _build_stream_options(source_config: SourceConfig, url: str) -> dict[str, object]:
    scheme = _get_scheme(url)
    timeout_microseconds = round(source_config.timeout * MICROSECONDS_PER_SECOND)
    options: dict[str, object] = {"rw_timeout": timeout_microseconds}
    # HTTP ignores the options of RTSP, and cameras with equal options do not wait for each other while opening.
    if scheme in RTSP_SCHEMES + HTTP_SCHEMES:
        options |= {"timeout": timeout_microseconds, "rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
    if not is_playlist_url(url):
        options["fpsprobesize"] = 0  # probing the frame rate takes seconds
    if scheme in TLS_SCHEMES:
        options["tls_verify"] = int(source_config.tls_verify)
        _use_system_authorities()
        if source_config.ca_file:
            options["ca_file"] = source_config.ca_file
    return options


def _use_system_authorities() -> None:
    """The OpenSSL in OpenCV's wheel looks for certificate authorities in the directory where it was built."""
    import ssl

    system_file = ssl.get_default_verify_paths().cafile
    if system_file:
        os.environ.setdefault("SSL_CERT_FILE", system_file)


def _open_v4l2_device(address: str, requested_size: Size | None) -> cv2.VideoCapture:
    device_path = f"/dev/video{address}" if address.isdigit() else address
    capture = cv2.VideoCapture(device_path, cv2.CAP_V4L2)
    if requested_size:
        width, height = requested_size
        capture.set(cv2.CAP_PROP_FOURCC, MJPEG_FOURCC)  # USB 2.0 lacks the bandwidth for large uncompressed frames
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
    return capture
