import contextlib
import math
import socket
import subprocess
import threading
import time

import numpy as np
import pytest

from edge_tracker.config.camera import SourceConfig
from edge_tracker.vision.sources.capture import CaptureStream
from edge_tracker.vision.sources.input_quality import InputQualityRecorder
from edge_tracker.vision.sources.live_camera import LiveCamera
from tests.support.cameras import RtspCamera
from tests.support.servers import find_executable, wait_until
from tests.support.stream_servers import HlsCamera, StreamServer
from tests.support.video_damage import damage_bytes, find_packet_offsets
from tests.support.videos import INDEXED_FRAME_SIZE, read_shown_index, shift_timestamps, write_indexed_video, zero_bytes

TS_PACKET_BYTES = 188
FRAME_TIMEOUT_SECONDS = 30


@contextlib.contextmanager
def open_camera(url, **settings):
    """Yield the camera, and an iterator over its frames."""
    frame_ready = threading.Event()

    def take_frames():
        while True:
            assert frame_ready.wait(FRAME_TIMEOUT_SECONDS), camera.last_error
            frame_ready.clear()
            if frame := camera.take_frame():
                camera.request_frame(-math.inf)
                yield frame

    with contextlib.closing(LiveCamera("north", SourceConfig(source=url, **settings), frame_ready)) as camera:
        yield camera, take_frames()


def take_frames_until(frames, last_index):
    taken_frames = [next(frames)]
    while read_shown_index(taken_frames[-1].image) < last_index:
        taken_frames.append(next(frames))
    return taken_frames


def split_content(content, chunk_count):
    chunk_bytes = math.ceil(len(content) / chunk_count)
    return [content[start : start + chunk_bytes] for start in range(0, len(content), chunk_bytes)]


def test_hls_segments_are_played_in_real_time(tmp_path):
    video_path = write_indexed_video(tmp_path / "video.mp4", range(200), options="-bf 0 -g 20 -sc_threshold 0")

    with HlsCamera(video_path, segment_seconds=2) as server, open_camera(server.url) as (camera, frames):
        taken_frames = take_frames_until(frames, last_index=65)
        assert taken_frames[-1].time <= time.monotonic()
        server.is_ended = True

    indices = np.array([read_shown_index(frame.image) for frame in taken_frames])
    times = np.array([frame.time for frame in taken_frames])
    assert len(taken_frames) > 40
    np.testing.assert_allclose(times - times[0], (indices - indices[0]) / 10, atol=0.02)
    assert camera.input_quality.gap_count == 0


def test_hls_is_piped_to_a_command_in_real_time(tmp_path):
    video_path = write_indexed_video(tmp_path / "video.mp4", range(100), options="-g 20 -sc_threshold 0")
    command = (
        find_executable("ffmpeg", "ffmpeg"),
        *["-probesize", "32", "-threads", "1", "-f", "h264", "-i", "-", "-vsync", "0", "-f", "rawvideo", "-"],
    )

    with (
        HlsCamera(video_path, segment_seconds=2) as server,
        open_camera(server.url, command=command, size=INDEXED_FRAME_SIZE) as (_, frames),
    ):
        first_frame = take_frames_until(frames, last_index=20)[-1]
        last_frame = take_frames_until(frames, last_index=50)[-1]
        server.is_ended = True

    assert last_frame.time - first_frame.time == pytest.approx(3, abs=0.7)


def test_reconnecting_to_hls_does_not_repeat_frames(tmp_path):
    video_path = write_indexed_video(tmp_path / "video.mp4", range(60), options="-bf 0 -g 20 -sc_threshold 0")

    with HlsCamera(video_path, segment_seconds=2) as server:
        stream = CaptureStream(SourceConfig(), server.url, InputQualityRecorder(), threading.Event())
        indices = []
        for _ in range(2):
            with contextlib.closing(stream.grab_frames()) as frames:
                indices += [read_shown_index(next(frames).retrieve_image()) for _ in range(25)]

    assert indices == list(range(50))


def test_url_of_a_file_is_played_once(tmp_path):
    video_path = write_indexed_video(tmp_path / "video.mp4", range(10), options="-movflags faststart")

    with StreamServer([video_path.read_bytes()], name="video.mp4") as server, open_camera(server.url) as (camera, _):
        wait_until(lambda: "a file that has ended" in camera.last_error)

    assert camera.frame_count == 10


def test_damaged_packets_do_not_end_a_connection(tmp_path):
    path = write_indexed_video(tmp_path / "video.avi", range(40), fps=25, options="-c:v libx264 -bf 0 -g 10")
    content = path.read_bytes()
    packet_start = content.index(b"00dc", content.index(b"movi") + 2000) + 8
    zero_bytes(path, (packet_start + 0.5) / len(content), byte_count=12)

    with (
        StreamServer(split_content(path.read_bytes(), 2), name="video.avi") as server,
        open_camera(server.url) as (camera, frames),
    ):
        take_frames_until(frames, last_index=32)

        assert camera.input_quality.damaged_frame_count == 1
        assert camera.reconnect_count == 0


def test_frames_after_a_concealed_key_frame_are_a_gap(tmp_path):
    options = "-vf noise=alls=15:allf=t -c:v libx264 -crf 18 -bf 0 -g 50 -sc_threshold 0"
    path = write_indexed_video(tmp_path / "video.ts", range(150), fps=25, options=options)
    damage_bytes(path, find_packet_offsets(path)[50] + 5 * TS_PACKET_BYTES, 5 * TS_PACKET_BYTES, "missing")

    with StreamServer(split_content(path.read_bytes(), 2)) as server, open_camera(server.url) as (camera, frames):
        shown_indices = [read_shown_index(frame.image) for frame in take_frames_until(frames, last_index=100)]

        assert not set(shown_indices) & set(range(50, 100))
        assert camera.input_quality.damaged_frame_count == 50
        assert camera.input_quality.gap_count == 1


def test_pause_in_a_stream_is_a_gap_and_pixels_are_square(tmp_path):
    video_path = write_indexed_video(tmp_path / "video.mp4", range(30), options="-bf 0 -vf setsar=2")
    path = shift_timestamps(video_path, tmp_path / "paused.ts", "gte(N,10)", 3600)

    with StreamServer(split_content(path.read_bytes(), 2)) as server, open_camera(server.url) as (camera, frames):
        taken_frames = take_frames_until(frames, last_index=15)

    [frame_after_gap] = [frame for frame in taken_frames if frame.gap_start is not None]
    assert read_shown_index(frame_after_gap.image) >= 10
    assert frame_after_gap.size == (384, 96)
    assert camera.input_quality.gap_count == 1


def test_rtsp_camera_with_rare_key_frames_opens_without_reconnecting(tmp_path):
    options = "-bf 0 -g 40 -sc_threshold 0 -x264-params repeat-headers=1"
    clip_path = write_indexed_video(tmp_path / "video.mp4", range(40), options=options)

    # The server answers its first client only after a key frame, and later clients at once.
    with RtspCamera(clip_path) as server, open_camera(server.url, timeout=20) as (_, first_client_frames):
        take_frames_until(first_client_frames, last_index=3)
        with open_camera(server.url, timeout=1) as (camera, frames):
            assert read_shown_index(next(frames).image) < 20
            assert camera.reconnect_count == 0


def test_transport_stream_with_rare_key_frames_opens_without_reconnecting(tmp_path):
    path = write_indexed_video(tmp_path / "video.ts", range(250), options="-bf 0 -g 200 -sc_threshold 0")
    content_after_first_key_frame = path.read_bytes()[40 * TS_PACKET_BYTES :]

    with (
        StreamServer(split_content(content_after_first_key_frame, 20), interval_seconds=0.1) as server,
        open_camera(server.url, timeout=0.5) as (camera, frames),
    ):
        assert read_shown_index(next(frames).image) >= 200
        assert camera.reconnect_count == 0


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_silent_server_times_out(scheme):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/live"
        with open_camera(url, timeout=0.5) as (camera, _):
            wait_until(lambda: camera.reconnect_count >= 1, timeout_seconds=10)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    directory = tmp_path_factory.mktemp("a b;c")
    paths = (directory / "camera.crt", directory / "camera.key")
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=camera"
    extension = ("-addext", "subjectAltName=IP:127.0.0.1")
    command = [
        find_executable("openssl", "openssl"),
        *options.split(),
        *extension,
        "-out",
        paths[0],
        "-keyout",
        paths[1],
    ]
    subprocess.run(command, check=True, capture_output=True)
    return paths


def test_https_camera_needs_its_authority_or_disabled_verification(tmp_path, certificate):
    path = write_indexed_video(tmp_path / "video.ts", range(100))

    with (
        StreamServer(split_content(path.read_bytes(), 2), certificate=certificate) as server,
        open_camera(server.url, ca_file=certificate[0]) as (_, trusting_frames),
        open_camera(server.url) as (default_camera, _),
        open_camera(server.url, tls_verify=False) as (_, unverified_frames),
    ):
        next(trusting_frames)
        next(unverified_frames)
        wait_until(lambda: default_camera.reconnect_count >= 1)

    assert default_camera.frame_count == 0


def test_hls_over_https_uses_the_authorities_of_the_system(tmp_path, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
    path = write_indexed_video(tmp_path / "video.mp4", range(100))

    with HlsCamera(path, segment_seconds=1, certificate=certificate) as server, open_camera(server.url) as (_, frames):
        assert next(frames).size == INDEXED_FRAME_SIZE
        server.is_ended = True
    with pytest.raises(ValueError, match="SSL_CERT_FILE"):
        SourceConfig(source=server.url, ca_file=certificate[0])
