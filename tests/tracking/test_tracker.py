"""The contract of the public Tracker API."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from edge_tracker.config.models import TrackingConfig
from edge_tracker.datatypes.detections import EMPTY_DETECTIONS, MAX_DETECTIONS
from edge_tracker.tracking import Detections, Observation, Tracker
from edge_tracker.tracking.tracker import DEFAULT_DELAY_SECONDS, DEFAULT_SOLVER
from tests.support.synthetic_detections import (
    FRAME_SIZE,
    SyntheticObject,
    generate_observations,
    generate_traffic,
    make_car,
    track_observations,
)

VALID_BOX = (0, 0, 9, 9)


def test_tracker_defaults_match_config_defaults():
    assert TrackingConfig().delay == DEFAULT_DELAY_SECONDS
    assert TrackingConfig().solver == DEFAULT_SOLVER


@pytest.mark.parametrize("delay", [0, 1, 5])
def test_tracker_finalizes_each_observation_once_within_delay(delay):
    tracker = Tracker(FRAME_SIZE, delay=delay)
    times = np.arange(0, 30, 0.2)
    finalized_times = []
    for observation in generate_observations(generate_traffic(seed=0, duration_seconds=30), times):
        finalized_times.extend(tracker.step(observation).observation_times)
        overdue_count = (times < observation.time - delay - 0.01).sum()
        assert len(finalized_times) >= overdue_count
    finalized_times.extend(tracker.finish().observation_times)
    assert finalized_times == list(times)


@pytest.mark.parametrize("delay", [0, 5])
def test_finalized_until_never_decreases_across_finish(delay):
    tracker = Tracker(FRAME_SIZE, delay=delay)
    observations = list(generate_observations([make_car([(0, 0, 300), (16, 1280, 300)])], np.arange(0, 16, 0.2)))
    batches = [*map(tracker.step, observations[:40]), tracker.finish(), tracker.finish()]
    assert batches[-1].finalized_until == observations[39].time

    batches += [*map(tracker.step, observations[40:]), tracker.finish()]
    finalized_times = [tracks.finalized_until for tracks in batches]
    assert finalized_times == sorted(finalized_times)


@pytest.mark.parametrize("delay", [0, 5])
def test_tracker_issues_new_id_after_finish(delay):
    tracker = Tracker(FRAME_SIZE, delay=delay)
    car = make_car([(0, 0, 300), (8, 1280, 300)])
    for expected_id, times in [(1, np.arange(0, 4, 0.2)), (2, np.arange(4, 8, 0.2))]:
        for observation in generate_observations([car], times):
            tracker.step(observation)
        assert tracker.finish().ended == (expected_id,)


@pytest.mark.parametrize(
    ("inspected", "expected_track_count"),
    [
        pytest.param(np.array([[0, 0, 100, 100]]), 1, id="array-elsewhere"),
        pytest.param([[0, 0, 100, 100]], 1, id="list-elsewhere"),
        pytest.param([], 1, id="empty-list"),
        pytest.param([(0, 0, 100, 100), (500, 200, 700, 400)], 8, id="list-covering-track"),
        pytest.param(None, 8, id="whole-frame"),
    ],
)
def test_track_is_missed_only_where_inspected(inspected, expected_track_count):
    """A parked car is detected for 1 s in every 8 s, and the other observations are empty."""
    observations = [
        observation if observation.time % 8 < 1 else Observation(observation.time, EMPTY_DETECTIONS, inspected)
        for observation in generate_observations([make_car([(0, 600, 300), (60, 600, 300)])], np.arange(0, 60, 0.25))
    ]
    assert len(track_observations(observations, Tracker(FRAME_SIZE, delay=0))) == expected_track_count


def test_tracker_ends_tracks_after_long_gap_between_observations():
    pedestrian = SyntheticObject([(0, 600, 300), (1000, 700, 300)])
    times = np.concatenate([np.arange(0, 10, 0.2), np.arange(900, 910, 0.2)])
    assert len(track_observations(generate_observations([pedestrian], times))) == 2


@pytest.mark.parametrize("delay", [0, 5])
def test_tracker_state_size_is_bounded(delay):
    tracker = Tracker(FRAME_SIZE, delay=delay)
    objects = [*generate_traffic(seed=0, duration_seconds=40), make_car([(0, 900, 100), (60, 900, 100)])]
    one_minute = list(generate_observations(objects, np.arange(0, 60, 0.5)))
    state_bytes = []
    for minute in range(8):
        for observation in one_minute:
            tracker.step(replace(observation, time=60 * minute + observation.time))
        state_bytes.append(len(pickle.dumps(tracker)))
    assert state_bytes[-1] < 1.03 * state_bytes[1]


def test_restored_scene_model_gives_new_track_its_velocity():
    trained_tracker = Tracker(FRAME_SIZE)
    cars = [make_car([(time, 0, 300), (time + 4, 1280, 300)]) for time in range(0, 40, 2)]  # 320 pixels per second
    track_observations(generate_observations(cars, np.arange(0, 45, 0.2)), trained_tracker)

    tracker = Tracker(FRAME_SIZE)
    tracker.scene_model.restore_state(trained_tracker.scene_model.get_state_arrays())
    [observation] = generate_observations([make_car([(0, 600, 300), (1, 920, 300)])], [0])
    tracker.step(observation)
    [(velocity_x, _)] = tracker.predict_tracks(0).velocity
    assert velocity_x > 160


def test_scene_model_restores_only_view_file_keys_and_shapes():
    scene_model = Tracker(FRAME_SIZE).scene_model
    shapes = {"motion": (5, 4, 192), "traffic": (3, 192), "heights": (7, 4, 4), "scores": (50,)}
    saved_state = {key: np.ones(shape) for key, shape in shapes.items()}
    assert {key: array.shape for key, array in scene_model.get_state_arrays().items()} == shapes
    assert scene_model.can_restore_state(saved_state | {"unrelated": 1})
    assert not scene_model.can_restore_state(saved_state | {"scores": np.ones(49)})
    assert not scene_model.can_restore_state({})


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("seed", range(6))
def test_tracker_gives_well_formed_tracks_for_random_detections(seed, delay):
    rng = np.random.default_rng(seed)

    def make_random_observation(time):
        count = rng.choice([0, 1, 5, 70])
        corners = rng.normal(400, rng.choice([0, 20, 900]), (count, 2))
        sides = np.exp(rng.normal(3.5, 1.2, (count, 2)))
        xyxy = np.hstack([corners, corners + sides])
        return Observation(time, Detections(xyxy, rng.random(count), rng.integers(-1, 6, count)))

    times = np.cumsum(np.exp(rng.normal(-2, 2, 120)))
    tracks = track_observations(map(make_random_observation, times), Tracker(FRAME_SIZE, delay=delay))
    assert tracks
    for track in tracks:
        assert (np.diff(track.times) > 0).all()


def test_tracker_accepts_lists_as_detections():
    tracker = Tracker(FRAME_SIZE, delay=0)
    assert tracker.step(Observation(0, Detections([], [], []))).ids.tolist() == []
    assert tracker.step(Observation(0.2, Detections([[10, 10, 40, 90]], [0.9], [0]))).ids.tolist() == [1]


@pytest.mark.parametrize(
    ("observation", "expected_message"),
    [
        (Observation(0, EMPTY_DETECTIONS), "time must increase and be finite, got 0 after 0"),
        (Observation(math.nan, EMPTY_DETECTIONS), "time must increase and be finite, got nan"),
        (Observation(1, Detections([VALID_BOX, (9, 0, 0, 9)], [0.9, 0.9], [0, 0])), r"xyxy\[1\] .* x2 > x1"),
        (Observation(1, Detections([(0, 0, math.nan, 9)], [0.9], [0])), r"xyxy\[0\] must be finite"),
        (Observation(1, Detections([VALID_BOX], [90], [0])), r"scores\[0\] must be in \[0, 1\], got 90"),
        (Observation(1, Detections([VALID_BOX], [0.9], [7])), r"classes\[0\] must be in \[-1, 5\], got 7"),
        (Observation(1, Detections([VALID_BOX], [0.9, 0.9], [0])), r"got \(1, 4\), \(2,\) and \(1,\)"),
        (Observation(1, EMPTY_DETECTIONS, [0, 0, 100, 100]), r"inspected must have the shape \(k, 4\).* got \(4,\)"),
    ],
)
def test_step_rejects_invalid_observation_and_remains_usable(observation, expected_message):
    tracker = Tracker(FRAME_SIZE, delay=0)
    tracker.step(Observation(0, EMPTY_DETECTIONS))
    with pytest.raises(ValueError, match=expected_message):
        tracker.step(observation)
    assert tracker.step(Observation(1, Detections([VALID_BOX], [0.9], [0]))).ids.tolist() == [1]


def test_step_rejects_too_many_detections():
    count = MAX_DETECTIONS + 1
    detections = Detections(np.tile(VALID_BOX, (count, 1)), np.ones(count), np.zeros(count))
    with pytest.raises(ValueError, match=f"at most {MAX_DETECTIONS} detections, got {count}"):
        Tracker(FRAME_SIZE).step(Observation(0, detections))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"solver": "greedy"}, "solver must be one of .* got 'greedy'"),
        ({"delay": -1}, "delay must be .* got -1"),
        ({"delay": math.inf}, "delay must be .* got inf"),
        ({"size": (1280, 0)}, r"size must be .* got \(1280, 0\)"),
    ],
)
def test_constructor_rejects_invalid_argument(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        Tracker(**{"size": FRAME_SIZE} | arguments)
