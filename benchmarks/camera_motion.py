"""Simulates the drift and sway of a camera by moving a crop over a larger image."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

DRIFT_DIRECTION = np.array([0.8, 0.6])
SWAY_FREQUENCIES_HZ = np.array([0.9, 0.55])  # along x and y


@dataclass(frozen=True)
class CameraMotion:
    """Drift, rotation and zoom grow linearly from zero to these values. `sway_pixels` is an amplitude."""

    drift_pixels: float = 0.0
    sway_pixels: float = 0.0
    rotation_degrees: float = 0.0
    zoom_fraction: float = 0.0

    def crop_image(self, image, frame_size, time, duration_seconds):
        """Return what the camera sees at `time`. At time 0, that is the center of `image`."""
        progress = time / duration_seconds
        center = np.divide(image.shape[1::-1], 2)
        matrix = cv2.getRotationMatrix2D(center, progress * self.rotation_degrees, 1 + progress * self.zoom_fraction)
        sway = self.sway_pixels * np.sin(2 * math.pi * SWAY_FREQUENCIES_HZ * time)
        matrix[:, 2] += np.divide(frame_size, 2) - center + progress * self.drift_pixels * DRIFT_DIRECTION + sway
        return cv2.warpAffine(image, matrix, frame_size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
