import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import CameraConfig, Config
from edge_tracker.pipeline.camera_state import CameraState
from edge_tracker.pipeline.frame_coordinates import FrameCoordinateMapper
from edge_tracker.pipeline.outputs import InferencePass, TrackerReset, get_track_batches
from edge_tracker.pipeline.skipped_time import SkipCause, SkippedInterval
from edge_tracker.pipeline.tracking_pipeline import TrackingPipeline
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.frame import Frame
from edge_tracker.vision.monitoring.frozen_video import FROZEN_TIMEOUT_SECONDS
from tests.support.camera_motion import build_camera_motion, move_camera
from tests.support.street_scenes import FRAME_SIZE, LOOP_LENGTH, generate_frames, pan_images, process_frames


@pytest.fixture
def pipeline():
    config = Config()
    return TrackingPipeline(config, CameraConfig(), Detector(config.detector))


def select_outputs(outputs, output_type):
    return [output for output in outputs if isinstance(output, output_type)]


def sum_observed_seconds(outputs):
    return sum(interval.end - interval.start for interval in select_outputs(outputs, TimeInterval))


def get_open_track_ids(outputs):
    """Return the ids of the tracks that appear in `outputs` and do not end there."""
    batches = get_track_batches(outputs)
    reported_ids = {track_id for batch in batches for track_id in batch.ids.tolist()}
    assert reported_ids
    return reported_ids - {track_id for batch in batches for track_id in batch.ended}


def repeat_image(image):
    return [image] * LOOP_LENGTH


def test_time_between_frames_and_up_to_the_end_is_observed(pipeline, street_images):
    outputs = process_frames(pipeline, street_images, 0, 4) + pipeline.finish_stream(4)
    assert sum_observed_seconds(outputs) == 4
    assert get_open_track_ids(outputs) == set()
    assert pipeline.state is CameraState.ENDED


def test_long_gap_between_frames_is_unobserved(pipeline, street_images):
    outputs = process_frames(pipeline, street_images, 0, 2) + process_frames(pipeline, street_images[1:], 10, 2)
    assert sum_observed_seconds(outputs) == 1.5 + 1.5


def test_frame_that_is_not_later_than_the_previous_one_is_ignored(pipeline, street_images):
    process_frames(pipeline, street_images, 0, 2)
    assert process_frames(pipeline, street_images, 0, 2) == []


def test_short_blank_interval_keeps_the_tracks_and_is_unobserved(pipeline, street_images):
    process_frames(pipeline, street_images, 0, 4)
    outputs = process_frames(pipeline, repeat_image(np.zeros_like(street_images[0])), 4, 1)
    assert outputs == []
    assert pipeline.state is CameraState.OK
    assert len(pipeline.predict_tracks(5).keys) > 0


def test_long_blank_interval_ends_the_tracks_without_inference(pipeline, street_images):
    street_outputs = process_frames(pipeline, street_images, 0, 4)
    blank_outputs = process_frames(pipeline, repeat_image(np.zeros_like(street_images[0])), 4, 4)
    assert pipeline.state is CameraState.BLANK
    assert select_outputs(blank_outputs, InferencePass) == []
    assert sum_observed_seconds(blank_outputs) == 0
    assert get_open_track_ids(street_outputs + blank_outputs) == set()


def test_image_that_freezes_during_motion_is_detected_before_the_long_timeout(pipeline, street_images):
    process_frames(pipeline, street_images, 0, 4)
    last_image = street_images[35]
    outputs = process_frames(pipeline, repeat_image(last_image), 4, 4)
    assert pipeline.state is CameraState.FROZEN
    assert sum_observed_seconds(outputs) == 0


def test_repeated_image_without_motion_is_observed_once_it_changes(pipeline, street_images):
    repeated_outputs = process_frames(pipeline, repeat_image(street_images[0]), 0, 8)
    assert sum_observed_seconds(repeated_outputs) == 0
    changed_outputs = pipeline.process_frame(Frame(8, 17, FRAME_SIZE, street_images[30].copy()))
    assert select_outputs(changed_outputs, TimeInterval) == [TimeInterval(0, 8)]


def test_repeated_image_without_motion_is_frozen_after_the_timeout(pipeline, street_images):
    outputs = process_frames(pipeline, repeat_image(street_images[0]), 0, int(FROZEN_TIMEOUT_SECONDS) + 1)
    assert pipeline.state is CameraState.FROZEN
    assert sum_observed_seconds(outputs) == 0


def test_mark_down_ends_the_tracks_and_advances_time(pipeline, street_images):
    outputs = process_frames(pipeline, street_images, 0, 4) + pipeline.mark_down(9)
    assert pipeline.state is CameraState.DOWN
    assert get_open_track_ids(outputs) == set()
    assert outputs[-1].finalized_until == 9


def test_new_frame_size_resets_the_tracker(pipeline, street_images):
    outputs = process_frames(pipeline, street_images, 0, 4)
    outputs += pipeline.process_frame(Frame(4, 9, (192, 144), cv2.resize(street_images[40], (192, 144))))
    assert [reset.frame_size for reset in select_outputs(outputs, TrackerReset)] == [FRAME_SIZE, (192, 144)]
    assert get_open_track_ids(outputs) == set()


def test_shift_is_backdated_to_before_the_camera_moved(pipeline, street_images):
    process_frames(pipeline, street_images, 0, 20)
    [reset] = select_outputs(process_frames(pipeline, pan_images(street_images), 20, 25), TrackerReset)
    assert reset.is_shifted
    assert 15 <= reset.time <= 20


def test_masks_are_drawn_on_the_frame(street_images):
    config = Config()
    camera = CameraConfig(masks=[[[0, 0], [0.5, 0], [0.5, 1], [0, 1]]])
    frame = next(generate_frames(street_images, 0, 1))
    TrackingPipeline(config, camera, Detector(config.detector)).process_frame(frame)
    assert np.ptp(frame.content[:, :192]) == 0
    assert (frame.content[:, 193:] == street_images[0][:, 193:]).all()


@pytest.mark.parametrize(("resume_time", "gap_start"), [(3604, None), (3604, 4), (5.6, 4)])
def test_gap_ends_the_tracks_and_is_skipped(pipeline, street_images, resume_time, gap_start):
    outputs = process_frames(pipeline, street_images, 0, 4)
    frame = Frame(resume_time, 9, FRAME_SIZE, street_images[40].copy(), gap_start=gap_start)
    outputs += pipeline.process_frame(frame)
    assert get_open_track_ids(outputs) == set()
    assert select_outputs(outputs, SkippedInterval) == [SkippedInterval(gap_start or 3.5, resume_time, SkipCause.GAP)]

    later_outputs = process_frames(pipeline, street_images[1:], resume_time + 0.5, 4)
    later_outputs += pipeline.finish_stream(resume_time + 4.5)
    assert sum_observed_seconds(later_outputs) == pytest.approx(4.5)
    first_track_time = min(batch.times.min(initial=np.inf) for batch in get_track_batches(later_outputs))
    assert resume_time <= first_track_time <= resume_time + 0.5


def test_observed_and_skipped_intervals_partition_the_time(pipeline, street_images):
    outputs = process_frames(pipeline, street_images, 0, 4)
    outputs += process_frames(pipeline, repeat_image(street_images[35]), 4, 6)
    outputs += process_frames(pipeline, repeat_image(np.zeros_like(street_images[0])), 10, 4)
    outputs += process_frames(pipeline, street_images, 14, 3)
    outputs += pipeline.mark_down(22)
    outputs += process_frames(pipeline, street_images, 30, 2) + pipeline.finish_stream(32)

    intervals = select_outputs(outputs, TimeInterval | SkippedInterval)
    assert all(earlier.end == later.start for earlier, later in itertools.pairwise(intervals))
    assert (intervals[0].start, intervals[-1].end) == (0, 32)
    assert pipeline.skipped_seconds == {SkipCause.FROZEN: 6, SkipCause.BLANK: 4.5, SkipCause.GAP: 13.5}


def process_swaying_frames(pipeline, images, get_offset):
    """Return the outputs for 6 s, and the processed frames. `get_offset` maps a frame's index to (x, y)."""
    outputs = []
    frames = []
    for index, frame in enumerate(generate_frames(images, 0, 6)):
        frames.append(replace(frame, content=move_camera(frame.content, build_camera_motion(*get_offset(index)))))
        outputs += pipeline.process_frame(frames[-1])
    return outputs + pipeline.finish_stream(6), frames


def test_mask_covers_the_same_part_of_the_street_while_the_camera_drifts(street_images):
    marked_images = [cv2.rectangle(image.copy(), (103, 203), (157, 237), (255, 0, 255), -1) for image in street_images]
    mask = np.array([[100, 200], [160, 200], [160, 240], [100, 240]]) / FRAME_SIZE
    config = Config()
    pipeline = TrackingPipeline(config, CameraConfig(masks=[mask.tolist()]), Detector(config.detector))

    _, frames = process_swaying_frames(pipeline, marked_images, lambda index: (3 * index, -2 * index))

    assert not any(cv2.inRange(frame.content, (200, 0, 200), (255, 60, 255)).any() for frame in frames)


def test_tracks_are_in_the_reference_view_and_map_back_to_their_frames(pipeline, street_images):
    def get_offset(index):
        return (24, -12) if index % 2 else (0, 0)

    def get_centers(batches, time):
        xyxy = np.concatenate([batch.xyxy[batch.times == time] for batch in batches])
        return (xyxy[:, :2] + xyxy[:, 2:]) / 2

    config = Config()
    steady_pipeline = TrackingPipeline(config, CameraConfig(), Detector(config.detector))
    steady_outputs, _ = process_swaying_frames(steady_pipeline, street_images, lambda index: (0, 0))
    outputs, _ = process_swaying_frames(pipeline, street_images, get_offset)

    reference_centers = get_centers(get_track_batches(outputs), 2.5)
    steady_centers = get_centers(get_track_batches(steady_outputs), 2.5)
    assert np.median(np.linalg.norm(reference_centers[:, None] - steady_centers, axis=2).min(axis=1)) < 2
    frame_batches = FrameCoordinateMapper().map_outputs(outputs)
    np.testing.assert_allclose(get_centers(frame_batches, 2.5), reference_centers + get_offset(5), atol=1)
    np.testing.assert_array_equal(get_centers(frame_batches, 3), get_centers(get_track_batches(outputs), 3))


def test_shift_that_is_still_suspected_at_the_end_is_flagged(pipeline, street_images):
    process_frames(pipeline, street_images, 0, 5)
    process_frames(pipeline, pan_images(street_images), 5, 2)
    assert pipeline.shift_suspected_since == 4.5

    [reset] = select_outputs(pipeline.finish_stream(7), TrackerReset)
    assert (reset.is_shifted, reset.time) == (True, 4.5)


def test_reconfigure_keeps_the_tracks_and_applies_new_masks(pipeline, street_images):
    process_frames(pipeline, street_images, 0, 3)
    track_keys = set(pipeline.predict_tracks(3).keys)
    config = Config(tracking={"delay": 2})
    pipeline.reconfigure(config, CameraConfig(masks=[[[0, 0.8], [1, 0.8], [1, 1], [0, 1]]]), Detector(config.detector))

    frame = Frame(3, 7, FRAME_SIZE, street_images[30].copy())
    assert select_outputs(pipeline.process_frame(frame), TrackerReset) == []
    assert np.ptp(frame.content[240:]) == 0
    assert track_keys & set(pipeline.predict_tracks(3).keys)


def test_reconfigure_with_new_geometry_accepts_a_shifted_view(pipeline, street_images):
    process_frames(pipeline, street_images, 0, 4)
    process_frames(pipeline, pan_images(street_images), 4, 4)
    assert pipeline.is_shifted
    config = Config()
    pipeline.reconfigure(config, CameraConfig(lines={"new": [[0.5, 0], [0.5, 1]]}), Detector(config.detector))

    [reset] = select_outputs(process_frames(pipeline, pan_images(street_images), 8, 4), TrackerReset)
    assert not reset.is_shifted
