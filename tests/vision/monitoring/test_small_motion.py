import numpy as np

from edge_tracker.vision.monitoring.frozen_video import FrozenVideoDetector, Liveness
from edge_tracker.vision.thumbnail import Thumbnail

PASS_INTERVAL_SECONDS = 0.25


def assess_walking_pedestrian(is_drawn):
    """Return the liveness of each pass over 20 s of a noiseless 1080p image, with a walking track of 8x16 pixels."""
    detector = FrozenVideoDetector()
    results = []
    for time in np.arange(0, 20, PASS_INTERVAL_SECONDS):
        left = 900 + int(15 * abs(time % 8 - 4))
        image = np.full((1080, 1920, 3), 114, np.uint8)
        if is_drawn:
            image[500:516, left : left + 8] = 70
        xyxy = np.array([[left, 500, left + 8, 516]], float)
        results.append(detector.assess_frame(Thumbnail.from_image(image), time, moving_xyxy=xyxy, fast_xyxy=xyxy))
    return results


def test_small_moving_pedestrian_keeps_a_noiseless_video_live():
    results = assess_walking_pedestrian(is_drawn=True)

    assert Liveness.FROZEN not in results
    assert Liveness.LIVE in results[-4:]


def test_moving_track_without_a_changing_image_does_not():
    assert assess_walking_pedestrian(is_drawn=False)[-1] is Liveness.FROZEN
