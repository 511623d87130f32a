import cv2
import numpy as np
import pytest

from edge_tracker.vision.stabilization.transforms import transform_boxes
from edge_tracker.vision.stabilization.warping import simplify_transform, warp_to_reference

FRAME_SIZE = (200, 100)


def build_transform(x=0.0, y=0.0, degrees=0.0, perspective=0.0):
    transform = np.vstack([cv2.getRotationMatrix2D((100, 50), degrees, 1), [perspective, 0, 1]])
    transform[:2, 2] += (x, y)
    return transform


@pytest.mark.parametrize(
    "transform",
    [
        build_transform(x=7, y=-5),
        build_transform(x=-7, y=5),
        build_transform(x=3.5, degrees=2),
        build_transform(x=4, perspective=2e-4),
    ],
)
def test_warp_moves_a_box_to_its_reference_position(transform):
    left, top, right, bottom = transform_boxes(np.array([[120.0, 40, 140, 60]]), transform)[0].round().astype(int)
    image = np.zeros((100, 200, 3), np.uint8)
    image[top:bottom, left:right] = 255

    warp_to_reference(image, transform)

    assert cv2.boundingRect((image[..., 0] > 200).astype(np.uint8)) == pytest.approx((120, 40, 20, 20), abs=2)


def test_simplify_transform_rounds_only_within_the_tolerance():
    rotation = build_transform(degrees=2)

    assert simplify_transform(build_transform(x=0.3), FRAME_SIZE, 1) is None
    assert (simplify_transform(build_transform(x=4.3, degrees=0.1), FRAME_SIZE, 1) == build_transform(x=4)).all()
    assert simplify_transform(rotation, FRAME_SIZE, 1) is rotation
