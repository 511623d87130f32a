"""Frozen video and empty streets, encoded by FFmpeg, through the tracking pipeline."""

import subprocess

import cv2
import pytest

from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import CameraConfig, Config
from edge_tracker.pipeline.camera_state import CameraState
from edge_tracker.pipeline.skipped_time import SkipCause
from edge_tracker.pipeline.tracking_pipeline import TrackingPipeline
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.sources.recordings import open_recording
from tests.support.servers import find_executable
from tests.support.street_scenes import FRAME_SIZE

FPS = 5
DURATION_SECONDS = 18
MOTION_IMAGE_COUNT = 15
MOTION_SECONDS = MOTION_IMAGE_COUNT / FPS

H264 = ["-c:v", "libx264", "-preset", "veryfast"]
MPEG4 = ["-c:v", "mpeg4", "-q:v", "4", "-bf", "2"]


@pytest.fixture(scope="module")
def detector():
    return Detector(Config().detector)


@pytest.fixture(scope="module")
def empty_street(street_images):
    """The part of the view in which nobody walks."""
    return cv2.resize(street_images[0][190:, :160], FRAME_SIZE)


def draw_clock(image, index, position):
    text = f"2026-01-01 12:00:{index / FPS:05.2f}"
    return cv2.putText(image.copy(), text, position, cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))


def track_video(tmp_path, detector, images, options, clock_position=None):
    """Encode `images`, repeating the last. Return the observed and frozen seconds, and the first frozen time."""
    images = images + images[-1:] * (FPS * DURATION_SECONDS - len(images))
    if clock_position:
        images = [draw_clock(image, index, clock_position) for index, image in enumerate(images)]
    path = str(tmp_path / "video.mp4")
    source = ["-f", "rawvideo", "-pix_fmt", "bgr24", "-s", "{}x{}".format(*FRAME_SIZE), "-r", str(FPS), "-i", "-"]
    command = [find_executable("ffmpeg", "ffmpeg"), "-v", "error", *source, "-pix_fmt", "yuv420p", "-threads", "1"]
    subprocess.run([*command, *options, path], input=b"".join(image.tobytes() for image in images), check=True)

    recording = open_recording(path)
    pipeline = TrackingPipeline(Config(), CameraConfig(), detector)
    outputs = []
    frozen_times = []
    while frame := recording.read_frame(pipeline.due_time):
        outputs += pipeline.process_frame(frame)
        if pipeline.state is CameraState.FROZEN:
            frozen_times.append(frame.time)
    outputs += pipeline.finish_stream(recording.duration_seconds)
    recording.close()
    observed_seconds = sum(output.end - output.start for output in outputs if isinstance(output, TimeInterval))
    return observed_seconds, pipeline.skipped_seconds[SkipCause.FROZEN], min(frozen_times, default=None)


@pytest.mark.parametrize(
    ("options", "clock_position"),
    [
        ([*H264, "-g", "10", "-bf", "0"], (8, 15)),
        ([*H264, "-g", "10", "-bf", "3"], (10, 230)),
        ([*H264, "-g", "10", "-b:v", "150k"], (8, 280)),
        (MPEG4, None),
    ],
)
def test_video_that_freezes_during_motion_is_unobserved(tmp_path, detector, street_images, options, clock_position):
    images = street_images[::2][:MOTION_IMAGE_COUNT]

    observed_seconds, frozen_seconds, frozen_time = track_video(tmp_path, detector, images, options, clock_position)

    assert observed_seconds == pytest.approx(MOTION_SECONDS, abs=0.7)
    assert observed_seconds + frozen_seconds == pytest.approx(DURATION_SECONDS)
    assert frozen_time < MOTION_SECONDS + 5


@pytest.mark.parametrize("clock_position", [None, (10, 230)])
@pytest.mark.parametrize("options", [H264, [*H264, "-g", "10", "-bf", "3"], MPEG4])
def test_encoded_still_image_is_unobserved(tmp_path, detector, street_images, options, clock_position):
    observed_seconds, frozen_seconds, frozen_time = track_video(
        tmp_path, detector, street_images[:1], options, clock_position
    )

    assert observed_seconds < 1
    assert frozen_seconds > DURATION_SECONDS - 1
    assert frozen_time < 15


@pytest.mark.parametrize(
    ("noise_strength", "options"),
    [(2, [*H264, "-g", "10"]), (4, H264), (4, [*H264, "-crf", "28", "-g", "25"]), (6, MPEG4)],
)
def test_empty_street_with_sensor_noise_is_observed(tmp_path, detector, empty_street, noise_strength, options):
    noise_filter = ["-vf", f"format=yuv420p,noise=alls={noise_strength}:allf=t"]

    observed_seconds, _, frozen_time = track_video(
        tmp_path, detector, [empty_street], [*noise_filter, *options], (8, 15)
    )

    assert observed_seconds == pytest.approx(DURATION_SECONDS)
    assert frozen_time is None


def test_video_that_resumes_is_observed_again(tmp_path, detector, street_images):
    images = street_images[:30:2] + [street_images[28]] * 60 + street_images[30::2]

    observed_seconds, frozen_seconds, _ = track_video(tmp_path, detector, images, H264, (8, 15))

    assert observed_seconds == pytest.approx(6, abs=1)
    assert frozen_seconds == pytest.approx(12, abs=1)
