import logging
import math
import time
from types import SimpleNamespace

import pytest

from edge_tracker.config import Config
from edge_tracker.daemon.camera_runners import LiveCameraRunner
from edge_tracker.daemon.logs import RateLimitFilter
from edge_tracker.daemon.state_directory import load_view_file
from edge_tracker.vision.detection.detector import Detector
from tests.support.daemon_process import COUNTING_LINES
from tests.support.street_scenes import CORNER_MASK, generate_frames, pan_images


class FakeLiveCamera:
    """Delivers the frame that a test assigns to `frame`."""

    def __init__(self):
        self.frame = None
        self.last_frame_time = math.inf
        self.last_error = "the stream stalled"

    def take_frame(self):
        return self.frame

    def request_frame(self, due_time):
        pass

    def request_stop(self):
        pass


class RunnerHarness:
    """Drives a LiveCameraRunner as the main loop does, but faster than real time."""

    def __init__(self, state_directory, **camera):
        config = Config(state_dir=state_directory, cameras={"north": camera})
        self.source = FakeLiveCamera()
        self.clock = SimpleNamespace(utc_offset=1.8e9, is_synchronized=True)
        self.runner = LiveCameraRunner(config, "north", Detector(config.detector), self.source, self.clock)
        self._next_frame_time = time.monotonic()

    def process_frames(self, images, duration_seconds):
        messages = []
        for frame in generate_frames(images, self._next_frame_time, duration_seconds):
            self.source.frame = frame
            messages += self.runner.process_next_frame()
            messages += self.runner.run_periodic_tasks()
        self._next_frame_time += duration_seconds
        return messages

    def step_clock(self, step_seconds):
        self.clock.utc_offset += step_seconds
        return self.runner.run_periodic_tasks()


def test_clock_step_publishes_only_counts_while_a_masked_camera_is_shifted(street_images, tmp_path):
    harness = RunnerHarness(tmp_path, masks=[CORNER_MASK], lines=COUNTING_LINES)
    panned_images = pan_images(street_images)
    harness.process_frames(street_images, 20)
    harness.process_frames(panned_images, 20)
    assert harness.runner.pipeline.is_shifted

    # A step flushes the tracks that wait for the next analytics batch. Several steps ensure that some are waiting.
    messages = []
    for duration_seconds in range(3, 9):
        harness.process_frames(panned_images, duration_seconds)
        messages += harness.step_clock(5)

    assert {message.kind for message in messages} == {"counts"}
    assert all(message.clock_stepped for message in messages)
    assert any(row.kind == "line" for message in messages for row in message.rows)


def test_rate_limit_does_not_hide_a_recovery_or_a_shift_after_outages(street_images, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    rate_limit = RateLimitFilter()
    harness = RunnerHarness(tmp_path, timeout=1)
    time.sleep(1.1)  # No camera is down until `timeout` has passed since the start.
    for first_image in (0, 1):
        harness.process_frames(street_images[first_image:], 5)
        harness.source.last_frame_time = -math.inf
        harness.runner.run_periodic_tasks()
        harness.source.last_frame_time = math.inf
    harness.process_frames(street_images, 10)
    harness.process_frames(pan_images(street_images), 20)

    assert [record.getMessage() for record in caplog.records if rate_limit.filter(record)] == [
        "camera north: ok",
        "camera north: down: the stream stalled; reconnecting",
        "camera north: ok",
        "camera north: down: the stream stalled; reconnecting",
        "camera north: ok",
        "camera north: shifted from its reference view",
    ]


def test_run_without_frames_preserves_the_view_file(street_images, tmp_path):
    harness = RunnerHarness(tmp_path)
    harness.process_frames(street_images, 5)
    harness.runner.finish_stream()
    saved_arrays = load_view_file(tmp_path / "view-north.npz")

    RunnerHarness(tmp_path).runner.finish_stream()

    resaved_arrays = load_view_file(tmp_path / "view-north.npz")
    assert resaved_arrays.keys() == saved_arrays.keys()
    assert all((resaved_arrays[key] == array).all() for key, array in saved_arrays.items())


@pytest.mark.parametrize(("new_geometry", "expected_is_shifted"), [({}, True), ({"lines": COUNTING_LINES}, False)])
def test_shift_persists_across_a_restart_until_the_geometry_changes(
    street_images, tmp_path, new_geometry, expected_is_shifted
):
    harness = RunnerHarness(tmp_path)
    harness.process_frames(street_images, 20)
    harness.process_frames(pan_images(street_images), 20)
    harness.runner.finish_stream()
    assert RunnerHarness(tmp_path, **new_geometry).runner.pipeline.is_shifted == expected_is_shifted
