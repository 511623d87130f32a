from contextlib import closing

import cv2
import numpy as np
import pytest

from edge_tracker.vision.masking import MASK_COLOR_BGR
from edge_tracker.vision.playback import RecordingPlayer, TransformHistory
from edge_tracker.vision.sources.recording_plan import plan_recording
from tests.support.videos import read_shown_index, write_indexed_video

LOWER_LEFT_MASK = ((0, 0.5), (0.5, 0.5), (0.5, 1), (0, 1))
JPEG_TOLERANCE = 4


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """Frame N is at N / 10 seconds. There is no video from 10 s to 20 s."""
    directory = tmp_path_factory.mktemp("card")
    for start_seconds in (0, 5, 20):
        frame_indices = range(10 * start_seconds, 10 * start_seconds + 50)
        write_indexed_video(directory / f"20260512_0800{start_seconds:02}.mp4", frame_indices)
    return plan_recording([str(directory)])


def decode_image(frame):
    return cv2.imdecode(np.frombuffer(frame.jpeg, np.uint8), cv2.IMREAD_COLOR)


def test_any_order_of_times_gives_the_right_frames(plan):
    expected_indices = {
        0: 0,
        0.01: 1,
        0.1: 1,
        4.9: 49,
        5: 50,
        22: 220,
        5.3: 53,
        22.1: 221,
        1.2: 12,
        15: 200,
        24.95: 249,
    }

    with closing(RecordingPlayer(plan, [], TransformHistory())) as player:
        frames = {time: player.read_frame(time) for time in expected_indices}

    assert {time: read_shown_index(decode_image(frame)) for time, frame in frames.items()} == expected_indices
    assert [frame.time for frame in frames.values()] == pytest.approx([n / 10 for n in expected_indices.values()])


def test_mask_follows_the_scene_when_the_camera_moves(plan):
    transforms = TransformHistory()
    transforms.add_transform(1.0, np.array([[1, 0, 16], [0, 1, 0], [0, 0, 1.0]]))
    transforms.add_transform(2.0, None)

    with closing(RecordingPlayer(plan, [LOWER_LEFT_MASK], transforms)) as player:
        before, moved, after = (decode_image(player.read_frame(time)).astype(int) for time in (0.5, 1.5, 2.5))

    for image in (before, moved, after):
        assert abs(image[50:, :94] - MASK_COLOR_BGR).max() <= JPEG_TOLERANCE
    assert abs(before[50:, 100:] - MASK_COLOR_BGR).mean() > 5 * JPEG_TOLERANCE
    assert abs(moved[50:, 100:170] - before[50:, 116:186]).mean() <= JPEG_TOLERANCE
    assert abs(after[50:, 100:] - before[50:, 100:]).mean() <= JPEG_TOLERANCE
