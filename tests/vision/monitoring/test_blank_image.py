import cv2
import numpy as np
import pytest

from edge_tracker.vision.monitoring.blank_image import BlankImageDetector
from edge_tracker.vision.thumbnail import Thumbnail


def is_blank(image, masks=()):
    return BlankImageDetector(masks).is_blank(Thumbnail.from_image(image))


@pytest.mark.parametrize("brightness_divisor", [1, 10])
def test_street_image_is_not_blank(street_images, brightness_divisor):
    assert not is_blank(street_images[0] // brightness_divisor)


@pytest.mark.parametrize("noise_sigma", [0, 4])
def test_dark_image_with_a_timestamp_overlay_is_blank(noise_sigma):
    image = np.random.default_rng(0).normal(30, noise_sigma, (288, 384, 3)).astype(np.uint8)
    cv2.putText(image, "2026-01-01 12:00:00", (5, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))

    assert is_blank(image)


def test_detail_under_a_privacy_mask_is_ignored(street_images):
    image = street_images[0].copy()
    image[:, 192:] = 0
    left_half = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]

    assert not is_blank(image)
    assert is_blank(image, masks=[left_half])
