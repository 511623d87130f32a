"""One video file: its frames with their times, from the start or from a given time."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import cv2

from edge_tracker.errors import UserError
from edge_tracker.formats.mot_reader import MAX_FRAME_COUNT
from edge_tracker.vision.frame import describe_oversized_frame
from edge_tracker.vision.sources import ffmpeg, ffmpeg_log
from edge_tracker.vision.sources.corruption import CorruptionFilter, Damage
from edge_tracker.vision.sources.elementary_stream import read_stated_fps
from edge_tracker.vision.sources.grabbed_frame import GrabbedFrame, TimedFrame, retrieve_no_image
from edge_tracker.vision.sources.input_quality import InputQualityRecorder
from edge_tracker.vision.sources.mp4_header import is_mp4, read_mp4_timing
from edge_tracker.vision.sources.packet_scanner import SLICE_HEADER_BYTES, PacketScanner, build_scanner_options
from edge_tracker.vision.sources.timeline import DEFAULT_FRAME_INTERVAL_SECONDS, MIN_GAP_SECONDS, Timeline

# FFmpeg assigns its `framerate` option to a stream without a container. This value identifies such a stream.
NO_CONTAINER_FPS = 999
MAX_PLAUSIBLE_FPS = 500
FILE_OPTIONS = {"framerate": NO_CONTAINER_FPS, "protocol_whitelist": "file"}  # a playlist must not open URLs
CODECS_WITH_OWN_TIMESTAMPS = ("FMP4", "mpg1", "mpg2")
MULTIPART_JPEG_TIME_BASE_SECONDS = 1 / 25
MAX_SINGLE_INDEX_AVI_BYTES = 2**30  # a larger file that was not finished has an index for only a part of it
TEXT_CODEC = "ansi"  # FFmpeg renders a text file as the video of a terminal

# With a longer time between reference frames, an inference pass would often wait for its frame.
MAX_REFERENCE_INTERVAL_SECONDS = 0.105
# OpenCV's `grab` fails alike for a damaged packet and at the end of the file, where it takes a few microseconds.
MIN_END_OF_FILE_ATTEMPTS = 2000
MAX_END_OF_FILE_ATTEMPTS = 500_000
MIN_TRUNCATED_SECONDS = 0.5
INITIAL_SEEK_MARGIN_SECONDS = 0.1
SEEK_MARGIN_GROWTH_FACTOR = 8

logger = logging.getLogger(__name__)


class UndecodableFileError(UserError):
    """A file has no video that can be decoded."""


class VideoFile:
    """An open video file. Call `close` when done.

    `fallback_fps` applies only if the file has no timestamps and states no frame rate.
    With `read_packets`, the frames are not decoded, and are in decoding order.

    Attributes:
        size: the size at which the frames have square pixels.
        mp4_timing: exact timing, if the file's header has it.
        declared_frame_count: an estimate, unless `mp4_timing` is set. None if unknown.
        frame_interval_seconds: the nominal time between frames.
    """

    def __init__(
        self,
        path: Path,
        fallback_fps: float | None,
        *,
        skip_non_reference_frames: bool = False,
        read_packets: bool = False,
    ) -> None:
        self.path = path
        self.mp4_timing = read_mp4_timing(path)
        self.is_frame_rate_assumed = False
        self._skips_frames = skip_non_reference_frames and self._has_dispensable_frames()
        self._options = dict(FILE_OPTIONS)
        if self._skips_frames:
            self._options["avdiscard"] = "nonref"
        if path.stat().st_size < MAX_SINGLE_INDEX_AVI_BYTES:
            # This makes FFmpeg read an AVI file by its index. Otherwise, the time of damaged frames would vanish.
            self._options["fflags"] = "+sortdts"
        self._reads_packets = read_packets
        self._capture = self._open_capture()
        self._scanner_capture: cv2.VideoCapture | None = None
        self.size = ffmpeg.get_display_size(self._capture)
        size_error = describe_oversized_frame(self.size)
        if size_error:
            raise UserError(f"{path}: {size_error}")

        self._container_fps = self._capture.get(cv2.CAP_PROP_FPS)
        declared_frame_count = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        if self.mp4_timing:
            declared_frame_count = self.mp4_timing.frame_count
        self.declared_frame_count = int(declared_frame_count) if 0 < declared_frame_count < MAX_FRAME_COUNT else None
        self.has_timestamps = self._check_timestamps_exist()
        self.frame_interval_seconds = self._get_nominal_interval(fallback_fps)

    @property
    def declared_duration_seconds(self) -> float | None:
        if self.declared_frame_count is None or not self.has_timestamps:
            return None
        return self.declared_frame_count / (self.mp4_timing.fps if self.mp4_timing else self._container_fps)

    @property
    def average_interval_seconds(self) -> float:
        """The time between frames according to the header, which includes any gaps."""
        return 1 / self._container_fps if self.has_timestamps else self.frame_interval_seconds

    def read_frames(self, quality_recorder: InputQualityRecorder, seek_seconds: float = 0.0) -> Iterator[TimedFrame]:
        """Yield the frames, with time 0 at the file's first frame. Call this once.

        With `seek_seconds`, which requires continuous timestamps, they start shortly before that time.
        """
        grabbed_frames = self.grab_frames(quality_recorder)
        origin_timestamp = None
        if seek_seconds > 0 and self.has_timestamps:
            origin_timestamp = self._read_origin_timestamp()
            grabbed_frames = self._seek_timestamp(origin_timestamp + seek_seconds, quality_recorder)
        grabbed_frames = self._withhold_corrupt_frames(grabbed_frames, is_after_seek=origin_timestamp is not None)
        if self.is_frame_rate_assumed:
            quality_recorder.mark_frame_rate_assumed()

        timeline = Timeline(quality_recorder, self.frame_interval_seconds, origin_timestamp)
        initial_damaged_count = quality_recorder.totals.damaged_frame_count
        if self.mp4_timing:
            yield from self._number_frames_by_time(timeline.assign_times(grabbed_frames), quality_recorder)
        else:
            frame_count = self.declared_frame_count
            for time, (_, retrieve_image, frame_index) in timeline.assign_times(grabbed_frames):
                duration_seconds = min(timeline.estimate_interval(), MIN_GAP_SECONDS)
                remaining_count = None if frame_count is None else frame_count - frame_index - 1
                yield TimedFrame(time, duration_seconds, frame_index, retrieve_image, remaining_count)
        damaged_count = quality_recorder.totals.damaged_frame_count - initial_damaged_count
        if damaged_count:
            logger.warning("%s: skipped %d damaged or missing frames", self.path, damaged_count)

    def grab_frames(self, quality_recorder: InputQualityRecorder, first_index: int = 0) -> Iterator[GrabbedFrame]:
        """Yield the frames from the current position, with their unrepaired timestamps. Damaged packets are skipped."""
        capture = self._capture
        retrieve_image = partial(ffmpeg.retrieve_image, capture)
        frame_index = first_index
        timestamp = None
        while True:
            if not capture.grab():
                failure_count = None if self._is_last_timestamp(timestamp) else self._skip_damaged_packets(frame_index)
                if failure_count is None:
                    return
                quality_recorder.add_damaged_frames(failure_count)
                frame_index += failure_count
            if self.has_timestamps:
                timestamp = ffmpeg.get_timestamp_seconds(capture, is_first_frame=frame_index == 0)
            else:
                timestamp = frame_index * self.frame_interval_seconds
            yield GrabbedFrame(timestamp, retrieve_image, frame_index)
            frame_index += 1

    def close(self) -> None:
        self._capture.release()
        if self._scanner_capture:
            self._scanner_capture.release()

    def _read_origin_timestamp(self) -> float:
        """Return the timestamp that a `Timeline` gives time 0 when it reads the file from the start."""
        frames = self._withhold_corrupt_frames(self.grab_frames(InputQualityRecorder()), is_after_seek=False)
        time, frame = next(Timeline(InputQualityRecorder()).assign_times(frames), (0.0, None))
        return (frame.timestamp or 0.0) - time if frame else 0.0

    def _withhold_corrupt_frames(
        self, frames: Iterator[GrabbedFrame], *, is_after_seek: bool
    ) -> Iterator[GrabbedFrame]:
        corruption_filter = CorruptionFilter(self._capture)
        scanner = None
        expected_index = None if is_after_seek else 0
        for position, frame in enumerate(frames):
            events = ffmpeg_log.take_events()
            if position == 0:
                scanner = self._open_packet_scanner((frame.timestamp or 0.0) if is_after_seek else 0.0)
            damage = Damage.NONE if expected_index in (None, frame.frame_index) else Damage.PREDICTED_FRAME
            expected_index = frame.frame_index + 1
            if scanner and frame.timestamp is not None:
                damage = max(damage, scanner.take_damage(frame.timestamp))
            is_corrupt = corruption_filter.is_frame_corrupt(frame.timestamp, damage, events)
            yield frame._replace(retrieve_image=retrieve_no_image) if is_corrupt else frame

    def _open_packet_scanner(self, seek_timestamp: float) -> PacketScanner | None:
        codec_name = ffmpeg.get_codec_name(self._capture)
        if codec_name not in SLICE_HEADER_BYTES:
            return None
        capture = self._open_path(self._options | build_scanner_options(seek_timestamp), read_packets=True)
        self._scanner_capture = capture
        scanner = PacketScanner(capture, codec_name, None if self.has_timestamps else self.frame_interval_seconds)
        scanner.seek_timestamp(seek_timestamp)
        return scanner

    def _number_frames_by_time(
        self, frames: Iterator[tuple[float, GrabbedFrame]], quality_recorder: InputQualityRecorder
    ) -> Iterator[TimedFrame]:
        """The decoder drops non-reference frames, and some damaged ones, without a failure that could be counted."""
        assert self.mp4_timing
        fps = self.mp4_timing.fps
        frame_count = self.mp4_timing.frame_count
        frame_index = -1
        dropped_count = None  # so far; unknown before the first frame
        for time, (_, retrieve_image, grab_index) in frames:
            time_index = round(time * fps)
            frame_index = time_index if frame_index < time_index < frame_count else frame_index + 1
            if dropped_count is not None and frame_index - grab_index > dropped_count and not self._skips_frames:
                quality_recorder.add_damaged_frames(frame_index - grab_index - dropped_count)
            dropped_count = frame_index - grab_index
            yield TimedFrame(time, 1 / fps, frame_index, retrieve_image, frame_count - frame_index - 1)
        truncated_count = frame_count - frame_index - 1
        if truncated_count / fps >= MIN_TRUNCATED_SECONDS:
            quality_recorder.add_damaged_frames(truncated_count)

    def _is_last_timestamp(self, timestamp: float | None) -> bool:
        timing = self.mp4_timing
        return timing is not None and timestamp is not None and round(timestamp * timing.fps) == timing.frame_count - 1

    def _has_dispensable_frames(self) -> bool:
        timing = self.mp4_timing
        if timing is None or timing.reference_spacing == 1:
            return False
        return timing.reference_spacing / timing.fps <= MAX_REFERENCE_INTERVAL_SECONDS

    def _open_path(self, options: Mapping[str, object], *, read_packets: bool) -> cv2.VideoCapture:
        with self.path.open("rb") as file:
            # FFmpeg cannot mistake an absolute path for one of its protocols.
            address = str(self.path.absolute())
            try:
                address.encode()
            except UnicodeEncodeError:  # OpenCV crashes on a name that is not valid UTF-8
                address = f"/dev/fd/{file.fileno()}"
            parameters = ffmpeg.RAW_PACKET_PARAMETERS if read_packets else ()
            capture = ffmpeg.open_ffmpeg_capture(address, options, parameters)
            if not capture.isOpened():
                raise UndecodableFileError(f"{self.path}: {_describe_unopened_file(file.read(8))}")
        return capture

    def _open_capture(self) -> cv2.VideoCapture:
        capture = self._open_path(self._options, read_packets=self._reads_packets)
        if ffmpeg.get_codec_name(capture) == TEXT_CODEC:
            raise UndecodableFileError(f"{self.path}: not a video, but a text file")
        if min(ffmpeg.get_capture_size(capture)) <= 0:
            raise UndecodableFileError(f"{self.path}: not a video that can be decoded")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture

    def _check_timestamps_exist(self) -> bool:
        """Return False if the file has no timestamps, or only those that FFmpeg synthesizes."""
        codec_name = ffmpeg.get_codec_name(self._capture)
        if self._container_fps == NO_CONTAINER_FPS:
            return codec_name in CODECS_WITH_OWN_TIMESTAMPS
        time_base_seconds = self._capture.get(cv2.CAP_PROP_POS_AVI_RATIO)
        is_multipart_jpeg = (
            codec_name == "MJPG"
            and self.declared_frame_count is None
            and time_base_seconds == MULTIPART_JPEG_TIME_BASE_SECONDS
        )
        return not is_multipart_jpeg

    def _get_nominal_interval(self, fallback_fps: float | None) -> float:
        if self.mp4_timing:
            return 1 / self.mp4_timing.fps
        if self.has_timestamps:
            # The container's rate is an average, which a gap makes arbitrarily low.
            is_plausible = 1 <= self._container_fps <= MAX_PLAUSIBLE_FPS
            return 1 / self._container_fps if is_plausible else DEFAULT_FRAME_INTERVAL_SECONDS
        stated_fps = read_stated_fps(self.path, ffmpeg.get_codec_name(self._capture))
        if stated_fps and stated_fps <= MAX_PLAUSIBLE_FPS:
            return 1 / stated_fps
        if fallback_fps is None:
            raise UserError(f"{self.path}: has no timestamps and states no frame rate; set the camera's `fps`")
        self.is_frame_rate_assumed = True
        return 1 / fallback_fps

    def _skip_damaged_packets(self, frame_index: int) -> int | None:
        """Repeat a failed grab until it succeeds. Return the number of failures, or None at the end of the file."""
        remaining_count = (self.declared_frame_count or 0) - frame_index
        attempt_count = min(max(remaining_count, MIN_END_OF_FILE_ATTEMPTS), MAX_END_OF_FILE_ATTEMPTS)
        for failure_count in range(1, attempt_count + 1):
            if self._capture.grab():
                return failure_count
        return None

    def _seek_timestamp(self, timestamp: float, quality_recorder: InputQualityRecorder) -> Iterator[GrabbedFrame]:
        """Return the frames from one at or before `timestamp`. OpenCV seeks by the average frame rate, so check it."""
        margin_seconds = INITIAL_SEEK_MARGIN_SECONDS
        while margin_seconds < timestamp and self.declared_frame_count:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * (timestamp - margin_seconds))
            frame_index = int(self._capture.get(cv2.CAP_PROP_POS_FRAMES))
            grabbed_frames = self.grab_frames(quality_recorder, frame_index)
            frame = next(grabbed_frames, None)
            if frame and frame.timestamp is not None and frame.timestamp <= timestamp:
                return itertools.chain([frame], grabbed_frames)
            margin_seconds *= SEEK_MARGIN_GROWTH_FACTOR
        self._capture.release()
        self._capture = self._open_capture()
        return self.grab_frames(quality_recorder)


def _describe_unopened_file(first_bytes: bytes) -> str:
    if not first_bytes:
        return "not a video, but an empty file"
    if is_mp4(first_bytes):
        return "not a video that can be decoded: its MP4 index is missing or damaged, as when a camera loses power"
    return "not a video that can be decoded"
