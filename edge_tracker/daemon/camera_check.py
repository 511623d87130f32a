"""The camera check of `check --live`."""

from __future__ import annotations

import math
import socket
import ssl
import threading
import time
from contextlib import closing
from urllib.parse import urlsplit

from edge_tracker.config import CameraConfig
from edge_tracker.config.credentials import split_credentials
from edge_tracker.daemon.check_results import CheckResult, CheckStatus
from edge_tracker.errors import UserError
from edge_tracker.transport.connection import describe_error
from edge_tracker.transport.tls import create_tls_context
from edge_tracker.vision.frame import Frame
from edge_tracker.vision.monitoring.blank_image import BlankImageDetector
from edge_tracker.vision.sources.capture import KEY_FRAME_TIMEOUT_SECONDS, TLS_SCHEMES
from edge_tracker.vision.sources.live_camera import LiveCamera
from edge_tracker.vision.sources.reader import is_live_source
from edge_tracker.vision.sources.recording_plan import plan_recording
from edge_tracker.vision.sources.recordings import open_planned_recording
from edge_tracker.vision.sources.timeline import LOW_FRAME_RATE_ERROR
from edge_tracker.vision.thumbnail import Thumbnail

FIRST_FRAME_POLL_INTERVAL_SECONDS = 0.1
WARM_UP_SECONDS = 0.5  # The first frames of a stream arrive in a burst.
FRAME_RATE_WINDOW_SECONDS = 2.0
MIN_FPS = 3.0
CONNECT_TIMEOUT_SECONDS = 3
DEFAULT_CAMERA_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}


def check_camera(name: str, camera: CameraConfig) -> CheckResult:
    if not (camera.source or camera.command):
        raise UserError("neither source nor command is configured")
    if not is_live_source(camera):
        plan = plan_recording([camera.source or ""], camera.fps, default_class=camera.default_class)
        with closing(open_planned_recording(plan)) as recording:
            width, height = recording.size
        return CheckResult(CheckStatus.OK, f"a recording of {width}x{height}")

    frame, fps = _sample_live_camera(name, camera)
    width, height = frame.size
    detail = f"{width}x{height} at {fps:.0f} frames per second"
    if _is_frame_blank(frame, camera):
        raise UserError(f"{detail}, but the image is black or covered")
    if fps < MIN_FPS:
        return CheckResult(CheckStatus.WARNING, f"{detail}; fast traffic needs at least {MIN_FPS:.0f}")
    return CheckResult(CheckStatus.OK, detail)


def _sample_live_camera(name: str, camera: CameraConfig) -> tuple[Frame, float]:
    """Return a recent frame and the measured frame rate."""
    frame_ready = threading.Event()
    with closing(LiveCamera(name, camera, frame_ready)) as source:
        deadline = time.monotonic() + KEY_FRAME_TIMEOUT_SECONDS + camera.timeout
        while not frame_ready.wait(FIRST_FRAME_POLL_INTERVAL_SECONDS):
            error = source.last_error
            if error == LOW_FRAME_RATE_ERROR:
                raise UserError(error)
            if source.reconnect_count or time.monotonic() > deadline:
                diagnosis = _diagnose_connection(camera)
                raise UserError(f"{source.last_error} ({diagnosis})" if diagnosis else source.last_error)
        source.take_frame()
        time.sleep(WARM_UP_SECONDS)
        start_frame_count = source.frame_count
        source.request_frame(-math.inf)
        time.sleep(FRAME_RATE_WINDOW_SECONDS)
        frame = source.take_frame()
        fps = (source.frame_count - start_frame_count) / FRAME_RATE_WINDOW_SECONDS
    if frame is None:
        raise UserError(f"no frames within {FRAME_RATE_WINDOW_SECONDS:g} s after the first: {source.last_error}")
    return frame, fps


def _is_frame_blank(frame: Frame, camera: CameraConfig) -> bool:
    return BlankImageDetector(camera.masks).is_blank(Thumbnail.from_image(frame.image))


def _diagnose_connection(camera: CameraConfig) -> str | None:
    """Test the TCP port and the certificate of a stream URL, because OpenCV gives no reason for a failure."""
    try:
        url = urlsplit(split_credentials(camera.source or "").url)
        if url.scheme not in DEFAULT_CAMERA_PORTS:
            return None
        address = (url.hostname, url.port or DEFAULT_CAMERA_PORTS[url.scheme])
        with socket.create_connection(address, CONNECT_TIMEOUT_SECONDS) as connection:
            if url.scheme in TLS_SCHEMES and camera.tls_verify:
                create_tls_context(camera.ca_file).wrap_socket(connection, server_hostname=url.hostname).close()
    except ssl.SSLCertVerificationError as error:
        return f"its certificate is not trusted: {error.verify_message}; set the camera's ca_file, or tls_verify: false"
    except OSError as error:
        return describe_error(error)
    except ValueError:
        return "the host or port is malformed"
    return "the port is open: check the path, username and password"
