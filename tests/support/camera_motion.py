"""Applies known camera motion to images."""

import cv2
import numpy as np

from tests.support.street_scenes import FRAME_SIZE


def build_camera_motion(x=0.0, y=0.0, degrees=0.0, zoom=1.0):
    """Return the (3, 3) transform that rotates and zooms about the center of FRAME_SIZE, and then translates."""
    center = (FRAME_SIZE[0] / 2, FRAME_SIZE[1] / 2)
    transform = np.vstack([cv2.getRotationMatrix2D(center, degrees, zoom), [0, 0, 1]])
    transform[:2, 2] += (x, y)
    return transform


def move_camera(image, transform):
    """Return a copy of `image` after `transform`. What enters the frame is a mirror image, which matches nothing."""
    return cv2.warpPerspective(image, transform, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
