import numpy as np
import pytest

from edge_tracker.geometry import boxes


def test_box_formats_convert_in_both_directions():
    xyxy = np.array([[10.0, 20, 40, 60]])
    cxcywh = np.array([[25.0, 40, 30, 40]])
    assert boxes.xyxy_to_cxcywh(xyxy) == pytest.approx(cxcywh)
    assert boxes.cxcywh_to_xyxy(cxcywh) == pytest.approx(xyxy)


def test_compute_iou_broadcasts_to_all_pairs():
    square_and_empty = np.array([[0, 0, 10, 10], [3, 3, 3, 3]])
    shifted_and_disjoint = np.array([[5, 0, 15, 10], [20, 20, 30, 30]])
    iou = boxes.compute_iou(square_and_empty[:, None], shifted_and_disjoint)
    assert iou == pytest.approx(np.array([[1 / 3, 0], [0, 0]]))
