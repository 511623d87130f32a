import numpy as np
import pytest

from edge_tracker.analytics.events import Conflict
from edge_tracker.datatypes.classes import CAR
from edge_tracker.privacy.anonymizer import Anonymizer
from edge_tracker.privacy.path_usage import HALF_LIFE_SECONDS, PathUsage
from tests.support.synthetic_tracks import (
    CAMERA_NAME,
    PublishedMessages,
    generate_track_batches,
    make_aggregator,
    make_config,
    make_pedestrian,
)

SIDEWALK_Y = 640
DOOR_Y = 310


def make_passers_by(count, headway_seconds=5):
    return [
        make_pedestrian((start, 990, SIDEWALK_Y), (start + 20, 10, SIDEWALK_Y))
        for start in np.arange(count) * headway_seconds
    ]


def make_resident(start_time, door_x=700, is_arriving=False):
    points = [(door_x, DOOR_Y), (door_x, SIDEWALK_Y), (10, SIDEWALK_Y)][:: -1 if is_arriving else 1]
    return make_pedestrian(*((start_time + 10 * index, *point) for index, point in enumerate(points)))


def publish_paths(tracks, anonymizer=None, utc_offset=0.0):
    config = make_config()
    anonymizer = anonymizer or Anonymizer(config, CAMERA_NAME)
    aggregator = make_aggregator(config, utc_offset=utc_offset)
    end_time = max(track.end_time for track in tracks) + 5
    outputs = [output for batch in generate_track_batches(tracks, end_time) for output in aggregator.add_tracks(batch)]
    messages = anonymizer.build_messages(outputs + aggregator.finish_stream(end_time))
    return [track["path"] for track in PublishedMessages(messages).get_payloads("tracks")]


def test_first_five_tracks_of_a_view_have_no_path():
    paths = publish_paths(make_passers_by(7))
    assert [bool(path) for path in paths] == [False] * 5 + [True] * 2
    assert [*paths[-1][0], *paths[-1][-1]] == pytest.approx([0.94, 0.64, 0.06, 0.64], abs=0.021)


@pytest.mark.parametrize("is_arriving", [False, True])
@pytest.mark.parametrize("door_x", [500, 600, 700])
def test_path_is_the_same_for_neighboring_doors(door_x, is_arriving):
    path = np.array(publish_paths([*make_passers_by(7), make_resident(60, door_x, is_arriving)])[-1])
    assert set(path[:, 1]) == {0.64}
    assert path[:, 0].max() == pytest.approx(0.32, abs=0.021)


def test_household_that_leaves_together_has_no_path():
    assert publish_paths([make_resident(0.3 * index) for index in range(8)]) == [[]] * 8


def test_hourly_trips_of_one_resident_never_add_up():
    anonymizer = Anonymizer(make_config(), CAMERA_NAME)
    paths = [publish_paths([make_resident(0)], anonymizer, utc_offset=3600 * hour) for hour in range(20)]
    assert paths == [[[]]] * 20


def test_exported_state_keeps_the_sidewalk_across_a_restart_and_omits_the_door():
    anonymizer = Anonymizer(make_config(), CAMERA_NAME)
    publish_paths([*make_passers_by(10), make_resident(60)], anonymizer)
    state = anonymizer.export_state()
    used_rows = state["path_usage"].any(axis=(0, 1, 3)).nonzero()[0]

    assert abs(used_rows * 20 - SIDEWALK_Y).max() <= 40
    assert publish_paths(make_passers_by(1), Anonymizer(make_config(), CAMERA_NAME, learned_state=state), 100) != [[]]


@pytest.mark.parametrize(("conflict_time", "is_shared"), [(0, True), (HALF_LIFE_SECONDS, False)])
def test_conflict_position_is_tested_against_decayed_counts(conflict_time, is_shared):
    path_usage = PathUsage(grid_step=0.25)
    path_usage.restore_state({"path_usage": np.full((2, 2, 5, 5), 8), "path_usage_time": 0})
    conflict = Conflict(conflict_time, CAR, CAR, pet_seconds=1, position=(0.5, 0.5))
    assert path_usage.is_conflict_position_shared(conflict, utc_offset=0, min_user_count=5) == is_shared
