"""Reads raw I420 frames from the stdout of a camera's `command`, such as a hardware decoder or a CSI camera tool."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Generator, Iterator
from functools import partial
from io import FileIO
from typing import IO, cast

import cv2
import numpy as np

from edge_tracker.config.camera import SourceConfig
from edge_tracker.vision.sources import ffmpeg, ffmpeg_log
from edge_tracker.vision.sources.capture import StreamError, grab_until_timeout, is_buffered_stream, open_capture
from edge_tracker.vision.sources.grabbed_frame import GrabbedFrame
from edge_tracker.vision.sources.input_quality import InputQualityRecorder
from edge_tracker.vision.sources.timeline import Timeline
from edge_tracker.vision.sources.timestamps import TimestampMapper

MIN_FIRST_FRAME_TIMEOUT_SECONDS = 15.0
STDERR_READ_BYTES = 65536
STDERR_TAIL_BYTES = 300  # kept for the error message
FULL_RANGE_PROGRAMS = ("rpicam-vid", "libcamera-vid")  # with `--codec yuv420`, these use the color space of JPEG
# OpenCV converts only from limited range, in which luma is 16 to 235 and chroma is 16 to 240.
LIMITED_LUMA_TABLE = np.linspace(16, 235, 256).round().astype(np.uint8)
LIMITED_CHROMA_TABLE = (128 + (np.arange(256) - 128) * 224 / 255).round().astype(np.uint8)


def grab_subprocess_frames(source_config: SourceConfig, address: str | None) -> Generator[GrabbedFrame, None, None]:
    """Run `source_config.command` and yield its frames. Raises StreamError when it exits or times out.

    If `address` is given, that stream is piped to the command's stdin.
    """
    assert source_config.command
    assert source_config.size
    width, height = source_config.size
    i420_image = np.empty((height * 3 // 2, width), np.uint8)
    frame_buffer = i420_image.data.cast("B")
    is_full_range = _is_full_range(source_config)

    def retrieve_image() -> np.ndarray:
        limited_image = _convert_to_limited_range(i420_image, height) if is_full_range else i420_image
        return cv2.cvtColor(limited_image, cv2.COLOR_YUV2BGR_I420)

    with _run_command(source_config, address) as process:
        reader = _PipeReader(process)
        timeout_seconds = max(source_config.timeout, MIN_FIRST_FRAME_TIMEOUT_SECONDS)
        while reader.fill_buffer(frame_buffer, timeout_seconds):
            yield GrabbedFrame(None, retrieve_image)
            timeout_seconds = source_config.timeout

    reason = "exited" if reader.is_stdout_closed else "timed out without writing a frame"
    message = f"{source_config.command[0]} {reason}"
    stderr_lines = reader.stderr_tail.decode(errors="replace").strip().splitlines()
    raise StreamError(f"{message}: {stderr_lines[-1]}" if stderr_lines else message)


def _is_full_range(source_config: SourceConfig) -> bool:
    if source_config.color_range:
        return source_config.color_range == "full"
    return any(program in argument for program in FULL_RANGE_PROGRAMS for argument in source_config.command or ())


def _convert_to_limited_range(i420_image: np.ndarray, height: int) -> np.ndarray:
    luma = cv2.LUT(i420_image[:height], LIMITED_LUMA_TABLE)
    chroma = cv2.LUT(i420_image[height:], LIMITED_CHROMA_TABLE)
    return np.concatenate([luma, chroma])


class _PipeReader:
    """Reads a process's unbuffered stdout, and drains its stderr so that it never blocks on that pipe."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.is_stdout_closed = False
        self.stderr_tail = b""
        self._stdout = cast(FileIO, process.stdout)
        self._stderr = cast(FileIO, process.stderr)
        self._open_pipes = [self._stdout, self._stderr]

    def fill_buffer(self, buffer: memoryview, timeout_seconds: float) -> bool:
        """Fill `buffer` from stdout. Return False if stdout closes or `timeout_seconds` pass before it is full."""
        deadline = time.monotonic() + timeout_seconds
        filled_bytes = 0
        while filled_bytes < len(buffer):
            remaining_seconds = deadline - time.monotonic()
            if remaining_seconds <= 0:
                return False
            readable_pipes, _, _ = select.select(self._open_pipes, [], [], remaining_seconds)
            if self._stderr in readable_pipes:
                self._read_stderr()
            if self._stdout in readable_pipes:
                byte_count = self._stdout.readinto(buffer[filled_bytes:])
                if not byte_count:
                    self.is_stdout_closed = True
                    return False
                filled_bytes += byte_count
        return True

    def _read_stderr(self) -> None:
        chunk = self._stderr.read(STDERR_READ_BYTES)
        self.stderr_tail = (self.stderr_tail + chunk)[-STDERR_TAIL_BYTES:]
        if not chunk:
            self._open_pipes.remove(self._stderr)


@contextlib.contextmanager
def _run_command(source_config: SourceConfig, address: str | None) -> Iterator[subprocess.Popen[bytes]]:
    """Start the command and the relay to its stdin. On exit, kill its process group."""
    assert source_config.command
    try:
        process = subprocess.Popen(
            source_config.command,
            bufsize=0,
            env=os.environ | {ffmpeg_log.LOG_LEVEL_VARIABLE: ffmpeg_log.QUIET_LOG_LEVEL},  # OpenCV logs to stdout
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # a whole shell pipeline can be killed, and Ctrl-C does not reach it
        )
    except OSError as error:
        raise StreamError(f"{source_config.command[0]}: {error.strerror}") from None
    relay_thread = threading.Thread(target=_relay_stream, args=(source_config, address, process.stdin), daemon=True)
    with process:
        relay_thread.start()
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            relay_thread.join()


def _relay_stream(source_config: SourceConfig, address: str | None, stdin: IO[bytes]) -> None:
    """Copy the undecoded stream at `address`, if any, to `stdin`, then close `stdin`.

    The command is not given the address, because every local user can read a password on a command line.
    """
    with contextlib.suppress(StreamError, OSError), stdin:
        if not address:
            return
        with open_capture(source_config, address, ffmpeg.RAW_PACKET_PARAMETERS) as capture:
            _, codec_headers = capture.retrieve(flag=int(capture.get(cv2.CAP_PROP_CODEC_EXTRADATA_INDEX)))
            if codec_headers is not None:
                stdin.write(codec_headers.data)
            packets = _grab_packets(capture, source_config.timeout)
            for packet in _release_in_real_time(packets) if is_buffered_stream(address) else packets:
                content = packet.retrieve_image()
                if content is not None:
                    stdin.write(content.data)


def _grab_packets(capture: cv2.VideoCapture, timeout_seconds: float) -> Iterator[GrabbedFrame]:
    grabs = grab_until_timeout(capture, timeout_seconds, timeout_seconds, stop_requested=threading.Event())
    for packet_index, _ in enumerate(grabs):
        timestamp = ffmpeg.get_timestamp_seconds(capture, is_first_frame=packet_index == 0)
        yield GrabbedFrame(timestamp, partial(ffmpeg.retrieve_image, capture))


def _release_in_real_time(packets: Iterator[GrabbedFrame]) -> Iterator[GrabbedFrame]:
    """The command's frames are timed by their arrival, so its input must not come in bursts."""
    timestamp_mapper = TimestampMapper(is_buffered=True)
    for stream_time, packet in Timeline(InputQualityRecorder()).assign_times(packets):
        now = time.monotonic()
        camera_time = None if packet.timestamp is None else stream_time
        time.sleep(timestamp_mapper.map_timestamp(camera_time, now).release_time - now)
        yield packet
