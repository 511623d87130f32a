"""Frames made from the `street_images` fixture, for pipeline tests."""

import numpy as np

from edge_tracker.vision.frame import Frame

FRAME_SIZE = (384, 288)
FPS = 2
IMAGE_STRIDE = 5  # The images were recorded at 10 fps.
LOOP_LENGTH = 59  # Coprime with IMAGE_STRIDE, so that an image does not recur soon enough to count as repeated.

CORNER_MASK = [[0, 0], [0.1, 0], [0.1, 0.1], [0, 0.1]]


def pan_images(images, pan_pixels=100):
    """Return `images` as a camera would see them after being rotated sideways."""
    return [np.roll(image, pan_pixels, axis=1) for image in images]


def generate_frames(images, start_time, duration_seconds):
    """Yield frames that play `images` in a loop, in real time."""
    for index in range(FPS * duration_seconds):
        image = images[IMAGE_STRIDE * index % LOOP_LENGTH]
        yield Frame(start_time + index / FPS, index + 1, FRAME_SIZE, image.copy())


def process_frames(pipeline, images, start_time, duration_seconds):
    """Pass generated frames to a TrackingPipeline or CameraPipeline, and return everything that it returns."""
    frames = generate_frames(images, start_time, duration_seconds)
    return [output for frame in frames for output in pipeline.process_frame(frame)]
