import numpy as np

from edge_tracker.datatypes.classes import CAR
from edge_tracker.tracking import Detections, Observation, Tracker, Tracks

MARKING_XYXY = [500, 300, 560, 340]
PARKED_CAR_XYXY = [300, 240, 380, 290]  # beside the lane, and partly behind its traffic


def test_marking_under_traffic_is_dropped_and_a_parked_car_beside_it_stays():
    tracker = Tracker((1000, 600), threshold=0.4)
    batches = []
    for time in np.arange(0, 60, 0.2):
        left = 100 * (time % 10)
        xyxy = [PARKED_CAR_XYXY, MARKING_XYXY]
        if left < 900:
            xyxy.append([left, 280, left + 90, 332])
        batches.append(tracker.step(Observation(time, Detections(xyxy, [0.9] * len(xyxy), [CAR] * len(xyxy)))))
    tracks = Tracks.concatenate_batches([*batches, tracker.finish()], 60)

    def get_last_time(expected_xyxy):
        return tracks.times[(abs(tracks.xyxy - expected_xyxy) < 2).all(axis=1)].max()

    assert get_last_time(MARKING_XYXY) < 30
    assert get_last_time(PARKED_CAR_XYXY) > 59
    assert len(set(tracks.ids)) == 2 + 6
