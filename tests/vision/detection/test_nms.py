import numpy as np
import pytest

from edge_tracker.datatypes.classes import BUS, CAR, PEDESTRIAN, TRUCK
from edge_tracker.datatypes.detections import Detections, TrackPredictions
from edge_tracker.vision.detection.nms import merge_vehicle_parts, remove_vehicle_parts, suppress_duplicates

FRONT_XYXY = [100, 100, 300, 220]
REAR_XYXY = [280, 140, 520, 300]
WHOLE_XYXY = [100, 100, 520, 300]


def merge_bus_sections(*tracked_xyxy):
    """Return the boxes that remain of the front and rear detections, given confirmed bus tracks at `tracked_xyxy`."""
    track_count = len(tracked_xyxy)
    predictions = TrackPredictions(
        keys=np.arange(track_count),
        xyxy=np.array(tracked_xyxy, float),
        velocity=np.zeros((track_count, 2)),
        classes=np.full(track_count, BUS),
        seconds_since_detection=np.ones(track_count),
        is_confirmed=np.ones(track_count, bool),
    )
    detections = Detections([FRONT_XYXY, REAR_XYXY], [0.7, 0.6], [BUS, BUS])
    return merge_vehicle_parts(detections, predictions).xyxy.tolist()


def test_suppress_duplicates_averages_overlapping_boxes_by_squared_score():
    detections = suppress_duplicates(Detections([[0, 0, 100, 100], [10, 0, 110, 100]], [0.8, 0.4], [CAR, TRUCK]))

    assert detections.classes.tolist() == [CAR]
    assert detections.scores.tolist() == [0.8]
    assert detections.xyxy[0] == pytest.approx([2, 0, 102, 100])


def test_suppress_duplicates_keeps_overlapping_boxes_of_different_class_groups():
    detections = suppress_duplicates(Detections([WHOLE_XYXY, WHOLE_XYXY], [0.8, 0.4], [CAR, PEDESTRIAN]))

    assert detections.classes.tolist() == [CAR, PEDESTRIAN]


@pytest.mark.parametrize(
    ("inner_class", "whole_score", "expected_xyxy"),
    [(TRUCK, 0.6, [WHOLE_XYXY]), (TRUCK, 0.2, [FRONT_XYXY, WHOLE_XYXY]), (CAR, 0.6, [FRONT_XYXY, WHOLE_XYXY])],
    ids=["part", "low-confidence whole", "car in front of a bus"],
)
def test_remove_vehicle_parts_drops_only_parts_of_a_confident_whole(inner_class, whole_score, expected_xyxy):
    detections = Detections([FRONT_XYXY, WHOLE_XYXY], [0.8, whole_score], [inner_class, BUS])

    assert remove_vehicle_parts(detections).xyxy.tolist() == expected_xyxy


def test_merge_vehicle_parts_joins_the_sections_of_a_tracked_articulated_bus():
    assert merge_bus_sections(WHOLE_XYXY) == [WHOLE_XYXY]


@pytest.mark.parametrize("tracked_xyxy", [[FRONT_XYXY], [FRONT_XYXY, REAR_XYXY], [WHOLE_XYXY, REAR_XYXY]])
def test_merge_vehicle_parts_keeps_two_buses_separate(tracked_xyxy):
    assert merge_bus_sections(*tracked_xyxy) == [FRONT_XYXY, REAR_XYXY]
