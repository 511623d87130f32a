import itertools

import numpy as np

from edge_tracker.geometry.polygons import is_inside_polygon
from edge_tracker.web.setup.proposals import propose_arms, propose_lines

SQUARE_FRAME_SIZE = (1000, 1000)
WIDE_FRAME_SIZE = (1600, 900)
ARM_ENDS = [(0.5, 0.98), (0.98, 0.5), (0.5, 0.02), (0.02, 0.5)]  # counterclockwise from the bottom
EASTBOUND_Y = 0.47
WESTBOUND_Y = 0.53


def make_intersection_paths():
    rng = np.random.default_rng(0)
    routes = [np.array([start, (0.5, 0.5), end]) for start, end in itertools.permutations(ARM_ENDS, 2)]
    return [(route + rng.normal(0, 0.01, 2)).clip(0, 1) for route in routes for _ in range(5)]


def make_road_paths():
    eastbound_path = np.array([(0.05, EASTBOUND_Y), (0.95, EASTBOUND_Y)])
    westbound_path = np.array([(0.95, WESTBOUND_Y), (0.05, WESTBOUND_Y)])
    return [eastbound_path, westbound_path] * 10


def test_propose_arms_returns_four_arms_counterclockwise():
    arms = propose_arms(make_intersection_paths(), SQUARE_FRAME_SIZE, existing_arms=[])
    contained_end_indices = [np.flatnonzero(is_inside_polygon(np.array(ARM_ENDS), arm)).tolist() for arm in arms]
    assert contained_end_indices == [[0], [1], [2], [3]]


def test_propose_arms_skips_existing_arms():
    arms = propose_arms(make_intersection_paths(), SQUARE_FRAME_SIZE, existing_arms=[])
    assert propose_arms(make_intersection_paths(), SQUARE_FRAME_SIZE, existing_arms=arms[1:]) == arms[:1]


def test_propose_lines_returns_one_line_across_both_lanes():
    [line] = propose_lines(make_road_paths(), WIDE_FRAME_SIZE, existing_lines=[])
    (start_x, start_y), (end_x, end_y) = line
    assert start_x == end_x
    assert start_y < EASTBOUND_Y
    assert end_y > WESTBOUND_Y


def test_propose_lines_skips_paths_that_are_already_counted():
    lines = propose_lines(make_road_paths(), WIDE_FRAME_SIZE, existing_lines=[])
    assert propose_lines(make_road_paths(), WIDE_FRAME_SIZE, existing_lines=lines) == []


def test_no_paths_give_no_proposals():
    assert propose_lines([], WIDE_FRAME_SIZE, existing_lines=[]) == []
    assert propose_arms([], WIDE_FRAME_SIZE, existing_arms=[]) == []


def test_few_paths_give_no_arms():
    assert propose_arms(make_intersection_paths()[::4], SQUARE_FRAME_SIZE, existing_arms=[]) == []


def test_road_without_intersection_gives_no_arms():
    assert propose_arms(make_road_paths(), WIDE_FRAME_SIZE, existing_arms=[]) == []


def test_tracks_that_are_lost_within_intersection_give_no_arm():
    lost_paths = [np.array([(0.4, 0.6), (0.62, 0.38)])] * 8
    lane_offsets = np.linspace(-0.1, 0.1, 5)
    through_paths = [
        (np.array([ARM_ENDS[index], ARM_ENDS[index - 2]]) + offset).clip(0, 1)
        for index in range(4)
        for offset in lane_offsets
    ]
    arms = propose_arms((through_paths * 3) + lost_paths, SQUARE_FRAME_SIZE, existing_arms=[])
    contained_end_indices = [np.flatnonzero(is_inside_polygon(np.array(ARM_ENDS), arm)).tolist() for arm in arms]
    assert contained_end_indices == [[0], [1], [2], [3]]
