import cv2
import numpy as np
import pytest

from edge_tracker.datatypes.detections import EMPTY_DETECTIONS
from edge_tracker.vision.backdrop import MIN_SAMPLE_COUNT, BackdropRenderer
from edge_tracker.vision.frame import Frame

FRAME_SIZE = (1280, 720)
ROAD_LEVEL = 90
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)


def render_jpeg(images, road_user_xyxy=()):
    renderer = BackdropRenderer(FRAME_SIZE)
    for index, image in enumerate(images):
        renderer.add_frame(Frame(index, index + 1, FRAME_SIZE, image), np.reshape(road_user_xyxy, (-1, 4)))
    return renderer.render_jpeg()


def render_gray_backdrop(images, road_user_xyxy=()):
    """Return the backdrop, scaled to FRAME_SIZE."""
    backdrop = cv2.imdecode(np.frombuffer(render_jpeg(images, road_user_xyxy), np.uint8), cv2.IMREAD_GRAYSCALE)
    return cv2.resize(backdrop, FRAME_SIZE).astype(int)


def draw_road():
    return np.full((720, 1280, 3), ROAD_LEVEL, np.uint8)


def test_backdrop_keeps_dashed_lane_marking():
    image = draw_road()
    for x in range(100, 1100, 160):
        cv2.line(image, (x, 600), (x + 70, 580), WHITE, 5)
    backdrop = render_gray_backdrop([image] * MIN_SAMPLE_COUNT)
    assert backdrop[590, 135] > 200
    assert backdrop[590, 215] == pytest.approx(ROAD_LEVEL, abs=5)


def test_backdrop_joins_short_dashes_into_line():
    image = draw_road()
    for y in range(300, 700, 30):
        cv2.line(image, (400, y), (400, y + 14), WHITE, 5)
    assert render_gray_backdrop([image] * MIN_SAMPLE_COUNT)[350:650, 400].min() > 200


def test_backdrop_omits_characters_of_undetected_plate():
    image = cv2.rectangle(draw_road(), (100, 150), (310, 196), WHITE, cv2.FILLED)
    cv2.putText(image, "AB12 CDE", (108, 186), cv2.FONT_HERSHEY_SIMPLEX, 1.2, BLACK, 4)
    character_region = np.s_[162:186, 125:285]
    backdrop = render_gray_backdrop([image] * MIN_SAMPLE_COUNT)
    # Characters vary along each row, unlike the plate's outline.
    characters, rendered = (
        region - region.mean(axis=1, keepdims=True)
        for region in (image[character_region][..., 0], backdrop[character_region])
    )
    assert (characters * rendered).sum() / (characters**2).sum() < 0.15


def test_backdrop_omits_features_of_undetected_face():
    head = cv2.ellipse(draw_road(), (900, 200), (45, 60), 0, 0, 360, (200, 200, 200), cv2.FILLED)
    face = head.copy()
    for center, axes in [((882, 185), (8, 5)), ((918, 185), (8, 5)), ((900, 228), (15, 4))]:
        cv2.ellipse(face, center, axes, 0, 0, 360, BLACK, cv2.FILLED)
    assert render_gray_backdrop([face] * MIN_SAMPLE_COUNT)[178:232, 878:922].min() > 180


def test_backdrop_omits_large_object_if_it_is_detected_or_moves():
    road = draw_road()
    occupied_road = cv2.rectangle(draw_road(), (500, 50), (700, 500), WHITE, cv2.FILLED)
    assert render_gray_backdrop([occupied_road] * 4).max() > 200
    assert render_gray_backdrop([occupied_road] * 4, road_user_xyxy=[500, 50, 700, 500]).max() < ROAD_LEVEL + 10
    assert render_gray_backdrop([road, occupied_road, road, road]).max() < ROAD_LEVEL + 10


def test_renderer_returns_nothing_before_the_minimum_sample_count():
    assert render_jpeg([draw_road()] * (MIN_SAMPLE_COUNT - 1)) is None


def test_renderer_ignores_a_frame_without_pixels():
    frame = Frame(0.0, 1, FRAME_SIZE, EMPTY_DETECTIONS)
    assert not BackdropRenderer(FRAME_SIZE).add_frame(frame, np.empty((0, 4)))
