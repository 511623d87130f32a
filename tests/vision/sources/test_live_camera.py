import math
import sys
import threading
from contextlib import closing

import pytest

from edge_tracker.config.camera import SourceConfig
from edge_tracker.vision.sources import subprocess_capture
from edge_tracker.vision.sources.capture import StreamError
from edge_tracker.vision.sources.live_camera import LiveCamera
from edge_tracker.vision.sources.reader import open_frame_reader
from tests.support.cameras import HttpCamera
from tests.support.servers import wait_until

COMMAND_FRAME_SIZE = (64, 64)
I420_FRAME_BYTES = 64 * 64 * 3 // 2


def make_command_config(script, **settings):
    return SourceConfig(command=(sys.executable, "-c", script), size=COMMAND_FRAME_SIZE, **settings)


def test_frame_reader_returns_a_live_frame_at_or_after_the_due_time(street_images):
    with (
        HttpCamera(street_images, password="p@ss/word") as server,
        open_frame_reader("north", SourceConfig(source=server.url, username="admin", password="p@ss/word")) as read,
    ):
        first_frame = read(-math.inf)
        second_frame = read(first_frame.time + 0.5)

    assert first_frame.size == (384, 288)
    assert second_frame.time >= first_frame.time + 0.5


def test_live_camera_replaces_a_frame_that_is_not_taken(street_images):
    with (
        HttpCamera(street_images) as server,
        closing(LiveCamera("north", SourceConfig(source=server.url), threading.Event())) as camera,
    ):
        wait_until(lambda: camera.dropped_frame_count >= 2)

        assert camera.take_frame().number >= 3


def test_live_camera_retries_a_rejected_password_without_reporting_it(street_images):
    with HttpCamera(street_images, password="correct") as server:
        source_config = SourceConfig(source=server.url, username="admin", password="incorrect")
        with closing(LiveCamera("north", source_config, threading.Event())) as camera:
            wait_until(lambda: camera.reconnect_count >= 2)

    assert camera.last_error == "the source cannot be opened"
    assert camera.frame_count == 0


def test_subprocess_capture_yields_whole_frames_and_reports_the_last_stderr_line():
    script = f"""
import sys
print("first line\\nlast line", file=sys.stderr, flush=True)
sys.stdout.buffer.write(bytes([128]) * int({I420_FRAME_BYTES} * 2.5))
"""
    grabbed_frames = subprocess_capture.grab_subprocess_frames(make_command_config(script), address=None)

    for _ in range(2):
        image = next(grabbed_frames).retrieve_image()
        assert image.shape == (64, 64, 3)
        assert (image == 130).all()  # luma 128 in limited range
    with pytest.raises(StreamError, match=r"exited: last line$"):
        next(grabbed_frames)


def test_subprocess_capture_times_out_when_the_command_stalls():
    script = f"import os, time; os.write(1, bytes({I420_FRAME_BYTES})); time.sleep(600)"
    grabbed_frames = subprocess_capture.grab_subprocess_frames(make_command_config(script, timeout=0.5), address=None)

    next(grabbed_frames)
    with pytest.raises(StreamError, match="timed out"):
        next(grabbed_frames)


def test_subprocess_capture_names_a_missing_executable(tmp_path):
    source_config = SourceConfig(command=(str(tmp_path / "missing"),), size=COMMAND_FRAME_SIZE)

    with pytest.raises(StreamError, match="missing: No such file"):
        next(subprocess_capture.grab_subprocess_frames(source_config, address=None))


@pytest.mark.parametrize(
    ("settings", "program_name", "expected_level"),
    [({}, "decoder", 0), ({}, "rpicam-vid", 10), ({"color_range": "full"}, "decoder", 10)],
)
def test_subprocess_capture_keeps_the_shadows_of_full_range_frames(settings, program_name, expected_level):
    script = f"import os; os.write(1, bytes([10]) * 4096 + bytes([128]) * 2048)  # {program_name}"
    grabbed_frames = subprocess_capture.grab_subprocess_frames(make_command_config(script, **settings), address=None)

    assert (next(grabbed_frames).retrieve_image() == expected_level).all()


def test_live_camera_withholds_frames_that_are_too_far_apart_to_track():
    script = f"import os, time\nwhile True: os.write(1, bytes({I420_FRAME_BYTES})); time.sleep(0.9)"

    with closing(LiveCamera("north", make_command_config(script), threading.Event())) as camera:
        wait_until(lambda: "frame rate is too low" in camera.last_error)
        last_frame_time = camera.last_frame_time
        frame_count = camera.frame_count
        wait_until(lambda: camera.frame_count > frame_count)

        assert camera.last_frame_time == last_frame_time
