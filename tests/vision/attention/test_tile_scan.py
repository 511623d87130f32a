import numpy as np
import pytest

from edge_tracker.vision.attention.size_prior import SizePrior
from edge_tracker.vision.attention.tile_scan import TileScanner


@pytest.mark.parametrize("frame_size", [(64, 64), (128, 96)])
def test_small_frame_is_scanned_as_one_tile(frame_size):
    size_prior = SizePrior(frame_size)
    size_prior.record_detections(np.array([[0.0, 0.0, 40.0, 40.0]]))

    [xyxy] = TileScanner(frame_size, size_prior).take_due_tile(time=0.0, budget_pixels_per_second=1e6).xyxy

    assert (xyxy[:2] <= 0).all()
    assert (xyxy[2:] >= frame_size).all()
