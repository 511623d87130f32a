import json

import numpy as np

from edge_tracker.config import Config
from edge_tracker.daemon.state_directory import load_view_file, save_view_file
from edge_tracker.pipeline.camera_pipeline import CameraPipeline
from edge_tracker.vision.detection.detector import Detector
from tests.support.daemon_process import COUNTING_LINES
from tests.support.street_scenes import CORNER_MASK, pan_images, process_frames

LEFT_HALF_MASK = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]


def make_pipeline(learned_state=None, privacy_level="tracks", **camera):
    privacy = {"level": privacy_level, "min_path_users": 0}
    config = Config(cameras={"north": camera}, counts={"bin_seconds": 10}, privacy=privacy)
    return CameraPipeline(config, "north", Detector(config.detector), learned_state=learned_state)


def darken_images(images):
    return [image // 3 for image in images]


def get_shift_flags(messages):
    return [message.camera_turned for message in messages if message.kind == "counts"]


def get_message_types(messages):
    return {message.kind for message in messages}


def shift_camera(pipeline, street_images):
    """Process 20 s of the reference view and 20 s of a panned view."""
    process_frames(pipeline, street_images, 0, 20)
    process_frames(pipeline, pan_images(street_images), 20, 20)
    assert pipeline.is_shifted


def test_change_of_lighting_is_not_a_shift(street_images):
    pipeline = make_pipeline()
    dusk_images = darken_images(street_images)
    messages = process_frames(pipeline, street_images, 0, 20) + process_frames(pipeline, dusk_images, 20, 30)
    assert get_shift_flags(messages) == [False] * 4


def test_shift_is_detected_across_a_restart_from_a_reference_that_is_not_an_image(street_images, tmp_path):
    pipeline = make_pipeline()
    process_frames(pipeline, street_images, 0, 20)
    process_frames(pipeline, darken_images(street_images), 20, 30)
    save_view_file(tmp_path / "view.npz", pipeline.export_learned_state())
    learned_state = load_view_file(tmp_path / "view.npz")
    assert learned_state["home"].shape == (2, 4, 128)  # Edge profiles: 2 axes, 4 bands, 128 positions.

    messages = process_frames(make_pipeline(learned_state), pan_images(street_images, pan_pixels=60), 0, 40)
    assert get_shift_flags(messages)[-1]


def test_pixels_under_a_mask_affect_no_message(street_images):
    def collect_payloads(images):
        pipeline = make_pipeline(masks=[LEFT_HALF_MASK])
        messages = process_frames(pipeline, images, 0, 6) + pipeline.finish_stream(6)
        return [json.loads(message.to_json()) | dict.fromkeys(["id", "run_id", "run"]) for message in messages]

    right_halves = [image[:, 192:] for image in street_images]
    mirrored_images = [np.hstack([np.fliplr(right_half), right_half]) for right_half in right_halves]
    payloads = collect_payloads(street_images)
    assert collect_payloads(mirrored_images) == payloads
    assert min(x for payload in payloads for x, _ in payload.get("path", ())) > 0.5


def test_shifted_camera_with_masks_publishes_only_counts(street_images):
    pipeline = make_pipeline(privacy_level="live", masks=[CORNER_MASK], lines=COUNTING_LINES)
    shift_camera(pipeline, street_images)
    panned_images = pan_images(street_images)

    messages = process_frames(pipeline, panned_images, 40, 15)
    messages += pipeline.mark_down(60)
    messages += process_frames(pipeline, panned_images, 61, 6)
    messages += pipeline.build_checkpoint_messages()
    messages += pipeline.finish_stream(67)

    assert get_message_types(messages) == {"counts"}
    assert all(get_shift_flags(messages))
    assert any(message.rows for message in messages)


def test_shifted_camera_with_masks_publishes_only_counts_after_a_restart(street_images):
    pipeline = make_pipeline(masks=[CORNER_MASK])
    shift_camera(pipeline, street_images)

    restarted_pipeline = make_pipeline(pipeline.export_learned_state(), privacy_level="live", masks=[CORNER_MASK])
    messages = process_frames(restarted_pipeline, pan_images(street_images), 0, 6)
    messages += restarted_pipeline.finish_stream(6)
    assert get_message_types(messages) == {"counts"}


def test_shifted_camera_without_masks_publishes_every_message_type(street_images):
    pipeline = make_pipeline(privacy_level="live", lines=COUNTING_LINES)
    shift_camera(pipeline, street_images)
    messages = process_frames(pipeline, pan_images(street_images), 40, 6) + pipeline.finish_stream(46)
    assert get_message_types(messages) == {"counts", "tracks", "events", "live"}


def test_camera_with_masks_publishes_no_position_between_a_shift_and_its_confirmation(street_images):
    pipeline = make_pipeline(privacy_level="live", masks=[CORNER_MASK], lines=COUNTING_LINES)
    process_frames(pipeline, street_images, 0, 8)
    messages = process_frames(pipeline, pan_images(street_images), 8, 13)
    event_times = [event.time for message in messages if message.kind == "events" for event in message.events]

    assert pipeline.is_shifted
    assert "live" not in get_message_types(messages)
    assert all(time.timestamp() < 8 for time in event_times)
