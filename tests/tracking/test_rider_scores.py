import numpy as np
import pytest

from edge_tracker.datatypes.classes import BICYCLE, PEDESTRIAN
from edge_tracker.tracking import Detections
from edge_tracker.tracking.rider_fusion import fuse_riders

PERSON_XYXY = [100, 100, 140, 190]
WITH_RIDER_XYXY = [95, 100, 145, 200]
WITHOUT_RIDER_XYXY = [95, 140, 145, 200]
NO_BOXES = np.empty((0, 4))


@pytest.mark.parametrize(
    ("bicycle_xyxy", "bicycle_score", "has_pedestrian"),
    [(WITH_RIDER_XYXY, 0.7, False), (WITH_RIDER_XYXY, 0.4, True), (WITHOUT_RIDER_XYXY, 0.4, False)],
)
def test_box_that_includes_its_rider_needs_a_comparable_score(bicycle_xyxy, bicycle_score, has_pedestrian):
    detections = Detections([PERSON_XYXY, bicycle_xyxy], [0.8, bicycle_score], [PEDESTRIAN, BICYCLE])

    assert (PEDESTRIAN in fuse_riders(detections, NO_BOXES, NO_BOXES).classes) == has_pedestrian
