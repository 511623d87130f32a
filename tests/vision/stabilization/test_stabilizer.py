"""The stabilizer on real street images, to which known camera motion, occlusion and lighting are applied."""

import math
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge_tracker.config import CameraConfig
from edge_tracker.daemon.state_directory import load_view_file, save_view_file
from edge_tracker.vision.stabilization import registration
from edge_tracker.vision.stabilization.stabilizer import Stabilizer, remove_reference_view
from edge_tracker.vision.stabilization.transforms import IDENTITY, compute_max_difference
from edge_tracker.vision.thumbnail import Thumbnail
from tests.support.camera_motion import build_camera_motion, move_camera
from tests.support.street_scenes import FRAME_SIZE, LOOP_LENGTH

WIDTH, HEIGHT = FRAME_SIZE
PASS_INTERVAL_SECONDS = 0.5
MAX_ERROR_PIXELS = 2
NO_OBJECTS = np.empty((0, 4))
RELEASED_VIEW_PATH = Path(__file__).parents[2] / "compatibility/release-0.1.0/state/view-north.npz"
VERSION_1_KEYS = ("home", "age", "turned")


class SimulatedCamera:
    """Feeds a Stabilizer, and records its largest error."""

    def __init__(self, images, learned_state=None, **settings):
        self.stabilizer = Stabilizer(CameraConfig(**settings), learned_state or {})
        self.max_error_pixels = 0.0
        self.was_ever_shifted = False
        self.time = 0.0
        self._images = images

    @property
    def is_shifted(self):
        return self.stabilizer.shift_detector.is_shifted

    def run_for(self, seconds, motion=IDENTITY, edit_image=None, interval_seconds=PASS_INTERVAL_SECONDS):
        """`motion` is a transform, or maps the elapsed seconds to one. `edit_image` takes (image, elapsed seconds)."""
        for index in range(round(seconds / interval_seconds)):
            elapsed_seconds = index * interval_seconds
            transform = motion(elapsed_seconds) if callable(motion) else motion
            image = move_camera(self._images[round(10 * self.time) % LOOP_LENGTH], transform)
            if edit_image:
                image = edit_image(image, elapsed_seconds)
            self.stabilizer.register_frame(Thumbnail.from_image(image), self.time, NO_OBJECTS)
            estimate = IDENTITY if self.stabilizer.reference_to_frame is None else self.stabilizer.reference_to_frame
            self.error_pixels = compute_max_difference(estimate, transform, FRAME_SIZE)
            self.max_error_pixels = max(self.max_error_pixels, self.error_pixels)
            self.was_ever_shifted |= self.is_shifted
            self.time += interval_seconds
        return self


def make_texture(seed=0):
    """Return a high-contrast image of twice the frame's width, with more corners than the street."""
    blocks = np.random.default_rng(seed).integers(0, 256, (HEIGHT // 12, WIDTH // 6, 1), np.uint8).repeat(3, axis=2)
    return cv2.resize(blocks, (2 * WIDTH, HEIGHT), interpolation=cv2.INTER_NEAREST)


def apply_night(image, seconds):
    """Darken the image unevenly, as street lamps do, and add sensor noise."""
    illumination = 0.25 + 0.2 * np.sin(np.arange(WIDTH) / 25)[:, None] * np.sin(np.arange(HEIGHT) / 30)[:, None, None]
    noise = np.random.default_rng(round(10 * seconds)).normal(0, 3, (HEIGHT, WIDTH, 1))
    return (255 * (image / 255) ** 1.5 * illumination + 10 + noise).clip(0, 255).astype(np.uint8)


def blend_other_view(fraction):
    """Return an edit that replaces this fraction of each pixel by a fixed texture, so that no corner survives at 1."""
    texture = make_texture()[:, :WIDTH]
    return lambda image, seconds: cv2.addWeighted(image, 1 - fraction(seconds), texture, fraction(seconds), 0)


@pytest.fixture
def camera(street_images):
    """A camera that has learned its reference view."""
    return SimulatedCamera(street_images).run_for(6)


def test_steady_camera_is_not_warped_and_seldom_registered(camera, monkeypatch):
    contrast_images = []
    create_image = registration.ContrastImage
    monkeypatch.setattr(
        registration, "ContrastImage", lambda image: contrast_images.append(image) or create_image(image)
    )

    camera.run_for(60)

    assert camera.max_error_pixels == 0
    assert 1 <= len(contrast_images) <= 6


def test_drift_with_sway_rotation_and_zoom_is_compensated_from_the_first_frame(street_images):
    def get_motion(seconds):
        x = seconds + 4 * math.sin(5 * seconds)
        return build_camera_motion(x, -0.5 * seconds, degrees=0.1 * seconds, zoom=1 + 0.0015 * seconds)

    camera = SimulatedCamera(street_images).run_for(20, get_motion)

    assert camera.max_error_pixels < MAX_ERROR_PIXELS
    assert not camera.was_ever_shifted


def test_drift_too_slow_to_see_between_keyframes_is_compensated(camera):
    camera.run_for(1200, lambda seconds: build_camera_motion(x=seconds / 120), interval_seconds=10)

    assert camera.max_error_pixels < 2.5


def test_pan_of_a_wide_lens_is_compensated(camera):
    intrinsics = np.array([[300, 0, WIDTH / 2], [0, 300, HEIGHT / 2], [0, 0, 1]])
    rotation, _ = cv2.Rodrigues(np.array([0, math.radians(4), 0]))

    camera.run_for(3, intrinsics @ rotation @ np.linalg.inv(intrinsics))

    assert camera.error_pixels < MAX_ERROR_PIXELS


@pytest.mark.parametrize("width_fraction", [0.03, 0.05, 0.08, 0.11, -0.11])
def test_small_pan_is_compensated_at_once(camera, width_fraction):
    camera.run_for(12, build_camera_motion(x=width_fraction * WIDTH))

    assert camera.max_error_pixels < MAX_ERROR_PIXELS
    assert not camera.was_ever_shifted


@pytest.mark.parametrize(
    "motion",
    [
        build_camera_motion(x=0.13 * WIDTH),
        build_camera_motion(x=-0.16 * WIDTH),
        build_camera_motion(x=0.7 * WIDTH),
        build_camera_motion(y=0.3 * HEIGHT),
        build_camera_motion(degrees=30),
        build_camera_motion(zoom=1.5),
    ],
)
def test_large_motion_is_suspected_at_once_then_flagged_until_the_return(camera, motion):
    camera.run_for(PASS_INTERVAL_SECONDS, motion)
    assert camera.stabilizer.shift_detector.suspected_since == 5.5

    assert camera.run_for(11, motion).is_shifted
    assert camera.stabilizer.reference_to_frame is None
    assert camera.run_for(70, motion, interval_seconds=2).is_shifted

    assert not camera.run_for(5).is_shifted
    assert camera.error_pixels < MAX_ERROR_PIXELS


@pytest.mark.parametrize(("pan_pixels", "expected_is_shifted"), [(4, False), (0.03 * WIDTH, True), (0.1 * WIDTH, True)])
def test_pan_is_flagged_without_stabilization(street_images, pan_pixels, expected_is_shifted):
    camera = SimulatedCamera(street_images, stabilize=False).run_for(6).run_for(5, build_camera_motion(x=pan_pixels))

    assert camera.is_shifted == expected_is_shifted
    assert camera.stabilizer.reference_to_frame is None


@pytest.mark.parametrize(("pan_pixels", "expected_is_shifted"), [(-30, True), (30, False)])
def test_pan_that_moves_a_line_out_of_the_frame_is_flagged(street_images, pan_pixels, expected_is_shifted):
    camera = SimulatedCamera(street_images, lines={"left": [[0.05, 0], [0.05, 1]]}).run_for(6)

    assert camera.run_for(5, build_camera_motion(x=pan_pixels)).is_shifted == expected_is_shifted


@pytest.mark.parametrize("height_fraction", [0.7, 1])
def test_bus_that_fills_the_view_is_not_camera_motion(camera, height_fraction):
    texture = make_texture()
    row_count = round(height_fraction * HEIGHT)

    def draw_bus(image, seconds):
        image[:row_count] = texture[:row_count, round(6 * seconds) :][:, :WIDTH]
        return image

    camera.run_for(8, edit_image=draw_bus).run_for(2)

    assert camera.max_error_pixels == 0
    assert not camera.was_ever_shifted
    assert camera.stabilizer.shift_detector.suspected_since is None


@pytest.mark.parametrize("pixels_per_second", [1, 8])
def test_queue_that_is_part_of_the_reference_and_then_moves_is_not_camera_motion(street_images, pixels_per_second):
    texture = make_texture()

    def draw_queue(image, seconds):
        image[:, 60:320] = texture[:, round(pixels_per_second * max(seconds - 6, 0)) :][:, :260]
        return image

    camera = SimulatedCamera(street_images).run_for(20, edit_image=draw_queue)

    assert camera.max_error_pixels < MAX_ERROR_PIXELS
    assert not camera.was_ever_shifted


def test_vehicle_that_fills_the_first_frames_does_not_become_the_reference(street_images):
    camera = SimulatedCamera(street_images).run_for(1.5, edit_image=blend_other_view(lambda seconds: 1)).run_for(20)
    assert not camera.was_ever_shifted

    assert camera.run_for(1, build_camera_motion(x=20)).error_pixels < MAX_ERROR_PIXELS


def test_logo_that_moves_with_the_camera_does_not_hide_a_pan(street_images):
    def draw_logo(image, seconds):
        return cv2.putText(image, "CAMERA 12", (130, 70), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)

    camera = SimulatedCamera(street_images).run_for(6, edit_image=draw_logo)

    assert camera.run_for(2, build_camera_motion(x=15), draw_logo).max_error_pixels < MAX_ERROR_PIXELS


def test_sudden_night_is_not_a_shift_and_motion_is_still_compensated(camera):
    camera.run_for(15, edit_image=apply_night).run_for(3, build_camera_motion(x=15, y=6), apply_night)

    assert camera.max_error_pixels < MAX_ERROR_PIXELS
    assert not camera.was_ever_shifted


def test_view_without_structure_is_not_a_shift(camera):
    def draw_noise(image, seconds):
        return np.random.default_rng(round(10 * seconds)).integers(0, 80, image.shape, np.uint8)

    camera.run_for(30, edit_image=draw_noise)

    assert camera.max_error_pixels == 0
    assert not camera.was_ever_shifted


def test_restart_recognizes_both_ends_of_a_gradual_change_that_replaced_every_corner(camera, street_images):
    camera.run_for(600, edit_image=blend_other_view(lambda seconds: min(seconds / 450, 1)), interval_seconds=5)
    assert camera.max_error_pixels < MAX_ERROR_PIXELS
    learned_state = camera.stabilizer.export_state()
    night_images = [make_texture()[:, :WIDTH]] * LOOP_LENGTH

    for images in (street_images, night_images):
        restarted_camera = SimulatedCamera(images, learned_state).run_for(1, build_camera_motion(x=12))
        assert restarted_camera.max_error_pixels < 3


@pytest.mark.parametrize("edit_image", [None, apply_night])
@pytest.mark.parametrize("scale", [1, 2])
def test_restart_compensates_a_pan_that_happened_while_stopped(camera, street_images, tmp_path, edit_image, scale):
    save_view_file(tmp_path / "view.npz", camera.stabilizer.export_state())
    stabilizer = Stabilizer(CameraConfig(), load_view_file(tmp_path / "view.npz"))
    image = move_camera(street_images[30], build_camera_motion(x=25, y=-10))
    image = cv2.resize(edit_image(image, 0) if edit_image else image, None, fx=scale, fy=scale)

    stabilizer.register_frame(Thumbnail.from_image(image), 0, NO_OBJECTS)

    expected = build_camera_motion(x=25 * scale, y=-10 * scale)
    assert compute_max_difference(stabilizer.reference_to_frame, expected, image.shape[1::-1]) < 3 * scale


def test_exported_state_holds_no_image_and_nothing_from_under_a_mask(street_images):
    left_half = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
    state = SimulatedCamera(street_images, masks=[left_half]).run_for(6).stabilizer.export_state()

    landmark_count = len(state["landmarks"])
    assert {key: np.shape(value) for key, value in state.items()} == {
        "home": (2, 4, 128),
        "age": (),
        "turned": (),
        "view_transform": (3, 3),
        "landmarks": (landmark_count, 2),
        "landmark_descriptors": (landmark_count, 32),
        "landmark_sets": (landmark_count,),
    }
    assert 50 < landmark_count <= 240

    def invert_masked_half(image, seconds):
        image[:, : WIDTH // 2] = 255 - image[:, : WIDTH // 2]
        return image

    other_camera = SimulatedCamera(street_images, masks=[left_half]).run_for(6, edit_image=invert_masked_half)
    np.testing.assert_equal(other_camera.stabilizer.export_state(), state)
    assert remove_reference_view({**state, "traffic": 1}) == {"traffic": 1}


def test_version_1_state_of_the_same_view_gains_landmarks(camera, street_images):
    version_1_state = {key: camera.stabilizer.export_state()[key] for key in VERSION_1_KEYS}

    upgraded_camera = SimulatedCamera(street_images, version_1_state).run_for(8).run_for(2, build_camera_motion(x=20))

    assert upgraded_camera.max_error_pixels < MAX_ERROR_PIXELS
    assert not upgraded_camera.was_ever_shifted
    assert len(upgraded_camera.stabilizer.export_state()["landmarks"]) > 50


@pytest.mark.parametrize("width_fraction", [0.03, 0.08, 0.16, 0.4])
def test_version_1_state_of_another_view_is_flagged_until_the_return(camera, street_images, width_fraction):
    version_1_state = {key: camera.stabilizer.export_state()[key] for key in VERSION_1_KEYS}
    upgraded_camera = SimulatedCamera(street_images, version_1_state)

    assert upgraded_camera.run_for(12, build_camera_motion(x=width_fraction * WIDTH)).is_shifted
    assert "landmarks" not in upgraded_camera.stabilizer.export_state()
    assert not upgraded_camera.run_for(10).is_shifted


def test_state_without_a_reference_is_ignored(street_images):
    assert not SimulatedCamera(street_images, {"age": 100, "turned": True}).run_for(1).was_ever_shifted


def test_released_view_file_is_upgraded_once_its_view_returns(street_images):
    recorded_view_images = [cv2.resize(image[24:264, :320], FRAME_SIZE) for image in street_images]
    camera = SimulatedCamera(recorded_view_images, load_view_file(RELEASED_VIEW_PATH))
    assert camera.run_for(12, build_camera_motion(x=20)).is_shifted

    assert not camera.run_for(10).is_shifted
    assert camera.run_for(2, build_camera_motion(x=20)).error_pixels < MAX_ERROR_PIXELS
    assert len(camera.stabilizer.export_state()["landmarks"]) > 50
