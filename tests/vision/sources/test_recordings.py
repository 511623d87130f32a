import math
import os
from contextlib import closing

import cv2
import numpy as np
import pytest

from edge_tracker.datatypes.classes import CAR, UNKNOWN_CLASS
from edge_tracker.errors import UserError
from edge_tracker.vision.sources.input_quality import InputQuality
from edge_tracker.vision.sources.recording_plan import plan_recording
from edge_tracker.vision.sources.recordings import is_recording, open_planned_recording, open_recording


def read_all_frames(path, **options):
    with closing(open_recording(str(path), **options)) as recording:
        return list(iter(lambda: recording.read_frame(-math.inf), None))


def write_image(path, gray_level, size=(64, 48)):
    width, height = size
    cv2.imwrite(str(path), np.full((height, width, 3), gray_level, np.uint8))


@pytest.mark.parametrize(
    ("source", "expected"),
    [("clip.mp4", True), ("2026/", True), ("0", False), ("/dev/video0", False), ("rtsp://127.0.0.1/a", False)],
)
def test_is_recording_distinguishes_paths_from_cameras(source, expected):
    assert is_recording(source) == expected


def test_video_skips_to_the_due_time_and_always_returns_its_last_frame(short_clip):
    with closing(open_recording(str(short_clip))) as recording:
        frames = [recording.read_frame(due_time) for due_time in (0, 1.95, 1000)]

        assert [frame.number for frame in frames] == [1, 21, 150]
        assert [frame.time for frame in frames] == pytest.approx([0, 2, 14.9])
        assert recording.read_frame(1000) is None
        assert recording.duration_seconds == pytest.approx(15)


def test_video_returns_only_frames_on_the_stride(short_clip):
    assert [frame.number for frame in read_all_frames(short_clip, frame_stride=60)] == [1, 61, 121]


def test_image_directory_is_read_in_numeric_order_at_the_size_of_the_first_image(tmp_path):
    write_image(tmp_path / "frame10.png", 10, size=(32, 24))
    write_image(tmp_path / "frame2.PNG", 2)
    write_image(tmp_path / ".hidden.png", 99)

    frames = read_all_frames(tmp_path, fps=5)

    assert [frame.image[0, 0, 0] for frame in frames] == [2, 10]
    assert [frame.image.shape for frame in frames] == [(48, 64, 3)] * 2
    assert [frame.time for frame in frames] == [0, 0.2]


def test_image_directory_skips_and_names_its_damaged_images(tmp_path, caplog):
    (tmp_path / "1.png").write_bytes(b"not an image")
    write_image(tmp_path / "2.png", 2)
    (tmp_path / "3.jpg").touch()
    write_image(tmp_path / "4.png", 4)
    (tmp_path / "4.png").rename(tmp_path / os.fsdecode(b"4\xdf.png"))

    frames = read_all_frames(tmp_path, fps=5)

    assert [(frame.number, frame.time) for frame in frames] == [(2, 0.2), (4, 0.6)]
    assert frames[-1].input_quality == InputQuality(damaged_frame_count=2, is_frame_rate_assumed=True)
    assert "1.png" in caplog.text
    assert "3.jpg" in caplog.text


@pytest.mark.parametrize(("fps", "expected_message"), [(None, "set the camera's `fps`"), (0.2, "too low to count")])
def test_counting_an_image_directory_requires_a_sufficient_frame_rate(tmp_path, fps, expected_message):
    write_image(tmp_path / "1.png", 0)

    with pytest.raises(UserError, match=expected_message):
        plan_recording([str(tmp_path)], fps)


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("missing.mp4", "no such file"),
        ("text.mp4", "not a video"),
        ("empty", "contains no videos, images or"),
        ("boxes.txt", "a text file"),
        ("photo.jpg", "but an image"),
        ("pipe", "not a file"),
    ],
)
def test_open_recording_rejects_an_unreadable_source(tmp_path, name, expected_message):
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "boxes.txt").write_text("1,1,10.0,20.0,30.0,40.0,0.90,3\n" * 1000)
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe")
    write_image(tmp_path / "photo.jpg", 0)

    with pytest.raises(UserError, match=expected_message):
        open_recording(str(tmp_path / name))


def test_mot_sequence_returns_the_detections_of_each_frame(write_sequence):
    directory = write_sequence([[1, 10, 20, 30, 40, 0.9, CAR], [3, 10, 20, 0, 40, 0.9, CAR]])

    frames = read_all_frames(directory)

    assert not any(frame.has_pixels for frame in frames)
    assert [frame.detections.xyxy.tolist() for frame in frames] == [[[10, 20, 40, 60]], [], []]


@pytest.mark.parametrize(
    ("scores", "expected_scores"),
    [([0.2, 0.9], [0.2, 0.9]), ([-1, -1], [1, 1]), ([40, 80], [0.5, 1]), ([-math.log(3), 0], [0.25, 0.5])],
    ids=["probabilities", "missing", "percentages", "margins"],
)
def test_mot_sequence_converts_scores_to_probabilities(write_sequence, scores, expected_scores):
    [frame] = read_all_frames(write_sequence([[1, 10, 20, 30, 40, score, CAR] for score in scores]))

    assert frame.detections.scores == pytest.approx(expected_scores)


def test_mot_sequence_rejects_an_invalid_class_id(write_sequence):
    with pytest.raises(UserError, match=r"class id from 0 to 5.* got 9"):
        open_recording(str(write_sequence([[1, 10, 20, 30, 40, 0.9, 9]])))


def test_counting_detections_without_a_class_requires_a_default_class(write_sequence):
    source = str(write_sequence([[1, 10, 20, 30, 40, 0.9, UNKNOWN_CLASS]]))

    with pytest.raises(UserError, match="default_class"):
        open_planned_recording(plan_recording([source]))
    recording = open_planned_recording(plan_recording([source], default_class="car"))
    assert recording.read_frame(0).detections.classes.tolist() == [CAR]
    assert open_recording(source).read_frame(0).detections.classes.tolist() == [UNKNOWN_CLASS]
