import numpy as np
import pytest

from edge_tracker.datatypes.classes import CAR
from edge_tracker.tracking import Detections, Observation, Tracker, Tracks

FRAME_SIZE = (640, 480)
CAR_SIDES = np.array([160, 120])
PASS_INTERVAL_SECONDS = 0.25
MIN_DETECTED_FRACTION = 0.4


def track_car(get_center, seconds, is_detected=lambda time: True):
    """Track one car whose detections are clipped to the frame. Return the tracks and the true box of each row."""
    tracker = Tracker(FRAME_SIZE, threshold=0.4, extend_past_edges=True)

    def get_whole_box(time):
        return np.concatenate([get_center(time) - CAR_SIDES / 2, get_center(time) + CAR_SIDES / 2])

    batches = []
    for time in np.arange(0, seconds, PASS_INTERVAL_SECONDS):
        xyxy = get_whole_box(time).clip(0, (*FRAME_SIZE, *FRAME_SIZE))
        is_visible = (xyxy[2:] - xyxy[:2]).prod() > MIN_DETECTED_FRACTION * CAR_SIDES.prod()
        detections = Detections([xyxy], [0.9], [CAR])[: int(is_visible and is_detected(time))]
        batches.append(tracker.step(Observation(time, detections)))
    tracks = Tracks.concatenate_batches([*batches, tracker.finish()], seconds)
    return tracks, np.array([get_whole_box(time) for time in tracks.times])


@pytest.mark.parametrize("entry_time", np.arange(1, 4, PASS_INTERVAL_SECONDS) + 0.1)  # around each batch boundary
def test_fast_car_is_tracked_from_outside_the_frame_to_outside_it(entry_time):
    tracks, true_xyxy = track_car(lambda time: np.array([400 * (time - entry_time), 240]), seconds=12)

    assert set(tracks.ids) == {1}
    assert tracks.xyxy[0, [0, 2]].mean() < 0
    assert tracks.xyxy[-1, [0, 2]].mean() > FRAME_SIZE[0]
    assert np.diff(tracks.times) == pytest.approx(PASS_INTERVAL_SECONDS)
    assert tracks.xyxy == pytest.approx(true_xyxy, abs=3)


def test_car_that_waits_across_the_bottom_edge_keeps_its_ground_point():
    tracks, _ = track_car(lambda time: np.array([320, min(200 + 40 * time, 460)]), seconds=40)

    assert set(tracks.ids) == {1}
    assert tracks.xyxy[tracks.times > 9, 3] == pytest.approx(520, abs=3)


def test_car_that_is_lost_inside_the_frame_is_not_extended():
    tracks, _ = track_car(
        lambda time: np.array([100 + 100 * time, 240]), seconds=12, is_detected=lambda time: time <= 2
    )

    assert tracks.times.max() == 2
