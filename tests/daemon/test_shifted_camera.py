"""`edge-tracker run` on a recording in which a camera with a mask is rotated, and later rotated back."""

from datetime import datetime

import cv2
import pytest

from tests.support.daemon_process import COUNTING_LINES, DaemonProcess
from tests.support.street_scenes import CORNER_MASK, FPS, generate_frames, pan_images

SHIFT_START_SECONDS = 20
SHIFT_END_SECONDS = 50
DURATION_SECONDS = 90
BIN_SECONDS = 2
# Longer than the shift detector's delay. No track of the shifted view is then finalized before the shift is detected,
# and the tracker still holds some when the return is detected.
TRACKING_DELAY_SECONDS = 30


@pytest.fixture(scope="module")
def daemon(street_images, tmp_path_factory):
    """The finished run. The recording starts at Unix time 0."""
    directory = tmp_path_factory.mktemp("shifted")
    image_directory = directory / "images"
    image_directory.mkdir()
    frames = [
        *generate_frames(street_images, 0, SHIFT_START_SECONDS),
        *generate_frames(pan_images(street_images), SHIFT_START_SECONDS, SHIFT_END_SECONDS - SHIFT_START_SECONDS),
        *generate_frames(street_images, SHIFT_END_SECONDS, DURATION_SECONDS - SHIFT_END_SECONDS),
    ]
    for index, frame in enumerate(frames):
        cv2.imwrite(str(image_directory / f"{index}.png"), frame.content)
    camera = {"source": str(image_directory), "fps": FPS, "masks": [CORNER_MASK], "lines": COUNTING_LINES}
    settings = {
        "cameras": {"north": camera},
        "counts": {"bin_seconds": BIN_SECONDS},
        "tracking": {"delay": TRACKING_DELAY_SECONDS},
    }
    with DaemonProcess(directory, "--start", "1970-01-01T00:00Z", **settings) as process:
        assert process.wait_for_exit() == 0
    return process


def parse_time(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def get_track_start_times(daemon):
    return [parse_time(track["start"]) for track in daemon.read_payloads("/tracks")]


def get_event_times(daemon):
    return [parse_time(event["time"]) for payload in daemon.read_payloads("/events") for event in payload["events"]]


def test_run_logs_the_shift_and_the_return(daemon):
    assert daemon.read_log().splitlines() == [
        "edge-tracker: camera north: shifted from its reference view",
        "edge-tracker: camera north: back at its reference view",
    ]


def test_run_keeps_counting_while_the_camera_is_shifted(daemon):
    flagged_bins = [counts for counts in daemon.read_payloads("/counts") if counts["camera_turned"]]
    assert any(row["kind"] == "line" for counts in flagged_bins for row in counts["rows"])


@pytest.mark.parametrize("get_times", [get_track_start_times, get_event_times])
def test_run_publishes_nothing_recorded_while_shifted_when_the_camera_returns(daemon, get_times):
    assert [time for time in get_times(daemon) if SHIFT_START_SECONDS <= time < SHIFT_END_SECONDS] == []


@pytest.mark.parametrize("get_times", [get_track_start_times, get_event_times])
def test_run_resumes_publishing_after_the_camera_returns(daemon, get_times):
    assert max(get_times(daemon)) > DURATION_SECONDS - 10
