import numpy as np
import pytest
from numpy.testing import assert_allclose

from edge_tracker.datatypes.detections import Detections
from edge_tracker.geometry import boxes
from edge_tracker.vision.attention.mosaic import RegionMosaic
from edge_tracker.vision.attention.rectangle_packing import GAP_PIXELS, STRIDE_PIXELS, pack_rectangles
from edge_tracker.vision.attention.regions import ScaledRegions
from edge_tracker.vision.detection.model_adapter import PADDING_GRAY

IMAGE_SHAPE = (480, 640, 3)


def make_mosaic(xyxy, scale_factors, image=None, downscaled_copy_count=0):
    regions = ScaledRegions(np.array(xyxy), np.array(scale_factors, float), downscaled_copy_count)
    return RegionMosaic(np.zeros(IMAGE_SHAPE, np.uint8) if image is None else image, regions)


def make_detections(xyxy):
    return Detections(xyxy, np.ones(len(xyxy)), np.zeros(len(xyxy)))


def find_bright_box(channel):
    rows, columns = (channel > 127).nonzero()
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.mark.parametrize("rectangle_count", [1, 2, 10, 60])
def test_packing_separates_rectangles_within_stride_aligned_bounds(rectangle_count):
    sizes = np.random.default_rng(0).integers(8, 200, (rectangle_count, 2))
    packing = pack_rectangles(sizes.tolist())
    xyxy = np.hstack([packing.corners, packing.corners + sizes])
    assert packing.width % STRIDE_PIXELS == 0
    assert packing.height % STRIDE_PIXELS == 0
    assert xyxy.min() >= 0
    assert (xyxy[:, 2:] <= (packing.width, packing.height)).all()
    padded_xyxy = boxes.expand_boxes(xyxy, GAP_PIXELS / 2)
    assert not np.triu(boxes.compute_intersection_area(padded_xyxy[:, None], padded_xyxy), 1).any()
    assert sizes.prod(axis=1).sum() > 0.55 * packing.width * packing.height


def test_mosaic_holds_region_on_gray_padding():
    image = np.random.default_rng(0).integers(0, 256, IMAGE_SHAPE, np.uint8)
    mosaic = make_mosaic([(100, 200, 150, 240)], [1], image)
    expected_image = np.full((64, 64, 3), PADDING_GRAY)
    expected_image[:40, :50] = image[200:240, 100:150]
    assert np.array_equal(mosaic.image, expected_image)


def test_mosaic_stretches_largest_region_to_stride():
    mosaic = make_mosaic([(0, 0, 200, 125)], [1])
    assert mosaic.image.shape == (128, 192, 3)
    assert not mosaic.image.any()  # no padding


def test_map_to_frame_inverts_scaling_and_packing():
    object_xyxy = [(30, 40, 44, 60), (300, 200, 420, 300), (560, 30, 590, 70)]
    image = np.zeros(IMAGE_SHAPE, np.uint8)
    for channel, (left, top, right, bottom) in enumerate(object_xyxy):
        image[top:bottom, left:right, channel] = 255
    mosaic = make_mosaic([(10, 20, 70, 80), (240, 150, 500, 360), (530, 10, 620, 100)], [3, 0.5, 1], image)

    mosaic_xyxy = [find_bright_box(mosaic.image[..., channel]) for channel in range(3)]
    detections, is_truncated = mosaic.map_to_frame(make_detections(mosaic_xyxy))
    assert_allclose(detections.xyxy, object_xyxy, atol=1.5)
    assert not is_truncated.any()


def test_map_to_frame_flags_truncation_by_region_border_but_not_frame_edge():
    mosaic = make_mosaic([(0, 100, 64, 164)], [1])
    at_frame_edge = (-3, 20, 10, 40)
    at_region_border = (50, 20, 63, 40)
    detections, is_truncated = mosaic.map_to_frame(make_detections([at_frame_edge, at_region_border]))
    assert detections.xyxy.tolist() == [[0, 120, 10, 140], [50, 120, 64, 140]]
    assert is_truncated.tolist() == [False, True]


def test_map_to_frame_drops_detection_centered_in_padding():
    mosaic = make_mosaic([(100, 100, 140, 140)], [1])
    detections, _ = mosaic.map_to_frame(make_detections([(38, 38, 60, 60)]))
    assert len(detections) == 0


@pytest.mark.parametrize(("downscaled_copy_count", "expected_detection_count"), [(0, 2), (1, 1)])
def test_map_to_frame_drops_small_detection_only_in_downscaled_copy(downscaled_copy_count, expected_detection_count):
    mosaic = make_mosaic([(0, 0, 256, 256)], [0.5], downscaled_copy_count=downscaled_copy_count)
    detections, _ = mosaic.map_to_frame(make_detections([(10, 10, 30, 30), (40, 40, 100, 100)]))
    assert len(detections) == expected_detection_count
    assert detections.xyxy[-1].tolist() == [80, 80, 200, 200]
