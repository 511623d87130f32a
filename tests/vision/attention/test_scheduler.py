"""FrameProcessor and the inference scheduler in a loop with the tracker, on synthetic images of squares."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from edge_tracker.config import CameraConfig
from edge_tracker.datatypes.classes import CAR
from edge_tracker.datatypes.detections import Detections
from edge_tracker.geometry import boxes
from edge_tracker.tracking import Tracker
from edge_tracker.vision.detection.model_adapter import PADDING_GRAY
from edge_tracker.vision.frame import Frame
from edge_tracker.vision.frame_processor import FrameProcessor

FRAME_SIZE = (1280, 720)
FRAME_INTERVAL_SECONDS = 0.04
BUDGET_MEGAPIXELS_PER_SECOND = 1.0
MAX_BUDGET_USAGE = 1.15  # the token bucket starts with one second of budget
WARM_UP_SECONDS = 2
SQUARE_COLOR_BGR = (130, 200, 250)
UPPER_HALF = [(0, 0), (1, 0), (1, 0.5), (0, 0.5)]

BACKGROUND_TEXTURE = np.random.default_rng(0).integers(60, 140, (72, 128), np.uint8)
BACKGROUND = cv2.cvtColor(cv2.resize(BACKGROUND_TEXTURE, FRAME_SIZE), cv2.COLOR_GRAY2BGR)


class FakeSquareDetector:
    """Detects reddish squares, but only within a range of sizes at its input."""

    MIN_SIDE_PIXELS = 12
    MAX_SIDE_PIXELS = 170
    input_size = None
    allowed_sizes = ()
    threshold = 0.4

    def __init__(self):
        self.call_count = 0
        self.pixel_count = 0

    def choose_input_size(self, image_size):
        return image_size

    def detect_objects(self, image):
        blue, _, red = cv2.split(image)
        self.call_count += 1
        self.pixel_count += red.size
        is_reddish = cv2.subtract(red, blue) > 12
        _, _, statistics, _ = cv2.connectedComponentsWithStats(is_reddish.view(np.uint8))
        corners = statistics[1:, :2]
        sides = statistics[1:, 2:4]
        is_detected = ((sides >= self.MIN_SIDE_PIXELS) & (sides <= self.MAX_SIDE_PIXELS)).all(axis=1)
        xyxy = np.hstack([corners, corners + sides])[is_detected]
        return Detections(xyxy, [0.9] * len(xyxy), [CAR] * len(xyxy))


@dataclass
class ScenarioResult:
    times: np.ndarray  # (observation count,)
    is_detected: np.ndarray  # (observation count, square count)
    budget_usage: float  # the pixels processed, as a fraction of the full budget

    @property
    def recalls(self):
        """For each square, the fraction of the observations after the warm-up that detected it."""
        return self.is_detected[self.times >= WARM_UP_SECONDS].mean(axis=0)


def run_scenario(get_squares, duration_seconds=10, disturb_image=None, budget_fraction=1.0, **camera_settings):
    """`get_squares(time)` returns rows of (left, top, side). `disturb_image(image, time)` returns a changed image."""
    detector = FakeSquareDetector()
    processor = FrameProcessor(CameraConfig(**camera_settings), FRAME_SIZE, detector, BUDGET_MEGAPIXELS_PER_SECOND)
    tracker = Tracker(FRAME_SIZE, threshold=detector.threshold)
    times = []
    is_detected = []
    time = 0.0
    while time < duration_seconds:
        true_xyxy = np.array([(x, y, x + side, y + side) for x, y, side in get_squares(time)], int).reshape(-1, 4)
        image = BACKGROUND.copy()
        for left, top, right, bottom in true_xyxy:
            image[top:bottom, left:right] = SQUARE_COLOR_BGR
        frame = Frame(time, len(times) + 1, FRAME_SIZE, disturb_image(image, time) if disturb_image else image)
        processor.apply_masks(frame)
        observation = processor.observe_frame(frame, tracker.predict_tracks(time), budget_fraction)
        tracker.step(observation)
        times.append(time)
        is_detected.append((boxes.compute_iou(true_xyxy[:, None], observation.detections.xyxy) > 0.5).any(axis=1))
        time = max(processor.due_time, time + FRAME_INTERVAL_SECONDS)

    assert detector.call_count <= len(times)
    budget_pixels = BUDGET_MEGAPIXELS_PER_SECOND * 1e6 * duration_seconds
    return ScenarioResult(np.array(times), np.array(is_detected), detector.pixel_count / budget_pixels)


def get_crowd(time):
    return [(20 + 60 * column + 8 * time, 20 + 60 * row, 30) for column in range(19) for row in range(11)]


def add_rain(image, time):
    rng = np.random.default_rng(round(100 * time))
    for x, y in rng.integers(0, FRAME_SIZE, (400, 2)).tolist():
        cv2.line(image, (x, y), (x + 3, y + 25), (220, 220, 220), 2)
    return image


def add_camera_shake(image, time):
    return np.roll(image, round(3 * np.sin(9 * time)), axis=0)


def add_lighting_changes(image, time):
    return cv2.convertScaleAbs(image, alpha=0.5 if int(time) % 2 else 1)


def test_scheduler_uses_little_budget_on_empty_street():
    assert run_scenario(lambda time: [], duration_seconds=60).budget_usage < 0.05


def test_scheduler_upscales_tiny_moving_object():
    result = run_scenario(lambda time: [(100 + 25 * time, 300, 9)])
    assert result.recalls.min() > 0.9
    assert result.budget_usage < 0.2


def test_scheduler_detects_large_object_among_small_ones():
    def get_squares(time):
        bus = (400 + 40 * time, 300, 330)
        far_cars = [(400 + 50 * index + 40 * time, 270, 22) for index in range(7)]
        return [bus, *far_cars]

    assert run_scenario(get_squares, duration_seconds=8).recalls.min() > 0.85


def test_scheduler_scales_near_and_far_objects_separately():
    def get_squares(time):
        far = [(500 + 40 * column + 10 * time, 40 + 40 * row, 18) for column in range(5) for row in range(3)]
        near = [(x + 20 * time, y, 100) for x in (200, 370, 540, 710) for y in (170, 340, 510)]
        return far + near

    result = run_scenario(get_squares, duration_seconds=8)
    assert result.recalls.mean() > 0.95
    assert len(result.times) > 3 * 8  # the budget still allows 3 passes per second


def test_scheduler_detects_and_revisits_stationary_object():
    result = run_scenario(lambda time: [(900, 100, 60)], duration_seconds=20)
    detection_times = result.times[result.is_detected.all(axis=1)]
    assert np.diff([0, *detection_times, 20]).max() < 7


def test_scheduler_covers_crowd_within_budget():
    result = run_scenario(get_crowd)
    assert result.recalls.mean() > 0.9
    assert result.budget_usage < MAX_BUDGET_USAGE


def test_scheduler_limits_pixels_to_budget_fraction():
    assert run_scenario(get_crowd, budget_fraction=0.5).budget_usage < 0.5 * MAX_BUDGET_USAGE


@pytest.mark.parametrize("disturb_image", [add_rain, add_camera_shake, add_lighting_changes])
def test_scheduler_keeps_recall_and_budget_under_disturbance(disturb_image):
    result = run_scenario(lambda time: [(100 + 90 * time, 300, 50)], disturb_image=disturb_image)
    assert result.recalls.min() > 0.85
    assert result.budget_usage < MAX_BUDGET_USAGE


@pytest.mark.parametrize("setting", ["exclude", "masks"])
def test_processor_gives_no_detections_in_excluded_or_masked_polygon(setting):
    result = run_scenario(lambda time: [(100 + 30 * time, y, 50) for y in (100, 500)], **{setting: [UPPER_HALF]})
    assert result.recalls.tolist() == [0, 1]


def test_apply_masks_fills_overlapping_polygons():
    left_half = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]
    processor = FrameProcessor(CameraConfig(masks=[UPPER_HALF, left_half]), FRAME_SIZE, None, 0)
    image = np.zeros_like(BACKGROUND)
    processor.apply_masks(Frame(0, 1, FRAME_SIZE, image))
    assert (image[:360] == PADDING_GRAY).all()
    assert (image[:, :640] == PADDING_GRAY).all()
    assert not image[361:, 641:].any()


def test_observe_frame_does_not_modify_image():
    processor = FrameProcessor(CameraConfig(masks=[UPPER_HALF]), FRAME_SIZE, FakeSquareDetector(), 1.0)
    image = BACKGROUND.copy()
    processor.observe_frame(Frame(0, 1, FRAME_SIZE, image), Tracker(FRAME_SIZE).predict_tracks(0))
    assert np.array_equal(image, BACKGROUND)


def test_processor_filters_recorded_detections_by_mask():
    processor = FrameProcessor(CameraConfig(masks=[UPPER_HALF]), FRAME_SIZE, None, 0)
    frame = Frame(0, 1, FRAME_SIZE, Detections([(10, 10, 50, 50), (10, 500, 50, 540)], [0.9, 0.9], [CAR, CAR]))
    processor.apply_masks(frame)
    observation = processor.observe_frame(frame, Tracker(FRAME_SIZE).predict_tracks(0))
    assert observation.detections.xyxy.tolist() == [[10, 500, 50, 540]]
    assert observation.inspected is None
