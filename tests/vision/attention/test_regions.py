import numpy as np
import pytest

from edge_tracker.geometry import boxes
from edge_tracker.vision.attention.regions import (
    CandidateRois,
    ScaledRegions,
    add_downscaled_copies,
    merge_rois,
    merge_rois_by_depth,
)

FRAME_SIZE = (960, 540)  # gives a merge grid of 10 pixel cells


def make_rois(xyxy, object_sizes):
    return CandidateRois(np.array(xyxy, float), np.full(len(xyxy), object_sizes, float))


@pytest.mark.parametrize(
    ("xyxy", "expected_xyxy"),
    [
        pytest.param([(0, 0, 50, 50), (90, 0, 150, 50)], [[0, 0, 50, 50], [90, 0, 150, 50]], id="separate"),
        pytest.param([(0, 0, 50, 50), (40, 40, 90, 90)], [[0, 0, 90, 90]], id="overlapping"),
        pytest.param(
            [(0, 0, 200, 20), (0, 0, 20, 200), (150, 150, 260, 260)], [[0, 0, 260, 260]], id="bounding-box-overlaps"
        ),
        pytest.param([(-30, 500, 50, 600)], [[0, 500, 50, 540]], id="partly-outside-frame"),
        pytest.param([(1000, 0, 1100, 50)], [], id="outside-frame"),
    ],
)
def test_merge_rois_gives_expected_regions(xyxy, expected_xyxy):
    assert merge_rois(make_rois(xyxy, 32), FRAME_SIZE).xyxy.tolist() == expected_xyxy


@pytest.mark.parametrize("seed", range(5))
def test_merged_regions_are_disjoint_and_cover_every_object(seed):
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.uniform(np.log(3), np.log(60), 30))
    corners = rng.uniform(0, np.subtract(FRAME_SIZE, 60), (30, 2))
    object_xyxy = np.hstack([corners, corners + sizes[:, None]])
    regions = merge_rois(CandidateRois.from_objects(object_xyxy, sizes, margin_object_sizes=0.4), FRAME_SIZE)

    overlaps = boxes.compute_intersection_area(regions.xyxy[:, None], regions.xyxy)
    assert not np.triu(overlaps, 1).any()
    covered_areas = boxes.compute_intersection_area(object_xyxy[:, None], regions.xyxy).max(axis=1)
    assert covered_areas == pytest.approx(sizes**2)


@pytest.mark.parametrize(("object_size", "expected_scale_factor"), [(4, 3.5), (16, 2), (32, 1), (128, 4**0.4 / 4)])
def test_scale_factor_depends_on_object_size(object_size, expected_scale_factor):
    regions = merge_rois(make_rois([(100, 100, 300, 300)], object_size), FRAME_SIZE)
    assert regions.scale_factors == pytest.approx([expected_scale_factor])


def test_scale_factor_suits_lower_quartile_of_object_sizes():
    regions = merge_rois(make_rois([(100, 100, 300, 300)] * 5, [64, 8, 32, 16, 32]), FRAME_SIZE)
    assert regions.scale_factors == pytest.approx([2])


def test_merge_by_depth_splits_near_from_far_objects_when_cheaper():
    rois = make_rois([(400, 40, 450, 100), (200, 90, 700, 500)], [16, 150])
    regions = merge_rois_by_depth(rois, FRAME_SIZE)
    assert len(regions) == 2
    assert regions.pixel_count < 0.1 * merge_rois(rois, FRAME_SIZE).pixel_count


def test_merge_by_depth_keeps_one_region_when_split_saves_nothing():
    rois = make_rois([(100, 100, 500, 400), (200, 200, 300, 300)], [16, 60])
    assert merge_rois_by_depth(rois, FRAME_SIZE).xyxy.tolist() == [[100, 100, 500, 400]]


def test_downscaled_copy_is_added_only_for_object_shown_too_large():
    regions = ScaledRegions(np.array([[0, 0, 600, 400]]), np.array([2.0]))
    car_xyxy = (20, 20, 50, 50)
    bus_xyxy = (200, 100, 300, 200)
    uncovered_bus_xyxy = (700, 100, 900, 300)
    assert add_downscaled_copies(regions, np.array([car_xyxy, uncovered_bus_xyxy]), FRAME_SIZE) is regions

    with_copy = add_downscaled_copies(regions, np.array([car_xyxy, bus_xyxy]), FRAME_SIZE)
    assert with_copy.downscaled_copy_count == 1
    assert with_copy.xyxy.tolist() == [[0, 0, 600, 400], [150, 50, 350, 250]]
    assert with_copy.scale_factors[-1] < 1
