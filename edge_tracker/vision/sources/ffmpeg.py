"""Opens OpenCV's FFmpeg backend with options for one source, and reads the properties of a capture."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np

from edge_tracker.vision.frame import Size
from edge_tracker.vision.sources import ffmpeg_log

OPTIONS_VARIABLE = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
USER_OPTIONS = os.environ.get(OPTIONS_VARIABLE, "")  # these override the options of every source
RAW_PACKET_PARAMETERS = (cv2.CAP_PROP_FORMAT, -1)  # makes a capture return undecoded packets
SINGLE_THREAD_PARAMETERS = (cv2.CAP_PROP_N_THREADS, 1)  # costs the least total CPU, and logs on the calling thread
MAX_SQUARE_PIXEL_ERROR = 0.01  # a scaled video often has a sample aspect ratio such as 1280:1281
MAX_SAMPLE_ASPECT_RATIO = 4


class _OptionsVariable:
    """OpenCV takes FFmpeg's options only from an environment variable, which all threads share.

    Sources with equal options open concurrently. A source with other options waits until those have finished opening.
    """

    def __init__(self) -> None:
        self._entry_lock = threading.Lock()  # held while waiting, so that later sources cannot overtake
        self._user_count_changed = threading.Condition()
        self._user_count = 0
        self._value: str | None = None

    @contextlib.contextmanager
    def hold_value(self, value: str) -> Iterator[None]:
        with self._entry_lock, self._user_count_changed:
            self._user_count_changed.wait_for(lambda: self._user_count == 0 or self._value == value)
            if self._user_count == 0:
                os.environ[OPTIONS_VARIABLE] = value
                self._value = value
            self._user_count += 1
        try:
            yield
        finally:
            with self._user_count_changed:
                self._user_count -= 1
                if self._user_count == 0:
                    os.environ[OPTIONS_VARIABLE] = USER_OPTIONS  # a child process would take `value` for the user's
                self._user_count_changed.notify_all()


_options_variable = _OptionsVariable()
_log_setup_lock = threading.Lock()


def open_ffmpeg_capture(
    address: str, options: Mapping[str, object], parameters: Sequence[int] = ()
) -> cv2.VideoCapture:
    """Return a capture, which may have failed to open.

    `options` are FFmpeg's demuxer and protocol options. `parameters` alternates OpenCV's property ids and values.
    """
    with _log_setup_lock:
        enable_log()
    ffmpeg_log.take_events()  # those of an earlier capture
    pairs = [f"{key};{_escape_option_value(str(value))}" for key, value in options.items()]
    with _options_variable.hold_value("|".join(filter(None, [*pairs, USER_OPTIONS]))):
        capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG, [*SINGLE_THREAD_PARAMETERS, *parameters])
    ffmpeg_log.discard_decoder_events()  # the frames that were probed are decoded again
    return capture


def get_capture_size(capture: cv2.VideoCapture) -> Size:
    """Return the size at which the frames are stored, after rotation."""
    return int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))


def get_display_size(capture: cv2.VideoCapture) -> Size:
    """Return the size at which the frames have square pixels."""
    width, height = get_capture_size(capture)
    numerator = capture.get(cv2.CAP_PROP_SAR_NUM)
    denominator = capture.get(cv2.CAP_PROP_SAR_DEN)
    ratio = numerator / denominator if denominator > 0 else 0
    is_plausible = 1 / MAX_SAMPLE_ASPECT_RATIO <= ratio <= MAX_SAMPLE_ASPECT_RATIO
    if not is_plausible or abs(ratio - 1) < MAX_SQUARE_PIXEL_ERROR:
        return width, height
    if capture.get(cv2.CAP_PROP_ORIENTATION_AUTO) and capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90:
        return width, round(height * ratio)
    return round(width * ratio), height


def get_codec_name(capture: cv2.VideoCapture) -> str:
    """Return the codec's four-character code, such as `h264`, `hevc` or `MJPG`."""
    fourcc = int(capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF
    return fourcc.to_bytes(4, "little").decode("latin-1")


def get_timestamp_seconds(capture: cv2.VideoCapture, *, is_first_frame: bool) -> float | None:
    """Return the presentation timestamp of the last grabbed frame, from the start of the stream, or None."""
    timestamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
    return timestamp if timestamp or is_first_frame else None  # OpenCV returns 0 for a missing timestamp


def retrieve_image(capture: cv2.VideoCapture) -> np.ndarray | None:
    """Return the last grabbed frame as a BGR image, or None if it cannot be converted."""
    _, image = capture.retrieve()
    return image


@functools.cache
def enable_log() -> None:
    """The log can contain passwords, so it stays enabled only if a test message reaches `ffmpeg_log`.

    OpenCV reads the log level once, so this must precede the first capture or writer of the process.
    """
    if not ffmpeg_log.redirect_c_stdout():
        return
    os.environ[ffmpeg_log.LOG_LEVEL_VARIABLE] = ffmpeg_log.INFO_LOG_LEVEL
    with _options_variable.hold_value("protocol_whitelist;none"):
        cv2.VideoCapture(os.devnull, cv2.CAP_FFMPEG)
    if ffmpeg_log.LogEvent.REJECTED_PROTOCOL not in ffmpeg_log.take_events():
        os.environ[ffmpeg_log.LOG_LEVEL_VARIABLE] = ffmpeg_log.QUIET_LOG_LEVEL


def _escape_option_value(value: str) -> str:
    return re.sub(r"[\\|;'\s]", r"\\\g<0>", value)
