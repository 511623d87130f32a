"""Generates the detections of pedestrians at constant velocity and density, for timing trackers."""

import math

import numpy as np

FPS = 30
OBJECT_SPACING_PIXELS = 120
SCENE_MARGIN_PIXELS = 500
BOX_SIZE_PIXELS = (30, 70)
SPEED_PIXELS_PER_FRAME = 1.5
NOISE_PIXELS = 1
SCORE_RANGE = (0.75, 0.95)
MISS_PROBABILITY = 0.05


def compute_frame_side_pixels(object_count):
    return int(OBJECT_SPACING_PIXELS * math.sqrt(object_count)) + 2 * SCENE_MARGIN_PIXELS


def generate_detections(object_count, frame_count):
    """Yield the rows of each frame: left, top, right, bottom and score."""
    rng = np.random.default_rng(0)
    crowd_side_pixels = OBJECT_SPACING_PIXELS * math.sqrt(object_count)
    start_positions = SCENE_MARGIN_PIXELS + rng.uniform(0, crowd_side_pixels, (object_count, 2))
    velocities = rng.normal(0, SPEED_PIXELS_PER_FRAME, (object_count, 2))
    for frame_index in range(frame_count):
        top_left = start_positions + frame_index * velocities
        xyxy = np.hstack([top_left, top_left + BOX_SIZE_PIXELS]) + rng.normal(0, NOISE_PIXELS, (object_count, 4))
        rows = np.column_stack([xyxy, rng.uniform(*SCORE_RANGE, object_count)])
        yield rows[rng.random(object_count) > MISS_PROBABILITY]
